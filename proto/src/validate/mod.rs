//! The checks that every object passes before the hub stores it. Envoy and the API server accept whatever does.
//!
//! The agent runs the same checks, on whole objects and on their parts, to tell a user which part is at fault.

macro_rules! require {
    ($holds:expr, $($message:tt)+) => {
        if !$holds {
            return Err($crate::validate::Invalid(format!($($message)+)));
        }
    };
}

mod backend;
mod balancer;
mod certificate;
mod closed;
mod der;
mod export;
mod field;
mod key;
mod nodes;
mod pattern;
mod route;
mod rule;
#[cfg(test)]
mod tests;
mod text;

pub use self::balancer::load_balancer;
pub use self::certificate::secret;
pub use self::export::export;
pub use self::nodes::node_set;
pub(crate) use self::pattern::program_size;
pub use self::pattern::regex;
pub use self::route::{destination, route};
pub use self::rule::rule;
pub use self::text::{changed_header, header_name, header_value, hostname, is_http_path, path};
use crate::put::Object;

/// Why an object is not valid: the field, and what it must be.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct Invalid(String);

type Checked = Result<(), Invalid>;

/// Checks an object of any kind.
pub fn object(object: &Object) -> Checked {
    match object {
        Object::LoadBalancer(one) => load_balancer(one),
        Object::NodeSet(one) => node_set(one),
        Object::Route(one) => route(one),
        Object::Secret(one) => secret(one),
        Object::Export(one) => export(one),
    }
}
