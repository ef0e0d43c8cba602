//! Builds the listeners of a Service, and their backends.

use fairlead_api::tenant_cluster::{NODE_SELECTOR, carried_port};
use fairlead_proto::backend::Target;
use fairlead_proto::upstream::{Algorithm, ProxyProtocol};
use fairlead_proto::{Backend, HealthCheck, Listener, LoadBalancer, Placement, Port, Protocol, Reason, Upstream};
use fairlead_runtime::Key;
use k8s_openapi::api::core::v1::ServicePort;

use super::addressing;
use crate::annotations::{Findings, Settings, values};
use crate::backend::companion::CompanionKind;
use crate::backend::{Reach, ReachOptions, companion, failover, tunnel};
use crate::cache::Service;
use crate::engine::{JobContext, Reader};
use crate::nodes::selection;
use crate::notice::Notice;
use crate::transport::{Class, Need, Stage};
use crate::{backend, nodes, transport};

const DEFAULT_AFFINITY_SECONDS: u32 = 10_800;

/// Everything of the load balancer but its origin and addressing. A port with no NodePort yet has no backend.
/// If the node selector cannot be read, that of `last` holds.
pub(super) fn describe(
    cx: &JobContext,
    key: &Key,
    service: &Service,
    settings: &Settings,
    last: Option<&LoadBalancer>,
    findings: &mut Findings,
) -> LoadBalancer {
    let (selector_text, selector) = if settings.unreadable_node_selector {
        let text = last.and_then(|last| last.annotations.get(NODE_SELECTOR));

        (text, text.and_then(|text| values::node_selector(text.trim()).ok()))
    } else {
        let text = service.annotations.get(NODE_SELECTOR).filter(|_| settings.node_selector.is_some());
        (text, settings.node_selector.clone())
    };
    let hashes = service.has_client_affinity() || settings.algorithm == Some(Algorithm::SourceHash);
    let (class, need) = (Class::Service, if hashes { Need::Hash } else { Need::Nothing });
    let stage = transport::in_force(cx).map(|transport| transport.stage(class, need));
    let has_selector = selector.is_some();
    let selected = match selector {
        _ if stage.is_none_or(|stage| stage == Stage::Tunnel) => None,
        Some(selector) => selection::selected(cx, selector),
        // 0.1.0 recorded no selector, and took some that cannot be read now. The nodes that it picked stay.
        None if settings.unreadable_node_selector && (selector_text.is_some() || !service.is_local()) => {
            last.and_then(nodes_of)
        }
        None => None,
    };
    let options = ReachOptions { class, need, within: selected.as_ref(), ..ReachOptions::ROUTE };
    let (mut listeners, mut unusable_standbys) = (Vec::new(), Vec::new());
    for port in service.ports() {
        let Some(Port { protocol, .. }) = carried_port(port) else {
            let name = port.protocol.as_deref().unwrap_or_default();
            let message = format!("Port {}/{name} is not served: Fairlead carries only TCP and UDP.", port.port);
            findings.problem(Reason::UnsupportedProtocol, message);
            continue;
        };
        let (standbys, problems) = (&settings.failover_to, &mut unusable_standbys);
        let backends = match backend::reach(cx, key, service, port, options) {
            Reach::By(own) => backend::with_failover(cx, (key, port), Some(own), standbys, options, problems),
            Reach::Blocked => backend::with_failover(cx, (key, port), None, standbys, options, problems),
            Reach::Refused(notice) => {
                findings.outage = Some(notice);
                Vec::new()
            }
            Reach::Undecided => {
                failover::review(cx, key, port, standbys, problems);
                Vec::new()
            }
            Reach::Pending => Vec::new(),
        };
        listeners.push(Listener {
            port: port.port.unsigned_abs(),
            protocol: protocol.into(),
            backends,
            upstream: upstream(settings, protocol),
            idle_timeout_seconds: settings.idle_timeout.unwrap_or_default(),
            connection_limit: settings.connection_limit,
            access_log: settings.access_log,
            ..Default::default()
        });
    }
    // Reordering a Service's ports must not make a new version.
    listeners.sort_by_key(Listener::key);
    report_ineffective(service, settings, &listeners, findings);
    unusable_standbys.into_iter().for_each(|problem| findings.problem(Reason::FailoverUnavailable, problem));
    let by_node_ports =
        stage == Some(Stage::NodePort) || targets(&listeners).any(|it| matches!(it, Target::NodePort(_)));
    if by_node_ports && has_selector && selected.as_ref().is_some_and(|it| it.nodes.is_empty()) {
        let message = "No node matches fairlead.dev/node-selector. Label a node, or change the selector.";
        findings.outage = Some(Notice::warning(Reason::NoMatchingNodes, message));
    }
    let lacks_node_port = |port: &ServicePort| carried_port(port).is_some() && port.node_port.unwrap_or(0) == 0;
    if stage == Some(Stage::NodePort) && service.ports().iter().any(lacks_node_port) {
        report_companion(cx, key, &listeners, findings);
    }
    let source_ranges = addressing::source_ranges(service, findings);
    if by_node_ports {
        findings.outage = findings.outage.take().or_else(|| nodes::outage(cx).cloned());
    } else if stage.is_some() {
        report_node_settings(service, settings, source_ranges.is_some(), findings);
    }
    report_tunnel(cx, &listeners, findings);
    LoadBalancer {
        listeners,
        source_ranges,
        affinity_seconds: affinity_seconds(service),
        annotations: crate::annotations::service::forwarded(&service.annotations, selector_text, findings),
        ..Default::default()
    }
}

fn report_companion(cx: &Reader, key: &Key, listeners: &[Listener], findings: &mut Findings) {
    let lacking = listeners.iter().any(|listener| listener.backends.is_empty());
    if let Some(cause) = companion::status(cx, key, CompanionKind::Plain).and_then(|it| it.obstacle.as_ref()) {
        let message = format!(
            "This Service has no NodePorts, and {cause}. Remove that obstacle, or set allocateLoadBalancerNodePorts."
        );
        findings.problem(Reason::CompanionFailed, &message);
        findings.outage = findings.outage.take().or(lacking.then(|| Notice::warning(Reason::CompanionFailed, message)));
    } else if lacking {
        let message = "Waiting for the NodePorts of its companion Service.";
        findings.outage = Some(Notice::normal(Reason::WaitingForNodePort, message));
    }
}

fn targets(listeners: &[Listener]) -> impl Iterator<Item = &Target> {
    listeners.iter().flat_map(|listener| &listener.backends).filter_map(|backend| backend.target.as_ref())
}

/// Reports a tunnel that carries nothing. That is no outage while every port can fail over to something else.
fn report_tunnel(cx: &Reader, listeners: &[Listener], findings: &mut Findings) {
    let is_cut_off = |backend: &Backend| tunnel::outage(cx, [backend]).is_some();
    let Some(outage) = tunnel::outage(cx, listeners.iter().flat_map(|listener| &listener.backends)) else { return };
    match listeners.iter().any(|listener| listener.backends.iter().all(is_cut_off)) {
        true => drop(findings.outage.get_or_insert(outage)),
        false => findings.problems.push(outage),
    }
}

/// Says what becomes of the settings about nodes, for a Service that is reached by tunnel.
fn report_node_settings(service: &Service, settings: &Settings, is_guarded: bool, findings: &mut Findings) {
    const INSTEAD: &str = "has no effect, since this Service is reached through the tunnel. Every ready pod gets \
                           traffic, from a connector on any node.";
    let annotations =
        [("node-selector", settings.node_selector.is_some()), ("node-local", settings.node_local == Some(true))];
    for (name, _) in annotations.into_iter().filter(|(_, is_set)| *is_set) {
        let message = format!("The annotation fairlead.dev/{name} {INSTEAD}");
        findings.notes.push(Notice::caution(Reason::IgnoredSettings, message));
    }
    if service.is_local() {
        findings.notes.push(Notice::normal(Reason::IgnoredSettings, format!("externalTrafficPolicy: Local {INSTEAD}")));
    }
    if is_guarded && service.ports().iter().any(|port| port.node_port.unwrap_or(0) != 0) {
        let message = "This Service's NodePorts answer whoever can reach a node, whatever its source ranges say, and \
                       the tunnel does not need them. To close them, set spec.allocateLoadBalancerNodePorts to false \
                       and remove the nodePort of each port.";
        findings.notes.push(Notice::caution(Reason::NodePortsOpen, message));
    }
}

fn affinity_seconds(service: &Service) -> u32 {
    if !service.has_client_affinity() {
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
            findings.notes.push(Notice::normal(Reason::TCPOnly, message));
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
    if settings.sessions().is_some() {
        let message = "The annotation fairlead.dev/session-persistence holds for routes and Ingresses only. For this \
                       Service's own address, use sessionAffinity: ClientIP.";
        findings.notes.push(Notice::normal(Reason::IgnoredSettings, message));
    }
    if service.is_local() && !proxied {
        let message = "Pods see the proxy's address and not the client's, even with externalTrafficPolicy: Local. \
                       If they can read the PROXY protocol on TCP, set the annotation fairlead.dev/proxy-protocol: v2.";
        findings.notes.push(Notice::caution(Reason::ClientAddressNotPreserved, message));
    }
}

/// The nodes that a load balancer is confined to, if it is.
fn nodes_of(balancer: &LoadBalancer) -> Option<Placement> {
    let mut backends = balancer.listeners.iter().flat_map(|listener| &listener.backends);
    backends.find_map(|backend| match backend.target.as_ref()? {
        Target::NodePort(node_port) => node_port.placement.clone(),
        Target::Export(_) | Target::Tunnel(_) => None,
    })
}
