//! The objects of the management cluster, as the watches last saw them.

mod exports;
mod records;
mod tls;

pub use self::exports::*;
pub use self::records::*;
pub use self::tls::*;
