//! Applies a Proxy's workload.
//!
//! A change to one Proxy is applied at once. A change that reaches every Proxy, from a new hub or the HubConfig, goes
//! to one at a time: the next starts only when the last is complete, so a bad one stops at its first Proxy.

use fairlead_api::{Workload, labels};
use fairlead_proto::Reason;
use fairlead_runtime::Key;
use fairlead_runtime::conditions::Verdict;
use jiff::SignedDuration;
use k8s_openapi::api::core::v1::PodTemplateSpec;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;

use super::{ProxyConfig, ProxyController, manifests, pod};
use crate::cache::workloads::workload_key;
use crate::controllers::{Reconciler, Task, found, hash};

/// How long the cache may take to show that a Proxy has begun its turn.
const TURN_VISIBLE_WITHIN: SignedDuration = SignedDuration::from_secs(5);
const TURN_POLL: SignedDuration = SignedDuration::from_secs(1);

impl Reconciler<'_, ProxyController> {
    /// Makes the Proxy's workloads right, or says why it must wait.
    pub(super) fn workloads(&mut self, config: &ProxyConfig, needed: bool) -> Option<Verdict> {
        let proxy = &config.proxy;
        let current = self.cluster.workload(proxy, config.workload);
        // A workload of the other kind serves until this one does.
        if !needed || current.is_some_and(|current| current.complete && current.ready > 0) {
            let other =
                if config.workload == Workload::Deployment { Workload::DaemonSet } else { Workload::Deployment };
            self.ensure_workload(config, other, None);
        }
        if !needed {
            self.ensure_workload(config, config.workload, None);
            return None;
        }
        // A pod that starts before its Secret exists waits out the kubelet's backoff.
        if !self.crds.secrets.contains(&workload_key(proxy)) {
            return None;
        }

        let template = pod::template(config, self.settings);
        let (template_hash, own_hash) = (hash(&template), self.own_hash(config));
        let begins_turn =
            current.is_some_and(|current| current.template_hash != template_hash && current.own_hash == own_hash);
        if begins_turn {
            if let Some(other) = self.rolling_proxy(proxy) {
                self.out.delayed.push((Task::Proxy(proxy.clone()), TURN_POLL));
                let message =
                    format!("it is updated once the Proxy {other} has been; if that is stuck, look at its status");
                return Some(Verdict::yes(Reason::AwaitingRollout, message));
            }
            self.state.rolling = Some((proxy.clone(), self.now));
        }
        let is_rolling = begins_turn || current.is_some_and(|current| current.rolling && !current.complete);
        let pools = config.pools.keys().copied().collect::<Vec<_>>().join(",");
        let annotations =
            [(labels::TEMPLATE_HASH, template_hash), (labels::OWN_HASH, own_hash), (labels::POOLS, pools)];
        let annotations = annotations.into_iter().chain(is_rolling.then(|| (labels::ROLLING, "true".into())));
        let annotations = Some(annotations.map(|(key, value)| (key.into(), value)).collect());
        self.ensure_workload(
            config,
            config.workload,
            Some((ObjectMeta { annotations, ..config.metadata() }, template)),
        );
        None
    }

    /// A Proxy other than `besides` that is taking its turn in a rollout.
    fn rolling_proxy(&self, besides: &Key) -> Option<Key> {
        let workloads =
            self.cluster.deployments.iter().chain(self.cluster.daemon_sets.iter()).map(|(_, workload)| workload);
        let seen = workloads
            .filter(|workload| workload.rolling && !workload.complete)
            .filter_map(|w| w.applied.proxy.as_ref());
        let told =
            self.state.rolling.iter().filter(|(_, at)| self.now < *at + TURN_VISIBLE_WITHIN).map(|(proxy, _)| proxy);
        seen.chain(told).find(|proxy| *proxy != besides).cloned()
    }

    /// Applies the workload of one kind with the `wanted` metadata and pod template, or deletes it.
    fn ensure_workload(&mut self, config: &ProxyConfig, kind: Workload, wanted: Option<(ObjectMeta, PodTemplateSpec)>) {
        let (key, current) = (workload_key(&config.proxy), self.cluster.workload(&config.proxy, kind));
        let found = found(current, |workload| &workload.applied.hash);
        match kind {
            Workload::Deployment => {
                // `kubectl scale` leaves the hash as it was.
                let scaled = wanted.is_some() && current.is_some_and(|current| current.wanted != config.replicas());
                let wanted = wanted.map(|(metadata, pod)| manifests::deployment(config, metadata, pod));
                self.ensure(&key, found.filter(|_| !scaled), wanted);
            }
            Workload::DaemonSet => {
                self.ensure(&key, found, wanted.map(|(metadata, pod)| manifests::daemon_set(config, metadata, pod)))
            }
        }
    }
}

impl<C> Reconciler<'_, C> {
    /// Whether a Proxy has ready pods everywhere that its spec and its tenants' pools now need them.
    pub(in crate::controllers) fn is_in_place(&self, proxy: &Key) -> bool {
        let config = self.proxy_config(proxy);
        let workload = self.cluster.workload(proxy, config.workload);
        workload.is_some_and(|workload| {
            workload.complete && workload.ready > 0 && workload.own_hash == self.own_hash(&config)
        })
    }

    fn own_hash(&self, config: &ProxyConfig) -> String {
        hash(&(self.crds.proxies.get(&config.proxy).map(|proxy| &proxy.spec), &config.pools))
    }
}
