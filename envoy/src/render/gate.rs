//! A tenant's one budget of TCP connections.
//!
//! Envoy counts connections for a listener or a cluster, never for a group of them. So listeners that have one limit
//! together send to one cluster, whose circuit breaker is that limit. Its endpoint is a listener inside Envoy,
//! which learns the client's address and the real cluster from a PROXY header.
//!
//! ```text
//! listener ─▶ gate cluster (counts) ─▶ gate listener (in memory) ─▶ the listener's cluster ─▶ node
//! ```

use envoy_types::pb::envoy::config::cluster::v3::Cluster;
use envoy_types::pb::envoy::config::core::v3::proxy_protocol_config::Version;
use envoy_types::pb::envoy::config::core::v3::proxy_protocol_pass_through_tl_vs::PassTlVsMatchType;
use envoy_types::pb::envoy::config::core::v3::{ProxyProtocolConfig, ProxyProtocolPassThroughTlVs, TlvEntry};
use envoy_types::pb::envoy::config::listener::v3::Listener;
use envoy_types::pb::envoy::extensions::filters::listener::proxy_protocol::v3::ProxyProtocol;
use envoy_types::pb::envoy::extensions::filters::listener::proxy_protocol::v3::proxy_protocol::{KeyValuePair, Rule};

use super::cluster::circuit_breakers;
use super::input::ClusterInput;
use super::{ListenerContext, NO_CLUSTER, internal, public_address, socket, tcp};

/// The first of the types that the PROXY protocol leaves to applications.
const CLUSTER_TLV: u32 = 0xE0;

/// Whether a port loses nothing by the gate, behind which Envoy can neither log the node nor pick a backend for each
/// attempt. A port with a limit of its own has no need of it, and one with another hop would be counted thrice.
pub fn suits(context: &ListenerContext, input: &ClusterInput) -> bool {
    let has_hop = input.has_hop() || public_address::is_needed(context);
    !input.splits && !has_hop && !context.listener.access_log && context.listener.connection_limit == 0
}

/// What tells the gate to pass a connection on to `cluster`.
pub fn destination(cluster: &str) -> TlvEntry {
    TlvEntry { r#type: CLUSTER_TLV, value: cluster.into(), format_string: None }
}

pub fn cluster(name: &str, limit: Option<u32>) -> Cluster {
    let tlvs =
        ProxyProtocolPassThroughTlVs { match_type: PassTlVsMatchType::Include.into(), tlv_type: vec![CLUSTER_TLV] };
    let header =
        ProxyProtocolConfig { version: Version::V2.into(), pass_through_tlvs: Some(tlvs), ..Default::default() };
    let transport = socket::with_proxy_header(header, socket::plain());
    Cluster { circuit_breakers: Some(circuit_breakers(limit)), ..internal::cluster(name, transport) }
}

pub fn listener(name: &str) -> Listener {
    let metadata = KeyValuePair { metadata_namespace: "fairlead".into(), key: "cluster".into(), ..Default::default() };
    let rules = vec![Rule { tlv_type: CLUSTER_TLV, on_tlv_present: Some(metadata) }];
    let read_header = tcp::listener_filter("proxy_protocol", &ProxyProtocol { rules, ..Default::default() });
    let filters = vec![
        internal::remember("envoy.tcp_proxy.cluster", "", "%DYNAMIC_METADATA(fairlead:cluster)%"),
        // A connection that names no cluster is closed.
        tcp::inline("envoy.filters.network.tcp_proxy", &tcp::proxy(name, NO_CLUSTER)),
    ];
    Listener { listener_filters: vec![read_header], ..internal::listener(name, filters) }
}
