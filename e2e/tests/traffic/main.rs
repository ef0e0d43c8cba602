//! End-to-end tests that change nothing outside their own namespaces, and so run side by side.

mod lab_itself;
mod services;
mod tenants;
mod web_client;
