//! The status of each load balancer behind a front Service: what it has, and the first thing on its path that is wrong.

use std::net::IpAddr;

use fairlead_api::{LoadBalancer, LoadBalancerStatus, PortPath, Summary, names};
use fairlead_proto::{Family, Listener, Protocol, Reason};
use fairlead_runtime::Key;
use fairlead_runtime::conditions::Verdict;
use k8s_openapi::api::discovery::v1::EndpointSlice;

use super::addresses::{Assignment, Source};
use super::members::Member;
use super::{FrontPlan, FrontendController, leaving};
use crate::admit::audience;
use crate::admit::clients::{Approach, Clients, front_ranges};
use crate::admit::names::Requester;
use crate::cache::services::Front;
use crate::controllers::slices::slice_key;
use crate::controllers::{NODES_FOLLOW, Reconciler, Task, summarise};
use crate::resolve::Resolved;

/// Where a load balancer is served, and how that goes.
pub(super) struct Outcome {
    pub proxy: Key,
    pub addresses: Vec<String>,
    /// The first thing on the load balancer's path that is wrong.
    pub problem: Option<Verdict>,
    /// Whether `problem` keeps the front Service from being written.
    pub blocked: bool,
    /// Whether the front Service alone enforces source ranges.
    pub at_front: bool,
    /// Why the load balancer has not moved to another Proxy yet.
    pub move_blocked: Option<Verdict>,
}

impl Reconciler<'_, FrontendController> {
    /// Writes each member's status, with its part of the addresses that the front Service has `shown`. `blocked` says why
    /// the front Service is not as it should be, if it is not.
    pub(super) fn report_members(
        &mut self,
        plan: &FrontPlan,
        assignment: &Assignment,
        shown: &[String],
        blocked: Option<&Verdict>,
    ) {
        let at_front = self.guards_ranges(plan);
        // Records follow the status, so an address that is to go leaves the status first.
        let leaving =
            plan.policy.names.domain.as_ref().map(|_| leaving::addresses(plan, assignment)).unwrap_or_default();
        for member in &plan.members {
            let mut addresses = addresses(shown, member);
            addresses.retain(|address| !address.parse().is_ok_and(|address| leaving.contains(&address)));
            let hidden = (at_front && audience::admits_by_address(&member.record.spec))
                .then(|| audience::clients_hidden(plan.proxy));
            let outcome = Outcome {
                proxy: plan.proxy.clone(),
                problem: blocked
                    .cloned()
                    .or_else(|| self.problem(plan, assignment, member, &addresses))
                    .or(hidden)
                    .or_else(|| self.closed_port(member, plan.proxy, !plan.local)),
                addresses,
                blocked: blocked.is_some(),
                at_front,
                move_blocked: plan.move_blocked.clone(),
            };
            self.report_member(plan, member, self.until_arrival(plan, member, outcome));
        }
    }

    pub(super) fn report_member(&mut self, plan: &FrontPlan, member: &Member, outcome: Outcome) {
        let (record, Outcome { proxy, addresses, problem, blocked, at_front, move_blocked }) = (member.record, outcome);
        let refusal = member.refusal.clone().or_else(|| plan.policy.suspension());
        let (exposure, remark) = self.admissions.exposure(self.crds, self.cluster, &member.key).unzip();
        let remarks = || remark.flatten().into_iter().chain(self.omissions(plan, member));
        let accepted = refusal.unwrap_or_else(|| summarise(remarks()));
        let problem = Some(accepted.clone()).filter(|accepted| !accepted.holds).or(problem);
        let ready = problem
            .or_else(|| self.gap(plan, member))
            .or(move_blocked)
            .unwrap_or_else(|| Verdict::yes(Reason::Serving, ""));

        let old = &record.status;
        let verdicts = [(names::ACCEPTED, &accepted), (names::READY, &ready)];
        let listener_ports = self.allocations.bound_ports(&proxy, &member.key);
        let path = |(listener, backends): (&Listener, Vec<Resolved>)| PortPath {
            port: listener.key().number,
            protocol: listener.protocol().as_str_name().to_owned(),
            listener_port: listener_ports.get(&listener.key()).copied(),
            node_ports: backends.iter().filter_map(|backend| Some(backend.own?.port)).collect(),
        };
        let origin = member.origin();
        let pool = plan.observed.and_then(Front::pool).filter(|_| !addresses.is_empty());
        let approach = Approach::new(self.crds, self.cluster, &member.key, &record.spec, &proxy);
        let status = LoadBalancerStatus {
            needs_proxy_header: matches!(approach.clients(Protocol::Tcp, false), Clients::ProxyProtocol(_)),
            conditions: verdicts
                .map(|(kind, v)| v.condition(kind, &old.conditions, record.provenance.generation, self.now))
                .into(),
            addresses_pending: addresses.is_empty()
                && member.refusal.is_none()
                && (blocked
                    || [Reason::Allocating, Reason::Restoring, Reason::WaitingForProvider].contains(&ready.reason)),
            exposure,
            names: self.name_statuses(&Requester::Balancer(member.key.clone()), plan.policy),
            ports: self.resolved(plan, member).into_iter().map(path).collect(),
            address_pool: pool.map(str::to_owned),
            pool_chosen: pool.is_some()
                && pool != plan.policy.pool()
                && [record.spec.pool(), old.chosen_pool()].contains(&pool),
            front_service: plan.observed.map(|_| plan.key.name.to_string()),
            proxy: Some(proxy.to_string()),
            source_ranges_at_front: member.admitted && at_front,
            admitted_ranges: fairlead_envoy::admitted_ranges(record.spec.source_ranges.as_ref(), &old.admitted_ranges),
            summary: Some(Summary {
                origin: format!("{}/{}", origin.namespace, origin.name),
                addresses: addresses.join(","),
                ports: port_list(&record.spec.listeners),
            }),
            addresses,
        };
        self.set_status::<LoadBalancer, _>(&member.key, &record.revision, old, &status);
    }

    /// Whether the front Service alone should enforce source ranges: from before it hides clients' addresses from
    /// Envoy, until every node has stopped doing so.
    fn guards_ranges(&mut self, plan: &FrontPlan) -> bool {
        let since = self.state.turned_local.remove(plan.key);
        let Some(front) = plan.observed.filter(|front| !front.internal) else { return false };
        if !front.local || front.source_ranges.is_empty() || !plan.wants_local {
            let has_none_to_take =
                !plan.wants_local && plan.specs().into_iter().all(|spec| front_ranges(spec).is_none());
            return !front.local || !front.source_ranges.is_empty() || has_none_to_take;
        }
        let since = since.unwrap_or(self.now);
        let guards = plan.members.iter().any(|member| member.record.status.source_ranges_at_front);
        if guards {
            self.state.turned_local.insert(plan.key.clone(), since);
        }
        let lingers = guards && self.now < since + NODES_FOLLOW;
        if lingers {
            self.out.revisit(Task::Front(plan.key.clone()), since + NODES_FOLLOW, self.now);
        }
        lingers
    }

    fn provider_error(&self, plan: &FrontPlan, assignment: &Assignment) -> Option<Verdict> {
        let service = plan.service.filter(|_| matches!(assignment.source, Source::Provider(_)))?;
        let error = self.cluster.provider_error(plan.key, service)?;
        let message = format!(
            "the management cluster's provider fails on the Service {}: change what it refuses, or ask the operator. \
             It says: {error}",
            plan.key
        );
        Some(Verdict::no(Reason::ProviderError, message))
    }

    fn problem(
        &self,
        plan: &FrontPlan,
        assignment: &Assignment,
        member: &Member,
        addresses: &[String],
    ) -> Option<Verdict> {
        if self.state.out_of_ports.contains(&member.key) {
            if let Some(shortage) = self.shortage(plan.target, &member.key) {
                return Some(shortage);
            }
            let remedy =
                "delete another load balancer, or ask the operator to widen its listenerPorts or use another Proxy";
            return Some(Verdict::no(
                Reason::PortsExhausted,
                format!("the Proxy {} has no free listener port: {remedy}", plan.target),
            ));
        }
        if let Some((_, problem)) = assignment.unmet.iter().find(|(key, _)| *key == member.key) {
            return Some(problem.clone());
        }
        // What the hub itself refuses comes first, since the provider was not asked for that.
        if let Some(error) = self.provider_error(plan, assignment).filter(|_| !assignment.waiting) {
            return Some(error);
        }
        let essential = |family: Family| {
            addresses.is_empty() || member.requires_all_families() || member.requested(family).is_some()
        };
        if let Some((_, problem)) =
            assignment.problems.iter().find(|(f, _)| member.families().any(|own| own == *f) && essential(*f))
        {
            return Some(problem.clone());
        }
        if addresses.is_empty() {
            return Some(match assignment.source {
                Source::Pool(_) | Source::Cluster => Verdict::no(Reason::Allocating, "the hub is choosing an address"),
                Source::Provider(_) => Verdict::no(
                    Reason::WaitingForProvider,
                    format!(
                        "nothing in the management cluster has given the Service {} an address yet: if it has no load \
                         balancer provider, ask the operator to give the Tenant an addressPool",
                        plan.key
                    ),
                ),
            });
        }
        let slices = || {
            self.stale_slices(plan.key).into_iter().find_map(|f| self.failure::<EndpointSlice>(&slice_key(plan.key, f)))
        };
        let clients = || audience::lacks_clients(self.admissions, plan.policy, &member.key, member.record);
        slices()
            .or_else(|| self.proxy_problem(plan, member))
            .or_else(|| self.backend_problem(plan, member))
            .or_else(clients)
    }
}

/// What the front Service shows, in the member's own families and their order.
fn addresses(shown: &[String], member: &Member) -> Vec<String> {
    let shown = shown.iter().filter(|_| member.admitted);
    let ips = || shown.clone().filter_map(|address| address.parse::<IpAddr>().ok());
    let ips = member.families().flat_map(|family| ips().filter(move |ip| Family::of(*ip) == family));
    let hostnames = shown.clone().filter(|address| address.parse::<IpAddr>().is_err());
    ips.map(|ip| ip.to_string()).chain(hostnames.cloned()).collect()
}

fn port_list(listeners: &[Listener]) -> String {
    const SHOWN: usize = 4;
    let shown = listeners.iter().take(SHOWN).map(|listener| listener.key().to_string());
    let more = listeners.len().checked_sub(SHOWN).filter(|more| *more > 0).map(|more| format!("+{more}"));
    shown.chain(more).collect::<Vec<_>>().join(",")
}
