//! An agent's stream.
//!
//! ```text
//! agent ──messages──▶ stream ◀──what changed── mailbox ◀── Access::changed
//!                     │  │ └──▶ tenure: Tenant.status.agent, by compare-and-swap
//!                     │  └────▶ Writer ──▶ API server
//!                     ▼
//!                  session: what the agent claims against what is stored. Synchronous; it makes every decision.
//! ```

mod item;
mod line;
mod mailbox;
mod session;
mod stored;
mod stream;
mod tenure;

pub use mailbox::Mailboxes;
pub use stream::{Caller, spawn};
