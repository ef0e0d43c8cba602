//! An agent's stream.
//!
//! ```text
//! agent ──messages──▶ task ◀──what changed── changes ◀── Access::changed
//!                     │  │ └──▶ lease: Tenant.status.agent, by compare-and-swap
//!                     │  ├────▶ Writer ──▶ API server
//!                     │  ├────▶ transport: what the agent should send through its tunnel
//!                     │  └────▶ offers: what the tenant may import, against what its agent has heard
//!                     ▼
//!                  session: what the agent claims against what is stored. Synchronous; it makes every decision.
//! ```

mod changes;
mod dedup_queue;
mod item;
mod lease;
mod names;
mod offers;
mod session;
mod stored;
mod task;
mod transport;
mod validity;
mod write_limiter;

pub use self::changes::ChangeBus;
pub use self::task::{Caller, CatchUp, spawn};
pub use self::write_limiter::WriteLimiter;
