//! What one Envoy holds, and when it lets go.

mod flood;
mod shared_envoy;
mod shares;
#[path = "../../traffic/tenants/stage.rs"]
#[allow(dead_code, clippy::unwrap_used, reason = "it is test code, and the traffic suite uses the rest")]
mod stage;
mod withdrawal;
