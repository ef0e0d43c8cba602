//! Keeps each Proxy's Envoy resources equal to stored state: a load balancer is served by every Proxy in which it holds
//! listener ports, if policy admits it.

use std::collections::{BTreeSet, HashMap};
use std::sync::{Arc, LazyLock};

use fairlead_api::{BalancerRecord, Records};
use fairlead_envoy::{Balancer, Batch, Fleet, Nodes, Resource, Tenancy};
use fairlead_proto::{Audience, Family, SourceRanges};
use fairlead_runtime::Key;
use ipnet::IpNet;

use super::Fleets;
use super::derive::Deriver;
use super::group::Group;
use super::policy::Policy;
use super::sharing::View;
use crate::admission::audience;
use crate::index::Index;
use crate::task::Derive;

/// Where each load balancer is served.
#[derive(Default)]
pub struct Serving {
    /// The resources and streams of each Proxy.
    pub fleets: Fleets,
    /// The fleets that have changed since `send`. Their Envoys must not see half of a change.
    held: HashMap<Key, Batch>,
    /// The Proxies that serve each load balancer.
    placed: Index<Key, Key>,
    /// The load balancers of a namespace that a Proxy serves.
    carried: Index<(Arc<str>, Key), Arc<str>>,
    /// The id in each Proxy's credentials, as last seen.
    identities: HashMap<Key, String>,
}

impl Serving {
    pub(super) fn fleet(&self, proxy: &Key) -> Arc<Fleet> {
        self.fleets.entry(proxy.clone()).or_default().clone()
    }

    /// Replaces a group of a Proxy's resources, which its Envoys get after the next `send`.
    pub(super) fn set(&mut self, proxy: &Key, group: &Group, resources: Vec<Resource>) {
        let fleet = self.fleet(proxy);
        self.held.entry(proxy.clone()).or_insert_with(|| fleet.batch());
        fleet.set(&group.to_string(), resources);
    }

    pub(super) fn send(&mut self) {
        self.held.clear();
    }

    /// Ends the streams of the Proxies in `namespace` whose credentials were deleted or replaced.
    pub fn check_identities(&mut self, records: &Records, namespace: &str) {
        let proxies = self.fleets.iter().map(|fleet| fleet.key().clone());
        let proxies = proxies.chain(records.proxies.in_namespace(namespace).map(|(proxy, _)| proxy.clone()));
        for proxy in proxies.filter(|proxy| *proxy.namespace == *namespace).collect::<BTreeSet<_>>() {
            let new = fairlead_access::envoy_id(records, &proxy);
            if self.identities.remove(&proxy).is_some_and(|old| Some(&old) != new.as_ref()) {
                self.fleet(&proxy).close();
            }
            match new {
                Some(id) => drop(self.identities.insert(proxy, id)),
                None if !self.carried.keys().any(|(_, carrier)| *carrier == proxy) => {
                    if let Some((_, fleet)) = self.fleets.remove(&proxy) {
                        fleet.close();
                    }
                }
                None => {}
            }
        }
    }
}

impl<'a> View<'a> {
    /// The tenant as the renderer sees it, for what `cluster` sent.
    pub(super) fn tenancy(&'a self, cluster: &str, families: &'a [Family]) -> Tenancy<'a> {
        static NO_NODES: LazyLock<Nodes> = LazyLock::new(Nodes::default);
        let admitted = self.world.nodes_of(&Key::new(self.policy.namespace.clone(), ""), cluster);
        Tenancy {
            tenant: &self.policy.tenant,
            nodes: admitted.map_or(&NO_NODES, |admitted| &admitted.nodes),
            subset_size: self.policy.node_subset(),
            families,
            connection_limit: self.policy.limits().connections,
            allowed_domains: self.policy.allowed_domains(),
            directory: self,
        }
    }
}

impl Deriver<'_> {
    pub(super) fn view<'a>(&'a self, policy: &'a Policy, audience: Audience) -> View<'a> {
        View { records: self.records, world: self.world, policy, audience }
    }

    /// A load balancer and its policy, if that lets it be served.
    fn admitted(&self, key: &Key) -> Option<(&BalancerRecord, &Policy)> {
        let policy = self.world.policies.get(&key.namespace).filter(|policy| !policy.applied.suspended)?;
        Some((self.records.balancers.get(key).filter(|_| self.world.refusal(self.records, key).is_none())?, policy))
    }

    /// Renders some part of a load balancer for each Proxy that should serve it.
    pub(super) fn render(&self, key: &Key, part: impl Fn(&Balancer) -> Vec<Resource>) -> Vec<(Key, Vec<Resource>)> {
        let Some((record, policy)) = self.admitted(key) else { return Vec::new() };
        let (view, families) = (self.view(policy, record.spec.audience()), self.settings.families());
        let importers = (view.audience == Audience::Importer).then(|| self.egress(key, record, policy));
        let at_front = record.status.source_ranges_at_front;
        // Only Envoy keeps others from an import.
        let open = |proxy| importers.is_some() && (at_front || audience::hides_clients(self.records, policy, proxy));
        let render = |proxy: &Key| {
            let balancer = Balancer {
                tenancy: view.tenancy(&record.provenance.cluster, &families),
                name: &key.name,
                spec: &record.spec,
                listener_ports: &self.ledgers.listener_ports(proxy, key),
                source_ranges: importers.as_ref().or(record.spec.source_ranges.as_ref()),
                enforce_source_ranges: !at_front,
            };
            (proxy.clone(), part(&balancer))
        };
        self.ledgers.proxies_of(key).filter(|proxy| !open(proxy)).map(render).collect()
    }

    /// Where the connections of the cluster that sent a load balancer come from. With no node, that is nowhere.
    fn egress(&self, key: &Key, record: &BalancerRecord, policy: &Policy) -> SourceRanges {
        let stated = policy.applied.policy.egress_cidrs.clone().filter(|cidrs| !cidrs.is_empty());
        let nodes = self.world.nodes_of(key, &record.provenance.cluster).into_iter().flat_map(|n| &n.addresses);
        SourceRanges { cidrs: stated.unwrap_or_else(|| nodes.map(|ip| IpNet::from(*ip).to_string()).collect()) }
    }

    pub(super) fn resources(&mut self, key: &Key) {
        self.out.derive.insert(Derive::Listeners(key.clone()));
        if let Some(record) = self.records.balancers.get(key) {
            self.out.servers_of(key, &record.spec);
        }
        self.note_progress(key);
    }

    pub(super) fn listeners(&mut self, key: &Key) {
        let imports = self.admitted(key).map(|(record, policy)| {
            let backends = record.spec.listeners.iter().flat_map(|listener| &listener.backends);
            self.view(policy, record.spec.audience()).imports(backends)
        });
        self.note_imports(Derive::Listeners(key.clone()), imports.unwrap_or_default());

        let (group, rendered) = (Group::Listeners(key.clone()), self.render(key, fairlead_envoy::render));
        let left = self.world.serving.placed.get(key).filter(|proxy| rendered.iter().all(|(kept, _)| kept != *proxy));
        let left: Vec<Key> = left.cloned().collect();
        for (proxy, resources) in rendered {
            self.place(key, &proxy, true);
            self.world.serving.set(&proxy, &group, resources);
        }
        for proxy in left {
            self.world.serving.set(&proxy, &group, Vec::new());
            self.place(key, &proxy, false);
        }
    }

    /// Notes whether `proxy` serves a load balancer. What a tenant shares comes with its first, and goes with its last.
    fn place(&mut self, key: &Key, proxy: &Key, present: bool) {
        let (serving, place) = (&mut self.world.serving, (key.namespace.clone(), proxy.clone()));
        let before = serving.carried.has(&place);
        serving.placed.set(key, proxy, present);
        serving.carried.set(&place, &key.name, present);
        if serving.carried.has(&place) != before {
            self.share(&key.namespace, proxy);
        }
    }

    pub(super) fn shared_resources(&mut self, namespace: &Arc<str>) {
        let places = self.world.serving.carried.keys().filter(|(carried, _)| carried == namespace);
        let proxies = places.map(|(_, proxy)| proxy).chain(self.world.hosts.of(namespace));
        for proxy in proxies.cloned().collect::<BTreeSet<_>>() {
            self.share(namespace, &proxy);
        }
    }

    pub(super) fn share(&mut self, namespace: &Arc<str>, proxy: &Key) {
        let serving = &mut self.world.serving;
        let hosted = self.world.hosts.of(namespace).any(|host| host == proxy);
        let needed = hosted || serving.carried.has(&(namespace.clone(), proxy.clone()));
        let policy = self.world.policies.get(namespace).filter(|_| needed);
        let resources = policy.map(|policy| fairlead_envoy::render_tenant(&policy.tenant, policy.limits().connections));
        serving.set(proxy, &Group::Tenant(namespace.to_string()), resources.unwrap_or_default());
    }
}
