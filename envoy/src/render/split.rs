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

use super::input::ClusterInput;
use super::wire::{metadata, one_field};
use crate::resolved::Endpoints;

/// The metadata key under which an endpoint has its port, which tells the backends apart.
const KEY: &str = "nodePort";

/// A connection that names no backend, or one without endpoints, goes by the weights of the endpoints.
pub fn subsets(input: &ClusterInput) -> Option<LbSubsetConfig> {
    input.splits.then(|| LbSubsetConfig {
        fallback_policy: LbSubsetFallbackPolicy::AnyEndpoint.into(),
        subset_selectors: vec![LbSubsetSelector { keys: vec![KEY.into()], ..Default::default() }],
        ..Default::default()
    })
}

/// What marks the `endpoints` of one backend.
pub fn mark(input: &ClusterInput, endpoints: &Endpoints) -> Option<Metadata> {
    input.splits.then(|| subset(endpoints.port))
}

/// The proxy's choice among the subsets. Backends with one port number are one subset.
pub fn weights(input: &ClusterInput) -> Vec<ClusterWeight> {
    let mut weights = BTreeMap::<u32, u32>::new();
    for (backend, endpoints) in input.available() {
        *weights.entry(endpoints.port).or_default() += backend.weight;
    }
    let cluster_weight =
        |(port, weight)| ClusterWeight { name: input.name.to_string(), weight, metadata_match: Some(subset(port)) };
    weights.into_iter().map(cluster_weight).collect()
}

fn subset(port: u32) -> Metadata {
    metadata("envoy.lb", one_field(KEY, value::Kind::NumberValue(port.into())))
}
