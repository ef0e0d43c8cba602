//! No traffic crashes an Envoy, and no tenant starves another.
