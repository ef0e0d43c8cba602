//! Exports. An importer makes a Service from one, so it must hold nothing that a Service could not.

use prost::Message;

use super::field::{PORTS, distinct, each, inside, label, origin, present, quoted, storable, unless_empty, within};
use super::{Checked, backend};
use crate::{Export, ExportedName, ExportedPort, Protocol, limits, names};

/// Checks an export. Who gets it is the hub's policy.
pub fn export(export: &Export) -> Checked {
    within("its size in bytes", export.encoded_len(), 0..=limits::EXPORT_BYTES)?;
    origin(present("origin", &export.origin)?)?;

    within("the number of peers", export.names.len(), 0..=limits::PEERS)?;
    for (peer, exported) in &export.names {
        label("the peer", peer)?;
        name(exported).map_err(inside(format_args!("for the peer {peer}")))?;
    }

    within("the number of labels", export.labels.len(), 0..=limits::LABELS)?;
    for (key, value) in &export.labels {
        require!(names::is_annotation_key(key), "{} must be a valid label key", quoted(key));
        require!(names::is_label_value(value), "{} must be a valid label value", quoted(value));
    }

    each("ports", &export.ports, limits::LISTENERS, port)?;
    distinct("ports", export.ports.iter().map(|one| format!("{}/{}", one.port, one.protocol().as_str_name())))?;
    require!(
        export.ports.len() < 2 || export.ports.iter().all(|one| !one.name.is_empty()),
        "each of several ports must have a name"
    );
    distinct("the names of the ports", export.ports.iter().map(|one| &one.name))?;
    storable(export)
}

fn name(exported: &ExportedName) -> Checked {
    if exported.name.is_empty() {
        return unless_empty(&exported.namespace, |namespace| label("the namespace", namespace));
    }
    label("the namespace", &exported.namespace)?;
    label("the name", &exported.name)
}

fn port(port: &ExportedPort) -> Checked {
    unless_empty(&port.name, |name| label("name", name))?;
    within("port", port.port, PORTS)?;
    require!(port.protocol() != Protocol::Unspecified, "protocol must be TCP or UDP");
    require!(
        port.app_protocol.is_empty() || names::is_annotation_key(&port.app_protocol),
        "appProtocol {} must be a name such as http or kubernetes.io/h2c",
        quoted(&port.app_protocol)
    );
    require!(port.node_port.is_none() || port.tunnel.is_none(), "only one of nodePort and tunnel may be set");
    port.tunnel.as_ref().map_or(Ok(()), backend::tunnel)?;
    port.node_port.as_ref().map_or(Ok(()), backend::node_port)
}
