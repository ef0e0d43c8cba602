//! The objects to check, and what was found while they were read.

use std::collections::{BTreeMap, BTreeSet};

use fairlead_proto::Reason;
use fairlead_runtime::Key;
use fairlead_translation::cache::{Part, Source};
use fairlead_translation::notice::Notice;
use fairlead_translation::offline::Driver;
use serde::Serialize;
use serde_json::Value;

/// The watched kinds that are left out: pods are taken to be healthy, and only a real hub can judge sharing.
const LEFT_OUT: [&str; 4] = ["Node", "EndpointSlice", "ExportedServiceSet", "ImportListeners"];
const CLUSTER_SCOPED: [&str; 3] = ["IngressClass", "GatewayClass", "Namespace"];

/// An object's kind and key.
pub type Identity = (String, Key);

/// One thing that Fairlead would not honour.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Cause {
    pub reason: String,
    /// Whether requests would fail or be refused.
    pub fails: bool,
    pub message: String,
    pub remedy: String,
}

impl Cause {
    pub fn difference(reason: Reason, message: impl Into<String>, remedy: impl Into<String>) -> Self {
        Self { reason: reason.to_string(), fails: false, message: message.into(), remedy: remedy.into() }
    }

    pub fn refusal(reason: Reason, message: impl Into<String>, remedy: impl Into<String>) -> Self {
        Self { fails: true, ..Self::difference(reason, message, remedy) }
    }
}

impl From<Notice> for Cause {
    fn from(Notice { reason, fails, message, .. }: Notice) -> Self {
        let remedy = reason.remedy().unwrap_or_default();
        Self { fails, ..Self::difference(reason, message, remedy) }
    }
}

/// An object as the API server would hold it.
pub struct Item {
    pub object: Value,
    /// The file and the line that the object is from.
    pub source: Option<String>,
    /// What is wrong with the way in which the object is written.
    pub causes: Vec<Cause>,
}

pub struct Inventory {
    /// An agent with no objects, which tells what is watched and what can be read.
    agent: Driver,
    pub items: BTreeMap<Identity, Item>,
    /// How many objects there are of each kind that Fairlead does not read.
    pub not_examined: BTreeMap<String, usize>,
    /// What could not be read from the cluster, and why.
    pub unchecked: BTreeSet<String>,
}

impl Inventory {
    pub fn new(agent: Driver) -> Self {
        Self { agent, items: BTreeMap::new(), not_examined: BTreeMap::new(), unchecked: BTreeSet::new() }
    }

    /// The kinds that the check reads.
    pub fn kinds(&self) -> impl Iterator<Item = Source> {
        self.agent.sources().filter(|it| matches!(it.part, Part::All | Part::Metadata) && !LEFT_OUT.contains(&it.kind))
    }

    /// Adds an object, and returns the one that it replaces.
    pub fn add(&mut self, mut item: Item) -> Option<Item> {
        if let Some(cause) = self.agent.unreadable(&item.object) {
            let message = format!("It cannot be read: {cause}.");
            item.causes.push(Cause::refusal(Reason::Invalid, message, "Correct that field."));
        }
        self.items.insert(identity(&item.object), item)
    }

    /// The objects of a kind.
    pub fn all(&self, kind: &str) -> impl Iterator<Item = (&Key, &Value)> {
        let of_kind = self.items.range((kind.to_owned(), Key::default())..).take_while(move |(id, _)| id.0 == kind);
        of_kind.map(|((_, key), item)| (key, &item.object))
    }
}

pub fn is_cluster_scoped(kind: &str) -> bool {
    CLUSTER_SCOPED.contains(&kind)
}

pub fn identity(object: &Value) -> Identity {
    let meta = &object["metadata"];
    (text(&object["kind"]).to_owned(), Key::new(text(&meta["namespace"]), text(&meta["name"])))
}

/// A string's text. Any other value reads as empty.
pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

/// Every value of a field of this name, at any depth, with the object that has the field.
pub fn fields_named<'a>(value: &'a Value, name: &str) -> Vec<(&'a Value, &'a Value)> {
    let children: Vec<_> = match value {
        Value::Object(fields) => fields.values().collect(),
        Value::Array(items) => items.iter().collect(),
        _ => return Vec::new(),
    };
    let own = value.get(name).map(|field| (value, field));
    own.into_iter().chain(children.into_iter().flat_map(|child| fields_named(child, name))).collect()
}
