//! A TCP listener, and the filter that it fetches separately.

use envoy_types::pb::envoy::config::core::v3::socket_address::Protocol;
use envoy_types::pb::envoy::config::core::v3::{BackoffStrategy, ExtensionConfigSource, TypedExtensionConfig};
use envoy_types::pb::envoy::config::listener::v3::filter::ConfigType;
use envoy_types::pb::envoy::config::listener::v3::{Filter, FilterChain, Listener};
use envoy_types::pb::envoy::extensions::filters::network::tcp_proxy::v3::TcpProxy;
use envoy_types::pb::envoy::extensions::filters::network::tcp_proxy::v3::tcp_proxy::ClusterSpecifier;
use envoy_types::pb::envoy::r#type::v3::HashPolicy;
use envoy_types::pb::envoy::r#type::v3::hash_policy::{PolicySpecifier, SourceIp};
use envoy_types::pb::google::protobuf::StringValue;
use prost::Name;

use super::wire::{any, from_hub, milliseconds, number, seconds};
use super::{Plan, access_log, gate, ranges, socket};

const CHAIN: &str = "tcp";

/// Envoy waits a random time below the backoff between attempts, so these span close to four seconds. A new NodePort
/// refuses connections for up to 1.3 s.
const CONNECT_ATTEMPTS: u32 = 16;
const BACKOFF_MILLISECONDS: u16 = 500;

/// Only the matcher may depend on what a tenant can edit: any other change closes the open connections.
pub fn listener(plan: &Plan) -> Listener {
    let source = ExtensionConfigSource {
        config_source: from_hub(),
        type_urls: vec![TcpProxy::type_url()],
        ..Default::default()
    };
    let filter = Filter { name: plan.name.to_string(), config_type: Some(ConfigType::ConfigDiscovery(source)) };
    Listener {
        filter_chains: vec![FilterChain { name: CHAIN.into(), filters: vec![filter], ..Default::default() }],
        filter_chain_matcher: Some(ranges::matcher(plan, &StringValue { value: CHAIN.into() })),
        per_connection_buffer_limit_bytes: number(socket::BUFFER_BYTES),
        tcp_keepalive: socket::keepalive(),
        ..socket::bound(plan, Protocol::Tcp)
    }
}

pub fn filter(plan: &Plan) -> TypedExtensionConfig {
    let mut proxy = TcpProxy {
        idle_timeout: seconds(plan.listener.idle_timeout_seconds),
        access_log: access_log::logs(plan),
        ..proxy(&plan.stat_prefix, &plan.name)
    };
    if plan.balancer.tenant_connection_limit.is_some() {
        proxy.cluster_specifier = Some(ClusterSpecifier::Cluster(gate::name(plan.balancer.tenant)));
        proxy.proxy_protocol_tlvs = vec![gate::destination(&plan.name)];
    }
    TypedExtensionConfig { name: plan.name.to_string(), typed_config: Some(any(&proxy)) }
}

/// A proxy to `cluster` that retries, and has no idle timeout.
pub fn proxy(stat_prefix: &str, cluster: &str) -> TcpProxy {
    let backoff = milliseconds(BACKOFF_MILLISECONDS);
    TcpProxy {
        stat_prefix: stat_prefix.into(),
        cluster_specifier: Some(ClusterSpecifier::Cluster(cluster.into())),
        idle_timeout: seconds(0),
        max_connect_attempts: number(CONNECT_ATTEMPTS),
        backoff_options: Some(BackoffStrategy { base_interval: backoff, max_interval: backoff }),
        // The cluster alone decides whether the hash is used, so the two never disagree during a change.
        hash_policy: vec![HashPolicy { policy_specifier: Some(PolicySpecifier::SourceIp(SourceIp {})) }],
        ..Default::default()
    }
}
