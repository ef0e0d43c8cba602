//! Decides where a front Service's addresses come from, in which families, and which are requested.

use std::net::IpAddr;

use fairlead_api::ProxySpec;
use fairlead_proto::{Family, Reason};
use fairlead_runtime::Key;
use fairlead_runtime::conditions::Verdict;

use super::annotations::Annotations;
use super::members::Member;
use super::pool_addresses::Pool;
use super::{FrontPlan, FrontendController, annotations};
use crate::allocate::addresses::{Ranges, address, slot};
use crate::cache::providers::Announcer;
use crate::cache::services::Forwarding;
use crate::controllers::Reconciler;

/// Where addresses come from.
#[derive(Default)]
pub enum Source {
    /// This AddressPool.
    Pool(String),
    /// Whatever serves this class in the management cluster.
    Provider(Option<String>),
    /// The management cluster's range of ClusterIPs.
    #[default]
    Cluster,
}

/// What a front Service gets.
#[derive(Default)]
pub struct Assignment {
    pub source: Source,
    /// The families in which the front Service has an address, or asks for one. Empty: it should not exist yet.
    pub families: Vec<Family>,
    /// The front Service's pool addresses.
    pub addresses: Vec<IpAddr>,
    /// The addresses to ask the provider for.
    pub requested: Vec<IpAddr>,
    /// The provider, if it is known to need no NodePorts.
    pub announcer: Option<&'static Announcer>,
    /// Whether the provider is to add a second family to an address that it must keep.
    pub adds_family: bool,
    /// The tenant's annotations that pass to the front Service.
    pub annotations: Annotations,
    /// Whether the front Service must keep to the ports that it has.
    pub no_new_ports: bool,
    /// What else some members ask for and do not get.
    pub unmet: Vec<(Key, Verdict)>,
    /// Why a family has no address, or not the one requested.
    pub problems: Vec<(Family, Verdict)>,
    /// Whether to try again when an address is released.
    pub waiting: bool,
}

impl Assignment {
    /// Whether a provider serves the front Service that may run balancers of its own, as a cloud does.
    pub fn may_be_cloud(&self) -> bool {
        matches!(self.source, Source::Provider(_)) && self.announcer.is_none()
    }

    /// Whether each port of the front Service takes a NodePort.
    pub fn takes_node_ports(&self, proxy: &ProxySpec) -> bool {
        matches!(self.source, Source::Provider(_)) && proxy.provider_node_ports.unwrap_or(self.may_be_cloud())
    }

    /// What carries the front Service. A provider's addresses always take kube-proxy.
    pub(super) fn forwarding(&self, plan: &FrontPlan) -> Forwarding {
        if matches!(self.source, Source::Pool(_)) { plan.forwarding } else { Forwarding::KubeProxy }
    }

    /// Notes a problem that the release of some address may solve.
    pub fn wait(&mut self, family: Family, problem: Verdict) {
        self.problems.push((family, problem));
        self.waiting = true;
    }
}

impl Reconciler<'_, FrontendController> {
    /// Decides on the addresses, and unseats the members that cannot live with them. The front Service was `reserved`
    /// so many NodePorts when it was last reconciled.
    pub(super) fn assign(&mut self, plan: &mut FrontPlan, reserved: usize) -> Assignment {
        let held = self.allocations.addresses.held_by(plan.key).map(|(slot, _)| address(slot));
        let held: Vec<IpAddr> = held.filter(|address| self.suits_choice(plan, *address)).collect();
        let brought = self.brought(plan);
        let source = self.source(plan, &[&held[..], &brought].concat());
        plan.refuse_other_pools(&source);
        let (none, cluster) = (Ranges::default(), self.settings.families());
        let pool = match &source {
            Source::Pool(name) => self.cluster.pools.get(&Key::cluster(name.as_str())).map(|pool| &pool.ranges),
            Source::Provider(_) | Source::Cluster => None,
        };
        let live: Vec<IpAddr> = match &source {
            Source::Pool(_) => held,
            Source::Provider(_) | Source::Cluster => {
                plan.service.iter().flat_map(|service| service.ingress_ips()).collect()
            }
        };

        let unavailable = |family: Family| match &source {
            Source::Pool(_) if brought.iter().any(|address| Family::of(*address) == family) => None,
            _ if live.iter().any(|address| Family::of(*address) == family) => None,
            _ if !cluster.contains(&family) => Some(no_family(format!("the management cluster has no {family}"))),
            Source::Pool(name) if pool.is_none() => Some(no_pool(name)),
            Source::Pool(name) if pool.is_some_and(|pool| pool.of(family).next().is_none()) => {
                Some(no_family(format!("the AddressPool {name} has no {family} addresses")))
            }
            _ => None,
        };
        let (mut families, mut problems) = (Vec::new(), Vec::new());
        for member in plan.members.iter_mut().filter(|member| member.admitted) {
            let missing: Vec<_> = member.families().filter_map(|family| Some((family, unavailable(family)?))).collect();
            let essential = |(family, _): &&(Family, Verdict)| {
                member.requires_all_families() || member.requested(*family).is_some()
            };
            match missing.iter().find(essential).filter(|_| member.record.status.addresses.is_empty()) {
                Some((_, verdict)) => member.refuse(verdict.reason.clone(), verdict.message.clone()),
                None => {
                    let new =
                        member.families().filter(|family| unavailable(*family).is_none() && !families.contains(family));
                    families.extend(new.collect::<Vec<_>>());
                }
            }
            problems.extend(missing);
        }

        let requests = if matches!(source, Source::Cluster) { Vec::new() } else { requests(plan, &families, &live) };
        let annotations =
            annotations::passed(&plan.specs(), plan.policy.applied.policy.annotations.as_ref(), plan.observed);
        let announcer = plan.announcer().filter(|_| matches!(source, Source::Provider(_)));
        let mut assignment = Assignment { source, families, announcer, annotations, problems, ..Assignment::default() };
        if matches!(assignment.source, Source::Cluster) {
            return assignment;
        }
        // An address that passes from one front Service to the next adds none.
        let passing = |member: &Member| {
            let old = member.record.status.front_service.as_deref();
            old.is_some_and(|old| self.is_leaving(&plan.key.sibling(old), plan.key))
        };
        let is_new = plan.observed.is_none() && live.is_empty() && !plan.members.iter().any(passing);
        let node_ports = self.further_node_ports(plan, &assignment);
        let returning = plan.observed.is_none() && (!live.is_empty() || self.replaces_front(plan, node_ports));
        let over_share =
            if node_ports > reserved && !returning { self.check_node_port_share(plan, node_ports).err() } else { None };
        let refusal =
            self.too_many_addresses(plan).filter(|_| is_new).or(over_share.clone().filter(|_| plan.observed.is_none()));
        if let Some(problem) = refusal {
            std::mem::take(&mut assignment.families)
                .into_iter()
                .for_each(|family| assignment.wait(family, problem.clone()));
            return assignment;
        }
        if let Some((problem, front)) = over_share.zip(plan.observed) {
            let growing = plan.members.iter().filter(|m| m.ports.iter().any(|port| !front.ports.contains_key(port)));
            assignment.unmet.extend(growing.map(|member| (member.key.clone(), problem.clone())));
            (assignment.no_new_ports, assignment.waiting) = (true, true);
        }
        match &assignment.source {
            Source::Pool(name) => {
                let pool = Pool { name: &name.clone(), ranges: pool.unwrap_or(&none), brought: &brought };
                self.claim_addresses(plan, pool, &requests, &live, &mut assignment);
            }
            Source::Provider(_) => self.ask_provider(plan, &requests, &mut assignment),
            Source::Cluster => {}
        }
        let goes_ahead = !assignment.families.is_empty() || self.allocations.addresses.awaited_by(plan.key).is_some();
        if (goes_ahead || returning) && !assignment.no_new_ports {
            self.state.reserved.give(plan.key, node_ports);
        }
        assignment
    }

    /// The pool addresses that a front Service's members bring from others that they leave empty. A new leader
    /// may have released one before it reconciled the heir.
    fn brought(&self, plan: &FrontPlan) -> Vec<IpAddr> {
        let allocator = &self.allocations.addresses;
        let owner = |address: IpAddr| {
            allocator.holder(slot(address)).or(allocator.claim(slot(address)).map(|last| &last.owner))
        };
        let left = |address: &IpAddr| owner(*address).is_some_and(|owner| self.is_leaving(owner, plan.key));
        let pooled =
            plan.members.iter().filter(|member| member.admitted && member.record.status.address_pool.is_some());
        pooled.flat_map(Member::had).filter(left).filter(|address| self.suits_choice(plan, *address)).collect()
    }

    /// A front Service that has an address keeps its source whatever the policy says by now, until it chooses a pool.
    fn source(&self, plan: &FrontPlan, held: &[IpAddr]) -> Source {
        if plan.internal {
            return Source::Cluster;
        }
        if let Some(pool) = plan.chosen_pool() {
            return Source::Pool(pool.to_owned());
        }
        let giver = || {
            let member = plan.members.iter().find(|member| member.had().any(|address| held.contains(&address)))?;
            member.record.status.address_pool.as_deref()
        };
        let holding =
            || self.cluster.pools.iter().find(|(_, pool)| held.iter().any(|address| pool.ranges.contains(*address)));
        let never_served = plan.service.is_none_or(|service| !service.was_served());
        let pool = match plan.observed {
            Some(front) if front.pool().is_some() => front.pool(),
            // A Service that no provider ever answered is better off in a pool that the operator has added since.
            Some(front) if !(never_served && plan.policy.pool().is_some()) => {
                return Source::Provider(front.class.clone());
            }
            _ => giver().or_else(|| holding().map(|(key, _)| &*key.name)).or(plan.policy.pool()),
        };
        match pool {
            Some(pool) => Source::Pool(pool.to_owned()),
            None => Source::Provider(
                plan.policy.applied.policy.load_balancer_class.clone().filter(|class| !class.is_empty()),
            ),
        }
    }

    /// Why a tenant may have no further front Service. Load balancers over its limits keep their addresses, so without
    /// this it could gather any number.
    fn too_many_addresses(&self, plan: &FrontPlan) -> Option<Verdict> {
        let limits = plan.policy.limits();
        let most = limits.load_balancers.into_iter().chain(limits.ports).min()?;
        let remedy = "delete a load balancer that is over its limits, or ask the operator to raise them";
        let full = self.cluster.services.index.addressed.of(&plan.key.namespace) >= most as usize;
        full.then(|| Verdict::no(Reason::OverLimit, format!("the tenant already holds {most} addresses: {remedy}")))
    }
}

/// The address to ask for in each family. Only the oldest member can move a live one; a member that asks for another
/// than the rest loses its place.
fn requests(plan: &mut FrontPlan, families: &[Family], live: &[IpAddr]) -> Vec<IpAddr> {
    let mut requests = Vec::new();
    for family in families.iter().copied() {
        let live = live.iter().copied().find(|address| Family::of(*address) == family);
        let mut request = None;
        for (rank, member) in plan.members.iter_mut().filter(|member| member.admitted).enumerate() {
            match (member.requested(family), request.or(live).filter(|_| rank > 0)) {
                (Some(asked), Some(shared)) if asked != shared => {
                    let remedy = "request that one, or use another share key";
                    member.refuse(
                        Reason::ShareConflict,
                        format!("{asked} was requested, but the shared address is {shared}: {remedy}"),
                    );
                }
                (asked, _) => request = request.or(asked),
            }
        }
        requests.extend(request);
    }
    requests
}

pub fn unavailable(address: IpAddr, cause: &str) -> Verdict {
    Verdict::no(
        Reason::AddressUnavailable,
        format!("the requested address {address} {cause}: request another, or none"),
    )
}

pub fn no_family(cause: String) -> Verdict {
    Verdict::no(
        Reason::FamilyUnavailable,
        format!("{cause}: ask for another IP family, or ask the operator to add this one"),
    )
}

fn no_pool(name: &str) -> Verdict {
    Verdict::no(Reason::PoolNotFound, format!("the AddressPool {name} does not exist: ask the operator to create it"))
}
