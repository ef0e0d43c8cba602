//! The last good CA, and the hub's own certificate from it.

use std::fmt;
use std::sync::Arc;

use fairlead_api::Lifetimes;
use fairlead_pki::authority::{Authority, CaSecret, History};
use fairlead_runtime::{Key, Revision, Write};
use jiff::Timestamp;
use parking_lot::Mutex;
use rustls::pki_types::CertificateDer;
use rustls::server::{ClientHello, ResolvesServerCert};
use rustls::sign::CertifiedKey;
use tokio::sync::watch;
use tonic::Status;

use crate::cache::CrdCache;
use crate::credentials::secret;

pub struct Keyring {
    secret: Key,
    history: Key,
    state: Mutex<State>,
    /// Signals each new [`Authority`].
    pub changed: watch::Sender<()>,
}

#[derive(Default)]
struct State {
    /// The versions of the CA Secret and of its history that were last read, usable or not.
    read: [Option<Revision>; 2],
    usable: bool,
    /// Whether the last attempt to write the history failed.
    unrecorded: bool,
    ca_secret: Option<CaSecret>,
    authority: Option<Arc<Authority>>,
    lifetimes: Lifetimes,
    /// The hub's certificate, and when it was issued.
    server: Option<(Arc<CertifiedKey>, Timestamp)>,
}

impl Keyring {
    pub fn new(secret: Key) -> Self {
        Self { history: History::key(&secret), secret, state: Mutex::default(), changed: watch::Sender::new(()) }
    }

    /// Whether `key` is the CA Secret or its history.
    pub fn follows(&self, key: &Key) -> bool {
        *key == self.secret || *key == self.history
    }

    /// Catches up with `crds`, which costs nothing unless one of the two Secrets has changed or an overlap ends.
    pub fn refresh(&self, crds: &CrdCache, now: Timestamp) -> Option<Arc<Authority>> {
        let [stored, history] = [&self.secret, &self.history].map(|key| crds.secrets.get(key));
        let read = [stored, history].map(|entry| entry.map(|entry| entry.revision.clone()));
        let mut state = self.state.lock();
        let outdated = state.authority.as_ref().is_some_and(|authority| authority.until <= now);
        if state.read == read && state.lifetimes == crds.lifetimes() && !outdated {
            return state.authority.clone();
        }
        if state.read[0] != read[0] {
            let meanwhile = match state.authority {
                Some(_) => "this process keeps the last good CA, but a new one could not start",
                None => "no agent or Envoy can connect",
            };
            let loaded = stored.map(|stored| CaSecret::load(&stored.data, now));
            state.usable = matches!(loaded, Some(Ok(_)));
            match loaded {
                Some(Ok(ca_secret)) => state.ca_secret = Some(ca_secret),
                Some(Err(why)) => tracing::error!(secret = %self.secret, "the CA is unusable: {why:#}; {meanwhile}"),
                None => tracing::error!(secret = %self.secret, "the CA Secret is gone: restore it; {meanwhile}"),
            }
        }
        (state.read, state.lifetimes) = (read, crds.lifetimes());
        let history = history.map(|history| History::read(&history.data, now)).unwrap_or_default();
        match Authority::new(state.ca_secret.as_ref()?, &history, state.lifetimes, now) {
            Ok(authority) => {
                let summary = |authority: &Authority| (hex::encode(authority.pin()), authority.replaced());
                let (signer, replaced) = summary(&authority);
                if state.authority.as_deref().map(summary) != Some((signer.clone(), replaced)) {
                    tracing::info!(secret = %self.secret, signer, replaced, "loaded the CA");
                }
                (state.authority, state.server) = (Some(authority.into()), None);
                self.changed.send_replace(());
            }
            Err(cause) => tracing::error!(secret = %self.secret, "the CA is unusable: {cause:#}"),
        }
        state.authority.clone()
    }

    /// The write that brings the history's Secret up to date, if it is not. It holds keys, so never log it.
    pub fn history_write(&self, crds: &CrdCache, now: Timestamp) -> Option<Write> {
        let fields = self.refresh(crds, now)?.history.fields();
        let current = crds.secrets.get(&self.history).is_some_and(|stored| secret::holds(stored, &fields));
        (!current).then(|| secret::put(crds, &self.history, &fields))
    }

    /// Notes why the history cannot be written, or that nothing stands in the way.
    pub fn note_history_failure(&self, cause: Option<&str>) {
        let known = std::mem::replace(&mut self.state.lock().unrecorded, cause.is_some());
        if let Some(cause) = cause.filter(|_| !known) {
            tracing::error!(secret = %self.history, "cannot record the CA, so it cannot be replaced safely: {cause}");
        }
    }

    pub fn authority(&self) -> Option<Arc<Authority>> {
        self.state.lock().authority.clone()
    }

    /// Returns once the CA that issued this client's `chain` is no longer trusted.
    pub async fn await_distrust(&self, chain: &[CertificateDer<'_>]) {
        let mut changed = self.changed.subscribe();
        while self.authority().is_some_and(|authority| authority.recognise(chain).is_some()) {
            // The sender is ours, so it outlives this call.
            changed.changed().await.ok();
        }
    }

    /// Whether the CA Secret is sound, and its history can be written.
    pub fn is_secret_usable(&self) -> bool {
        let state = self.state.lock();
        state.usable && !state.unrecorded
    }

    pub fn require(&self) -> Result<Arc<Authority>, Status> {
        self.authority().ok_or_else(|| Status::unavailable("the hub has no usable CA: see its log"))
    }

    /// The hub's certificate. The first handshake after half its life renews it, so no timer is needed.
    pub fn server_certificate(&self, now: Timestamp) -> Option<Arc<CertifiedKey>> {
        let mut state = self.state.lock();
        let lifetime = state.lifetimes.certificate();
        if !state.server.as_ref().is_some_and(|(_, issued)| (*issued..*issued + lifetime / 2).contains(&now)) {
            match state.authority.as_ref()?.issue_server(lifetime, now) {
                Ok(certificate) => state.server = Some((certificate.into(), now)),
                Err(cause) => tracing::error!("cannot issue the hub's certificate: {cause:#}"),
            }
        }
        state.server.as_ref().map(|(certificate, _)| certificate.clone())
    }
}

impl ResolvesServerCert for Keyring {
    fn resolve(&self, _: ClientHello<'_>) -> Option<Arc<CertifiedKey>> {
        self.server_certificate(Timestamp::now())
    }
}

impl fmt::Debug for Keyring {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Keyring").field("secret", &self.secret).finish_non_exhaustive()
    }
}
