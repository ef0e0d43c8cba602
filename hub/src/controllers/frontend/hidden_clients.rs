//! What a load balancer loses where Envoy does not see its clients' addresses.

use fairlead_proto::{Audience, Listener, Protocol, Reason};
use fairlead_runtime::Key;
use fairlead_runtime::conditions::Verdict;

use super::members::Member;
use super::{FrontPlan, FrontendController};
use crate::admit::audience;
use crate::admit::clients::{Approach, Cause, Clients};
use crate::controllers::Reconciler;

impl Reconciler<'_, FrontendController> {
    /// Names the first port that admits nobody, since nothing can check its clients.
    pub(super) fn closed_port(&self, member: &Member, proxy: &Key, through_nodes: bool) -> Option<Verdict> {
        let spec = &member.record.spec;
        let approach = Approach::new(self.crds, self.cluster, &member.key, spec, proxy);
        let closed = |listener: &Listener| {
            let Clients::Hidden { cause, ranges_at_front } = approach.clients(listener.protocol(), through_nodes)
            else {
                return None;
            };
            let is_exclusive = spec.trusted_proxies.as_ref().is_some_and(|proxies| proxies.exclusive);
            let (guard, own_remedy) = if spec.audience() == Audience::Importer {
                ("is an import, which only the importer may use", "use another gateway")
            } else if listener.source_ranges.is_some() {
                let remedy = if cause == Cause::Nodes {
                    "put the ranges on the whole load balancer"
                } else {
                    "remove the ranges"
                };
                ("has source ranges of its own", remedy)
            } else if spec.source_ranges.is_some() && !ranges_at_front {
                ("has source ranges that nothing in front enforces", "remove the ranges")
            } else if is_exclusive && !listener.servers.is_empty() {
                ("is for its trusted proxies alone", "remove that limit")
            } else {
                return None;
            };
            let (port, why, remedy) = (listener.key(), cause.describe(proxy), cause.remedy());
            let message = format!(
                "port {port} {guard}, and {why}, so that port admits nobody: {own_remedy}, or ask the operator to {remedy}"
            );
            Some(Verdict::no(Reason::ClientAddressHidden, message))
        };
        spec.listeners.iter().filter(|_| !audience::is_internal(spec)).find_map(closed)
    }

    /// Names a setting that is served without the client's address that it is meant to pass on.
    pub(super) fn unnamed_clients(&self, plan: &FrontPlan, member: &Member) -> Option<Verdict> {
        let spec = &member.record.spec;
        let loss = if spec.trusted_proxies.is_some() {
            "the trusted proxies are not believed"
        } else if spec.sends_proxy_headers() {
            "PROXY headers do not name the client"
        } else {
            return None;
        };
        let approach = Approach::new(self.crds, self.cluster, &member.key, spec, plan.proxy);
        let cause = approach
            .clients(Protocol::Tcp, !plan.wants_local)
            .hidden()
            .filter(|_| plan.audience == Audience::Public)?;
        let message = format!("{loss}, since {}: ask the operator to {}", cause.describe(plan.proxy), cause.remedy());
        Some(Verdict::yes(Reason::ClientAddressHidden, message))
    }
}
