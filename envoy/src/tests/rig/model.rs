//! The renderer's input, owned and editable.

use std::collections::BTreeMap;
use std::net::Ipv4Addr;

use fairlead_proto::{
    Family, Listener, LoadBalancer, Node, NodeAddress, NodePort, NodeSet, Port, Upstream, backend, validate,
};
use serde::Deserialize;
use serde_json::json;

use super::{BOTH, peers};
use crate::{Balancer, Nodes, Resource, render};

#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Model {
    pub tenant: String,
    pub name: String,
    pub spec: LoadBalancer,
    pub nodes: NodeSet,
    /// By `80/TCP` and the like.
    pub listener_ports: BTreeMap<String, u16>,
    pub families: Vec<Family>,
    #[serde(default)]
    pub subset_size: u32,
    #[serde(default)]
    pub front_enforces_ranges: bool,
    pub tenant_connection_limit: Option<u32>,
}

/// The address of the node numbered `index`.
pub fn node_ip(index: u8) -> Ipv4Addr {
    Ipv4Addr::new(127, 77, 0, index + 1)
}

pub fn node(index: u8) -> Node {
    let addresses = vec![NodeAddress { ip: node_ip(index).to_string(), since: 0 }];
    Node { name: format!("node-{index}"), addresses, ..Default::default() }
}

impl Model {
    /// A Service of the tenant `east` with one port over `protocol`, and a NodePort on which nothing listens yet.
    pub fn new(name: &str, protocol: &str, nodes: u8) -> Self {
        let backend = json!({"weight": 1, "nodePort": {"port": peers::port(), "families": ["IPv4"]}});
        let spec = json!({
            "origin": {"kind": "Service", "namespace": "shop", "name": name, "uid": "1"},
            "addressing": {"families": ["IPv4"]},
            "listeners": [{"port": 80, "protocol": protocol, "backends": [backend]}],
        });
        Self {
            tenant: "east".into(),
            name: name.into(),
            spec: serde_json::from_value(spec).unwrap(),
            nodes: NodeSet { nodes: (0..nodes).map(node).collect(), health_port: 0 },
            listener_ports: [(format!("80/{protocol}"), peers::port())].into(),
            families: BOTH.into(),
            subset_size: 0,
            front_enforces_ranges: false,
            tenant_connection_limit: None,
        }
    }

    pub fn render(&self) -> Vec<Resource> {
        validate::load_balancer(&self.spec).unwrap();
        validate::node_set(&self.nodes).unwrap();
        render(&Balancer {
            tenant: &self.tenant,
            name: &self.name,
            spec: &self.spec,
            listener_ports: &self.listener_ports.iter().map(|(key, port)| (Port::parse(key).unwrap(), *port)).collect(),
            nodes: &Nodes::new(&self.nodes),
            subset_size: self.subset_size,
            families: &self.families,
            enforce_source_ranges: !self.front_enforces_ranges,
            tenant_connection_limit: self.tenant_connection_limit,
        })
    }

    /// The port that Envoy binds for the first listener.
    pub fn port(&self) -> u16 {
        self.listener_ports[&self.spec.listeners[0].key().to_string()]
    }

    /// The NodePort of the first listener's first backend.
    pub fn node_port(&self) -> u16 {
        self.spec.listeners[0].backends[0].node_port().unwrap().port.try_into().unwrap()
    }

    pub fn listener(&mut self) -> &mut Listener {
        &mut self.spec.listeners[0]
    }

    pub fn upstream(&mut self) -> &mut Upstream {
        self.listener().upstream.get_or_insert_default()
    }

    pub fn target(&mut self, backend: usize) -> &mut NodePort {
        let backend::Target::NodePort(target) = self.listener().backends[backend].target.as_mut().unwrap();
        target
    }

    /// Adds a backend with a NodePort of its own, and returns that.
    pub fn add_backend(&mut self, weight: u32, priority: u32) -> u16 {
        let port = peers::port();
        let backend = json!({"weight": weight, "priority": priority, "nodePort": {"port": port, "families": ["IPv4"]}});
        self.listener().backends.push(serde_json::from_value(backend).unwrap());
        port
    }
}
