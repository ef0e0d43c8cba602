//! The management cluster's nodes and address pools.

use std::collections::BTreeMap;
use std::sync::Arc;

use fairlead_api::{AddressPool, AddressPoolStatus};
use fairlead_runtime::Key;
use ipnet::IpNet;
use k8s_openapi::api::core::v1::Node;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;

use super::indexed::Indexes;
use crate::allocate::addresses::Ranges;
use crate::index::Index;

/// The networks in a list of CIDRs. The API server has checked their form.
pub fn networks<'a>(cidrs: impl IntoIterator<Item = &'a String>) -> Vec<IpNet> {
    cidrs.into_iter().filter_map(|cidr| cidr.parse::<IpNet>().ok()).map(|network| network.trunc()).collect()
}

/// A management node.
#[derive(Debug, Default, PartialEq)]
pub struct NodeRecord {
    /// The node's addresses, and its pods' networks.
    pub networks: Vec<IpNet>,
    pub labels: BTreeMap<String, String>,
}

impl From<Node> for NodeRecord {
    fn from(node: Node) -> Self {
        let pods = node.spec.and_then(|spec| spec.pod_cidrs).unwrap_or_default();
        let addresses = node.status.and_then(|status| status.addresses).unwrap_or_default();
        let own = addresses.iter().filter_map(|entry| entry.address.parse::<std::net::IpAddr>().ok()).map(IpNet::from);
        Self { networks: own.chain(networks(&pods)).collect(), labels: node.metadata.labels.unwrap_or_default() }
    }
}

#[derive(Debug, Default)]
pub struct NodeIndex {
    /// The names of the nodes that have each network.
    pub by_network: Index<IpNet, Arc<str>>,
}

impl Indexes<NodeRecord> for NodeIndex {
    fn update(&mut self, key: &Key, node: &NodeRecord, present: bool) {
        node.networks.iter().for_each(|network| self.by_network.set(network, &key.name, present));
    }
}

#[derive(Debug, Default)]
pub struct PoolRecord {
    pub networks: Vec<IpNet>,
    /// The pool's CIDRs that the hub cannot parse.
    pub unreadable: Vec<String>,
    /// The addresses that the pool gives out.
    pub ranges: Ranges,
    /// The nodes that the addresses are routed to.
    pub node_selector: LabelSelector,
    pub generation: Option<i64>,
    pub status: AddressPoolStatus,
}

impl From<AddressPool> for PoolRecord {
    fn from(pool: AddressPool) -> Self {
        let networks = networks(&pool.spec.cidrs);
        Self {
            ranges: Ranges::new(&networks),
            networks,
            unreadable: pool.spec.cidrs.into_iter().filter(|cidr| cidr.parse::<IpNet>().is_err()).collect(),
            node_selector: pool.spec.node_selector.unwrap_or_default(),
            generation: pool.metadata.generation,
            status: pool.status.unwrap_or_default(),
        }
    }
}
