//! Looks at the certificate of each TLS backend, to find those [whose key may only decrypt](crate::serve::routes::key_usage).

use std::collections::HashMap;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use fairlead_proto::tunnel::StreamTarget;
use fairlead_runtime::Key;
use tokio::net::TcpStream;
use tokio::sync::{mpsc, oneshot};
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep};

use super::Input;
use crate::cache::CrdCache;
use crate::serve::routes::key_usage::Place;
use crate::settings::Settings;
use crate::state::State;
use crate::sync::Access;
use crate::trace::{Expected, RelayLink};

const ROUND: Duration = Duration::from_secs(1);
const HANDSHAKES_PER_ROUND: usize = 64;
/// How long a finding stands. A backend that shows no certificate is tried again ever more slowly, down to this.
const INTERVAL: Duration = Duration::from_mins(5);
/// How long the finding stands that a key may only decrypt. The backend's next certificate may well need another
/// handshake, and its requests fail until the hub has seen that.
const INTERVAL_IF_ONLY_DECRYPTS: Duration = Duration::from_secs(2);

/// When a backend is tried next, and how often in a row it has shown no certificate.
#[derive(Clone, Copy)]
struct Turn {
    due: Instant,
    failures: u32,
}

/// A destination, the TLS that Envoy opens to it, and one of its endpoints.
type Handshake = (Key, Expected, Endpoint);

enum Endpoint {
    NodePort(SocketAddr),
    /// A Service behind a tunnel, and the tenant whose route sends to it.
    Tunnel(StreamTarget, Arc<str>),
}

/// Runs for as long as the control loop does.
pub async fn watch(settings: Arc<Settings>, access: Arc<Access>, inputs: mpsc::Sender<Input>) -> anyhow::Result<()> {
    let mut turns = HashMap::<Key, Turn>::new();
    loop {
        sleep(ROUND).await;
        let (tell, told) = oneshot::channel();
        let query = move |crds: &CrdCache, state: &State| drop(tell.send(due(crds, state, turns)));
        let Ok(()) = inputs.send(Input::Query(Box::new(query))).await else { break };
        let Ok((kept, targets)) = told.await else { break };
        turns = kept;

        let relay = Arc::new(RelayLink::new(settings.clone(), access.clone()));
        let handshake = |(key, expected, endpoint): Handshake| {
            let relay = relay.clone();
            async move {
                let finding = match endpoint {
                    Endpoint::NodePort(address) => expected.only_decrypts(TcpStream::connect(address)).await,
                    Endpoint::Tunnel(target, user) => expected.only_decrypts(relay.stream(&target, &user)).await,
                };
                (key, finding)
            }
        };
        for (key, finding) in JoinSet::from_iter(targets.into_iter().map(handshake)).join_all().await {
            if let Some(turn) = turns.get_mut(&key) {
                turn.failures = if finding.is_some() { 0 } else { turn.failures.saturating_add(1) };
                let backoff = ROUND * 2_u32.pow(turn.failures.min(16) / 2);
                let pause = match finding {
                    Some(true) => INTERVAL_IF_ONLY_DECRYPTS,
                    Some(false) => INTERVAL,
                    None => backoff.min(INTERVAL),
                };
                turn.due = Instant::now() + pause;
            }
            if let Some(only_decrypts) = finding {
                drop(inputs.send(Input::KeyUsage(key, only_decrypts)).await);
            }
        }
    }
    std::future::pending().await
}

/// The turns of the present backends, and the handshakes of those that have waited longest. A backend that has lost its
/// pods and got new ones starts afresh.
fn due(crds: &CrdCache, state: &State, old: HashMap<Key, Turn>) -> (HashMap<Key, Turn>, Vec<Handshake>) {
    let (backends, now) = (&state.serving.routing.key_usages.backends, Instant::now());
    let turn = |key: &Key| (key.clone(), old.get(key).copied().unwrap_or(Turn { due: now, failures: 0 }));
    let turns: HashMap<_, _> = backends.keys().map(turn).collect();
    let mut waiting: Vec<_> = turns.iter().filter(|(_, turn)| turn.due <= now).collect();
    waiting.sort_by_key(|(_, turn)| turn.due);
    let target = |(key, turn): (&Key, &Turn)| {
        let backend = backends.get(key)?;
        let authorities = crds.tls.get(&key.sibling(&*backend.tls.authorities)).map(|it| it.spec.certificates.clone());
        let endpoint = match &backend.place {
            Place::NodePort(all) => Endpoint::NodePort(*all.get(turn.failures as usize % all.len().max(1))?),
            Place::Tunnel(target) => Endpoint::Tunnel(target.clone(), crds.owner_of(&key.namespace)?.clone()),
        };
        Some((key.clone(), Expected { tls: backend.tls.clone(), authorities, proxied: false }, endpoint))
    };
    let targets = waiting.into_iter().take(HANDSHAKES_PER_ROUND).filter_map(target).collect();
    (turns, targets)
}
