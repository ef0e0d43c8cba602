//! Which requests to a backend belong to sessions, and the sessions that a Service's annotations ask for.

use fairlead_proto::{Digest, Persistence, Reason};
use fairlead_runtime::Key;

use super::alias::Located;
use super::mirror;
use crate::annotations::Settings;
use crate::engine::Reader;
use crate::notice::Notice;
use crate::transport;

/// What is sent to a backend.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Traffic {
    /// Connections or datagrams, in which Envoy sees no cookie.
    Streams,
    /// Copies of requests, whose answers no client gets.
    Copies,
    /// Requests, which have sessions if the Service asks for them.
    Requests,
    /// Requests of a rule that has sessions of its own.
    Sessions,
}

/// The name of a cookie or header that nobody has named. Each scope has its own, so that no answer replaces another's.
pub(crate) fn default_name(scope: &str) -> String {
    format!("fairlead-{}", Digest::of(scope).to_string().chars().take(10).collect::<String>())
}

/// Whether the hub can keep sessions. While that is unknown, nothing is sent to it.
pub(crate) fn is_available(cx: &Reader) -> bool {
    transport::in_force(cx).is_none_or(|transport| transport.hub_has_tunnel)
}

/// The sessions that the annotations ask for, unless the rule has its own. The Service's annotations come before those
/// of its aliases. `notices` gets why sessions that are asked for are not kept.
pub(super) fn of_service(
    cx: &Reader,
    located: &Located,
    traffic: Traffic,
    notices: &mut Vec<Notice>,
) -> Option<Persistence> {
    let Located { aliases, key, service, carried, .. } = located;
    let mut holders = [*service].into_iter().chain(aliases.iter().rev().map(|(_, alias)| *alias));
    let holder = holders.find(|holder| holder.annotations.contains_key("fairlead.dev/session-persistence"));
    let asked = holder.and_then(|holder| Settings::of(&holder.annotations).sessions());
    if traffic == Traffic::Copies || (asked.is_none() && traffic != Traffic::Sessions) {
        return None;
    }
    let obstacle = match traffic {
        Traffic::Streams => "this route carries no HTTP. Use sessionAffinity: ClientIP",
        _ if mirror::mirror_of(service).is_some() => "it is a mirror, whose pods are in another cluster",
        _ if !is_available(cx) => "they need the tunnel, which this hub lacks. Have the hub upgraded",
        Traffic::Requests => return asked.map(|asked| scoped(asked, key, carried.number)),
        Traffic::Sessions | Traffic::Copies => return None,
    };
    let message = format!("No session is kept with the pods of the Service {key}, since {obstacle}.");
    notices.push(Notice::caution(Reason::IgnoredSettings, message));
    None
}

/// Every rule that sends to a port shares its sessions, so that a client has one pod for all paths of an application.
fn scoped(asked: Persistence, service: &Key, port: u16) -> Persistence {
    let scope = format!("Service/{service}/{port}");
    Persistence { name: if asked.name.is_empty() { default_name(&scope) } else { asked.name }, scope, ..asked }
}
