//! What is served, what wakes the rendering, and the order of its work.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use fairlead_proto::{Audience, LoadBalancer};
use fairlead_runtime::Key;
use jiff::SignedDuration;
use tracing::Span;

use super::budgets::Count;
use super::moves::Moves;
use super::nodes::RenderedBackends;
use super::proxies::ProxyResources;
use super::retention::Retention;
use super::routes::Routing;
use crate::admit::policy::Policy;
use crate::admit::{Admissions, clients, exposure};
use crate::allocate::{Allocations, Space};
use crate::cache::slices::Endpoint;
use crate::cache::workloads::workload_key;
use crate::cache::{BalancerRecord, ClusterCache, CrdCache, RouteRecord};
use crate::changes::{Change, Update};
use crate::index::Links;
use crate::resolve::{Import, TenantView};
use crate::settings::Settings;

/// What the Envoys are served.
#[derive(Debug, Default)]
pub struct Serving {
    /// The work that is due.
    pub pending: BTreeSet<Work>,
    /// Work that the control loop should make due after a delay.
    pub deferred: Vec<(Work, SignedDuration)>,
    /// The Envoys whose connections the control loop should count.
    pub counts: Vec<Count>,
    /// The Envoy resources of each Proxy.
    pub proxies: ProxyResources,
    /// What the slices of a shared Proxy's front Services should list. A Proxy is absent while that is unknown.
    pub bridges: HashMap<Key, Vec<Endpoint>>,
    /// The admitted Routes, and what they refer to.
    pub routing: Routing,
    /// The Proxies that hold each tenant's destinations and Secrets.
    pub retention: Retention,
    /// From the rendering of admitted listeners and destinations to the exports that they refer to.
    pub(super) imports: Links<Work, Import>,
    /// From the rendering of admitted listeners and destinations to the PodSets that they use, which need not exist.
    pub(super) pod_sets: Links<Work, Key>,
    pub(super) backends: RenderedBackends,
    /// The load balancers that are on their way to another Proxy.
    pub moves: Moves,
}

/// A piece of work, named by what it brings up to date. Pieces are done in the order of these variants, so that a burst
/// of changes to what comes first costs one run of what comes later.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Work {
    /// The pods behind this shared Proxy's bridge Service.
    Bridge(Key),
    /// The Envoy resources that this namespace's load balancers share.
    SharedResources(Arc<str>),
    /// Whether this Route is admitted, its encoding, and what it refers to.
    Route(Key),
    /// The Envoy resource of this Secret.
    Secret(Key),
    /// Where this load balancer is served, and all its Envoy resources.
    Resources(Key),
    /// Which Envoy resources a change of this namespace's nodes concerns.
    Nodes(Arc<str>),
    /// The Envoy resources of this load balancer's listeners that have no servers.
    Listeners(Key),
    /// The Envoy resources of this load balancer's listener on this port, with its servers and their Routes.
    Servers(Key, u16),
    /// The Envoy resources of the destination with this namespace and id.
    Destination(Key),
    /// Whether this namespace's load balancers that move to this Proxy have all arrived.
    Arrival(Arc<str>, Key),
    /// What this namespace kept in this Proxy for open connections, since the departure with this number.
    Drained(Arc<str>, Key, u64),
    /// A count of the connections that are open in this Proxy's Envoys.
    Count(Key),
}

/// The least of all values, which an [index](crate::index) needs.
impl Default for Work {
    fn default() -> Self {
        Self::Bridge(Key::default())
    }
}

impl Work {
    /// The log span of the work, which names its object or its namespace, and the tenant.
    fn span(&self, crds: &CrdCache) -> Span {
        let tenant = |namespace: &str| crds.owner_of(namespace).map(|name| &**name);
        match self {
            Self::SharedResources(namespace)
            | Self::Nodes(namespace)
            | Self::Arrival(namespace, _)
            | Self::Drained(namespace, ..) => {
                tracing::error_span!("serve", tenant = tenant(namespace), namespace = &**namespace)
            }
            Self::Bridge(object)
            | Self::Route(object)
            | Self::Secret(object)
            | Self::Resources(object)
            | Self::Listeners(object)
            | Self::Servers(object, _)
            | Self::Destination(object)
            | Self::Count(object) => tracing::error_span!("serve", tenant = tenant(&object.namespace), %object),
        }
    }
}

impl Serving {
    /// The state as a tenant's objects for one audience may use it.
    pub fn tenant_view<'a>(
        &self,
        settings: &Settings,
        crds: &'a CrdCache,
        admissions: &'a Admissions,
        policy: &'a Policy,
        audience: Audience,
    ) -> TenantView<'a> {
        let (families, most_nodes) = (settings.families(), self.proxies.endpoint_limits(&policy.tenant).nodes);
        TenantView { crds, admissions, policy, audience, families, most_nodes }
    }

    /// The load balancers that are about to be rendered whole.
    pub fn pending_balancers(&self) -> impl Iterator<Item = &Key> {
        let pending = self.pending.range(Work::Resources(Key::default())..);
        pending.map_while(|work| if let Work::Resources(balancer) = work { Some(balancer) } else { None })
    }

    /// Renders the listeners again that have servers in this version of a load balancer.
    pub(super) fn wake_servers(&mut self, key: &Key, spec: &LoadBalancer) {
        let listeners = spec.listeners.iter().filter(|listener| !listener.servers.is_empty());
        self.pending.extend(listeners.map(|listener| Work::Servers(key.clone(), listener.key().number)));
    }
}

/// Queues and does the work of [`Serving`].
pub struct ServeStage<'a> {
    pub settings: &'a Settings,
    pub crds: &'a CrdCache,
    pub cluster: &'a ClusterCache,
    pub allocations: &'a Allocations,
    pub admissions: &'a Admissions,
    pub serving: &'a mut Serving,
    /// Where the stage announces what it has changed.
    pub changes: &'a mut Vec<Change<'static>>,
}

impl ServeStage<'_> {
    /// Queues the work that `change` calls for.
    pub fn wake(&mut self, change: &Change) {
        let (crds, cluster, pending) = (self.crds, self.cluster, &mut self.serving.pending);
        match change {
            Change::Balancer(balancer @ Update { key, old, .. }) if balancer.changes_serving() => {
                pending.insert(Work::Resources(key.clone()));
                old.iter().for_each(|old| self.serving.wake_servers(key, &old.spec));
            }
            Change::BalancerQuota(key) => pending.extend([Work::Resources(key.clone())]),
            Change::Claims(claims) if claims.page.space != Space::Addresses => {
                pending.extend(claims.changed.iter().map(|(_, owner)| Work::Resources(owner.clone())));
            }
            Change::Route(route @ Update { key, .. }) => {
                pending.insert(Work::Route(key.clone()));
                let listed = |route: &RouteRecord| route.status.rsa_key_exchange.clone();
                if route.old.map(|it| listed(it)).unwrap_or_default()
                    != route.new.map(|it| listed(it)).unwrap_or_default()
                {
                    pending.extend(self.serving.routing.sends_to.targets(key).cloned().map(Work::Destination));
                }
            }
            Change::RouteQuota(key) => pending.extend([Work::Route(key.clone())]),
            Change::Tls(Update { key, .. }) => pending.extend([Work::Secret(key.clone())]),
            Change::PodSet(set) => pending.extend(self.serving.pod_sets.sources(&set.key).cloned()),
            // A PodSet without pods is believed only while its agent is connected.
            Change::Tenant(tenant) if tenant.changes(|tenant| tenant.synced_cluster()) => {
                tenant.new.iter().for_each(|tenant| self.wake_pod_users(tenant.wanted_namespace().into()));
            }
            Change::Export(export) => {
                let Some(exporter) = crds.owner_of(&export.key.namespace) else { return };
                for name in export.names() {
                    pending.extend(self.serving.imports.sources(&(exporter.clone(), name)).cloned());
                }
            }
            Change::Policy { namespace, tenants, .. } => {
                pending.insert(Work::SharedResources(namespace.clone()));
                pending.extend(crds.balancers.keys_in(namespace).map(Work::Resources));
                pending.extend(crds.routes.keys_in(namespace).map(Work::Route));
                pending.extend(crds.tls.keys_in(namespace).map(Work::Secret));
                self.wake_endpoints(namespace);
                tenants.iter().for_each(|tenant| self.wake_importers(tenant));
            }
            Change::AdmittedNodes(namespace) => pending.extend([Work::Nodes(namespace.clone())]),
            Change::EndpointLimits { namespace, .. } => self.wake_endpoints(namespace),
            // A Proxy's settings decide how clients appear and whether an import is admitted. These are their defaults.
            Change::Config(config) if config.changes(|config| &config.spec) => {
                let all = config.changes(|config| config.spec.proxy.as_ref().map(clients::settings_of));
                let concerned = crds.balancers.iter().filter(|(_, it)| all || it.spec.audience() == Audience::Importer);
                pending.extend(concerned.map(|(key, _)| Work::Resources(key.clone())));
            }
            Change::Proxy(proxy) => {
                self.serving.proxies.review_budget(&proxy.key);
                if proxy.changes(|proxy| &proxy.spec) {
                    self.wake_carried(&proxy.key, proxy.changes(|proxy| clients::settings_of(&proxy.spec)));
                    self.serving.proxies.check_identity(crds, &proxy.key);
                }
            }
            Change::Secret(secret) if secret.changes(|secret| &secret.data) => self.wake_relayed(&secret.key),
            Change::SecretsIn(namespace) => self.serving.proxies.check_identities(crds, namespace),
            Change::Service(service) => {
                let has_one_front = |proxy: &&Key| cluster.services.index.fronts_by_proxy.get(proxy).nth(1).is_none();
                let behind = service.versions().filter_map(|it| Some(&it.front.as_ref()?.proxy)).filter(has_one_front);
                let bridged = service.versions().filter_map(|it| it.applied.proxy.as_ref());
                pending.extend(bridged.chain(behind).cloned().map(Work::Bridge));
                // A load balancer's front Service decides whether it gets the internal address that it asks for, how its
                // clients appear, and which address its PROXY headers name.
                let (signs, addresses) =
                    (service.changes(|it| clients::signs_of(it)), service.changes(|it| it.public_addresses()));
                let is_concerned = |it: &BalancerRecord| {
                    signs
                        || (addresses && it.spec.sends_proxy_headers())
                        || exposure::internal_keys(it).next().is_some()
                };
                let members = crds.members(&service.key);
                let concerned = members.filter(|key| crds.balancers.get(key).is_some_and(|it| is_concerned(it)));
                pending.extend(concerned.map(Work::Resources));
            }
            Change::Slice(slice) => {
                let services = slice.versions().filter_map(|slice| cluster.services.get(&slice.service));
                pending.extend(services.filter_map(|service| service.applied.proxy.clone()).map(Work::Bridge));
            }
            Change::Pod(pod) => pending.extend(pod.versions().filter_map(|pod| pod.proxy.clone()).map(Work::Bridge)),
            _ => {}
        }
    }

    /// Renders again what sends to a namespace's nodes, or admits them as clients.
    fn wake_endpoints(&mut self, namespace: &Arc<str>) {
        let users = self.users_of_nodes(namespace);
        self.serving.pending.extend(users);
    }

    /// Renders again what uses any PodSet of a namespace.
    fn wake_pod_users(&mut self, namespace: Arc<str>) {
        let links = self.serving.pod_sets.sources_from(Key::new(namespace.clone(), ""));
        self.serving.pending.extend(links.take_while(|(set, _)| set.namespace == namespace).map(|(_, it)| it.clone()));
    }

    /// Renders again what refers to any export of a tenant.
    fn wake_importers(&mut self, exporter: &Arc<str>) {
        let importers = Vec::from_iter(self.serving.importers(exporter).cloned());
        self.serving.pending.extend(importers);
    }

    /// Renders again the imports and the exports to the hub that a Proxy carries or should carry, or `all` that it does.
    fn wake_carried(&mut self, proxy: &Key, all: bool) {
        let (crds, users) = (self.crds, self.admissions.users_of(self.cluster, proxy));
        let bound_for = users.into_iter().flat_map(|namespace| crds.balancers.in_namespace(namespace));
        let claims = self.allocations.ports(proxy).into_iter().flat_map(|ports| ports.held_in(0..=u16::MAX.into()));
        let carried = claims.filter_map(|(_, claim)| Some((&claim.owner, crds.balancers.get(&claim.owner)?)));
        let concerned =
            bound_for.chain(carried).filter(|(_, record)| all || record.spec.audience() != Audience::Public);
        self.serving.pending.extend(concerned.map(|(key, _)| Work::Resources(key.clone())));
    }

    /// Renders again the load balancers behind the relay whose Envoys show the certificate in this Secret.
    fn wake_relayed(&mut self, secret: &Key) {
        let is_its = |proxy: &Key| proxy.namespace == secret.namespace && workload_key(proxy) == *secret;
        let ports = self.allocations.all_ports().filter(|(proxy, _)| is_its(proxy));
        let owners = ports.flat_map(|(_, ports)| ports.held_in(0..=u16::MAX.into())).map(|(_, claim)| &claim.owner);
        let relayed = owners.filter(|key| self.crds.balancers.get(key).is_some_and(|it| it.spec.through_relay));
        self.serving.pending.extend(relayed.cloned().map(Work::Listeners));
    }

    /// Does the first piece of work, and says whether there was one.
    pub fn step(&mut self) -> bool {
        let Some(work) = self.serving.pending.pop_first() else { return false };
        let _span = work.span(self.crds).entered();
        match work {
            Work::Bridge(proxy) => self.bridge(proxy),
            Work::SharedResources(namespace) => self.shared_resources(&namespace),
            Work::Route(key) => self.route(&key),
            Work::Secret(key) => self.secret(&key),
            Work::Resources(balancer) => self.resources(&balancer),
            Work::Nodes(namespace) => self.nodes(&namespace),
            Work::Listeners(balancer) => self.listeners(&balancer),
            Work::Servers(balancer, port) => self.servers(&balancer, port),
            Work::Destination(key) => self.destination(&key),
            Work::Drained(namespace, proxy, departure) => self.drained(&namespace, &proxy, departure),
            Work::Arrival(namespace, proxy) => self.arrival(namespace, proxy),
            Work::Count(proxy) => self.count(proxy),
        }
        true
    }
}
