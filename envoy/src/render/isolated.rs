//! The way to a backend that can be withdrawn under open connections.
//!
//! Envoy keeps a connection open when its endpoint or its cluster goes. It closes one only with its filter chain, which
//! a port's other backends and routes use too. So a pool reaches each such backend through a listener in Envoy's memory.
//! That listener goes with the backend, and takes only that backend's connections with it.
//!
//! ```text
//! cluster (weights, priorities, checks) ─▶ backend's listener (in memory) ─▶ backend's cluster (retries) ─▶ endpoint
//! ```

use std::net::IpAddr;

use envoy_types::pb::envoy::config::cluster::v3::Cluster;
use envoy_types::pb::envoy::config::core::v3::Address;
use envoy_types::pb::envoy::extensions::filters::network::tcp_proxy::v3::TcpProxy;
use envoy_types::pb::envoy::r#type::v3::HashPolicy;
use envoy_types::pb::envoy::r#type::v3::hash_policy::{FilterState, PolicySpecifier};
use fairlead_proto::upstream::Algorithm;

use super::health::Check;
use super::input::ClusterInput;
use super::{cluster, endpoints, internal, tcp};
use crate::resolved::{Backend, Target, Transport};
use crate::resource::{Kind, Name};
use crate::{Resource, StatsName};

/// Where a connection keeps the endpoint that its first cluster chose.
const CHOICE: &str = "fairlead.endpoint";

/// What stands for the endpoint at `ip` in the cluster of `input`, if `backend` is reached through a listener.
pub fn address(input: &ClusterInput, backend: &Backend, ip: IpAddr) -> Option<Address> {
    Some(internal::address(&name(input, backend)?, ip.to_string()))
}

/// Whether the cluster of `input` need not tell the endpoints of `backend` apart, since it neither checks nor hashes them.
/// With one endpoint, a client that has signed in keeps its connection to the backend.
pub fn is_one_endpoint(input: &ClusterInput, backend: &Backend) -> bool {
    name(input, backend).is_some() && Check::wanted(input).is_none() && input.algorithm != Algorithm::SourceHash
}

/// The listeners and clusters of the isolated backends of `input`. Pools of one tenant give equal resources for one id, so an
/// edit that replaces a destination closes nothing.
pub fn resources(input: &ClusterInput) -> Vec<Resource> {
    let mut resources = Vec::<Resource>::new();
    for backend in input.leading() {
        let Some(name) = name(input, backend).map(Name::from) else { continue };
        if resources.iter().any(|resource| *resource.name() == name) {
            continue;
        }
        // Also while the exporter uses its tunnel, since Envoy gets new endpoints before new listeners.
        let target = Target::Endpoints(backend.endpoints().cloned().unwrap_or_default());
        let direct = [Backend { weight: 1, priority: 0, transport: Transport::Direct, target }];
        let mut alone = ClusterInput::new(input.tenant, name.clone(), &direct, None);
        if input.algorithm == Algorithm::SourceHash {
            alone.algorithm = input.algorithm;
        }
        let alt_stat_name =
            StatsName::isolated(input.tenant.name, backend).map(|it| it.to_string()).unwrap_or_default();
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

/// The name of the listener and the cluster of `backend`, if it is isolated.
pub fn name(input: &ClusterInput, backend: &Backend) -> Option<String> {
    let variant = if input.algorithm == Algorithm::SourceHash { "/hash" } else { "" };
    match &backend.transport {
        Transport::Isolated { id, .. } => Some(format!("{}/{id}{variant}", input.tenant.name)),
        Transport::Direct | Transport::Revocable { .. } => None,
    }
}
