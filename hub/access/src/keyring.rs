//! The last good CA, and the hub's own certificate from it.

use std::fmt;
use std::sync::Arc;

use fairlead_api::{Lifetimes, Records};
use fairlead_runtime::{Key, Stamp};
use jiff::{SignedDuration, Timestamp};
use parking_lot::Mutex;
use rustls::server::{ClientHello, ResolvesServerCert};
use rustls::sign::CertifiedKey;
use tonic::Status;

use crate::authority::Authority;

pub struct Keyring {
    secret: Key,
    state: Mutex<State>,
}

struct State {
    /// The version of the Secret that was last read, usable or not.
    read: Option<Stamp>,
    usable: bool,
    authority: Option<Arc<Authority>>,
    lifetime: SignedDuration,
    /// The hub's certificate, and when it was issued.
    server: Option<(Arc<CertifiedKey>, Timestamp)>,
}

impl Keyring {
    pub fn new(secret: Key) -> Self {
        let lifetime = Lifetimes::default().certificate();
        let state = State { read: None, usable: false, authority: None, lifetime, server: None };
        Self { secret, state: state.into() }
    }

    /// Catches up with `records`, which costs nothing unless the CA Secret has changed.
    pub fn refresh(&self, records: &Records) -> Option<Arc<Authority>> {
        let (stored, lifetime) = (records.secrets.get(&self.secret), records.lifetimes().certificate());
        let mut state = self.state.lock();
        if state.lifetime != lifetime {
            (state.lifetime, state.server) = (lifetime, None);
        }
        if state.read.as_ref() != stored.map(|stored| &stored.stamp) {
            state.read = stored.map(|stored| stored.stamp.clone());
            let meanwhile = match state.authority {
                Some(_) => "this process keeps the last good CA, but a new one could not start",
                None => "no agent or Envoy can connect",
            };
            let loaded = stored.map(|stored| Authority::load(stored, Timestamp::now()));
            state.usable = matches!(loaded, Some(Ok(_)));
            match loaded {
                Some(Ok(authority)) => {
                    tracing::info!(secret = %self.secret, signer = hex::encode(authority.pin()), "loaded the CA");
                    (state.authority, state.server) = (Some(authority.into()), None);
                }
                Some(Err(cause)) => {
                    tracing::error!(secret = %self.secret, "the CA is unusable: {cause:#}; {meanwhile}")
                }
                None => tracing::error!(secret = %self.secret, "the CA Secret is gone: restore it; {meanwhile}"),
            }
        }
        state.authority.clone()
    }

    pub fn authority(&self) -> Option<Arc<Authority>> {
        self.state.lock().authority.clone()
    }

    pub fn is_secret_usable(&self) -> bool {
        self.state.lock().usable
    }

    pub fn require(&self) -> Result<Arc<Authority>, Status> {
        self.authority().ok_or_else(|| Status::unavailable("the hub has no usable CA: see its log"))
    }

    /// The hub's certificate. The first handshake after half its life renews it, so no timer is needed.
    pub fn server_certificate(&self, now: Timestamp) -> Option<Arc<CertifiedKey>> {
        let mut state = self.state.lock();
        let lifetime = state.lifetime;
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
