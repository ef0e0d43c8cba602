//! What the agent records about imports, in ConfigMaps and on mirrors.

use std::collections::BTreeMap;

use fairlead_proto::Port;
use serde::{Deserialize, Serialize};

/// The ConfigMaps in the agent's namespace: the admin's selectors, their last readable version, and their outcome.
pub const IMPORT_CONFIG_MAPS: [&str; 3] = ["service-selector", "service-selector-applied", "service-selector-status"];

/// Where the hub listens for one mirror.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct MirrorPlace {
    /// The import Proxy. Empty: the tenant's own Proxy.
    #[serde(rename = "gateway", default, skip_serializing_if = "String::is_empty")]
    pub import_proxy: String,
    /// Which of the tenant's load balancers for imports on that Proxy, from 0.
    pub part: u16,
    /// The listener's number for each port, such as `80/TCP`.
    pub ports: BTreeMap<String, u16>,
}

impl MirrorPlace {
    /// The number of the listener for one of the mirror's ports.
    pub fn number(&self, port: Port) -> Option<u16> {
        self.ports.get(&port.to_string()).copied()
    }

    /// The name in the origin of the load balancer, whose kind is `Imports`.
    pub fn origin_name(&self) -> String {
        let proxy = if self.import_proxy.is_empty() { String::new() } else { format!("-{}", self.import_proxy) };
        let part = if self.part == 0 { String::new() } else { format!(".{}", self.part) };
        format!("imports{proxy}{part}")
    }
}
