//! The hub's own record of the present CA and of those that it replaced, with their keys.
//!
//! The present CA is recorded in advance, because its Secret may be overwritten while no hub runs. Nothing else
//! remembers a replaced CA, so deleting this record ends all trust in them.

use std::collections::BTreeMap;

use fairlead_api::Lifetimes;
use fairlead_runtime::Key;
use jiff::{SignedDuration, Timestamp};
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use serde::{Deserialize, Serialize};

use super::signer::Signer;
use super::{CaSecret, SecretData, pem};
use crate::JoinToken;

const FIELD: &str = "authorities.json";
/// The most replaced CAs that are kept. Each adds a cross-certificate to the hub's chain, and an agent follows six.
pub const MOST_REPLACED: usize = 6;

/// The CAs in the order in which each first signed. It has no `Debug`, to keep the keys out of logs.
#[derive(Clone, Default, PartialEq)]
pub struct History(pub Vec<Entry>);

#[derive(Clone, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Entry {
    certificate: String,
    key: String,
    /// When a hub first found another CA in the Secret. The present CA has none.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub replaced: Option<Timestamp>,
    /// The pin of the present CA, if `ca.crt` lists this replaced one beside it.
    #[serde(skip_serializing_if = "Option::is_none")]
    listed_beside: Option<String>,
}

/// How long a replaced CA stays trusted: until a token from its last day, used at the last moment, can no longer lead
/// to a renewal.
pub fn overlap(lifetimes: Lifetimes) -> SignedDuration {
    lifetimes.join_token() + lifetimes.certificate() + lifetimes.renewal_grace()
}

impl History {
    /// The Secret that holds the history of the CA Secret `authority`.
    pub fn key(authority: &Key) -> Key {
        authority.sibling(format!("{}-history", authority.name))
    }

    /// Reads the Secret, leaving out what cannot be used.
    pub fn read(secret: &SecretData, now: Timestamp) -> Self {
        // The parser's own error may quote a key.
        let entries: Option<Vec<Entry>> = secret.get(FIELD).and_then(|json| serde_json::from_slice(json).ok());
        let count = entries.as_ref().map(Vec::len);
        let usable: Vec<_> = entries.into_iter().flatten().filter(|entry| entry.signer(now).is_ok()).collect();
        if count != Some(usable.len()) {
            tracing::error!("the CA's history is damaged: agents that know only a CA lost from it need a new token");
        }
        Self(usable)
    }

    /// The data of the Secret that holds this history.
    pub fn fields(&self) -> BTreeMap<&'static str, String> {
        [(FIELD, serde_json::json!(self.0).to_string())].into()
    }

    /// Whether `ca_secret` may sign before this history is written again. A CA that signed without being recorded would
    /// lock its agents out if it were replaced in turn. A first CA has no predecessor that could sign meanwhile.
    pub fn admits(&self, ca_secret: &CaSecret) -> bool {
        let certificate = pem(&ca_secret.certificate);
        self.0.iter().all(|entry| entry.replaced.is_some()) || self.0.iter().any(|it| it.certificate == certificate)
    }

    /// What the history should be, now that the CA Secret holds `ca_secret`.
    pub fn following(&self, ca_secret: &CaSecret, lifetimes: Lifetimes, now: Timestamp) -> Self {
        let (certificate, pin) = (pem(&ca_secret.certificate), hex::encode(JoinToken::pin(&ca_secret.certificate)));
        let present = Entry { certificate, key: ca_secret.key.clone(), replaced: None, listed_beside: None };
        let listed: Vec<_> = ca_secret.listed.iter().map(|listed| pem(listed)).collect();
        let follow = |entry: &Entry| {
            if entry.certificate == present.certificate {
                return Some(present.clone());
            }
            let (replaced, is_listed) = (entry.replaced.unwrap_or(now), listed.contains(&entry.certificate));
            // An operator who removes a CA from `ca.crt`, and keeps the signer, means to end the trust in it.
            let withdrawn = !is_listed && entry.listed_beside.as_ref() == Some(&pin);
            let entry =
                Entry { replaced: Some(replaced), listed_beside: is_listed.then(|| pin.clone()), ..entry.clone() };
            (!withdrawn && now < replaced + overlap(lifetimes)).then_some(entry)
        };
        let mut entries: Vec<_> = self.0.iter().filter_map(follow).collect();
        if !entries.contains(&present) {
            entries.push(present);
        }
        while entries.len() > MOST_REPLACED + 1
            && let Some((_, oldest)) = entries.iter().zip(0..).filter_map(|(it, at)| Some((it.replaced?, at))).min()
        {
            entries.remove(oldest);
        }
        Self(entries)
    }
}

impl Entry {
    pub fn signer(&self, now: Timestamp) -> anyhow::Result<Signer> {
        Signer::new(CertificateDer::from_pem_slice(self.certificate.as_bytes())?, &self.key, now)
    }
}
