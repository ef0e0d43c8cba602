//! Envoy accepts whatever passes validation.

use std::collections::BTreeSet;
use std::net::{Ipv4Addr, Ipv6Addr};

use envoy_types::pb::envoy::config::core::v3::address::Address;
use envoy_types::pb::envoy::config::endpoint::v3::ClusterLoadAssignment;
use envoy_types::pb::envoy::config::endpoint::v3::lb_endpoint::HostIdentifier;
use envoy_types::pb::envoy::config::listener::v3::Listener as EnvoyListener;
use envoy_types::pb::envoy::config::listener::v3::listener_filter::ConfigType;
use envoy_types::pb::envoy::extensions::filters::udp::udp_proxy::v3::UdpProxyConfig;
use fairlead_envoy::{Kind, Resource};
use fairlead_proto::{
    Backend, ExportRef, Family, HealthCheck, Listener, NodeAddress, NodePort, Placement, Protocol, SourceRanges,
    Tunnel, Upstream, backend, limits,
};
use prost::Message;
use rand::RngExt;
use rand::rngs::StdRng;

use super::rig::model::{Model, node, node_ip};
use super::rig::tunnel::Service;
use super::rig::{Rig, peers};
use super::seeded;

const LISTENERS: usize = 4;
const SERVICES: [&str; 3] = ["none", "few", "many"];

/// Envoy binds and checks ports, so it is given only ports that we hold.
struct Ports {
    listeners: [u16; LISTENERS],
    nodes: [u16; limits::BACKENDS],
    service: Service,
}

impl Ports {
    fn new() -> Self {
        let (listeners, nodes) = ([(); _].map(|()| peers::port()), [(); _].map(|()| peers::port()));
        Self { listeners, nodes, service: Service::new("", []) }
    }
}

pub fn pick<T: Clone>(rng: &mut StdRng, choices: &[T]) -> T {
    choices[rng.random_range(..choices.len())].clone()
}

/// Mostly an end of the range, where the faults are.
pub fn extreme(rng: &mut StdRng, least: u32, most: u32) -> u32 {
    let any = rng.random_range(least..=most);
    pick(rng, &[least, least, least + 1, any, most])
}

fn families(rng: &mut StdRng) -> Vec<Family> {
    use Family::{IPv4, IPv6};
    pick(rng, &[vec![IPv4], vec![IPv6], vec![IPv4, IPv6], vec![IPv6, IPv4]])
}

pub fn cidr(rng: &mut StdRng) -> String {
    if rng.random() {
        format!("{}/{}", Ipv4Addr::from(extreme(rng, 0, u32::MAX)), extreme(rng, 0, 32))
    } else {
        let any = rng.random();
        format!("{}/{}", Ipv6Addr::from(pick(rng, &[0, 1, 0xfffe_0102_0304, any, u128::MAX])), extreme(rng, 0, 128))
    }
}

fn backends(rng: &mut StdRng, ports: &Ports) -> Vec<Backend> {
    let mut priority = 0;
    let count = pick(rng, &[0, 1, 1, 2, 3, limits::BACKENDS]);
    let tunnel_odds = pick(rng, &[1, 2, 4, 1_000]);
    let one = |port: &u16| {
        let placed = (0..rng.random_range(0..8)).map(|n| (format!("node-{n}"), extreme(rng, 1, limits::NODE_WEIGHT)));
        let nodes = placed.collect();
        let target = NodePort {
            no_pods: rng.random_bool(0.1),
            port: (*port).into(),
            families: families(rng).into_iter().map(Into::into).collect(),
            placement: rng.random_bool(0.5).then_some(Placement { nodes }),
            health_check_port: pick(rng, &[0, 0, ports.nodes[0].into()]),
        };
        let weight = extreme(rng, 1, limits::BACKEND_WEIGHT);
        let pods = Tunnel { namespace: "shop".into(), service: pick(rng, &SERVICES).into(), port: (*port).into() };
        let export = ExportRef {
            exporter: "west".into(),
            namespace: "shop".into(),
            name: pods.service.clone(),
            port: pods.port,
        };
        let target = match rng.random_range(0..tunnel_odds) {
            0 => backend::Target::Tunnel(pods),
            1 => backend::Target::Export(export),
            _ => backend::Target::NodePort(target),
        };
        let backend = Backend { weight, priority, target: rng.random_bool(0.9).then_some(target) };
        priority += u32::from(rng.random_bool(0.3));
        backend
    };
    ports.nodes[..count].iter().map(one).collect()
}

fn listener(rng: &mut StdRng, port: u32, ports: &Ports) -> Listener {
    let protocol = pick(rng, &[Protocol::Tcp, Protocol::Udp]);
    let mut upstream = Upstream { algorithm: rng.random_range(0..4), ..Default::default() };
    if protocol == Protocol::Tcp {
        upstream.proxy_protocol = rng.random_range(0..3);
        let noise: String =
            (0..pick(rng, &[0, 9, limits::PATH_BYTES - 1])).map(|_| rng.random_range('!'..='~')).collect();
        let check = HealthCheck {
            http_path: pick(rng, &[String::new(), format!("/{noise}")]),
            interval_seconds: extreme(rng, 0, limits::HEALTH_CHECK_INTERVAL_SECONDS),
        };
        upstream.health_check = rng.random_bool(0.4).then_some(check);
    }
    Listener {
        port,
        protocol: protocol.into(),
        backends: backends(rng, ports),
        upstream: rng.random_bool(0.8).then_some(upstream),
        idle_timeout_seconds: extreme(rng, 0, limits::IDLE_TIMEOUT_SECONDS),
        connection_limit: extreme(rng, 0, u32::MAX),
        access_log: rng.random(),
        ..Default::default()
    }
}

fn edit(model: &mut Model, rng: &mut StdRng, ports: &Ports) {
    let numbers = &[1, 53, 443, 65_535][..rng.random_range(1..=LISTENERS)];
    model.spec.listeners = numbers.iter().map(|number| listener(rng, *number, ports)).collect();
    model.listener_ports = model.spec.listeners.iter().map(|one| one.key().to_string()).zip(ports.listeners).collect();
    let cidrs = (0..pick(rng, &[0, 1, 5, limits::SOURCE_RANGES])).map(|_| cidr(rng)).collect();
    model.spec.source_ranges = rng.random_bool(0.7).then_some(SourceRanges { cidrs });
    model.spec.affinity_seconds = pick(rng, &[0, 0, limits::AFFINITY_SECONDS]);

    model.nodes.health_port = pick(rng, &[0, ports.nodes[1].into()]);
    model.nodes.nodes = (0..rng.random_range(0..7)).map(node).collect();
    for node in &mut model.nodes.nodes {
        let address = |family| if family == Family::IPv4 { node_ip(rng.random_range(0..5)).into() } else { peers::V6 };
        let ips: Vec<_> = [Family::IPv4, Family::IPv6].map(address).into();
        let kept = pick(rng, &[0..1, 0..2, 1..2]);
        node.addresses = ips[kept].iter().map(|ip| NodeAddress { ip: ip.to_string(), since: 0 }).collect();
        node.zone = pick(rng, &["", "a", "b"]).into();
        node.not_ready = rng.random_bool(0.2);
    }
    model.tunnel_exports.clear();
    for (name, pods) in SERVICES.into_iter().zip([0, 3, 40]) {
        let (service, tenant) = (
            Service {
                name: name.into(),
                pods: (0..pods).map(|n| node_ip(n).into()).collect(),
                ..ports.service.clone()
            },
            model.tenant.clone(),
        );
        service.announce(model, pick(rng, &[&*tenant, "west"])).more = pick(rng, &[0, u32::MAX]);
        model.tunnel_exports.extend(rng.random_bool(0.8).then(|| (name.into(), service.tunnel())));
    }
    model.families = families(rng);
    model.subset_size = pick(rng, &[0, 1, 3, u32::MAX]);
    model.tenant_connection_limit = pick(rng, &[None, None, Some(0), Some(u32::MAX)]);
}

/// Each model replaces the one before, so the changes between them are tested too.
#[tokio::test]
async fn envoy_accepts_any_valid_model() {
    let rig = Rig::start().await;
    let ports = Ports::new();
    let mut model = Model::new(&"n".repeat(63), "TCP", 0);
    model.tenant = "t".repeat(63);
    model.spec.origin.as_mut().unwrap().name = "long.".repeat(50) + "end";
    for mut rng in seeded(100) {
        edit(&mut model, &mut rng, &ports);
        assert_eq!(model.render(), model.render());
        rig.serve(&model).await;
    }
    rig.await_stat("listener_manager_total_listeners_warming", "", 0).await;
    assert_eq!(rig.stat("cluster_manager_warming_clusters", "").await, 0);
    assert_eq!(rig.stat("listener_manager_listener_create_failure", "").await, 0);
}

/// The cluster that a UDP listener without a tunnel would send to, if `resource` is one.
fn plain_udp_cluster(resource: &Resource) -> Option<String> {
    let listener = EnvoyListener::decode(resource.bytes()).ok().filter(|_| resource.kind() == Kind::Listener)?;
    let filter = listener.listener_filters.first().filter(|filter| filter.name.ends_with("udp_proxy"))?;
    let Some(ConfigType::TypedConfig(config)) = &filter.config_type else { return None };
    let proxy = UdpProxyConfig::decode(&config.value[..]).unwrap();
    let names = |cluster: &str| config.value.windows(cluster.len()).any(|text| text == cluster.as_bytes());
    assert!(proxy.tunneling_config.is_some() || !names(&format!("{}/", listener.name)), "it names another cluster");
    proxy.tunneling_config.is_none().then_some(listener.name)
}

fn has_endpoint_in_memory(resource: &Resource) -> bool {
    let Some(assignment) =
        ClusterLoadAssignment::decode(resource.bytes()).ok().filter(|_| resource.kind() == Kind::Endpoints)
    else {
        return false;
    };
    assignment.endpoints.into_iter().flat_map(|level| level.lb_endpoints).any(|endpoint| {
        let Some(HostIdentifier::Endpoint(endpoint)) = endpoint.host_identifier else { return false };
        matches!(endpoint.address.unwrap().address, Some(Address::EnvoyInternalAddress(_)))
    })
}

/// Such a pair aborts Envoy. Listeners and endpoints arrive separately, so no two versions of a model may form one.
#[test]
fn no_plain_udp_listener_of_any_version_has_an_endpoint_in_memory_of_another() {
    let (ports, mut model) = (Ports::new(), Model::new("dns", "UDP", 0));
    let (mut plain, mut in_memory) = (BTreeSet::new(), BTreeSet::new());
    for mut rng in seeded(200) {
        edit(&mut model, &mut rng, &ports);
        for resource in model.render() {
            plain.extend(plain_udp_cluster(&resource));
            in_memory.extend(has_endpoint_in_memory(&resource).then(|| resource.name().to_string()));
        }
        assert!(plain.is_disjoint(&in_memory));
    }
    assert!(plain.iter().any(|name| in_memory.contains(&format!("{name}/tunnel"))), "no port had both forms");
}
