//! Describes a tenant cluster to the hub and writes back its answers.
