//! What the ends of a tunnel say to each other besides the streams' bytes. Add fields, and never reuse a number.

use fairlead_proto::tunnel::{PodId, StreamTarget};
use fairlead_proto::{Port, Protocol};

/// The name of the tunnel's protocol in TLS. Envoy asks for `h2` on the same port.
pub const ALPN: &[u8] = b"fairlead-tunnel/1";

/// Asks a connector for a stream to a pod, or a relay for a stream to an import.
#[derive(Clone, PartialEq, prost::Message)]
pub struct Open {
    /// The Tenant that has the Service.
    #[prost(string, tag = "1")]
    pub tenant: String,
    #[prost(string, tag = "2")]
    pub namespace: String,
    #[prost(string, tag = "3")]
    pub service: String,
    #[prost(uint32, tag = "4")]
    pub port: u32,
    /// Whether the stream is a UDP session, which carries capsules.
    #[prost(bool, tag = "5")]
    pub udp: bool,
    /// The pod to dial while it is ready. Absent: any.
    #[prost(fixed64, optional, tag = "6")]
    pub pod: Option<u64>,
    /// The tenant that imports the Service. Empty: the traffic is that of the Service's own tenant.
    #[prost(string, tag = "7")]
    pub importer: String,
    /// Whether a relay has passed the request on, so that no other may.
    #[prost(bool, tag = "8")]
    pub forwarded: bool,
    /// Whether another pod will do if the named one does not accept, since the caller cannot try again.
    #[prost(bool, tag = "9")]
    pub falls_back: bool,
    /// In a stream that a connector opens: the tenant's load balancer for imports that `port` belongs to.
    #[prost(string, tag = "10")]
    pub load_balancer: String,
    /// Whether the stream is reset soon after its tunnel falls silent, since new requests or datagrams would be sent on it.
    #[prost(bool, tag = "11")]
    pub is_pooled: bool,
}

impl Open {
    /// A stream to `target`, for a load balancer or route of the tenant `user`.
    pub fn new(target: &StreamTarget, protocol: Protocol, user: &str) -> Self {
        Self {
            tenant: target.tenant.clone(),
            namespace: target.namespace.clone(),
            service: target.service.clone(),
            port: target.port.into(),
            udp: protocol == Protocol::Udp,
            pod: target.pod.map(|PodId(id)| id),
            importer: if user == target.tenant { String::new() } else { user.to_owned() },
            ..Self::default()
        }
    }

    /// A stream to one port of the tenant's load balancer for imports. The relay knows the tenant by its certificate.
    pub fn import(load_balancer: &str, port: Port) -> Self {
        let (port, udp) = (port.number.into(), port.protocol == Protocol::Udp);
        Self { load_balancer: load_balancer.into(), port, udp, is_pooled: udp, ..Self::default() }
    }

    /// The Service's port, if the number is one.
    pub fn service_port(&self) -> Option<Port> {
        let protocol = if self.udp { Protocol::Udp } else { Protocol::Tcp };
        Some(Port { number: self.port.try_into().ok()?, protocol })
    }
}

/// The state of one end of a tunnel, sent at the start and on each change. The relay speaks first, and uses the tunnel
/// only once the connector has answered.
#[derive(Clone, PartialEq, prost::Message)]
pub struct Notice {
    /// The relay's name. A connector leaves it empty.
    #[prost(string, tag = "1")]
    pub relay: String,
    /// The names of all ready relays.
    #[prost(string, repeated, tag = "2")]
    pub relays: Vec<String>,
    /// Whether the tunnel is about to end, so that new streams should take another.
    #[prost(bool, tag = "3")]
    pub draining: bool,
    /// Why the relay does not take this tunnel, with the remedy. Empty: it does.
    #[prost(string, tag = "4")]
    pub refusal: String,
}
