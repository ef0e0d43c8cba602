//! Holds each backend of a TCP listener to its share.
//!
//! Weights on endpoints alone give the share of a backend that refuses connections to the others, for as long as its
//! nodes are ejected, and every new NodePort refuses at first. So the proxy picks a backend for each attempt, and then
//! one of that backend's nodes, which are a subset of the cluster.

use std::collections::BTreeMap;

use envoy_types::pb::envoy::config::cluster::v3::cluster::LbSubsetConfig;
use envoy_types::pb::envoy::config::cluster::v3::cluster::lb_subset_config::{
    LbSubsetFallbackPolicy, LbSubsetSelector,
};
use envoy_types::pb::envoy::config::core::v3::Metadata;
use envoy_types::pb::envoy::extensions::filters::network::tcp_proxy::v3::tcp_proxy::weighted_cluster::ClusterWeight;
use envoy_types::pb::google::protobuf::{Struct, Value, value};

use super::pool::{Pool, Target};

const KEY: &str = "nodePort";

/// A connection that names no backend, or one without nodes, goes by the weights of the endpoints.
pub fn subsets(pool: &Pool) -> Option<LbSubsetConfig> {
    pool.splits.then(|| LbSubsetConfig {
        fallback_policy: LbSubsetFallbackPolicy::AnyEndpoint.into(),
        subset_selectors: vec![LbSubsetSelector { keys: vec![KEY.into()], ..Default::default() }],
        ..Default::default()
    })
}

/// What marks the endpoints of `target`.
pub fn mark(pool: &Pool, target: &Target) -> Option<Metadata> {
    pool.splits.then(|| subset(target.node_port.port))
}

/// The proxy's choice among the subsets. Backends whose NodePorts have one number share a subset.
pub fn shares(pool: &Pool) -> Vec<ClusterWeight> {
    let mut weights = BTreeMap::<u32, u32>::new();
    for target in &pool.targets {
        *weights.entry(target.node_port.port).or_default() += target.weight;
    }
    let share =
        |(port, weight)| ClusterWeight { name: pool.name.to_string(), weight, metadata_match: Some(subset(port)) };
    weights.into_iter().map(share).collect()
}

fn subset(node_port: u32) -> Metadata {
    let number = Value { kind: Some(value::Kind::NumberValue(node_port.into())) };
    let fields = Struct { fields: [(KEY.to_owned(), number)].into() };
    Metadata { filter_metadata: [("envoy.lb".to_owned(), fields)].into(), ..Default::default() }
}
