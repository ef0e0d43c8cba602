//! What the hub's caches say of one object's path, and what is left to try on the network.

mod pods;
mod suspects;

use std::collections::BTreeSet;
use std::net::{IpAddr, SocketAddr};

use fairlead_envoy::StatsName;
use fairlead_proto::backend::Target;
use fairlead_proto::{
    Audience, BackendPath, Condition, Destination, Family, FrontendPath, Kind, Listener, NodePort, Port, Protocol,
    Reason, TraceRequest, TraceResponse,
};
use fairlead_runtime::Key;
use k8s_openapi::apimachinery::pkg::apis::meta::v1 as meta;

pub use self::pods::PodProbe;
use super::handshake::Expected;
use crate::admit::AdmittedNodes;
use crate::admit::policy::Policy;
use crate::cache::services::Forwarding;
use crate::cache::{BalancerRecord, CrdCache, Provenance};
use crate::resolve::{Obstacle, Resolved, TenantView};
use crate::settings::Settings;
use crate::state::State;

const FRONTENDS: usize = 8;
const BACKENDS: usize = 32;
/// The most connects that the hub makes itself, over all backends.
const CONNECTS: usize = 64;
const CONNECTS_PER_BACKEND: usize = 16;
const ENVOYS: usize = 4;
const LISTENERS_TO_TRY: usize = 8;

/// What the hub's caches say of one object's path, and what is left to try on the network.
#[derive(Default)]
pub struct TracePlan {
    pub response: TraceResponse,
    /// One probe for each backend of the response.
    pub probes: Vec<BackendProbe>,
    /// The Proxy that carries the object, and some of its ready Envoys.
    pub envoys: Option<(Key, Vec<IpAddr>)>,
    /// Further listener ports to connect to, which shows whether a limit refuses new connections there.
    pub ports_to_try: Vec<u16>,
    /// Whether Envoy has ever refused the tenant's traffic at a limit, so that its counts are worth watching.
    pub at_limits: bool,
}

/// What can be tried for one backend.
#[derive(Default)]
pub struct BackendProbe {
    /// The NodePort, on some of the nodes that Envoy dials.
    pub targets: Vec<SocketAddr>,
    /// Some of the pods that Envoy reaches through the tunnel.
    pub pods: Vec<PodProbe>,
    /// Envoy's cluster, if it has this backend alone.
    pub cluster: Option<StatsName>,
    /// The listener port on which a bare connect makes Envoy dial the backend.
    pub listener_port: Option<u16>,
    /// The TLS that Envoy opens to the backend.
    pub tls: Option<Expected>,
}

struct PathFinder<'a> {
    crds: &'a CrdCache,
    state: &'a State,
    settings: &'a Settings,
    policy: &'a Policy,
    plan: TracePlan,
}

/// A listener, a destination or an exported port.
struct Source<'a> {
    name: String,
    protocol: Protocol,
    view: &'a TenantView<'a>,
    nodes: Option<&'a AdmittedNodes>,
    cluster: Option<StatsName>,
    listener_port: Option<u16>,
    tls: Option<Expected>,
}

impl TracePlan {
    pub fn of(crds: &CrdCache, state: &State, settings: &Settings, request: &TraceRequest) -> Self {
        let mut plan = Self::default();
        plan.response.tenant.clone_from(&request.tenant);
        let policy = crds.namespace_of(&request.tenant).and_then(|namespace| state.admissions.policies.get(&namespace));
        let Some(policy) = policy else { return plan };
        let key = Key::new(policy.namespace.clone(), request.name.as_str());
        let mut finder = PathFinder { crds, state, settings, policy, plan };
        let found = match request.kind() {
            Kind::LoadBalancer => finder.balancer(&key, &request.ports),
            Kind::Route => finder.route(&key),
            Kind::Export => finder.export(&key),
            _ => None,
        };
        finder.plan.response.found = found.is_some();
        finder.finish()
    }
}

impl<'a> PathFinder<'a> {
    fn view(&self, audience: Audience) -> TenantView<'a> {
        self.state.serving.tenant_view(self.settings, self.crds, &self.state.admissions, self.policy, audience)
    }

    fn finish(self) -> TracePlan {
        let mut plan = self.plan;
        let each = (CONNECTS / plan.probes.len().max(1)).min(CONNECTS_PER_BACKEND);
        for probe in &mut plan.probes {
            probe.targets.truncate(each);
            probe.pods.truncate(each);
        }
        plan
    }

    fn balancer(&mut self, key: &Key, ports: &[u32]) -> Option<()> {
        let record = self.crds.balancers.get(key)?;
        self.frontend(key, record);
        let followed = record.spec.listeners.iter().filter(|it| ports.is_empty() || ports.contains(&it.port));
        followed.for_each(|listener| self.listener(key, record, listener));
        Some(())
    }

    fn try_listener(&mut self, record: &BalancerRecord, port: Port) {
        let has_room = takes_bare_connects(record, port) && self.plan.ports_to_try.len() < LISTENERS_TO_TRY;
        self.plan.ports_to_try.extend(listener_port(record, port).filter(|_| has_room));
    }

    fn listener(&mut self, key: &Key, record: &BalancerRecord, listener: &Listener) {
        let port = listener.key();
        if !listener.servers.is_empty() {
            self.try_listener(record, port);
        }
        let view = self.view(record.spec.audience());
        let source = Source {
            name: port.to_string(),
            protocol: listener.backend_protocol(),
            view: &view,
            nodes: self.state.admissions.nodes_of(key, &record.provenance.cluster),
            cluster: record.spec.origin.as_ref().map(|origin| StatsName::listener(&self.policy.tenant, origin, port)),
            listener_port: listener_port(record, port).filter(|_| takes_bare_connects(record, port)),
            tls: None,
        };
        self.add_backends(&source, &view.resolver(&record.provenance.cluster).listener(&key.name, listener));
    }

    fn route(&mut self, key: &Key) -> Option<()> {
        let record = self.crds.routes.get(key)?;
        self.plan.response.conditions = decided(&record.status.conditions, &record.provenance);
        self.plan.response.names.extend(record.status.names.iter().map(Into::into));
        let spec = record.spec();
        let parents: BTreeSet<_> = spec.attachments.iter().map(|at| at.load_balancer.as_str()).collect();
        for parent in parents.into_iter().take(FRONTENDS).map(|name| key.sibling(name)) {
            if let Some(balancer) = self.crds.balancers.get(&parent) {
                self.frontend(&parent, balancer);
                if let Some(FrontendPath { names, .. }) = self.plan.response.frontends.last_mut() {
                    names.retain(|name| spec.relies_on(&parent.name, &balancer.spec, name));
                }
                let is_attached = |it: &&Listener| {
                    spec.attachments.iter().any(|at| at.port == it.port && *at.load_balancer == *parent.name)
                };
                balancer
                    .spec
                    .listeners
                    .iter()
                    .filter(is_attached)
                    .for_each(|listener| self.try_listener(balancer, listener.key()));
            }
        }
        for destination in spec.destinations.iter().filter(|destination| !destination.is_built_in()) {
            self.destination(key, &record.provenance, destination);
        }
        self.plan.response.route = Some(spec);
        Some(())
    }

    fn destination(&mut self, route: &Key, provenance: &Provenance, destination: &Destination) {
        let expected = |tls: &fairlead_proto::BackendTls| Expected {
            tls: tls.clone(),
            authorities: self.crds.tls.get(&route.sibling(&*tls.authorities)).map(|it| it.spec.certificates.clone()),
            proxied: destination.upstream.as_ref().is_some_and(|upstream| upstream.proxy_protocol != 0),
        };
        let view = self.view(Audience::Public);
        let backends = view.resolver(&provenance.cluster).destination(destination);
        let source = Source {
            name: destination.name.clone(),
            protocol: Protocol::Tcp,
            view: &view,
            nodes: self.state.admissions.nodes_of(route, &provenance.cluster),
            cluster: Some(StatsName::connects_of(&self.policy.tenant, &Resolved::destination(destination, &backends))),
            listener_port: None,
            tls: destination.tls.as_ref().map(expected),
        };
        self.add_backends(&source, &backends);
    }

    /// The Envoys that dial an export are its importers', so their counts are not the exporter's to see.
    fn export(&mut self, key: &Key) -> Option<()> {
        let record = self.crds.exports.get(key)?;
        self.plan.response.conditions = decided(&record.status.conditions, &record.provenance);
        let view = self.view(Audience::Public);
        for port in &record.spec.ports {
            let source = Source {
                name: format!("{}/{}", port.port, port.protocol().as_str_name()),
                protocol: port.protocol(),
                view: &view,
                nodes: self.state.admissions.nodes_of(key, &record.provenance.cluster),
                cluster: None,
                listener_port: None,
                tls: None,
            };
            let target =
                port.node_port.clone().map(Target::NodePort).or_else(|| port.tunnel.clone().map(Target::Tunnel));
            let listener = Listener {
                protocol: port.protocol,
                backends: vec![fairlead_proto::Backend { target, ..Default::default() }],
                ..Listener::default()
            };
            self.add_backends(&source, &view.resolver(&record.provenance.cluster).listener(&key.name, &listener));
        }
        Some(())
    }

    fn frontend(&mut self, key: &Key, record: &BalancerRecord) {
        let (state, status) = (self.state, &record.status);
        let proxy = status.proxy.as_deref().map_or_else(|| self.policy.proxy_for(&record.spec).clone(), Key::parse);
        let front = status
            .front_service
            .as_deref()
            .map(|name| key.sibling(name))
            .filter(|at| state.cluster.front(at).is_some());
        let ready: Vec<_> = state.cluster.pods(&proxy).filter(|(_, pod)| pod.ready).map(|(_, pod)| pod).collect();
        let endpoints =
            || front.iter().flat_map(|front| state.cluster.slices(front)).flat_map(|(_, slice)| &slice.addresses);
        let listed = ready.iter().filter(|pod| endpoints().any(|(ip, ready)| *ready && pod.addresses.contains(ip)));
        let bridge = || state.serving.bridges.get(&proxy).into_iter().flatten();
        let bridged = ready.iter().filter(|pod| bridge().any(|it| it.ready && pod.addresses.contains(&it.address)));
        let xds_cache = self.crds.proxies.get(&proxy).and_then(|proxy| proxy.status.as_ref());
        let workload = xds_cache.and_then(|xds_cache| state.cluster.workload(&proxy, xds_cache.workload?));
        let reports = xds_cache.into_iter().flat_map(|xds_cache| &xds_cache.envoys);
        let reports = reports.filter(|(replica, _)| self.crds.replicas.contains(*replica));
        let connected: BTreeSet<_> = reports.flat_map(|(_, reports)| reports).map(|report| &report.name).collect();
        let external = self.crds.proxy_settings(&proxy).external.is_some();
        let ports = record.spec.listeners.iter().map(|listener| listener.key());
        let shape = front.as_ref().and_then(|front| state.cluster.front(front));
        let forwarded = shape.is_some_and(|front| front.forwarding != Forwarding::KubeProxy);

        self.plan.response.frontends.push(FrontendPath {
            name: key.name.to_string(),
            spec: Some(record.spec.clone()),
            conditions: decided(&status.conditions, &record.provenance),
            names: status.names.iter().map(Into::into).collect(),
            addresses: status.addresses.clone(),
            front_service: front.as_ref().map(Key::to_string).unwrap_or_default(),
            listed: count(listed.count()),
            bridged: (proxy.namespace != key.namespace && !external && !forwarded).then(|| count(bridged.count())),
            proxy: proxy.to_string(),
            external,
            envoys_wanted: workload.map_or(0, |workload| workload.wanted),
            envoys_ready: count(ready.len()),
            envoys_connected: count(connected.len()),
            listener_ports: ports.filter_map(|it| Some((it.to_string(), listener_port(record, it)?.into()))).collect(),
            uncovered: uncovered(state, &proxy, &key.namespace, forwarded).filter(|_| status.address_pool.is_some()),
            forwarded,
            needs_proxy_header: status.needs_proxy_header,
        });
        self.plan.envoys.get_or_insert_with(|| envoys(state, proxy));
    }

    fn add_backends(&mut self, source: &Source, backends: &[Resolved]) {
        let backends: Vec<_> = backends.iter().filter(|it| it.is_reachable() || it.obstacle.is_some()).collect();
        for backend in &backends {
            if self.plan.probes.len() == BACKENDS {
                self.plan.response.more_backends += 1;
                continue;
            }
            let (path, addresses) = self.path(source, backend);
            let port = u16::try_from(path.node_port).ok().filter(|_| source.protocol == Protocol::Tcp);
            let behind_tunnel = backend.backend.pods().filter(|_| !self.policy.applied.suspended);
            let alone = backends.len() == 1 && (!addresses.is_empty() || behind_tunnel.is_some());
            self.plan.probes.push(BackendProbe {
                targets: addresses.into_iter().filter_map(|address| Some((address, port?).into())).collect(),
                pods: behind_tunnel.map(|it| pods::probes(source.view, it, source.protocol)).unwrap_or_default(),
                cluster: source.cluster.clone().filter(|_| alone),
                listener_port: source.listener_port.filter(|_| alone),
                tls: source.tls.clone(),
            });
            self.plan.response.backends.push(path);
        }
    }

    /// The path of one backend, and the addresses that Envoy dials for it. Envoy dials none for a suspended tenant.
    fn path(&self, source: &Source, resolved: &Resolved) -> (BackendPath, Vec<IpAddr>) {
        let endpoints = resolved.backend.endpoints().cloned().unwrap_or_default();
        let refused = source.nodes.zip(resolved.own).and_then(|(nodes, target)| refusals(nodes, target));
        let explain = |cause| match (cause, &refused) {
            (Obstacle::NotOffered | Obstacle::ExporterSuspended | Obstacle::ExportPending, _) => {
                match source.view.left_out(std::slice::from_ref(resolved), source.protocol) {
                    Some(left_out) => obstacle(left_out.reason, &left_out.message),
                    None => obstacle(Reason::NoBackend, "the exporter has yet to give the port a backend"),
                }
            }
            (Obstacle::PortNotAllowed, _) => obstacle(
                Reason::PortNotAllowed,
                "its NodePort or its health check port is outside the Tenant's nodePorts",
            ),
            (Obstacle::NoReadyPods, _) => {
                obstacle(Reason::NoReadyPods, "no eligible node has a ready pod, which the traffic policy Local needs")
            }
            (Obstacle::TunnelDown, _) => {
                // The cause names the exporter's own hosts, so an importer is not told.
                let own = source.nodes.filter(|_| resolved.is_own()).and_then(AdmittedNodes::tunnel_down);
                obstacle(
                    Reason::TunnelDown,
                    own.as_ref().map_or("no connector has a tunnel to the relay", |it| &it.message),
                )
            }
            (Obstacle::NoNodes, Some(refused)) => obstacle(Reason::NodesRefused, refused),
            (Obstacle::NoNodes | Obstacle::NoPlacement, _) => obstacle(
                Reason::NoNodes,
                "no node matches the node selector and has an address in a family that Envoy has too",
            ),
        };
        let path = BackendPath {
            source: source.name.clone(),
            priority: resolved.backend.priority,
            protocol: source.protocol.into(),
            export: resolved.export.cloned(),
            node_port: endpoints.port,
            nodes: count(endpoints.addresses.len()),
            obstacle: resolved.obstacle.map(explain),
            refused: refused.unwrap_or_default(),
            tunnel: resolved.backend.pods().map(pods::path),
            ..BackendPath::default()
        };
        (path, endpoints.addresses.into_keys().filter(|_| !self.policy.applied.suspended).collect())
    }
}

/// A Proxy, and the addresses of some of its ready Envoys.
fn envoys(state: &State, proxy: Key) -> (Key, Vec<IpAddr>) {
    let ready = state.cluster.pods(&proxy).filter(|(_, pod)| pod.ready);
    let addresses = ready.filter_map(|(_, pod)| pod.addresses.first().copied()).take(ENVOYS).collect();
    (proxy, addresses)
}

fn uncovered(state: &State, proxy: &Key, namespace: &str, forwarded: bool) -> Option<Condition> {
    let home = state.settings.forwarder_namespace.as_deref();
    let lack_of_forwarders = || state.cluster.forwarder_gap(proxy, home).filter(|_| forwarded);
    state
        .cluster
        .coverage_gap(proxy, Some(namespace))
        .or_else(lack_of_forwarders)
        .map(|gap| obstacle(gap.reason, &gap.message))
}

/// Says which addresses admission has refused, among those that `target` could have used.
fn refusals(nodes: &AdmittedNodes, target: &NodePort) -> Option<String> {
    let family = |address: &str| address.parse().ok().map(Family::of);
    let usable = |address: &str| target.families().any(|wanted| Some(wanted) == family(address));
    let mut refused = nodes.refused.iter().filter(|refused| usable(&refused.address));
    let first = refused.next()?;
    let more = Some(refused.count()).filter(|more| *more > 0).map(|more| format!(", and {more} more"));
    Some(format!("the hub refuses {} of {}{}: {}", first.address, first.node, more.unwrap_or_default(), first.message))
}

/// Whether a connect that sends nothing gets as far as a client's would. Behind the relay it ends at the handshake.
fn takes_bare_connects(record: &BalancerRecord, port: Port) -> bool {
    port.protocol == Protocol::Tcp && !record.spec.through_relay
}

fn listener_port(record: &BalancerRecord, port: Port) -> Option<u16> {
    let mut paths = record.status.ports.iter();
    paths.find(|path| path.port == port.number && path.protocol == port.protocol.as_str_name())?.listener_port
}

fn decided(conditions: &[meta::Condition], provenance: &Provenance) -> Vec<Condition> {
    let current = conditions.iter().filter(|condition| condition.observed_generation == provenance.generation);
    let told = |it: &meta::Condition| Condition {
        r#type: it.type_.clone(),
        holds: it.status == "True",
        ..obstacle(Reason::parse(&it.reason), &it.message)
    };
    current.map(told).collect()
}

fn obstacle(reason: Reason, message: &str) -> Condition {
    Condition { reason: reason.to_string(), message: message.into(), ..Condition::default() }
}

fn count(items: usize) -> u32 {
    u32::try_from(items).unwrap_or(u32::MAX)
}
