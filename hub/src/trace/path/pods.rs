//! The path of a backend behind a tunnel, and the pods to try.

use std::net::IpAddr;

use fairlead_envoy::resolved::Pods;
use fairlead_proto::tunnel::StreamTarget;
use fairlead_proto::{Port, Protocol, Tunnel, TunnelPath};

use super::count;
use crate::resolve::{TenantView, Tunnels};

/// One stream to open through the relay.
pub struct PodProbe {
    pub target: StreamTarget,
    pub protocol: Protocol,
    /// The pod's address, for the answer. `None`: the connector chooses the pod.
    pub address: Option<IpAddr>,
}

pub(super) fn path(pods: &Pods) -> TunnelPath {
    TunnelPath { service: Some(service(&pods.service)), pods: count(pods.ids.len()), attempts: Vec::new() }
}

/// A stream to each pod that Envoy chooses among. With none, one stream still shows how far the tunnel leads.
pub(super) fn probes(view: &TenantView, pods: &Pods, protocol: Protocol) -> Vec<PodProbe> {
    let probe = |pod, address| PodProbe { target: StreamTarget { pod, ..pods.service.clone() }, protocol, address };
    let set = view.pods(&pods.service.tenant, &service(&pods.service));
    let serving = set.into_iter().flat_map(|(set, _)| set.serving(Port { number: pods.service.port, protocol }));
    let named: Vec<_> =
        serving.filter(|(id, _)| pods.ids.contains(id)).map(|(id, ip)| probe(Some(id), Some(ip))).collect();
    if named.is_empty() { vec![probe(None, None)] } else { named }
}

fn service(target: &StreamTarget) -> Tunnel {
    Tunnel { namespace: target.namespace.clone(), service: target.service.clone(), port: target.port.into() }
}
