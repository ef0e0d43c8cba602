//! Which nodes and ports a tenant may name.
