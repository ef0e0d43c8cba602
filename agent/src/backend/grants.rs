//! ReferenceGrants: which references may cross namespaces.

use fairlead_runtime::Key;
use gateway_api::experimental::referencegrants::ReferenceGrantSpec;

use crate::cache::{Source, Watched};
use crate::engine::Pass;
use crate::notice::Notice;
use crate::sources::gateway::objects::Wire;

/// An API group, which is empty for the core group, and a kind.
pub(crate) type GroupKind = (&'static str, &'static str);

#[derive(PartialEq)]
pub(crate) struct Grant(ReferenceGrantSpec);

impl Watched for Grant {
    const SOURCE: Source = crate::sources::gateway::source("ReferenceGrant", "referencegrants", &["v1", "v1beta1"]);
    type Wire = Wire<ReferenceGrantSpec>;

    fn of(wire: Self::Wire) -> Self {
        Self(wire.spec)
    }

    fn filed_under(&self, key: &Key) -> Vec<Key> {
        self.0.from.iter().map(|from| key.sibling(from.namespace.as_str())).collect()
    }
}

/// Whether an object of the kind `from` in `namespace` may refer to `target`, of the kind `to`.
pub(crate) fn permits(pass: &Pass, from: GroupKind, namespace: &str, to: GroupKind, target: &Key) -> bool {
    let allows = |Grant(grant): &Grant| {
        let named = |name: &Option<String>| name.as_deref().is_none_or(|name| name == &*target.name);
        grant.from.iter().any(|one| (&*one.group, &*one.kind) == from && one.namespace == namespace)
            && grant.to.iter().any(|one| (&*one.group, &*one.kind) == to && named(&one.name))
    };
    *target.namespace == *namespace
        || pass.filed::<Grant>(&target.sibling(namespace)).into_iter().any(|(_, grant)| allows(grant))
}

/// The same for a kind of Gateway API, with what to say if it may not.
pub(crate) fn require(
    pass: &Pass,
    from: &'static str,
    namespace: &str,
    to: GroupKind,
    target: &Key,
) -> Result<(), Notice> {
    if permits(pass, (crate::sources::gateway::GROUP, from), namespace, to, target) {
        return Ok(());
    }
    let message = format!(
        "No ReferenceGrant lets a {from} in {namespace} use the {} {target}. Create one in {}.",
        to.1, target.namespace
    );
    Err(Notice::warning("RefNotPermitted", message))
}
