//! Tries a survey's legs from two places.
//!
//! The hub's own connects need no traffic, and tell a refusal from silence, but a firewall may treat the hub's pod and
//! Envoy's differently. So it also connects to each Envoy's listener port, and reads what Envoy counts of the connect
//! that this causes, along with those of any other client.

use std::collections::{BTreeMap, HashMap};
use std::io::ErrorKind;
use std::net::{IpAddr, SocketAddr};
use std::time::Duration;

use fairlead_envoy::{COUNTS_PATH, Counted, Counts, PROBE_PORT};
use fairlead_proto::attempt::Outcome;
use fairlead_proto::{Attempt, EnvoyCounts, TraceResponse};
use fairlead_runtime::Key;
use futures::future::join_all;
use http_body_util::{BodyExt, Empty};
use hyper::body::Bytes;
use hyper_util::rt::TokioIo;
use parking_lot::Mutex;
use tokio::net::TcpStream;
use tokio::time::{Instant, sleep, timeout};

use super::survey::{Survey, Trial};

/// Long enough for a second SYN.
const CONNECT_DEADLINE: Duration = Duration::from_millis(1_500);
/// Longer than Envoy's connect timeout, so that a connect which has not failed by then has succeeded.
const WINDOW: Duration = Duration::from_secs(2);
const READ_DEADLINE: Duration = Duration::from_secs(3);
const LINE_BYTES: usize = 64 << 10;
/// Statistics are rendered by the thread that also takes configuration, and a shared Envoy has many. So each second of
/// reading them is paid for with this many of rest, and a Proxy that owes more than `CREDIT` is not asked.
const REST: u32 = 5;
const CREDIT: Duration = Duration::from_secs(20);

type Reading = BTreeMap<Counted, Counts>;

/// See the module.
#[derive(Default)]
pub struct Prober {
    rested_at: Mutex<HashMap<Key, Instant>>,
}

impl Prober {
    pub async fn complete(&self, Survey { mut response, trials, envoys }: Survey) -> TraceResponse {
        // First, since Envoy's retries would use up the few refusals that a node sends each second.
        let attempts = join_all(trials.iter().map(|trial| join_all(trial.targets.iter().map(|at| attempt(*at))))).await;
        let windows = match envoys.filter(|_| trials.iter().any(|trial| trial.cluster.is_some())) {
            Some((proxy, addresses)) => self.watch_all(proxy, &addresses, &trials).await,
            None => Vec::new(),
        };
        for ((leg, trial), attempts) in response.legs.iter_mut().zip(&trials).zip(attempts) {
            leg.attempts = attempts;
            leg.envoy = trial.cluster.as_ref().and_then(|cluster| sum(&windows, cluster));
        }
        response
    }

    async fn watch_all(&self, proxy: Key, envoys: &[IpAddr], trials: &[Trial]) -> Vec<(Reading, Reading)> {
        let started = Instant::now();
        if self.rested_at.lock().get(&proxy).is_some_and(|rested| *rested > started + CREDIT) {
            return Vec::new();
        }
        // Charged also if the caller hangs up.
        let _charge = Charge { prober: self, proxy, started };
        join_all(envoys.iter().map(|envoy| watch(*envoy, trials))).await.into_iter().flatten().collect()
    }
}

struct Charge<'a> {
    prober: &'a Prober,
    proxy: Key,
    started: Instant,
}

impl Drop for Charge<'_> {
    fn drop(&mut self) {
        let (now, spent) = (Instant::now(), self.started.elapsed());
        let mut rested_at = self.prober.rested_at.lock();
        rested_at.retain(|_, at| *at > now);
        *rested_at.entry(self.proxy.clone()).or_insert(now) += spent.checked_sub(WINDOW).unwrap_or(spent) * REST;
    }
}

async fn attempt(target: SocketAddr) -> Attempt {
    let outcome = match timeout(CONNECT_DEADLINE, TcpStream::connect(target)).await {
        Ok(Ok(_)) => Outcome::Connected,
        Ok(Err(error)) if error.kind() == ErrorKind::ConnectionRefused => Outcome::Refused,
        Ok(Err(_)) => Outcome::Unreachable,
        Err(_) => Outcome::TimedOut,
    };
    Attempt { address: target.ip().to_string(), outcome: outcome.into() }
}

/// One Envoy's counts before and after a connect to each listener port.
async fn watch(envoy: IpAddr, trials: &[Trial]) -> Option<(Reading, Reading)> {
    let counts = async || timeout(READ_DEADLINE, read(envoy, trials)).await.ok()?.ok();
    let before = counts().await?;
    let ports = trials.iter().filter_map(|trial| trial.listener_port);
    let _held = join_all(ports.map(|port| timeout(CONNECT_DEADLINE, TcpStream::connect((envoy, port))))).await;
    sleep(WINDOW).await;
    Some((before, counts().await?))
}

/// Keeps only the lines of these trials, so that memory does not grow with the Proxy.
async fn read(envoy: IpAddr, trials: &[Trial]) -> anyhow::Result<Reading> {
    let stream = TokioIo::new(TcpStream::connect((envoy, PROBE_PORT)).await?);
    let (mut sender, connection) = hyper::client::conn::http1::handshake(stream).await?;
    let exchange = async move {
        let request = http::Request::get(COUNTS_PATH).header(http::header::HOST, "envoy").body(Empty::<Bytes>::new())?;
        let response = sender.send_request(request).await?;
        anyhow::ensure!(response.status().is_success(), "Envoy answers {}", response.status());
        let (mut body, mut line, mut reading) = (response.into_body(), Vec::new(), Reading::new());
        while let Some(frame) = body.frame().await {
            for piece in frame?.into_data().unwrap_or_default().split_inclusive(|byte| *byte == b'\n') {
                line.extend_from_slice(piece);
                anyhow::ensure!(line.len() < LINE_BYTES, "a line is too long");
                if line.ends_with(b"\n") {
                    keep(&mut reading, &String::from_utf8_lossy(&line), trials);
                    line.clear();
                }
            }
        }
        Ok(reading)
    };
    tokio::join!(exchange, connection).0
}

fn keep(reading: &mut Reading, line: &str, trials: &[Trial]) {
    if let Some((cluster, record)) = Counts::read(line)
        && trials.iter().any(|trial| trial.cluster.as_ref() == Some(&cluster))
    {
        record(reading.entry(cluster).or_default());
    }
}

fn sum(windows: &[(Reading, Reading)], cluster: &Counted) -> Option<EnvoyCounts> {
    let one = |(before, after): &(Reading, Reading)| {
        let (before, after) = (before.get(cluster).copied().unwrap_or_default(), after.get(cluster)?);
        Some(EnvoyCounts {
            connects: after.connects.saturating_sub(before.connects),
            failures: after.failures.saturating_sub(before.failures),
            shunned: after.nodes.saturating_sub(after.healthy),
            all_connects: after.connects,
            all_failures: after.failures,
        })
    };
    windows.iter().filter_map(one).reduce(|a, b| EnvoyCounts {
        connects: a.connects + b.connects,
        failures: a.failures + b.failures,
        shunned: a.shunned.max(b.shunned),
        all_connects: a.all_connects + b.all_connects,
        all_failures: a.all_failures + b.all_failures,
    })
}
