//! The hub's custom resources, the names that go with them, and the compact [records](Records) kept of them.
//!
//! An operator writes [`Tenant`], [`HubConfig`], [`AddressPool`] and [`Proxy`]. The hub writes [`LoadBalancer`],
//! [`NodeSet`], [`Route`] and [`Export`], from what agents send, and [`Ledger`], which holds its allocations. Doc
//! comments here become the descriptions in the CRDs.

mod config;
mod definitions;
mod export;
mod external;
mod ledger;
mod load_balancer;
pub mod names;
mod node_set;
mod offers;
mod pool;
mod proxy;
mod records;
mod route;
mod schema;
mod tenant;
mod tls;

pub use config::*;
pub use definitions::definitions;
pub use export::*;
pub use external::*;
pub use ledger::*;
pub use load_balancer::*;
pub use node_set::*;
pub use offers::*;
pub use pool::*;
pub use proxy::*;
pub use records::*;
pub use route::*;
pub use tenant::*;
pub use tls::*;
