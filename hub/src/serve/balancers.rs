//! Keeps each Proxy's Envoy resources equal to stored state: a load balancer is served by every Proxy in which it holds
//! listener ports, if policy admits it.

use std::collections::BTreeSet;
use std::sync::Arc;

use fairlead_envoy::{Resource, resolved};
use fairlead_pki::authority::{BUNDLE, CERTIFICATE, PRIVATE_KEY};
use fairlead_proto::{Audience, Listener, Protocol, SourceRanges};
use fairlead_runtime::Key;
use ipnet::IpNet;

use super::group::Group;
use super::nodes;
use crate::admit::audience;
use crate::admit::clients::{Approach, Clients};
use crate::admit::policy::Policy;
use crate::cache::workloads::workload_key;
use crate::cache::{BalancerRecord, front_key};
use crate::changes::Change;
use crate::resolve::{Resolved, TenantView};
use crate::serve::{ServeStage, Work};

impl ServeStage<'_> {
    /// Lets the Envoys have all that was set.
    pub fn send(&mut self) {
        for proxy in self.serving.proxies.held.keys().cloned().collect::<Vec<_>>() {
            self.limit(&proxy);
        }
        for proxy in std::mem::take(&mut self.serving.proxies.held).into_keys() {
            self.serving.proxies.check_identity(self.crds, &proxy);
        }
    }

    pub fn view<'a>(&'a self, policy: &'a Policy, audience: Audience) -> TenantView<'a> {
        self.serving.tenant_view(self.settings, self.crds, self.admissions, policy, audience)
    }

    /// Calls `render` with a tenant in the resolved form.
    pub fn with_tenant<T>(&self, policy: &Policy, render: impl FnOnce(resolved::Tenant) -> T) -> T {
        render(resolved::Tenant {
            name: &policy.tenant,
            families: &self.settings.families(),
            connection_limit: policy.limits().connections,
            allowed_domains: policy.allowed_domains(),
            health_checks: !self.serving.proxies.endpoint_limits(&policy.tenant).unchecked,
            secrets: &|name| self.serving.routing.secrets.get(&Key::new(policy.namespace.clone(), name)).copied(),
        })
    }

    /// A load balancer and its policy, if that lets it be served.
    pub(super) fn admitted(&self, key: &Key) -> Option<(&BalancerRecord, &Policy)> {
        let policy = self.admissions.policies.get(&key.namespace).filter(|policy| !policy.applied.suspended)?;
        Some((
            self.crds.balancers.get(key).filter(|_| self.admissions.refusal(self.crds, self.cluster, key).is_none())?,
            policy,
        ))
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
        let importers = audience::admits_by_address(spec).then(|| self.egress(key, record, policy));
        // An import's ranges are the hub's, not its spec's.
        let stored = if spec.audience() != Audience::Importer { &record.status.admitted_ranges[..] } else { &[] };
        let former_ranges = fairlead_envoy::former_ranges(spec.source_ranges.as_ref(), stored);
        // Only Envoy keeps others from an import.
        let open = |proxy| importers.is_some() && (at_front || audience::hides_clients(self.crds, policy, proxy));
        let front = self.cluster.services.get(&front_key(key, spec));
        let public_addresses = front.map(|service| service.public_addresses()).unwrap_or_default();
        let in_proxy = |tenant: resolved::Tenant, proxy: &Key| {
            let (ports, sockets) = (self.allocations.bound_ports(proxy, key), self.allocations.sockets(proxy, key));
            let balancer = resolved::LoadBalancer {
                tenant,
                name: &key.name,
                origin: spec.origin.as_ref()?,
                has_affinity: spec.affinity_seconds > 0,
                source_ranges: importers.as_ref().or(spec.source_ranges.as_ref()),
                trusted_proxies: spec.trusted_proxies.as_ref().filter(|_| importers.is_none()),
                public_addresses: &public_addresses,
                former_ranges: &former_ranges,
                ranges_are_transient: importers.is_some()
                    && policy.applied.policy.egress_cidrs.iter().all(Vec::is_empty),
                through_relay: spec.through_relay,
                uses_gate: self.uses_gate(proxy, &policy.tenant),
            };
            let approach = Approach::new(self.crds, self.cluster, key, spec, proxy);
            let [tcp, udp] =
                [Protocol::Tcp, Protocol::Udp].map(|it| approach.clients(it, at_front && sockets.is_empty()));
            let bound = listeners.iter().filter_map(|(spec, backends)| {
                let (listener_port, addresses) =
                    (*ports.get(&spec.key())?, sockets.get(&spec.key()).map(Vec::as_slice));
                let client_address = for_renderer(if spec.protocol() == Protocol::Tcp { &tcp } else { &udp });
                Some(resolved::Listener {
                    spec,
                    listener_port,
                    addresses,
                    client_address,
                    backends: Resolved::for_renderer(backends),
                })
            });
            let credentials = spec.through_relay.then(|| self.credentials(proxy)).flatten().unwrap_or_default();
            Some(bound.flat_map(|listener| render(&balancer, &listener)).chain(credentials).collect())
        };
        let proxies = self.allocations.proxies_of(key).filter(|proxy| !open(proxy));
        self.with_tenant(policy, |tenant| {
            proxies.map(|proxy| (proxy.clone(), in_proxy(tenant, proxy).unwrap_or_default())).collect()
        })
    }

    /// A Proxy's own certificate, for its listeners behind the relay. Envoys outside Kubernetes have their files in
    /// folders that the hub does not know, so a listener cannot name those.
    fn credentials(&self, proxy: &Key) -> Option<Vec<Resource>> {
        let secret = self.crds.secrets.get(&workload_key(proxy))?;
        Some(fairlead_envoy::render_credentials(
            secret.text(CERTIFICATE)?,
            secret.text(PRIVATE_KEY)?,
            secret.text(BUNDLE)?,
        ))
    }

    /// Where the connections of the cluster that sent a load balancer come from. With no node, that is nowhere.
    fn egress(&self, key: &Key, record: &BalancerRecord, policy: &Policy) -> SourceRanges {
        let stated = policy.applied.policy.egress_cidrs.clone().filter(|cidrs| !cidrs.is_empty());
        let nodes = self.admissions.nodes_of(key, &record.provenance.cluster).into_iter().flat_map(|n| &n.addresses);
        SourceRanges { cidrs: stated.unwrap_or_else(|| nodes.map(|ip| IpNet::from(*ip).to_string()).collect()) }
    }

    pub fn resources(&mut self, key: &Key) {
        self.serving.pending.insert(Work::Listeners(key.clone()));
        if let Some(record) = self.crds.balancers.get(key) {
            self.serving.wake_servers(key, &record.spec);
        }
        self.note_progress(key);
    }

    pub fn listeners(&mut self, key: &Key) {
        let (mut listeners, mut imports, mut pod_sets, mut lacks_clients) =
            (Vec::new(), BTreeSet::new(), BTreeSet::new(), false);
        let mut digest = None;
        if let Some((record, policy)) = self.admitted(key) {
            let view = self.view(policy, record.spec.audience());
            listeners = view.plain_listeners(key, record);
            let backends = || listeners.iter().flat_map(|(_, backends)| backends);
            (imports, pod_sets) = (view.imports(backends()), view.pod_sets(backends()));
            // An import depends on the nodes for its clients too.
            digest = nodes::digest(backends()).filter(|_| record.spec.audience() != Audience::Importer);
            lacks_clients = audience::lacks_clients(self.admissions, policy, key, record).is_some();
        }
        let (group, rendered) =
            (Group::Listeners(key.clone()), self.render(key, &listeners, fairlead_envoy::render_listener));
        // A load balancer's status speaks of its backends only while traffic cannot reach one of them.
        let is_obstructed =
            lacks_clients || listeners.iter().flat_map(|(_, backends)| backends).any(|it| it.obstacle.is_some());
        if self.serving.proxies.obstructed.remove(key) || is_obstructed {
            self.serving.proxies.obstructed.extend(is_obstructed.then(|| key.clone()));
            self.changes.push(Change::BalancerServed(key.clone()));
        }
        self.serving.backends.set(Work::Listeners(key.clone()), digest);
        self.note_imports(Work::Listeners(key.clone()), imports);
        self.serving.pod_sets.replace(&Work::Listeners(key.clone()), pod_sets);
        let left = self.serving.proxies.placed.get(key).filter(|proxy| rendered.iter().all(|(kept, _)| kept != *proxy));
        let left: Vec<Key> = left.cloned().collect();
        for (proxy, resources) in rendered {
            self.place(key, &proxy, true);
            self.changing_gate(key, &proxy, |stage| stage.serving.proxies.set(&proxy, &group, resources));
        }
        for proxy in left {
            self.changing_gate(key, &proxy, |stage| stage.serving.proxies.set(&proxy, &group, Vec::new()));
            self.place(key, &proxy, false);
        }
    }

    /// Notes whether `proxy` serves a load balancer. A tenant's shared resources stay from its first to its last.
    fn place(&mut self, key: &Key, proxy: &Key, present: bool) {
        let (serving, place) = (&mut self.serving.proxies, (proxy.clone(), key.namespace.clone()));
        let before = serving.carried.has(&place);
        serving.placed.set(key, proxy, present);
        serving.carried.set(&place, &key.name, present);
        if serving.carried.has(&place) != before {
            self.set_shared_resources(&key.namespace, proxy);
        }
    }

    pub fn shared_resources(&mut self, namespace: &Arc<str>) {
        let places = self.serving.proxies.placed.pairs_from(Key::new(namespace.clone(), ""));
        let places = places.take_while(|(balancer, _)| balancer.namespace == *namespace);
        let proxies = places.map(|(_, proxy)| proxy).chain(self.serving.retention.of(namespace));
        for proxy in proxies.cloned().collect::<BTreeSet<_>>() {
            self.set_shared_resources(namespace, &proxy);
        }
    }

    pub fn set_shared_resources(&mut self, namespace: &Arc<str>, proxy: &Key) {
        let serving = &mut self.serving.proxies;
        let hosted = self.serving.retention.of(namespace).any(|host| host == proxy);
        let needed = hosted || serving.carried.has(&(proxy.clone(), namespace.clone()));
        let policy = self.admissions.policies.get(namespace).filter(|_| needed);
        let resources = policy.map(|policy| fairlead_envoy::render_tenant(&policy.tenant, policy.limits().connections));
        serving.set(proxy, &Group::Tenant(namespace.to_string()), resources.unwrap_or_default());
    }
}

fn for_renderer(clients: &Clients) -> resolved::ClientAddress<'_> {
    match clients {
        Clients::Direct => resolved::ClientAddress::Direct,
        Clients::ProxyProtocol(balancers) => resolved::ClientAddress::ProxyProtocol { balancers },
        Clients::Hidden { ranges_at_front, .. } => {
            resolved::ClientAddress::Hidden { ranges_at_front: *ranges_at_front }
        }
    }
}
