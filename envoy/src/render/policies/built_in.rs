//! The destinations that Envoy provides itself: each is a listener in its memory, and the cluster that leads there.

use envoy_types::pb::envoy::config::cluster::v3::{CircuitBreakers, Cluster};
use envoy_types::pb::envoy::config::core::v3 as core;
use envoy_types::pb::envoy::config::route::v3::Route;
use envoy_types::pb::envoy::extensions::filters::network::http_connection_manager::v3::HttpFilter;
use envoy_types::pb::envoy::extensions::upstreams::http::v3::HttpProtocolOptions;
use envoy_types::pb::envoy::extensions::upstreams::http::v3::http_protocol_options::explicit_http_config::ProtocolConfig;
use envoy_types::pb::envoy::extensions::upstreams::http::v3::http_protocol_options::{
    ExplicitHttpConfig, UpstreamProtocolOptions,
};
use prost::Name as _;

use super::{rate_limiter, token_verifier};
use crate::Resource;
use crate::demand::{Demand, EndpointDemand};
use crate::render::wire::{any, number, seconds};
use crate::render::{cluster, internal, socket, tcp};
use crate::resolved::Destination;
use crate::resource::{Kind, Name};

/// How many backends such a destination counts as. Its memory is what they would take for their connections.
pub const BUILT_IN_BACKENDS: u32 = 4;

/// No statistic with this prefix is kept.
pub const STAT_PREFIX: &str = "built_in";

/// The server of one built-in destination.
pub struct Server {
    /// The filters before the router.
    pub filters: Vec<HttpFilter>,
    /// What becomes of a request that passes the filters.
    pub route: Route,
    /// The filter that the server fetches, if it has one.
    pub fetched: Option<Resource>,
}

/// The resources of a destination, if it is built in.
pub fn resources(name: &Name, destination: &Destination) -> Option<Vec<Resource>> {
    let limiter = destination.spec.rate_limiter.as_ref().map(rate_limiter::server);
    let verifier =
        || Some(token_verifier::server(name, destination.spec.token_verifier.as_ref()?, &destination.key_sets));
    let Server { filters, route, fetched } = limiter.or_else(verifier)?;

    let mut manager = internal::manager(STAT_PREFIX, route);
    manager.http_filters.splice(..0, filters);
    manager.max_request_headers_kb = number(socket::HEADERS_KIB);
    let listener =
        internal::listener(name, vec![tcp::inline("envoy.filters.network.http_connection_manager", &manager)]);
    let needs = fetched.iter().map(|filter| (Kind::Filter, filter.name().clone())).collect();
    let endpoints = EndpointDemand { backends: BUILT_IN_BACKENDS, per_backend: 2, checked: false, has_pools: true };
    let own = [
        Resource::needing(Kind::Listener, name, &listener, needs),
        Resource::new(Kind::Cluster, name, &to_server(name)).demanding(Demand { endpoints, ..Demand::default() }),
    ];
    Some(fetched.into_iter().chain(own).collect())
}

/// In HTTP/2 each worker needs one connection, however many requests it has.
fn to_server(name: &str) -> Cluster {
    let protocol_config = Some(ProtocolConfig::Http2ProtocolOptions(Default::default()));
    let options = HttpProtocolOptions {
        upstream_protocol_options: Some(UpstreamProtocolOptions::ExplicitHttpConfig(ExplicitHttpConfig {
            protocol_config,
        })),
        common_http_protocol_options: Some(core::HttpProtocolOptions {
            idle_timeout: seconds(60),
            max_response_headers_kb: number(socket::HEADERS_KIB),
            ..Default::default()
        }),
        ..Default::default()
    };
    Cluster {
        alt_stat_name: STAT_PREFIX.into(),
        typed_extension_protocol_options: [(HttpProtocolOptions::full_name(), any(&options))].into(),
        circuit_breakers: Some(CircuitBreakers { thresholds: vec![cluster::unlimited()], ..Default::default() }),
        ..internal::cluster(name, socket::plain())
    }
}
