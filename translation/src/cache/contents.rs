//! Secrets and ConfigMaps. Only their names and versions are watched; one is fetched when a job reads it, and
//! forgotten when none does.

use std::any::TypeId;
use std::cell::OnceCell;
use std::collections::BTreeMap;

use fairlead_proto::validate::Invalid;
use fairlead_runtime::{Key, Revision};
use jiff::Timestamp;
use k8s_openapi::api::core::v1::{ConfigMap, Secret};
use serde::de::IgnoredAny;

use super::validity::Validity;
use crate::cache::{ClusterCache, Part, Source, Watched};

/// A kind of object that holds certificates, passwords or headers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum ContentKind {
    /// A Secret.
    Secret,
    /// A ConfigMap.
    ConfigMap,
}

impl ContentKind {
    pub(crate) fn type_id(self) -> TypeId {
        match self {
            Self::Secret => TypeId::of::<SecretMetadata>(),
            Self::ConfigMap => TypeId::of::<ConfigMapMetadata>(),
        }
    }

    pub(crate) fn revision<'a>(self, cluster: &'a ClusterCache, key: &Key) -> Option<&'a Revision> {
        match self {
            Self::Secret => Some(&cluster.get::<SecretMetadata>(key)?.revision),
            Self::ConfigMap => Some(&cluster.get::<ConfigMapMetadata>(key)?.revision),
        }
    }
}

/// An object to read from the API server.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Fetch {
    /// Whether the object is a Secret or a ConfigMap.
    pub holder: ContentKind,
    /// The object's key.
    pub key: Key,
    /// The version that the watch showed. What is read is at least as new.
    pub revision: Revision,
}

/// The data of one object. It has no `Debug`, to keep keys out of logs.
#[derive(Default)]
pub struct Content {
    pub(crate) revision: Revision,
    data: BTreeMap<String, String>,
    /// Checking a key is slow, and many jobs may read one Secret.
    pub(crate) as_certificate: OnceCell<Result<(), Invalid>>,
    pub(crate) as_authorities: OnceCell<Result<(), Invalid>>,
    leaf: OnceCell<Option<Validity>>,
    last_authority: OnceCell<Option<Validity>>,
}

/// The period of validity of a certificate that is in use.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Expiry {
    /// The object that holds the certificate, such as `Secret/shop/web`.
    pub origin: String,
    /// The certificate's key in the object's data.
    pub key: &'static str,
    /// When the certificate becomes valid.
    pub start: Timestamp,
    /// When the certificate expires.
    pub end: Timestamp,
}

impl Content {
    fn new(data: impl Iterator<Item = (String, Vec<u8>)>) -> Self {
        Self {
            data: data.map(|(key, bytes)| (key, String::from_utf8_lossy(&bytes).into())).collect(),
            ..Self::default()
        }
    }

    /// The first certificate of `tls.crt`, if a job has found it usable.
    pub(crate) fn certificate(&self) -> Option<&Validity> {
        self.as_certificate.get()?.as_ref().ok()?;
        self.leaf.get_or_init(|| Validity::of_each(self.text("tls.crt")?).next()).as_ref()
    }

    /// The authority of `ca.crt` that lasts longest, since a bundle often keeps those that have been replaced.
    fn authority(&self) -> Option<&Validity> {
        self.as_authorities.get()?.as_ref().ok()?;
        self.last_authority.get_or_init(|| Validity::of_each(self.text("ca.crt")?).max_by_key(|it| it.end)).as_ref()
    }

    pub(crate) fn expiries(&self, holder: ContentKind, object: &Key) -> impl Iterator<Item = Expiry> {
        [("tls.crt", self.certificate()), ("ca.crt", self.authority())].into_iter().filter_map(
            move |(key, validity)| {
                validity.map(|it| Expiry { origin: format!("{holder:?}/{object}"), key, start: it.start, end: it.end })
            },
        )
    }

    pub(crate) fn entries(&self) -> impl Iterator<Item = (&str, &str)> {
        self.data.iter().map(|(key, text)| (key.as_str(), text.as_str()))
    }

    pub(crate) fn text(&self, key: &str) -> Option<&str> {
        self.data.get(key).map(String::as_str).filter(|text| !text.trim().is_empty())
    }
}

impl From<Secret> for Content {
    fn from(secret: Secret) -> Self {
        Self::new(secret.data.into_iter().flatten().map(|(key, value)| (key, value.0)))
    }
}

impl From<ConfigMap> for Content {
    fn from(map: ConfigMap) -> Self {
        let binary = map.binary_data.into_iter().flatten().map(|(key, value)| (key, value.0));
        Self::new(map.data.into_iter().flatten().map(|(key, value)| (key, value.into_bytes())).chain(binary))
    }
}

/// That a Secret exists, or else a ConfigMap. Nothing is kept of it but its version.
#[derive(PartialEq)]
pub(crate) struct Metadata<const IS_SECRET: bool>;

pub(crate) type SecretMetadata = Metadata<true>;
pub(crate) type ConfigMapMetadata = Metadata<false>;

impl<const IS_SECRET: bool> Watched for Metadata<IS_SECRET> {
    const SOURCE: Source = match IS_SECRET {
        true => Source::built_in("", "Secret", "secrets", Part::Metadata),
        false => Source::built_in("", "ConfigMap", "configmaps", Part::Metadata),
    };
    type Wire = IgnoredAny;

    fn of(_: IgnoredAny) -> Self {
        Self
    }

    fn differs_for_readers(&self, _: &Self) -> bool {
        true
    }
}
