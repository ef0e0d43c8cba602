//! What a ReferenceGrant of Gateway API allows.

use serde::Deserialize;

/// An API group, which is empty for the core group, and a kind.
pub type GroupKind = (&'static str, &'static str);

/// The spec of a ReferenceGrant.
#[derive(Deserialize, PartialEq)]
pub struct GrantSpec {
    from: Vec<Party>,
    to: Vec<Party>,
}

/// An entry of `from`, which has a namespace, or of `to`, which may have a name.
#[derive(Deserialize, PartialEq)]
struct Party {
    group: String,
    kind: String,
    namespace: Option<String>,
    name: Option<String>,
}

impl GrantSpec {
    /// The namespaces from which the grant allows some reference.
    pub fn namespaces(&self) -> impl Iterator<Item = &str> {
        self.from.iter().filter_map(|from| from.namespace.as_deref())
    }

    /// Whether an object of the kind `from` in `namespace` may refer to the object `name` of the kind `to`.
    pub fn allows(&self, from: GroupKind, namespace: &str, to: GroupKind, name: &str) -> bool {
        let is = |party: &Party, kind| (&*party.group, &*party.kind) == kind;
        self.from.iter().any(|party| is(party, from) && party.namespace.as_deref() == Some(namespace))
            && self.to.iter().any(|party| is(party, to) && party.name.as_deref().is_none_or(|only| only == name))
    }
}
