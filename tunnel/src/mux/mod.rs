//! Carries many streams over one connection, each with a window of its own.
//!
//! HTTP/2 would do that too, but its libraries give all streams one window size. A size that fills a long link lets
//! each slow client pin megabytes in a relay that all tenants share. Here [a window follows its stream](inbox), and a
//! tenant's streams have [one budget](Budget). The connection itself has no window, so a stalled stream holds up no
//! other.

mod budget;
mod frame;
mod inbox;
mod session;
mod state;
#[cfg(test)]
mod tests;

pub use self::budget::{Budget, Limits};
pub use self::frame::MAX_DATA;
pub use self::session::{SILENCE, Session, Stream, refuse};
pub use self::state::Side;
