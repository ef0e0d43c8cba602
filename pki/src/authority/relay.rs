//! The relay's Secret: what the hub puts in it, and how the relay reads it.

use std::collections::BTreeMap;

use anyhow::Context;
use jiff::{SignedDuration, Timestamp};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};

use super::{BUNDLE, CERTIFICATE, ClientAuthorities, PRIVATE_KEY, SecretData};
use crate::identity::Leaf;

/// The key of the certificate that one relay shows to another.
pub const CLIENT_CERTIFICATE: &str = "client.crt";
/// The key of the seconds for which the relay accepts a client's certificate after it has expired.
pub const GRACE: &str = "grace-seconds";

/// All the data of the relay's Secret.
pub type Fields = BTreeMap<&'static str, String>;

/// What the relay needs to prove who it is, and to know its clients. It has no `Debug`, to keep the key out of logs.
pub struct RelayCredentials {
    /// The chain that the relay shows as a server.
    pub chain: Vec<CertificateDer<'static>>,
    /// The key of that chain, and of the client certificate.
    pub key: PrivateKeyDer<'static>,
    /// The certificate that the relay shows to another relay.
    pub client: CertificateDer<'static>,
    /// The authorities of the hub, in PEM.
    pub bundle: String,
    clients: ClientAuthorities,
    grace: SignedDuration,
}

impl RelayCredentials {
    /// Reads what [`Authority::issue_relay`](crate::authority::Authority::issue_relay) gave.
    pub fn read(secret: &SecretData) -> anyhow::Result<Self> {
        let text = |key: &str| {
            secret.get(key).and_then(|value| std::str::from_utf8(value).ok()).with_context(|| format!("it lacks {key}"))
        };
        let certificates = |key: &str| {
            let all = CertificateDer::pem_slice_iter(text(key)?.as_bytes()).collect::<Result<Vec<_>, _>>();
            all.ok().filter(|all| !all.is_empty()).with_context(|| format!("{key} must hold certificates in PEM"))
        };
        Ok(Self {
            chain: certificates(CERTIFICATE)?,
            key: PrivateKeyDer::from_pem_slice(text(PRIVATE_KEY)?.as_bytes()).ok().context("tls.key is no key")?,
            client: certificates(CLIENT_CERTIFICATE)?.swap_remove(0),
            bundle: text(BUNDLE)?.to_owned(),
            clients: ClientAuthorities::new(&certificates(BUNDLE)?)?,
            grace: SignedDuration::from_secs(text(GRACE)?.parse().context("grace-seconds is no number")?),
        })
    }

    /// The claims of a client's certificate, if one of the hub's CAs has issued it. It may have expired.
    pub fn recognise(&self, chain: &[CertificateDer<'_>]) -> Option<Leaf> {
        self.clients.recognise(chain)
    }

    /// Whether a certificate may still open a connection. Nobody renews it while the hub is down, so it may have
    /// expired within the grace period.
    pub fn is_timely(&self, leaf: &Leaf, now: Timestamp) -> bool {
        now.duration_since(leaf.not_after) <= self.grace
    }
}
