//! An agent's stream.
//!
//! ```text
//! agent ──messages──▶ stream ◀──what changed── mailbox ◀── Access::changed
//!                     │  │ └──▶ tenure: Tenant.status.agent, by compare-and-swap
//!                     │  ├────▶ Writer ──▶ API server
//!                     │  └────▶ offers: what the tenant may import, against what its agent has heard
//!                     ▼
//!                  session: what the agent claims against what is stored. Synchronous; it makes every decision.
//! ```

mod guard;
mod item;
mod line;
mod load;
mod mailbox;
mod offers;
mod session;
mod stored;
mod task;
mod tenure;

pub use self::load::Load;
pub use self::mailbox::Mailboxes;
pub use self::task::{Caller, CatchUp, spawn};
