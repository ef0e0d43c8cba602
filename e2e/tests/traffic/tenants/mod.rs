//! The hub's side of a tenant: identity, policy, addresses and Proxies. Each test has Tenants of its own, whose agent
//! it scripts.
//!
//! These tests own the routed blocks 100 to 139.
#![allow(clippy::unwrap_used, reason = "a test fails by panicking, also in the functions that it calls")]

mod annotations;
mod balancers;
mod envoy_access;
mod external;
mod external_envoy;
mod forwarder;
mod freezing;
mod joining;
mod large_state;
mod lifecycle;
mod limits;
mod misbehaviour;
mod moves;
mod node_admission;
mod peering;
mod pools;
mod provider;
mod proxies;
mod routes;
pub mod stage;
mod subsets;
mod syncing;
mod xds_client;
