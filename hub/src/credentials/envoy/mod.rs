//! The credentials that all of a Proxy's Envoys use.

use fairlead_api::names;
use fairlead_pki::authority::{Authority, BUNDLE, CERTIFICATE, PRIVATE_KEY, backdating, new_key};
use fairlead_pki::identity::{Identity, Leaf, is_id, random_id};
use fairlead_runtime::Key;
use jiff::{SignedDuration, Timestamp};
use rcgen::KeyPair;
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use tonic::Status;

use crate::cache::{CrdCache, SecretRecord};
use crate::credentials::secret::Fields;
use crate::credentials::{Upkeep, secret};

const ID: &str = "id";
const RETRY: SignedDuration = SignedDuration::from_secs(10);

/// The id that a Proxy's Envoys must have in their certificate. It changes when their Secret is deleted.
pub fn envoy_id(crds: &CrdCache, proxy: &Key) -> Option<String> {
    Some(crds.secrets.get(&secret_key(proxy))?.text(ID).filter(|id| is_id(id))?.to_owned())
}

pub fn secret_key(proxy: &Key) -> Key {
    proxy.sibling(names::workload(&proxy.name))
}

pub fn plan(
    crds: &CrdCache,
    authority: &Authority,
    proxy: &Key,
    files: &[(&'static str, String)],
    now: Timestamp,
) -> Upkeep {
    if !crds.secrets.is_listed(&proxy.namespace) {
        return Upkeep::default();
    }
    let (key, lifetime) = (secret_key(proxy), crds.lifetimes().certificate());
    let stored = crds.secrets.get(&key);
    let id = envoy_id(crds, proxy).unwrap_or_else(random_id);
    let identity = Identity::Envoy { proxy: proxy.clone(), id: id.clone() };

    let kept = stored.and_then(|stored| keep(stored, authority, &identity, lifetime)).filter(|it| now < it.renew_at);
    let credentials = kept.map_or_else(|| issue(authority, &identity, lifetime, now), Ok);
    let failed = |cause: &anyhow::Error| tracing::error!(%proxy, "cannot issue a certificate for Envoy: {cause:#}");
    let Ok(Credentials { certificate, private_key, renew_at }) = credentials.inspect_err(failed) else {
        return Upkeep { writes: Vec::new(), revisit: Some(now + RETRY) };
    };
    let own = [(CERTIFICATE, certificate), (PRIVATE_KEY, private_key), (BUNDLE, authority.bundle().into()), (ID, id)];
    let fields: Fields = files.iter().cloned().chain(own).collect();
    let current = stored.is_some_and(|stored| secret::holds(stored, &fields));
    let writes = if current { Vec::new() } else { vec![secret::put(crds, &key, &fields)] };
    Upkeep { writes, revisit: Some(renew_at) }
}

struct Credentials {
    certificate: String,
    private_key: String,
    renew_at: Timestamp,
}

/// The stored credentials, unless something other than their age calls for new ones.
fn keep(
    stored: &SecretRecord,
    authority: &Authority,
    identity: &Identity,
    lifetime: SignedDuration,
) -> Option<Credentials> {
    let (certificate, private_key) = (stored.text(CERTIFICATE)?, stored.text(PRIVATE_KEY)?);
    let der = CertificateDer::from_pem_slice(certificate.as_bytes()).ok()?;
    let leaf = Leaf::parse(&der)?;
    let span = leaf.not_after.duration_since(leaf.not_before);
    let sound = leaf.identity == *identity
        && span <= lifetime + backdating(lifetime)
        && authority.has_signed(&der)
        && KeyPair::from_pem(private_key).ok()?.public_key_raw() == leaf.public_key;
    let renew_at = leaf.not_before + span / 2;
    sound.then(|| Credentials { certificate: certificate.into(), private_key: private_key.into(), renew_at })
}

fn issue(
    authority: &Authority,
    identity: &Identity,
    lifetime: SignedDuration,
    now: Timestamp,
) -> anyhow::Result<Credentials> {
    let key = new_key()?;
    let certificate = authority.issue_client(identity, &key, lifetime, now)?;
    Ok(Credentials { certificate, private_key: key.serialize_pem(), renew_at: now + lifetime / 2 })
}

/// The Proxy whose Envoy has shown `chain`.
pub fn admit(
    crds: &CrdCache,
    authority: &Authority,
    chain: &[CertificateDer<'_>],
    now: Timestamp,
) -> Result<Key, Status> {
    const REMEDY: &str = "Envoy must use the files in its Proxy's Secret, envoy-<proxy>";
    let refuse = |cause: &str| Status::unauthenticated(format!("{cause}: {REMEDY}"));
    if chain.is_empty() {
        return Err(refuse("a client certificate is required"));
    }
    let leaf = authority.recognise(chain).ok_or_else(|| refuse("the client certificate is not from this hub's CA"))?;
    let Identity::Envoy { proxy, id } = leaf.identity else {
        return Err(Status::permission_denied(format!("this certificate is not an Envoy's: {REMEDY}")));
    };
    if now > leaf.not_after {
        return Err(refuse(&format!("the certificate of Proxy {proxy} expired at {}", leaf.not_after)));
    }
    if !crds.secrets.is_listed(&proxy.namespace) {
        return Err(Status::unavailable(format!("the hub has not loaded the credentials of Proxy {proxy}: try again")));
    }
    if envoy_id(crds, &proxy) != Some(id) {
        return Err(refuse(&format!("this certificate of Proxy {proxy} has been revoked")));
    }
    Ok(proxy)
}

#[cfg(test)]
mod tests;
