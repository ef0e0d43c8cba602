//! The credentials that all relays use, and those with which the hub's probes connect to a relay.

use fairlead_api::Lifetimes;
use fairlead_pki::authority::relay::{GRACE, RelayCredentials};
use fairlead_pki::authority::{Authority, backdating, new_key};
use fairlead_pki::identity::{Identity, Leaf};
use fairlead_pki::{dial, provider};
use fairlead_runtime::Key;
use jiff::{SignedDuration, Timestamp};
use rustls::ClientConfig;
use rustls::sign::CertifiedKey;

use crate::cache::{CrdCache, SecretRecord};
use crate::credentials::{Upkeep, secret};

const RETRY: SignedDuration = SignedDuration::from_secs(10);
const PROBE_LIFETIME: SignedDuration = SignedDuration::from_mins(10);

/// The TLS settings for one connection of the hub's probes to a relay, with a new key.
pub fn probe_config(authority: &Authority, now: Timestamp) -> anyhow::Result<ClientConfig> {
    let key = new_key()?;
    let certificate = authority.issue_client(&Identity::Relay, &key, PROBE_LIFETIME, now)?;
    Ok(dial::client_config(authority.bundle(), Some((&dial::Key::from_pem(&key.serialize_pem())?, &certificate)))?)
}

pub fn plan(crds: &CrdCache, authority: &Authority, key: &Key, now: Timestamp) -> Upkeep {
    if !crds.secrets.is_listed(&key.namespace) {
        return Upkeep::default();
    }
    let lifetimes = crds.lifetimes();
    let due = crds.secrets.get(key).and_then(|stored| renewal(stored, authority, lifetimes));
    if let Some(due) = due.filter(|due| now < *due) {
        return Upkeep { writes: Vec::new(), revisit: Some(due.min(authority.until)) };
    }
    match authority.issue_relay(lifetimes, now) {
        Ok(fields) => Upkeep { writes: vec![secret::put(crds, key, &fields)], revisit: None },
        Err(cause) => {
            tracing::error!("cannot issue a certificate for the relay: {cause:#}");
            Upkeep { writes: Vec::new(), revisit: Some(now + RETRY) }
        }
    }
}

/// When the stored credentials are renewed, unless something other than their age calls for new ones.
fn renewal(stored: &SecretRecord, authority: &Authority, lifetimes: Lifetimes) -> Option<Timestamp> {
    let RelayCredentials { chain, key, client, bundle, .. } = RelayCredentials::read(&stored.data).ok()?;
    let (leaf, validity) = (Leaf::parse(&client)?, lifetimes.certificate() + lifetimes.renewal_grace());
    let issued = leaf.not_before + backdating(validity);
    let sound = leaf.identity == Identity::Relay
        && leaf.not_after <= issued + validity
        && bundle == authority.bundle()
        && stored.text(GRACE)?.parse() == Ok(lifetimes.renewal_grace().as_secs())
        && authority.has_signed(&client)
        && authority.has_signed_server(chain.first()?)
        && CertifiedKey::from_der(chain, key, &provider()).is_ok();
    sound.then(|| issued + lifetimes.certificate() / 2)
}

#[cfg(test)]
mod tests {
    use fairlead_api::names;
    use fairlead_pki::authority::{CERTIFICATE, PRIVATE_KEY};
    use fairlead_runtime::Event;
    use serde_json::json;

    use super::*;
    use crate::credentials::fixture;

    fn key() -> Key {
        Key::new("system", names::RELAY)
    }

    /// Says whether the Secret was written, and requires that one write is enough.
    fn renews(crds: &mut CrdCache, authority: &Authority, now: Timestamp) -> bool {
        let writes = plan(crds, authority, &key(), now).writes;
        assert!(writes.iter().all(|write| fixture::apply(crds, write)));
        let again = plan(crds, authority, &key(), now);
        assert!(again.writes.is_empty() && again.revisit > Some(now));
        !writes.is_empty()
    }

    fn listed() -> CrdCache {
        let mut crds = fixture::crds();
        crds.secrets.apply(Event::Listed("system".into()));
        crds
    }

    #[test]
    fn the_secret_is_renewed_at_half_a_certificates_life_and_for_another_ca_or_other_lifetimes() {
        let (mut crds, authority, start) = (listed(), fixture::authority(), Timestamp::now());
        let hours = [0, 11, 13, 14].map(|hours| renews(&mut crds, &authority, start + fixture::seconds(hours * 3_600)));
        assert_eq!(hours, [true, false, true, false]);

        let (authority, now) = (fixture::authority(), start + fixture::seconds(14 * 3_600));
        assert!(renews(&mut crds, &authority, now));
        for lifetimes in [json!({"certificateSeconds": 600}), json!({"renewalGraceSeconds": 600})] {
            fixture::set_lifetimes(&mut crds, lifetimes.clone());
            assert!(renews(&mut crds, &authority, now), "{lifetimes}");
        }
    }

    #[test]
    fn a_spoilt_secret_is_written_again_but_none_before_the_secrets_are_listed() {
        let (mut crds, authority, now) = (listed(), fixture::authority(), Timestamp::now());
        assert!(plan(&fixture::crds(), &authority, &key(), now).writes.is_empty());
        for (field, value) in [(CERTIFICATE, String::new()), (PRIVATE_KEY, new_key().unwrap().serialize_pem())] {
            let mut fields = authority.issue_relay(crds.lifetimes(), now).unwrap();
            fields.insert(field, value);
            fixture::put(&mut crds.secrets, &key(), fixture::secret(&fields));
            assert!(renews(&mut crds, &authority, now), "{field}");
        }
    }
}
