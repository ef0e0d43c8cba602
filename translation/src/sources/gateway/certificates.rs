//! References to certificates and authorities.

use fairlead_proto::{Reason, SecretKind};
use fairlead_runtime::Key;

use super::referent;
use crate::backend::grants;
use crate::cache::ContentKind;
use crate::engine::JobContext;
use crate::notice::{Notice, quoted};
use crate::tls;

pub(super) struct Reference<'a> {
    pub group: &'a str,
    pub kind: &'a str,
    pub namespace: Option<&'a str>,
    pub name: &'a str,
}

impl<'a> Reference<'a> {
    /// A reference whose group and kind default to those of a Secret.
    pub fn to_secret([group, kind, namespace]: [&'a Option<String>; 3], name: &'a str) -> Self {
        let (group, kind) = (group.as_deref().unwrap_or_default(), kind.as_deref().unwrap_or("Secret"));
        Self { group, kind, namespace: namespace.as_deref(), name }
    }
}

pub(super) struct Referrer<'a, 'p> {
    pub cx: &'a JobContext<'p>,
    pub kind: &'static str,
    pub namespace: &'a str,
    /// Whether what is usable goes to the hub. Otherwise it is only checked, and its name there is empty.
    pub sends: bool,
}

impl Referrer<'_, '_> {
    /// The name at the hub of a certificate with its key. `invalid` is the reason to give if it cannot be used.
    pub fn certificate(&self, reference: &Reference, invalid: Reason) -> Result<String, Notice> {
        if (reference.group, reference.kind) != ("", "Secret") {
            return Err(wrong_kind(invalid, reference, "a Secret"));
        }
        let key = self.reach(reference, "Secret")?;
        let secret = tls::read(self.cx, ContentKind::Secret, &key, SecretKind::Certificate);
        let secret = secret.map_err(|cause| Notice::warning(invalid, cause.to_string()))?;
        Ok(if self.sends { tls::send(self.cx, secret) } else { String::new() })
    }

    /// The name at the hub of those authorities that can be used, if any can. The others are added to `faults`, where
    /// `invalid_kind` is the reason for a kind that holds none.
    pub fn authorities<'r>(
        &self,
        references: impl IntoIterator<Item = Reference<'r>>,
        invalid_kind: Reason,
        faults: &mut Vec<Notice>,
    ) -> Option<String> {
        let invalid = |cause: tls::Unusable| Notice::warning(Reason::InvalidCACertificateRef, cause.to_string());
        let check = |reference: Reference| {
            let (holder, kind) = match (reference.group, reference.kind) {
                ("", "ConfigMap") => (ContentKind::ConfigMap, "ConfigMap"),
                ("", "Secret") => (ContentKind::Secret, "Secret"),
                _ => return Err(wrong_kind(invalid_kind.clone(), &reference, "a ConfigMap or a Secret")),
            };
            let key = self.reach(&reference, kind)?;
            tls::read(self.cx, holder, &key, SecretKind::Authorities).map_err(invalid)?;
            Ok((holder, key))
        };
        let usable: Vec<_> =
            references.into_iter().filter_map(|one| check(one).map_err(|fault| faults.push(fault)).ok()).collect();
        let (first, rest) = usable.split_first()?;
        if !self.sends {
            return Some(String::new());
        }
        tls::authorities(self.cx, first, rest).map_err(|cause| faults.push(invalid(cause))).ok()
    }

    fn reach(&self, reference: &Reference, kind: &'static str) -> Result<Key, Notice> {
        let key = referent(self.namespace, reference.namespace, reference.name);
        grants::require(self.cx, self.kind, self.namespace, ("", kind), &key).map(|()| key)
    }
}

fn wrong_kind(reason: Reason, Reference { group, kind, name, .. }: &Reference, wanted: &str) -> Notice {
    let message = format!("{name} is a {kind} of the group {}. Name {wanted}, whose group is \"\".", quoted(group));
    Notice::warning(reason, message)
}
