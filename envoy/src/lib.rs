//! Renders the model for Envoy and serves it over delta xDS.
