//! Tells one agent what to send through its tunnel, and where the relay is.

use fairlead_proto::{Hello, TransportSettings, tunnel};

use crate::cache::{ByTunnel, CrdCache};

/// Whether the agent that says `hello` can send traffic through a tunnel.
pub fn has_tunnel(hello: &Hello) -> bool {
    hello.features.iter().any(|feature| feature == tunnel::FEATURE)
}

/// Keeps one agent's [`TransportSettings`] up to date. An agent without a tunnel does not know them, and gets none.
pub struct TransportSync {
    /// The agent's Tenant, if the agent has a tunnel.
    tenant: Option<String>,
    sent: Option<TransportSettings>,
    due: Option<TransportSettings>,
}

impl TransportSync {
    pub fn new(tenant: &str, hello: &Hello, crds: &CrdCache) -> Self {
        let mut sync = Self { tenant: has_tunnel(hello).then(|| tenant.to_owned()), sent: None, due: None };
        sync.review(crds);
        sync
    }

    /// Works out whether the settings differ from those that the agent has heard.
    pub fn review(&mut self, crds: &CrdCache) {
        let settings = self.tenant.as_deref().map(|tenant| {
            let (ByTunnel { services, routes }, ports) = (crds.by_tunnel(tenant), &crds.relay_ports);
            let admitted = crds.tenant(tenant).and_then(|tenant| tenant.status.as_ref()?.nodes).unwrap_or(0);
            TransportSettings {
                lacks_admitted_node: !(services && routes) && admitted == 0,
                services_by_tunnel: services,
                routes_by_tunnel: routes,
                relay_ports: ports.by_hub_port.iter().map(|(hub, relay)| ((*hub).into(), (*relay).into())).collect(),
                default_relay_port: ports.default.into(),
            }
        });
        self.due = settings.filter(|settings| self.sent.as_ref() != Some(settings));
    }

    /// Whether [`next_message`](Self::next_message) has something.
    pub fn has_message(&self) -> bool {
        self.due.is_some()
    }

    /// The settings that the agent has yet to hear. Call it only when they can be sent.
    pub fn next_message(&mut self) -> Option<TransportSettings> {
        self.due.take().inspect(|settings| self.sent = Some(settings.clone()))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{from_value, json};

    use super::*;
    use crate::credentials::fixture;
    use crate::credentials::fixture::TENANT;

    fn hello() -> Hello {
        Hello { features: vec![tunnel::FEATURE.into()], ..Hello::default() }
    }

    #[test]
    fn services_and_routes_take_the_tunnel_as_the_transport_and_the_approved_nodes_say() {
        let (networks, old) = (json!(["192.0.2.0/24"]), json!({"applied": {}}));
        for (spec, status, expected) in [
            (json!({}), json!(null), (true, true)),
            (json!({"backendCIDRs": []}), json!(null), (true, true)),
            (json!({"backendCIDRs": networks}), json!(null), (false, true)),
            (json!({}), json!({"kept": {"nodes": ["192.0.2.1"]}}), (false, true)),
            (json!({"transport": "Tunnel", "backendCIDRs": networks}), json!(null), (true, true)),
            (json!({"transport": "NodePort", "backendCIDRs": networks}), json!(null), (false, false)),
            (json!({"transport": "NodePort"}), json!({"kept": {"nodes": ["192.0.2.1"]}}), (false, false)),
            (json!({"transport": "NodePort"}), json!({"kept": {}}), (true, true)),
            (json!({}), old.clone(), (false, false)),
            (json!({"transport": "Tunnel", "paused": true}), old, (false, false)),
        ] {
            let mut crds = fixture::crds();
            fixture::edit_tenant(&mut crds, |tenant| {
                (tenant.spec, tenant.status) = (from_value(spec.clone()).unwrap(), from_value(status.clone()).unwrap());
            });
            let told = TransportSync::new(TENANT, &hello(), &crds).next_message().unwrap();
            assert_eq!((told.services_by_tunnel, told.routes_by_tunnel), expected, "{spec} {status}");
        }
    }

    #[test]
    fn an_agent_hears_whether_the_node_ports_that_it_should_use_have_a_node() {
        for (transport, nodes, expected) in [("NodePort", 0, true), ("NodePort", 1, false), ("Tunnel", 0, false)] {
            let mut crds = fixture::crds();
            fixture::edit_tenant(&mut crds, |tenant| {
                tenant.spec = from_value(json!({"transport": transport, "backendCIDRs": ["192.0.2.0/24"]})).unwrap();
                tenant.status = from_value(json!({"nodes": nodes})).unwrap();
            });
            let told = TransportSync::new(TENANT, &hello(), &crds).next_message().unwrap();
            assert_eq!(told.lacks_admitted_node, expected, "{transport} with {nodes}");
        }
    }

    #[test]
    fn an_agent_hears_each_change_once_and_an_older_agent_hears_nothing() {
        let mut crds = fixture::crds();
        let mut syncs = [hello(), Hello::default()].map(|hello| TransportSync::new(TENANT, &hello, &crds));
        let mut heard = |crds: &CrdCache| {
            syncs.iter_mut().for_each(|sync| sync.review(crds));
            assert!(!syncs[1].has_message());
            syncs[0].next_message().map(|told| Vec::from_iter(told.relay_ports))
        };
        assert_eq!([heard(&crds), heard(&crds)], [Some(Vec::new()), None]);
        crds.relay_ports.by_hub_port.insert(30_443, 30_445);
        assert_eq!([heard(&crds), heard(&crds)], [Some(vec![(30_443, 30_445)]), None]);
    }
}
