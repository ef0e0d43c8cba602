//! Applies each tenant's policy to what its agent sent. Every replica does, from stored state alone, so nothing is
//! served before it is admitted and a change of policy reaches what exists.

pub mod audience;
pub mod domains;
pub mod nodes;
pub mod quota;
