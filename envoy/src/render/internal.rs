//! Listeners in Envoy's memory, which take no descriptor.

use envoy_types::pb::envoy::config::cluster::v3::Cluster;
use envoy_types::pb::envoy::config::core::v3::envoy_internal_address::AddressNameSpecifier;
use envoy_types::pb::envoy::config::core::v3::{Address, EnvoyInternalAddress, TransportSocket, address};
use envoy_types::pb::envoy::config::endpoint::v3::lb_endpoint::HostIdentifier;
use envoy_types::pb::envoy::config::endpoint::v3::{ClusterLoadAssignment, Endpoint, LbEndpoint, LocalityLbEndpoints};
use envoy_types::pb::envoy::config::listener::v3::listener::{InternalListenerConfig, ListenerSpecifier};
use envoy_types::pb::envoy::config::listener::v3::{Filter, FilterChain, Listener};
use envoy_types::pb::envoy::config::route::v3::{Route, RouteConfiguration, VirtualHost};
use envoy_types::pb::envoy::extensions::filters::common::set_filter_state::v3::FilterStateValue;
use envoy_types::pb::envoy::extensions::filters::common::set_filter_state::v3::filter_state_value::{Key, Value};
use envoy_types::pb::envoy::extensions::filters::http::router::v3::Router;
use envoy_types::pb::envoy::extensions::filters::network::http_connection_manager::v3::http_connection_manager::RouteSpecifier;
use envoy_types::pb::envoy::extensions::filters::network::http_connection_manager::v3::{
    HttpConnectionManager, HttpFilter, http_filter,
};
use envoy_types::pb::envoy::extensions::filters::network::set_filter_state::v3::Config as SetFilterState;
use fairlead_bootstrap::BUFFER_BYTES;

use super::tcp;
use super::wire::{any, flag, number, seconds, template};

/// An address of the listener `name`. `endpoint_id` tells several endpoints at one listener apart.
pub fn address(name: &str, endpoint_id: String) -> Address {
    let address_name_specifier = Some(AddressNameSpecifier::ServerListenerName(name.into()));
    let inside = EnvoyInternalAddress { address_name_specifier, endpoint_id };
    Address { address: Some(address::Address::EnvoyInternalAddress(inside)) }
}

/// The cluster that leads to the listener `name`, and has the same name.
pub fn cluster(name: &str, transport: TransportSocket) -> Cluster {
    let endpoint = Endpoint { address: Some(address(name, String::new())), ..Default::default() };
    let lb_endpoints =
        vec![LbEndpoint { host_identifier: Some(HostIdentifier::Endpoint(endpoint)), ..Default::default() }];
    let endpoints = vec![LocalityLbEndpoints { lb_endpoints, ..Default::default() }];
    Cluster {
        name: name.into(),
        load_assignment: Some(ClusterLoadAssignment { cluster_name: name.into(), endpoints, ..Default::default() }),
        connect_timeout: seconds(1),
        per_connection_buffer_limit_bytes: number(BUFFER_BYTES),
        transport_socket: Some(transport),
        ..Default::default()
    }
}

pub fn listener(name: &str, filters: Vec<Filter>) -> Listener {
    Listener {
        name: name.into(),
        listener_specifier: Some(ListenerSpecifier::InternalListener(InternalListenerConfig {})),
        filter_chains: vec![FilterChain { filters, ..Default::default() }],
        per_connection_buffer_limit_bytes: number(BUFFER_BYTES),
        ..Default::default()
    }
}

/// A filter that expands `text` for each new connection, and keeps it under `key` as an object of the type `factory`.
/// With no `factory`, the key names the type.
pub fn remember(key: &str, factory: &str, text: &str) -> Filter {
    remember_all(vec![state(key, factory, text)])
}

/// What [`remember`] keeps.
pub fn state(key: &str, factory: &str, text: &str) -> FilterStateValue {
    FilterStateValue {
        key: Some(Key::ObjectKey(key.into())),
        factory_key: factory.into(),
        value: Some(Value::FormatString(template(text.into()))),
        ..Default::default()
    }
}

pub fn remember_all(on_new_connection: Vec<FilterStateValue>) -> Filter {
    tcp::inline("envoy.filters.network.set_filter_state", &SetFilterState { on_new_connection, ..Default::default() })
}

/// An HTTP server for Envoy's own requests, with one route and no filter.
pub fn manager(stat_prefix: &str, route: Route) -> HttpConnectionManager {
    let host = VirtualHost { name: "all".into(), domains: vec!["*".into()], routes: vec![route], ..Default::default() };
    let table = RouteConfiguration { virtual_hosts: vec![host], validate_clusters: flag(false), ..Default::default() };
    let router = http_filter::ConfigType::TypedConfig(any(&Router::default()));
    HttpConnectionManager {
        stat_prefix: stat_prefix.into(),
        route_specifier: Some(RouteSpecifier::RouteConfig(table)),
        http_filters: vec![HttpFilter { name: "router".into(), config_type: Some(router), ..Default::default() }],
        generate_request_id: flag(false),
        ..Default::default()
    }
}
