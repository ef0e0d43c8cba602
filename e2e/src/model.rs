//! What a [`ScriptedAgent`](crate::ScriptedAgent) announces: objects of the model, and nodes that lead to real pods.

use std::net::IpAddr;

use fairlead_proto::backend::Target;
use fairlead_proto::{
    Addressing, Attachment, Backend, Destination, Export, ExportedName, ExportedPort, Listener, LoadBalancer, Node,
    NodeAddress, NodePort, NodeSet, Origin, Protocol, Route, Rule, Secret, SecretContent, WeightedDestination, names,
};
use ipnet::IpNet;

use crate::{Cluster, Echo, Family, Namespace, PATIENCE, Probe, Service, eventually, plan, port, status};

const IPV4: i32 = fairlead_proto::Family::IPv4 as i32;

/// The namespace of the made-up objects, which is also the one that they are exported in.
pub const NAMESPACE: &str = "scripted";

fn origin(kind: &str, name: &str) -> Origin {
    Origin { kind: kind.into(), namespace: NAMESPACE.into(), name: name.into(), uid: "1".into() }
}

/// The IPv4 load balancer of a made-up Service.
pub fn balancer(name: &str, listeners: impl IntoIterator<Item = Listener>) -> LoadBalancer {
    LoadBalancer {
        origin: Some(origin("Service", name)),
        addressing: Some(Addressing { families: vec![IPV4], ..Addressing::default() }),
        listeners: listeners.into_iter().collect(),
        ..LoadBalancer::default()
    }
}

/// A TCP port that leads to an IPv4 NodePort.
pub fn tcp(port: u16, node_port: u16) -> Listener {
    let node_port = NodePort { port: node_port.into(), families: vec![IPV4], ..NodePort::default() };
    let backend = Backend { weight: 1, priority: 0, target: Some(Target::NodePort(node_port)) };
    Listener { port: port.into(), protocol: Protocol::Tcp.into(), backends: vec![backend], ..Listener::default() }
}

/// A UDP port that leads to an IPv4 NodePort.
pub fn udp(port: u16, node_port: u16) -> Listener {
    Listener { protocol: Protocol::Udp.into(), ..tcp(port, node_port) }
}

/// A made-up Secret. `key` is empty for authorities.
pub fn secret(name: &str, certificates: &str, key: &str) -> Secret {
    let content = match key {
        "" => SecretContent::Authorities(certificates),
        key => SecretContent::Certificate { chain: certificates, key },
    };
    fairlead_pki::secret::from_pem(origin("Secret", name), content)
}

/// A route that sends every request for `hostnames` (none: any), on a port of the load balancer with this name at the
/// hub, to the backends of `to`.
pub fn route(name: &str, balancer: &str, port: u16, hostnames: &[&str], to: Listener) -> Route {
    let hostnames = hostnames.iter().map(ToString::to_string).collect();
    let destination = format!("{NAMESPACE}/{name}/80");
    let shares =
        vec![WeightedDestination { weight: 1, destination: destination.clone(), ..WeightedDestination::default() }];
    Route {
        origin: Some(origin("HTTPRoute", name)),
        attachments: vec![Attachment {
            load_balancer: balancer.into(),
            port: port.into(),
            server: String::new(),
            hostnames,
            ..Default::default()
        }],
        rules: vec![Rule { forward_to: shares, ..Rule::default() }],
        destinations: vec![Destination { name: destination, backends: to.backends, ..Destination::default() }],
        ..Route::default()
    }
}

/// An export to every peer, as `name`, with the ports and NodePorts of `listeners`.
pub fn export(name: &str, listeners: impl IntoIterator<Item = Listener>) -> Export {
    let port = |listener: Listener| ExportedPort {
        name: listener.key().to_string().replace('/', "-").to_lowercase(),
        port: listener.port,
        protocol: listener.protocol,
        app_protocol: String::new(),
        tunnel: None,
        node_port: listener.backends.first().and_then(|backend| match backend.target.clone()? {
            Target::NodePort(node_port) => Some(node_port),
            Target::Export(_) | Target::Tunnel(_) => None,
        }),
    };
    let exported = ExportedName { namespace: NAMESPACE.into(), name: name.into() };
    Export {
        origin: Some(origin("Service", &format!("{name}-exported"))),
        names: [(names::DEFAULT_PEER.to_owned(), exported)].into(),
        ports: listeners.into_iter().map(port).collect(),
        ..Export::default()
    }
}

/// Ready nodes with one address each, in no zone.
pub fn nodes<N: Into<String>>(nodes: impl IntoIterator<Item = (N, IpAddr)>) -> NodeSet {
    let node = |(name, ip): (N, IpAddr)| Node {
        name: name.into(),
        addresses: vec![NodeAddress { ip: ip.to_string(), since: 0 }],
        ..Node::default()
    };
    let mut nodes: Vec<_> = nodes.into_iter().map(node).collect();
    nodes.sort_by(|a, b| a.name.cmp(&b.name));
    NodeSet { nodes, health_port: 0, tunnel_fault: String::new() }
}

/// An echo pod in `east`, for scratch tenants to send traffic to.
///
/// They reach it at the spare address of `east-2`. Any number of tenants may claim that address, if each has
/// [`Pod::cidrs`] as its `backendCIDRs`. Meanwhile it is closed to `east`, so a [`SpareNode`](crate::SpareNode) that
/// runs beside other tests belongs beside `east-1` or `west-1`.
pub struct Pod {
    _namespace: Namespace,
    tcp: u16,
    udp: u16,
    http: u16,
}

impl Pod {
    /// Starts a pod that answers with the name `label`, and waits until its NodePorts answer.
    #[track_caller]
    pub fn start(label: &str) -> Self {
        let namespace = Namespace::new(Cluster::East, label);
        let service = Service::load_balancer("echo").spec("type", "NodePort");
        let service = namespace.apply(service.tcp(80, port::IDENTITY).udp(80, port::IDENTITY).tcp(81, port::HTTP));
        namespace.start(Echo::new("echo").answering(label));
        let [tcp, udp, http] = [("TCP", 80), ("UDP", 80), ("TCP", 81)]
            .map(|(protocol, port)| status::node_port(&service, protocol, port).expect("a NodePort"));
        eventually("the NodePorts answer", PATIENCE, || {
            Probe::to(Self::node(), tcp).tcp().and_then(|_| Probe::to(Self::node(), udp).udp())
        });
        Self { _namespace: namespace, tcp, udp, http }
    }

    /// The address at which its NodePorts answer.
    pub fn node() -> IpAddr {
        plan::address("east-2-spare", Family::V4)
    }

    /// The NodeSet that leads to it.
    pub fn nodes() -> NodeSet {
        nodes([("spare", Self::node())])
    }

    /// The `backendCIDRs` that admit that NodeSet.
    pub fn cidrs() -> [IpNet; 1] {
        [Self::node().into()]
    }

    /// A TCP port that leads to its identity port.
    pub fn tcp(&self, port: u16) -> Listener {
        tcp(port, self.tcp)
    }

    /// A TCP port that leads to its HTTP port.
    pub fn http(&self, port: u16) -> Listener {
        tcp(port, self.http)
    }

    /// A UDP port that leads to its identity port.
    pub fn udp(&self, port: u16) -> Listener {
        udp(port, self.udp)
    }
}
