//! The objects of the management cluster, as the watches last saw them.

mod exports;
pub mod network;
pub mod node_ports;
mod records;
pub mod services;
pub mod slices;
mod tls;
pub mod workloads;

pub use self::exports::*;
pub use self::records::*;
pub use self::tls::*;
