//! Allocates ports and addresses for tenants and programs Envoy.
