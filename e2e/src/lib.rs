//! The harness of the end-to-end tests, which run on the lab's host `client`.
//!
//! ```text
//! Cluster ─ objects(kind) ─▶ Objects     reads and writes JSON values
//!    └─ Namespace                        one test's objects: Echo and Service manifests
//! ScratchTenant ◀─ ScriptedAgent         one test's tenant, and an agent that announces a `model`
//! Probe ─▶ guard ─▶ the network          one exchange, a Connection, or a Load
//!    └─ Web                              HTTP/1.1 and 2, TLS from an Authority, upgrades, gRPC, an HttpLoad
//!        └─ Browser                      cookies, redirects and forms
//! lab, fault                             what `e2e/lab` does: other hosts, broken parts
//! interop                                 the DNS server and the ACME server of the interop lab
//! ```
//!
//! Everything blocks. What may fail for a while returns a `Result`, to be retried by [`eventually`];
//! what only a broken test can make fail panics.

mod api;
mod certificate;
mod cluster;
mod connection;
mod controller;
mod explanation;
mod external_proxy;
pub mod fault;
pub mod guard;
pub mod interop;
pub mod lab;
mod load;
mod manifest;
pub mod manual;
pub mod model;
pub mod monitoring;
mod namespace;
mod objects;
pub mod plan;
mod plugin;
mod probe;
mod program;
mod scratch_tenant;
pub mod scripted_agent;
pub mod sharing;
mod spare_node;
pub mod status;
mod tunnel_end;
mod undo;
mod wait;
mod web;

pub use crate::certificate::{Authority, Certificate};
pub use crate::cluster::Cluster;
pub use crate::connection::Connection;
pub use crate::controller::Controller;
pub use crate::explanation::Question;
pub use crate::external_proxy::ExternalProxy;
pub use crate::load::{Load, LoadReport};
pub use crate::manifest::{Echo, Service, port};
pub use crate::namespace::Namespace;
pub use crate::objects::Objects;
pub use crate::plan::Family;
pub use crate::plugin::Run;
pub use crate::probe::{Identity, Probe};
pub use crate::program::Program;
pub use crate::scratch_tenant::{ScratchPool, ScratchTenant};
pub use crate::scripted_agent::{Enrolment, ScriptedAgent};
pub use crate::spare_node::SpareNode;
pub use crate::tunnel_end::TunnelEnd;
pub use crate::undo::Undo;
pub use crate::wait::{PATIENCE, consistently, eventually};
pub use crate::web::{
    Browser, GrpcStream, HttpConnection, HttpLoad, HttpLoadReport, Page, Pending, Response, Tunnel, Web,
};
