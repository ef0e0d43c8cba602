//! Keeps each Proxy's Envoy resources equal to stored state: a load balancer is served by every Proxy in which it holds
//! listener ports, if policy admits it.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use fairlead_api::Records;
use fairlead_envoy::{Balancer, Fleet, Nodes};
use fairlead_runtime::Key;

use super::Fleets;
use super::derive::Deriver;
use crate::index::Index;
use crate::task::Derive;

/// Where each load balancer is served.
#[derive(Default)]
pub struct Serving {
    /// The resources and streams of each Proxy.
    pub fleets: Fleets,
    /// The Proxies that serve each load balancer.
    placed: Index<Key, Key>,
    /// The load balancers of a namespace that a Proxy serves.
    carried: Index<(Arc<str>, Key), Arc<str>>,
    /// For each namespace, the load balancers that still hold ports outside its Proxy, and whether they hold the same
    /// ports inside it too.
    moving: Index<Arc<str>, (bool, Arc<str>)>,
    /// The tenants that are moving to a Proxy and that its resources already cover.
    arrived: HashMap<Arc<str>, (Key, Arc<str>)>,
    /// The id in each Proxy's credentials, as last seen.
    identities: HashMap<Key, String>,
}

impl Serving {
    fn fleet(&self, proxy: &Key) -> Arc<Fleet> {
        self.fleets.entry(proxy.clone()).or_default().clone()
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

impl Deriver<'_> {
    pub(super) fn resources(&mut self, key: &Key) {
        let (world, ledgers) = (&*self.world, self.ledgers);
        let policy = world.policies.get(&key.namespace);
        let served = policy.filter(|policy| !policy.applied.suspended && world.over_limit(key).is_none());
        let (no_nodes, families) = (Nodes::default(), self.settings.families());
        let mut rendered = Vec::new();
        if let (Some(policy), Some(record)) = (served, self.records.balancers.get(key)) {
            for proxy in ledgers.proxies_of(key) {
                let balancer = Balancer {
                    tenant: &policy.tenant,
                    name: &key.name,
                    spec: &record.spec,
                    listener_ports: &ledgers.listener_ports(proxy, key),
                    nodes: world
                        .nodes_of(key, &record.provenance.cluster)
                        .map_or(&no_nodes, |admitted| &admitted.nodes),
                    subset_size: policy.node_subset(),
                    families: &families,
                    enforce_source_ranges: !record.status.source_ranges_at_front,
                    tenant_connection_limit: policy.limits().connections,
                };
                rendered.push((proxy.clone(), fairlead_envoy::render(&balancer)));
            }
        }
        let left = world.serving.placed.get(key).filter(|proxy| !rendered.iter().any(|(kept, _)| kept == *proxy));
        let left: Vec<Key> = left.cloned().collect();
        for (proxy, resources) in rendered {
            self.place(key, &proxy, true);
            self.world.serving.fleet(&proxy).set(&key.to_string(), resources);
        }
        for proxy in left {
            self.world.serving.fleet(&proxy).set(&key.to_string(), Vec::new());
            self.place(key, &proxy, false);
        }
        self.note_progress(key);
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

    pub(super) fn shared_resources(&self, namespace: &Arc<str>) {
        let places = self.world.serving.carried.keys().filter(|(carried, _)| carried == namespace);
        places.for_each(|(_, proxy)| self.share(namespace, proxy));
    }

    fn share(&self, namespace: &Arc<str>, proxy: &Key) {
        let serving = &self.world.serving;
        let policy =
            self.world.policies.get(namespace).filter(|_| serving.carried.has(&(namespace.clone(), proxy.clone())));
        let resources = policy.map(|policy| fairlead_envoy::render_tenant(&policy.tenant, policy.limits().connections));
        serving.fleet(proxy).set(namespace, resources.unwrap_or_default());
    }

    fn note_progress(&mut self, key: &Key) {
        let progress = self.world.policies.get(&key.namespace).and_then(|policy| {
            let mut elsewhere = self.ledgers.proxies_of(key).filter(|proxy| **proxy != policy.proxy).peekable();
            elsewhere.peek()?;
            let here = self.ledgers.listener_ports(&policy.proxy, key);
            Some(
                elsewhere
                    .flat_map(|proxy| self.ledgers.listener_ports(proxy, key))
                    .all(|(port, _)| here.contains_key(&port)),
            )
        });
        let moving = &mut self.world.serving.moving;
        if progress.is_some() || moving.has(&key.namespace) {
            for covered in [false, true] {
                moving.set(&key.namespace, &(covered, key.name.clone()), progress == Some(covered));
            }
            self.out.derive.insert(Derive::Arrival(key.namespace.clone()));
        }
    }

    pub(super) fn arrival(&mut self, namespace: &Arc<str>) {
        let serving = &mut self.world.serving;
        // Those that are not covered sort first.
        let covered = serving.moving.get(namespace).next().is_some_and(|(covered, _)| *covered);
        let new = self.world.policies.get(namespace).filter(|_| covered).map(|p| (p.proxy.clone(), p.tenant.clone()));
        let old = serving.arrived.remove(namespace);
        serving.arrived.extend(new.clone().map(|new| (namespace.clone(), new)));
        if old != new {
            for (proxy, _) in old.iter().chain(&new) {
                let tenants =
                    serving.arrived.values().filter(|(at, _)| at == proxy).map(|(_, tenant)| tenant.to_string());
                serving.fleet(proxy).set_marks(tenants.collect());
            }
        }
    }
}
