//! A TCP listener, and the filter that it fetches separately.

use envoy_types::pb::envoy::config::core::v3::socket_address::Protocol;
use envoy_types::pb::envoy::config::core::v3::{BackoffStrategy, ExtensionConfigSource, TypedExtensionConfig};
use envoy_types::pb::envoy::config::listener::v3::filter::ConfigType;
use envoy_types::pb::envoy::config::listener::v3::{Filter, FilterChain, Listener, ListenerFilter, listener_filter};
use envoy_types::pb::envoy::extensions::filters::listener::proxy_protocol::v3::ProxyProtocol;
use envoy_types::pb::envoy::extensions::filters::network::tcp_proxy::v3::tcp_proxy::weighted_cluster::ClusterWeight;
use envoy_types::pb::envoy::extensions::filters::network::tcp_proxy::v3::tcp_proxy::{
    ClusterSpecifier, WeightedCluster,
};
use envoy_types::pb::envoy::extensions::filters::network::tcp_proxy::v3::{ProxyProtocolTlvMergePolicy, TcpProxy};
use envoy_types::pb::envoy::r#type::v3::HashPolicy;
use envoy_types::pb::envoy::r#type::v3::hash_policy::{PolicySpecifier, SourceIp};
use envoy_types::pb::xds::r#type::matcher::v3::Matcher;
use fairlead_bootstrap::BUFFER_BYTES;
use prost::Name;

use super::input::ClusterInput;
use super::ranges::Guards;
use super::wire::{any, from_hub, milliseconds, number, seconds};
use super::{ListenerContext, NO_CLUSTER, access_log, gate, matcher, ranges, relayed, socket, split};
use crate::resolved::{ClientAddress, Transport};

const CHAIN: &str = "tcp";

/// Envoy waits a random time below the backoff between attempts, so these span close to four seconds. A new backend
/// refuses connections for up to 1.3 s.
const CONNECT_ATTEMPTS: u32 = 16;
const BACKOFF_MILLISECONDS: u32 = 500;

/// A change to a chain closes its connections. So a chain depends only on what admitted them: a source range, and the
/// id of a revocable backend.
pub fn listener(context: &ListenerContext, input: &ClusterInput, filters: Vec<Filter>) -> Listener {
    let name = match input.leading().next().map(|backend| &backend.transport) {
        // An export can have one number for both protocols.
        Some(Transport::Revocable { id }) if input.udp => format!("{id}/datagrams"),
        Some(Transport::Revocable { id }) => id.clone(),
        Some(Transport::Direct | Transport::Isolated { .. }) | None => CHAIN.into(),
    };
    let chain = FilterChain { name, filters, ..Default::default() };
    let (chains, choice) = ranges::divide(context, chain, Guards::default(), 1);
    with_chains(context, chains, matcher::source_ranges(context, choice))
}

/// A listener on which `choice` names each client's chain, or none to close the connection.
pub fn with_chains(context: &ListenerContext, filter_chains: Vec<FilterChain>, choice: Matcher) -> Listener {
    let (listener_filters, choice) = match context.client_address {
        ClientAddress::ProxyProtocol { balancers } => (
            vec![listener_filter("proxy_protocol", &ProxyProtocol::default())],
            matcher::only_through(balancers, choice),
        ),
        ClientAddress::Direct | ClientAddress::Hidden { .. } => (Vec::new(), choice),
    };
    Listener {
        filter_chains,
        filter_chain_matcher: Some(choice),
        listener_filters,
        per_connection_buffer_limit_bytes: number(BUFFER_BYTES),
        tcp_keepalive: socket::keepalive(),
        ..socket::bound(context, Protocol::Tcp)
    }
}

pub fn listener_filter(kind: &str, config: &impl Name) -> ListenerFilter {
    ListenerFilter {
        name: format!("envoy.filters.listener.{kind}"),
        config_type: Some(listener_filter::ConfigType::TypedConfig(any(config))),
        ..Default::default()
    }
}

/// A filter that Envoy fetches by `name`, and that can change while its connections stay open.
pub fn fetched<Config: Name>(name: &str) -> Filter {
    let source =
        ExtensionConfigSource { config_source: from_hub(), type_urls: vec![Config::type_url()], ..Default::default() };
    Filter { name: name.into(), config_type: Some(ConfigType::ConfigDiscovery(source)) }
}

pub fn inline(name: &str, config: &impl Name) -> Filter {
    Filter { name: name.into(), config_type: Some(ConfigType::TypedConfig(any(config))) }
}

pub fn filter(context: &ListenerContext, input: &ClusterInput) -> TypedExtensionConfig {
    let tenant = context.balancer.tenant;
    let gated = tenant.connection_limit.is_some() || (context.balancer.uses_gate && gate::suits(context, input));
    let cluster = if gated { crate::stats::gate_name(tenant.name) } else { context.name.to_string() };
    let refusal = input.refusal();
    // The gate's header cannot carry a choice that is made for each connection.
    let mut clusters = match input.splits && !gated {
        true => split::weights(input),
        false => vec![cluster_weight(&cluster, refusal.map_or(1, |refusal| refusal.served))],
    };
    clusters.extend(refusal.map(|refusal| cluster_weight(NO_CLUSTER, refusal.refused)));
    let proxy_protocol_tlvs = gated.then(|| gate::destination(&context.name)).into_iter().collect();
    let mut proxy = TcpProxy { proxy_protocol_tlvs, ..choosing(context, clusters) };
    if gated {
        // Otherwise a PROXY header from a balancer would go on in place of the gate's.
        proxy.set_proxy_protocol_tlv_merge_policy(ProxyProtocolTlvMergePolicy::OverwriteByTypeIfExistsOrAdd);
    }
    if context.balancer.through_relay {
        proxy = relayed::for_proxy(proxy);
    }
    named(&context.name, &proxy)
}

pub fn named(name: &str, proxy: &TcpProxy) -> TypedExtensionConfig {
    TypedExtensionConfig { name: name.into(), typed_config: Some(any(proxy)) }
}

/// A listener's proxy to clusters with weights.
pub fn weighted(context: &ListenerContext, clusters: &[(String, u32)]) -> TcpProxy {
    choosing(context, clusters.iter().map(|(cluster, weight)| cluster_weight(cluster, *weight)).collect())
}

fn cluster_weight(cluster: &str, weight: u32) -> ClusterWeight {
    ClusterWeight { name: cluster.into(), weight, metadata_match: None }
}

fn choosing(context: &ListenerContext, mut clusters: Vec<ClusterWeight>) -> TcpProxy {
    clusters.retain(|cluster| cluster.weight > 0);
    let mut proxy = proxy(&context.stat_prefix, clusters.first().map_or(NO_CLUSTER, |first| &first.name));
    if clusters.len() > 1 {
        proxy.cluster_specifier = Some(ClusterSpecifier::WeightedClusters(WeightedCluster { clusters }));
    }
    TcpProxy {
        idle_timeout: seconds(context.listener.idle_timeout_seconds),
        access_log: access_log::logs(context),
        ..proxy
    }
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
