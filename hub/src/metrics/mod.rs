//! The hub's metrics. Every replica reports its own streams and requests. Only the leader reports the stored state, so
//! that a sum over replicas counts each thing once.

mod tenants;
#[cfg(test)]
mod tests;

use std::sync::{Arc, LazyLock};

use fairlead_api::{Usage, Workload, names};
use fairlead_envoy::SyncSummary;
use fairlead_runtime::Key;
use fairlead_runtime::metrics::{Durations, Exposition, ScrapeRequests, Work};
use parking_lot::RwLock;
use tokio::net::TcpListener;

use self::tenants::TenantCounts;
use crate::cache::CrdCache;
use crate::serve::XdsCaches;
use crate::state::State;
use crate::state::sweep::SweepTotals;
use crate::sync::Access;

/// Where the control loop answers.
pub static SCRAPES: ScrapeRequests<Reading> = ScrapeRequests::new();
/// How long Envoys took to catch up.
pub static ENVOY_SYNCS: LazyLock<Durations> = LazyLock::new(Durations::default);

/// What only the control loop knows. It grows with the pools and the Proxies, and not with the load balancers.
#[derive(Default)]
pub struct Reading {
    work: Work,
    sweep: SweepTotals,
    xds_caches: XdsCaches,
    proxies: Vec<ProxyReading>,
    /// The name of a pool, a family, and its use.
    pools: Vec<(Arc<str>, &'static str, Usage)>,
    /// How many objects of each kind cannot be read.
    unreadable: Vec<(&'static str, usize)>,
}

struct ProxyReading {
    key: Key,
    /// The Proxy's condition Ready, and the reason.
    ready: Option<(bool, String)>,
    ports: Option<Usage>,
    ready_pods: u32,
    desired_pods: u32,
    /// Each node that drops the Proxy's traffic, with a pool that is routed there.
    uncovered: Vec<[String; 2]>,
}

impl Reading {
    pub fn new(work: Work, sweep: SweepTotals, crds: &CrdCache, state: &State) -> Self {
        let proxies = crds.proxies.iter().map(|(key, proxy)| {
            let status = proxy.status.as_ref();
            let workload = state.cluster.workload(key, status.and_then(|s| s.workload).unwrap_or(Workload::Deployment));
            let ready = status.and_then(|status| tenants::verdict(&status.conditions, names::READY));
            ProxyReading {
                key: key.clone(),
                ready: ready.map(|(holds, reason)| (holds, reason.to_owned())),
                ports: status.and_then(|status| status.listener_ports),
                ready_pods: workload.map_or(0, |workload| workload.ready),
                desired_pods: workload.map_or(0, |workload| workload.wanted),
                uncovered: state
                    .cluster
                    .nodes_without_envoy(key, None)
                    .into_iter()
                    .map(|(node, pool)| [node.into(), pool.into()])
                    .collect(),
            }
        });
        let pools = state.cluster.pools.iter().flat_map(|(key, pool)| {
            let families = [("IPv4", pool.status.ipv4), ("IPv6", pool.status.ipv6)].into_iter();
            families.filter_map(|(family, usage)| Some((key.name.clone(), family, usage?)))
        });
        let unreadable = vec![
            ("HubConfig", crds.configs.unreadable_keys().count()),
            ("Tenant", crds.tenants.unreadable_keys().count()),
            ("Proxy", crds.proxies.unreadable_keys().count()),
            ("AddressPool", state.cluster.pools.unreadable_keys().count()),
            ("Ledger", state.cluster.pages.unreadable_keys().count()),
            ("LoadBalancer", crds.balancers.unreadable_keys().count()),
            ("NodeSet", crds.node_sets.unreadable_keys().count()),
            ("PodSet", crds.pod_sets.unreadable_keys().count()),
            ("Route", crds.routes.unreadable_keys().count()),
            ("Export", crds.exports.unreadable_keys().count()),
            ("Secret", crds.tls.unreadable_keys().count()),
        ];
        Self {
            work,
            sweep,
            xds_caches: state.serving.proxies.xds_caches.clone(),
            proxies: proxies.collect(),
            pools: pools.collect(),
            unreadable,
        }
    }
}

/// Answers scrapes.
pub async fn serve(listener: TcpListener, crds: Arc<RwLock<CrdCache>>, access: Arc<Access>) -> std::io::Result<()> {
    let fill = move |mut exposition: Exposition| {
        let (crds, access) = (crds.clone(), access.clone());
        async move {
            let mut reading = SCRAPES.ask().await.unwrap_or_default();
            reading.work.record(&mut exposition);
            record_sweep(&mut exposition, reading.sweep);
            record_envoys(&mut exposition, &reading);

            let counts = if reading.work.leading { TenantCounts::take(&crds).await } else { TenantCounts::default() };
            if !reading.work.leading {
                reading = Reading::default();
            }
            counts.record(&mut exposition);
            let unreadable = reading.unreadable.iter().map(|(kind, count)| ([kind], *count as f64));
            exposition.gauges(
                "unreadable_objects",
                "Objects whose current version the hub cannot read",
                ["kind"],
                unreadable,
            );
            record_capacity(&mut exposition, &reading);
            access.record_metrics(&mut exposition, reading.proxies.iter().map(|proxy| &proxy.key)).await;
            exposition
        }
    };
    fairlead_runtime::metrics::serve(listener, "fairlead_hub", fill).await
}

fn record_sweep(exposition: &mut Exposition, SweepTotals { passes, writes }: SweepTotals) {
    let mut counter = |name, help, count: u32| exposition.counters::<&str, 0>(name, help, [], [([], count.into())]);
    counter("sweeps", "Passes in which this replica has reconciled everything once more", passes);
    counter("sweep_writes", "Writes that only such a pass has caused, because a change failed to", writes);
}

fn record_envoys(exposition: &mut Exposition, Reading { xds_caches, proxies, .. }: &Reading) {
    let sync_summary = |key| {
        xds_caches.get(key).map(|tenants| tenants.clone()).map(|tenants| tenants.sync_summary()).unwrap_or_default()
    };
    let all: Vec<_> = proxies.iter().map(|proxy| (&proxy.key, sync_summary(&proxy.key))).collect();
    let mut each = |name, help, figure: fn(&SyncSummary) -> f64| {
        exposition.gauges(name, help, ["proxy"], all.iter().map(|(key, sync_summary)| ([key], figure(sync_summary))));
    };
    each("connected_envoys", "Envoys with a stream to this replica", |of| of.envoys as f64);
    each("envoy_sync_lag_seconds", "For how long the slowest Envoy has been behind", |of| of.lag.as_secs_f64());
    each("envoy_rejections", "Parts of the configuration that an Envoy rejects", |of| of.rejected as f64);
    exposition.histogram("envoy_sync_duration_seconds", "How long Envoys took to catch up with a change", &ENVOY_SYNCS);
}

fn record_capacity(exposition: &mut Exposition, Reading { proxies, pools, .. }: &Reading) {
    let states = |usage: Usage| [("used", f64::from(usage.used)), ("free", f64::from(usage.free))];
    let addresses = pools
        .iter()
        .flat_map(|(pool, family, usage)| states(*usage).map(|(state, count)| ([&**pool, *family, state], count)));
    exposition.gauges("pool_addresses", "The addresses of an AddressPool", ["pool", "family", "state"], addresses);

    let ports = proxies.iter().flat_map(|proxy| {
        let states = proxy.ports.into_iter().flat_map(states);
        states.map(|(state, count)| ([proxy.key.to_string(), state.into()], count))
    });
    exposition.gauges("proxy_listener_ports", "The listener ports of a Proxy", ["proxy", "state"], ports);
    let ready = proxies.iter().filter_map(|proxy| {
        let (holds, reason) = proxy.ready.clone()?;
        Some(([proxy.key.to_string(), reason], f64::from(holds)))
    });
    exposition.gauges("proxy_ready", "A Proxy's condition Ready", ["proxy", "reason"], ready);
    let uncovered = proxies.iter().flat_map(|proxy| {
        proxy.uncovered.iter().map(|[node, pool]| ([proxy.key.to_string(), pool.clone(), node.clone()], 1.0))
    });
    let help = "A node that receives a pool's traffic and runs no Envoy of the Proxy";
    exposition.gauges("proxy_node_without_envoy", help, ["proxy", "pool", "pool_node"], uncovered);
    let pods = |count: fn(&ProxyReading) -> u32| proxies.iter().map(move |of| ([&of.key], f64::from(count(of))));
    exposition.gauges("proxy_ready_pods", "The Envoy pods that are ready", ["proxy"], pods(|of| of.ready_pods));
    exposition.gauges(
        "proxy_desired_pods",
        "The Envoy pods that there should be",
        ["proxy"],
        pods(|of| of.desired_pods),
    );
}
