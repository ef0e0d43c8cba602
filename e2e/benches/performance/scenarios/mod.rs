//! The scenarios, in an order in which the stage is built only once.

mod burst;
mod churn;
mod failover;
mod memory;
mod node;
mod policies;
mod provider;
mod rest;
mod restart;
mod routes;
mod service;
mod slices;
mod takeover;
mod tenants;
mod throughput;
mod tunnel;

use anyhow::Result;
use fairlead_api::PoolForwarding;

use crate::report::Report;
use crate::stage::Stage;

pub type Scenario = (&'static str, fn(&mut Stage, &Report) -> Result<()>);

pub const ALL: [Scenario; 32] = [
    ("idle", memory::idle),
    ("service", service::among_ten),
    ("forwarder-service", service::among_ten),
    ("provider", provider::run),
    ("throughput", throughput::run),
    ("policies", policies::run),
    ("tunnel-requests", tunnel::cost::requests),
    ("tunnel-stream", tunnel::cost::stream),
    ("tunnel-delay", tunnel::delay::run),
    ("tunnel-pods", tunnel::pods::run),
    // Before anything large, whose freed memory would hide a leak.
    ("churn", churn::run),
    ("tunnel-memory", tunnel::memory::run),
    ("burst", burst::run),
    ("forwarder-burst", burst::run),
    ("agent", memory::agent),
    ("node", node::run),
    ("agent-rest", rest::agent),
    ("routes", routes::alike),
    ("routes-distinct", routes::distinct),
    ("takeover", takeover::run),
    ("failover", failover::run),
    ("tenants", tenants::run),
    ("fleet-1000", service::among_1000),
    ("hub", memory::hub),
    ("fleet-5000", service::among_5000),
    ("hub-rest", rest::hub),
    ("restart", restart::run),
    ("slices", slices::run),
    ("forwarder-5000", service::among_5000),
    ("forwarder-10000", service::among_10000),
    ("forwarder-addresses", service::addresses),
    ("fleet-10000", service::among_10000),
];

/// How all Proxies forward during a scenario.
pub fn forwarding(scenario: &str) -> PoolForwarding {
    if scenario.starts_with("forwarder-") { PoolForwarding::Forwarder } else { PoolForwarding::KubeProxy }
}

/// The Services, routes and nodes of a large tenant.
fn large_tenant(stage: &Stage) -> [usize; 3] {
    [1_000, 1_000, 200].map(|count| stage.scaled(count))
}
