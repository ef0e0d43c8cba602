//! Backends as endpoints, with the way in which Envoy reaches them.

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;

use fairlead_proto::tunnel::{PodId, StreamTarget};
use fairlead_proto::{DestinationName, Origin};

/// One place that a listener or a destination sends to.
#[derive(Clone, Debug, PartialEq, Hash)]
pub struct Backend {
    /// The backend's weight among those of its priority.
    pub weight: u32,
    /// The backend gets traffic only while those with a lower number are down.
    pub priority: u32,
    /// How Envoy reaches the endpoints.
    pub transport: Transport,
    /// What becomes of the backend's traffic.
    pub target: Target,
}

/// How Envoy reaches a backend's endpoints.
#[derive(Clone, Debug, PartialEq, Hash)]
pub enum Transport {
    /// Envoy dials the endpoints.
    Direct,
    /// Envoy dials the endpoints, and closes the port's connections once it no longer has a backend with this id.
    Revocable {
        /// Stands for the permission to use the backend.
        id: String,
    },
    /// Envoy dials the endpoints through a listener in its memory, which goes when no backend has this id. That closes
    /// the connections to this backend, and no others.
    Isolated {
        /// Stands for the permission to use the backend. A tenant's backends with one id have equal endpoints.
        id: String,
        /// The object and the port that Envoy's statistics count the connections for.
        counted_as: (Origin, u32),
    },
}

/// What becomes of a backend's traffic.
#[derive(Clone, Debug, PartialEq, Hash)]
pub enum Target {
    /// The traffic goes to these endpoints.
    Endpoints(Endpoints),
    /// The traffic goes to these pods, through the tunnel of their tenant.
    Pods(Pods),
    /// The traffic goes to the other backends, since this one leads nowhere at present.
    Unavailable,
    /// The traffic is refused.
    Refused,
}

/// The sockets at which a backend answers.
#[derive(Clone, Debug, Default, PartialEq, Hash)]
pub struct Endpoints {
    /// The addresses to dial, with their weights. There may be none.
    pub addresses: BTreeMap<IpAddr, u32>,
    /// How many addresses there would be if the Envoys had room for them.
    pub wanted: u32,
    /// Whether it is known that no pod is behind the addresses, so that Envoy need not try them.
    pub have_no_pods: bool,
    /// The port to dial.
    pub port: u32,
    /// The port on which each address says over HTTP whether it has something ready behind it.
    pub readiness_port: Option<u32>,
    /// The port on which each address shows over HTTP that it is alive.
    pub liveness_port: Option<u32>,
}

/// The pods behind one port of a Service.
#[derive(Clone, Debug, PartialEq, Hash)]
pub struct Pods {
    /// The port of the Service, with no pod. For an export, its tenant is the exporter.
    pub service: StreamTarget,
    /// The pods that Envoy chooses among. With none, it leaves the choice to the connector.
    pub ids: BTreeSet<PodId>,
    /// How many ids there would be if the Envoys had room for them.
    pub wanted: u32,
    /// Whether the Service has further pods. Unless a client must keep its pod, the connector then chooses among all.
    pub is_subset: bool,
    /// Whether it is known that the Service has no pod, so that Envoy need not try.
    pub have_no_pods: bool,
}

impl Backend {
    /// Whether the backend has endpoints or pods, even if there are none at present.
    pub fn leads_somewhere(&self) -> bool {
        self.endpoints().is_some() || self.pods().is_some()
    }

    /// The backend's pods, if it is reached through a tunnel.
    pub fn pods(&self) -> Option<&Pods> {
        match &self.target {
            Target::Pods(pods) => Some(pods),
            Target::Endpoints(_) | Target::Unavailable | Target::Refused => None,
        }
    }

    /// The backend's endpoints, if Envoy dials them itself.
    pub fn endpoints(&self) -> Option<&Endpoints> {
        match &self.target {
            Target::Endpoints(endpoints) => Some(endpoints),
            Target::Pods(_) | Target::Unavailable | Target::Refused => None,
        }
    }
}

/// One cluster for all of a tenant's routes that send to one port of a Service in the same way.
pub struct Destination<'a> {
    /// What identifies the destination within its tenant. Other settings give another id.
    pub id: String,
    /// What statistics call the destination.
    pub name: DestinationName,
    /// How to speak to the backends, which are resolved in [`backends`](Self::backends).
    pub spec: &'a fairlead_proto::Destination,
    /// Where the requests go.
    pub backends: Vec<Backend>,
    /// Whether some route keeps sessions here.
    pub is_persistent: bool,
    /// Whether some TLS route passes its clients' connections here.
    pub passes_connections: bool,
    /// Whether some HTTP or gRPC route sends requests here.
    pub takes_requests: bool,
    /// Whether the backends' TLS key may only decrypt. Envoy refuses a signature by such a key, whatever it verifies.
    pub needs_rsa_key_exchange: bool,
    /// The key sets that the destination's token verifier names and the hub holds, by the names of their Secrets.
    pub key_sets: BTreeMap<&'a str, &'a str>,
}
