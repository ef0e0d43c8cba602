//! Picks the pods among which Envoy chooses, for a Service behind a tunnel.

use std::collections::BTreeSet;

use fairlead_envoy::resolved::{Pods, Target};
use fairlead_proto::tunnel::StreamTarget;
use fairlead_proto::{Port, Protocol, Tunnel};

use super::{Obstacle, Resolver};

impl Resolver<'_> {
    /// The pods behind `target` in the cluster of `tenant`. If the Envoys lack room for all, those with the lowest ids
    /// are used, so a pod that is not among them can come and go without changing them.
    pub(super) fn pods(&self, tenant: &str, target: &Tunnel, protocol: Protocol) -> (Target, Option<Obstacle>) {
        let Ok(number) = u16::try_from(target.port) else { return (Target::Refused, None) };
        let (set, is_current) = self.tunnels.pods(tenant, target).unzip();
        let serving = set.into_iter().flat_map(|set| set.serving(Port { number, protocol }));
        let all: BTreeSet<_> = serving.map(|(id, _)| id).collect();
        let wanted = u32::try_from(all.len()).unwrap_or(u32::MAX);
        let (most, has_more) = (self.most_nodes.unwrap_or(u32::MAX), set.is_some_and(|set| set.more > 0));
        let (namespace, service) = (target.namespace.clone(), target.service.clone());
        let pods = Pods {
            service: StreamTarget { tenant: tenant.to_owned(), namespace, service, port: number, pod: None },
            ids: all.into_iter().take(most as usize).collect(),
            wanted,
            is_subset: has_more || wanted > most,
            have_no_pods: wanted == 0 && !has_more && is_current == Some(true),
        };
        (Target::Pods(pods), self.tunnels.is_down(tenant).then_some(Obstacle::TunnelDown))
    }
}
