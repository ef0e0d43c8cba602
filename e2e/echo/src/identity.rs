//! Who is answering.

use std::env;
use std::net::SocketAddr;

/// Tells a test which cluster, pod and node its traffic reached.
pub struct Identity {
    pub name: String,
    pub pod: String,
    pub node: String,
}

impl Identity {
    /// Reads `NAME`, `POD` and `NODE`. The host name of a pod is its name, so `POD` is optional.
    pub fn from_env() -> Self {
        let first_set = |keys: &[&str]| {
            keys.iter().filter_map(|key| env::var(key).ok()).find(|value| !value.is_empty()).unwrap_or("-".into())
        };
        Self { name: first_set(&["NAME"]), pod: first_set(&["POD", "HOSTNAME"]), node: first_set(&["NODE"]) }
    }

    pub fn line(&self, peer: SocketAddr) -> String {
        format!("{} {} {} {}\n", self.name, self.pod, self.node, unmapped(peer))
    }
}

/// A dual-stack socket reports IPv4 peers as `::ffff:a.b.c.d`.
pub fn unmapped(peer: SocketAddr) -> SocketAddr {
    SocketAddr::new(peer.ip().to_canonical(), peer.port())
}
