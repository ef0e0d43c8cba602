//! The hostnames that each tenant holds. They are in the hub's namespace, so they outlast the tenant's.

use std::collections::BTreeMap;
use std::sync::Arc;

use fairlead_api::{Ledger, LedgerSpec, NameClaim, NamePurpose};
use fairlead_runtime::Key;
use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;

use super::indexed::Indexes;
use crate::index::HostnameIndex;

const PREFIX: &str = "names.";

/// One use of a hostname by one tenant.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Name {
    /// The tenant's namespace.
    pub namespace: Arc<str>,
    pub purpose: NamePurpose,
    pub hostname: Arc<str>,
}

impl Name {
    /// The name that `key`, which is a namespace and a hostname, has for `purpose`.
    pub fn new(key: &Key, purpose: NamePurpose) -> Self {
        Self { namespace: key.namespace.clone(), purpose, hostname: key.name.clone() }
    }

    /// The key of the name's DNSEndpoint or Certificate.
    pub fn object(&self) -> Key {
        let name = match self.purpose {
            NamePurpose::Certificate => fairlead_proto::hub_names::certificate(&self.hostname),
            NamePurpose::Domain | NamePurpose::Record => fairlead_proto::hub_names::record(&self.hostname),
        };
        Key::new(self.namespace.clone(), name)
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Claim {
    pub since: Timestamp,
    /// Since when nothing has asked for the name.
    pub released: Option<Timestamp>,
}

/// One tenant's claims.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct NameLedger {
    pub claims: BTreeMap<Name, Claim>,
    /// When the tenant got each of its recent certificates, the oldest first.
    pub new_certificates: Vec<Timestamp>,
}

impl NameLedger {
    /// The key of the Ledger of the tenant with this `namespace`.
    pub fn key(hub_namespace: &str, namespace: &str) -> Key {
        Key::new(hub_namespace, format!("{PREFIX}{namespace}"))
    }

    /// The namespace of the tenant whose names the Ledger `key` holds, if it holds names.
    pub fn namespace<'k>(hub_namespace: &str, key: &'k Key) -> Option<&'k str> {
        key.name.strip_prefix(PREFIX).filter(|_| *key.namespace == *hub_namespace)
    }

    pub fn read(namespace: &str, Ledger { spec, .. }: Ledger) -> Self {
        let namespace: Arc<str> = namespace.into();
        let read = |NameClaim { hostname, purpose, since, released_at }| {
            let name = Name { namespace: namespace.clone(), purpose, hostname: hostname.into() };
            (name, Claim { since: since.0, released: released_at.map(|time| time.0) })
        };
        Self {
            claims: spec.names.into_iter().map(read).collect(),
            new_certificates: spec.new_certificates.into_iter().map(|time| time.0).collect(),
        }
    }

    pub fn spec(&self) -> LedgerSpec {
        let write = |(name, claim): (&Name, &Claim)| NameClaim {
            hostname: name.hostname.to_string(),
            purpose: name.purpose,
            since: Time(claim.since),
            released_at: claim.released.map(Time),
        };
        LedgerSpec {
            names: self.claims.iter().map(write).collect(),
            new_certificates: self.new_certificates.iter().copied().map(Time).collect(),
            ..LedgerSpec::default()
        }
    }
}

#[derive(Debug, Default)]
pub struct NameLedgerIndex {
    /// Every claim, with the time since which it is held.
    pub claims: HostnameIndex<(Timestamp, Name)>,
}

impl Indexes<NameLedger> for NameLedgerIndex {
    fn update(&mut self, _: &Key, ledger: &NameLedger, present: bool) {
        for (name, claim) in &ledger.claims {
            self.claims.set(&name.hostname, &(claim.since.max(Timestamp::UNIX_EPOCH), name.clone()), present);
        }
    }
}
