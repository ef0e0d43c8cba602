//! The CA in force and those that it replaced: they issue certificates, and say whether one is ours.
//!
//! A replaced CA overlaps with its successor, so that a client which has heard of only one of them still gets in:
//!
//! - Its clients' certificates stay good, and are renewed from the present CA.
//! - The hub's chain has a cross-certificate from it. That serves agents, which check nothing of a trusted CA but its
//!   name and key.
//! - Envoy also checks a trusted CA's dates and path length, so a cross-certificate may not do. The hub's own
//!   certificate therefore comes from the replaced CA for as long as an Envoy may hold credentials from that time.

mod ca_secret;
mod history;
pub mod relay;
mod signer;
mod signing_key;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use fairlead_api::Lifetimes;
use fairlead_proto::HUB_SERVER_NAME;
use fairlead_proto::tunnel::RELAY_SERVER_NAME;
use jiff::{SignedDuration, Timestamp};
use rcgen::{CertificateParams, DistinguishedName, DnType, ExtendedKeyUsagePurpose, KeyPair, PublicKeyData, SanType};
use rustls::RootCertStore;
use rustls::pki_types::{CertificateDer, UnixTime};
use rustls::server::WebPkiClientVerifier;
use rustls::server::danger::ClientCertVerifier;
use rustls::sign::CertifiedKey;
use time::OffsetDateTime;

pub use self::ca_secret::CaSecret;
pub use self::history::{History, MOST_REPLACED};
use self::signer::Signer;
use crate::identity::{Identity, Leaf};
use crate::pem::Pem;
use crate::provider;

/// The data of a Kubernetes Secret.
pub type SecretData = BTreeMap<String, Vec<u8>>;

/// The key, in a Secret, of a certificate chain.
pub const CERTIFICATE: &str = "tls.crt";
/// The key, in a Secret, of a private key.
pub const PRIVATE_KEY: &str = "tls.key";
/// The key, in a Secret, of the authorities to trust.
pub const BUNDLE: &str = "ca.crt";

/// How far behind ours the clock of a client may be.
pub const CLOCK_SKEW: SignedDuration = SignedDuration::from_hours(1);

/// The CA in force, together with the replaced ones that are still trusted.
pub struct Authority {
    /// The CA that issues clients' certificates.
    present: Arc<Signer>,
    /// The CA that issues the hub's certificate.
    serving: Arc<Signer>,
    /// Every CA whose key the hub has, the newest first.
    signers: Vec<Arc<Signer>>,
    bundle: String,
    clients: ClientAuthorities,
    /// What the history's Secret should hold.
    pub history: History,
    /// When this value must be built again, even if neither Secret changes.
    pub until: Timestamp,
}

impl Authority {
    /// Combines the CA Secret with the history that is stored.
    pub fn new(ca_secret: &CaSecret, stored: &History, lifetimes: Lifetimes, now: Timestamp) -> anyhow::Result<Self> {
        let history = stored.following(ca_secret, lifetimes, now);
        let in_force = if stored.admits(ca_secret) { &history } else { stored };
        let (mut signers, mut present, mut serving, mut until) = (Vec::new(), None, None, Timestamp::MAX);
        for entry in &in_force.0 {
            let signer = Arc::new(entry.signer(now)?);
            let serves_until = match entry.replaced {
                Some(replaced) => {
                    until = until.min(replaced + history::overlap(lifetimes));
                    // Envoy refuses a CA that has expired by its own clock, which may be ahead of ours.
                    (replaced + lifetimes.certificate()).min(signer.expires - backdating(lifetimes.certificate()))
                }
                None => {
                    present = Some(signer.clone());
                    Timestamp::MAX
                }
            };
            if serving.is_none() && now < serves_until {
                (serving, until) = (Some(signer.clone()), until.min(serves_until));
            }
            signers.insert(0, signer);
        }
        let (present, serving) = present.zip(serving).context("no CA is in force")?;

        // Of two equivalent certificates Envoy might pick the one that has expired.
        let own = distinct([&present].into_iter().chain(&signers));
        let further = ca_secret.published().filter(|listed| own.iter().all(|own| own.certificate != **listed));
        let bundle = own.iter().map(|own| &own.certificate).chain(further).map(|trusted| pem(trusted)).collect();
        let clients = ClientAuthorities::new(own.iter().map(|own| &own.certificate).chain(&ca_secret.listed))?;
        Ok(Self { present, serving, signers, bundle, clients, history, until })
    }

    /// The authorities that agents and Envoys are to trust, in PEM.
    pub fn bundle(&self) -> &str {
        &self.bundle
    }

    /// The certificate of the present CA, in DER.
    pub fn signer(&self) -> &[u8] {
        &self.present.certificate
    }

    /// The pin of the present CA, which goes into new join tokens.
    pub fn pin(&self) -> [u8; 32] {
        self.present.pin()
    }

    /// The pin of the CA that issues the hub's own certificate, which is a replaced CA for a while.
    pub fn serving_pin(&self) -> [u8; 32] {
        self.serving.pin()
    }

    /// Whether an agent whose token has this pin accepts the hub.
    pub fn satisfies(&self, pin: [u8; 32]) -> bool {
        self.signers.iter().any(|signer| signer.pin() == pin)
    }

    /// How many replaced CAs are still trusted.
    pub fn replaced(&self) -> usize {
        self.signers.len() - 1
    }

    /// A certificate in PEM that serves only to prove `identity` to the hub.
    pub fn issue_client(
        &self,
        identity: &Identity,
        key: &impl PublicKeyData,
        lifetime: SignedDuration,
        now: Timestamp,
    ) -> anyhow::Result<String> {
        let mut params = params("Fairlead client", now - backdating(lifetime), now + lifetime)?;
        params.subject_alt_names = vec![SanType::URI(identity.to_string().try_into()?)];
        params.extended_key_usages = vec![ExtendedKeyUsagePurpose::ClientAuth];
        Ok(pem(&self.present.issue_leaf(params, key)?))
    }

    /// A key and a chain for the hub, which lead to each of its CAs.
    pub fn issue_server(&self, lifetime: SignedDuration, now: Timestamp) -> anyhow::Result<CertifiedKey> {
        let (chain, key) = self.server_chain(HUB_SERVER_NAME, lifetime, now)?;
        Ok(CertifiedKey::from_der(chain, key.into(), &provider())?)
    }

    /// The data of the relay's Secret, with a new key. Its certificates also last for the renewal grace, since nobody
    /// renews them while the hub is down.
    pub fn issue_relay(&self, lifetimes: Lifetimes, now: Timestamp) -> anyhow::Result<relay::Fields> {
        let lifetime = lifetimes.certificate() + lifetimes.renewal_grace();
        let (chain, key) = self.server_chain(RELAY_SERVER_NAME, lifetime, now)?;
        Ok(relay::Fields::from([
            (CERTIFICATE, chain.iter().map(|certificate| pem(certificate)).collect()),
            (relay::CLIENT_CERTIFICATE, self.issue_client(&Identity::Relay, &key, lifetime, now)?),
            (PRIVATE_KEY, key.serialize_pem()),
            (BUNDLE, self.bundle.clone()),
            (relay::GRACE, lifetimes.renewal_grace().as_secs().to_string()),
        ]))
    }

    /// The cross-certificates form one line and come first. cert-manager gives all the CAs one name, and in any other
    /// arrangement an agent gives up before it has tried every path. The CAs' own certificates follow, since a joining
    /// agent knows only a hash.
    fn server_chain(
        &self,
        name: &str,
        lifetime: SignedDuration,
        now: Timestamp,
    ) -> anyhow::Result<(Vec<CertificateDer<'static>>, KeyPair)> {
        let (leaf, key) = self.serving.issue_server(name, lifetime, now)?;
        let line = distinct([&self.serving].into_iter().chain(&self.signers));
        let mut chain = vec![leaf];
        for (subject, issuer) in line.iter().zip(line.iter().skip(1)) {
            chain.push(issuer.cross_sign(subject, lifetime, now)?);
        }
        chain.extend(self.signers.iter().map(|signer| signer.certificate.clone()));
        Ok((chain, key))
    }

    /// The claims of a client certificate that a trusted authority has issued. **The certificate may have expired.**
    pub fn recognise(&self, chain: &[CertificateDer<'_>]) -> Option<Leaf> {
        self.clients.recognise(chain)
    }

    /// Whether the present CA, and not merely a trusted one, has issued `certificate`.
    pub fn has_signed(&self, certificate: &[u8]) -> bool {
        signer::has_signed(self.signer(), certificate)
    }

    /// Whether `certificate` is from the CA that issues servers' certificates at present, which may be a replaced one.
    pub fn has_signed_server(&self, certificate: &[u8]) -> bool {
        signer::has_signed(&self.serving.certificate, certificate)
    }
}

/// The authorities whose client certificates are ours.
struct ClientAuthorities(Arc<dyn ClientCertVerifier>);

impl ClientAuthorities {
    pub fn new<'a>(certificates: impl IntoIterator<Item = &'a CertificateDer<'static>>) -> anyhow::Result<Self> {
        Ok(Self(WebPkiClientVerifier::builder_with_provider(roots(certificates)?, provider()).build()?))
    }

    pub fn recognise(&self, chain: &[CertificateDer<'_>]) -> Option<Leaf> {
        let certificate = chain.first()?;
        let leaf = Leaf::parse(certificate)?;
        // With no intermediates: every signer is trusted by itself, and a sibling under the same root is not ours.
        self.0.verify_client_cert(certificate, &[], unix(leaf.not_after)).ok()?;
        Some(leaf)
    }
}

/// The first of each group of equivalent signers.
fn distinct<'a>(signers: impl Iterator<Item = &'a Arc<Signer>>) -> Vec<&'a Signer> {
    let mut kept = Vec::<&Signer>::new();
    for signer in signers {
        if !kept.iter().any(|earlier| earlier.is_equivalent(signer)) {
            kept.push(signer);
        }
    }
    kept
}

/// A P-256 key. rcgen's default, P-384, is several times slower and not among Envoy's default curves.
pub fn new_key() -> Result<KeyPair, rcgen::Error> {
    KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256)
}

/// How long before its issue a client certificate begins. It is small, so that half way is still about half its life.
pub fn backdating(lifetime: SignedDuration) -> SignedDuration {
    SignedDuration::from_secs((lifetime.as_secs() / 10).min(300))
}

/// The fields that every certificate has.
pub fn params(name: &str, not_before: Timestamp, not_after: Timestamp) -> anyhow::Result<CertificateParams> {
    let mut params = CertificateParams::default();
    params.distinguished_name = DistinguishedName::new();
    params.distinguished_name.push(DnType::CommonName, name);
    params.serial_number = Some(rand::random::<[u8; 16]>().to_vec().into());
    params.not_before = OffsetDateTime::from_unix_timestamp(not_before.as_second())?;
    params.not_after = OffsetDateTime::from_unix_timestamp(not_after.as_second())?;
    Ok(params)
}

fn roots<'a>(
    certificates: impl IntoIterator<Item = &'a CertificateDer<'static>>,
) -> anyhow::Result<Arc<RootCertStore>> {
    let mut roots = RootCertStore::empty();
    for certificate in certificates {
        roots.add(certificate.clone()).context("a certificate in ca.crt or tls.crt cannot be read")?;
    }
    Ok(roots.into())
}

/// A certificate in PEM, from its DER.
pub fn pem(certificate: &[u8]) -> String {
    crate::pem::write([&Pem::new("CERTIFICATE", certificate)])
}

fn unix(time: Timestamp) -> UnixTime {
    UnixTime::since_unix_epoch(Duration::from_secs(time.as_second().try_into().unwrap_or_default()))
}
