//! The agent's jobs, run on objects given as YAML.
#![allow(clippy::unwrap_used, reason = "a test's own fixtures")]

mod gateways;
mod ingresses;
mod names;
mod problems;
#[path = "../rig/mod.rs"]
mod rig;
mod routers;
mod scale;
mod services;
mod sharing;
mod tunnel;
