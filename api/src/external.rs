//! The part of a Proxy whose Envoys run outside Kubernetes.

use std::net::IpAddr;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

const SSH: u16 = 22;

/// The addresses that Envoys outside Kubernetes listen on.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct External {
    /// The IP addresses that lead to the Envoys. Each load balancer gets its ports on one of each family that it wants.
    /// The load balancers on an address that is removed from here move to another.
    #[schemars(length(min = 1, max = 256), inner(length(max = 45), regex(pattern = r"^[0-9a-fA-F:.]+$")))]
    #[schemars(extend("x-kubernetes-list-type" = "set"))]
    pub addresses: Vec<String>,
    /// The ports that the machines keep for themselves, in TCP and UDP. Envoy's own 8002 is always kept. Default: 22.
    #[schemars(length(max = 256), inner(range(min = 1)))]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reserved_ports: Option<Vec<u16>>,
    /// Whether several tenants may have ports on one address. A name that leads to it then leads to all of them, so the
    /// one with port 80 can get certificates for the others' names. Default: false.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub share_between_tenants: bool,
}

impl External {
    /// The entries of `addresses` that are well formed.
    pub fn ips(&self) -> impl Iterator<Item = IpAddr> {
        self.addresses.iter().filter_map(|address| address.parse().ok()).map(|ip: IpAddr| ip.to_canonical())
    }

    /// The ports that the machines keep for themselves.
    pub fn reserved(&self) -> &[u16] {
        self.reserved_ports.as_deref().unwrap_or(&[SSH])
    }
}
