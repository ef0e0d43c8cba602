//! The renderer's input, owned and editable.

use std::collections::{BTreeMap, BTreeSet};
use std::net::{IpAddr, Ipv4Addr};

use fairlead_envoy::resolved::ClientAddress;
use fairlead_envoy::{
    EncodedRoute, EndpointLimits, Resource, TableCache, render_destination, render_listener, render_secret,
    render_servers, resolved,
};
use fairlead_hub::resolve::{Exported, Exports, Nodes, Obstacle, Resolved, Resolver, Tunnels, destination_id, united};
use fairlead_proto::{
    Destination, ExportRef, Family, Listener, LoadBalancer, Node, NodeAddress, NodePort, NodeSet, PodSet, Protocol,
    Route, Secret, SecretKind, Tunnel, Upstream, backend, validate,
};
use serde::Deserialize;
use serde_json::json;

use super::{BOTH, peers};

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
    /// The addresses that Envoy binds. `None`: all that it has.
    #[serde(skip)]
    pub addresses: Option<Vec<IpAddr>>,
    #[serde(default)]
    pub subset_size: u32,
    #[serde(skip)]
    pub endpoint_limits: EndpointLimits,
    #[serde(default)]
    pub front_enforces_ranges: bool,
    #[serde(default)]
    pub uses_gate: bool,
    /// Whether a provider hides the clients, and does not enforce source ranges.
    #[serde(default)]
    pub provider_hides_clients: bool,
    /// Where the balancer that sends PROXY headers connects from, if there is one.
    #[serde(default)]
    pub balancers: Option<Vec<String>>,
    #[serde(default)]
    pub public_addresses: Vec<IpAddr>,
    #[serde(skip)]
    pub needs_rsa_key_exchange: bool,
    #[serde(default)]
    pub admitted_ranges: Vec<String>,
    #[serde(default)]
    pub health_port_is_silent: bool,
    pub tenant_connection_limit: Option<u32>,
    pub allowed_domains: Option<Vec<String>>,
    #[serde(default)]
    pub routes: Vec<Route>,
    #[serde(default)]
    pub secrets: BTreeMap<String, Secret>,
    /// Certificates that the renderer is told of, though the fleet lacks them.
    #[serde(default)]
    pub promised: BTreeSet<String>,
    /// By the exported name.
    #[serde(skip)]
    pub exports: BTreeMap<String, (NodePort, Nodes)>,
    /// The exports that lie behind their exporter's tunnel, by the exported name.
    #[serde(skip)]
    pub tunnel_exports: BTreeMap<String, Tunnel>,
    /// The PodSets of each tenant, whose agent counts as connected. A set's origin names its Service.
    #[serde(default)]
    pub pod_sets: BTreeMap<String, Vec<PodSet>>,
}

impl Exports for Model {
    fn find<'a>(&'a self, export: &'a ExportRef, _: Protocol) -> Result<Exported<'a>, Obstacle> {
        let by_node_port = self.exports.get(&export.name).map(|(port, nodes)| Exported::NodePort(port, nodes));
        let by_tunnel = || self.tunnel_exports.get(&export.name).map(|it| Exported::Tunnel(it, &export.exporter));
        by_node_port.or_else(by_tunnel).ok_or(Obstacle::NotOffered)
    }
}

impl Tunnels for Model {
    fn pods(&self, tenant: &str, target: &Tunnel) -> Option<(&PodSet, bool)> {
        let is_its = |set: &&PodSet| {
            set.origin
                .as_ref()
                .is_some_and(|origin| origin.namespace == target.namespace && origin.name == target.service)
        };
        Some((self.pod_sets.get(tenant)?.iter().find(is_its)?, true))
    }

    fn is_down(&self, _: &str) -> bool {
        false
    }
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
            nodes: NodeSet { nodes: (0..nodes).map(node).collect(), ..NodeSet::default() },
            listener_ports: [(format!("80/{protocol}"), peers::port())].into(),
            families: BOTH.into(),
            addresses: None,
            subset_size: 0,
            endpoint_limits: EndpointLimits::default(),
            front_enforces_ranges: false,
            uses_gate: false,
            provider_hides_clients: false,
            balancers: None,
            public_addresses: Vec::new(),
            needs_rsa_key_exchange: false,
            admitted_ranges: Vec::new(),
            health_port_is_silent: false,
            tenant_connection_limit: None,
            allowed_domains: None,
            routes: Vec::new(),
            secrets: BTreeMap::new(),
            promised: BTreeSet::new(),
            exports: BTreeMap::new(),
            tunnel_exports: BTreeMap::new(),
            pod_sets: BTreeMap::new(),
        }
    }

    pub fn render(&self) -> Vec<Resource> {
        validate::load_balancer(&self.spec).unwrap();
        validate::node_set(&self.nodes).unwrap();
        self.routes.iter().for_each(|route| validate::route(route).unwrap());
        let routes: Vec<_> = self
            .routes
            .iter()
            .map(|route| EncodedRoute::new(&self.tenant, &fairlead_hub::resolve::route(route)))
            .collect();
        let mut destinations = BTreeMap::<_, Vec<&Destination>>::new();
        for destination in self.routes.iter().flat_map(|route| &route.destinations) {
            destinations.entry(destination_id(destination)).or_default().push(destination);
        }
        let mut resources = self.render_listeners(&routes.iter().collect::<Vec<_>>(), &TableCache::default());
        for spec in destinations.into_values().filter_map(united) {
            let destination = Resolved::destination(&spec, &self.resolve(|resolver| resolver.destination(&spec)));
            let rules = self.routes.iter().flat_map(|route| &route.rules);
            let is_persistent = rules.flat_map(|rule| rule.persistent_destinations()).any(|name| name == spec.name);
            let senders =
                || self.routes.iter().filter(|route| route.destinations.iter().any(|it| it.name == spec.name));
            let passes_connections = |route: &Route| route.streams().any(|to| to.destination == spec.name);
            let destination = resolved::Destination {
                is_persistent,
                passes_connections: senders().any(passes_connections),
                takes_requests: !senders().all(passes_connections),
                key_sets: self.secrets.iter().map(|(name, secret)| (&**name, &*secret.key_set)).collect(),
                needs_rsa_key_exchange: self.needs_rsa_key_exchange,
                ..destination
            };
            resources.extend(self.as_tenant(|tenant| render_destination(&tenant, &destination)));
        }
        resources.extend(self.secrets.iter().flat_map(|(name, secret)| render_secret(&self.tenant, name, secret)));
        resources
    }

    /// The resources of the listeners, those without servers first.
    pub fn render_listeners(&self, routes: &[&EncodedRoute], cache: &TableCache) -> Vec<Resource> {
        let balancers: Vec<_> = self.balancers.iter().flatten().map(|network| network.parse().unwrap()).collect();
        let client_address = if self.front_enforces_ranges || self.provider_hides_clients {
            ClientAddress::Hidden { ranges_at_front: self.front_enforces_ranges }
        } else if self.balancers.is_some() {
            ClientAddress::ProxyProtocol { balancers: &balancers }
        } else {
            ClientAddress::Direct
        };
        let bound = self.spec.listeners.iter().filter_map(|spec| {
            let backends = Resolved::for_renderer(&self.resolve(|resolver| resolver.listener(&self.name, spec)));
            let listener_port = *self.listener_ports.get(&spec.key().to_string())?;
            Some(resolved::Listener {
                spec,
                listener_port,
                addresses: self.addresses.as_deref(),
                client_address,
                backends,
            })
        });
        let (plain, with_servers): (Vec<_>, Vec<_>) = bound.partition(|listener| listener.spec.servers.is_empty());
        self.as_tenant(|tenant| {
            let balancer = resolved::LoadBalancer {
                tenant,
                name: &self.name,
                origin: self.spec.origin.as_ref().unwrap(),
                has_affinity: self.spec.affinity_seconds > 0,
                source_ranges: self.spec.source_ranges.as_ref(),
                trusted_proxies: self.spec.trusted_proxies.as_ref(),
                public_addresses: &self.public_addresses,
                former_ranges: &fairlead_envoy::former_ranges(self.spec.source_ranges.as_ref(), &self.admitted_ranges),
                ranges_are_transient: false,
                through_relay: self.spec.through_relay,
                uses_gate: self.uses_gate,
            };
            let plain = plain.iter().flat_map(|listener| render_listener(&balancer, listener));
            plain
                .chain(with_servers.iter().flat_map(|it| render_servers(&balancer, it, routes.to_vec(), cache)))
                .collect()
        })
    }

    pub fn resolve<T>(&self, with: impl FnOnce(Resolver) -> T) -> T {
        let mut nodes = Nodes::new(&self.nodes);
        nodes.is_current = true;
        with(Resolver {
            tenant: &self.tenant,
            nodes: &nodes,
            health_port_is_silent: self.health_port_is_silent,
            subset_size: self.subset_size,
            most_nodes: self.endpoint_limits.nodes,
            families: &self.families,
            exports: self,
            tunnels: self,
        })
    }

    fn as_tenant<T>(&self, with: impl FnOnce(resolved::Tenant) -> T) -> T {
        let promised = |name: &str| self.promised.contains(name).then_some(SecretKind::Certificate);
        with(resolved::Tenant {
            name: &self.tenant,
            families: &self.families,
            connection_limit: self.tenant_connection_limit,
            allowed_domains: self.allowed_domains.as_deref(),
            health_checks: !self.endpoint_limits.unchecked,
            secrets: &|name| self.secrets.get(name).map(Secret::kind).or(promised(name)),
        })
    }

    /// The port that Envoy binds for the first listener.
    pub fn port(&self) -> u16 {
        self.listener_ports[&self.spec.listeners[0].key().to_string()]
    }

    /// The NodePort of the first listener's first backend.
    pub fn node_port(&self) -> u16 {
        let Some(backend::Target::NodePort(target)) = &self.spec.listeners[0].backends[0].target else { panic!() };
        target.port.try_into().unwrap()
    }

    pub fn listener(&mut self) -> &mut Listener {
        &mut self.spec.listeners[0]
    }

    pub fn upstream(&mut self) -> &mut Upstream {
        self.listener().upstream.get_or_insert_default()
    }

    pub fn target(&mut self, backend: usize) -> &mut NodePort {
        let Some(backend::Target::NodePort(target)) = &mut self.listener().backends[backend].target else { panic!() };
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
