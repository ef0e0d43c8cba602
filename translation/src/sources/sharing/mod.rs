//! Shares Services between clusters: `export` tells the hub what may leave, and `import` mirrors what is wanted.

mod export;
mod import;

use std::time::Duration;

use fairlead_proto::{Backend, ExportRef, Listener, Protocol, backend};

use crate::engine::Registry;

/// How long a report stays out of date before it is rewritten, so that a burst of changes makes one write.
const REPORT_DELAY: Duration = Duration::from_millis(250);

pub(crate) fn register(registry: &mut Registry) {
    export::register(registry);
    import::register(registry);
}

/// A listener that leads to one port of an export.
fn listener(port: u32, protocol: Protocol, export: ExportRef) -> Listener {
    let backend = Backend { weight: 1, priority: 0, target: Some(backend::Target::Export(export)) };
    Listener { port, protocol: protocol.into(), backends: vec![backend], ..Default::default() }
}
