//! Keeps one Proxy's fleet: its credentials, workload, disruption budget and bridge Service, and its status.

mod capacity;
mod external;
mod manifests;
mod rollout;
mod status;

use std::collections::BTreeMap;

use fairlead_api::{Ledger, ProxySpec, Workload, labels, names};
use fairlead_runtime::{Action, Key, Write};
use jiff::SignedDuration;
use k8s_openapi::api::core::v1::{Pod, Secret, Service};
use k8s_openapi::api::networking::v1::NetworkPolicy;
use k8s_openapi::api::policy::v1::PodDisruptionBudget;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use serde_json::json;

pub use self::status::Health;
use super::{Planner, found};
use crate::allocate::Space;
use crate::sync::Access;
use crate::task::Task;
use crate::world::{proxy_settings, workload_key};

/// How long a fleet outlives its last listener, so that re-creating a Service does not start it anew.
const LINGER: SignedDuration = SignedDuration::from_secs(10);
/// How long a new shared pod waits for slices that cannot be written, before it counts as ready all the same.
const LISTING_DEADLINE: SignedDuration = SignedDuration::from_mins(5);
const LISTING_POLL: SignedDuration = SignedDuration::from_millis(500);

/// All that a fleet's objects are made from.
pub struct ProxyConfig<'a> {
    proxy: Key,
    /// Its tenant. `None`: it is shared.
    tenant: Option<&'a str>,
    /// Its Proxy's settings over the defaults.
    spec: ProxySpec,
    workload: Workload,
    /// The pools on whose nodes its pods must be, and those nodes.
    pools: BTreeMap<&'a str, &'a LabelSelector>,
}

impl<'a> Planner<'a> {
    pub(super) fn proxy(&mut self, key: &Key, access: &Access) {
        let (records, world) = (self.records, self.world);
        let owner = world.policies.get(&key.namespace);
        if *key.namespace != *self.settings.namespace && owner.is_none() {
            return self.misplaced(key);
        }
        if owner.is_some_and(|policy| policy.closing) || !records.secrets.is_listed(&key.namespace) {
            return;
        }
        let config = self.proxy_config(key);
        let (exists, needed) = (records.proxies.contains(key), self.is_needed(key, owner.is_none()));
        if exists || needed {
            let files = match self.is_external(key) {
                true => vec![(names::PROXY_SETTINGS, json!(config.spec).to_string())],
                false => fairlead_bootstrap::credential_files(),
            };
            let upkeep = access.plan_proxy(records, key, &files, self.now);
            self.out.writes.extend(upkeep.writes);
            if let Some(at) = upkeep.revisit {
                self.out.revisit(Task::Proxy(key.clone()), at, self.now);
            }
        } else {
            self.forget(key);
        }

        if self.is_external(key) {
            return self.external_proxy(&config);
        }

        // A fleet whose Proxy was deleted keeps running as it is, for as long as it has listeners.
        let paused = owner.map_or_else(|| records.config().is_some_and(|config| config.paused), |policy| policy.paused);
        let running =
            [Workload::Deployment, Workload::DaemonSet].into_iter().any(|kind| world.workload(key, kind).is_some());
        let frozen = running && (paused || (needed && !exists));
        let held_back = if frozen { None } else { self.workloads(&config, needed) };

        let name = workload_key(key);
        if !frozen {
            let budget = needed.then(|| manifests::budget(&config));
            self.ensure::<PodDisruptionBudget>(&name, found(world.budgets.get(&name), |b| &b.hash), budget);
            let policy = (needed && self.settings.network_policies).then(|| manifests::network_policy(&config));
            self.ensure::<NetworkPolicy>(&name, found(world.network_policies.get(&name), |p| &p.hash), policy);
        }
        if config.tenant.is_none() {
            let bridge = world.services.get(&name).filter(|service| service.applied.proxy.is_some());
            self.ensure::<Service>(
                &name,
                found(bridge, |s| &s.applied.hash),
                needed.then(|| manifests::bridge(&config)),
            );
            self.set_readiness_gates(key);
        }
        if !self.record_capacity(&config) {
            self.proxy_status(&config, needed, paused, held_back);
        }
    }

    fn proxy_config(&self, proxy: &Key) -> ProxyConfig<'a> {
        // A pool that is gone may have been routed anywhere.
        static ANYWHERE: LabelSelector = LabelSelector { match_expressions: None, match_labels: None };
        let (world, spec) = (self.world, proxy_settings(self.records, proxy));
        let local = spec.preserves_client_address();
        let users = world.users_of(proxy);
        let policies = users.iter().filter_map(|namespace| world.policies.get(*namespace));
        let for_new = policies.filter(|policy| policy.uses(proxy)).filter_map(|policy| policy.pool());
        // Leaving a pool's nodes would restart every pod, which one tenant's doing must not cause.
        let workloads =
            [Workload::Deployment, Workload::DaemonSet].into_iter().filter_map(|kind| world.workload(proxy, kind));
        let former = workloads
            .flat_map(|workload| workload.pools.split(','))
            .filter(|pool| world.pools.contains(&Key::cluster(*pool)));
        // A tenant that is moving here brings the addresses that it has, and one that is paused keeps its policy.
        let groups = world.front_counts.iter().flat_map(|(at, counts)| counts.keys().map(move |group| (at, group)));
        let needing =
            groups.filter(|(at, group)| users.contains(&group.namespace) && (local || (group.local && *at == proxy)));
        let in_use = needing.filter_map(|(_, group)| group.pool.as_deref());
        let nodes = |pool| world.pools.get(&Key::cluster(pool)).map_or(&ANYWHERE, |pool| &pool.node_selector);
        let pools: BTreeMap<_, _> =
            for_new.chain(former).filter(|_| local).chain(in_use).map(|pool| (pool, nodes(pool))).collect();
        ProxyConfig {
            proxy: proxy.clone(),
            tenant: world.policies.get(&proxy.namespace).map(|policy| &*policy.tenant),
            workload: spec.workload.unwrap_or(if pools.is_empty() {
                Workload::Deployment
            } else {
                Workload::DaemonSet
            }),
            spec,
            pools,
        }
    }

    /// Whether the fleet should have pods. A shared one is kept ready for its tenants' first load balancer.
    fn is_needed(&mut self, key: &Key, shared: bool) -> bool {
        let allocator = self.allocations.ports(key);
        let lingers = allocator
            .and_then(|allocator| allocator.last_release())
            .map(|at| at + LINGER)
            .filter(|until| self.now < *until);
        let wanted = shared && self.records.proxies.contains(key) && !self.world.users_of(key).is_empty();
        let serving = allocator.is_some_and(|allocator| allocator.held() > 0) || self.world.fronts_of.has(key);
        if let Some(until) = lingers.filter(|_| !serving) {
            self.out.revisit(Task::Proxy(key.clone()), until, self.now);
        }
        serving || wanted || lingers.is_some()
    }

    /// Deletes the credentials and the ledger of a Proxy that is gone, once its pods are.
    fn forget(&mut self, key: &Key) {
        if self.world.pods(key).next().is_some() {
            return;
        }
        self.memory.health.remove(key);
        let secret = workload_key(key);
        if let Some(found) =
            self.records.secrets.get(&secret).filter(|_| crate::credentials::envoy_id(self.records, key).is_some())
        {
            self.out.writes.push(Write::delete::<Secret>(&secret, &found.revision));
        }
        for (page, stored) in self.world.pages.in_namespace(&key.namespace) {
            if stored.as_ref().is_some_and(|page| page.space == Space::Ports(key.clone())) {
                self.out.writes.push(Write::delete::<Ledger>(page, &stored.revision));
            }
        }
    }

    /// Lets a shared Proxy's new pods become ready, and so its rollout go on, once every front Service lists them.
    fn set_readiness_gates(&mut self, key: &Key) {
        let world = self.world;
        let gated: Vec<_> = world
            .pods(key)
            .filter_map(|(name, pod)| Some((name, pod, pod.awaits_gate_since.filter(|_| !pod.listed)?)))
            .collect();
        if gated.is_empty() {
            return;
        }
        let live = |front: &&Key| world.policies.get(&front.namespace).is_some_and(|policy| !policy.closing);
        let current = world.fronts_of.get(key).filter(live).all(|front| self.stale_slices(front).is_empty());
        let bridged =
            |address| world.bridges.get(key).into_iter().flatten().any(|endpoint| endpoint.address == address);
        for (name, pod, since) in gated {
            if (current && pod.addresses.iter().copied().all(bridged)) || since + LISTING_DEADLINE <= self.now {
                let patch = json!({"status": {"conditions": [{"type": labels::LISTED, "status": "True"}]}});
                self.out.writes.push(Write::new::<Pod>(name, Action::Strategic(patch)).to_status());
            } else {
                self.out.alarms.push((Task::Proxy(key.clone()), LISTING_POLL));
            }
        }
    }
}

impl ProxyConfig<'_> {
    fn labels(&self) -> BTreeMap<String, String> {
        labels::of(self.tenant, None).into_iter().chain(labels::pod_selector(&self.proxy.name)).collect()
    }
}
