//! Tries the backends of a [`TracePlan`] from two places.
//!
//! The hub's own connects need no traffic, and tell a refusal from silence, but a firewall may treat the hub's pod and
//! Envoy's differently. So it also connects to each Envoy's listener port, and reads what Envoy counts of the connect
//! that this causes, along with those of any other client.

use std::collections::{BTreeMap, HashMap};
use std::io::ErrorKind;
use std::net::{IpAddr, SocketAddr};
use std::time::Duration;

use fairlead_envoy::{COUNTS_PATH, Counts, StatsName};
use fairlead_proto::attempt::Outcome;
use fairlead_proto::{Attempt, EnvoyCounts, Handshake, Protocol, StreamAttempt, TraceResponse, stream_attempt};
use fairlead_runtime::Key;
use futures::future::join_all;
use parking_lot::Mutex;
use tokio::net::TcpStream;
use tokio::time::{Instant, sleep, timeout};

use super::path::{BackendProbe, PodProbe, TracePlan};
use super::relay::RelayLink;
use crate::envoy_stats;
use crate::envoy_stats::REST;

/// Long enough for a second SYN.
const CONNECT_DEADLINE: Duration = Duration::from_millis(1_500);
/// Longer than Envoy's connect timeout, so that a connect which has not failed by then has succeeded.
const WINDOW: Duration = Duration::from_secs(2);
/// Envoy's connect timeout is longer for a backend behind a tunnel, so its counts are watched for longer too.
const TUNNEL_WINDOW: Duration = Duration::from_millis(5_500);
/// A Proxy that is owed more [`REST`] than this is not asked.
const CREDIT: Duration = Duration::from_secs(20);

/// The counts of some clusters.
pub type Reading = BTreeMap<StatsName, Counts>;

/// What to look for in Envoy's counts, and what to do meanwhile.
struct Watch<'a> {
    tenant: &'a str,
    probes: &'a [BackendProbe],
    ports_to_try: &'a [u16],
}

impl Watch<'_> {
    /// How long Envoy's counts are watched.
    fn window(&self) -> Duration {
        let connects_by_tunnel = |probe: &BackendProbe| {
            probe.cluster.is_some() && probe.pods.iter().any(|pod| pod.protocol == Protocol::Tcp)
        };
        if self.probes.iter().any(connects_by_tunnel) { TUNNEL_WINDOW } else { WINDOW }
    }
}

/// Tries the backends of a trace on the network, and limits how much each Proxy's Envoys are asked for their counts.
#[derive(Default)]
pub struct Prober {
    rested_at: Mutex<HashMap<Key, Instant>>,
}

impl Prober {
    pub async fn complete(
        &self,
        TracePlan { mut response, probes, envoys, ports_to_try, at_limits }: TracePlan,
        relay: &RelayLink,
    ) -> TraceResponse {
        // First, since Envoy's retries would use up the few refusals that a node sends each second.
        let attempts = join_all(probes.iter().map(|probe| Attempts::make(probe, relay, &response.tenant))).await;
        let windows = async {
            match envoys
                .filter(|_| at_limits || !ports_to_try.is_empty() || probes.iter().any(|probe| probe.cluster.is_some()))
            {
                Some((proxy, addresses)) => {
                    self.watch_all(
                        proxy,
                        &addresses,
                        &Watch { tenant: &response.tenant, probes: &probes, ports_to_try: &ports_to_try },
                    )
                    .await
                }
                None => Vec::new(),
            }
        };
        let handshakes = join_all(
            probes.iter().zip(&attempts).map(|(probe, tried)| tried.handshake(probe, relay, &response.tenant)),
        );
        let (windows, handshakes) = tokio::join!(windows, handshakes);
        for ((path, probe), (tried, handshake)) in
            response.backends.iter_mut().zip(&probes).zip(attempts.into_iter().zip(handshakes))
        {
            (path.attempts, path.handshake) = (tried.connects, handshake);
            if let Some(tunnel) = &mut path.tunnel {
                tunnel.attempts = tried.streams;
            }
            path.envoy = probe.cluster.as_ref().and_then(|cluster| sum(&windows, cluster));
        }
        response.overflows = super::limits::overflows(&windows);
        response
    }

    /// The tenant's clusters that have no node, or have ever failed a connect or refused one, with the counts of the
    /// Envoy that has failed most. `None` if there are Envoys and none could be asked.
    pub async fn suspects(&self, proxy: Key, envoys: &[IpAddr], tenant: &str) -> Option<Reading> {
        let _charge = self.charge(proxy, WINDOW)?;
        let readings: Vec<_> =
            join_all(envoys.iter().map(|envoy| counts(*envoy, tenant))).await.into_iter().flatten().collect();
        if readings.is_empty() && !envoys.is_empty() {
            return None;
        }
        let mut failed: Vec<_> = readings
            .into_iter()
            .flatten()
            .filter(|(_, counts)| counts.failures > 0 || counts.nodes == 0 || counts.meets_limit())
            .collect();
        failed.sort_by_key(|(_, counts)| (counts.meets_limit(), counts.failures));
        Some(failed.into_iter().collect())
    }

    async fn watch_all(&self, proxy: Key, envoys: &[IpAddr], what: &Watch<'_>) -> Vec<(Reading, Reading)> {
        let Some(_charge) = self.charge(proxy, what.window()) else { return Vec::new() };
        join_all(envoys.iter().map(|envoy| watch(*envoy, what))).await.into_iter().flatten().collect()
    }

    /// Charges a Proxy for the time until the result is dropped, also if the caller hangs up. `None` if it owes too much.
    fn charge(&self, proxy: Key, window: Duration) -> Option<Charge<'_>> {
        let started = Instant::now();
        let owes = self.rested_at.lock().get(&proxy).is_some_and(|rested| *rested > started + CREDIT);
        (!owes).then(|| Charge { prober: self, proxy, started, window })
    }
}

struct Charge<'a> {
    prober: &'a Prober,
    proxy: Key,
    started: Instant,
    /// The time between two readings, which costs the Envoys nothing.
    window: Duration,
}

impl Drop for Charge<'_> {
    fn drop(&mut self) {
        let (now, spent) = (Instant::now(), self.started.elapsed());
        let mut rested_at = self.prober.rested_at.lock();
        rested_at.retain(|_, at| *at > now);
        *rested_at.entry(self.proxy.clone()).or_insert(now) += spent.checked_sub(self.window).unwrap_or(spent) * REST;
    }
}

/// How the hub's own connects to one backend have ended, in the order of its probe.
struct Attempts {
    connects: Vec<Attempt>,
    streams: Vec<StreamAttempt>,
}

impl Attempts {
    async fn make(probe: &BackendProbe, relay: &RelayLink, tenant: &str) -> Self {
        let stream = async |PodProbe { target, protocol, address }: &PodProbe| {
            let outcome =
                relay.open(target, *protocol, tenant).await.err().unwrap_or(stream_attempt::Outcome::Connected);
            StreamAttempt { address: address.map(|ip| ip.to_string()).unwrap_or_default(), outcome: outcome.into() }
        };
        let connects = join_all(probe.targets.iter().copied().map(connect));
        let (connects, streams) = tokio::join!(connects, join_all(probe.pods.iter().map(stream)));
        Self { connects, streams }
    }

    /// Tries the backend's TLS with the first node or pod that accepted a connection.
    async fn handshake(&self, probe: &BackendProbe, relay: &RelayLink, tenant: &str) -> Option<Handshake> {
        let expected = probe.tls.as_ref()?;
        let node = probe.targets.iter().zip(&self.connects).find(|(_, it)| it.outcome() == Outcome::Connected);
        let pod =
            probe.pods.iter().zip(&self.streams).find(|(_, it)| it.outcome() == stream_attempt::Outcome::Connected);
        let outcome = match pod {
            Some((pod, _)) => expected.try_at(Some(relay.stream(&pod.target, tenant))).await,
            None => expected.try_at(node.map(|(target, _)| TcpStream::connect(*target))).await,
        };
        Some(Handshake { outcome: outcome.into() })
    }
}

async fn connect(target: SocketAddr) -> Attempt {
    let outcome = match timeout(CONNECT_DEADLINE, TcpStream::connect(target)).await {
        Ok(Ok(_)) => Outcome::Connected,
        Ok(Err(error)) if error.kind() == ErrorKind::ConnectionRefused => Outcome::Refused,
        Ok(Err(_)) => Outcome::Unreachable,
        Err(_) => Outcome::TimedOut,
    };
    Attempt { address: target.ip().to_string(), outcome: outcome.into() }
}

/// One Envoy's counts before and after a connect to each listener port.
async fn watch(envoy: IpAddr, what @ Watch { tenant, probes, ports_to_try }: &Watch<'_>) -> Option<(Reading, Reading)> {
    let before = counts(envoy, tenant).await?;
    let ports = probes.iter().filter_map(|probe| probe.listener_port).chain(ports_to_try.iter().copied());
    let _held = join_all(ports.map(|port| timeout(CONNECT_DEADLINE, TcpStream::connect((envoy, port))))).await;
    sleep(what.window()).await;
    Some((before, counts(envoy, tenant).await?))
}

/// Keeps only the lines of one tenant's clusters.
async fn counts(envoy: IpAddr, tenant: &str) -> Option<Reading> {
    let mut reading = Reading::new();
    envoy_stats::read(envoy, COUNTS_PATH, |line| keep(&mut reading, line, tenant)).await.ok()?;
    Some(reading)
}

fn keep(reading: &mut Reading, line: &str, tenant: &str) {
    if let Some((cluster, counts)) = Counts::read(line)
        && cluster.is_of(tenant)
    {
        reading.entry(cluster).or_default().absorb(counts);
    }
}

fn sum(windows: &[(Reading, Reading)], cluster: &StatsName) -> Option<EnvoyCounts> {
    let one = |(before, after): &(Reading, Reading)| {
        let (before, after) = (before.get(cluster).copied().unwrap_or_default(), after.get(cluster)?);
        Some(EnvoyCounts {
            connects: after.connects.saturating_sub(before.connects),
            failures: after.failures.saturating_sub(before.failures),
            unhealthy: after.nodes.saturating_sub(after.healthy),
            all_connects: after.connects,
            all_failures: after.failures,
        })
    };
    windows.iter().filter_map(one).reduce(|a, b| EnvoyCounts {
        connects: a.connects + b.connects,
        failures: a.failures + b.failures,
        unhealthy: a.unhealthy.max(b.unhealthy),
        all_connects: a.all_connects + b.all_connects,
        all_failures: a.all_failures + b.all_failures,
    })
}
