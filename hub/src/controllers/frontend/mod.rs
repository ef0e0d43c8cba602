//! Keeps one front Service, its addresses, and the status of the load balancers behind it: one, or all of a tenant's
//! that have the same share key.
//!
//! Claims come first, then the Service's spec, then its status, then the load balancers'. A new Service's first pool
//! addresses go to both statuses at once. An address is released only once the Service no longer shows it.

mod addresses;
mod annotations;
mod coverage;
mod desired;
mod dual_stack;
mod external;
mod forwarding;
mod hidden_clients;
mod leaving;
mod members;
mod path;
mod pool_addresses;
mod pool_choice;
mod provider;
mod shares;
mod sockets;
mod status;
mod wake;

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::net::IpAddr;

use fairlead_proto::{Audience, LoadBalancer, Port, Reason};
use fairlead_runtime::conditions::Verdict;
use fairlead_runtime::{Entry, Key, Write};
use jiff::{SignedDuration, Timestamp};
use k8s_openapi::api::core::v1::{LoadBalancerIngress, LoadBalancerStatus, Service};
use serde_json::json;

use self::addresses::{Assignment, Source};
use self::coverage::Gap;
use self::external::NextStep;
use self::members::Member;
use self::shares::ReservedNodePorts;
use super::AllowedActions;
use super::lost::{Holders, UNREADABLE_POLL};
use crate::admit::audience;
use crate::admit::clients::Approach;
use crate::admit::policy::Policy;
use crate::allocate;
use crate::allocate::Space;
use crate::cache::providers::Announcer;
use crate::cache::services::{Forwarding, Front, ServiceRecord};
use crate::controllers::{Reconciler, Task};

/// Covers the Services of one `kubectl apply`, in whatever order they reach the hub.
const YOUNG: SignedDuration = SignedDuration::from_secs(5);

/// How often a front Service that is to inherit an address looks whether its holder is still leaving.
const HANDOVER_POLL: SignedDuration = SignedDuration::from_secs(2);

/// What one run of the controller knows and intends for one front Service.
struct FrontPlan<'a> {
    key: &'a Key,
    policy: &'a Policy,
    service: Option<&'a Entry<ServiceRecord>>,
    /// The shape of the stored Service.
    observed: Option<&'a Front>,
    /// The Proxy that the front Service should lead to now.
    proxy: &'a Key,
    /// The Proxy that the front Service should lead to in the end.
    target: &'a Key,
    /// Whom the members are for.
    audience: Audience,
    /// Whether the front Service is to have a cluster IP and no other address.
    internal: bool,
    /// Whether Envoy should see clients' addresses.
    wants_local: bool,
    /// Whether the traffic policy is to be `Local` now. It follows `wants_local` once the change is safe.
    local: bool,
    /// What is to carry the front Service now, if its addresses are a pool's.
    forwarding: Forwarding,
    /// Whether the front Service is so new that nobody relies on its address yet.
    young: bool,
    /// Why the members have not moved to an external Proxy yet.
    move_blocked: Option<Verdict>,
    /// The load balancers behind the front Service, the oldest first.
    members: Vec<Member<'a>>,
}

impl FrontPlan<'_> {
    /// The provider of the front Service, if the hub knows it. A provider takes its mark away with its addresses.
    fn announcer(&self) -> Option<&'static Announcer> {
        let service = self.service?;
        service.announcer.or_else(|| self.observed?.announcer().filter(|_| service.ingress.is_empty()))
    }

    /// The specs of the members that have a place, the oldest first.
    fn specs(&self) -> Vec<&LoadBalancer> {
        self.members.iter().filter(|member| member.admitted).map(|member| &member.record.spec).collect()
    }
}

/// How far the reconciling of a front Service got.
enum Progress {
    /// A write is under way, and the task will run again at once.
    Writing,
    /// All that is left is under way: the write that gives the Service its first pool addresses.
    Showing,
    /// The task cannot go on for now.
    Blocked(Verdict),
    /// The Service is as it should be.
    Done,
}

/// Keeps the front Services, their addresses, and the status of the load balancers.
#[derive(Default)]
pub struct FrontendController {
    /// The front Services that wait for an address.
    waiting: BTreeSet<Key>,
    /// The waiting front Services that take over an address from a front Service that is going.
    handovers: HashMap<IpAddr, Key>,
    /// The management NodePorts that front Services are about to take.
    reserved: ReservedNodePorts,
    /// The load balancers for which the ports controller has found no free listener port.
    out_of_ports: HashSet<Key>,
    /// Since when each front Service's load balancers have shown an external Proxy's addresses instead of its own.
    superseded: HashMap<Key, Timestamp>,
    /// Since when each front Service that still guards source ranges has been `Local`.
    turned_local: HashMap<Key, Timestamp>,
    /// Since when kube-proxy and the forwarder have both carried each front Service that passes between them.
    overlapping: HashMap<Key, Timestamp>,
    /// The Proxies that leave a node of a pool without an Envoy or a forwarder.
    gaps: HashMap<Key, Gap>,
    holders: Holders,
}

impl Reconciler<'_, FrontendController> {
    pub(super) fn front(&mut self, key: &Key) {
        let reserved = self.state.reserved.withdraw(key);
        let wider = self.state.reserved.is_outgrown(self.cluster.services.index.node_ports.supply());
        self.keep_front(key, reserved);
        let unused = reserved > 0 && !self.state.reserved.has(key) && !self.cluster.services.contains(key);
        if wider || unused {
            self.out.tasks.push(Task::Waiting);
        }
    }

    /// Queues every front Service that waits for an address.
    pub(super) fn retry_waiting(&mut self) {
        self.out.tasks.extend(self.state.waiting.iter().cloned().map(Task::Front));
    }

    fn keep_front(&mut self, key: &Key, reserved: usize) {
        self.state.waiting.remove(key);
        let (superseded, overlapping) = (self.state.superseded.remove(key), self.state.overlapping.remove(key));
        let allowed_actions = self.allowed_actions(&key.namespace);
        let service = self.cluster.services.get(key).filter(|service| service.front.is_some());
        // Only public load balancers share a front Service, so any member speaks for all in what follows.
        let first = self.crds.members(key).find_map(|member| self.crds.balancers.get(&member));
        let Some(first) = first else { return self.remove_unused(key, service, allowed_actions) };
        self.note_present(Task::Front(key.clone()), allowed_actions);
        if self.reclaim_addresses(key, service) {
            return;
        }
        let AllowedActions::Full(policy) = allowed_actions else { return self.keep_addresses(key, service) };

        let (observed, target, audience) =
            (self.cluster.front(key), policy.proxy_for(&first.spec), first.spec.audience());
        let NextStep::Keep(move_blocked) = self.external(key, policy, target, superseded) else { return };
        let internal = audience::is_internal(&first.spec);
        if let Some(service) = service.filter(|_| observed.is_some_and(|front| front.internal != internal)) {
            return self
                .out
                .writes
                .extend((!service.deleting).then(|| Write::delete::<Service>(key, &service.revision)));
        }
        let proxy = match observed {
            Some(front) if front.proxy != *target && !self.may_move(key, front, target, policy) => &front.proxy,
            _ => target,
        };
        let wants_local = match observed {
            _ if internal => false,
            Some(front) if !self.crds.proxies.contains(proxy) || front.forwarding != Forwarding::KubeProxy => {
                front.local
            }
            _ => self.crds.proxy_settings(proxy).preserves_client_address(),
        };
        let was_local = observed.map_or(wants_local, |front| front.local);
        let relies_on_provider = Approach::new(self.crds, self.cluster, key, &first.spec, proxy).relies_on_provider();
        let members = self.members(key, wants_local && was_local && !relies_on_provider);
        let checked_by_envoy =
            |m: &Member| m.admitted && m.record.spec.source_ranges.is_some() && !m.record.status.source_ranges_at_front;
        // `Local` waits for a pod on every node. `Cluster` waits until Envoy, which will see nodes as its clients, has
        // stopped checking source ranges.
        let local = match wants_local {
            true => was_local || self.is_in_place(proxy),
            false => was_local && members.iter().any(checked_by_envoy),
        };
        let young = service.is_none_or(|service| self.now < service.created + YOUNG);
        let mut plan = FrontPlan {
            key,
            policy,
            service,
            observed,
            proxy,
            target,
            audience,
            internal,
            wants_local,
            local,
            forwarding: Forwarding::KubeProxy,
            young,
            move_blocked,
            members,
        };
        plan.forwarding = self.forwarding(&plan, overlapping);
        let assignment = self.assign(&mut plan, reserved);
        if assignment.waiting {
            self.state.waiting.insert(key.clone());
        }
        // Its members' status must go on naming the address that it is about to inherit.
        if assignment.problems.iter().any(|(_, problem)| problem.reason == Reason::Allocating) {
            return self.out.delayed.push((Task::Front(key.clone()), HANDOVER_POLL));
        }
        let shown = service.map_or(&[][..], |service| &service.ingress);
        match self.build(&plan, &assignment) {
            Progress::Writing => {}
            Progress::Showing => {
                let claimed = Vec::from_iter(assignment.addresses.iter().map(ToString::to_string));
                self.report_members(&plan, &assignment, &claimed, None);
            }
            Progress::Blocked(cause) => self.report_members(&plan, &assignment, shown, Some(&cause)),
            Progress::Done => self.report_members(&plan, &assignment, shown, None),
        }
    }

    /// Shows a frozen front Service's pool addresses again if a restore has dropped them, since no traffic flows
    /// without.
    fn keep_addresses(&mut self, key: &Key, service: Option<&Entry<ServiceRecord>>) {
        let Some((service, front)) = service.zip(self.cluster.front(key).filter(|front| front.pool().is_some())) else {
            return;
        };
        let held =
            |address: &IpAddr| self.allocations.addresses.holder(allocate::addresses::slot(*address)) == Some(key);
        let addresses: Vec<IpAddr> = front.addresses().filter(held).collect();
        if service.ingress.is_empty()
            && !addresses.is_empty()
            && self.admissions.policies.get(&key.namespace).is_some_and(|p| p.paused)
        {
            self.out.writes.push(show(key, service, &addresses));
        }
    }

    /// Removes a front Service that nothing is behind, and then releases its addresses.
    fn remove_unused(&mut self, key: &Key, service: Option<&Entry<ServiceRecord>>, allowed_actions: AllowedActions) {
        let task = Task::Front(key.clone());
        let mut held: Vec<IpAddr> =
            self.allocations.addresses.held_by(key).map(|(slot, _)| allocate::addresses::address(slot)).collect();
        let holds_nothing = held.is_empty() && self.allocations.addresses.awaited_by(key).is_none();
        if matches!(allowed_actions, AllowedActions::Release) || (service.is_none() && holds_nothing) {
            self.note_released(&task);
        }
        if !allowed_actions.may_release() || (service.is_none() && holds_nothing) {
            return;
        }
        // A LoadBalancer that cannot be read may be behind it.
        if self.crds.balancers.unreadable_keys().any(|other| other.namespace == key.namespace) {
            return self.out.delayed.push((task, UNREADABLE_POLL));
        }
        match service {
            Some(service) if service.deleting || matches!(allowed_actions, AllowedActions::Release) => {}
            Some(service) => {
                self.note_present(task, allowed_actions);
                let is_free = !self.cluster.keeps_address_for_record(key) || self.is_address_requested(key, service);
                self.out.writes.extend(is_free.then(|| Write::delete::<Service>(key, &service.revision)));
            }
            None => {
                let is_lost = self.is_lost(task, &key.namespace);
                held.retain(|address| is_lost && self.recipient_of(*address).is_none());
                self.release_addresses(key, &held);
            }
        }
    }

    /// Whether a load balancer of the same tenant asks for an address of the front Service `key`, as one that has left it
    /// does when its share key changes.
    fn is_address_requested(&self, key: &Key, service: &ServiceRecord) -> bool {
        let specs = self.crds.balancers.in_namespace(&key.namespace).flat_map(|(_, it)| &it.spec.addressing);
        specs.flat_map(|addressing| &addressing.requested).any(|address| service.ingress.contains(address))
    }

    /// Whether the new Proxy can take this front Service's traffic: it serves already, or the old one does not.
    fn may_move(&self, key: &Key, front: &Front, target: &Key, policy: &Policy) -> bool {
        let current = &front.proxy;
        let covered = self.crds.members(key).all(|balancer| {
            let there = self.allocations.listener_ports(target, &balancer);
            self.allocations.listener_ports(current, &balancer).keys().all(|port| there.contains_key(port))
        });
        let abandoned = self.cluster.pods(current).next().is_none();
        let has_pods = self.crds.proxies.contains(target) && !self.is_external(target);
        let is_reachable = front.forwarding == Forwarding::KubeProxy || self.suits_forwarded(front, target);
        has_pods && covered && (abandoned || (is_reachable && self.has_arrived(policy, target)))
    }

    fn build(&mut self, plan: &FrontPlan, assignment: &Assignment) -> Progress {
        if plan.observed.is_none() && !self.crds.proxies.contains(plan.proxy) {
            let message = format!("the Proxy {} does not exist: ask the operator to create it", plan.proxy);
            return Progress::Blocked(Verdict::no(Reason::ProxyNotFound, message));
        }
        let mut ports = match self.listener_ports(plan) {
            Ok(ports) => ports,
            Err(progress) => return progress,
        };
        if let Some(front) = plan.observed.filter(|_| assignment.no_new_ports) {
            ports.retain(|port, _| front.ports.contains_key(port));
        }
        if let Some(slot) = self.allocations.addresses.awaited_by(plan.key) {
            return self.page_failure(Space::Addresses, slot).map_or(Progress::Writing, Progress::Blocked);
        }
        if ports.is_empty() || (assignment.families.is_empty() && plan.observed.is_none()) {
            return Progress::Done;
        }

        let wanted = desired::front(plan, assignment, ports, &self.crds.proxy_settings(plan.proxy));
        let is_changing = plan.observed.is_some_and(|observed| *observed != wanted);
        if let Some(wait) = is_changing.then(|| leaving::wait(self.cluster, plan, assignment)).flatten() {
            return Progress::Blocked(wait);
        }
        let mut progress = Progress::Writing;
        let write = match plan.service.zip(plan.observed) {
            None => Write::create::<Service>(plan.key, wanted.service()),
            Some((service, _)) if service.deleting => {
                let message = "its front Service is being deleted, and is made again once the provider lets go of it";
                return Progress::Blocked(Verdict::no(Reason::Recreating, message));
            }
            // Neither of these can change in place.
            Some((service, observed))
                if observed.class != wanted.class || observed.families.first() != wanted.families.first() =>
            {
                Write::delete::<Service>(plan.key, &service.revision)
            }
            Some((service, observed)) if *observed != wanted => {
                Write::merge::<Service>(plan.key, Some(&service.revision), wanted.patch(observed))
            }
            Some((service, _))
                if matches!(assignment.source, Source::Pool(_))
                    && !service.ingress_ips().eq(assignment.addresses.iter().copied()) =>
            {
                if service.ingress.is_empty() {
                    progress = Progress::Showing;
                }
                show(plan.key, service, &assignment.addresses)
            }
            Some(_) => {
                self.release_addresses(plan.key, &assignment.addresses);
                return Progress::Done;
            }
        };
        self.out.writes.push(write);
        self.failure::<Service>(plan.key).map_or(progress, |failure| Progress::Blocked(explain(failure)))
    }

    /// The listener port of each port to expose, once every member has all that it can get.
    fn listener_ports(&self, plan: &FrontPlan) -> Result<BTreeMap<Port, u16>, Progress> {
        let mut ports = BTreeMap::new();
        for member in plan.members.iter().filter(|member| member.admitted) {
            let held = self.allocations.listener_ports(plan.proxy, &member.key);
            if let Some(slot) =
                self.allocations.ports(plan.proxy).and_then(|allocator| allocator.awaited_by(&member.key))
            {
                let failure = self.page_failure(Space::Ports(plan.proxy.clone()), slot);
                return Err(failure.map_or(Progress::Writing, Progress::Blocked));
            }
            if !member.ports.iter().all(|port| held.contains_key(port))
                && !self.state.out_of_ports.contains(&member.key)
            {
                return Err(Progress::Writing);
            }
            ports.extend(held.into_iter().filter(|(port, _)| member.ports.contains(port)));
        }
        Ok(ports)
    }

    fn release_addresses(&mut self, key: &Key, kept: &[IpAddr]) {
        let held = self.allocations.addresses.held_by(key).map(|(slot, _)| (slot, allocate::addresses::address(slot)));
        for (slot, address) in held.filter(|(_, address)| !kept.contains(address)).collect::<Vec<_>>() {
            match self.recipient_of(address).cloned() {
                Some(recipient) => self.allocations.addresses.hand_over(slot, &recipient),
                None => self.allocations.addresses.release(slot, self.now),
            }
            self.state.handovers.remove(&address);
            self.out.flush(Space::Addresses, slot);
        }
    }
}

/// Puts pool addresses in a front Service's status, which makes kube-proxy answer for them.
fn show(key: &Key, service: &Entry<ServiceRecord>, addresses: &[IpAddr]) -> Write {
    let entry = |ip: &IpAddr| LoadBalancerIngress {
        ip: Some(ip.to_string()),
        ip_mode: Some("VIP".into()),
        ..Default::default()
    };
    let status = LoadBalancerStatus { ingress: Some(addresses.iter().map(entry).collect()) };
    Write::merge::<Service>(key, Some(&service.revision), json!({"status": {"loadBalancer": status}})).to_status()
}

/// Names the one refusal of a Service that an operator will meet at scale.
fn explain(failure: Verdict) -> Verdict {
    if !(failure.message.contains("range is full") && failure.message.to_ascii_lowercase().contains("nodeport")) {
        return failure;
    }
    let message = "the management cluster has no NodePort left for the front Service: ask the operator to widen \
                   --service-node-port-range, or delete another load balancer";
    Verdict::no(Reason::NodePortsExhausted, message)
}

impl AsMut<Holders> for FrontendController {
    fn as_mut(&mut self) -> &mut Holders {
        &mut self.holders
    }
}
