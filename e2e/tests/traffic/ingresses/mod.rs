//! Ingresses. Those of one tenant share an address, so each test keeps to hosts of its own.
#![allow(clippy::unwrap_used, reason = "a test fails by panicking, also in the functions that it calls")]

mod first_request;
mod guards;
mod policies;
mod programs;
mod routing;
mod sign_in;
mod site;
mod tls;
