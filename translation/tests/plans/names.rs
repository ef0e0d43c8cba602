//! What the hub says of names and certificates, for the tests of each kind that can ask for them.

use fairlead_proto::{NameSettings, NameStatus, hub_message};

use crate::rig::Rig;

pub const HOSTNAME: &str = "fairlead.dev/hostname";
/// The hostname of the one certificate for all names directly under the tenant's domain.
pub const WILDCARD: &str = "*.east.test";

/// Gives a connected agent's tenant the domain `east.test`.
pub fn grant(rig: &mut Rig, has_issuer: bool) {
    rig.hear(hub_message::Body::Names(NameSettings { domain: "east.test".into(), has_issuer }));
}

/// Tells a connected agent that its tenant has no domain and no issuer.
pub fn deny(rig: &mut Rig) {
    rig.hear(hub_message::Body::Names(NameSettings::default()));
}

/// The hub's word on a record or a certificate, by its reason.
pub fn status(hostname: &str, reason: &str) -> NameStatus {
    let ready = ["Published", "Issued"].contains(&reason);
    NameStatus {
        hostname: hostname.into(),
        certificate: reason.starts_with("Issu"),
        ready,
        reason: reason.into(),
        message: if ready { String::new() } else { format!("the hub says {reason}") },
    }
}

/// Whether `name` is a generated name of the object `shop/OBJECT`.
pub fn is_generated(name: &str, object: &str) -> bool {
    name.starts_with(&format!("{object}-shop-")) && name.ends_with(".east.test")
}
