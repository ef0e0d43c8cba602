//! What is wrong with a load balancer's path behind its front Service, and what policy leaves out of it.

use fairlead_api::names;
use fairlead_proto::{Listener, Reason};
use fairlead_runtime::conditions::Verdict;
use fairlead_runtime::{Key, conditions};

use super::members::Member;
use super::{FrontPlan, FrontendController};
use crate::admit::domains;
use crate::cache::coverage::Forwarders;
use crate::cache::services::Front;
use crate::controllers::Reconciler;
use crate::controllers::proxy::Health;
use crate::resolve::{Obstacle, Resolved, TenantView};
use crate::serve::group::Group;
use crate::serve::routes::secrets_of;

impl Reconciler<'_, FrontendController> {
    fn view<'v>(&'v self, plan: &FrontPlan<'v>) -> TenantView<'v> {
        self.serving.tenant_view(self.settings, self.crds, self.admissions, plan.policy, plan.audience)
    }

    /// Each listener of a load balancer, with its resolved backends.
    pub(super) fn resolved<'m>(&self, plan: &FrontPlan, member: &'m Member) -> Vec<(&'m Listener, Vec<Resolved<'m>>)> {
        let view = self.view(plan);
        let resolver = view.resolver(&member.record.provenance.cluster);
        member
            .record
            .spec
            .listeners
            .iter()
            .map(|listener| (listener, resolver.listener(&member.key.name, listener)))
            .collect()
    }

    /// The hostnames, the exports and the clients' addresses that a load balancer asks for and does not get.
    pub(super) fn omissions(&self, plan: &FrontPlan, member: &Member) -> impl Iterator<Item = Verdict> {
        let (spec, view) = (&member.record.spec, self.view(plan));
        let confined = plan.policy.allowed_domains().and_then(|allowed| domains::of_balancer(spec, allowed));
        let closed = self
            .resolved(plan, member)
            .iter()
            .find_map(|(it, backends)| view.left_out(backends, it.backend_protocol()));
        let listeners = std::iter::once(Group::Listeners(member.key.clone()));
        let unchecked = self.serving.proxies.unchecked(&plan.policy.tenant, plan.proxy, listeners);
        confined.into_iter().chain(closed).chain(self.unnamed_clients(plan, member)).chain(unchecked)
    }

    /// What an Envoy of `proxy` refuses of a load balancer.
    pub(super) fn rejection_of(&self, proxy: &Key, member: &Member) -> Option<Verdict> {
        let key = &member.key;
        let routed = member.record.spec.listeners.iter().filter(|listener| !listener.servers.is_empty());
        let secrets = routed.clone().flat_map(secrets_of).map(|name| Group::Secret(key.sibling(name.as_str())));
        let servers = routed.map(|listener| Group::Servers(key.clone(), listener.key().number));
        let own = [Group::Listeners(key.clone()), Group::Tenant(key.namespace.to_string())];
        secrets.chain(servers).chain(own).find_map(|group| self.rejection(proxy, &group))
    }

    pub(super) fn proxy_problem(&self, plan: &FrontPlan, member: &Member) -> Option<Verdict> {
        let proxy = plan.proxy;
        if let Some(rejection) = self.rejection_of(proxy, member) {
            return Some(rejection);
        }
        if plan.observed.is_some_and(Front::needs_forwarder)
            && self.forwarders(proxy) == Forwarders::Nowhere
            && let Some(gap) = self.forwarder_gap(proxy)
        {
            return Some(gap);
        }
        let was_ready =
            conditions::find(&member.record.status.conditions, names::READY).is_some_and(|c| c.status == "True");
        match self.health(proxy) {
            Health::Up => None,
            // What was ready stays so while a young workload replaces a pod.
            Health::Starting if was_ready && self.cluster.pods(proxy).any(|(_, pod)| pod.ready) => None,
            Health::Starting => {
                Some(Verdict::no(Reason::ProxyStarting, format!("the Envoys of the Proxy {proxy} are starting")))
            }
            Health::Down => {
                let message = format!("the Proxy {proxy} has no ready Envoy: ask the operator to look at its status");
                Some(Verdict::no(Reason::ProxyNotReady, message))
            }
        }
    }

    /// Why some port of a load balancer has nowhere to send to, if one has not.
    pub(super) fn backend_problem(&self, plan: &FrontPlan, member: &Member) -> Option<Verdict> {
        // A Service's port always has somewhere to go. Any other may wait for a route, or be meant to refuse.
        let is_service = member.origin().kind == "Service";
        let in_order = |(listener, backends): &(&Listener, Vec<Resolved>)| {
            !listener.servers.is_empty()
                || backends.iter().any(Resolved::is_reachable)
                || (!is_service && backends.iter().all(|it| it.obstacle.is_none()))
        };
        let (listener, backends) = self.resolved(plan, member).into_iter().find(|it| !in_order(it))?;
        let port = listener.key();
        // The tenant's own backends come first, and then an export that will not mend itself.
        let telling =
            backends.iter().min_by_key(|it| (!it.is_own(), it.obstacle.is_none_or(|it| it == Obstacle::ExportPending)));
        let is_own = telling.is_some_and(Resolved::is_own);
        if let Some(left_out) = self.view(plan).left_out(&backends, listener.backend_protocol()).filter(|_| !is_own) {
            return Some(Verdict { holds: false, ..left_out });
        }
        let refusal =
            self.admissions.nodes_of(&member.key, &member.record.provenance.cluster).and_then(|it| it.refusal());
        Some(match (telling.and_then(|backend| backend.obstacle), refusal) {
            (None | Some(Obstacle::ExportPending), _) => {
                Verdict::no(Reason::NoBackend, format!("port {port} has no backend yet"))
            }
            (Some(Obstacle::TunnelDown), _) if is_own => self.admissions.tunnel_down(self.crds, &plan.policy.tenant)?,
            (Some(Obstacle::TunnelDown), _) => Verdict::no(
                Reason::TunnelDown,
                format!("the exporter has no tunnel through which to serve port {port}: ask its admin"),
            ),
            (Some(Obstacle::NoReadyPods), _) if is_own => Verdict::no(
                Reason::NoReadyPods,
                "no eligible node has a ready pod, which the traffic policy Local needs: start one",
            ),
            (Some(Obstacle::NoNodes), Some(refusal)) if is_own => {
                Verdict { message: format!("port {port} has no node left, as {}", refusal.message), ..refusal }
            }
            (Some(Obstacle::NoNodes | Obstacle::NoPlacement | Obstacle::PortNotAllowed), _) if is_own => Verdict::no(
                Reason::NoNodes,
                format!(
                    "port {port} has no node to send to: one must match any node selector, and have an address in a \
                     family of both the Service and the management cluster"
                ),
            ),
            (
                Some(
                    Obstacle::NoNodes
                    | Obstacle::NoPlacement
                    | Obstacle::NoReadyPods
                    | Obstacle::PortNotAllowed
                    | Obstacle::NotOffered
                    | Obstacle::ExporterSuspended,
                ),
                _,
            ) => Verdict::no(Reason::NoNodes, format!("the exporter has no node with which to serve port {port}")),
        })
    }
}
