//! Fairlead beside the real MetalLB, FRR, cert-manager, external-dns and kube-router, on `e2e/lab up --interop`.
//!
//! The tests run one at a time, and each puts back what it changed.
#![allow(clippy::unwrap_used, reason = "a test fails by panicking, also in the functions that it calls")]

mod addresses;
mod adoption;
mod certificates;
mod envoys;
mod failover;
mod hub_ca;
mod installation;
mod metallb;
mod names;
mod network_policies;
mod pool_routes;
mod records;
