//! Claims the sockets of load balancers in an external Proxy.
//!
//! A load balancer has all its ports on one address of each family. It leaves that only for one that it requests or is
//! to share, and only if all its ports are free there.

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;

use fairlead_api::External;
use fairlead_proto::{Family, Port, Reason};
use fairlead_runtime::Key;
use fairlead_runtime::conditions::Verdict;
use jiff::SignedDuration;

use super::FrontendController;
use super::addresses::unavailable;
use super::members::Member;
use super::pool_addresses::restoring;
use super::shares::{other_tenants, over_share};
use crate::admit::Admissions;
use crate::allocate::share::{OtherTenant, Supply};
use crate::allocate::sockets::{SocketConflict, SocketUsage};
use crate::allocate::{Space, sockets};
use crate::cache::{ClusterCache, CrdCache};
use crate::controllers::Reconciler;
use crate::controllers::ports::REST_MARGIN;

/// What is in the way of one load balancer.
#[derive(Default)]
pub struct SocketOutcome {
    /// What the load balancer's status should say.
    pub problem: Option<Verdict>,
    /// Whether the load balancer could get more later, if only a family that it can do without.
    pub waiting: bool,
}

/// One load balancer's search for sockets.
struct Search<'a> {
    crds: &'a CrdCache,
    cluster: &'a ClusterCache,
    admissions: &'a Admissions,
    proxy: &'a Key,
    external: &'a External,
    usage: SocketUsage<'a>,
    member: &'a Member<'a>,
    /// The sockets that the load balancer holds and may keep.
    held: BTreeSet<(IpAddr, Port)>,
    /// The ports of all load balancers that share the address.
    group_ports: &'a BTreeSet<Port>,
    /// The addresses that the load balancers which share the address hold.
    group_addresses: &'a [IpAddr],
}

impl Reconciler<'_, FrontendController> {
    /// Stages the claims and releases of `members`, who share their addresses and have none staged.
    pub(super) fn claim_sockets(
        &mut self,
        proxy: &Key,
        external: &External,
        members: &mut [Member],
    ) -> Vec<SocketOutcome> {
        let drain = SignedDuration::from_secs(self.crds.proxy_settings(proxy).drain().into());
        let rested_by = self.now - drain - REST_MARGIN;
        let admitted = || members.iter().filter(|member| member.admitted);
        let group_ports = admitted().flat_map(|member| member.ports.iter().copied()).collect();
        let held = admitted().flat_map(|member| self.allocations.sockets(proxy, &member.key).into_values().flatten());
        let group_addresses: Vec<IpAddr> = held.collect::<BTreeSet<_>>().into_iter().collect();

        let (mut shared, mut outcomes) = (BTreeMap::<Family, IpAddr>::new(), Vec::new());
        for member in members {
            let differs = |(family, shared): (&Family, &IpAddr)| {
                member.requested(*family).filter(|asked| asked != shared).map(|asked| (asked, *shared))
            };
            if let Some((asked, shared)) = shared.iter().find_map(differs) {
                let cause = format!("{asked} was requested, but the shared address is {shared}");
                member.refuse(Reason::ShareConflict, format!("{cause}: request that one, or use another share key"));
            }
            let all = self.allocations.sockets(proxy, &member.key);
            let all = all.into_iter().flat_map(|(port, addresses)| addresses.into_iter().map(move |ip| (ip, port)));
            let may_keep = |(address, port): &(IpAddr, Port)| {
                member.ports.contains(port)
                    && !sockets::is_reserved(external, *port)
                    && external.ips().any(|listed| listed == *address)
            };
            let search = Search {
                crds: self.crds,
                cluster: self.cluster,
                admissions: self.admissions,
                proxy,
                external,
                usage: SocketUsage::new(self.allocations, external, &member.key, rested_by),
                member,
                held: all.filter(may_keep).collect(),
                group_ports: &group_ports,
                group_addresses: &group_addresses,
            };
            let (mut wanted, mut outcome) = if member.admitted { search.run(&shared) } else { Default::default() };
            if let Some(shortage) = self.shortage(proxy, &member.key).filter(|_| wanted.len() > search.held.len()) {
                (wanted, outcome) = (search.held, SocketOutcome { problem: Some(shortage), waiting: true });
            }
            for (address, _) in &wanted {
                shared.entry(Family::of(*address)).or_insert(*address);
            }
            self.hold_sockets(proxy, &member.key, wanted);
            outcomes.push(outcome);
        }
        outcomes
    }

    /// Makes a load balancer hold these sockets in a Proxy, and nothing else.
    fn hold_sockets(&mut self, proxy: &Key, owner: &Key, mut wanted: BTreeSet<(IpAddr, Port)>) {
        let allocator = self.allocations.ports_mut(proxy);
        let surplus =
            allocator.held_by(owner).filter(|(_, c)| !c.address.zip(c.port).is_some_and(|s| wanted.remove(&s)));
        for slot in surplus.map(|(slot, _)| slot).collect::<Vec<_>>() {
            allocator.release(slot, self.now);
            self.out.flush(Space::Ports(proxy.clone()), slot);
        }
        for (address, port) in wanted {
            let slot = sockets::slot(address, port);
            allocator.take_socket(slot, owner, address, port);
            self.out.flush(Space::Ports(proxy.clone()), slot);
        }
    }
}

impl Search<'_> {
    /// The sockets that the load balancer should hold. `shared` has the addresses of the older members.
    fn run(&self, shared: &BTreeMap<Family, IpAddr>) -> (BTreeSet<(IpAddr, Port)>, SocketOutcome) {
        let (mut wanted, mut essential, mut optional) = (BTreeSet::new(), None, None);
        for family in self.member.families() {
            let requested = self.member.requested(family);
            let wish = requested.or(shared.get(&family).copied());
            let present = self.held.iter().map(|(address, _)| *address).filter(|ip| Family::of(*ip) == family);
            let present = present.max_by_key(|address| Some(*address) == wish);
            let found = match wish {
                Some(wish) if present != Some(wish) => self.obtain(wish, &self.member.ports).map(|()| wish),
                _ => present.map_or_else(|| self.choose(family), Ok),
            };
            let address = found.map_err(|problem| {
                let needed = requested.is_some() || present.is_some() || self.member.requires_all_families();
                if needed { &mut essential } else { &mut optional }.get_or_insert(problem);
            });
            let Some(address) = address.ok().or(present) else { continue };
            for socket @ (_, port) in self.member.ports.iter().map(|port| (address, *port)) {
                let had = self.held.contains(&socket) || present != Some(address);
                match if had { Ok(()) } else { self.obtain(address, &[port].into()) } {
                    Ok(()) => drop(wanted.insert(socket)),
                    Err(problem) => drop(essential.get_or_insert(problem)),
                }
            }
        }
        // A new load balancer gets all that it needs, or nothing.
        if self.held.is_empty() && essential.is_some() {
            wanted.clear();
        }
        let waiting = essential.iter().chain(&optional).any(|problem| problem.reason != Reason::FamilyUnavailable);
        let problem = essential.or(optional.filter(|_| wanted.is_empty()));
        (wanted, SocketOutcome { problem, waiting })
    }

    /// A new address, which has room for all load balancers that share it if any has.
    fn choose(&self, family: Family) -> Result<IpAddr, Verdict> {
        let mut candidates: Vec<IpAddr> = self.external.ips().filter(|ip| Family::of(*ip) == family).collect();
        let unused = |ip: &IpAddr| !self.group_addresses.contains(ip);
        candidates.sort_by_cached_key(|ip| (unused(ip), !self.had(*ip), self.usage.rank(*ip)));
        let fitting = |ports| candidates.iter().copied().find(|ip| self.obtain(*ip, ports).is_ok());
        let joined =
            candidates.first().copied().filter(|ip| !unused(ip) && self.obtain(*ip, &self.member.ports).is_ok());
        let best = joined.or_else(|| fitting(self.group_ports)).or_else(|| fitting(&self.member.ports));
        let is_kept =
            |ip: &IpAddr| self.obtain(*ip, &self.member.ports).is_err_and(|why| why.reason == Reason::OverShare);
        let best = best.or_else(|| candidates.iter().copied().find(is_kept));
        let Some(address) = best.or(candidates.first().copied()) else {
            let remedy = "ask for another IP family, or ask the operator to add this one";
            return Err(Verdict::no(
                Reason::FamilyUnavailable,
                format!("the Proxy {} has no {family} address: {remedy}", self.proxy),
            ));
        };
        self.obtain(address, &self.member.ports).map(|()| address).map_err(|problem| match candidates.len() {
            1 => problem,
            all => Verdict { message: format!("none of {all} addresses will do; {}", problem.message), ..problem },
        })
    }

    /// Whether something other than the ledger says that the load balancer had `address`.
    fn had(&self, address: IpAddr) -> bool {
        let record = self.member.record;
        record.shown_addresses.contains(&address) || record.status.addresses.contains(&address.to_string())
    }

    /// Whether the load balancer can claim `ports` on `address` now.
    fn obtain(&self, address: IpAddr, ports: &BTreeSet<Port>) -> Result<(), Verdict> {
        let proxy = self.proxy;
        if !self.external.ips().any(|listed| listed == address) {
            return Err(unavailable(address, &format!("is not one of the Proxy {proxy}")));
        }
        if let Some(cause) = self.cluster.address_conflict(self.crds, proxy, address) {
            let message = format!("{address} {cause}: ask the operator to look at the Proxy {proxy}");
            return Err(Verdict::no(Reason::AddressUnavailable, message));
        }
        if self.crds.is_restoring() && !self.had(address) {
            return Err(restoring());
        }
        let is_new = !self.external.share_between_tenants && self.held.iter().all(|(held, _)| *held != address);
        if is_new && self.cluster.is_in_anothers_record(&self.member.key.namespace, address) {
            let message =
                format!("{address} is another tenant's for as long as a DNS record of that tenant leads to it");
            return Err(Verdict::no(Reason::AddressUnavailable, message));
        }
        let Some(obstacle) = self.usage.obstacle(address, ports.iter().copied()) else {
            return self.check_share(address, ports);
        };
        let more = format!("ask the operator to add an address to the Proxy {proxy}");
        let (reason, message) = match obstacle {
            SocketConflict::Reserved(port) => (
                Reason::PortUnavailable,
                format!("the Proxy {proxy} keeps port {port} for Envoy or its machine: use another port"),
            ),
            SocketConflict::Held(port, holder) => {
                // A tenant learns nothing of another's objects.
                let own = holder.namespace == self.member.key.namespace;
                let holder = if own { format!("the load balancer {}", holder.name) } else { "another tenant".into() };
                (Reason::PortUnavailable, format!("{holder} has port {port} on {address}: use another port, or {more}"))
            }
            SocketConflict::AnotherTenant => (
                Reason::AddressUnavailable,
                format!("{address} is another tenant's: {more}, or to set its shareBetweenTenants"),
            ),
            SocketConflict::Resting => (
                Reason::AddressUnavailable,
                format!("another tenant has just left {address}, which is free once the Proxy's drain time has passed"),
            ),
        };
        Err(Verdict::no(reason, message))
    }

    /// Whether `ports` on `address` fit in the tenant's share of the Proxy's addresses. Where tenants share addresses,
    /// each port has shares of its own.
    fn check_share(&self, address: IpAddr, ports: &BTreeSet<Port>) -> Result<(), Verdict> {
        let (family, namespace) = (Family::of(address), &self.member.key.namespace);
        let Some(policy) = self.admissions.policies.get(namespace) else { return Ok(()) };
        // A load balancer that moves gives up its old address, unless another of the tenant's stays there.
        let vacated = |old: &IpAddr| *old != address && Family::of(*old) == family && self.usage.is_alone_on(*old);
        let left = usize::from(self.held.iter().any(|(old, _)| vacated(old)));
        let exempt = policy.limits().load_balancers.is_some() || self.crds.is_restoring();
        let size = self.external.ips().filter(|listed| Family::of(*listed) == family).count();
        let fits = |port: &Port| {
            let Some(by_namespace) = self.usage.held_by_namespace(address, *port) else { return true };
            let others = other_tenants(self.admissions, policy).filter(|other| other.uses(self.proxy));
            let others = others.map(|other| OtherTenant {
                held: by_namespace.of(&other.namespace),
                limit: other.limits().load_balancers,
            });
            let (used, own) =
                (by_namespace.total().saturating_sub(left), by_namespace.of(namespace).saturating_sub(left));
            Supply { size, used, own }.allows(1, others)
        };
        if exempt || ports.iter().all(fits) {
            return Ok(());
        }
        Err(over_share(&format!("the {family} addresses of the Proxy {}", self.proxy), "add addresses"))
    }
}
