//! ReferenceGrants: which references may cross namespaces.

use fairlead_api::tenant_cluster::{GATEWAY_API, GrantSpec, GroupKind};
use fairlead_proto::Reason;
use fairlead_runtime::{Entry, Key};
use serde::Deserialize;

use crate::cache::{Source, Watched};
use crate::engine::Reader;
use crate::notice::Notice;

#[derive(Deserialize, PartialEq)]
pub(crate) struct Grant {
    spec: GrantSpec,
}

impl Watched for Grant {
    const SOURCE: Source = Source::custom(GATEWAY_API, "ReferenceGrant", "referencegrants", &["v1", "v1beta1"]);
    type Wire = Self;

    fn of(wire: Self::Wire) -> Self {
        wire
    }

    fn index_keys(&self, key: &Key) -> Vec<Key> {
        self.spec.namespaces().map(|namespace| key.sibling(namespace)).collect()
    }
}

/// Whether an object of the kind `from` in `namespace` may refer to `target`, of the kind `to`.
pub(crate) fn permits(cx: &Reader, from: GroupKind, namespace: &str, to: GroupKind, target: &Key) -> bool {
    let allows = |(_, grant): (_, &Entry<Grant>)| grant.spec.allows(from, namespace, to, &target.name);
    *target.namespace == *namespace || cx.by_index::<Grant>(&target.sibling(namespace)).into_iter().any(allows)
}

/// Like [`permits`] for a referrer of Gateway API, with what to tell it if the reference is not permitted.
pub(crate) fn require(
    cx: &Reader,
    from: &'static str,
    namespace: &str,
    to: GroupKind,
    target: &Key,
) -> Result<(), Notice> {
    if permits(cx, (GATEWAY_API, from), namespace, to, target) {
        return Ok(());
    }
    let message = format!(
        "No ReferenceGrant lets a {from} in {namespace} use the {} {target}. Create one in {}.",
        to.1, target.namespace
    );
    Err(Notice::warning(Reason::RefNotPermitted, message))
}
