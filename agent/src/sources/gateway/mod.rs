//! Gateway API. A Gateway with its ListenerSets is one load balancer, and each HTTPRoute, GRPCRoute and TLSRoute is
//! one Route. TCPRoutes and UDPRoutes become the backends of listeners.
//!
//! ```text
//!               ┌──────── Stream ────────┐
//!               ▼                        │
//! Gateway ─▶ layout ───── Parent ─────▶ route ───── Use ─────▶ policy
//!               │                        │
//!               └─ Report ─▶ report ◀─ Attached
//! ```
//!
//! The lower-case words are jobs, and the others the facts that they publish. A `Parent` says only what may attach, so
//! neither a new route nor a renewed certificate plans any other route again.

mod annotations;
mod balancer;
mod certificates;
mod class;
mod conditions;
mod decode;
mod infrastructure;
mod layout;
mod listeners;
pub(crate) mod objects;
mod policy;
mod purge;
mod report;
mod route;

use fairlead_api::tenant_cluster::GATEWAY_API;
use fairlead_proto::Origin;
use fairlead_runtime::Key;

pub(crate) use self::infrastructure::is_infrastructure;
pub(crate) use self::purge::purge;
use crate::backend::grants;
use crate::cache::{Namespace, Part, Source};
use crate::engine::Registry;
use crate::options::Options;

/// Watches the kinds of Gateway API, as far as they are installed.
pub fn register(registry: &mut Registry, options: &Options) {
    if !options.policy.gateway_api {
        return;
    }
    registry.watch::<class::Class>();
    registry.watch::<objects::Gateway>();
    registry.watch::<objects::ListenerSet>();
    registry.watch::<grants::Grant>();
    registry.watch::<policy::Policy>();
    route::register(registry);
    registry.watch::<Namespace>();
    registry.watch_certificates();
    if !options.policy.gateway_class.is_empty() {
        registry.at_start(class::CREATE.on(&Key::cluster(options.policy.gateway_class.as_str())));
    }
}

pub(crate) const fn source(kind: &'static str, plural: &'static str, versions: &'static [&'static str]) -> Source {
    Source { group: GATEWAY_API, kind, plural, versions, custom: true, part: Part::All }
}

fn origin(kind: &str, key: &Key, uid: &str) -> Origin {
    Origin { kind: kind.into(), namespace: key.namespace.to_string(), name: key.name.to_string(), uid: uid.into() }
}

/// The object that a reference from `namespace` names.
fn referent(namespace: &str, other: Option<&str>, name: &str) -> Key {
    Key::new(other.unwrap_or(namespace), name)
}
