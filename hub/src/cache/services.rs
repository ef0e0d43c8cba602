//! Services of the management cluster, and the shape of a front Service.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::net::IpAddr;
use std::sync::Arc;

use fairlead_api::{RelayPorts, labels, names};
use fairlead_proto::{Family, Port, Protocol};
use fairlead_runtime::Key;
use jiff::Timestamp;
use k8s_openapi::api::core::v1::{
    ClientIPConfig, LoadBalancerIngress, Service, ServicePort, ServiceSpec, SessionAffinityConfig,
};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use litemap::LiteMap;
use serde_json::{Value, json};

use super::indexed::Indexes;
use super::node_ports::NodePorts;
use super::providers::{self, Announcer};
use super::workloads::Applied;
use crate::allocate::share::CountByNamespace;
use crate::index::Index;

/// The annotations of the providers whose balancers proxy, although they show a plain address.
const PROXYING_PROVIDERS: [&str; 2] = ["load-balancer.hetzner.cloud/", "loadbalancer.openstack.org/"];

/// Any Service.
#[derive(Debug, Default)]
pub struct ServiceRecord {
    pub cluster_ips: Vec<IpAddr>,
    /// The IP addresses and hostnames in the Service's status or, if it is an internal front Service, its ClusterIPs.
    pub ingress: Vec<String>,
    /// Whether the Service looks like that of a balancer which opens connections of its own to the nodes or pods.
    pub seems_proxied: bool,
    /// The provider that has marked the front Service as one that it serves, if the hub knows that mark.
    pub announcer: Option<&'static Announcer>,
    /// The failure that a provider has put in the front Service's status.
    pub provider_error: Option<Box<str>>,
    /// The Service's NodePorts, with that of its health check.
    pub node_ports: Vec<u16>,
    /// The Service's shape, if it is a front Service.
    pub front: Option<Box<Front>>,
    /// The relay's ports, if the Service has the name of the hub's.
    pub relay_ports: Option<Box<RelayPorts>>,
    /// What was applied, if the Service is a bridge Service.
    pub applied: Applied,
    pub created: Timestamp,
    /// Whether the Service is being deleted, which a provider's finalizer can make slow.
    pub deleting: bool,
}

/// What takes a front Service's traffic from a node to an Envoy.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Forwarding {
    #[default]
    KubeProxy,
    /// Both have the Service, while it passes from one to the other. The forwarder's rules come first.
    Both,
    /// kube-proxy ignores the Service, which has no health check port and no EndpointSlices.
    Forwarder,
}

/// All that the hub decides about a front Service. The desired and the observed one compare equal when no write is due.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Front {
    /// The Proxy that the Service leads to.
    pub proxy: Key,
    /// The listener port of each port.
    pub ports: BTreeMap<Port, u16>,
    /// The labels of the Proxy's pods. Empty if the Proxy is in another namespace.
    pub selector: BTreeMap<String, String>,
    /// The Service's IP families, the primary one first.
    pub families: Vec<Family>,
    /// Whether the Service has two families, and a provider that lacks one should give no address.
    pub requires_both: bool,
    /// Whether the Service is of the type ClusterIP, for the management cluster alone.
    pub internal: bool,
    /// The Service's `loadBalancerClass`.
    pub class: Option<String>,
    /// Whether traffic stays on the node that it enters by, and so keeps its clients' addresses.
    pub local: bool,
    pub forwarding: Forwarding,
    /// Whether the Service takes NodePorts.
    pub node_ports: bool,
    /// How long a client keeps to one Envoy. Zero: no affinity.
    pub affinity_seconds: u32,
    /// The networks that may connect. Empty: everyone.
    pub source_ranges: Vec<String>,
    /// The addresses asked of the provider: one in `loadBalancerIP`, or two in the provider's own annotation.
    pub requested: Vec<IpAddr>,
    /// Our labels, without those that follow from `forwarding`.
    pub labels: LiteMap<String, String>,
    /// Our annotations and the policy's, without [`labels::PROXY`].
    pub annotations: LiteMap<String, String>,
}

impl ServiceRecord {
    /// The IP addresses in the Service's status.
    pub fn ingress_ips(&self) -> impl Iterator<Item = IpAddr> {
        self.ingress.iter().filter_map(|address| address.parse().ok())
    }

    /// The addresses that clients dial. A pool's come first, since they are known before the status shows them. That
    /// lets Envoy have them before kube-proxy sends it connections.
    pub fn public_addresses(&self) -> Vec<IpAddr> {
        let pooled = self.front.iter().filter(|front| front.pool().is_some()).flat_map(|front| front.addresses());
        pooled.chain(self.ingress_ips()).collect()
    }

    /// Whether the Service has an address, or is a front Service that has had one.
    pub fn was_served(&self) -> bool {
        !self.ingress.is_empty()
            || self.front.as_ref().is_some_and(|front| front.annotations.contains_key(labels::ADDRESSES))
    }
}

impl From<Service> for ServiceRecord {
    fn from(service: Service) -> Self {
        let front = Front::read(&service).map(Box::new);
        let announcer = front.as_ref().and_then(|it| Announcer::of(&service, |key| it.annotations.contains_key(key)));
        let provider_error = front.as_ref().and_then(|_| providers::error_in_status(&service));
        let is_the_hubs = service.metadata.name.as_deref() == Some(names::HUB);
        let relay_ports = is_the_hubs.then(|| RelayPorts::of(&service).into());
        let node_ports = service.spec.iter().flat_map(|spec| {
            spec.ports.iter().flatten().filter_map(|port| port.node_port).chain(spec.health_check_node_port)
        });
        let node_ports: BTreeSet<u16> = node_ports.filter_map(|port| u16::try_from(port).ok()).collect();
        let cluster_ips = service.spec.and_then(|spec| spec.cluster_ips).unwrap_or_default();
        let ingress = service.status.and_then(|status| status.load_balancer?.ingress).unwrap_or_default();
        let proxies =
            |entry: &LoadBalancerIngress| entry.hostname.is_some() || entry.ip_mode.as_deref() == Some("Proxy");
        let mut keys = service.metadata.annotations.iter().flat_map(BTreeMap::keys);
        Self {
            seems_proxied: ingress.iter().any(proxies)
                || keys.any(|key| PROXYING_PROVIDERS.iter().any(|prefix| key.starts_with(prefix))),
            cluster_ips: cluster_ips.iter().filter_map(|address| address.parse().ok()).collect(),
            ingress: match front.as_ref().is_some_and(|front| front.internal) {
                true => cluster_ips,
                false => ingress.into_iter().flat_map(|entry| [entry.ip, entry.hostname]).flatten().collect(),
            },
            node_ports: node_ports.into_iter().collect(),
            front,
            announcer,
            provider_error,
            relay_ports,
            applied: Applied::of(&service.metadata),
            created: service.metadata.creation_timestamp.map(|time| time.0).unwrap_or_default(),
            deleting: service.metadata.deletion_timestamp.is_some(),
        }
    }
}

/// What some front Services have in common.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct FrontGroup {
    pub namespace: Arc<str>,
    /// The pool of the front Services' addresses. `None`: a provider gives them.
    pub pool: Option<String>,
    /// Whether the front Services need an Envoy on the node that traffic enters by.
    pub local: bool,
    /// Whether the front Services need a forwarder on that node too.
    pub needs_forwarder: bool,
    /// Whether the front Services have cluster IPs alone.
    pub internal: bool,
}

#[derive(Debug, Default)]
pub struct ServiceIndex {
    /// The Services that have each address, and whether that reserves it: a ClusterIP or a front Service's address does.
    pub by_address: Index<IpAddr, (Key, bool)>,
    /// The front Services that have each address, or ask a provider for it.
    pub fronts_by_address: Index<IpAddr, Key>,
    /// The front Services that lead to each Proxy.
    pub fronts_by_proxy: Index<Key, Key>,
    /// The front Services that send to each listener port of each Proxy.
    pub fronts_by_port: Index<(Key, u16), Key>,
    /// How many front Services of each group lead to each Proxy.
    pub front_groups: HashMap<Key, BTreeMap<FrontGroup, usize>>,
    /// The Proxies that each group of front Services leads to.
    proxies_by_group: Index<FrontGroup, Key>,
    /// How many front Services of each namespace take an address of a pool or a provider.
    pub addressed: CountByNamespace,
    /// The management cluster's NodePorts.
    pub node_ports: NodePorts,
}

impl ServiceIndex {
    /// The groups of front Services that lead to a Proxy.
    pub fn groups_of(&self, proxy: &Key) -> impl Iterator<Item = &FrontGroup> + use<'_> {
        self.front_groups.get(proxy).into_iter().flat_map(BTreeMap::keys)
    }

    /// The Proxies that a namespace's front Services lead to. Some come more than once.
    pub fn proxies_of<'a>(&'a self, namespace: &'a Arc<str>) -> impl Iterator<Item = &'a Key> {
        let pairs = self.proxies_by_group.pairs_from(FrontGroup { namespace: namespace.clone(), ..Default::default() });
        pairs.take_while(|(group, _)| group.namespace == *namespace).map(|(_, proxy)| proxy)
    }
}

impl Indexes<ServiceRecord> for ServiceIndex {
    fn update(&mut self, key: &Key, service: &ServiceRecord, present: bool) {
        let ingress = service.ingress_ips().map(|ip| (ip, service.front.is_some()));
        for (ip, reserves) in service.cluster_ips.iter().map(|ip| (*ip, true)).chain(ingress) {
            self.by_address.set(&ip, &(key.clone(), reserves), present);
        }
        self.node_ports.count(key, service, present);
        let Some(front) = &service.front else { return };
        let addresses = service.ingress_ips().chain(front.requested.iter().copied());
        addresses.for_each(|ip| self.fronts_by_address.set(&ip, key, present));
        self.fronts_by_proxy.set(&front.proxy, key, present);
        front.ports.values().for_each(|port| self.fronts_by_port.set(&(front.proxy.clone(), *port), key, present));
        self.addressed.count(&key.namespace, usize::from(!front.internal), present);

        let (groups, group) = (self.front_groups.entry(front.proxy.clone()).or_default(), front.group(key));
        let before = groups.remove(&group).unwrap_or_default();
        let after = if present { before + 1 } else { before - 1 };
        self.proxies_by_group.set(&group, &front.proxy, after > 0);
        groups.extend((after > 0).then_some((group, after)));
        if groups.is_empty() {
            self.front_groups.remove(&front.proxy);
        }
    }
}

/// The name of a port, which ties a Service's port to a slice's.
pub fn port_name(port: Port) -> String {
    format!("{}-{}", port.protocol.as_str_name().to_ascii_lowercase(), port.number)
}

impl Front {
    /// The pool that the front Service's addresses come from, if they do.
    pub fn pool(&self) -> Option<&str> {
        self.annotations
            .get(labels::POOL)
            .map(String::as_str)
            .filter(|_| self.class.as_deref() == Some(labels::POOL_CLASS))
    }

    /// The provider that served the front Service last, if the hub knows it.
    pub fn announcer(&self) -> Option<&'static Announcer> {
        Announcer::named(self.annotations.get(labels::PROVIDER)?)
    }

    /// The group of the front Service `key`, which has this shape.
    pub fn group(&self, key: &Key) -> FrontGroup {
        let (namespace, pool) = (key.namespace.clone(), self.pool().map(str::to_owned));
        FrontGroup {
            namespace,
            pool,
            local: self.local,
            needs_forwarder: self.needs_forwarder(),
            internal: self.internal,
        }
    }

    /// Whether only the forwarder carries the Service.
    pub fn needs_forwarder(&self) -> bool {
        self.forwarding == Forwarding::Forwarder
    }

    /// The pool addresses that were chosen for the front Service, or the IP addresses that its provider gave last.
    pub fn addresses(&self) -> impl Iterator<Item = IpAddr> {
        self.annotations
            .get(labels::ADDRESSES)
            .into_iter()
            .flat_map(|all| all.split(','))
            .filter_map(|one| one.parse().ok())
    }

    /// The Service that has this shape.
    pub fn service(&self) -> Service {
        let ports = self.ports.iter().map(|(port, listener)| ServicePort {
            name: Some(port_name(*port)),
            port: port.number.into(),
            protocol: Some(port.protocol.as_str_name().into()),
            target_port: Some(IntOrString::Int((*listener).into())),
            ..Default::default()
        });
        let mut annotations = BTreeMap::from_iter(self.annotations.clone());
        annotations.insert(labels::PROXY.into(), self.proxy.to_string());
        let requested: Vec<String> = self.requested.iter().map(ToString::to_string).collect();
        let for_both = self.announcer().and_then(|it| it.dual_stack_request).filter(|_| requested.len() > 1);
        annotations.extend(for_both.map(|key| (key.to_owned(), requested.join(","))));
        let affinity = i32::try_from(self.affinity_seconds).ok().filter(|seconds| *seconds > 0);
        let dual_stack = if self.requires_both { "RequireDualStack" } else { "PreferDualStack" };
        // `Local` would take a NodePort for a health check that no kube-proxy answers.
        let traffic_policy = if self.local && !self.needs_forwarder() { "Local" } else { "Cluster" };
        let spec = ServiceSpec {
            type_: Some(if self.internal { "ClusterIP" } else { "LoadBalancer" }.into()),
            load_balancer_class: self.class.clone(),
            ports: Some(ports.collect()),
            selector: (!self.selector.is_empty()).then(|| self.selector.clone()),
            ip_families: Some(self.families.iter().map(|family| family.as_str_name().into()).collect()),
            ip_family_policy: Some(if self.families.len() > 1 { dual_stack } else { "SingleStack" }.into()),
            external_traffic_policy: (!self.internal).then(|| traffic_policy.into()),
            allocate_load_balancer_node_ports: (!self.internal).then_some(self.node_ports),
            session_affinity: Some(if affinity.is_some() { "ClientIP" } else { "None" }.into()),
            session_affinity_config: affinity
                .map(|_| SessionAffinityConfig { client_ip: Some(ClientIPConfig { timeout_seconds: affinity }) }),
            load_balancer_source_ranges: Some(self.source_ranges.clone()),
            load_balancer_ip: requested.into_iter().next().filter(|_| for_both.is_none()),
            ..Default::default()
        };
        let mut all = BTreeMap::from_iter(self.labels.clone());
        all.extend((self.forwarding != Forwarding::KubeProxy).then(|| (labels::FORWARDED.into(), "true".into())));
        all.extend(self.needs_forwarder().then(|| (labels::SERVICE_PROXY.into(), names::FORWARDER.into())));
        let metadata = ObjectMeta { labels: Some(all), annotations: Some(annotations), ..Default::default() };
        Service { metadata, spec: Some(spec), status: None }
    }

    /// The merge patch that gives a Service with the shape `old` this shape. It leaves what others have added.
    pub fn patch(&self, old: &Self) -> Value {
        // Of the two labels of the forwarder, either may have been removed by hand.
        let forwarding = if old.forwarding == Forwarding::Both { Forwarding::Forwarder } else { old.forwarding };
        merge_patch(json!(Self { forwarding, ..old.clone() }.service()), json!(self.service()))
    }

    fn read(service: &Service) -> Option<Self> {
        let (meta, spec) = (&service.metadata, service.spec.as_ref()?);
        labels::get(&meta.labels, labels::MANAGED_BY).filter(|manager| *manager == names::HUB)?;
        let by_policy: Vec<&str> =
            labels::get(&meta.annotations, labels::POLICY_ANNOTATIONS).unwrap_or("").split(',').collect();
        let keep = |map: &Option<BTreeMap<String, String>>, wanted: &dyn Fn(&str) -> bool| {
            map.iter().flatten().filter(|(key, _)| wanted(key)).map(|(k, v)| (k.clone(), v.clone())).collect()
        };
        let ports = spec.ports.iter().flatten().map(|port| {
            let protocol = port.protocol.as_deref().and_then(Protocol::from_str_name).unwrap_or_default();
            let listener = match port.target_port {
                Some(IntOrString::Int(listener)) => u16::try_from(listener).unwrap_or_default(),
                _ => 0,
            };
            (Port { number: u16::try_from(port.port).unwrap_or_default(), protocol }, listener)
        });
        let affinity =
            spec.session_affinity_config.as_ref().and_then(|config| config.client_ip.as_ref()?.timeout_seconds);
        let announcer = labels::get(&meta.annotations, labels::PROVIDER).and_then(Announcer::named);
        let for_both = announcer.and_then(|it| it.dual_stack_request).filter(|key| !by_policy.contains(key));
        let requested = for_both.and_then(|key| labels::get(&meta.annotations, key)).filter(|all| all.contains(','));
        let requested = requested.or(spec.load_balancer_ip.as_deref()).unwrap_or_default();
        let internal = spec.type_.as_deref() == Some("ClusterIP");
        let forwarding = match [labels::FORWARDED, labels::SERVICE_PROXY].map(|key| labels::get(&meta.labels, key)) {
            [Some(_), Some(names::FORWARDER)] => Forwarding::Forwarder,
            [None, Some(names::FORWARDER)] | [Some(_), _] => Forwarding::Both,
            [None, _] => Forwarding::KubeProxy,
        };
        Some(Self {
            internal,
            forwarding,
            proxy: Key::parse(labels::get(&meta.annotations, labels::PROXY)?),
            ports: ports.collect(),
            selector: spec.selector.clone().unwrap_or_default(),
            families: spec.ip_families.iter().flatten().filter_map(|family| Family::from_str_name(family)).collect(),
            requires_both: spec.ip_family_policy.as_deref() == Some("RequireDualStack"),
            class: spec.load_balancer_class.clone(),
            local: spec.external_traffic_policy.as_deref() == Some("Local") || forwarding != Forwarding::KubeProxy,
            node_ports: spec.allocate_load_balancer_node_ports.unwrap_or(!internal),
            affinity_seconds: affinity.unwrap_or_default().unsigned_abs(),
            source_ranges: spec.load_balancer_source_ranges.clone().unwrap_or_default(),
            requested: requested.split(',').filter_map(|address| address.parse().ok()).collect(),
            labels: keep(&meta.labels, &|key| {
                (labels::is_ours(key) && key != labels::FORWARDED) || key == labels::MANAGED_BY
            }),
            annotations: keep(&meta.annotations, &|key| {
                (labels::is_ours(key) && key != labels::PROXY) || by_policy.contains(&key)
            }),
        })
    }
}

/// The merge patch that sets all of `new`, and removes the fields that only `old` has.
fn merge_patch(old: Value, mut new: Value) -> Value {
    if let (Value::Object(old), Value::Object(fields)) = (old, &mut new) {
        for (name, before) in old {
            let field = fields.entry(name).or_insert(Value::Null);
            *field = merge_patch(before, field.take());
        }
    }
    new
}
