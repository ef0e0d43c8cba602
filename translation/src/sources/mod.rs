//! The kinds of object that the agent translates into the model. Each source also writes its objects' status.
//!
//! `gateway` imports `router`, since a route may name a Router. No other source imports another.

pub(crate) mod gateway;
pub mod ingress;
pub(crate) mod router;
pub mod service;
pub(crate) mod sharing;
