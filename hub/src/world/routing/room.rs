//! Leaves out the new backends of Routes when they do not fit in the Envoys.
//!
//! Every worker of an Envoy may keep a connection to every node of every backend, whatever the limits say. So a backend
//! takes descriptors as a listener does. A Route's status lists the destinations that it has, and those stay whatever
//! else is edited. New ones are admitted in order of their Routes' age, which gives the same result on every replica.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::sync::Arc;

use fairlead_api::RouteRecord;
use fairlead_envoy::{BackendRoom, Budget, destination_id};
use fairlead_proto::Destination;
use fairlead_runtime::Key;
use fairlead_runtime::conditions::Verdict;

use super::{Routing, is_accepted, is_rejected};
use crate::task::{Derive, Task};
use crate::world::derive::Deriver;

/// Destinations by their ids, each with the number of its backends.
type Sizes = BTreeMap<String, u32>;

/// The namespaces that have more backends than fit.
#[derive(Debug, Default)]
pub struct Overfull(BTreeMap<Arc<str>, Decision>);

#[derive(Debug)]
struct Decision {
    room: BackendRoom,
    /// The names of the destinations that each Route goes without.
    refused: BTreeMap<Key, BTreeSet<String>>,
    /// Whether a Route of the namespace has changed since.
    is_stale: bool,
}

impl Overfull {
    /// The names of a Route's destinations that do not fit, if there are any.
    pub(super) fn refused(&self, route: &Key) -> Option<&BTreeSet<String>> {
        self.0.get(&route.namespace)?.refused.get(route)
    }

    /// Why some of a Route's destinations are left out, if they are.
    pub fn refusal(&self, route: &Key) -> Option<Verdict> {
        let (names, room) = (self.refused(route)?, self.0.get(&route.namespace)?.room);
        let (reason, cause) = match room.is_share {
            true => ("BackendsOverShare", "this tenant's share of the Envoys' file descriptors and memory is used up"),
            false => ("BackendsOverCapacity", "the Envoys have too few file descriptors or too little memory left"),
        };
        let others = if names.len() > 1 { format!(" and {} more", names.len() - 1) } else { String::new() };
        let message = format!(
            "requests for the new backend {}{others} get 500, since {cause}: delete a route to another Service, or ask \
             the operator to raise the Envoys' limits or lower the Proxy's workers",
            names.first()?
        );
        Some(Verdict::no(reason, message))
    }

    pub(super) fn route_changed(&mut self, route: &Key) {
        self.0.get_mut(&route.namespace).into_iter().for_each(|decision| decision.is_stale = true);
    }
}

impl Routing {
    /// The destinations that a Route is served with, for its status.
    pub fn served_destinations(&self, route: &Key) -> Sizes {
        let variants = self.routes.get(route).into_iter().flat_map(|admitted| &admitted.variants);
        variants.map(|variant| sized(&variant.spec)).collect()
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

    /// Returns whether that changes which destinations are refused.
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
        let none = BTreeMap::new();
        let [before, after] = [&old, &new].map(|decision| decision.as_ref().map_or(&none, |it| &it.refused));
        let changed = before.keys().chain(after.keys()).filter(|key| before.get(key) != after.get(key));
        let changed: BTreeSet<Key> = changed.cloned().collect();
        if old.as_ref().zip(new.as_ref()).is_some_and(|(old, new)| old.room.is_share != new.room.is_share) {
            self.out.tasks.extend(after.keys().cloned().map(Task::Route));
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
        routes.sort_by_cached_key(|(key, record)| (record.received, key.name.clone()));
        let requests: Vec<_> = routes.iter().map(|(_, record)| Request::of(record)).collect();
        let admitted = admit(&requests, room.backends);
        let mut refused = BTreeMap::new();
        for ((key, record), request) in routes.into_iter().zip(&requests) {
            if request.wanted.keys().any(|id| !admitted.has(id)) {
                let left_out = record.spec.destinations.iter().filter(|it| !admitted.has(&destination_id(it)));
                refused.insert(key.clone(), left_out.map(|it| it.name.clone()).collect());
            }
        }
        (admitted.backends > room.backends || !refused.is_empty()).then_some(Decision {
            room,
            refused,
            is_stale: false,
        })
    }
}

/// The destinations that a Route wants, and those that it has.
struct Request {
    wanted: Sizes,
    held: Sizes,
}

impl Request {
    fn of(record: &RouteRecord) -> Self {
        let wanted: Sizes = record.spec.destinations.iter().map(sized).collect();
        // A status from 0.1.0 lists none.
        let held = if is_accepted(record) { wanted.clone() } else { record.status.destinations.clone() };
        Self { wanted, held }
    }
}

#[derive(Default)]
struct Admitted<'a> {
    ids: HashSet<&'a str>,
    backends: u64,
}

impl<'a> Admitted<'a> {
    fn has(&self, id: &str) -> bool {
        self.ids.contains(id)
    }

    /// Adds all of `destinations` if the backends then number at most `most`, and otherwise none.
    fn add(&mut self, destinations: impl IntoIterator<Item = (&'a String, &'a u32)>, most: u64) {
        let new: Vec<_> = destinations.into_iter().filter(|(id, _)| !self.has(id)).collect();
        let backends = self.backends + new.iter().map(|(_, size)| u64::from(**size)).sum::<u64>();
        if backends <= most {
            self.ids.extend(new.into_iter().map(|(id, _)| id.as_str()));
            self.backends = backends;
        }
    }
}

/// Admits what is held, then what takes the place of something that was held, and then the rest as far as `room` goes.
fn admit(requests: &[Request], room: u64) -> Admitted<'_> {
    let mut admitted = Admitted::default();
    let held: HashSet<&String> = requests.iter().flat_map(|request| request.held.keys()).collect();
    for request in requests {
        admitted.add(request.wanted.iter().filter(|(id, _)| held.contains(id)), u64::MAX);
    }
    let mut replaced = HashSet::new();
    for Request { wanted, held } in requests.iter().filter(|it| it.held.keys().any(|id| !it.wanted.contains_key(id))) {
        let freed = held.iter().filter(|(id, _)| !admitted.has(id) && replaced.insert(*id));
        let freed: u64 = freed.map(|(_, size)| u64::from(*size)).sum();
        // The Routes to an edited Service change one by one, so the old destination lasts a moment beside the new.
        admitted.add(wanted, (admitted.backends + freed).max(room + room.div_ceil(8)));
    }
    requests.iter().for_each(|request| admitted.add(&request.wanted, room));
    admitted
}

fn sized(destination: &Destination) -> (String, u32) {
    (destination_id(destination), u32::try_from(destination.backends.len().max(1)).unwrap_or(u32::MAX))
}
