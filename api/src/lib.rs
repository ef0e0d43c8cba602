//! The hub's custom resources, the names that go with them, and the compact [records](Records) kept of them.
//!
//! An operator writes [`Tenant`], [`HubConfig`], [`AddressPool`] and [`Proxy`]. The hub writes [`LoadBalancer`],
//! [`NodeSet`], [`PodSet`], [`Route`] and [`Export`], from what agents send, and [`Ledger`], which holds its allocations. Doc
//! comments here become the descriptions in the CRDs.

mod config;
pub mod crd;
mod definitions;
mod export;
mod external;
pub mod labels;
mod ledger;
mod load_balancer;
mod name_status;
pub mod names;
mod node_set;
mod pod_set;
mod pool;
mod proxy;
mod relay_ports;
mod route;
mod schema;
mod tenant;
pub mod tenant_cluster;

pub use self::config::*;
pub use self::definitions::definitions;
pub use self::export::*;
pub use self::external::*;
pub use self::ledger::*;
pub use self::load_balancer::*;
pub use self::name_status::*;
pub use self::node_set::*;
pub use self::pod_set::*;
pub use self::pool::*;
pub use self::proxy::*;
pub use self::relay_ports::RelayPorts;
pub use self::route::*;
pub use self::tenant::*;
