//! What the forwarder keeps of a front Service and of an Envoy's pod.

use std::net::IpAddr;

use fairlead_api::labels;
use fairlead_proto::{Port, Protocol};
use fairlead_runtime::Key;
use jiff::Timestamp;
use k8s_openapi::api::core::v1::{Pod, Service, ServicePort};
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;

use crate::socket::Socket;

#[derive(Clone, Debug)]
pub struct Front {
    /// The Proxy that the Service leads to.
    pub proxy: Key,
    /// The listener port of each socket.
    pub listeners: Box<[(Socket, u16)]>,
}

impl From<Service> for Front {
    /// The addresses come from the status, as they do for kube-proxy. So the right to create a Service is not enough to
    /// take an address.
    fn from(service: Service) -> Self {
        let read = |port: &ServicePort| {
            let Some(IntOrString::Int(listener)) = port.target_port else { return None };
            let protocol = Protocol::from_str_name(port.protocol.as_deref()?)?;
            Some((Port { number: port.port.try_into().ok()?, protocol }, u16::try_from(listener).ok()?))
        };
        let ports = service.spec.and_then(|spec| spec.ports).unwrap_or_default();
        let ingress = service.status.and_then(|status| status.load_balancer?.ingress).unwrap_or_default();
        let addresses = ingress.into_iter().filter_map(|entry| entry.ip?.parse().ok());
        let on = |address| ports.iter().filter_map(read).map(move |(port, to)| (Socket { address, port }, to));
        Self {
            proxy: Key::parse(labels::annotation(&service.metadata, labels::PROXY).unwrap_or_default()),
            listeners: addresses.flat_map(on).collect(),
        }
    }
}

#[derive(Clone, Debug)]
pub struct Envoy {
    pub proxy: Key,
    pub addresses: Vec<IpAddr>,
    /// Whether Envoy passes its readiness probe. The pod's readiness gate concerns only EndpointSlices.
    pub serving: bool,
    pub terminating: bool,
    pub created: Timestamp,
}

impl From<Pod> for Envoy {
    fn from(Pod { metadata, status, .. }: Pod) -> Self {
        let status = status.unwrap_or_default();
        let mut conditions = status.conditions.iter().flatten();
        Self {
            proxy: Key::of(&metadata).sibling(labels::get(&metadata.labels, labels::PROXY).unwrap_or_default()),
            addresses: status.pod_ips.iter().flatten().filter_map(|address| address.ip.parse().ok()).collect(),
            serving: conditions.any(|condition| condition.type_ == "ContainersReady" && condition.status == "True"),
            terminating: metadata.deletion_timestamp.is_some(),
            created: metadata.creation_timestamp.map(|time| time.0).unwrap_or_default(),
        }
    }
}
