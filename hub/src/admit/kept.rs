//! What a Tenant keeps from release 0.1.0, which admitted nodes without `backendCIDRs` and dialled any port.
//!
//! The leader records once what such a Tenant uses, in its status. Until a replica sees that record it judges the Tenant
//! as 0.1.0 did, so all replicas serve the same nodes before, during and after the migration. Every other Tenant gets
//! an empty record before it can have an agent.
//!
//! The record is no part of the spec, which deployment tools overwrite, whose changes wait while the Tenant is paused,
//! and whose lists are short. An annotation holds a copy, because a backup has no status and a leader of 0.1.0 drops
//! the fields of the status that it does not know.

use std::collections::BTreeSet;
use std::net::IpAddr;

use fairlead_api::{AppliedPolicy, Kept, Tenant};
use ipnet::IpNet;

use super::nodes::Grant;
use crate::cache::kept_record;
use crate::cache::network::networks;

/// The most that the annotation takes of the 256 KiB that an object's annotations may have together.
const COPY_BYTES: usize = 192 << 10;

/// The addresses of a [`Kept`].
#[derive(Clone, Debug, Default, PartialEq)]
pub struct KeptNodes {
    /// The addresses that are admitted until the Tenant has `backendCIDRs`.
    pub nodes: BTreeSet<IpAddr>,
    /// The addresses that are admitted although they are the management cluster's, or another tenant had them first.
    pub exceptions: BTreeSet<IpAddr>,
}

impl From<&Kept> for KeptNodes {
    fn from(kept: &Kept) -> Self {
        let parse = |addresses: &[String]| addresses.iter().filter_map(|address| address.parse().ok()).collect();
        Self { nodes: parse(&kept.nodes), exceptions: parse(&kept.exceptions) }
    }
}

/// What a Tenant keeps under the policy `applied`. `None`: 0.1.0 stored the Tenant, and it awaits its migration.
pub fn in_force(tenant: &Tenant, applied: &AppliedPolicy) -> Option<Kept> {
    kept_record(tenant).map(|kept| without_superseded(kept.into_owned(), applied))
}

/// Drops each part that the operator has since decided on.
fn without_superseded(mut kept: Kept, applied: &AppliedPolicy) -> Kept {
    let networks = networks(applied.policy.backend_cidrs.iter().flatten());
    if !networks.is_empty() {
        let grant = Grant { networks: &networks, own: !applied.inherits_backend_cidrs, kept: None };
        let needed = |ip: IpAddr| networks.iter().any(|network: &IpNet| network.contains(&ip)) && !grant.names(ip);
        kept.nodes.clear();
        kept.exceptions.retain(|address| address.parse().is_ok_and(needed));
    }
    if applied.policy.node_ports.is_some() {
        kept.node_ports.clear();
    }
    if applied.policy.health_ports.is_some() {
        kept.health_ports.clear();
    }
    kept
}

/// The annotation with a copy of `kept`. A record that is too long loses its last entries, which are not kept across a
/// restore. The addresses are in order, so those are IPv6 addresses of a cluster with thousands of nodes.
pub fn copy(kept: &Kept) -> String {
    let mut kept = kept.clone();
    loop {
        let json = serde_json::json!(kept).to_string();
        if json.len() <= COPY_BYTES {
            return json;
        }
        kept.nodes.truncate(kept.nodes.len() * 9 / 10);
        kept.exceptions.truncate(kept.exceptions.len() * 9 / 10);
        kept.node_ports.truncate(kept.node_ports.len().min(4_096));
        kept.health_ports.truncate(kept.health_ports.len().min(4_096));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_copy_of_the_largest_record_fits_an_annotation_and_has_every_ipv4_address() {
        let count = u32::try_from(fairlead_proto::limits::NODES).unwrap();
        let v4 = (0..count).map(|n| std::net::Ipv4Addr::from(0xc612_6464 + n).to_string());
        let v6 = (0..count).map(|n| format!("2001:db8:aaaa:bbbb:cccc:dddd:eeee:{n:x}"));
        let kept = Kept { nodes: v4.chain(v6).collect(), node_ports: (1024..=u16::MAX).collect(), ..Kept::default() };
        let json = copy(&kept);
        let read: Kept = serde_json::from_str(&json).unwrap();
        assert!(json.len() < 256 << 10 && read.nodes.len() > count as usize && kept.nodes.starts_with(&read.nodes));
    }
}
