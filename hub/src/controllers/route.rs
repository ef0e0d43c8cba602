//! The status of a Route.

use std::collections::HashMap;

use fairlead_api::{Route, RouteStatus, names};
use fairlead_proto::filters::FilterRef;
use fairlead_proto::{Reason, Rule};
use fairlead_runtime::Key;
use fairlead_runtime::conditions::Verdict;
use jiff::{SignedDuration, Timestamp};

use super::{AllowedActions, Controller, Task, Wakeups};
use crate::admit::domains;
use crate::admit::names::Requester;
use crate::admit::policy::Policy;
use crate::cache::RouteRecord;
use crate::changes::Change;
use crate::controllers::Reconciler;
use crate::serve::Work;
use crate::serve::group::Group;
use crate::serve::routes::awaited::Awaited;
use crate::serve::routes::{is_accepted, is_rejected};

/// How long a new version keeps the old status before its status says that it waits. Nearly all are served sooner, and
/// so take one write.
const PATIENCE: SignedDuration = SignedDuration::from_secs(5);

/// How often the leader looks again at a Route that waits, in case no change tells it to.
const LOOK_AGAIN: SignedDuration = SignedDuration::from_secs(1);

const COSTLY: &str = "its regular expressions, with those of older routes for the same hostname, could take too long for \
                      one request: use fewer, match by prefix, or lower a count that follows a repetition, as in .*a.{400}";

const UNKNOWN_FILTER: &str = "a rule has a filter that this hub does not know, and answers 403: upgrade the hub";
const HIDDEN: &str = "Envoy does not see the clients' addresses, so its source ranges admit nobody: ask the operator to \
                      check the Proxy's preserveClientAddress and clientAddress, or restrict clients in the backend";

/// Keeps the status of each Route.
#[derive(Default)]
pub struct RouteController {
    /// Since when the leader has waited for the Envoys to serve each Route, and for which generation.
    awaited: HashMap<Key, (Option<i64>, Timestamp)>,
}

impl Controller for RouteController {
    fn wake(&mut self, change: &Change, wakeups: &mut Wakeups) {
        let routing = &wakeups.serving.routing;
        match change {
            Change::Route(route) => wakeups.now(Task::Route, [route.key.clone()]),
            Change::RouteQuota(key) | Change::RouteServed(key) => wakeups.now(Task::Route, [key.clone()]),
            Change::NameReconciled(name) => {
                let requesters = wakeups.admissions.names.requesters(name);
                let routes = requesters.filter_map(|it| if let Requester::Route(key) = it { Some(key) } else { None });
                wakeups.now(Task::Route, routes.cloned());
            }
            // A load balancer can turn off the records of its routes.
            Change::Balancer(balancer)
                if balancer.versions().any(|it| it.spec.names.is_some()) && balancer.changes(|it| &it.spec.names) =>
            {
                let attached = routing.attachments.sources_from((balancer.key.clone(), 0));
                wakeups.now(
                    Task::Route,
                    attached.take_while(|((at, _), _)| *at == balancer.key).map(|(_, route)| route.clone()),
                );
            }
            Change::Resync(namespace)
            | Change::RouteProxies(namespace)
            | Change::EndpointLimits { namespace, checks: true } => {
                wakeups.now(Task::Route, wakeups.crds.routes.keys_in(namespace));
            }
            Change::Rejection(group) => match Group::parse(group) {
                Some(Group::Servers(balancer, port)) => {
                    wakeups.now(Task::Route, routing.attachments.sources(&(balancer, port)).cloned());
                }
                Some(Group::Destination(id)) => wakeups.now(Task::Route, routing.sends_to.sources(&id).cloned()),
                Some(Group::Secret(secret)) => {
                    for user in routing.needs.sources(&secret) {
                        if let Work::Destination(id) = user {
                            wakeups.now(Task::Route, routing.sends_to.sources(id).cloned());
                        }
                    }
                }
                Some(Group::Tenant(_) | Group::Listeners(_)) | None => {}
            },
            _ => {}
        }
    }
}

impl Reconciler<'_, RouteController> {
    pub(super) fn route(&mut self, key: &Key) {
        let waited = self.state.awaited.remove(key);
        let (AllowedActions::Full(policy), Some(record)) =
            (self.allowed_actions(&key.namespace), self.crds.routes.get(key))
        else {
            return;
        };
        if is_rejected(record) {
            return;
        }
        let (generation, old) = (record.provenance.generation, &record.status);
        let mut verdict = self.judge_route(key, record, policy);
        if let Some(wait) = (verdict.holds && !is_accepted(record)).then(|| self.wait(key, policy)).flatten() {
            let since = waited.filter(|(of, _)| *of == generation).map_or(self.now, |(_, since)| since);
            self.state.awaited.insert(key.clone(), (generation, since));
            let has_turn = self.serving.routing.awaited.of(&key.namespace).any(|route| route == key);
            self.out.revisit(
                Task::Route(key.clone()),
                self.now + if has_turn { LOOK_AGAIN } else { PATIENCE },
                self.now,
            );
            // A Route that was refused must say that it waits, or no replica would follow it.
            if Awaited::is_undecided(record) && (self.now < since + PATIENCE || !has_turn) {
                return;
            }
            verdict = wait;
        }
        let accepted = verdict.condition(names::ACCEPTED, &old.conditions, generation, self.now);
        let destinations = if policy.applied.suspended {
            old.destinations.clone()
        } else {
            self.serving.routing.held_destinations(key)
        };
        self.set_status::<Route, _>(
            key,
            &record.revision,
            old,
            &RouteStatus {
                conditions: vec![accepted],
                names: self.name_statuses(&Requester::Route(key.clone()), policy),
                destinations,
                rsa_key_exchange: self.serving.routing.key_usages.of_route(key, record),
            },
        );
    }

    /// Why the connected Envoys are not known to serve the present version of a Route, if they are not.
    fn wait(&self, key: &Key, policy: &Policy) -> Option<Verdict> {
        let routing = &self.serving.routing;
        let (proxies, version) = (routing.proxies_of(key), routing.version(self.crds, key)?);
        if proxies.iter().any(|proxy| self.lagging_envoy(proxy, &version).is_some()) {
            let message =
                "an Envoy has not loaded this version yet: if that lasts, ask the operator to check the Proxy";
            return Some(Verdict::no(Reason::Pending, message));
        }
        let mut balancers = routing.attachments.targets(key).filter_map(|(at, _)| self.crds.balancers.get(at));
        let is_coming = balancers.any(|balancer| {
            let proxy = policy.proxy_for(&balancer.spec);
            balancer.is_undecided() && !proxies.contains(proxy) && self.envoy_reports(proxy).next().is_some()
        });
        is_coming.then(|| Verdict::no(Reason::Pending, "its load balancer is still being set up"))
    }

    /// Whether some Envoy has refused a route table that a Route is part of.
    fn rejects_table(&self, route: &Key) -> bool {
        let reports = || self.serving.retention.of(&route.namespace).flat_map(|proxy| self.envoy_reports(proxy));
        let mut groups =
            self.serving.routing.attachments.targets(route).map(|(at, port)| Group::Servers(at.clone(), *port));
        groups.any(|group| reports().any(|report| report.rejected_tables.contains(&group.to_string())))
    }

    fn judge_route(&self, key: &Key, record: &RouteRecord, policy: &Policy) -> Verdict {
        if let Some(suspension) = policy.suspension() {
            return suspension;
        }
        let (routing, spec) = (&self.serving.routing, record.spec());
        let is_guarded = spec.rules.iter().any(Rule::is_guarded);
        let invalid = routing.invalid(key).map(|cause| {
            Verdict::no(
                Reason::Invalid,
                format!("the Route in the management cluster is not valid, so delete it: {cause}"),
            )
        });
        let costly = || routing.is_costly(key).then(|| Verdict::no(Reason::ExpressionsTooCostly, COSTLY));
        if let Some(refusal) = self.admissions.route_over_limit(key).cloned().or(invalid).or_else(costly) {
            let guards = if is_guarded { "; meanwhile its guarded paths answer 403" } else { "" };
            return Verdict { message: format!("{}{guards}", refusal.message), ..refusal };
        }
        let rejected =
            |group: Group| self.serving.retention.of(&key.namespace).find_map(|proxy| self.rejection(proxy, &group));
        let own = routing.sends_to.targets(key).find_map(|id| {
            let secrets = routing.needs.targets(&Work::Destination(id.clone())).cloned().map(Group::Secret);
            secrets.chain([Group::Destination(id.clone())]).find_map(rejected)
        });
        // Envoy takes or leaves a listener's routes as one, and does not say whose fault it found. It keeps serving
        // the versions that were accepted before.
        let shared =
            routing.attachments.targets(key).cloned().find_map(|(at, port)| rejected(Group::Servers(at, port)));
        // Until the Envoys have answered for a new version, their objection is to an older one.
        let is_new = Awaited::is_undecided(record);
        let shared = shared.filter(|_| !is_new || self.wait(key, policy).is_none());
        let shared = shared.map(|Verdict { message, .. }| match is_accepted(record) {
            false if is_new && is_guarded && self.rejects_table(key) => Verdict::no(
                Reason::RulesRejected,
                format!("its guarded paths answer 403 until it is edited: {message}"),
            ),
            holds => Verdict { holds, ..Verdict::yes(Reason::ListenerRejected, message) },
        });
        let confined = policy.allowed_domains().and_then(|allowed| domains::of_route(&spec, allowed));
        let filters = || spec.rules.iter().flat_map(Rule::all_filters);
        let stream = spec.stream_source_ranges.iter().map(FilterRef::SourceRanges);
        let admits_some = |filter| match filter {
            FilterRef::SourceRanges(ranges) => !ranges.cidrs.is_empty(),
            FilterRef::SatisfyAny(any) => !any.exempt.is_empty(),
            _ => false,
        };
        let unknown = filters().any(|filter| filter == FilterRef::Unknown);
        let unknown = unknown.then(|| Verdict::yes(Reason::UnknownFilter, UNKNOWN_FILTER));
        let hidden = routing.hides_clients_from(key) && filters().chain(stream).any(admits_some);
        let hidden = hidden.then(|| Verdict::no(Reason::ClientAddressHidden, HIDDEN));
        let unchecked = self.serving.retention.of(&key.namespace).find_map(|proxy| {
            let destinations = routing.sends_to.targets(key).cloned().map(Group::Destination);
            self.serving.proxies.unchecked(&policy.tenant, proxy, destinations)
        });
        let (left_out, closed) = (routing.shortage(key), routing.closed(key).cloned());
        super::summarise([unknown, confined, own, shared, hidden, left_out, closed, unchecked].into_iter().flatten())
    }
}
