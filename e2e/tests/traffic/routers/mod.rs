//! Routers, and the client settings that they share with every route's backends.
#![allow(clippy::unwrap_used, reason = "a test fails by panicking, also in the functions that it calls")]

mod delivery;
mod names;
pub mod site;
