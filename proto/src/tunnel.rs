//! How a stream through the tunnel names a pod, and the other names on which Envoy, relay and connector agree.

use std::fmt;
use std::net::IpAddr;
use std::str::FromStr;

use crate::{Digest, PodSet, Port, Protocol, names};

/// The feature by which hub and agent say that they know the tunnel and PodSets.
pub const FEATURE: &str = "tunnel";

/// The name in the relay's certificate, which clients verify whatever address they dial.
pub const RELAY_SERVER_NAME: &str = "relay.fairlead.internal";

/// The server name that the relay sends to a listener for the imports of `tenant`, which answers to no other. It has
/// what the listener `carries`, since a TCP stream to a listener for UDP would let a tenant speak HTTP/2 to Envoy.
pub fn import_server_name(tenant: &str, carries: Protocol) -> String {
    format!("{tenant}.{}.imports.fairlead.internal", if carries == Protocol::Udp { "udp" } else { "tcp" })
}

/// The relay's port, unless the operator has chosen another.
pub const RELAY_PORT: u16 = 8445;

/// The most streams on one of Envoy's connections to a relay. Envoy opens another connection for more.
pub const STREAMS_PER_CONNECTION: u32 = 1_024;

/// The path on a connector's probe port that answers 200 while it holds a tunnel, and otherwise 503 with the cause.
pub const STATE_PATH: &str = "/tunnel";

/// The namespace of the Services that exist only in a stream's target. Kubernetes reserves names that start with `kube-`.
pub const OWN_NAMESPACE: &str = "kube-fairlead";

/// How Envoy has a connector check a password.
///
/// The connector itself answers the streams to the Service [`SERVICE`](passwords::SERVICE) in [`OWN_NAMESPACE`], in
/// HTTP/2. A request is `GET /FILE` with the client's `Authorization`. The answer is 200 for the right password, 401 for
/// a wrong one, 429 if too many checks are waiting, and 503 if the connector lacks the file.
pub mod passwords {
    /// The name of the Service.
    pub const SERVICE: &str = "passwords";
    /// The port of the Service.
    pub const PORT: u16 = 80;
    /// The header with the client's address.
    pub const CLIENT_HEADER: &str = "x-real-ip";
}

/// The headers of Envoy's requests to the relay.
pub mod headers {
    /// The tenant whose load balancer or route the traffic came by. For an import it is not the pods' tenant.
    pub const TENANT: &str = "fairlead-tenant";
    /// The [`StreamTarget`](super::StreamTarget) of a UDP session, whose request has a placeholder as its authority.
    pub const TARGET: &str = "fairlead-target";
    /// The [`Mode`](super::Mode) of a stream or a health check.
    pub const MODE: &str = "fairlead-mode";
    /// The trailer by which the relay says why an [unconfirmed](super::Mode::Unconfirmed) stream has reached no pod.
    pub const FAILURE: &str = "fairlead-failure";
    /// What follows the mode if Envoy keeps the stream in a pool, and sends further clients' requests on it.
    pub const POOLED_SUFFIX: &str = "+pooled";
}

/// What the relay does with one of Envoy's requests.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    /// The relay passes the bytes on. Envoy opens TLS to the pod, which shows it whether the pod accepted.
    Raw,
    /// The relay passes the bytes on. Envoy cannot tell whether the pod accepted, so the connector tries others.
    Unconfirmed,
    /// The relay answers a TLS handshake once the pod has accepted, and passes on what that session carries.
    Confirm,
    /// Like [`Confirm`](Self::Confirm), after a PROXY header for the pod.
    ConfirmProxied,
    /// A health check that passes if the pod accepts a TCP connection.
    CheckTcp,
    /// A health check that passes if the connector has a pod for a UDP port.
    CheckUdp,
    /// A health check whose request the relay repeats to the pod.
    CheckHttp,
}

impl Mode {
    const ALL: [Self; 7] = [
        Self::Raw,
        Self::Unconfirmed,
        Self::Confirm,
        Self::ConfirmProxied,
        Self::CheckTcp,
        Self::CheckUdp,
        Self::CheckHttp,
    ];

    /// The mode as the header [`MODE`](headers::MODE) has it.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Raw => "raw",
            Self::Unconfirmed => "unconfirmed",
            Self::Confirm => "confirm",
            Self::ConfirmProxied => "confirm-proxied",
            Self::CheckTcp => "check-tcp",
            Self::CheckUdp => "check-udp",
            Self::CheckHttp => "check-http",
        }
    }

    /// Whether the request is a health check, and not a stream.
    pub fn is_check(self) -> bool {
        match self {
            Self::Raw | Self::Unconfirmed | Self::Confirm | Self::ConfirmProxied => false,
            Self::CheckTcp | Self::CheckUdp | Self::CheckHttp => true,
        }
    }

    /// Reads what [`as_str`](Self::as_str) gives.
    pub fn parse(text: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|mode| mode.as_str() == text)
    }
}

/// Stands for one pod of one Service. Nobody can find the pod's address from it without the Service's UID.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct PodId(pub u64);

impl PodId {
    /// The id of the pod at `address` behind the Service with this UID.
    pub fn new(service_uid: &str, address: IpAddr) -> Self {
        let digest = Digest::of(format!("{service_uid}/{}", address.to_canonical()));
        Self(digest.as_bytes().iter().take(8).fold(0, |id, byte| id << 8 | u64::from(*byte)))
    }
}

impl fmt::Display for PodId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:016x}", self.0)
    }
}

impl PodSet {
    /// The id and the address of each listed pod that serves `port` of the Service.
    pub fn serving(&self, port: Port) -> impl Iterator<Item = (PodId, IpAddr)> {
        let (uid, port) = (self.origin.as_ref().map_or("", |origin| &origin.uid), port.to_string());
        let pods = self.pods.iter().filter(move |pod| !pod.missing_ports.contains(&port));
        pods.filter_map(|pod| pod.address.parse().ok()).map(move |address| (PodId::new(uid, address), address))
    }
}

/// Where a stream should lead. As text it is an HTTP authority, such as `any.web.shop.east:80`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct StreamTarget {
    /// The Tenant that has the Service.
    pub tenant: String,
    /// The Service's namespace.
    pub namespace: String,
    /// The Service's name.
    pub service: String,
    /// The Service's port.
    pub port: u16,
    /// The pod to dial while it is ready. `None`: the connector chooses.
    pub pod: Option<PodId>,
}

const ANY_POD: &str = "any";

impl fmt::Display for StreamTarget {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.pod {
            Some(pod) => pod.fmt(f)?,
            None => f.write_str(ANY_POD)?,
        }
        write!(f, ".{}.{}.{}:{}", self.service, self.namespace, self.tenant, self.port)
    }
}

/// Text that is no [`StreamTarget`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("a stream's target must have the form POD.SERVICE.NAMESPACE.TENANT:PORT")]
pub struct MalformedTarget;

impl FromStr for StreamTarget {
    type Err = MalformedTarget;

    fn from_str(text: &str) -> Result<Self, MalformedTarget> {
        let (host, port) = text.split_once(':').ok_or(MalformedTarget)?;
        let labels: Vec<_> = host.splitn(4, '.').collect();
        let [pod, service, namespace, tenant] = labels[..] else { return Err(MalformedTarget) };
        if !labels.iter().all(|label| names::is_dns_label(label)) {
            return Err(MalformedTarget);
        }
        let pod = (pod != ANY_POD).then(|| u64::from_str_radix(pod, 16).map(PodId)).transpose();
        Ok(Self {
            tenant: tenant.into(),
            namespace: namespace.into(),
            service: service.into(),
            port: port.parse().map_err(|_| MalformedTarget)?,
            pod: pod.map_err(|_| MalformedTarget)?,
        })
    }
}
