//! Limits as Envoy's runtime keys. Envoy reads those at each use, so a new value closes nothing and keeps the counts.

use envoy_types::pb::envoy::config::cluster::v3::Cluster;
use envoy_types::pb::envoy::service::runtime::v3::Runtime;
use envoy_types::pb::google::protobuf::{Struct, Value, value};
use fairlead_bootstrap::RUNTIME;
use prost::Message;

use crate::Resource;
use crate::render::circuit_breakers;
use crate::resource::Kind;

/// Of two parts of the runtime layer that have one key, the part whose name sorts last wins.
const PART: &str = "~budget";

/// The resources that put a budget in force.
#[derive(Default)]
pub struct Layer {
    /// One encoded message for each key, since a map with more entries would encode in random order.
    keys: Vec<u8>,
    gauges: Vec<Resource>,
}

impl Layer {
    pub fn set(&mut self, key: String, limit: u64) {
        let layer = Struct { fields: [(key, Value { kind: Some(value::Kind::NumberValue(limit as f64)) })].into() };
        let name = if self.keys.is_empty() { RUNTIME.into() } else { String::new() };
        self.keys.extend(Runtime { name, layer: Some(layer) }.encode_to_vec());
    }

    pub fn limit_listener(&mut self, listener: &str, limit: u64) {
        self.set(format!("envoy.resource_limits.listener.{listener}.connection_limit"), limit);
    }

    pub fn limit_cluster(&mut self, cluster: &str, limit: u64) {
        self.set(format!("circuit_breakers.{cluster}.default.max_connections"), limit);
    }

    pub fn limit_requests(&mut self, cluster: &str, limit: u64) {
        self.set(format!("circuit_breakers.{cluster}.default.max_requests"), limit);
    }

    pub fn lift_cluster(&mut self, cluster: &str) {
        self.limit_cluster(cluster, u32::MAX.into());
    }

    pub fn limit_pools(&mut self, cluster: &str, limit: u64) {
        self.set(format!("circuit_breakers.{cluster}.default.max_connection_pools"), limit);
    }

    /// Shows a limit for which Envoy has no statistic, as the remaining connections of a cluster that nothing uses.
    pub fn show(&mut self, name: String, limit: u64) {
        let breakers = circuit_breakers(u32::try_from(limit).ok());
        let cluster = Cluster { name: name.clone(), circuit_breakers: Some(breakers), ..Default::default() };
        self.gauges.push(Resource::new(Kind::Cluster, &name.into(), &cluster));
    }

    pub fn finish(mut self) -> Vec<Resource> {
        let keys = Some(self.keys).filter(|keys| !keys.is_empty());
        self.gauges.extend(keys.map(|keys| Resource::encoded(Kind::Runtime, &PART.into(), keys, Vec::new())));
        self.gauges
    }
}
