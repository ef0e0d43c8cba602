//! Keeps one live tunnel to each relay.
//!
//! All relays have one address. Each says which others there are, and the connector dials until it has reached all.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use anyhow::{Context, anyhow, ensure};
use fairlead_api::tenant_cluster::RELAY_ADDRESS;
use fairlead_pki::authority::{BUNDLE, CERTIFICATE, PRIVATE_KEY, SecretData};
use fairlead_pki::dial::{self, egress};
use parking_lot::Mutex;
use tokio::sync::{Notify, oneshot};
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep, timeout};
use tokio_util::sync::CancellationToken;

use super::Connector;
use crate::messages::Notice;
use crate::mux::{Session, Side};
use crate::socket::RelayDialer;

const CONNECT_DEADLINE: Duration = Duration::from_secs(5);
const GREETING_DEADLINE: Duration = Duration::from_secs(3);
/// The most attempts at once. One that hangs, as on a dead relay's node, must not delay the next.
const ATTEMPTS: usize = 4;
const FIRST_PAUSE: Duration = Duration::from_millis(50);
/// The longest pause between attempts while there is no tunnel at all.
const URGENT_PAUSE: Duration = Duration::from_secs(1);
/// The longest pause while only some relays are missing, which pass their streams to the others meanwhile.
const LAST_PAUSE: Duration = Duration::from_secs(15);
/// How long a tunnel that has been replaced stays open after its last stream.
const RETIRED_IDLE: Duration = Duration::from_secs(2);
/// How often a lasting failure is logged again.
const REMINDER: Duration = Duration::from_secs(300);

/// What the agent puts in the connector's Secret.
#[derive(Clone)]
pub struct Credentials {
    host: String,
    port: u16,
    dialer: RelayDialer,
    authorities: Arc<str>,
}

impl Credentials {
    /// Reads the data of the connector's Secret.
    pub fn read(secret: &SecretData) -> anyhow::Result<Self> {
        let text = |key: &str| {
            secret.get(key).and_then(|value| std::str::from_utf8(value).ok()).with_context(|| format!("it lacks {key}"))
        };
        let (host, port) = dial::host_and_port(text(RELAY_ADDRESS)?)?;
        let identity = (&dial::Key::from_pem(text(PRIVATE_KEY)?)?, text(CERTIFICATE)?);
        let authorities = text(BUNDLE)?;
        let dialer = RelayDialer::new(dial::client_config(authorities, Some(identity))?);
        Ok(Self { host, port, dialer, authorities: authorities.into() })
    }
}

struct Tunnel {
    relay: String,
    /// The CAs when it was opened. A relay closes a tunnel once its CA is gone, so one from other CAs is replaced early.
    authorities: Arc<str>,
    session: Session,
    /// Cancelled when new streams should take another tunnel.
    retired: CancellationToken,
}

/// The connector's tunnels, and why the last attempt at one failed.
#[derive(Default)]
pub struct Tunnels {
    open: Mutex<Vec<Tunnel>>,
    failure: Mutex<Option<(String, Instant)>>,
    changed: Notify,
    pub failed_dials: AtomicU64,
}

impl Tunnel {
    fn is_usable(&self) -> bool {
        self.session.is_alive() && !self.retired.is_cancelled()
    }
}

impl Tunnels {
    pub fn live(&self) -> usize {
        self.open.lock().iter().filter(|tunnel| tunnel.is_usable()).count()
    }

    pub fn state(&self) -> Result<(), String> {
        if self.live() > 0 {
            return Ok(());
        }
        let failure = self.failure.lock().as_ref().map(|(cause, _)| cause.clone());
        Err(failure.unwrap_or_else(|| "the agent has not given the connector its certificate yet".into()))
    }

    /// A live tunnel for a new stream. One that is about to end is chosen only if there is no other.
    pub fn choose(&self) -> Option<Session> {
        let open = self.open.lock();
        let live = open.iter().filter(|tunnel| tunnel.session.is_alive());
        let rank = |tunnel: &&Tunnel| (tunnel.session.is_draining(), !tunnel.is_usable(), tunnel.session.streams());
        live.min_by_key(rank).map(|tunnel| tunnel.session.clone())
    }

    /// The longest pause before the next attempt. `None` if every relay has a tunnel from these `authorities`.
    fn urgency(&self, authorities: &str) -> Option<Duration> {
        let open = self.open.lock();
        let usable = || open.iter().filter(|tunnel| tunnel.is_usable());
        if usable().all(|tunnel| tunnel.session.is_draining()) {
            return Some(URGENT_PAUSE);
        }
        let is_held = |relay: &String| usable().any(|tunnel| tunnel.relay == *relay);
        let holds_all =
            |tunnel: &Tunnel| tunnel.session.notices().borrow().iter().all(|it| it.relays.iter().all(is_held));
        (!usable().all(|tunnel| holds_all(tunnel) && *tunnel.authorities == *authorities)).then_some(LAST_PAUSE)
    }

    /// Adds a tunnel in place of any silent or outdated one to its relay, unless that relay has one that will do.
    fn add(&self, new: Tunnel) -> bool {
        let mut open = self.open.lock();
        open.retain(|tunnel| !tunnel.session.is_closed());
        let to_same_relay = || open.iter().filter(|tunnel| tunnel.relay == new.relay);
        if to_same_relay().any(|tunnel| tunnel.is_usable() && tunnel.authorities == new.authorities) {
            return false;
        }
        to_same_relay().for_each(|tunnel| tunnel.retired.cancel());
        open.push(new);
        true
    }

    fn note_failure(&self, cause: String) {
        let mut last = self.failure.lock();
        if last.as_ref().is_none_or(|(known, logged)| *known != cause || logged.elapsed() > REMINDER) {
            tracing::warn!("{cause}");
            *last = Some((cause, Instant::now()));
        }
    }
}

impl Connector {
    /// Dials whenever a relay lacks a live tunnel, for ever. Each tunnel is one of `tasks`.
    pub(super) async fn keep_tunnels(self: &Arc<Self>, tasks: &mut JoinSet<()>) {
        // A stream that came earlier would be refused for a Service that is published.
        self.directory.subscribe().wait_for(super::Directory::is_listed).await.ok();
        let mut credentials = self.credentials.subscribe();
        let (mut pause, mut attempts) = (FIRST_PAUSE, Vec::<oneshot::Sender<()>>::new());
        loop {
            while tasks.try_join_next().is_some() {}
            attempts.retain(|attempt| !attempt.is_closed());
            let present = credentials.borrow_and_update().clone();
            let wanted = present.and_then(|it| self.tunnels.urgency(&it.authorities).map(|longest| (it, longest)));
            let wait = match wanted {
                Some((credentials, longest)) => {
                    if attempts.len() < ATTEMPTS {
                        let (attempt, under_way) = oneshot::channel();
                        attempts.push(attempt);
                        tasks.spawn(self.clone().run_tunnel(credentials, under_way));
                    }
                    pause = longest.min(pause * 2);
                    pause.mul_f64(rand::random_range(0.5..1.0))
                }
                None => LAST_PAUSE,
            };
            tokio::select! {
                () = sleep(wait) => continue,
                () = self.tunnels.changed.notified() => {}
                _ = credentials.changed() => {}
            }
            // A relay that takes each tunnel and ends it at once must not be dialled in a tight loop.
            pause = FIRST_PAUSE;
            sleep(FIRST_PAUSE).await;
        }
    }

    /// Dials a relay, and serves that tunnel until it ends. `under_way` is dropped once the outcome is known.
    async fn run_tunnel(self: Arc<Self>, credentials: Credentials, under_way: oneshot::Receiver<()>) {
        let Credentials { host, port, dialer, authorities } = credentials;
        let session = Session::new(Side::Dialer, self.budget.clone());
        let mut relay = None;
        let attempt = async {
            let connection = dialer.dial(egress::connect(&host, port), CONNECT_DEADLINE).await?;
            let opened = |open, stream| drop(tokio::spawn(self.clone().forward(open, stream)));
            tokio::select! {
                // A refusal comes just before the end of its connection, and says more.
                biased;
                outcome = self.attend(&session, authorities, &mut relay, under_way) => outcome,
                cause = session.clone().run(connection, opened) => Err(anyhow!(cause)),
            }
        };
        let (outcome, address) = (attempt.await, egress::address(&host, port));
        match (outcome, &relay) {
            (Ok(()), _) => {}
            (Err(cause), Some(relay)) => {
                self.tunnels.note_failure(format!("the tunnel to the relay {relay} at {address} has ended: {cause:#}"));
                self.tunnels.changed.notify_one();
            }
            (Err(cause), None) => {
                self.tunnels.failed_dials.fetch_add(1, Relaxed);
                self.tunnels.note_failure(format!("cannot open a tunnel to the relay at {address}: {cause:#}"));
            }
        }
    }

    /// Takes a tunnel unless its relay has one, and returns once it is not needed. `relay` is set if it is taken.
    async fn attend(
        &self,
        session: &Session,
        authorities: Arc<str>,
        relay: &mut Option<String>,
        under_way: oneshot::Receiver<()>,
    ) -> anyhow::Result<()> {
        let mut notices = session.notices();
        timeout(GREETING_DEADLINE, notices.wait_for(Option::is_some)).await.context("the relay sent no greeting")??;
        let greeting = notices.borrow_and_update().clone().unwrap_or_default();
        ensure!(greeting.refusal.is_empty(), "the relay refused it: {}", greeting.refusal.escape_debug());
        // A dial that ends after the connector has begun to stop gives a tunnel that drains from the start.
        let retired = self.stopping.child_token();
        if !self.tunnels.add(Tunnel {
            relay: greeting.relay.clone(),
            authorities,
            session: session.clone(),
            retired: retired.clone(),
        }) {
            return Ok(());
        }
        drop(under_way);
        tracing::info!(relay = greeting.relay, "opened a tunnel");
        *relay = Some(greeting.relay);
        session.announce(&Notice { draining: retired.is_cancelled(), ..Notice::default() });
        let report_changes = async {
            loop {
                self.tunnels.changed.notify_one();
                tokio::select! {
                    _ = notices.changed() => {}
                    () = session.silent(), if session.is_alive() => {
                        self.tunnels.note_failure("a relay has fallen silent, so the connector dials again".into());
                    }
                    () = session.heard(), if !session.is_alive() => {}
                }
            }
        };
        retired.run_until_cancelled(report_changes).await;
        session.announce(&Notice { draining: true, ..Notice::default() });
        if self.stopping.is_cancelled() {
            self.handed_over.cancelled().await;
        }
        session.idle_for(RETIRED_IDLE).await;
        Ok(())
    }
}
