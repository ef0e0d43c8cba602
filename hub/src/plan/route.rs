//! The status of a Route.

use fairlead_api::{Route, RouteRecord, RouteStatus, names};
use fairlead_runtime::Key;
use fairlead_runtime::conditions::Verdict;

use super::{Mandate, Planner};
use crate::admission::domains;
use crate::task::Derive;
use crate::world::group::Group;
use crate::world::policy::Policy;

impl Planner<'_> {
    pub(super) fn route(&mut self, key: &Key) {
        let (Mandate::Full(policy), Some(record)) = (self.mandate(&key.namespace), self.records.routes.get(key)) else {
            return;
        };
        let (verdict, old) = (self.judge_route(key, record, policy), &record.status);
        let accepted = verdict.condition(names::ACCEPTED, &old.conditions, record.provenance.generation, self.now);
        self.set_status::<Route, _>(key, &record.stamp, old, &RouteStatus { conditions: vec![accepted] });
    }

    fn judge_route(&self, key: &Key, record: &RouteRecord, policy: &Policy) -> Verdict {
        if let Some(refusal) = self.world.route_over_limit(key).cloned().or_else(|| policy.suspension()) {
            return refusal;
        }
        let routing = &self.world.routing;
        let rejected =
            |group: Group| self.world.hosts.of(&key.namespace).find_map(|proxy| self.rejection(proxy, &group));
        let own = routing.sends_to.targets(key).find_map(|id| {
            let secrets = routing.needs.targets(&Derive::Destination(id.clone())).cloned().map(Group::Secret);
            secrets.chain([Group::Destination(id.clone())]).find_map(rejected)
        });
        // Envoy takes or leaves a listener's routes as one, and does not say whose fault it found.
        let shared =
            routing.attachments.targets(key).cloned().find_map(|(at, port)| rejected(Group::Servers(at, port)));
        let shared = shared.map(|rejection| Verdict::yes("ListenerRejected", rejection.message));
        let confined = policy.allowed_domains().and_then(|allowed| domains::of_route(&record.spec, allowed));
        super::summarise([confined, own, shared, routing.closed(key).cloned()].into_iter().flatten())
    }
}
