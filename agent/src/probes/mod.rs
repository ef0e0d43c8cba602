//! What the agent finds out by asking the cluster's nodes and connectors themselves.

pub(crate) mod connectors;
pub(crate) mod nodes;
