//! The objects of the management cluster, as the watches last saw them.
//!
//! Each kind has one [cache](indexed::Cache), which keeps a small record of each object and its own indexes. The caches are in two
//! groups: [`CrdCache`], which the agents' streams read too, and [`ClusterCache`].

pub mod addresses;
pub mod certificates;
mod cluster;
pub mod coverage;
mod crds;
pub mod dns_endpoints;
mod exports;
pub mod indexed;
pub mod name_ledgers;
pub mod network;
mod node_ports;
mod pod_sets;
pub mod providers;
mod records;
pub mod services;
pub mod slices;
mod tls;
mod transport;
pub mod workloads;

pub use self::cluster::ClusterCache;
pub use self::crds::*;
pub use self::exports::*;
pub use self::pod_sets::PodSetRecord;
pub use self::records::*;
pub use self::tls::*;
pub use self::transport::*;
