//! The way to an export that can be withdrawn under open connections.
//!
//! Envoy keeps a connection open when its endpoint or its cluster goes. It closes one only with its filter chain, which
//! a port's other backends and routes share. So a pool reaches each export through a listener in Envoy's memory. That
//! listener goes when the export is no longer offered, and takes only the export's connections with it.
//!
//! ```text
//! cluster (weights, priorities, checks) ─▶ export's listener (in memory) ─▶ export's cluster (retries) ─▶ node
//! ```

use std::net::IpAddr;

use envoy_types::pb::envoy::config::cluster::v3::Cluster;
use envoy_types::pb::envoy::config::core::v3::Address;
use envoy_types::pb::envoy::extensions::filters::network::tcp_proxy::v3::TcpProxy;
use envoy_types::pb::envoy::r#type::v3::HashPolicy;
use envoy_types::pb::envoy::r#type::v3::hash_policy::{FilterState, PolicySpecifier};
use fairlead_proto::ExportRef;
use fairlead_proto::upstream::Algorithm;

use super::health::Check;
use super::pool::{Pool, Target};
use super::{cluster, endpoints, internal, tcp};
use crate::resource::{Kind, Name};
use crate::{Resource, stats};

/// Where a connection keeps the endpoint that its first cluster chose.
const CHOICE: &str = "fairlead.endpoint";

/// What tells an export's port from the others that a tenant uses.
pub fn label(export: &ExportRef) -> String {
    format!("export/{}/{}/{}/{}", export.exporter, export.namespace, export.name, export.port)
}

/// What stands for the node at `ip` in the cluster of `pool`, if `target` is reached through a listener.
pub fn address(pool: &Pool, target: &Target, ip: IpAddr) -> Option<Address> {
    Some(internal::address(&name(pool, target)?, ip.to_string()))
}

/// Whether the cluster of `pool` need not tell the nodes of `target` apart, since it neither checks nor hashes them.
/// With one endpoint, a client that has signed in keeps its connection to the backend.
pub fn is_one_endpoint(pool: &Pool, target: &Target) -> bool {
    name(pool, target).is_some() && Check::wanted(pool).is_none() && pool.algorithm != Algorithm::SourceHash
}

/// The listeners and clusters of the exports of `pool`. Pools of one tenant give equal resources for one export, so an
/// edit that replaces a destination closes nothing.
pub fn resources(pool: &Pool) -> Vec<Resource> {
    let mut resources = Vec::<Resource>::new();
    for target in &pool.targets {
        let Some((name, export)) = name(pool, target).map(Name::from).zip(target.export) else { continue };
        if resources.iter().any(|resource| *resource.name() == name) {
            continue;
        }
        let alone = pool.only(target, name.clone());
        let alt_stat_name = stats::export_prefix(pool.tenancy.tenant, export);
        let circuit_breakers = Some(cluster::circuit_breakers(None));
        let cluster = Cluster { alt_stat_name, circuit_breakers, ..cluster::cluster(&alone, None) };
        let same_choice = PolicySpecifier::FilterState(FilterState { key: CHOICE.into() });
        let hash_policy = vec![HashPolicy { policy_specifier: Some(same_choice) }];
        let filters = vec![
            internal::remember(CHOICE, "envoy.hashable_string", "%DOWNSTREAM_LOCAL_ADDRESS_ENDPOINT_ID%"),
            tcp::inline("envoy.filters.network.tcp_proxy", &TcpProxy { hash_policy, ..tcp::proxy("export", &name) }),
        ];
        resources.extend([
            Resource::needing(Kind::Cluster, &name, &cluster, vec![(Kind::Endpoints, name.clone())]),
            endpoints::resource(&alone),
            Resource::new(Kind::Listener, &name, &internal::listener(&name, filters)),
        ]);
    }
    resources
}

fn name(pool: &Pool, target: &Target) -> Option<String> {
    let export = target.export.filter(|_| pool.isolates_exports)?;
    let variant = if pool.algorithm == Algorithm::SourceHash { "/hash" } else { "" };
    Some(format!("{}/{}{variant}", pool.tenancy.tenant, label(export)))
}
