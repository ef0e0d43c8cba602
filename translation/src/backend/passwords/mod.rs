//! Copies the password files of basic authentication to the connectors, which check the passwords.
//!
//! ```text
//! any job ──── need ────▶ FileUse ─▶ prepare ─▶ Prepared ─▶ store ─▶ the connectors' Secret
//!    ▲    observe_existing ──┘          ▲                     │
//!    │                          the user's Secret             │
//!    └───────────────────────── Uncopied ─────────────────────┘
//! ```
//!
//! No job waits for the copy, since a connector waits a moment for a file that it lacks.

mod copy;
mod lines;
mod source;
mod store;

use fairlead_proto::backend::Target;
use fairlead_proto::destination::HttpVersion;
use fairlead_proto::tunnel::OWN_NAMESPACE;
use fairlead_proto::tunnel::passwords::{PORT, SERVICE};
use fairlead_proto::{Backend, Destination, Reason, Tunnel};
use fairlead_runtime::Key;

pub(crate) use self::source::Format;
use self::source::Source;
use self::store::{Stored, Uncopied};
use super::Client;
use crate::engine::{JobContext, Reader, Registry};
use crate::notice::Notice;
use crate::transport;

/// A file that the connectors check passwords against.
pub(crate) struct PasswordFile {
    /// The name under which the connectors have the file. It is a DNS label.
    pub name: String,
    /// The way to the connectors.
    pub destination: Destination,
    /// What to tell the object that named the Secret, such as that some lines are left out.
    pub notices: Vec<Notice>,
}

pub(super) fn register(registry: &mut Registry) {
    registry.for_each::<Stored>(copy::OBSERVE_EXISTING);
    registry.for_each::<Stored>(store::JOB);
}

/// Has the passwords of a Secret copied to the connectors, for as long as the job repeats this. After an error no
/// password can be checked, so the caller must admit nobody. While the transport is unknown, the run is
/// [incomplete](crate::engine::Output::mark_incomplete).
///
/// The caller's feature must [watch Secrets](Registry::watch_contents).
pub(crate) fn need(cx: &JobContext, secret: &Key, format: Format) -> Result<PasswordFile, Notice> {
    match transport::in_force(cx) {
        Some(transport) if transport.hub_has_tunnel => {}
        Some(_) => {
            let message = format!(
                "Checking the passwords of the Secret {secret} needs the tunnel, which this hub lacks. Have the hub \
                 upgraded."
            );
            return Err(Notice::warning(Reason::HubIncompatible, message));
        }
        None => cx.out.mark_incomplete(),
    }
    let source = Source { secret: secret.clone(), format };
    copy::need(cx, &source);
    let (name, left_out) = (source.file_name(), source.read(cx)?.left_out);
    let uncopied = uncopied(cx, &name, secret)?;
    let notices = [left_out, uncopied, outage(cx, secret)].into_iter().flatten().collect();
    Ok(PasswordFile { name, destination: destination(), notices })
}

/// What to say if the connectors do not have a file as it is now. It is an error if there is no room for the file.
fn uncopied(cx: &Reader, name: &str, secret: &Key) -> Result<Option<Notice>, Notice> {
    let Some(uncopied) = store::uncopied(cx, name) else { return Ok(None) };
    Ok(Some(match uncopied {
        Uncopied::NoRoom => {
            let message = format!(
                "The passwords of the Secret {secret} do not fit, since all password files of this cluster may take \
                 {} KiB together. Remove users that are not needed, or let routes with the same users name one Secret.",
                store::TOTAL_BYTES >> 10
            );
            return Err(Notice::warning(Reason::InvalidPasswordFile, message));
        }
        Uncopied::Missing(cause) => Notice::warning(
            Reason::WriteFailed,
            format!("The connectors lack the passwords of the Secret {secret}, so nobody can sign in: {cause}."),
        ),
        Uncopied::Outdated(cause) => Notice::caution(
            Reason::WriteFailed,
            format!("The connectors still accept the earlier passwords of the Secret {secret}: {cause}."),
        ),
    }))
}

fn outage(cx: &Reader, secret: &Key) -> Option<Notice> {
    let message = format!(
        "No connector has a tunnel to the hub, so the passwords of the Secret {secret} cannot be checked: {}. Check \
         that the connectors in {} run, and that they can reach the relay.",
        transport::fault(cx)?,
        cx.options().pod.namespace
    );
    Some(Notice::warning(Reason::TunnelDown, message))
}

fn destination() -> Destination {
    let tunnel = Tunnel { namespace: OWN_NAMESPACE.into(), service: SERVICE.into(), port: PORT.into() };
    Destination {
        name: super::destination_name(&Key::new(OWN_NAMESPACE, SERVICE), PORT),
        backends: vec![Backend { weight: 1, priority: 0, target: Some(Target::Tunnel(tunnel)) }],
        http_version: HttpVersion::Http2.into(),
        ..Client::default().destination()
    }
}

#[cfg(test)]
mod tests;
