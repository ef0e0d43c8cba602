//! Gateway API. A Gateway with its ListenerSets is one load balancer, and each HTTPRoute, GRPCRoute and TLSRoute is one
//! Route. TCPRoutes and UDPRoutes become the backends of listeners.
//!
//! ```text
//!               ┌─────── PortClaim ──────┐
//!               ▼                        │
//! Gateway ─▶ layout ───── Parent ─────▶ route ───── Use ─────▶ backend_tls, route_policy
//!               │                        │
//!               └─ Report ─▶ report ◀─ Attached
//! ```
//!
//! The lower-case words are jobs, and the others the facts that they publish. A `Parent` says only what may attach, so
//! neither a new route nor a renewed certificate plans any other route again.

mod annotations;
mod backend_tls;
mod balancer;
mod certificates;
mod class;
mod conditions;
mod decode;
mod infrastructure;
mod layout;
mod listeners;
mod objects;
mod purge;
mod report;
mod route;
mod route_policy;

use fairlead_runtime::Key;

pub(crate) use self::infrastructure::is_infrastructure;
pub(crate) use self::purge::purge;
use crate::backend::grants;
use crate::cache::Namespace;
use crate::engine::Registry;

/// Watches the kinds of Gateway API, as far as they are installed. `own_class` is created, unless it is empty.
pub(crate) fn register(registry: &mut Registry, own_class: &str) {
    registry.for_each::<class::Class>(class::JOB);
    registry.for_each::<objects::Gateway>(report::GATEWAY);
    registry.for_each::<objects::ListenerSet>(report::LISTENER_SET);
    registry.for_each::<backend_tls::Policy>(backend_tls::JOB);
    registry.for_each::<route_policy::Policy>(route_policy::JOB);
    route::register(registry);
    registry.watch::<grants::Grant>();
    registry.watch::<Namespace>();
    registry.watch_contents();
    if !own_class.is_empty() {
        registry.at_start(class::CREATE.on(&Key::cluster(own_class)));
    }
}

/// The object that a reference from `namespace` names.
fn referent(namespace: &str, other: Option<&str>, name: &str) -> Key {
    Key::new(other.unwrap_or(namespace), name)
}
