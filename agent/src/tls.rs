//! Certificates and authorities: whether they can be used, and sending those that are.

use fairlead_proto::put::Object;
use fairlead_proto::{Kind, Origin, Secret, SecretContent, names};
use fairlead_runtime::Key;

use crate::cache::contents::{Content, Holder};
use crate::engine::Pass;

/// Why a Secret or ConfigMap cannot be used. It is displayed as a sentence with the cause and the remedy.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Unusable {
    /// It does not exist.
    #[error("The {0:?} {1} does not exist. Create it, or name another.")]
    Missing(Holder, Key),
    /// It lacks a key, or what is there is not valid.
    #[error("The {0:?} {1} cannot be used: {2}.")]
    Invalid(Holder, Key, String),
}

/// Checks the certificate and key in a Secret, and sends nothing.
pub fn check_certificate(pass: &Pass, key: &Key) -> Result<(), Unusable> {
    read_certificate(pass, key).map(drop)
}

/// Sends the certificate and key in a Secret to the hub, and returns their name there.
pub fn certificate(pass: &Pass, key: &Key) -> Result<String, Unusable> {
    read_certificate(pass, key).map(|secret| send(pass, secret))
}

/// Checks the `ca.crt` of a Secret or ConfigMap, and sends nothing.
pub fn check_authorities(pass: &Pass, holder: Holder, key: &Key) -> Result<(), Unusable> {
    read_authorities(pass, holder, key).map(drop)
}

/// Sends the `ca.crt` of one object or more to the hub as one bundle, and returns its name there.
pub fn authorities(pass: &Pass, first: &(Holder, Key), rest: &[(Holder, Key)]) -> Result<String, Unusable> {
    let mut bundle = read_authorities(pass, first.0, &first.1)?;
    for (holder, key) in rest {
        bundle.certificates += &format!("\n{}", read_authorities(pass, *holder, key)?.certificates);
        if let Some(origin) = &mut bundle.origin {
            origin.name = names::hashed(&first.1.name, &format!("{}+{holder:?}/{key}", origin.name));
        }
    }
    if !rest.is_empty() {
        fairlead_pki::secret::check(&bundle)
            .map_err(|cause| Unusable::Invalid(first.0, first.1.clone(), cause.to_string()))?;
    }
    Ok(send(pass, bundle))
}

fn read_certificate(pass: &Pass, key: &Key) -> Result<Secret, Unusable> {
    let source = Source::open(pass, Holder::Secret, key)?;
    let (certificates, private) = (source.text("tls.crt")?, source.text("tls.key")?);
    let secret = fairlead_pki::secret::from_pem(
        source.origin("Secret".into()),
        SecretContent::Certificate { chain: &certificates, key: &private },
    );
    let checked = source.content.as_certificate.get_or_init(|| fairlead_pki::secret::check(&secret));
    checked.as_ref().map_err(|cause| source.invalid(cause))?;
    Ok(secret)
}

fn read_authorities(pass: &Pass, holder: Holder, key: &Key) -> Result<Secret, Unusable> {
    let source = Source::open(pass, holder, key)?;
    // One Secret may be both a certificate and an authority, which are two objects at the hub.
    let origin = source.origin(format!("{holder:?}-CA"));
    let secret = fairlead_pki::secret::from_pem(origin, SecretContent::Authorities(&source.text("ca.crt")?));
    let checked = source.content.as_authorities.get_or_init(|| fairlead_pki::secret::check(&secret));
    checked.as_ref().map_err(|cause| source.invalid(cause))?;
    Ok(secret)
}

fn send(pass: &Pass, secret: Secret) -> String {
    let name = secret.origin.as_ref().map(names::secret).unwrap_or_default();
    pass.out.describe((Kind::Secret, name.clone()), Object::Secret(secret), 0, Vec::new());
    name
}

struct Source<'a> {
    holder: Holder,
    key: &'a Key,
    content: &'a Content,
}

impl<'a> Source<'a> {
    fn open(pass: &Pass<'a>, holder: Holder, key: &'a Key) -> Result<Self, Unusable> {
        let content = pass.content(holder, key).ok_or_else(|| Unusable::Missing(holder, key.clone()))?;
        Ok(Self { holder, key, content })
    }

    fn text(&self, name: &str) -> Result<String, Unusable> {
        self.content.text(name).map(str::to_owned).ok_or_else(|| self.invalid(&format!("it needs the key {name}")))
    }

    fn origin(&self, kind: String) -> Origin {
        let Key { namespace, name } = self.key;
        Origin {
            kind,
            namespace: namespace.to_string(),
            name: name.to_string(),
            uid: self.content.revision.uid.to_string(),
        }
    }

    fn invalid(&self, cause: &dyn std::fmt::Display) -> Unusable {
        Unusable::Invalid(self.holder, self.key.clone(), cause.to_string())
    }
}
