//! Checks certificates and authorities, and sends the usable ones to the hub.

use fairlead_proto::put::Object;
use fairlead_proto::{Kind, Secret, SecretContent, SecretKind, names};
use fairlead_runtime::Key;

use crate::cache::ContentKind;
use crate::engine::{JobContext, Reader, origin};

/// Why a Secret or ConfigMap cannot be used. It is displayed as a sentence with the cause and the remedy.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Unusable {
    /// The object does not exist.
    #[error("The {0:?} {1} does not exist. Create it, or name another.")]
    Missing(ContentKind, Key),
    /// The object lacks a key, or what is there is not valid.
    #[error("The {0:?} {1} cannot be used: {2}.")]
    Invalid(ContentKind, Key, String),
}

/// Sends the `ca.crt` of one object or more to the hub as one bundle, and returns its name there.
pub fn authorities(
    cx: &JobContext,
    first: &(ContentKind, Key),
    rest: &[(ContentKind, Key)],
) -> Result<String, Unusable> {
    let mut bundle = read(cx, first.0, &first.1, SecretKind::Authorities)?;
    for (holder, key) in rest {
        let next = read(cx, *holder, key, SecretKind::Authorities)?;
        let mut origin = bundle.origin.take().unwrap_or_default();
        origin.name = names::hashed(&first.1.name, &format!("{}+{holder:?}/{key}", origin.name));
        bundle =
            Secret::new(origin, SecretContent::Authorities(&format!("{}\n{}", bundle.certificates, next.certificates)));
    }
    if !rest.is_empty() {
        fairlead_pki::secret::check(&bundle)
            .map_err(|cause| Unusable::Invalid(first.0, first.1.clone(), cause.to_string()))?;
    }
    Ok(send(cx, bundle))
}

/// Sends a Secret to the hub, and returns its name there.
pub fn send(cx: &JobContext, secret: Secret) -> String {
    let name = secret.origin.as_ref().map(names::secret).unwrap_or_default();
    cx.out.set_desired((Kind::Secret, name.clone()), Object::Secret(secret), 0, Vec::new());
    name
}

/// Reads and checks a certificate with its key, or the authorities in `ca.crt`. It sends nothing.
pub fn read(cx: &Reader, holder: ContentKind, key: &Key, kind: SecretKind) -> Result<Secret, Unusable> {
    let content = cx.content(holder, key).ok_or_else(|| Unusable::Missing(holder, key.clone()))?;
    let invalid = |cause| Unusable::Invalid(holder, key.clone(), cause);
    // A blank value counts as missing. With an empty key, the hub would take a certificate for an authority.
    let text = |name| content.text(name).ok_or_else(|| invalid(format!("it needs the key {name}")));
    // One Secret may be both a certificate and an authority, which are two objects at the hub.
    let (origin_kind, pem, checked) = match kind {
        SecretKind::Certificate => (
            "Secret".into(),
            SecretContent::Certificate { chain: text("tls.crt")?, key: text("tls.key")? },
            &content.as_certificate,
        ),
        SecretKind::Authorities | SecretKind::KeySet => {
            (format!("{holder:?}-CA"), SecretContent::Authorities(text("ca.crt")?), &content.as_authorities)
        }
    };
    let secret = fairlead_pki::secret::from_pem(origin(&origin_kind, key, &content.revision.uid), pem);
    checked
        .get_or_init(|| fairlead_pki::secret::check(&secret))
        .as_ref()
        .map_err(|cause| invalid(cause.to_string()))?;
    Ok(secret)
}
