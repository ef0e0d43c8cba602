//! Checks the passwords of basic authentication for Envoy, so that their hashes never leave the tenant.
//!
//! ```text
//! stream ──▶ server ──▶ checker ──▶ a remembered verdict
//!                        ▲   └────▶ fair_queue ──▶ hash, on another thread
//!     the Secret ──▶ files
//! ```
//!
//! [`fairlead_proto::tunnel::passwords`] describes the requests and their answers.

mod checker;
mod credentials;
mod fair_queue;
mod files;
mod hash;
mod server;

use fairlead_proto::stream_attempt::Outcome;
use fairlead_proto::tunnel::OWN_NAMESPACE;
use fairlead_proto::tunnel::passwords::{PORT, SERVICE};

pub(super) use self::checker::Checker;
pub use self::files::PasswordFiles;
use crate::messages::Open;

/// Whether a stream may have passwords checked. `None` if the stream leads somewhere else.
pub(super) fn admit(open: &Open) -> Option<Result<(), Outcome>> {
    let is_allowed = open.importer.is_empty() && !open.udp && open.port == u32::from(PORT);
    (open.namespace == OWN_NAMESPACE && open.service == SERVICE).then_some(if is_allowed {
        Ok(())
    } else {
        Err(Outcome::NotPublished)
    })
}

#[cfg(test)]
mod tests;
