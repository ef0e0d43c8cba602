//! The harness of the end-to-end tests, which run on the lab's host `client`.
//!
//! ```text
//! Cluster ─ objects(kind) ─▶ Objects     reads and writes JSON values
//!    └─ Namespace                        one test's objects: Echo and Service manifests
//! ScratchTenant ◀─ ScriptedAgent         one test's tenant, and an agent that announces a `model`
//! Probe ─▶ guard ─▶ the network          one exchange, a Connection, or a Load
//! lab, fault                             what `e2e/lab` does: other hosts, broken parts
//! ```
//!
//! Everything blocks. What may fail for a while returns a `Result`, to be retried by [`eventually`];
//! what only a broken test can make fail panics.

mod api;
mod cluster;
mod connection;
mod controller;
pub mod fault;
pub mod guard;
mod http_client;
pub mod lab;
mod load;
mod manifest;
pub mod model;
mod namespace;
mod objects;
pub mod plan;
mod probe;
mod scratch_tenant;
pub mod scripted_agent;
mod spare_node;
pub mod status;
mod undo;
mod wait;

pub use crate::{
    cluster::Cluster,
    connection::Connection,
    controller::Controller,
    http_client::Response,
    load::{Load, LoadReport},
    manifest::{Echo, Service, port},
    namespace::Namespace,
    objects::Objects,
    plan::Family,
    probe::{Identity, Probe},
    scratch_tenant::{ScratchPool, ScratchTenant},
    scripted_agent::{Enrolment, ScriptedAgent},
    spare_node::SpareNode,
    undo::Undo,
    wait::{PATIENCE, consistently, eventually},
};
