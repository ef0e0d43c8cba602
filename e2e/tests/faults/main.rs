//! Breaks each part of Fairlead under traffic. docs/reliability.md says what must hold.
//!
//! ```text
//! a test ─ step(name, fault) ─▶ Frame ─┬─ clients   open connections, and hold some
//!                      │               ├─ Site      creates, edits and deletes Services in one tenant
//!                 catalogue            └─ audit     afterwards, every layer agrees with the tenants
//! ```
//!
//! The tests run one at a time, and each puts back what it changed.
#![allow(clippy::unwrap_used, reason = "a test fails by panicking, also in the functions that it calls")]

mod at_rest;
mod catalogue;
mod control_plane;
mod data_plane;
mod fleet;
mod frame;
mod identity;
mod losses;
mod rebuild;
mod restarts;
mod restore;
mod rollouts;
mod secrets;
mod shared_route;
mod soak;
mod tunnel;
mod uninstall;
