//! Services of type `LoadBalancer` in the lab's two tenants, whose pool and policy these tests leave as they are.
#![allow(clippy::unwrap_used, reason = "a test fails by panicking, also in the functions that it calls")]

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

mod addresses;
mod annotations;
mod answers;
mod balancing;
mod claims;
mod companions;
mod exposed;
mod families;
mod lifecycle;
mod local_policy;
mod management;
mod ports;
mod source_ranges;
