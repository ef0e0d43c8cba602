//! UDP through the tunnel. Each session becomes an HTTP stream of capsules, to a listener in Envoy's memory.
//!
//! **A plain UDP listener aborts Envoy if its cluster has an endpoint in memory.** Listeners and endpoints arrive
//! separately, so a cluster with such endpoints has [another name](cluster_name), and has no others. A node beside
//! pods is therefore reached through a listener too, which turns the capsules into datagrams again.

use std::net::SocketAddr;

use envoy_types::pb::envoy::config::cluster::v3::Cluster;
use envoy_types::pb::envoy::config::cluster::v3::cluster::{ClusterDiscoveryType, DiscoveryType, LbPolicy};
use envoy_types::pb::envoy::config::core::v3::{Address, Http2ProtocolOptions};
use envoy_types::pb::envoy::config::listener::v3::Filter;
use envoy_types::pb::envoy::config::route::v3::route_action::upgrade_config::ConnectConfig;
use envoy_types::pb::envoy::config::route::v3::route_action::{ClusterSpecifier, UpgradeConfig};
use envoy_types::pb::envoy::config::route::v3::route_match::{ConnectMatcher, PathSpecifier};
use envoy_types::pb::envoy::config::route::v3::{RetryPolicy, Route, RouteAction, RouteMatch, route};
use envoy_types::pb::envoy::extensions::filters::network::http_connection_manager::v3::{
    HttpConnectionManager, http_connection_manager,
};
use envoy_types::pb::envoy::extensions::filters::udp::udp_proxy::session::http_capsule::v3::FilterConfig as Capsules;
use envoy_types::pb::envoy::extensions::filters::udp::udp_proxy::v3::UdpProxyConfig;
use envoy_types::pb::envoy::extensions::filters::udp::udp_proxy::v3::udp_proxy_config::udp_tunneling_config::{
    BufferOptions, RetryOptions,
};
use envoy_types::pb::envoy::extensions::filters::udp::udp_proxy::v3::udp_proxy_config::{
    SessionFilter, UdpTunnelingConfig, session_filter,
};
use envoy_types::pb::envoy::extensions::upstreams::http::v3::HttpProtocolOptions;
use envoy_types::pb::envoy::extensions::upstreams::http::v3::http_protocol_options::explicit_http_config::ProtocolConfig;
use envoy_types::pb::envoy::extensions::upstreams::http::v3::http_protocol_options::{
    ExplicitHttpConfig, UpstreamProtocolOptions,
};
use envoy_types::pb::google::protobuf::UInt64Value;
use fairlead_bootstrap::{BUFFER_BYTES, RELAY_CLUSTER};
use fairlead_proto::tunnel::headers;
use prost::Name as _;

use super::{
    RELAY_ATTEMPTS, listener_name, own_connections, passing_metadata, shared_name, target_template, tenant_header,
};
use crate::Resource;
use crate::render::input::ClusterInput;
use crate::render::routes::headers::set;
use crate::render::wire::{any, number, seconds};
use crate::render::{cluster, health, internal, socket, tcp};
use crate::resolved::Backend;
use crate::resource::{Kind, Name};

const UPGRADE: &str = "connect-udp";
const TARGET_STATE: &str = "fairlead.target";
const SESSION_ATTEMPTS: u32 = 4;

/// The name of a UDP port's cluster while its sessions are streams.
pub fn cluster_name(port: &str) -> Name {
    format!("{port}/tunnel").into()
}

/// Makes the sessions of a UDP `proxy` streams.
pub fn for_proxy(proxy: UdpProxyConfig) -> UdpProxyConfig {
    let capsules = session_filter::ConfigType::TypedConfig(any(&Capsules {}));
    UdpProxyConfig {
        session_filters: vec![SessionFilter { name: "capsules".into(), config_type: Some(capsules) }],
        tunneling_config: Some(UdpTunnelingConfig {
            // Placeholders: the endpoint that Envoy chooses says where the session leads.
            proxy_host: "relay".into(),
            target_host: "pod".into(),
            default_target_port: 1,
            // Without it, the datagrams that come before the stream is open are dropped.
            buffer_options: Some(BufferOptions {
                max_buffered_bytes: Some(UInt64Value { value: BUFFER_BYTES.into() }),
                ..Default::default()
            }),
            retry_options: Some(RetryOptions { max_connect_attempts: number(SESSION_ATTEMPTS), ..Default::default() }),
            ..Default::default()
        }),
        ..proxy
    }
}

/// Makes a UDP `cluster` carry streams.
pub fn for_cluster(cluster: Cluster) -> Cluster {
    let http2 = ExplicitHttpConfig { protocol_config: Some(ProtocolConfig::Http2ProtocolOptions(http2())) };
    let options = HttpProtocolOptions {
        upstream_protocol_options: Some(UpstreamProtocolOptions::ExplicitHttpConfig(http2)),
        ..Default::default()
    };
    Cluster {
        typed_extension_protocol_options: [(HttpProtocolOptions::full_name(), any(&options))].into(),
        transport_socket: Some(passing_metadata(socket::plain(), [])),
        transport_socket_matches: vec![health::transport(socket::plain())],
        outlier_detection: Some(cluster::ejection()),
        ..cluster
    }
}

/// One connection in memory carries all of a worker's sessions to an endpoint, so it must hold up none of them.
fn http2() -> Http2ProtocolOptions {
    const UNLIMITED: u32 = i32::MAX.unsigned_abs();
    Http2ProtocolOptions {
        allow_connect: true,
        max_concurrent_streams: number(UNLIMITED),
        initial_connection_window_size: number(UNLIMITED),
        ..socket::http2()
    }
}

/// What stands for a node's socket among the endpoints of `input`, if its sessions are streams.
pub fn node_address(input: &ClusterInput, backend: &Backend, node: SocketAddr) -> Option<Address> {
    input.has_streams().then(|| internal::address(&listener_name(input, backend, "nodes"), node.to_string()))
}

/// What the endpoints of `backend` lead to, if the sessions of `input` are streams.
pub fn resources(input: &ClusterInput, backend: &Backend) -> Vec<Resource> {
    let tenant = input.tenant.name;
    if !input.has_streams() {
        return Vec::new();
    }
    // Both kinds, since an exporter may change its transport, and Envoy gets new endpoints before new listeners.
    let nodes = Name::from(shared_name(tenant, "nodes"));
    vec![
        to_relay(tenant, listener_name(input, backend, "datagrams")),
        to_nodes(&nodes, listener_name(input, backend, "nodes")),
        Resource::new(Kind::Cluster, &nodes, &any_node(&nodes)),
    ]
}

fn to_relay(tenant: &str, name: String) -> Resource {
    let retries = RetryPolicy {
        retry_on: "connect-failure,refused-stream,reset".into(),
        num_retries: number(RELAY_ATTEMPTS),
        ..Default::default()
    };
    let route = Route {
        request_headers_to_add: vec![
            tenant_header(tenant),
            set(headers::TARGET, format!("%FILTER_STATE({TARGET_STATE}:PLAIN)%")),
        ],
        ..route(RELAY_CLUSTER, RouteAction { retry_policy: Some(retries), ..Default::default() })
    };
    let target = internal::remember(TARGET_STATE, "envoy.string", &target_template());
    listener(name, vec![own_connections(tenant), target], route)
}

fn to_nodes(cluster: &str, name: String) -> Resource {
    let ends_here = UpgradeConfig {
        upgrade_type: UPGRADE.into(),
        connect_config: Some(ConnectConfig::default()),
        ..Default::default()
    };
    let node = "envoy.network.transport_socket.original_dst_address";
    let node = internal::remember(node, "", "%DOWNSTREAM_LOCAL_ADDRESS_ENDPOINT_ID%");
    listener(name, vec![node], route(cluster, RouteAction { upgrade_configs: vec![ends_here], ..Default::default() }))
}

/// The cluster that dials whichever node a listener in memory has noted. Only the hub's endpoints name one.
fn any_node(name: &str) -> Cluster {
    Cluster {
        name: name.into(),
        cluster_discovery_type: Some(ClusterDiscoveryType::Type(DiscoveryType::OriginalDst.into())),
        lb_policy: LbPolicy::ClusterProvided.into(),
        circuit_breakers: Some(cluster::circuit_breakers(None)),
        ..Default::default()
    }
}

fn route(cluster: &str, action: RouteAction) -> Route {
    let action = RouteAction {
        cluster_specifier: Some(ClusterSpecifier::Cluster(cluster.into())),
        timeout: seconds(0),
        ..action
    };
    let path_specifier = Some(PathSpecifier::ConnectMatcher(ConnectMatcher {}));
    Route {
        r#match: Some(RouteMatch { path_specifier, ..Default::default() }),
        action: Some(route::Action::Route(action)),
        ..Default::default()
    }
}

fn listener(name: String, mut filters: Vec<Filter>, route: Route) -> Resource {
    let upgrade = http_connection_manager::UpgradeConfig { upgrade_type: UPGRADE.into(), ..Default::default() };
    let manager = HttpConnectionManager {
        http2_protocol_options: Some(http2()),
        upgrade_configs: vec![upgrade],
        // The port's own idle timeout ends a session.
        stream_idle_timeout: seconds(0),
        ..internal::manager("tunnel", route)
    };
    filters.push(tcp::inline("envoy.filters.network.http_connection_manager", &manager));
    Resource::new(Kind::Listener, &Name::from(&*name), &internal::listener(&name, filters))
}
