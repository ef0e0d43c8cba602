//! A Proxy whose Envoys run outside Kubernetes. All that the hub knows of it is what its Envoys say.

use std::net::IpAddr;

use fairlead_api::{External, Proxy, ProxyStatus, Usage, names};
use fairlead_proto::Reason;
use fairlead_runtime::conditions::Verdict;
use fairlead_runtime::{Key, conditions};
use jiff::SignedDuration;
use k8s_openapi::api::core::v1::Service;
use k8s_openapi::api::networking::v1::NetworkPolicy;
use k8s_openapi::api::policy::v1::PodDisruptionBudget;

use super::status::ProxyState;
use super::{Health, ProxyConfig, ProxyController};
use crate::cache::workloads::workload_key;
use crate::changes::Change;
use crate::controllers::{Reconciler, Task, count, found};

/// How long an external Proxy counts as up after its last stream has ended, as all do when the hub restarts.
const RECONNECT_TIME: SignedDuration = SignedDuration::from_secs(15);

impl Reconciler<'_, ProxyController> {
    pub(super) fn external_proxy(&mut self, config: &ProxyConfig) {
        let (key, name) = (&config.proxy, workload_key(&config.proxy));
        // An earlier Proxy of this name may have had pods.
        self.workloads(config, false);
        self.ensure::<PodDisruptionBudget>(&name, found(self.cluster.budgets.get(&name), |b| &b.hash), None);
        self.ensure::<NetworkPolicy>(&name, found(self.cluster.network_policies.get(&name), |p| &p.hash), None);
        let bridge = self.cluster.services.get(&name).filter(|service| service.applied.proxy.is_some());
        self.ensure::<Service>(&name, found(bridge, |s| &s.applied.hash), None);

        // A move waits for each Envoy that is connected, so the departure of one can let it go on.
        let moving_in = self.envoy_reports(key).any(|report| !report.arrived.is_empty());
        let envoys = self.envoy_reports(key).filter(|_| moving_in).map(|report| key.sibling(report.name.as_str()));
        let health = ProxyState {
            health: self.external_health(key),
            is_in_place: true,
            awaited: envoys.collect(),
            forwarders: None,
        };
        if self.state.health.insert(key.clone(), health.clone()) != Some(health) {
            self.out.changes.push(Change::ProxyState(key.clone()));
        }

        let connected = self.connection(key);
        let Some((proxy, external)) = self.crds.proxies.get(key).zip(config.spec.external.as_ref()) else { return };
        let failure = self.out.writes.iter().find_map(|write| self.failure_of(&write.target));
        let problem = failure.or_else(|| self.unusable_address(key, external));
        let ready =
            problem.unwrap_or(if connected.holds { Verdict::yes(Reason::Serving, "") } else { connected.clone() });

        let old = proxy.status.clone().unwrap_or_default();
        let used = count(self.allocations.ports(key).map_or(0, |allocator| allocator.held()));
        let sockets = count(external.ips().count() * 2 * usize::from(u16::MAX));
        let mut envoys = old.envoys.clone();
        envoys.retain(|replica, _| self.crds.replicas.contains(replica));
        let status = ProxyStatus {
            conditions: [(names::CONNECTED, connected), (names::READY, ready)]
                .map(|(kind, v)| v.condition(kind, &old.conditions, proxy.metadata.generation, self.now))
                .into(),
            connected_envoys: Some(count(self.envoy_reports(key).count())),
            tenants: Some(count(self.admissions.users_of(self.cluster, key).len())),
            listener_ports: Some(Usage { used, free: sockets.saturating_sub(used) }),
            capacity: old.capacity,
            envoys,
            ..ProxyStatus::default()
        };
        if !self.record_capacity(config) {
            self.set_status::<Proxy, _>(key, &proxy.revision, &old, &status);
        }
    }

    fn connection(&mut self, key: &Key) -> Verdict {
        let until = self.state.no_envoy_until.remove(key).unwrap_or(self.now + RECONNECT_TIME);
        if self.envoy_reports(key).next().is_some() {
            return Verdict::yes(Reason::Connected, "");
        }
        if self.external_health(key) == Health::Up {
            self.state.no_envoy_until.insert(key.clone(), until);
            if self.now < until {
                self.out.revisit(Task::Proxy(key.clone()), until, self.now);
                return Verdict::yes(Reason::Connected, "");
            }
        }
        let command = format!("kubectl fairlead proxy bootstrap {} --namespace {}", key.name, key.namespace);
        Verdict::no(
            Reason::NoEnvoys,
            format!("no Envoy is connected: start one, or renew its credentials, with: {command}"),
        )
    }

    fn unusable_address(&self, key: &Key, external: &External) -> Option<Verdict> {
        if let Some(text) = external.addresses.iter().find(|text| text.parse::<IpAddr>().is_err()) {
            let message =
                format!("{text:?} is not used: write it like 192.0.2.1 or 2001:db8::1, without leading zeros");
            return Some(Verdict::no(Reason::InvalidAddress, message));
        }
        let (address, cause) =
            external.ips().find_map(|ip| Some((ip, self.cluster.address_conflict(self.crds, key, ip)?)))?;
        let message = format!("no new port is given out on {address}, which {cause}: list another in its place");
        Some(Verdict::no(Reason::AddressConflict, message))
    }
}

impl<C> Reconciler<'_, C> {
    pub(in crate::controllers) fn is_external(&self, proxy: &Key) -> bool {
        self.crds.is_external(self.allocations, proxy)
    }

    pub(super) fn external_health(&self, proxy: &Key) -> Health {
        let status = self.crds.proxies.get(proxy).and_then(|proxy| proxy.status.as_ref());
        let connected = status.and_then(|status| conditions::find(&status.conditions, names::CONNECTED));
        let up = self.envoy_reports(proxy).next().is_some() || connected.is_some_and(|c| c.status == "True");
        if up { Health::Up } else { Health::Down }
    }
}
