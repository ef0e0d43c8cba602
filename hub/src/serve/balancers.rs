//! Keeps each Proxy's Envoy resources equal to stored state: a load balancer is served by every Proxy in which it holds
//! listener ports, if policy admits it.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use fairlead_envoy::{Batch, Budget, EndpointLimits, Resource, XdsCache, resolved};
use fairlead_proto::{Audience, Listener, SourceRanges};
use fairlead_runtime::Key;
use ipnet::IpNet;

use super::group::Group;
use crate::admit::audience;
use crate::admit::policy::Policy;
use crate::cache::{BalancerRecord, Records};
use crate::index::Index;
use crate::resolve::{Resolved, TenantView};
pub use crate::serve::budgets::Count;
use crate::settings::Settings;
use crate::task::Derive;
use crate::world::derive::Deriver;
use crate::world::{World, XdsCaches};

/// Where each load balancer is served.
#[derive(Debug, Default)]
pub struct Serving {
    /// The resources and streams of each Proxy.
    pub xds_caches: XdsCaches,
    /// The fleets that have changed since `send`. Their Envoys must not see half of a change.
    pub held: HashMap<Key, Batch>,
    /// What the resources of each Proxy demand.
    pub budgets: HashMap<Key, Budget>,
    /// The tenants whose endpoints do not all fit in each Proxy.
    pub endpoint_limits: HashMap<Key, BTreeMap<Arc<str>, EndpointLimits>>,
    /// The NodeSets whose health port has never answered, although their agent is connected.
    pub silent_health_ports: BTreeSet<Key>,
    /// The Proxies that serve each load balancer.
    pub placed: Index<Key, Key>,
    /// The load balancers that each Proxy serves.
    pub carried: Index<(Key, Arc<str>), Arc<str>>,
    /// The namespaces whose destinations and Secrets each Proxy holds.
    pub hosted: Index<Key, Arc<str>>,
    /// The load balancers with a backend that has no endpoint.
    pub obstructed: BTreeSet<Key>,
    /// The Proxies whose fleets have marks.
    pub marked: BTreeSet<Key>,
    /// The id in each Proxy's credentials, as last seen.
    pub identities: BTreeMap<Key, String>,
}

impl Serving {
    /// A Proxy's fleet, whose streams wait until the next `send`.
    pub fn hold(&mut self, proxy: &Key) -> Arc<XdsCache> {
        let xds_cache = self.xds_caches.entry(proxy.clone()).or_default().clone();
        self.held.entry(proxy.clone()).or_insert_with(|| xds_cache.batch());
        xds_cache
    }

    /// Replaces a group of a Proxy's resources, which its Envoys get after the next `send`.
    pub fn set(&mut self, proxy: &Key, group: &Group, resources: Vec<Resource>) {
        let group = group.to_string();
        self.budgets.entry(proxy.clone()).or_default().note(&group, &resources);
        self.hold(proxy).set(&group, resources);
    }

    /// Replaces the tenants that a Proxy's Envoys report once they serve all that was set before.
    pub fn mark(&mut self, proxy: &Key, tenants: BTreeSet<String>) {
        self.marked.remove(proxy);
        self.marked.extend((!tenants.is_empty()).then(|| proxy.clone()));
        self.hold(proxy).set_marks(tenants);
    }

    /// Ends the streams of the Proxies in `namespace` whose credentials were deleted or replaced.
    pub fn check_identities(&mut self, records: &Records, namespace: &str) {
        let served = self.xds_caches.iter().filter(|xds_cache| *xds_cache.key().namespace == *namespace);
        let served = served.map(|xds_cache| xds_cache.key().clone());
        let known = self.identities.range(Key::new(namespace, "")..).map(|(proxy, _)| proxy);
        let known = known.take_while(|proxy| *proxy.namespace == *namespace);
        let stored = records.proxies.in_namespace(namespace).map(|(proxy, _)| proxy);
        for proxy in served.chain(known.chain(stored).cloned()).collect::<BTreeSet<_>>() {
            self.check_identity(records, &proxy);
        }
    }

    /// The same, for one Proxy. A fleet that has no credentials and serves nobody is dropped.
    pub fn check_identity(&mut self, records: &Records, proxy: &Key) {
        let new = crate::credentials::envoy_id(records, proxy);
        if self.identities.remove(proxy).is_some_and(|old| Some(&old) != new.as_ref()) {
            self.xds_caches.get(proxy).iter().for_each(|xds_cache| xds_cache.close());
        }
        match new {
            Some(id) => drop(self.identities.insert(proxy.clone(), id)),
            None if self.carries(proxy) || self.hosted.has(proxy) || self.marked.contains(proxy) => {}
            None => {
                self.budgets.remove(proxy);
                self.xds_caches.remove(proxy).iter().for_each(|(_, xds_cache)| xds_cache.close());
            }
        }
    }

    fn carries(&self, proxy: &Key) -> bool {
        let first = self.carried.pairs_from((proxy.clone(), Arc::default())).next();
        first.is_some_and(|((carrier, _), _)| carrier == proxy)
    }
}

impl World {
    /// The state as a tenant's objects for one audience may use it.
    pub fn tenant_view<'a>(
        &'a self,
        settings: &Settings,
        records: &'a Records,
        policy: &'a Policy,
        audience: Audience,
    ) -> TenantView<'a> {
        let (families, most_nodes) = (settings.families(), self.serving.endpoint_limits(&policy.tenant).nodes);
        TenantView { records, world: self, policy, audience, families, most_nodes }
    }
}

impl Deriver<'_> {
    /// Lets the Envoys have all that was set.
    pub fn send(&mut self) {
        for proxy in self.world.serving.held.keys().cloned().collect::<Vec<_>>() {
            self.limit(&proxy);
        }
        for proxy in std::mem::take(&mut self.world.serving.held).into_keys() {
            self.world.serving.check_identity(self.records, &proxy);
        }
    }

    pub fn view<'a>(&'a self, policy: &'a Policy, audience: Audience) -> TenantView<'a> {
        self.world.tenant_view(self.settings, self.records, policy, audience)
    }

    /// Calls `render` with a tenant in the resolved form.
    pub fn with_tenant<T>(&self, policy: &Policy, render: impl FnOnce(resolved::Tenant) -> T) -> T {
        render(resolved::Tenant {
            name: &policy.tenant,
            families: &self.settings.families(),
            connection_limit: policy.limits().connections,
            allowed_domains: policy.allowed_domains(),
            health_checks: !self.world.serving.endpoint_limits(&policy.tenant).unchecked,
            secrets: &|name| self.world.routing.secrets.get(&Key::new(policy.namespace.clone(), name)).copied(),
        })
    }

    /// A load balancer and its policy, if that lets it be served.
    fn admitted(&self, key: &Key) -> Option<(&BalancerRecord, &Policy)> {
        let policy = self.world.policies.get(&key.namespace).filter(|policy| !policy.applied.suspended)?;
        Some((self.records.balancers.get(key).filter(|_| self.world.refusal(self.records, key).is_none())?, policy))
    }

    /// Renders some `listeners` of a load balancer, each with its backends, for each Proxy that should serve it.
    pub fn render(
        &self,
        key: &Key,
        listeners: &[(&Listener, Vec<Resolved>)],
        render: impl Fn(&resolved::LoadBalancer, &resolved::Listener) -> Vec<Resource>,
    ) -> Vec<(Key, Vec<Resource>)> {
        let Some((record, policy)) = self.admitted(key) else { return Vec::new() };
        let (spec, at_front) = (&record.spec, record.status.source_ranges_at_front);
        let importers = (spec.audience() == Audience::Importer).then(|| self.egress(key, record, policy));
        // An import's ranges are the hub's, not its spec's.
        let stored = if importers.is_none() { &record.status.admitted_ranges[..] } else { &[] };
        let former_ranges = fairlead_envoy::former_ranges(spec.source_ranges.as_ref(), stored);
        // Only Envoy keeps others from an import.
        let open = |proxy| importers.is_some() && (at_front || audience::hides_clients(self.records, policy, proxy));
        let in_proxy = |tenant: resolved::Tenant, proxy: &Key| {
            let (ports, sockets) = (self.allocations.bound_ports(proxy, key), self.allocations.sockets(proxy, key));
            let balancer = resolved::LoadBalancer {
                tenant,
                name: &key.name,
                origin: spec.origin.as_ref()?,
                has_affinity: spec.affinity_seconds > 0,
                source_ranges: importers.as_ref().or(spec.source_ranges.as_ref()),
                enforce_source_ranges: !at_front || !sockets.is_empty(),
                former_ranges: &former_ranges,
                ranges_are_transient: importers.is_some()
                    && policy.applied.policy.egress_cidrs.iter().all(Vec::is_empty),
                uses_gate: self.uses_gate(proxy, &policy.tenant),
            };
            let bound = listeners.iter().filter_map(|(spec, backends)| {
                let (listener_port, addresses) =
                    (*ports.get(&spec.key())?, sockets.get(&spec.key()).map(Vec::as_slice));
                Some(resolved::Listener { spec, listener_port, addresses, backends: Resolved::for_renderer(backends) })
            });
            Some(bound.flat_map(|listener| render(&balancer, &listener)).collect())
        };
        let proxies = self.allocations.proxies_of(key).filter(|proxy| !open(proxy));
        self.with_tenant(policy, |tenant| {
            proxies.map(|proxy| (proxy.clone(), in_proxy(tenant, proxy).unwrap_or_default())).collect()
        })
    }

    /// Where the connections of the cluster that sent a load balancer come from. With no node, that is nowhere.
    fn egress(&self, key: &Key, record: &BalancerRecord, policy: &Policy) -> SourceRanges {
        let stated = policy.applied.policy.egress_cidrs.clone().filter(|cidrs| !cidrs.is_empty());
        let nodes = self.world.nodes_of(key, &record.provenance.cluster).into_iter().flat_map(|n| &n.addresses);
        SourceRanges { cidrs: stated.unwrap_or_else(|| nodes.map(|ip| IpNet::from(*ip).to_string()).collect()) }
    }

    pub fn resources(&mut self, key: &Key) {
        self.out.derive.insert(Derive::Listeners(key.clone()));
        if let Some(record) = self.records.balancers.get(key) {
            self.out.servers_of(key, &record.spec);
        }
        self.note_progress(key);
    }

    pub fn listeners(&mut self, key: &Key) {
        let (mut listeners, mut imports) = (Vec::new(), BTreeSet::new());
        if let Some((record, policy)) = self.admitted(key) {
            let view = self.view(policy, record.spec.audience());
            let resolver = view.resolver(&record.provenance.cluster);
            let plain = record.spec.listeners.iter().filter(|listener| listener.servers.is_empty());
            listeners.extend(plain.map(|listener| (listener, resolver.listener(&key.name, listener))));
            imports = view.imports(listeners.iter().flat_map(|(_, backends)| backends));
        }
        let (group, rendered) =
            (Group::Listeners(key.clone()), self.render(key, &listeners, fairlead_envoy::render_listener));
        // A load balancer's status speaks of its backends only while one of them has no endpoint.
        let is_obstructed = listeners.iter().flat_map(|(_, backends)| backends).any(|it| it.obstacle.is_some());
        if self.world.serving.obstructed.remove(key) || is_obstructed {
            self.world.serving.obstructed.extend(is_obstructed.then(|| key.clone()));
            self.out.front_of(self.records, key);
        }
        self.note_imports(Derive::Listeners(key.clone()), imports);
        let left = self.world.serving.placed.get(key).filter(|proxy| rendered.iter().all(|(kept, _)| kept != *proxy));
        let left: Vec<Key> = left.cloned().collect();
        for (proxy, resources) in rendered {
            self.place(key, &proxy, true);
            self.changing_gate(key, &proxy, |deriver| deriver.world.serving.set(&proxy, &group, resources));
        }
        for proxy in left {
            self.changing_gate(key, &proxy, |deriver| deriver.world.serving.set(&proxy, &group, Vec::new()));
            self.place(key, &proxy, false);
        }
    }

    /// Notes whether `proxy` serves a load balancer. What a tenant shares comes with its first, and goes with its last.
    fn place(&mut self, key: &Key, proxy: &Key, present: bool) {
        let (serving, place) = (&mut self.world.serving, (proxy.clone(), key.namespace.clone()));
        let before = serving.carried.has(&place);
        serving.placed.set(key, proxy, present);
        serving.carried.set(&place, &key.name, present);
        if serving.carried.has(&place) != before {
            self.share(&key.namespace, proxy);
        }
    }

    pub fn shared_resources(&mut self, namespace: &Arc<str>) {
        let places = self.world.serving.placed.pairs_from(Key::new(namespace.clone(), ""));
        let places = places.take_while(|(balancer, _)| balancer.namespace == *namespace);
        let proxies = places.map(|(_, proxy)| proxy).chain(self.world.retention.of(namespace));
        for proxy in proxies.cloned().collect::<BTreeSet<_>>() {
            self.share(namespace, &proxy);
        }
    }

    pub fn share(&mut self, namespace: &Arc<str>, proxy: &Key) {
        let serving = &mut self.world.serving;
        let hosted = self.world.retention.of(namespace).any(|host| host == proxy);
        let needed = hosted || serving.carried.has(&(proxy.clone(), namespace.clone()));
        let policy = self.world.policies.get(namespace).filter(|_| needed);
        let resources = policy.map(|policy| fairlead_envoy::render_tenant(&policy.tenant, policy.limits().connections));
        serving.set(proxy, &Group::Tenant(namespace.to_string()), resources.unwrap_or_default());
    }
}
