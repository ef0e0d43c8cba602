//! Certificates and keys: the hub's CA, join tokens, the checks on tenants' certificates, and dialling with mTLS.

pub mod authority;
pub mod dial;
pub mod identity;
mod pem;
pub mod possession;
pub mod secret;
mod token;

use std::sync::Arc;

use rustls::crypto::CryptoProvider;

pub use self::token::{JoinToken, MalformedToken};

/// The cryptography behind every TLS connection of Fairlead's own.
#[allow(deprecated, reason = "ring lacks post-quantum key exchange, but is the one provider in the workspace")]
pub fn provider() -> Arc<CryptoProvider> {
    Arc::new(rustls::crypto::ring::default_provider())
}
