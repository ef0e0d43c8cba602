//! Finds a way for a new stream: a tunnel of its tenant, or another relay that has one.

use std::time::Duration;

use fairlead_proto::stream_attempt::Outcome;
use tokio::time::{sleep, timeout};

use super::Relay;
use crate::messages::Open;
use crate::mux::{SILENCE, Session, Stream};

/// Below Envoy's connect timeout, and long enough to find one tunnel silent and take another.
const OPEN_DEADLINE: Duration = Duration::from_millis(4_500);
/// How long after a tenant was last heard its streams wait for a new tunnel. Later they fail at once, so that Envoy
/// can turn to another backend.
const REDIAL_TIME: Duration = SILENCE.saturating_add(Duration::from_secs(2));
const LOOK_AGAIN: Duration = Duration::from_millis(50);

impl Relay {
    /// Opens a stream that its caller may have, and waits until the pod has accepted it.
    pub(super) async fn open(&self, open: &Open) -> Result<Stream, Outcome> {
        if !self.access.borrow().has_tenant(&open.tenant) {
            return Err(Outcome::NoTunnel);
        }
        let mut verdict = Outcome::NoTunnel;
        let answer = timeout(OPEN_DEADLINE, self.open_somewhere(open, &mut verdict)).await;
        let answer = answer.unwrap_or(Err(verdict));
        if !open.forwarded {
            self.tunnels.count(&open.tenant, answer.as_ref().map_or_else(|outcome| *outcome, |_| Outcome::Connected));
        }
        answer
    }

    /// A stream on a draining tunnel would get less than the drain time, so another relay's tunnel comes first.
    async fn open_by(&self, tunnel: &Session, open: &Open) -> Result<Stream, Outcome> {
        if tunnel.is_draining() && !open.forwarded {
            match self.open_by_peer(open).await {
                Err(Outcome::NoTunnel) => {}
                answer => return answer,
            }
        }
        tunnel.open_unless_silent(open).await
    }

    /// Tries until there is an answer. Meanwhile `verdict` says what to report if time runs out.
    async fn open_somewhere(&self, open: &Open, verdict: &mut Outcome) -> Result<Stream, Outcome> {
        loop {
            *verdict = Outcome::TimedOut;
            let answer = match self.tunnels.choose(&open.tenant) {
                Some(tunnel) => self.open_by(&tunnel, open).await.map_err(|outcome| (outcome, true)),
                None if open.forwarded => return Err(Outcome::NoTunnel),
                None => self.open_by_peer(open).await.map_err(|outcome| (outcome, false)),
            };
            let had_tunnel = match answer {
                Err((Outcome::NoTunnel, had_tunnel)) => had_tunnel,
                answer => return answer.map_err(|(outcome, _)| outcome),
            };
            *verdict = Outcome::NoTunnel;
            let is_new = self.started.elapsed() < REDIAL_TIME;
            if !had_tunnel && !is_new && !self.tunnels.was_seen_within(&open.tenant, REDIAL_TIME) {
                return Err(Outcome::NoTunnel);
            }
            sleep(LOOK_AGAIN).await;
        }
    }
}
