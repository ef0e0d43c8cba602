//! Where a key set comes from, and the names that follow from that.

use fairlead_proto::{Digest, Origin};
use fairlead_runtime::Key;

use crate::cache::ContentKind;
use crate::engine::origin;

/// Where a key set comes from.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Source {
    /// A URL of the key set. `authorities` names a Secret or ConfigMap whose ca.crt is trusted in place of the system's.
    Url { url: String, authorities: Option<(ContentKind, Key)> },
    /// OpenID Connect discovery: ISSUER/.well-known/openid-configuration names the URL.
    Discovery { issuer: String, authorities: Option<(ContentKind, Key)> },
    /// The key `jwks.json` of a ConfigMap or Secret, or its only key.
    Object(ContentKind, Key),
}

impl Source {
    /// The key of the source's job. The Secret's name follows from it, so it must be the same in every release.
    pub(super) fn key(&self, namespace: &str) -> Key {
        let (kind, address, object) = match self {
            Self::Url { url, authorities } => ("url", url, authorities),
            Self::Discovery { issuer, authorities } => ("issuer", issuer, authorities),
            Self::Object(holder, key) => return key.sibling(format!("{holder:?}/{}", key.name)),
        };
        let object = object.as_ref().map(|(holder, key)| format!("{holder:?}/{key}")).unwrap_or_default();
        Key::new(namespace, format!("{kind}-{}", Digest::of(format!("{object} {address}"))))
    }

    /// The origin of the Secret that the job with the key `job` desires. The model demands a UID, which a URL lacks.
    pub(super) fn origin(&self, job: &Key) -> Origin {
        match self {
            Self::Url { .. } | Self::Discovery { .. } => origin("KeySet", job, "none"),
            Self::Object(holder, key) => origin(&format!("{holder:?}-KeySet"), key, "none"),
        }
    }
}
