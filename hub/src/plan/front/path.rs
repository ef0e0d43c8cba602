//! What is wrong with a load balancer's path behind its front Service, and what policy leaves out of it.

use fairlead_api::names;
use fairlead_proto::upstream::ProxyProtocol;
use fairlead_proto::{Audience, Backend, Listener, Reason};
use fairlead_runtime::conditions::Verdict;
use fairlead_runtime::{Key, conditions};

use super::Site;
use super::members::Member;
use crate::admission::domains;
use crate::plan::Planner;
use crate::plan::fleet::Health;
use crate::world::group::Group;
use crate::world::routing::secrets_of;
use crate::world::sharing::{Closed, View};

impl Planner<'_> {
    fn view<'v>(&'v self, site: &Site<'v>) -> View<'v> {
        View { records: self.records, world: self.world, policy: site.policy, audience: site.audience }
    }

    /// The hostnames, the exports and the clients' addresses that it asks for and does not get.
    pub(super) fn omissions(&self, site: &Site, member: &Member) -> impl Iterator<Item = Verdict> {
        let (spec, view) = (&member.record.spec, self.view(site));
        let confined = site.policy.allowed_domains().and_then(|allowed| domains::of_balancer(spec, allowed));
        let closed = spec.listeners.iter().find_map(|listener| view.closed(&listener.backends, listener.protocol()));
        let upstreams = || spec.listeners.iter().filter_map(|listener| listener.upstream.as_ref());
        let hidden = site.audience == Audience::Public
            && !site.wants_local
            && upstreams().any(|upstream| upstream.proxy_protocol() != ProxyProtocol::Off);
        let hidden = hidden.then(|| {
            let message = format!(
                "PROXY headers name a management node, since the Proxy {} does not see clients' addresses: ask the \
                 operator to set its preserveClientAddress",
                site.proxy
            );
            Verdict::yes(Reason::ClientAddressHidden, message)
        });
        let listeners = std::iter::once(Group::Listeners(member.key.clone()));
        let unchecked = self.world.serving.unchecked(&site.policy.tenant, site.proxy, listeners);
        confined.into_iter().chain(closed).chain(hidden).chain(unchecked)
    }

    /// What an Envoy of `proxy` refuses of it.
    pub(super) fn rejection_of(&self, proxy: &Key, member: &Member) -> Option<Verdict> {
        let key = &member.key;
        let routed = member.record.spec.listeners.iter().filter(|listener| !listener.servers.is_empty());
        let secrets = routed.clone().flat_map(secrets_of).map(|name| Group::Secret(key.sibling(name.as_str())));
        let servers = routed.map(|listener| Group::Servers(key.clone(), listener.key().number));
        let own = [Group::Listeners(key.clone()), Group::Tenant(key.namespace.to_string())];
        secrets.chain(servers).chain(own).find_map(|group| self.rejection(proxy, &group))
    }

    pub(super) fn proxy_problem(&self, site: &Site, member: &Member) -> Option<Verdict> {
        let proxy = site.proxy;
        if let Some(rejection) = self.rejection_of(proxy, member) {
            return Some(rejection);
        }
        let was_ready =
            conditions::find(&member.record.status.conditions, names::READY).is_some_and(|c| c.status == "True");
        match self.health(proxy) {
            Health::Up => None,
            // What was ready stays so while a young fleet replaces a pod.
            Health::Starting if was_ready && self.world.pods(proxy).any(|(_, pod)| pod.ready) => None,
            Health::Starting => {
                Some(Verdict::no(Reason::ProxyStarting, format!("the Envoys of the Proxy {proxy} are starting")))
            }
            Health::Down => {
                let message = format!("the Proxy {proxy} has no ready Envoy: ask the operator to look at its status");
                Some(Verdict::no(Reason::ProxyNotReady, message))
            }
        }
    }

    pub(super) fn backend_problem(&self, site: &Site, member: &Member) -> Option<Verdict> {
        let nodes = self.world.nodes_of(&member.key, &member.record.provenance.cluster);
        let (families, view) = (self.settings.families(), self.view(site));
        let exports = |listener: &Listener| {
            let references = listener.backends.iter().filter_map(Backend::export);
            references.map(|reference| view.resolve(reference, listener.protocol())).collect::<Vec<_>>()
        };
        // A Service's port always has somewhere to go. Any other may wait for a route, or be meant to refuse.
        let is_service = member.record.spec.origin.as_ref().is_some_and(|origin| origin.kind == "Service");
        let in_order = |listener: &&Listener| {
            (!is_service && listener.backends.iter().all(|backend| backend.target.is_none()))
                || nodes.is_some_and(|n| fairlead_envoy::reachable(listener, &n.nodes, &families))
                || exports(listener).iter().flatten().any(|export| export.nodes.reach(export.node_port, &families))
        };
        let listener = member.record.spec.listeners.iter().find(|listener| !in_order(listener))?;
        let (port, backend) = (listener.key(), listener.backends.iter().find_map(Backend::node_port));
        let nowhere =
            backend.is_some_and(|backend| backend.placement.as_ref().is_some_and(|only| only.nodes.is_empty()));
        Some(match (backend, nodes.and_then(|nodes| nodes.refusal())) {
            (None, _) => match view.closed(&listener.backends, listener.protocol()) {
                Some(closed) => Verdict { holds: false, ..closed },
                None if exports(listener).iter().all(|export| matches!(export, Err(Closed::Pending))) => {
                    Verdict::no(Reason::NoBackend, format!("port {port} has no NodePort yet"))
                }
                None => {
                    Verdict::no(Reason::NoNodes, format!("the exporter has no node with which to serve port {port}"))
                }
            },
            (Some(backend), _) if nowhere && backend.health_check_port > 0 => Verdict::no(
                Reason::NoReadyPods,
                "no eligible node has a ready pod, which the traffic policy Local needs: start one",
            ),
            (_, Some(refusal)) if !nowhere => {
                Verdict { message: format!("port {port} has no node left, as {}", refusal.message), ..refusal }
            }
            _ => Verdict::no(
                Reason::NoNodes,
                format!(
                    "port {port} has no node to send to: one must match any node selector, and have an address in a \
                     family of both the Service and the management cluster"
                ),
            ),
        })
    }
}
