//! The kinds of Secret, and how each is written in the model's message.

use std::fmt;

use crate::{Origin, Secret};

/// What a [`Secret`] holds. It has no `Debug`, to keep keys out of logs.
#[derive(Clone, Copy)]
pub enum SecretContent<'a> {
    /// What a server or a client proves itself with.
    Certificate {
        /// The certificates, starting with the leaf.
        chain: &'a str,
        /// The leaf's private key, which must not be empty.
        key: &'a str,
    },
    /// The authorities to trust, in PEM.
    Authorities(&'a str),
    /// The public keys of an issuer of tokens, as a JSON Web Key Set.
    KeySet(&'a str),
}

/// Which [`SecretContent`] a Secret has. A reference to a Secret of the wrong kind counts as one to a missing Secret.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum SecretKind {
    /// A chain and its key.
    Certificate,
    /// Authorities to trust.
    Authorities,
    /// A JSON Web Key Set.
    KeySet,
}

impl Secret {
    /// The Secret that holds `content`.
    pub fn new(origin: Origin, content: SecretContent) -> Self {
        let empty = Self { origin: Some(origin), ..Self::default() };
        match content {
            SecretContent::Certificate { chain, key } => Self { certificates: chain.into(), key: key.into(), ..empty },
            SecretContent::Authorities(bundle) => Self { certificates: bundle.into(), ..empty },
            SecretContent::KeySet(keys) => Self { key_set: keys.into(), ..empty },
        }
    }

    /// What the Secret holds. Every release tells a certificate from authorities by the key, so each further kind has a
    /// field of its own, for which an older hub refuses the Secret.
    pub fn content(&self) -> SecretContent<'_> {
        let Self { origin: _, certificates, key, key_set } = self;
        match key.is_empty() {
            _ if !key_set.is_empty() => SecretContent::KeySet(key_set),
            true => SecretContent::Authorities(certificates),
            false => SecretContent::Certificate { chain: certificates, key },
        }
    }

    /// Which kind of content the Secret holds.
    pub fn kind(&self) -> SecretKind {
        match self.content() {
            SecretContent::Certificate { .. } => SecretKind::Certificate,
            SecretContent::Authorities(_) => SecretKind::Authorities,
            SecretContent::KeySet(_) => SecretKind::KeySet,
        }
    }
}

/// Leaves out the key, so that no log holds it.
impl fmt::Debug for Secret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Secret").field("origin", &self.origin).finish_non_exhaustive()
    }
}
