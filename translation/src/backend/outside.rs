//! Reaches a name outside the cluster that a URL has, and that no Service stands for. A connector dials it.

use fairlead_api::tenant_cluster::allows_external_name;
use fairlead_proto::backend::Target;
use fairlead_proto::tunnel::OWN_NAMESPACE;
use fairlead_proto::{Backend, Destination, Port, Protocol, Reason, Tunnel, names};
use fairlead_runtime::Key;

use super::{Client, destination_name, tunnel};
use crate::engine::JobContext;
use crate::notice::Notice;
use crate::transport;

/// Whether the cluster's admin lets the connectors dial `name`.
pub(crate) fn is_allowed(cx: &JobContext, name: &str) -> bool {
    allows_external_name(&cx.options().tunnel.external_names, name)
}

/// The destination for a TCP port of `name`, which is published for as long as the job repeats this.
pub(crate) fn resolve(cx: &JobContext, name: &str, number: u16) -> Result<Destination, Notice> {
    if !is_allowed(cx, name) {
        let message = format!(
            "Its URL leads to {name}, which the connectors may not dial. Ask the cluster's admin to add that name to \
             connector.externalNames in the agent's chart. For a Service of this cluster, write NAME.NAMESPACE.svc."
        );
        return Err(Notice::warning(Reason::ExternalNameNotAllowed, message));
    }
    match transport::in_force(cx) {
        None => cx.out.mark_incomplete(),
        Some(transport) if transport.hub_has_tunnel => {}
        Some(_) => {
            let message = format!("The way to {name} is the tunnel, which this hub lacks. Have the hub upgraded.");
            return Err(Notice::warning(Reason::HubIncompatible, message));
        }
    }
    let key = Key::new(OWN_NAMESPACE, names::hashed(name, name));
    tunnel::need_outside(cx, &key, Port { number, protocol: Protocol::Tcp }, name);
    let target = Tunnel { namespace: OWN_NAMESPACE.into(), service: key.name.to_string(), port: number.into() };
    Ok(Destination {
        name: destination_name(&key, number),
        backends: vec![Backend { weight: 1, priority: 0, target: Some(Target::Tunnel(target)) }],
        ..Client::default().destination()
    })
}
