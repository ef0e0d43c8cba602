//! End-to-end tests that change nothing outside their own namespaces, and so run side by side.

/// Makes two tests of each function: one in `east`, which has its own Envoys, and one in `west`, which shares them.
macro_rules! in_both_topologies {
    ($($test:ident),+ $(,)?) => {
        mod per_tenant {
            $(#[test] fn $test() { super::$test(fairlead_e2e::Cluster::East) })+
        }
        mod global {
            $(#[test] fn $test() { super::$test(fairlead_e2e::Cluster::West) })+
        }
    };
}

mod explain;
mod gateways;
mod guards;
mod ingresses;
mod lab_itself;
mod manual;
mod observability;
mod plugin;
mod releases;
mod routers;
mod services;
mod sharing;
mod tenants;
mod tunnel;
mod verdicts;
mod web_client;
