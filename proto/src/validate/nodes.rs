//! Node sets.

use super::Checked;
use super::field::{OPTIONAL_PORTS, distinct, inside, ip, quoted, within};
use crate::{Family, Node, NodeSet, limits, names};

/// Checks a node set. Whether its addresses may be used is the hub's policy, and decided node by node.
pub fn node_set(set: &NodeSet) -> Checked {
    within("the number of nodes", set.nodes.len(), 0..=limits::NODES)?;
    within("healthPort", set.health_port, OPTIONAL_PORTS)?;
    within("the bytes of tunnelFault", set.tunnel_fault.len(), 0..=limits::FAULT_BYTES)?;
    for one in &set.nodes {
        node(one).map_err(inside(format_args!("node {}", quoted(&one.name))))?;
    }
    distinct("nodes", set.nodes.iter().map(|node| &node.name))
}

fn node(node: &Node) -> Checked {
    require!(names::is_dns_subdomain(&node.name), "name must be a valid node name");
    require!(names::is_label_value(&node.zone), "zone must be a valid label value");
    within("the number of addresses", node.addresses.len(), 1..=2)?;
    let ips = node.addresses.iter().map(|address| ip(&address.ip)).collect::<Result<Vec<_>, _>>()?;
    distinct("the families of its addresses", ips.into_iter().map(Family::of))
}
