//! What the agent keeps of Gateways and ListenerSets.

use std::collections::BTreeMap;

use fairlead_api::tenant_cluster::GATEWAY_API;
use fairlead_runtime::Key;
use gateway_api::experimental::gateways::{
    GatewayAddresses, GatewayAllowedListeners, GatewayDefaultScope, GatewayInfrastructure, GatewayListeners,
    GatewayStatus, GatewayTls,
};
use gateway_api::experimental::listenersets::ListenerSetParentRef;
use kube::api::ObjectMeta;
use serde::Deserialize;
use serde_json::{Map, Value};

use super::{decode, referent};
use crate::annotations::{Guard, guard};
use crate::cache::{Source, Watched, created, without_tracking};

/// An object as the API server sends it.
#[derive(Deserialize)]
pub(super) struct Wire<Spec> {
    pub metadata: ObjectMeta,
    pub spec: Spec,
    #[serde(default)]
    pub status: Value,
}

#[derive(PartialEq)]
pub(super) struct Meta {
    pub created: i64,
    pub generation: Option<i64>,
    pub deleting: bool,
    /// The annotations, without tracking keys.
    pub annotations: BTreeMap<String, String>,
    /// The keys of the labels that look like guards.
    pub guard_labels: Vec<String>,
}

impl Meta {
    pub fn of(meta: ObjectMeta) -> Self {
        Self {
            created: created(&meta),
            generation: meta.generation,
            deleting: meta.deletion_timestamp.is_some(),
            annotations: without_tracking(meta.annotations),
            guard_labels: meta
                .labels
                .unwrap_or_default()
                .into_keys()
                .filter(|key| guard::concerns_label(key))
                .collect(),
        }
    }

    pub fn guard(&self) -> Guard {
        Guard::read(&self.annotations).and_misplaced(&self.annotations).and_labels(&self.guard_labels)
    }
}

/// A listener of a Gateway or a ListenerSet.
#[derive(PartialEq)]
pub(super) struct ListenerSpec {
    pub fields: GatewayListeners,
    /// Why the listener cannot be read. `fields` then has only what tells it from other listeners.
    pub unreadable: Option<String>,
}

impl ListenerSpec {
    fn of(value: &Value) -> Self {
        let text = |name: &str| value[name].as_str().map(String::from);
        let outline = || GatewayListeners {
            name: text("name").unwrap_or_default(),
            hostname: text("hostname"),
            protocol: text("protocol").unwrap_or_default(),
            port: i32::deserialize(&value["port"]).unwrap_or_default(),
            ..Default::default()
        };
        match decode::exactly(value) {
            Ok(fields) => Self { fields, unreadable: None },
            Err(cause) => Self { fields: outline(), unreadable: Some(cause) },
        }
    }
}

pub(super) const GATEWAY: &str = "Gateway";

#[derive(PartialEq)]
pub(super) struct Gateway {
    pub meta: Meta,
    pub spec: GatewaySpec,
    pub status: GatewayStatus,
}

#[derive(Default, PartialEq)]
pub(super) struct GatewaySpec {
    pub class: String,
    pub listeners: Vec<ListenerSpec>,
    pub addresses: Vec<GatewayAddresses>,
    pub allowed_listeners: GatewayAllowedListeners,
    pub default_scope: Option<GatewayDefaultScope>,
    pub infrastructure: GatewayInfrastructure,
    pub tls: GatewayTls,
    /// Which of these fields cannot be read, and why.
    pub unreadable: Vec<(String, String)>,
}

impl GatewaySpec {
    fn read(&mut self, name: &str, value: &Value) -> Result<(), String> {
        match name {
            "gatewayClassName" => self.class = decode::exactly(value)?,
            "listeners" => self.listeners = value.as_array().into_iter().flatten().map(ListenerSpec::of).collect(),
            "addresses" => self.addresses = decode::exactly(value)?,
            "allowedListeners" => self.allowed_listeners = decode::exactly(value)?,
            "defaultScope" => self.default_scope = decode::exactly(value)?,
            "infrastructure" => self.infrastructure = decode::exactly(value)?,
            "tls" => self.tls = decode::exactly(value)?,
            _ => return Err(decode::unknown_field(name)),
        }
        Ok(())
    }
}

impl Gateway {
    pub fn shown_addresses(&self) -> Vec<String> {
        self.status.addresses.iter().flatten().map(|address| address.value.clone()).collect()
    }
}

impl Watched for Gateway {
    const SOURCE: Source = Source::custom(GATEWAY_API, GATEWAY, "gateways", &["v1"]);
    type Wire = Wire<Map<String, Value>>;

    fn of(wire: Self::Wire) -> Self {
        let mut spec = GatewaySpec::default();
        for (name, value) in &wire.spec {
            if let Err(cause) = spec.read(name, value) {
                spec.unreadable.push((name.clone(), cause));
            }
        }
        Self { meta: Meta::of(wire.metadata), spec, status: serde_json::from_value(wire.status).unwrap_or_default() }
    }

    fn differs_for_readers(&self, old: &Self) -> bool {
        self.meta != old.meta || self.spec != old.spec || self.status.addresses != old.status.addresses
    }
}

pub(super) const LISTENER_SET: &str = "ListenerSet";

#[derive(PartialEq)]
pub(super) struct ListenerSet {
    pub meta: Meta,
    parent: ListenerSetParentRef,
    pub listeners: Vec<ListenerSpec>,
    /// The set's status, read as a Gateway's, which has the same fields and more.
    pub status: GatewayStatus,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct ListenerSetSpec {
    parent_ref: ListenerSetParentRef,
    listeners: Vec<Value>,
}

impl Watched for ListenerSet {
    const SOURCE: Source = Source::custom(GATEWAY_API, LISTENER_SET, "listenersets", &["v1"]);
    type Wire = Wire<ListenerSetSpec>;

    fn of(wire: Self::Wire) -> Self {
        Self {
            meta: Meta::of(wire.metadata),
            parent: wire.spec.parent_ref,
            listeners: wire.spec.listeners.iter().map(ListenerSpec::of).collect(),
            status: serde_json::from_value(wire.status).unwrap_or_default(),
        }
    }

    fn differs_for_readers(&self, old: &Self) -> bool {
        self.meta != old.meta || self.parent != old.parent || self.listeners != old.listeners
    }

    /// A ListenerSet is indexed by its Gateway.
    fn index_keys(&self, key: &Key) -> Vec<Key> {
        let ListenerSetParentRef { group, kind, name, namespace } = &self.parent;
        let is_gateway =
            group.as_deref().unwrap_or(GATEWAY_API) == GATEWAY_API && kind.as_deref().unwrap_or(GATEWAY) == GATEWAY;
        is_gateway.then(|| referent(&key.namespace, namespace.as_deref(), name)).into_iter().collect()
    }
}
