//! The API of a tenant's cluster, which the agent and the plugin share: its CRDs, labels, annotations and conditions.

mod conditions;
mod exported_service_set;
mod grants;
mod import_listeners;
mod imports;
mod labels;
mod password_hash;
mod ports;
mod published_service;
mod route_policy;
mod router;

pub use self::conditions::*;
pub use self::exported_service_set::*;
pub use self::grants::*;
pub use self::import_listeners::*;
pub use self::imports::*;
pub use self::labels::*;
pub use self::password_hash::*;
pub use self::ports::*;
pub use self::published_service::*;
pub use self::route_policy::*;
pub use self::router::*;

/// The API group of Gateway API.
pub const GATEWAY_API: &str = "gateway.networking.k8s.io";

/// Every CRD of the agent.
pub fn definitions() -> Vec<serde_json::Value> {
    vec![
        exported_service_set::definition(),
        import_listeners::definition(),
        published_service::definition(),
        route_policy::definition(),
        router::definition(),
    ]
}
