//! Divides what an Envoy has between the tenants, ports and destinations of its Proxy.
//!
//! Envoy crashes when it cannot open a socket, so every socket must fall under some limit, and the limits must add up
//! to less than it has. It has one counter for all client connections, so the tenants' shares of those may overlap. It
//! counts UDP sessions and connections to backends only for each cluster, so those are divided outright.
//!
//! ```text
//! Capacity ─▶ listeners and endpoints ─▶ Totals ─▶ each tenant's Shares ─▶ Parts ─▶ Allowance ─▶ runtime keys
//! ```
//!
//! The parts are a function of a Proxy's resources and its [`Capacity`], so all replicas of the hub agree on them. A
//! limit stays below its part while connections that are left from earlier limits take the room.

mod account;
mod allowance;
mod capacity;
mod endpoints;
mod layer;
mod process;
mod usage;

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use fairlead_bootstrap::{ADMIN_CLUSTER, CLIENTS_KEY, HEAP_KEY};

use self::account::{Account, Shares};
pub use self::allowance::Urgency;
pub use self::capacity::{Capacity, Totals};
use self::endpoints::{Cost, fair_level};
pub use self::endpoints::{EndpointLimits, FEWEST_NODES};
use self::layer::Layer;
pub use self::process::ProcessLimits;
pub use self::usage::Usage;
use crate::Resource;
use crate::demand::{Demand, Limited, Traffic};
use crate::resource::Name;

/// The group in which an xDS cache holds what [`Budget::render`] gives.
pub const BUDGET_GROUP: &str = "budget layer";

/// On a shared Proxy, a tenant's listeners may take this many times what they leave free.
pub const HELD_PER_FREE: u64 = 3;

/// Each UDP session takes one of the machine's ephemeral ports, whichever tenant it serves.
const EPHEMERAL_PORTS: u64 = 28_000;

/// A resource, and what it demands.
type Noted = (Name, Arc<Demand>);

/// What the resources of one Proxy demand, and what they get.
#[derive(Debug, Default)]
pub struct Budget {
    /// Whether the Proxy serves several tenants.
    shared: bool,
    capacity: Option<Capacity>,
    groups: HashMap<Box<str>, Box<[Noted]>>,
    tenants: BTreeMap<Box<str>, Account>,
    /// The totals that the limits were last made from. None once anything else has changed that they depend on.
    rendered: Option<Option<Totals>>,
    is_counting: bool,
}

/// The room that a tenant has for the backends of its routes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct BackendRoom {
    /// How many backends fit.
    pub backends: u64,
    /// Whether the Proxy has room for more, which is kept for other tenants.
    pub is_share: bool,
}

impl Budget {
    /// Says what each Envoy of the Proxy has, and whether it serves several tenants. Until then nothing is limited.
    pub fn set_capacity(&mut self, capacity: Capacity, shared: bool) {
        if (self.capacity, self.shared) != (Some(capacity), shared) {
            (self.capacity, self.shared, self.rendered) = (Some(capacity), shared, None);
        }
    }

    /// Takes note of a group's resources, as they are given to the xDS cache.
    pub fn note(&mut self, group: &str, resources: &[Resource]) {
        let demanding = resources.iter().filter_map(|resource| {
            let demand = resource.demand()?;
            Some((demand.cluster.as_ref().unwrap_or(resource.name()).clone(), demand.clone()))
        });
        let new: Box<[_]> = demanding.collect();
        if self.groups.get(group).map_or(&[][..], |old| old) == &*new {
            return;
        }
        for (name, demand) in self.groups.remove(group).unwrap_or_default() {
            self.count(&name, &demand, false);
        }
        new.iter().for_each(|(name, demand)| self.count(name, demand, true));
        self.groups.extend((!new.is_empty()).then(|| (group.into(), new)));
    }

    /// Whether, on a shared Proxy, a tenant's TCP ports are to go through its gate and have one limit together.
    pub fn uses_gate(&self, tenant: &str) -> bool {
        self.tenants.get(tenant).is_some_and(Account::uses_gate)
    }

    /// Whether a group has endpoints that ask for health checks.
    pub fn has_checks(&self, group: &str) -> bool {
        self.groups.get(group).into_iter().flatten().any(|(_, demand)| demand.endpoints.checked)
    }

    /// The fewest descriptors that endpoints can do with: those of all tenants, and those of `tenant`.
    pub fn least_for_endpoints(&self, tenant: &str, workers: u32) -> (u64, u64) {
        let least = |account: &Account| account.endpoints.least(workers).total();
        (self.tenants.values().map(least).sum(), self.tenants.get(tenant).map_or(0, least))
    }

    /// The tenants whose endpoints do not all fit, and how to render them so that they do. What the listeners leave
    /// goes to the tenants in equal parts, as far as they ask for it.
    pub fn endpoint_limits(&self) -> BTreeMap<&str, EndpointLimits> {
        let Some(capacity) = self.capacity else { return BTreeMap::new() };
        let workers = capacity.workers;
        let least = |account: &Account| account.endpoints.least(workers).total();
        let more =
            |account: &Account| account.endpoints.under(EndpointLimits::default(), workers).total() - least(account);
        let spare = self.room_for_endpoints(capacity).saturating_sub(self.tenants.values().map(least).sum());
        let level = fair_level(self.tenants.values().map(more).collect(), spare);
        let limits = |account: &Account| {
            let room = self.room_of(account, capacity);
            let fits = |cost: Cost| self.weighed(cost) <= room && cost.total() - least(account) <= level;
            let fewest = account.endpoints.least(workers);
            EndpointLimits {
                nodes: account.endpoints.most_nodes(workers, fits),
                unchecked: self.weighed(fewest) > room && fewest.checks > capacity.kept_for_endpoints(),
            }
        };
        let all = self.tenants.iter().map(|(tenant, account)| (&**tenant, limits(account)));
        all.filter(|(_, limits)| *limits != EndpointLimits::default()).collect()
    }

    /// The room for a tenant's backends, if each had the fewest nodes. None if nothing is limited.
    pub fn backend_room(&self, tenant: &str) -> Option<BackendRoom> {
        let (capacity, account) = self.capacity.zip(self.tenants.get(tenant))?;
        let (all, _) = self.least_for_endpoints(tenant, capacity.workers);
        Some(self.backend_room_beside(account, capacity, self.room_for_endpoints(capacity), all))
    }

    /// The tenants whose routes have more backends than there is room for.
    pub fn tenants_over_backend_room(&self) -> Vec<&str> {
        let Some(capacity) = self.capacity else { return Vec::new() };
        let (room, (all, _)) = (self.room_for_endpoints(capacity), self.least_for_endpoints("", capacity.workers));
        let is_over = |account: &Account| {
            account.endpoints.backends > self.backend_room_beside(account, capacity, room, all).backends
        };
        self.tenants.iter().filter(|(_, account)| is_over(account)).map(|(tenant, _)| &**tenant).collect()
    }

    /// The room for `account`'s backends. All tenants' endpoints have `room` together, and take at least `least`.
    fn backend_room_beside(&self, account: &Account, capacity: Capacity, room: u64, least: u64) -> BackendRoom {
        let each = Cost { checks: 0, pools: u64::from(FEWEST_NODES) * u64::from(capacity.workers.max(1)) };
        let free = room.saturating_sub(least - account.endpoints.least(capacity.workers).pools) / each.total();
        let share = self.room_of(account, capacity) / self.weighed(each);
        BackendRoom { backends: free.min(share), is_share: share < free }
    }

    /// The resources that put the limits in force, unless they are the same as at the last call.
    pub fn render(&mut self) -> Option<Vec<Resource>> {
        let totals = self.capacity.map(|capacity| capacity.totals(self.fixed(capacity)));
        if self.rendered.replace(totals) == Some(totals) {
            return None;
        }
        let mut layer = Layer::default();
        match self.capacity.zip(totals) {
            Some((capacity, totals)) => self.limit(capacity, totals, &mut layer),
            None => self.tenants.values().flat_map(Account::destinations).for_each(|name| layer.lift_cluster(name)),
        }
        self.tenants.retain(|_, account| !account.is_empty());
        Some(layer.finish())
    }

    fn limit(&mut self, capacity: Capacity, totals: Totals, layer: &mut Layer) {
        // On a shared Proxy, half is kept for a tenant that is yet to come.
        let users = |uses: fn(&Account) -> bool| {
            self.tenants.values().filter(|account| uses(account)).count().max(if self.shared { 2 } else { 1 }) as u64
        };
        let sessions = totals.sessions.min(if self.shared { EPHEMERAL_PORTS } else { u64::MAX });
        let shares = Shares {
            clients: self.shared.then(|| capacity.client_shares(totals.clients)),
            sessions: sessions / users(Account::has_udp),
            backends: totals.backends / users(|account| account.destinations().next().is_some()),
        };
        // What a tenant holds from a larger share must not take the room of the others.
        let mut excess = 0;
        for (tenant, account) in &mut self.tenants {
            excess += account.limit(tenant, shares, capacity.workers, layer);
        }
        let clients = (totals.clients + excess).min(capacity.max_connections.into()).max(1);
        layer.set(CLIENTS_KEY.into(), clients);
        layer.set(HEAP_KEY.into(), capacity.heap_bytes());
        layer.limit_cluster(ADMIN_CLUSTER, clients);
    }

    /// How soon the hub should count what is open in the Envoys, after the last [`render`](Self::render).
    pub fn urgency(&self) -> Option<Urgency> {
        self.tenants.values().filter_map(Account::urgency).max().filter(|_| !self.is_counting)
    }

    /// Begins a count, unless one is under way. The Envoys must have the present limits before they are read.
    pub fn begin_count(&mut self) -> bool {
        if !self.is_counting {
            self.tenants.values_mut().for_each(Account::begin_count);
        }
        !std::mem::replace(&mut self.is_counting, true)
    }

    /// Ends the count with what the Envoys had open.
    pub fn end_count(&mut self, usage: &Usage) {
        if std::mem::take(&mut self.is_counting) {
            self.tenants.iter_mut().for_each(|(tenant, account)| account.end_count(tenant, usage));
            self.rendered = None;
        }
    }

    /// The descriptors that listeners and endpoints take, whatever the limits on traffic are.
    pub(crate) fn fixed(&self, capacity: Capacity) -> u64 {
        let limits = self.endpoint_limits();
        let of_endpoints = self.tenants.iter().map(|(tenant, account)| {
            account.endpoints.under(limits.get(&**tenant).copied().unwrap_or_default(), capacity.workers).total()
        });
        self.for_sockets(capacity) + of_endpoints.sum::<u64>()
    }

    fn for_sockets(&self, capacity: Capacity) -> u64 {
        self.tenants.values().map(|account| account.addresses).sum::<u64>() * u64::from(capacity.workers)
    }

    fn room_for_endpoints(&self, capacity: Capacity) -> u64 {
        capacity.for_listeners().saturating_sub(self.for_sockets(capacity)) + capacity.kept_for_endpoints()
    }

    /// What one tenant's endpoints may take, as [weighed](Self::weighed).
    fn room_of(&self, account: &Account, capacity: Capacity) -> u64 {
        let all = capacity.for_listeners();
        let most = if self.shared { all * HELD_PER_FREE / (HELD_PER_FREE + 1) } else { all };
        most.saturating_sub(account.addresses * u64::from(capacity.workers)) + capacity.kept_for_endpoints()
    }

    /// A tenant that edits its destinations has their pools open twice, which must cost its neighbours nothing.
    fn weighed(&self, cost: Cost) -> u64 {
        cost.checks + cost.pools * if self.shared { 2 } else { 1 }
    }

    fn count(&mut self, name: &Name, demand: &Demand, present: bool) {
        let tenant = name.split('/').next().unwrap_or_default();
        let account = self.tenants.entry(tenant.into()).or_default();
        let gated = account.uses_gate();
        account.count(name, demand, present);
        let is_behind_gate = |limited: &Limited| limited.traffic == Traffic::Gateable && gated && account.uses_gate();
        if demand.limited.as_ref().is_some_and(|limited| !is_behind_gate(limited)) {
            self.rendered = None;
        }
        if account.is_empty() {
            self.tenants.remove(tenant);
        }
    }
}
