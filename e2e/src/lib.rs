//! The harness of the end-to-end tests, which run on the lab's host `client`.
//!
//! ```text
//! Cluster ─ objects(kind) ─▶ Objects     reads and writes JSON values
//!    └─ Namespace                        one test's objects: Echo and Service manifests
//! ScratchTenant ◀─ ScriptedAgent         one test's tenant, and an agent that announces a `model`
//! Probe ─▶ guard ─▶ the network          one exchange, a Connection, or a Load
//!    └─ Web                              HTTP/1.1 and 2, TLS from an Authority, upgrades, gRPC, an HttpLoad
//! lab, fault                             what `e2e/lab` does: other hosts, broken parts
//! ```
//!
//! Everything blocks. What may fail for a while returns a `Result`, to be retried by [`eventually`];
//! what only a broken test can make fail panics.

mod api;
mod certificate;
mod cluster;
mod connection;
mod controller;
mod edge;
mod explanation;
pub mod fault;
pub mod guard;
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
mod scratch_tenant;
pub mod scripted_agent;
pub mod sharing;
mod spare_node;
pub mod status;
mod undo;
mod wait;
mod web;

pub use crate::{
    certificate::{Authority, Certificate},
    cluster::Cluster,
    connection::Connection,
    controller::Controller,
    edge::Edge,
    explanation::Question,
    load::{Load, LoadReport},
    manifest::{Echo, Service, port},
    namespace::Namespace,
    objects::Objects,
    plan::Family,
    plugin::Run,
    probe::{Identity, Probe},
    scratch_tenant::{ScratchPool, ScratchTenant},
    scripted_agent::{Enrolment, ScriptedAgent},
    spare_node::SpareNode,
    undo::Undo,
    wait::{PATIENCE, consistently, eventually},
    web::{GrpcStream, HttpConnection, HttpLoad, HttpLoadReport, Pending, Response, Tunnel, Web},
};
