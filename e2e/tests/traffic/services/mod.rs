//! Services of type `LoadBalancer` in `east` and `west`, whose pool and policy these tests leave as they are.
#![allow(clippy::unwrap_used, reason = "a test fails by panicking, also in the functions that it calls")]

mod addresses;
mod annotations;
pub mod answers;
mod balancing;
mod claims;
mod companions;
pub mod exposed;
mod families;
mod lifecycle;
mod local_policy;
mod management;
mod ports;
mod source_ranges;
