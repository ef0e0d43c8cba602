//! Leaves out the new backends of Routes when they do not fit in the Envoys.
//!
//! Every worker of an Envoy may keep a connection to every node of every backend, whatever the limits say. So a backend
//! takes descriptors as a listener does. Which ones fit follows from the Routes' [claims](super::claims) and their age
//! alone, so it is the same on every replica.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use fairlead_envoy::{BackendRoom, Budget};
use fairlead_proto::Reason;
use fairlead_runtime::Key;
use fairlead_runtime::conditions::Verdict;

use super::claims::{Claim, Sizes, admit, sized};
use super::{Routing, is_rejected};
use crate::cache::RouteRecord;
use crate::changes::Change;
use crate::serve::{ServeStage, Work};

/// The namespaces that have more backends than fit.
#[derive(Debug, Default)]
pub struct OverCapacity(BTreeMap<Arc<str>, Decision>);

#[derive(Debug)]
struct Decision {
    room: BackendRoom,
    refused: BTreeMap<Key, Refused>,
    /// Whether a Route of the namespace has changed since.
    is_stale: bool,
}

#[derive(Debug, PartialEq)]
struct Refused {
    /// The names of the destinations that the Route goes without.
    names: BTreeSet<String>,
    /// The earlier versions of the destinations in `names`, whose room the Route keeps.
    reserved: Sizes,
}

impl OverCapacity {
    /// The names of a Route's destinations that do not fit.
    pub fn left_out(&self, route: &Key) -> BTreeSet<String> {
        self.refused(route).map(|refused| refused.names.clone()).unwrap_or_default()
    }

    fn refused(&self, route: &Key) -> Option<&Refused> {
        self.0.get(&route.namespace)?.refused.get(route)
    }

    pub fn route_changed(&mut self, route: &Key) {
        self.0.get_mut(&route.namespace).into_iter().for_each(|decision| decision.is_stale = true);
    }
}

impl Routing {
    /// Why some of a Route's destinations are left out, if they are. It holds if others are served.
    pub fn shortage(&self, route: &Key) -> Option<Verdict> {
        let (names, room) =
            (&self.over_capacity.refused(route)?.names, self.over_capacity.0.get(&route.namespace)?.room);
        let (reason, cause) = match room.is_share {
            true => {
                (Reason::BackendsOverShare, "this tenant's share of the Envoys' file descriptors and memory is used up")
            }
            false => {
                (Reason::BackendsOverCapacity, "the Envoys have too few file descriptors or too little memory left")
            }
        };
        let others = if names.len() > 1 { format!(" and {} more", names.len() - 1) } else { String::new() };
        let message = format!(
            "no traffic goes to the new or changed backend {}{others}, since {cause}: delete a route to another \
             Service, or ask the operator to raise the Envoys' limits or lower the Proxy's workers",
            names.first()?
        );
        Some(Verdict { holds: self.sends_to.targets(route).next().is_some(), ..Verdict::no(reason, message) })
    }

    /// The destinations that a Route has room for, as its status lists them.
    pub fn held_destinations(&self, route: &Key) -> Sizes {
        let variants = self.routes.get(route).into_iter().flat_map(|admitted| &admitted.variants);
        let reserved = self.over_capacity.refused(route).into_iter().flat_map(|refused| refused.reserved.clone());
        variants.map(|variant| sized(&variant.spec)).chain(reserved).collect()
    }
}

impl ServeStage<'_> {
    /// Judges the Routes of namespaces that are short of room, until the outcome for one changes. That changes the room
    /// of the others, so it returns true, and leaves them to the next call. Each of `judged` has had its one turn.
    pub fn fit_routes(&mut self, proxies: &[Key], judged: &mut BTreeSet<Arc<str>>) -> bool {
        let budgets = proxies.iter().filter_map(|proxy| self.serving.proxies.budget(proxy));
        let over = budgets.flat_map(Budget::tenants_over_backend_room).filter_map(|it| self.crds.namespace_of(it));
        let short: BTreeSet<Arc<str>> = over.chain(self.serving.routing.over_capacity.0.keys().cloned()).collect();
        short.into_iter().any(|namespace| judged.insert(namespace.clone()) && self.judge_routes(namespace))
    }

    /// Judges the Routes of a namespace, and returns whether that changes which destinations are refused.
    fn judge_routes(&mut self, namespace: Arc<str>) -> bool {
        let tenant = self.admissions.policies.get(&namespace).map(|policy| &*policy.tenant).unwrap_or_default();
        let budgets = self.serving.retention.of(&namespace).filter_map(|proxy| self.serving.proxies.budget(proxy));
        let room = budgets.filter_map(|budget| budget.backend_room(tenant)).min_by_key(|room| room.backends);
        let known = self.serving.routing.over_capacity.0.get(&namespace);
        if known.is_some_and(|known| !known.is_stale && Some(known.room) == room) {
            return false;
        }
        let new = room.and_then(|room| self.decide(&namespace, room));
        let old = self.serving.routing.over_capacity.0.remove(&namespace);
        let none = BTreeMap::new();
        let [before, after] = [&old, &new].map(|decision| decision.as_ref().map_or(&none, |it| &it.refused));
        let changed = before.keys().chain(after.keys()).filter(|key| before.get(key) != after.get(key));
        let changed: BTreeSet<Key> = changed.cloned().collect();
        if old.as_ref().zip(new.as_ref()).is_some_and(|(old, new)| old.room.is_share != new.room.is_share) {
            self.changes.extend(after.keys().cloned().map(Change::RouteServed));
        }
        self.changes.extend(changed.iter().cloned().map(Change::RouteServed));
        self.serving.pending.extend(changed.iter().cloned().map(Work::Route));
        self.serving.routing.over_capacity.0.extend(new.map(|new| (namespace, new)));
        !changed.is_empty()
    }

    /// Decides which destinations of a namespace fit in `room`. None if all backends fit.
    fn decide(&self, namespace: &str, room: BackendRoom) -> Option<Decision> {
        let is_served = |key: &Key, record: &RouteRecord| {
            !is_rejected(record)
                && self.admissions.route_over_limit(key).is_none()
                && self.serving.routing.invalid(key).is_none()
        };
        let routes = self.crds.routes.in_namespace(namespace).filter(|(key, record)| is_served(key, record));
        let mut routes: Vec<_> = routes.collect();
        routes.sort_by_cached_key(|(key, record)| (record.received, key.name.clone()));
        let claims: Vec<_> = routes.iter().map(|(_, record)| Claim::of(record)).collect();
        let admitted = admit(&claims, room.backends);
        let mut refused = BTreeMap::new();
        for ((key, _), claim) in routes.into_iter().zip(&claims) {
            let names = admitted.left_out(claim);
            if !names.is_empty() {
                refused.insert(key.clone(), Refused { names, reserved: admitted.reserved(claim) });
            }
        }
        (admitted.backends > room.backends || !refused.is_empty()).then_some(Decision {
            room,
            refused,
            is_stale: false,
        })
    }
}
