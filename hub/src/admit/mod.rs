//! Applies each tenant's policy to what its agent sent. Every replica does, from stored state alone, so nothing is
//! served before it is admitted and a change of policy reaches what exists.

pub mod approval;
pub mod audience;
pub mod clients;
pub mod domains;
pub mod exposure;
pub mod kept;
pub mod limits;
pub mod names;
pub mod node_sets;
pub mod node_table;
pub mod nodes;
pub mod policy;
pub mod ports;
mod stage;

use std::fmt::Display;

pub use self::node_sets::AdmittedNodes;
pub use self::stage::{Admissions, AdmitStage};

/// How many items of a list a message names.
const LISTED: usize = 6;

/// The first few of `items`, and how many more there are, for a message.
pub fn some_of(items: impl ExactSizeIterator<Item = impl Display>) -> String {
    let more = items.len().saturating_sub(LISTED);
    let listed = items.take(LISTED).map(|item| item.to_string()).collect::<Vec<_>>().join(", ");
    if more > 0 { format!("{listed} and {more} more") } else { listed }
}
