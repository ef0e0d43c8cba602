//! Builds the listeners of a Service, and their backends.

use std::collections::{BTreeMap, BTreeSet};

use fairlead_proto::upstream::{Algorithm, ProxyProtocol};
use fairlead_proto::{
    Backend, HealthCheck, Listener, LoadBalancer, NodePort, Placement, Protocol, Upstream, backend, limits,
};
use fairlead_runtime::Key;
use k8s_openapi::api::core::v1::ServicePort;

use super::addressing;
use super::annotations::{self, Settings};
use super::findings::{Findings, Reason};
use crate::cluster::{Cluster, Endpoint, Service};
use crate::companion::Companion;
use crate::notice::Notice;

const DEFAULT_AFFINITY_SECONDS: u32 = 10_800;

/// Everything of the load balancer but its origin and addressing. A port with no NodePort yet has no backend.
pub(super) fn describe(
    key: &Key,
    service: &Service,
    settings: &Settings,
    cluster: &Cluster,
    companion: &Companion,
    findings: &mut Findings,
) -> LoadBalancer {
    let selected = selected_nodes(cluster, settings, findings);
    let mut listeners = Vec::new();
    for port in service.ports() {
        let Some(protocol) = protocol(port) else {
            let name = port.protocol.as_deref().unwrap_or_default();
            let message = format!("Port {}/{name} is not served: Fairlead carries only TCP and UDP.", port.port);
            findings.problem(Reason::UnsupportedProtocol, message);
            continue;
        };
        let backend = own_node_port(port).or_else(|| companion.node_port(port)).map(|number| {
            let placement = match service.is_local() {
                true => Some(pod_placement(key, port, cluster, selected.as_ref())),
                false => selected.clone(),
            };
            let node_port = NodePort {
                port: number.unsigned_abs(),
                families: service.families().into_iter().map(Into::into).collect(),
                placement,
                health_check_port: service.spec.health_check_node_port.unwrap_or_default().unsigned_abs(),
            };
            Backend { weight: 1, priority: 0, target: Some(backend::Target::NodePort(node_port)) }
        });
        listeners.push(Listener {
            port: port.port.unsigned_abs(),
            protocol: protocol.into(),
            backends: backend.into_iter().collect(),
            upstream: upstream(settings, protocol),
            idle_timeout_seconds: settings.idle_timeout.unwrap_or_default(),
            connection_limit: settings.connection_limit,
            access_log: settings.access_log,
        });
    }
    // Reordering a Service's ports must not make a new version.
    listeners.sort_by_key(Listener::key);
    report_ineffective(service, settings, &listeners, findings);
    LoadBalancer {
        listeners,
        source_ranges: addressing::source_ranges(service, findings),
        affinity_seconds: affinity_seconds(service),
        annotations: annotations::forwarded(&service.annotations, findings),
        ..Default::default()
    }
}

/// The protocol of a port, if we carry it.
pub(super) fn protocol(port: &ServicePort) -> Option<Protocol> {
    Protocol::from_str_name(port.protocol.as_deref().unwrap_or("TCP"))
}

pub(super) fn needs_companion(service: &Service) -> bool {
    service.ports().iter().any(|port| protocol(port).is_some() && own_node_port(port).is_none())
}

fn own_node_port(port: &ServicePort) -> Option<i32> {
    port.node_port.filter(|number| *number > 0)
}

fn affinity_seconds(service: &Service) -> u32 {
    if service.spec.session_affinity.as_deref() != Some("ClientIP") {
        return 0;
    }
    let config = service.spec.session_affinity_config.as_ref().and_then(|config| config.client_ip.as_ref());
    config.and_then(|config| config.timeout_seconds).map_or(DEFAULT_AFFINITY_SECONDS, i32::unsigned_abs)
}

fn upstream(settings: &Settings, protocol: Protocol) -> Option<Upstream> {
    let mut upstream = Upstream { algorithm: settings.algorithm.unwrap_or_default().into(), ..Default::default() };
    if protocol == Protocol::Tcp {
        let interval_seconds = settings.health_check_interval;
        upstream.proxy_protocol = settings.proxy_protocol.into();
        upstream.health_check =
            settings.health_check.clone().map(|http_path| HealthCheck { http_path, interval_seconds });
    }
    (upstream != Upstream::default()).then_some(upstream)
}

fn selected_nodes(cluster: &Cluster, settings: &Settings, findings: &mut Findings) -> Option<Placement> {
    let selector = settings.node_selector.as_ref()?;
    let selected = cluster.nodes.iter().filter(|(_, node)| selector.matches(&node.labels));
    let nodes: BTreeMap<_, _> = selected.map(|(key, _)| (key.name.to_string(), 1)).collect();
    if nodes.is_empty() {
        let message = "No node matches fairlead.dev/node-selector. Label a node, or change the selector.";
        findings.outage = Some(Reason::NoMatchingNodes.warning(message));
    }
    Some(Placement { nodes })
}

/// The nodes with ready pods behind `port`, or else, as for kube-proxy, with pods that still serve while they stop.
fn pod_placement(key: &Key, port: &ServicePort, cluster: &Cluster, within: Option<&Placement>) -> Placement {
    let name = port.name.as_deref().unwrap_or_default();
    let weigh = |usable: fn(&Endpoint) -> bool| {
        // A pod is listed once for each family, and for a moment perhaps in two slices of one.
        let mut pods: BTreeMap<(&str, &str), BTreeSet<&str>> = BTreeMap::new();
        for (_, slice) in cluster.slices_of(key) {
            if !slice.ports.iter().any(|port| port.name.as_deref().unwrap_or_default() == name) {
                continue;
            }
            for endpoint in slice.endpoints.iter().filter(|endpoint| usable(endpoint)) {
                let allowed = |node: &&str| within.is_none_or(|within| within.nodes.contains_key(*node));
                if let Some(node) = endpoint.node.as_deref().filter(allowed) {
                    pods.entry((node, &slice.address_type)).or_default().insert(&endpoint.address);
                }
            }
        }
        let mut nodes = BTreeMap::<String, u32>::new();
        for ((node, _), addresses) in pods {
            let weight = nodes.entry(node.to_owned()).or_default();
            *weight = u32::try_from(addresses.len()).unwrap_or(u32::MAX).clamp(*weight, limits::NODE_WEIGHT);
        }
        nodes
    };
    let ready = weigh(|endpoint| endpoint.ready);
    Placement {
        nodes: if ready.is_empty() { weigh(|endpoint| endpoint.serving && endpoint.terminating) } else { ready },
    }
}

/// Reports settings that are valid but do less than their author may expect.
fn report_ineffective(service: &Service, settings: &Settings, listeners: &[Listener], findings: &mut Findings) {
    let has = |protocol| listeners.iter().any(|listener| listener.protocol() == protocol);
    let proxied = settings.proxy_protocol != ProxyProtocol::Off;
    for (name, is_set) in [("proxy-protocol", proxied), ("health-check", settings.health_check.is_some())] {
        if is_set && !has(Protocol::Tcp) {
            let message = format!("The annotation fairlead.dev/{name} needs a TCP port. Remove it.");
            findings.problem(Reason::InvalidAnnotation, message);
        } else if is_set && has(Protocol::Udp) {
            let message = format!("The annotation fairlead.dev/{name} applies to the TCP ports only.");
            findings.notes.push(Notice::normal("TCPOnly", message));
        }
    }
    if settings.idle_timeout == Some(0) && has(Protocol::Udp) {
        let message = "The annotation fairlead.dev/idle-timeout cannot be turned off for UDP, whose sessions end after \
                       60 s of silence. Give it a time of up to 30d.";
        findings.problem(Reason::InvalidAnnotation, message);
    }
    if settings.health_check_interval != 0 && settings.health_check.is_none() {
        let message =
            "The annotation fairlead.dev/health-check-interval needs fairlead.dev/health-check. Set that too.";
        findings.problem(Reason::InvalidAnnotation, message);
    }
    if affinity_seconds(service) != 0 && settings.algorithm.is_some_and(|chosen| chosen != Algorithm::SourceHash) {
        let message = "sessionAffinity: ClientIP overrides the annotation fairlead.dev/algorithm. Remove one.";
        findings.problem(Reason::InvalidAnnotation, message);
    }
    if service.is_local() && !proxied {
        let message = "Pods see the proxy's address and not the client's, even with externalTrafficPolicy: Local. \
                       If they can read the PROXY protocol on TCP, set the annotation fairlead.dev/proxy-protocol: v2.";
        findings.notes.push(Notice::warning("ClientAddressNotPreserved", message));
    }
}
