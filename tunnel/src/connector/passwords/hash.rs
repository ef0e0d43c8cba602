//! Compares a password with a hash.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use fairlead_api::tenant_cluster::HashScheme;
use ring::digest::{SHA1_FOR_LEGACY_USE_ONLY, digest};
use sha_crypt::{PasswordVerifier, ShaCrypt};
use subtle::ConstantTimeEq;
use unix_crypt::apr1;

/// A hash that is well formed, and cheap enough to check. It has no `Debug`, to keep it out of logs.
#[derive(PartialEq, Eq)]
pub(super) struct Hash {
    scheme: HashScheme,
    text: Box<str>,
}

impl Hash {
    pub fn parse(text: &str) -> Option<Self> {
        Some(Self { scheme: HashScheme::of(text).ok()?, text: text.into() })
    }

    pub fn as_bytes(&self) -> &[u8] {
        self.text.as_bytes()
    }

    /// Whether this is the hash of `password`. It blocks while it hashes, and compares in constant time.
    pub fn matches(&self, password: &[u8]) -> bool {
        let is_same = |computed: &[u8]| bool::from(computed.ct_eq(self.as_bytes()));
        let salt = self.text.split('$').nth(2).unwrap_or_default().as_bytes();
        match self.scheme {
            // The library's own `verify` does not compare in constant time.
            HashScheme::Apr1 => {
                salt.try_into().is_ok_and(|salt| is_same(&apr1::to_hash_string(apr1::encode(password, salt), salt)))
            }
            HashScheme::Md5Crypt => is_same(&md5crypt::md5crypt(password, salt)),
            HashScheme::Bcrypt => bcrypt::verify(password, &self.text).unwrap_or(false),
            HashScheme::Sha1 => {
                is_same(format!("{{SHA}}{}", STANDARD.encode(digest(&SHA1_FOR_LEGACY_USE_ONLY, password))).as_bytes())
            }
            HashScheme::ShaCrypt => ShaCrypt::default().verify_password(password, &*self.text).is_ok(),
        }
    }
}
