//! End-to-end tests that change nothing outside their own namespaces, and so run side by side.

mod gateways;
mod lab_itself;
mod routers;
mod services;
mod sharing;
mod tenants;
mod web_client;
