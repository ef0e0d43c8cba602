//! The way of active health checks to pods. Envoy makes them on a thread that cannot reach a listener in memory, and
//! only to an IP address. So they go to a listener on loopback, which asks the relay.
//!
//! ```text
//! health check (the pod as its Host) ─▶ the tenant's listener on loopback ── GET, mTLS ──▶ relay
//! ```

use std::net::Ipv4Addr;

use envoy_types::pb::envoy::config::core::v3::Address;
use envoy_types::pb::envoy::config::core::v3::socket_address::Protocol;
use envoy_types::pb::envoy::config::endpoint::v3::endpoint::HealthCheckConfig;
use envoy_types::pb::envoy::config::listener::v3::Listener;
use envoy_types::pb::envoy::config::route::v3::route_action::ClusterSpecifier;
use envoy_types::pb::envoy::config::route::v3::route_match::PathSpecifier;
use envoy_types::pb::envoy::config::route::v3::{RetryPolicy, Route, RouteAction, RouteMatch, route};
use fairlead_bootstrap::{PROBE_PORT, RELAY_CLUSTER};
use fairlead_proto::Digest;

use super::{PodEndpoint, RELAY_ATTEMPTS, own_connections, shared_name, tenant_header};
use crate::Resource;
use crate::render::health::Check;
use crate::render::input::ClusterInput;
use crate::render::wire::number;
use crate::render::{internal, socket, tcp};
use crate::resource::{Kind, Name};

/// Where `pod` is checked.
pub fn config(input: &ClusterInput, pod: &PodEndpoint) -> HealthCheckConfig {
    HealthCheckConfig {
        address: Some(address(input.tenant.name)),
        hostname: pod.target.to_string(),
        ..Default::default()
    }
}

/// The tenant's own socket on loopback. Envoys of several Proxies may share a machine, and must not answer each other.
fn address(tenant: &str) -> Address {
    let [a, b, c, d, ..] = *Digest::of(tenant).as_bytes();
    let ip = Ipv4Addr::new(127, 128 | a, b, c.min(254));
    socket::address(ip.into(), u32::from(PROBE_PORT) + 1 + u32::from(d), Protocol::Tcp)
}

/// The listener, if the cluster of `input` checks pods. The relay answers a GET with a status and nothing else.
pub fn listener(input: &ClusterInput) -> Option<Resource> {
    let Check::Pods(_) = Check::of(input)? else { return None };
    let (tenant, name) = (input.tenant.name, Name::from(shared_name(input.tenant.name, "checks")));
    let retries = RetryPolicy {
        retry_on: "connect-failure,refused-stream,reset".into(),
        num_retries: number(RELAY_ATTEMPTS),
        ..Default::default()
    };
    let route = Route {
        r#match: Some(RouteMatch { path_specifier: Some(PathSpecifier::Prefix("/".into())), ..Default::default() }),
        action: Some(route::Action::Route(RouteAction {
            cluster_specifier: Some(ClusterSpecifier::Cluster(RELAY_CLUSTER.into())),
            retry_policy: Some(retries),
            ..Default::default()
        })),
        request_headers_to_add: vec![tenant_header(tenant)],
        ..Default::default()
    };
    let manager = tcp::inline("envoy.filters.network.http_connection_manager", &internal::manager("checks", route));
    let listener = Listener {
        listener_specifier: None,
        address: Some(address(tenant)),
        // A full Envoy that failed its own checks would send all traffic to the last priority.
        ignore_global_conn_limit: true,
        ..internal::listener(&name, vec![own_connections(tenant), manager])
    };
    Some(Resource::new(Kind::Listener, &name, &listener))
}
