//! The `backendCIDRs` that the hub proposes to the operator, as a command to paste.

use std::collections::BTreeSet;
use std::net::IpAddr;

use fairlead_api::Tenant;
use ipnet::IpNet;

use super::node_sets::AdmittedNodes;
use super::policy::Policy;
use super::{AdmitStage, nodes};
use crate::index::Index;

/// The prefix lengths, for IPv4 and IPv6, that are tried in turn until the list is short enough.
const WIDTHS: [(u8, u8); 5] = [(32, 128), (28, 120), (24, 64), (20, 56), (16, 48)];

impl AdmitStage<'_> {
    /// The command that admits those addresses in `sets` which only lack the operator's approval, and loses none that
    /// is admitted. `None` if there are no such addresses, or if they fit no list.
    pub(super) fn approval(&self, policy: &Policy, reserved: &[IpNet], sets: &[&AdmittedNodes]) -> Option<String> {
        let refused = sets.iter().flat_map(|set| &set.refused).filter(|refused| nodes::lacks_approval(refused));
        let mut wanted: BTreeSet<IpAddr> = refused.filter_map(|refused| refused.address.parse().ok()).collect();
        let grant = policy.grant();
        if wanted.is_empty() && grant.kept.is_none_or(|kept| kept.nodes.is_empty()) {
            return None;
        }
        // The Tenant's list replaces the HubConfig's. A single address there would open more as the Tenant's own.
        let single = |network: &IpNet| network.prefix_len() == network.max_prefix_len();
        let present: Vec<IpNet> = grant.networks.iter().copied().filter(|net| grant.own || !single(net)).collect();
        let admitted = sets.iter().flat_map(|set| &set.addresses).copied();
        wanted.extend(admitted.filter(|address| nodes::narrowest(&present, *address).is_none()));

        let mut lists = WIDTHS.into_iter().map(|width| self.cover(policy, reserved, &wanted, width));
        let added = lists
            .find(|added| present.len() + added.len() <= Tenant::BACKEND_CIDRS)
            .filter(|added| !added.is_empty())?;
        Some(Tenant::approval(&policy.tenant, &[present, added].concat()))
    }

    /// Networks of one width around `addresses`. An address whose network would hold another's stands alone.
    fn cover(&self, policy: &Policy, reserved: &[IpNet], addresses: &BTreeSet<IpAddr>, width: (u8, u8)) -> Vec<IpNet> {
        let around = |address: &IpAddr| IpNet::new(*address, if address.is_ipv4() { width.0 } else { width.1 }).ok();
        let networks: BTreeSet<IpNet> = addresses.iter().filter_map(around).map(|network| network.trunc()).collect();
        let cover = |network: IpNet| match self.holds_anothers(policy, reserved, network) {
            true => addresses.range(network.network()..=network.broadcast()).copied().map(IpNet::from).collect(),
            false => vec![network],
        };
        networks.into_iter().flat_map(cover).collect()
    }

    /// Whether some address of `network` is known as the management cluster's or another tenant's.
    fn holds_anothers(&self, policy: &Policy, reserved: &[IpNet], network: IpNet) -> bool {
        let pools = self.cluster.pools.iter().flat_map(|(_, pool)| &pool.networks);
        self.cluster.services.index.by_address.inside(network).next().is_some()
            || self.cluster.pods.index.by_address.inside(network).next().is_some()
            || self.crds.proxies.index.by_address.inside(network).next().is_some()
            || self.crds.node_sets.index.by_address.inside(network).any(|(_, set)| set.namespace != policy.namespace)
            || within(&self.cluster.nodes.index.by_network, network).next().is_some()
            || within(&self.admissions.grants, network).any(|namespace| *namespace != policy.namespace)
            || pools.chain(reserved).any(|other| network.contains(other))
    }
}

/// The values under the networks that lie within `network`.
fn within<V: Clone + Default + Ord>(index: &Index<IpNet, V>, network: IpNet) -> impl Iterator<Item = &V> {
    index.pairs_from(network).take_while(move |(other, _)| network.contains(other)).map(|(_, value)| value)
}
