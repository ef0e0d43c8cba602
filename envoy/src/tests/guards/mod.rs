//! Guarded rules, on a real Envoy.
