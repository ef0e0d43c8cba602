//! How a Proxy is doing.

use fairlead_api::{Proxy, ProxyStatus, Usage, Workload, names};
use fairlead_proto::Reason;
use fairlead_runtime::Key;
use fairlead_runtime::conditions::Verdict;
use jiff::{SignedDuration, Timestamp};
use kube::core::{Selector, SelectorExt};

use super::{ProxyConfig, ProxyController};
use crate::cache::coverage::Forwarders;
use crate::changes::Change;
use crate::controllers::{COUNT_DELAY, Reconciler, Task, count};

/// How long a new Proxy's missing pods count as starting, rather than as missing.
const STARTUP: SignedDuration = SignedDuration::from_mins(2);

/// Whether a Proxy carries traffic.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Health {
    /// The Proxy is new, and not all of its pods are ready yet.
    Starting,
    /// The Proxy has a ready pod.
    Up,
    /// The Proxy has no ready pod.
    Down,
}

/// All that a Proxy's load balancers depend on.
#[derive(Clone, Debug, PartialEq)]
pub struct ProxyState {
    pub health: Health,
    pub is_in_place: bool,
    /// The Envoys that a move waits for.
    pub awaited: Vec<Key>,
    /// Where the forwarders run, if that concerns the Proxy.
    pub forwarders: Option<Forwarders>,
}

impl Reconciler<'_, ProxyController> {
    pub(super) fn proxy_status(
        &mut self,
        config: &ProxyConfig,
        needed: bool,
        paused: bool,
        held_back: Option<Verdict>,
    ) {
        let key = &config.proxy;
        if let Some(until) = self.starting_until(key).filter(|_| needed) {
            self.out.revisit(Task::Proxy(key.clone()), until, self.now);
        }
        let Some(proxy) = self.crds.proxies.get(key) else { return };
        // A move waits for each ready pod; otherwise load balancers care only about the Proxy as a whole.
        let moving_in = self.envoy_reports(key).any(|report| !report.arrived.is_empty());
        let ready_pods = self.cluster.pods(key).filter(|(_, pod)| pod.ready && moving_in).map(|(pod, _)| pod.clone());
        let health = ProxyState {
            health: self.health(key),
            is_in_place: self.is_in_place(key),
            awaited: ready_pods.collect(),
            forwarders: (self.names_forwarder(key) || self.cluster.needs_forwarder(key)).then(|| self.forwarders(key)),
        };
        if self.state.health.insert(key.clone(), health.clone()) != Some(health) {
            self.out.changes.push(Change::ProxyState(key.clone()));
        }

        let workload = self.cluster.workload(key, config.workload);
        let failure = self.out.writes.iter().find_map(|write| self.failure_of(&write.target));
        let verdict = failure.unwrap_or_else(|| match workload {
            _ if !needed => Verdict::yes(Reason::Idle, "it has nothing to serve, so it runs no pods"),
            _ if paused => {
                Verdict { holds: self.health(key) == Health::Up, ..Verdict::yes(Reason::Paused, "changes to it wait") }
            }
            Some(workload) if workload.complete && workload.wanted == 0 => Verdict::no(
                Reason::NoNodes,
                "no node matches both its nodeSelector and its pools', or tolerates its pods",
            ),
            Some(workload) if workload.complete => self
                .cluster
                .coverage_gap(key, None)
                .or_else(|| self.forwarder_gap(key))
                .or_else(|| self.unpinned(config))
                .or_else(|| self.forwarder_unused(key))
                .or(held_back)
                .unwrap_or(Verdict::yes(Reason::Serving, "")),
            _ => match self.cluster.pods(key).find_map(|(name, pod)| Some((name, pod.trouble.as_ref()?))) {
                Some((pod, trouble)) => {
                    Verdict::no(Reason::PodsFailing, format!("the pod {} does not run: {trouble}", pod.name))
                }
                None => Verdict::no(Reason::Progressing, "not all of its pods are up to date and ready"),
            },
        });

        let (old, range) = (proxy.status.clone().unwrap_or_default(), config.spec.port_range());
        let allocator = self.allocations.ports(key);
        let used_in_range =
            count(allocator.map_or(0, |allocator| allocator.held_in(range.first.into()..=range.last.into()).count()));
        let size = u32::from(range.last.saturating_sub(range.first)) + 1;
        let status = ProxyStatus {
            conditions: vec![verdict.condition(names::READY, &old.conditions, proxy.metadata.generation, self.now)],
            workload: Some(config.workload),
            pods: Some(workload.map_or("0/0".to_owned(), |workload| format!("{}/{}", workload.ready, workload.wanted))),
            connected_envoys: None,
            tenants: Some(count(self.admissions.users_of(self.cluster, key).len())),
            listener_ports: Some(Usage {
                used: count(allocator.map_or(0, |allocator| allocator.held())),
                free: size - used_in_range,
            }),
            envoys: old
                .envoys
                .clone()
                .into_iter()
                .filter(|(replica, _)| self.crds.replicas.contains(replica))
                .collect(),
            ..old.clone()
        };
        let recounted = status != old && status == ProxyStatus { listener_ports: status.listener_ports, ..old.clone() };
        if !(recounted && self.state.throttle.holds_back(Task::Proxy(key.clone()), COUNT_DELAY, self.now, self.out)) {
            self.set_status::<Proxy, _>(key, &proxy.revision, &old, &status);
        }
    }

    /// Warns of a Deployment behind a pool, since nothing keeps one of its pods on each of the pool's nodes.
    fn unpinned(&self, config: &ProxyConfig) -> Option<Verdict> {
        let selectors: Vec<Selector> =
            config.pools.values().filter_map(|nodes| (*nodes).clone().try_into().ok()).collect();
        let routed = self.cluster.nodes.iter().any(|(_, node)| selectors.iter().any(|it| it.matches(&node.labels)));
        let message = "A Deployment may leave a node of its pools without an Envoy, and that node would drop traffic. \
                       Have the Proxy use a DaemonSet, or set preserveClientAddress to false.";
        (routed && config.workload == Workload::Deployment).then(|| Verdict::yes(Reason::MayDropTraffic, message))
    }

    /// Tells the author of a Proxy that is in neither the hub's namespace nor a tenant's.
    pub(super) fn misplaced(&mut self, key: &Key) {
        let Some(proxy) = self.crds.proxies.get(key).filter(|_| self.crds.owner_of(&key.namespace).is_none()) else {
            return;
        };
        let message = format!("create it in a tenant's namespace or, to share it, in {}", self.settings.namespace);
        let old = proxy.status.clone().unwrap_or_default();
        let ready = Verdict::no(Reason::WrongNamespace, message).condition(
            names::READY,
            &old.conditions,
            proxy.metadata.generation,
            self.now,
        );
        self.set_status::<Proxy, _>(
            key,
            &proxy.revision,
            &old,
            &ProxyStatus { conditions: vec![ready], ..ProxyStatus::default() },
        );
    }
}

impl<C> Reconciler<'_, C> {
    pub(in crate::controllers) fn health(&self, proxy: &Key) -> Health {
        if self.is_external(proxy) {
            self.external_health(proxy)
        } else if self.starting_until(proxy).is_some() {
            Health::Starting
        } else if self.cluster.pods(proxy).any(|(_, pod)| pod.ready) {
            Health::Up
        } else {
            Health::Down
        }
    }

    /// Until when a Proxy counts as starting, if it does: it has no workload yet, or its oldest is young and
    /// lacks pods.
    fn starting_until(&self, proxy: &Key) -> Option<Timestamp> {
        let workloads = [Workload::Deployment, Workload::DaemonSet]
            .into_iter()
            .filter_map(|kind| self.cluster.workload(proxy, kind));
        let Some(oldest) = workloads.min_by_key(|workload| workload.created) else { return Some(self.now + STARTUP) };
        let serving = count(self.cluster.pods(proxy).filter(|(_, pod)| pod.ready).count());
        Some(oldest.created + STARTUP).filter(|until| self.now < *until && serving < oldest.wanted.max(1))
    }
}
