//! A UDP listener.

use envoy_types::pb::envoy::config::core::v3::UdpSocketConfig;
use envoy_types::pb::envoy::config::core::v3::socket_address::Protocol;
use envoy_types::pb::envoy::config::listener::v3::listener_filter::ConfigType;
use envoy_types::pb::envoy::config::listener::v3::{Listener, ListenerFilter, UdpListenerConfig};
use envoy_types::pb::envoy::extensions::filters::udp::udp_proxy::v3::udp_proxy_config::hash_policy::PolicySpecifier;
use envoy_types::pb::envoy::extensions::filters::udp::udp_proxy::v3::udp_proxy_config::{HashPolicy, RouteSpecifier};
use envoy_types::pb::envoy::extensions::filters::udp::udp_proxy::v3::{Route, UdpProxyConfig};
use envoy_types::pb::google::protobuf::UInt64Value;

use super::input::ClusterInput;
use super::tunnel::datagrams;
use super::wire::{any, flag, seconds};
use super::{ListenerContext, access_log, matcher, socket};

const DEFAULT_IDLE_SECONDS: u32 = 60;

/// The largest that UDP allows. Envoy's default drops whatever is over 1,500 bytes.
const DATAGRAM_BYTES: u64 = 65_535;

pub fn listener(context: &ListenerContext, input: &ClusterInput) -> Listener {
    let sockets =
        UdpSocketConfig { max_rx_datagram_size: Some(UInt64Value { value: DATAGRAM_BYTES }), prefer_gro: flag(false) };
    let idle = context.listener.idle_timeout_seconds;
    let mut route = matcher::action(&Route { cluster: input.name.to_string() });
    if let Some(refusal) = input.refusal() {
        route = matcher::unless_refused(refusal, route);
    }
    let proxy = UdpProxyConfig {
        stat_prefix: context.stat_prefix.clone(),
        route_specifier: Some(RouteSpecifier::Matcher(matcher::source_ranges(context, route))),
        idle_timeout: seconds(if idle == 0 { DEFAULT_IDLE_SECONDS } else { idle }),
        hash_policies: vec![HashPolicy { policy_specifier: Some(PolicySpecifier::SourceIp(true)) }],
        upstream_socket_config: Some(sockets),
        access_log: access_log::logs(context),
        ..Default::default()
    };
    let proxy = if input.has_streams() { datagrams::for_proxy(proxy) } else { proxy };
    let filter = ListenerFilter {
        name: "envoy.filters.udp_listener.udp_proxy".into(),
        config_type: Some(ConfigType::TypedConfig(any(&proxy))),
        ..Default::default()
    };
    Listener {
        listener_filters: vec![filter],
        udp_listener_config: Some(UdpListenerConfig { downstream_socket_config: Some(sockets), ..Default::default() }),
        ..socket::bound(context, Protocol::Udp)
    }
}
