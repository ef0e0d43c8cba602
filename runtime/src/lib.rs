//! What both controllers need from Kubernetes.
//!
//! ```text
//! watch ──Event──▶ Store ──Change──▶ Queue ──key──▶ (plan) ──Write──▶ Writer ──▶ API server
//!   ▲                                  ▲                                │            │
//!   │                                  └───── key, once settled ────────┘            │
//!   └────────────────────────────────────────────────────────────────────────────────┘
//! ```
//!
//! Stores are fed by watches alone. A plan is a synchronous function of the stores, and each of its writes names the
//! version that it was planned from, so a stale store costs a retry and never a wrong write.

pub mod conditions;
mod election;
pub mod logging;
pub mod metrics;
mod object;
pub mod probes;
mod queue;
pub mod shutdown;
mod store;
pub mod uninstall;
mod watch;
mod write;
mod writer;

pub use self::election::{Election, Leadership};
pub use self::object::{Key, Kind, ObjectRef, Revision};
pub use self::queue::Queue;
pub use self::store::{Change, Entry, Store};
pub use self::watch::{Event, Scope, Watch};
pub use self::write::{Action, MANAGER, Write, WriteError};
pub use self::writer::{Failures, Writer};
