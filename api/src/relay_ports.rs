//! Where the relay answers at the hub's address.

use std::collections::BTreeMap;

use fairlead_proto::tunnel::RELAY_PORT;
use k8s_openapi::api::core::v1::Service;
use serde::{Deserialize, Serialize};

/// The relay's ports at the hub's host. A client that dials the hub's NodePort must dial the relay's NodePort too.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct RelayPorts {
    /// The relay's port, by the port at which a client dials the hub.
    pub by_hub_port: BTreeMap<u16, u16>,
    /// The relay's port for a client that dials the hub at any other port.
    pub default: u16,
}

impl Default for RelayPorts {
    fn default() -> Self {
        Self { by_hub_port: BTreeMap::new(), default: RELAY_PORT }
    }
}

impl RelayPorts {
    /// Reads the ports named `agents` and `tunnel` of the hub's Service.
    pub fn of(service: &Service) -> Self {
        let numbers = |name: &str| {
            let mut ports = service.spec.iter().flat_map(|spec| spec.ports.iter().flatten());
            let port = ports.find(|port| port.name.as_deref() == Some(name));
            [port.and_then(|port| port.node_port), port.map(|port| port.port)].map(|it| u16::try_from(it?).ok())
        };
        let (hub, relay) = (numbers("agents"), numbers("tunnel"));
        let pairs = hub.into_iter().zip(relay).filter_map(|(hub, relay)| hub.zip(relay));
        Self { by_hub_port: pairs.collect(), default: relay[1].unwrap_or(RELAY_PORT) }
    }

    /// The relay's port for a client that dials the hub at `hub_port`.
    pub fn beside(&self, hub_port: u16) -> u16 {
        self.by_hub_port.get(&hub_port).copied().unwrap_or(self.default)
    }
}
