//! Records for tests, and writes applied to them as a watch would show them.

use std::sync::Arc;

use fairlead_api::{HubConfig, HubConfigSpec, Tenant, TenantSpec, names};
use fairlead_pki::JoinToken;
use fairlead_pki::authority::{Authority, CaSecret, History};
use fairlead_pki::identity::{Agent, random_id};
use fairlead_runtime::{Action, Event, Key, Revision, Store, Write};
use jiff::{SignedDuration, Timestamp};
use k8s_openapi::api::core::v1::Secret;
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use serde_json::{Value, json};

use crate::cache::indexed::{Cache, Indexes};
use crate::cache::{CrdCache, NamespaceRecord, SecretRecord};
use crate::credentials::enrolment::{Denial, JoinAttempt};
use crate::credentials::secret::Fields;
use crate::credentials::{create_ca, enrolment};

pub const TENANT: &str = "east";
pub const NAMESPACE: &str = "tenant-east";
pub const CLUSTER: &str = "cluster-1";

pub fn seconds(count: i64) -> SignedDuration {
    SignedDuration::from_secs(count)
}

/// A revision that no object has had.
pub fn revision() -> Revision {
    Revision { uid: "uid".into(), version: random_id().into() }
}

/// Stores a new version.
pub fn put<T, I: Indexes<T>>(store: &mut Cache<T, I>, key: &Key, value: T) {
    store.apply(Event::Put(key.clone(), revision(), value));
}

pub fn secret(fields: &Fields) -> SecretRecord {
    SecretRecord { data: fields.iter().map(|(key, value)| ((*key).to_owned(), value.clone().into_bytes())).collect() }
}

pub fn authority() -> Authority {
    authority_of(&create_ca::generate(Timestamp::now()).unwrap())
}

/// The authority of a hub that has only ever had this CA Secret.
pub fn authority_of(fields: &Fields) -> Authority {
    let ca_secret = CaSecret::load(&secret(fields).data, Timestamp::now()).unwrap();
    Authority::new(&ca_secret, &History::default(), Default::default(), Timestamp::now()).unwrap()
}

pub fn chain(pem: &str) -> Vec<CertificateDer<'static>> {
    CertificateDer::pem_slice_iter(pem.as_bytes()).map(Result::unwrap).collect()
}

/// One Tenant, whose namespace is listed and empty.
pub fn crds() -> CrdCache {
    let mut crds = CrdCache::default();
    put(&mut crds.tenants, &Key::cluster(TENANT), Tenant::new(TENANT, TenantSpec::default()));
    let namespace = NamespaceRecord { tenant: Some(Arc::from(TENANT)), ..Default::default() };
    put(&mut crds.namespaces, &Key::cluster(NAMESPACE), namespace);
    crds.secrets.apply(Event::Listed(NAMESPACE.into()));
    crds
}

pub fn edit_tenant(crds: &mut CrdCache, edit: impl FnOnce(&mut Tenant)) {
    let mut tenant = crds.tenant(TENANT).unwrap().clone();
    edit(&mut tenant);
    put(&mut crds.tenants, &Key::cluster(TENANT), tenant);
}

pub fn set_lifetimes(crds: &mut CrdCache, lifetimes: Value) {
    let spec: HubConfigSpec = serde_json::from_value(json!({"lifetimes": lifetimes})).unwrap();
    put(&mut crds.configs, &Key::cluster(names::HUB_CONFIG), HubConfig::new(names::HUB_CONFIG, spec));
}

/// Applies a write if its precondition holds, and says whether it did.
pub fn apply(crds: &mut CrdCache, write: &Write) -> bool {
    fn event<T, K: Into<T>>(
        store: &Store<T>,
        write: &Write,
        read: fn(Value) -> serde_json::Result<K>,
    ) -> Option<Event<T>> {
        let key = &write.target.key;
        let current =
            store.unreadable(key).map(|(revision, _)| revision).or(store.get(key).map(|entry| &entry.revision));
        let mut object = match &write.action {
            Action::Create(object) if current.is_none() => object.clone(),
            Action::Replace(revision, fields) if current == Some(revision) => {
                let mut object = json!({"metadata": {}});
                for (pointer, value) in fields {
                    *pointer[1..].split('/').fold(&mut object, |parent, name| &mut parent[name]) = value.clone();
                }
                object
            }
            Action::Delete(revision) if current == revision.as_ref() => return Some(Event::Gone(key.clone())),
            _ => return None,
        };
        object["metadata"]["generation"] = json!(1);
        Some(Event::Put(key.clone(), revision(), read(object).unwrap().into()))
    }
    macro_rules! to {
        ($store:expr, $kind:ty) => {
            event(&$store, write, serde_json::from_value::<$kind>).map(|event| $store.apply(event)).is_some()
        };
    }
    match &*write.target.kind.name {
        "Secret" if write.target.key.name.starts_with("tls-") => to!(crds.tls, Secret),
        "Secret" => to!(crds.secrets, Secret),
        "NodeSet" => to!(crds.node_sets, fairlead_api::NodeSet),
        "PodSet" => to!(crds.pod_sets, fairlead_api::PodSet),
        "Route" => to!(crds.routes, fairlead_api::Route),
        "Export" => to!(crds.exports, fairlead_api::Export),
        _ => to!(crds.balancers, fairlead_api::LoadBalancer),
    }
}

/// Plans the tenant's Secrets until they rest, and returns the token.
pub fn issue_token(crds: &mut CrdCache, authority: &Authority, now: Timestamp) -> JoinToken {
    for _ in 0..2 {
        for write in enrolment::plan(crds, authority, TENANT, now).0.writes {
            assert!(apply(crds, &write));
        }
    }
    assert!(enrolment::plan(crds, authority, TENANT, now).0.writes.is_empty());
    crds.secrets.get(&Key::new(NAMESPACE, names::JOIN_TOKEN)).unwrap().text("token").unwrap().parse().unwrap()
}

pub fn join(crds: &mut CrdCache, token: &JoinToken, key_fingerprint: &str, now: Timestamp) -> Result<Agent, Denial> {
    let accepted = enrolment::admit(crds, &JoinAttempt { token, key_fingerprint, cluster: CLUSTER }, now)?;
    assert!(accepted.write.is_none_or(|write| apply(crds, &write)));
    Ok(accepted.agent)
}
