//! Keeps one Proxy running: its credentials, workload, disruption budget and bridge Service, and its status.

mod capacity;
mod external;
mod forwarder;
mod manifests;
mod pod;
mod rollout;
mod status;
mod wake;

use std::collections::{BTreeMap, BTreeSet, HashMap};

use fairlead_api::{Ledger, ProxySpec, Workload, labels, names};
use fairlead_runtime::{Action, Key, Write};
use jiff::{SignedDuration, Timestamp};
use k8s_openapi::api::core::v1::{Pod, Secret, Service};
use k8s_openapi::api::networking::v1::NetworkPolicy;
use k8s_openapi::api::policy::v1::PodDisruptionBudget;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{LabelSelector, ObjectMeta};
use serde_json::json;

pub use self::status::Health;
use self::status::ProxyState;
use super::{Throttle, found, labelled};
use crate::allocate::Space;
use crate::cache::workloads::workload_key;
use crate::changes::Change;
use crate::controllers::{Reconciler, Task};

/// How long a workload outlives its Proxy's last listener, so that re-creating a Service does not start it anew.
const LINGER: SignedDuration = SignedDuration::from_secs(10);
/// How long a new shared pod waits for slices that cannot be written, before it counts as ready all the same.
const LISTING_DEADLINE: SignedDuration = SignedDuration::from_mins(5);
const LISTING_POLL: SignedDuration = SignedDuration::from_millis(500);

/// All that a Proxy's objects are made from.
pub struct ProxyConfig<'a> {
    proxy: Key,
    /// The Proxy's tenant. `None`: the Proxy is shared.
    tenant: Option<&'a str>,
    /// The Proxy's settings over the defaults.
    spec: ProxySpec,
    workload: Workload,
    /// The pools on whose nodes the Proxy's pods must be, and those nodes.
    pools: BTreeMap<&'a str, &'a LabelSelector>,
}

/// Keeps each Proxy's Envoys running, and its status.
#[derive(Default)]
pub struct ProxyController {
    /// Each Proxy's state when a change was last announced.
    health: HashMap<Key, ProxyState>,
    /// Until when each external Proxy that has lost its last Envoy counts as up.
    no_envoy_until: HashMap<Key, Timestamp>,
    /// The Proxy that was last told to take its turn in a rollout, and when. The cache may not show that yet.
    rolling: Option<(Key, Timestamp)>,
    throttle: Throttle,
}

impl Reconciler<'_, ProxyController> {
    pub(super) fn proxy(&mut self, key: &Key) {
        self.out.changes.push(Change::ProxyReconciled(key.clone()));
        let crds = self.crds;
        let owner = self.admissions.policies.get(&key.namespace);
        if *key.namespace != *self.settings.namespace && owner.is_none() {
            return self.misplaced(key);
        }
        if owner.is_some_and(|policy| policy.closing) || !crds.secrets.is_listed(&key.namespace) {
            return;
        }
        let config = self.proxy_config(key);
        let (exists, needed) = (crds.proxies.contains(key), self.is_needed(key, owner.is_none()));
        if exists || needed {
            let files = match self.is_external(key) {
                true => vec![
                    (names::PROXY_SETTINGS, json!(config.spec).to_string()),
                    (names::RELAY_PORTS, json!(crds.relay_ports).to_string()),
                ],
                false => fairlead_bootstrap::credential_files(),
            };
            let upkeep = self.access.reconcile_envoy_credentials(crds, key, &files, self.now);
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

        // A workload whose Proxy was deleted keeps running as it is, for as long as it has listeners.
        let paused = owner.map_or_else(|| crds.config().is_some_and(|config| config.paused), |policy| policy.paused);
        let running = [Workload::Deployment, Workload::DaemonSet]
            .into_iter()
            .any(|kind| self.cluster.workload(key, kind).is_some());
        let frozen = running && (paused || (needed && !exists));
        let held_back = if frozen { None } else { self.workloads(&config, needed) };

        let name = workload_key(key);
        if !frozen {
            let budget = needed.then(|| manifests::budget(&config));
            self.ensure::<PodDisruptionBudget>(&name, found(self.cluster.budgets.get(&name), |b| &b.hash), budget);
            let policy = (needed && self.settings.network_policies).then(|| manifests::network_policy(&config));
            self.ensure::<NetworkPolicy>(&name, found(self.cluster.network_policies.get(&name), |p| &p.hash), policy);
        }
        if config.tenant.is_none() {
            let bridge = self.cluster.services.get(&name).filter(|service| service.applied.proxy.is_some());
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

    /// Whether the Proxy should have pods. A shared Proxy is kept ready for its tenants' first load balancer.
    fn is_needed(&mut self, key: &Key, shared: bool) -> bool {
        let allocator = self.allocations.ports(key);
        let lingers = allocator
            .and_then(|allocator| allocator.last_release())
            .map(|at| at + LINGER)
            .filter(|until| self.now < *until);
        let wanted =
            shared && self.crds.proxies.contains(key) && !self.admissions.users_of(self.cluster, key).is_empty();
        let serving = allocator.is_some_and(|allocator| allocator.held() > 0)
            || self.cluster.services.index.fronts_by_proxy.has(key);
        if let Some(until) = lingers.filter(|_| !serving) {
            self.out.revisit(Task::Proxy(key.clone()), until, self.now);
        }
        serving || wanted || lingers.is_some()
    }

    /// Deletes the credentials and the ledger of a Proxy that is gone, once its pods are.
    fn forget(&mut self, key: &Key) {
        if self.cluster.pods(key).next().is_some() {
            return;
        }
        self.state.health.remove(key);
        let secret = workload_key(key);
        if let Some(found) =
            self.crds.secrets.get(&secret).filter(|_| crate::credentials::envoy_id(self.crds, key).is_some())
        {
            self.out.writes.push(Write::delete::<Secret>(&secret, &found.revision));
        }
        for (page, stored) in self.cluster.pages.in_namespace(&key.namespace) {
            if stored.as_ref().is_some_and(|page| page.space == Space::Ports(key.clone())) {
                self.out.writes.push(Write::delete::<Ledger>(page, &stored.revision));
            }
        }
    }

    /// Lets a shared Proxy's new pods become ready, and so its rollout go on, once every front Service lists them.
    fn set_readiness_gates(&mut self, key: &Key) {
        let gated: Vec<_> = self
            .cluster
            .pods(key)
            .filter_map(|(name, pod)| Some((name, pod, pod.awaits_listing_since.filter(|_| !pod.listed)?)))
            .collect();
        if gated.is_empty() {
            return;
        }
        let live = |front: &&Key| self.admissions.policies.get(&front.namespace).is_some_and(|policy| !policy.closing);
        let current = self
            .cluster
            .services
            .index
            .fronts_by_proxy
            .get(key)
            .filter(live)
            .all(|front| self.stale_slices(front).is_empty());
        let bridged =
            |address| self.serving.bridges.get(key).into_iter().flatten().any(|endpoint| endpoint.address == address);
        for (name, pod, since) in gated {
            if (current && pod.addresses.iter().copied().all(bridged)) || since + LISTING_DEADLINE <= self.now {
                let patch = json!({"status": {"conditions": [{"type": labels::LISTED, "status": "True"}]}});
                self.out.writes.push(Write::new::<Pod>(name, Action::Strategic(patch)).to_status());
            } else {
                self.out.delayed.push((Task::Proxy(key.clone()), LISTING_POLL));
            }
        }
    }
}

impl<'a, C> Reconciler<'a, C> {
    fn proxy_config(&self, proxy: &Key) -> ProxyConfig<'a> {
        // A pool that is gone may have been routed anywhere.
        static ANYWHERE: LabelSelector = LabelSelector { match_expressions: None, match_labels: None };
        let spec = self.crds.proxy_settings(proxy);
        let local = spec.preserves_client_address();
        let users = self.admissions.users_of(self.cluster, proxy);
        let policies = users.iter().filter_map(|namespace| self.admissions.policies.get(*namespace));
        let for_new = policies.filter(|policy| policy.uses(proxy)).flat_map(|policy| policy.applied.policy.pools());
        // Leaving a pool's nodes would restart every pod, which one tenant's doing must not cause.
        let workloads = [Workload::Deployment, Workload::DaemonSet]
            .into_iter()
            .filter_map(|kind| self.cluster.workload(proxy, kind));
        let former = workloads
            .flat_map(|workload| workload.pools.split(','))
            .filter(|pool| self.cluster.pools.contains(&Key::cluster(*pool)));
        // A tenant that is moving here brings the addresses that it has, and one that is paused keeps its policy.
        let index = &self.cluster.services.index;
        let carriers: BTreeSet<&Key> = users.iter().flat_map(|namespace| index.proxies_of(namespace)).collect();
        let groups = carriers.into_iter().flat_map(|at| index.groups_of(at).map(move |group| (at, group)));
        let needing =
            groups.filter(|(at, group)| users.contains(&group.namespace) && (local || (group.local && *at == proxy)));
        let in_use = needing.filter_map(|(_, group)| group.pool.as_deref());
        let nodes = |pool| self.cluster.pools.get(&Key::cluster(pool)).map_or(&ANYWHERE, |pool| &pool.node_selector);
        let pools: BTreeMap<_, _> =
            for_new.chain(former).filter(|_| local).chain(in_use).map(|pool| (pool, nodes(pool))).collect();
        ProxyConfig {
            proxy: proxy.clone(),
            tenant: self.admissions.policies.get(&proxy.namespace).map(|policy| &*policy.tenant),
            workload: spec.workload.unwrap_or(if pools.is_empty() {
                Workload::Deployment
            } else {
                Workload::DaemonSet
            }),
            spec,
            pools,
        }
    }
}

impl ProxyConfig<'_> {
    /// The metadata of each of the Proxy's objects.
    fn metadata(&self) -> ObjectMeta {
        labelled(labels::of(self.tenant, None).into_iter().chain(labels::pod_selector(&self.proxy.name)).collect())
    }

    /// Selects the Proxy's pods.
    fn selector(&self) -> LabelSelector {
        LabelSelector { match_labels: Some(labels::pod_selector(&self.proxy.name)), match_expressions: None }
    }

    /// How many pods a Deployment has.
    fn replicas(&self) -> u32 {
        self.spec.replicas.unwrap_or(2)
    }
}
