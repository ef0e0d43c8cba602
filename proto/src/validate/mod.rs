//! The checks that every object passes before the hub stores it. Envoy and the API server accept whatever does.
//!
//! The agent runs the same checks, on whole objects and on their parts, to tell a user which part is at fault.

/// Returns [`Invalid`](crate::validate::Invalid) with the formatted message, unless the condition holds.
#[macro_export]
macro_rules! require {
    ($holds:expr, $($message:tt)+) => {
        if !$holds {
            return Err($crate::validate::Invalid(format!($($message)+)));
        }
    };
}

mod backend;
mod balancer;
mod export;
mod field;
mod filter;
mod nodes;
mod pattern;
mod pods;
mod route;
mod rule;
#[cfg(test)]
mod tests;
mod text;

pub(crate) use self::balancer::hub_names;
pub use self::balancer::load_balancer;
pub use self::export::export;
pub use self::field::{inside, origin, present, quoted, within};
pub use self::filter::{filter, persistence, rate_limiter};
pub use self::nodes::node_set;
pub(crate) use self::pattern::program_size;
pub use self::pattern::regex;
pub use self::pods::pod_set;
pub use self::route::{destination, route};
pub use self::rule::rule;
pub use self::text::{changed_header, header_name, header_value, hostname, is_http_path, path, upgrade};

/// Why an object is not valid: the field, and what it must be.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct Invalid(pub String);

/// The outcome of a check.
pub type Checked = Result<(), Invalid>;
