//! What a client certificate says, and what a signing request may ask for.

use std::fmt;

use fairlead_runtime::Key;
use jiff::Timestamp;
use rcgen::SubjectPublicKeyInfo;
use rustls::pki_types::CertificateSigningRequestDer;
use rustls::pki_types::pem::PemObject;
use tonic::Status;
use x509_parser::prelude::{FromDer, GeneralName, X509Certificate, X509CertificationRequest};

use crate::JoinToken;

const SCHEME: &str = "fairlead://";
const REQUEST_BYTES: usize = 16 * 1024;

/// The agent of one tenant, from one join.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Agent {
    /// The Tenant's name.
    pub tenant: String,
    /// A random id, which is valid for as long as the Secret `agent-identity` holds it.
    pub id: String,
    /// The UID of the tenant cluster's `kube-system` namespace.
    pub cluster: String,
}

/// Who holds a certificate. `Display` gives the certificate's one name, a URI.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Identity {
    /// A tenant's agent.
    Agent(Agent),
    /// The connectors of the tenant with this agent.
    Connector(Agent),
    /// A relay, or a hub that probes a backend through one.
    Relay,
    /// The Envoys of one Proxy.
    Envoy {
        /// The Proxy.
        proxy: Key,
        /// A random id, which is valid for as long as the Proxy's Secret holds it.
        id: String,
    },
}

impl Identity {
    fn parse(uri: &str) -> Option<Self> {
        match uri.strip_prefix(SCHEME)?.split('/').collect::<Vec<_>>()[..] {
            ["agent", tenant, id, cluster] => {
                Some(Self::Agent(Agent { tenant: tenant.into(), id: id.into(), cluster: cluster.into() }))
            }
            ["connector", tenant, id, cluster] => {
                Some(Self::Connector(Agent { tenant: tenant.into(), id: id.into(), cluster: cluster.into() }))
            }
            ["relay"] => Some(Self::Relay),
            ["envoy", namespace, name, id] => Some(Self::Envoy { proxy: Key::new(namespace, name), id: id.into() }),
            _ => None,
        }
    }
}

impl fmt::Display for Identity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Agent(Agent { tenant, id, cluster }) => write!(f, "{SCHEME}agent/{tenant}/{id}/{cluster}"),
            Self::Connector(Agent { tenant, id, cluster }) => write!(f, "{SCHEME}connector/{tenant}/{id}/{cluster}"),
            Self::Relay => write!(f, "{SCHEME}relay"),
            Self::Envoy { proxy, id } => write!(f, "{SCHEME}envoy/{}/{}/{id}", proxy.namespace, proxy.name),
        }
    }
}

/// The claims of a client certificate. Reading them proves nothing.
#[derive(Clone, Debug)]
pub struct Leaf {
    /// Who holds the certificate.
    pub identity: Identity,
    /// When the certificate becomes valid.
    pub not_before: Timestamp,
    /// When the certificate expires.
    pub not_after: Timestamp,
    /// The holder's public key.
    pub public_key: Vec<u8>,
}

impl Leaf {
    /// Reads a certificate in DER. `None` unless its one alternative name is an identity.
    pub fn parse(der: &[u8]) -> Option<Self> {
        let (_, certificate) = X509Certificate::from_der(der).ok()?;
        let [GeneralName::URI(uri)] = certificate.subject_alternative_name().ok()??.value.general_names[..] else {
            return None;
        };
        Some(Self {
            identity: Identity::parse(uri)?,
            not_before: Timestamp::from_second(certificate.validity().not_before.timestamp()).ok()?,
            not_after: Timestamp::from_second(certificate.validity().not_after.timestamp()).ok()?,
            public_key: certificate.public_key().subject_public_key.data.to_vec(),
        })
    }
}

/// The key of a signing request whose sender holds the private half. All else in the request is ignored.
pub struct RequestedKey {
    /// The public key.
    pub public: SubjectPublicKeyInfo,
    /// The SHA-256 hash of the public key, in hex.
    pub fingerprint: String,
}

impl RequestedKey {
    /// Reads a signing request in PEM, and verifies its signature.
    pub fn from_csr(pem: &str) -> Result<Self, Status> {
        let read = || {
            let der = CertificateSigningRequestDer::from_pem_slice(pem.as_bytes()).ok()?;
            let (_, request) = X509CertificationRequest::from_der(&der).ok()?;
            request.verify_signature().ok()?;
            let key = request.certification_request_info.subject_pki.raw;
            let public = SubjectPublicKeyInfo::from_der(key).ok()?;
            Some(Self { public, fingerprint: hex::encode(JoinToken::pin(key)) })
        };
        (pem.len() <= REQUEST_BYTES).then(read).flatten().ok_or_else(|| {
            Status::invalid_argument("the certificate signing request must be PEM, and signed with its own key")
        })
    }
}

/// 128 random bits, as text.
pub fn random_id() -> String {
    hex::encode(rand::random::<[u8; 16]>())
}

/// Stands for an identity's id where anyone may read it. With the id itself and a stolen CA key, a reader could forge
/// the certificate.
pub fn fingerprint(id: &str) -> String {
    fairlead_proto::Digest::of(id).to_string()
}

/// Whether `text` can be a UID or a random id, and so one segment of a certificate's name.
pub fn is_id(text: &str) -> bool {
    (1..=63).contains(&text.len()) && text.chars().all(|c| c.is_ascii_alphanumeric() || c == '-')
}
