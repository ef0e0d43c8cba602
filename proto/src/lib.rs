//! The model and the agent protocol. This crate links no library of Kubernetes or Envoy.
//!
//! The types are generated from `fairlead/v1/*.proto`. An object is [validated](validate) once, where it enters the
//! hub, and compared by its [`Digest`] from then on.

mod closed;
mod dead_ends;
mod destination_name;
mod digest;
pub mod filters;
mod footprint;
pub mod hostnames;
pub mod hub_names;
pub mod inventory;
pub mod limits;
mod model;
pub mod names;
pub mod reasons;
mod secret;
pub mod template;
pub mod tunnel;
pub mod validate;

#[allow(missing_docs, clippy::all, reason = "generated code")]
mod generated {
    include!(concat!(env!("OUT_DIR"), "/fairlead.v1.rs"));
    include!(concat!(env!("OUT_DIR"), "/fairlead.v1.serde.rs"));
}

pub use generated::*;

pub use self::destination_name::DestinationName;
pub use self::digest::Digest;
pub use self::model::Port;
pub use self::reasons::Reason;
pub use self::secret::{SecretContent, SecretKind};

/// The version of the agent protocol. It rises only with a change that a feature cannot announce.
pub const PROTOCOL_VERSION: u32 = 1;

/// The name in the hub's certificate, which clients verify whatever address they dial.
pub const HUB_SERVER_NAME: &str = "hub.fairlead.internal";

/// Where hub and agent serve [traces](TraceRequest), on their pods' loopback address.
pub const TRACE_PORT: u16 = 8090;

/// The OpenAPI schema of a [`LoadBalancer`] in JSON.
pub const LOAD_BALANCER_SCHEMA: &str = include_str!(concat!(env!("OUT_DIR"), "/LoadBalancer.schema.json"));

/// The OpenAPI schema of a [`NodeSet`] in JSON.
pub const NODE_SET_SCHEMA: &str = include_str!(concat!(env!("OUT_DIR"), "/NodeSet.schema.json"));

/// The OpenAPI schema of a [`Route`] in JSON.
pub const ROUTE_SCHEMA: &str = include_str!(concat!(env!("OUT_DIR"), "/Route.schema.json"));

/// The OpenAPI schema of an [`Export`] in JSON.
pub const EXPORT_SCHEMA: &str = include_str!(concat!(env!("OUT_DIR"), "/Export.schema.json"));

/// The OpenAPI schema of a [`PodSet`] in JSON.
pub const POD_SET_SCHEMA: &str = include_str!(concat!(env!("OUT_DIR"), "/PodSet.schema.json"));
