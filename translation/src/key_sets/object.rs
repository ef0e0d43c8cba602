//! Reads what a source keeps in a Secret or ConfigMap: the key set itself, or the authorities of its server.

use fairlead_pki::secret::key_set;
use fairlead_proto::{Origin, Reason, Secret, SecretContent, SecretKind};
use fairlead_runtime::Key;

use crate::cache::ContentKind;
use crate::engine::{JobContext, Reader};
use crate::notice::Notice;
use crate::tls::{self, Unusable};

const DATA_KEY: &str = "jwks.json";

/// Sends the key set in an object to the hub.
pub(super) fn send(cx: &JobContext, holder: ContentKind, key: &Key, origin: Origin) -> Result<(), Notice> {
    let content = cx.content(holder, key).ok_or_else(|| explain(Unusable::Missing(holder, key.clone())))?;
    let invalid = |cause| explain(Unusable::Invalid(holder, key.clone(), cause));
    let only = content.entries().next().filter(|_| content.entries().count() == 1).map(|(_, text)| text);
    let text = content.text(DATA_KEY).or(only).ok_or_else(|| invalid(format!("it needs the key {DATA_KEY}")))?;
    let keys = key_set::tidy(text).map_err(|cause| invalid(cause.to_string()))?;
    let origin = Origin { uid: content.revision.uid.to_string(), ..origin };
    tls::send(cx, Secret::new(origin, SecretContent::KeySet(&keys)));
    Ok(())
}

/// The authorities in an object's `ca.crt`, in PEM.
pub(super) fn authorities(cx: &Reader, (holder, key): &(ContentKind, Key)) -> Result<String, Notice> {
    let bundle = tls::read(cx, *holder, key, SecretKind::Authorities).map_err(explain)?;
    Ok(bundle.certificates)
}

fn explain(cause: Unusable) -> Notice {
    Notice::warning(Reason::InvalidKeySet, cause.to_string())
}
