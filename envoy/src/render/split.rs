//! Holds each backend of a TCP listener to its weight.
//!
//! Weights on endpoints alone give the traffic of a backend that refuses connections to the others, for as long as its
//! endpoints are ejected, and every new backend refuses at first. So the proxy picks a backend for each attempt, and then
//! one of that backend's endpoints, which are a subset of the cluster.

use std::collections::BTreeMap;

use envoy_types::pb::envoy::config::cluster::v3::cluster::LbSubsetConfig;
use envoy_types::pb::envoy::config::cluster::v3::cluster::lb_subset_config::{
    LbSubsetFallbackPolicy, LbSubsetSelector,
};
use envoy_types::pb::envoy::config::core::v3::Metadata;
use envoy_types::pb::envoy::extensions::filters::network::tcp_proxy::v3::tcp_proxy::weighted_cluster::ClusterWeight;
use envoy_types::pb::google::protobuf::value;

use fairlead_proto::Digest;

use super::input::ClusterInput;
use super::wire::{metadata, one_field};
use crate::resolved::Backend;

/// The metadata key under which an endpoint has [the number of its backend](number).
const KEY: &str = "nodePort";

/// A connection that names no backend, or one without endpoints, goes by the weights of the endpoints.
pub fn subsets(input: &ClusterInput) -> Option<LbSubsetConfig> {
    input.splits.then(|| LbSubsetConfig {
        fallback_policy: LbSubsetFallbackPolicy::AnyEndpoint.into(),
        subset_selectors: vec![LbSubsetSelector { keys: vec![KEY.into()], ..Default::default() }],
        ..Default::default()
    })
}

/// What marks the endpoints of `backend`.
pub fn mark(input: &ClusterInput, backend: &Backend) -> Option<Metadata> {
    input.splits.then(|| subset(number(backend)))
}

/// What tells backends apart, and survives changes to the others: the NodePort, or a hash of the Service's port.
fn number(backend: &Backend) -> u32 {
    let hashed = |service: String| Digest::of(service).as_bytes().first_chunk().copied().map(u32::from_be_bytes);
    let of_pods = backend.pods().and_then(|pods| hashed(pods.service.to_string()));
    of_pods.or(backend.endpoints().map(|endpoints| endpoints.port)).unwrap_or_default()
}

/// The proxy's choice among the subsets. Backends with one port number are one subset.
pub fn weights(input: &ClusterInput) -> Vec<ClusterWeight> {
    let mut weights = BTreeMap::<u32, u32>::new();
    for backend in input.leading() {
        *weights.entry(number(backend)).or_default() += backend.weight;
    }
    let cluster_weight =
        |(port, weight)| ClusterWeight { name: input.name.to_string(), weight, metadata_match: Some(subset(port)) };
    weights.into_iter().map(cluster_weight).collect()
}

fn subset(port: u32) -> Metadata {
    metadata("envoy.lb", one_field(KEY, value::Kind::NumberValue(port.into())))
}
