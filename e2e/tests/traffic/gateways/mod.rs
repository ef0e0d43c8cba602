//! What the upstream conformance suite of Gateway API leaves out.
#![allow(clippy::unwrap_used, reason = "a test fails by panicking, also in the functions that it calls")]

mod annotations;
mod defaults;
mod guards;
pub mod manifests;
mod policies;
mod requests;
mod serving;
