//! The TLS backends whose RSA key may only decrypt, as their certificate lacks the key usage `digitalSignature`.
//!
//! Other clients accept a signature by such a key. Envoy does not, and reaches the backend only if it offers nothing but
//! the RSA key exchange, which most other backends refuse. So the hub looks at each backend's certificate, and the
//! leader notes what it finds in the Routes' status. All replicas serve from that, also right after a restart.

use std::collections::{BTreeMap, HashMap};
use std::net::SocketAddr;

use fairlead_envoy::resolved;
use fairlead_envoy::resolved::Target;
use fairlead_proto::tunnel::StreamTarget;
use fairlead_proto::{BackendTls, Destination};
use fairlead_runtime::Key;

use super::Routing;
use crate::cache::{CrdCache, RouteRecord};
use crate::resolve::destination_id;

/// What is known of the destinations with TLS, by their keys.
#[derive(Debug, Default)]
pub struct KeyUsages {
    /// How to reach each that has an endpoint with pods.
    pub backends: BTreeMap<Key, TlsBackend>,
    /// Whether the key of each that has shown its certificate may only decrypt.
    only_decrypt: HashMap<Key, bool>,
}

#[derive(Clone, Debug)]
pub struct TlsBackend {
    pub tls: BackendTls,
    pub place: Place,
}

/// Where a backend shows its certificate.
#[derive(Clone, Debug)]
pub enum Place {
    /// A NodePort, on at least one node.
    NodePort(Vec<SocketAddr>),
    /// Any pod of a Service behind a tunnel.
    Tunnel(StreamTarget),
}

impl Place {
    /// Where `backend` can be tried, unless it has no endpoint or is known to have no pod.
    fn of(backend: &resolved::Backend) -> Option<Self> {
        match &backend.target {
            Target::Endpoints(endpoints) if !endpoints.have_no_pods && !endpoints.addresses.is_empty() => {
                let port = u16::try_from(endpoints.port).ok()?;
                Some(Self::NodePort(endpoints.addresses.keys().map(|ip| SocketAddr::new(*ip, port)).collect()))
            }
            Target::Pods(pods) if !pods.have_no_pods => Some(Self::Tunnel(pods.service.clone())),
            Target::Endpoints(_) | Target::Pods(_) | Target::Unavailable | Target::Refused => None,
        }
    }
}

impl KeyUsages {
    /// Follows the destination `key`, which has `spec` and `backends` unless it is gone.
    pub(super) fn follow(&mut self, key: &Key, spec: Option<&Destination>, backends: &[resolved::Backend]) {
        let tls = spec.and_then(|spec| spec.tls.clone());
        let backend = tls.and_then(|tls| Some(TlsBackend { tls, place: backends.iter().find_map(Place::of)? }));
        self.backends.remove(key);
        self.backends.extend(backend.map(|backend| (key.clone(), backend)));
        if spec.is_none() {
            self.only_decrypt.remove(key);
        }
    }

    /// Takes in what a handshake has shown, and says whether that is news.
    pub fn note(&mut self, key: &Key, only_decrypts: bool) -> bool {
        self.backends.contains_key(key) && self.only_decrypt.insert(key.clone(), only_decrypts) != Some(only_decrypts)
    }

    /// What the status of a Route should list. A destination that has not shown its certificate stays as it is listed.
    pub fn of_route(&self, key: &Key, route: &RouteRecord) -> Vec<String> {
        let only_decrypts = |destination: &&Destination| {
            let found = self.only_decrypt.get(&key.sibling(destination_id(destination))).copied();
            found.unwrap_or_else(|| route.status.rsa_key_exchange.contains(&destination.name))
        };
        let spec = route.spec();
        let with_tls = spec.destinations.iter().filter(|destination| destination.tls.is_some());
        with_tls.filter(only_decrypts).map(|destination| destination.name.clone()).collect()
    }
}

impl Routing {
    /// Whether some Route's status lists the destination `key`.
    pub(super) fn needs_rsa_key_exchange(&self, crds: &CrdCache, key: &Key, spec: &Destination) -> bool {
        let mut routes = self.sends_to.sources(key).filter_map(|route| crds.routes.get(route));
        spec.tls.is_some() && routes.any(|route| route.status.rsa_key_exchange.contains(&spec.name))
    }
}
