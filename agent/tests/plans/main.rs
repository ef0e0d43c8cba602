//! The agent's jobs, run on objects given as YAML.
#![allow(clippy::unwrap_used, reason = "a test's own fixtures")]

#[path = "../rig/mod.rs"]
mod rig;
mod definitions;
mod gateways;
mod ingresses;
mod routers;
mod services;
mod sharing;
