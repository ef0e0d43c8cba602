//! Applies a fleet's workload.
//!
//! A change to one Proxy is applied at once. A change that reaches every fleet, from a new hub or the HubConfig, goes
//! to one at a time: the next starts only when the last is complete, so a bad one stops at its first fleet.

use fairlead_api::{Workload, labels};
use fairlead_proto::Reason;
use fairlead_runtime::Key;
use fairlead_runtime::conditions::Verdict;
use jiff::SignedDuration;
use k8s_openapi::api::apps::v1::{DaemonSet, Deployment};
use serde_json::{Value, json};

use super::{ProxyConfig, ProxyController, manifests};
use crate::cache::workloads::workload_key;
use crate::controllers::{Reconciler, Task, found, hash};

/// How long the store may take to show that a fleet has begun its turn.
const TURN_VISIBLE_WITHIN: SignedDuration = SignedDuration::from_secs(5);
const TURN_POLL: SignedDuration = SignedDuration::from_secs(1);

impl Reconciler<'_, ProxyController> {
    /// Makes the fleet's workloads right, or says why it must wait.
    pub(super) fn workloads(&mut self, config: &ProxyConfig, needed: bool) -> Option<Verdict> {
        let proxy = &config.proxy;
        let current = self.cluster.workload(proxy, config.workload);
        // A workload of the other kind serves until this one does.
        if !needed || current.is_some_and(|current| current.complete && current.ready > 0) {
            let other =
                if config.workload == Workload::Deployment { Workload::DaemonSet } else { Workload::Deployment };
            self.ensure_workload(proxy, other, None);
        }
        if !needed {
            self.ensure_workload(proxy, config.workload, None);
            return None;
        }
        // A pod that starts before its Secret exists waits out the kubelet's backoff.
        if !self.crds.secrets.contains(&workload_key(proxy)) {
            return None;
        }

        let template = manifests::template(config, self.settings);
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
        let mut manifest = manifests::workload(config, template);
        manifest["metadata"]["annotations"] = json!({
            labels::TEMPLATE_HASH: template_hash,
            labels::OWN_HASH: own_hash,
            labels::POOLS: config.pools.keys().copied().collect::<Vec<_>>().join(","),
        });
        if begins_turn || current.is_some_and(|current| current.rolling && !current.complete) {
            manifest["metadata"]["annotations"][labels::ROLLING] = json!("true");
        }
        self.ensure_workload(proxy, config.workload, Some(manifest));
        None
    }

    /// Another fleet that is taking its turn.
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

    fn ensure_workload(&mut self, proxy: &Key, kind: Workload, wanted: Option<Value>) {
        let (key, current) = (workload_key(proxy), self.cluster.workload(proxy, kind));
        // `kubectl scale` leaves the hash as it was.
        let replicas = wanted.as_ref().and_then(|manifest| manifest["spec"]["replicas"].as_u64());
        let scaled = current.zip(replicas).is_some_and(|(current, replicas)| u64::from(current.wanted) != replicas);
        let found = found(current, |workload| &workload.applied.hash).filter(|_| !scaled);
        match kind {
            Workload::Deployment => self.ensure::<Deployment>(&key, found, wanted),
            Workload::DaemonSet => self.ensure::<DaemonSet>(&key, found, wanted),
        }
    }
}

impl<C> Reconciler<'_, C> {
    /// Whether a fleet has ready pods everywhere that its Proxy and its tenants' pools now need them.
    pub(in crate::controllers) fn is_in_place(&self, proxy: &Key) -> bool {
        let config = self.proxy_config(proxy);
        let workload = self.cluster.workload(proxy, config.workload);
        workload.is_some_and(|workload| {
            workload.complete && workload.ready > 0 && workload.own_hash == self.own_hash(&config)
        })
    }

    fn own_hash(&self, config: &ProxyConfig) -> String {
        hash(&json!([self.crds.proxies.get(&config.proxy).map(|proxy| &proxy.spec), config.pools]))
    }
}
