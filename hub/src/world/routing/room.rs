//! Refuses new Routes whose backends do not fit in the Envoys.
//!
//! Every worker of an Envoy may keep a connection to every node of every backend, whatever the limits say. So a backend
//! takes descriptors as a listener does. A Route that has been accepted stays. The others are admitted in order of age,
//! which gives the same result on every replica.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::sync::Arc;

use fairlead_api::RouteRecord;
use fairlead_envoy::{BackendRoom, Budget, destination_id};
use fairlead_runtime::Key;
use fairlead_runtime::conditions::Verdict;

use super::{is_accepted, is_rejected};
use crate::task::{Derive, Task};
use crate::world::derive::Deriver;

/// The namespaces that have more backends than fit.
#[derive(Debug, Default)]
pub struct Overfull(BTreeMap<Arc<str>, Decision>);

#[derive(Debug)]
struct Decision {
    room: BackendRoom,
    refused: BTreeSet<Key>,
    /// Whether a Route of the namespace has changed since.
    is_stale: bool,
}

impl Overfull {
    /// Why a Route's backends do not fit, if they do not.
    pub fn refusal(&self, route: &Key) -> Option<Verdict> {
        let decision = self.0.get(&route.namespace).filter(|decision| decision.refused.contains(route))?;
        let (reason, cause) = match decision.room.is_share {
            true => ("BackendsOverShare", "this tenant's share of the Envoys' file descriptors is used up"),
            false => ("ProxyFull", "the Envoys have too few file descriptors left"),
        };
        let remedy = "delete a route to another Service, or ask the operator to raise the Envoys' limit on open files";
        Some(Verdict::no(reason, format!("it has a new backend, and {cause}: {remedy}")))
    }

    pub(super) fn route_changed(&mut self, route: &Key) {
        self.0.get_mut(&route.namespace).into_iter().for_each(|decision| decision.is_stale = true);
    }
}

impl Deriver<'_> {
    /// Judges the Routes of namespaces that are short of room, until the outcome for one changes. That changes the room
    /// of the others, so it returns true, and leaves them to the next call. Each of `judged` has had its one turn.
    pub(in crate::world) fn fit_routes(&mut self, proxies: &[Key], judged: &mut BTreeSet<Arc<str>>) -> bool {
        let budgets = proxies.iter().filter_map(|proxy| self.world.serving.budget(proxy));
        let over = budgets.flat_map(Budget::tenants_over_backend_room).filter_map(|it| self.records.namespace_of(it));
        let short: BTreeSet<Arc<str>> = over.chain(self.world.routing.overfull.0.keys().cloned()).collect();
        short.into_iter().any(|namespace| judged.insert(namespace.clone()) && self.judge_routes(namespace))
    }

    /// Returns whether that changes which Routes are refused.
    fn judge_routes(&mut self, namespace: Arc<str>) -> bool {
        let tenant = self.world.policies.get(&namespace).map(|policy| &*policy.tenant).unwrap_or_default();
        let budgets = self.world.hosts.of(&namespace).filter_map(|proxy| self.world.serving.budget(proxy));
        let room = budgets.filter_map(|budget| budget.backend_room(tenant)).min_by_key(|room| room.backends);
        let known = self.world.routing.overfull.0.get(&namespace);
        if known.is_some_and(|known| !known.is_stale && Some(known.room) == room) {
            return false;
        }
        let new = room.and_then(|room| self.decide(&namespace, room));
        let old = self.world.routing.overfull.0.remove(&namespace);
        let none = BTreeSet::new();
        let [before, after] = [&old, &new].map(|decision| decision.as_ref().map_or(&none, |it| &it.refused));
        let changed: Vec<Key> = before.symmetric_difference(after).cloned().collect();
        if old.as_ref().zip(new.as_ref()).is_some_and(|(old, new)| old.room.is_share != new.room.is_share) {
            self.out.tasks.extend(after.iter().cloned().map(Task::Route));
        }
        self.out.tasks.extend(changed.iter().cloned().map(Task::Route));
        self.out.derive.extend(changed.iter().cloned().map(Derive::Route));
        self.world.routing.overfull.0.extend(new.map(|new| (namespace, new)));
        !changed.is_empty()
    }

    /// None if all backends fit.
    fn decide(&self, namespace: &str, room: BackendRoom) -> Option<Decision> {
        let is_served = |key: &Key, record: &RouteRecord| {
            !is_rejected(record)
                && self.world.route_over_limit(key).is_none()
                && self.world.routing.invalid(key).is_none()
        };
        let routes = self.records.routes.in_namespace(namespace).filter(|(key, record)| is_served(key, record));
        let mut routes: Vec<_> = routes.collect();
        routes.sort_by_cached_key(|(key, record)| (!is_accepted(record), record.received, key.name.clone()));
        let (mut admitted, mut used, mut refused) = (HashSet::new(), 0, BTreeSet::new());
        for (key, record) in routes {
            let destinations = record.spec.destinations.iter().map(|it| (destination_id(it), it.backends.len().max(1)));
            let new: BTreeMap<_, _> = destinations.filter(|(id, _)| !admitted.contains(id)).collect();
            let backends = new.values().sum::<usize>() as u64;
            if backends == 0 || used + backends <= room.backends || is_accepted(record) {
                used += backends;
                admitted.extend(new.into_keys());
            } else {
                refused.insert(key.clone());
            }
        }
        (used > room.backends || !refused.is_empty()).then_some(Decision { room, refused, is_stale: false })
    }
}
