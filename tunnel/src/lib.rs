//! Carries traffic from Envoy to a tenant's pods, over connections that the tenant dials.
//!
//! ```text
//! Envoy ──HTTP/2 CONNECT, mTLS──▶ relay ◀──mux, mTLS, dialled by the tenant── connector ──▶ pod
//!                                   │ ▲
//!                                   ▼ │ mux, mTLS
//!                          another relay, or the hub's probes
//! ```
//!
//! A tenant's imports take the same tunnel the other way, from a pod through connector and relay to a listener in Envoy.
//!
//! Both programs read what they need from their own cluster's API server, so they work while every hub and agent is
//! down. docs/tunnel.md describes the protocol and its limits.

mod batch;
mod client;
pub mod connector;
mod messages;
mod mux;
mod pipe;
mod process;
pub mod relay;
mod socket;

pub use self::client::Client;
