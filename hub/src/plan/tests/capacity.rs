//! What fits in an Envoy.
