//! Which of a tenant's nodes may get traffic. An agent can name any address, and Envoy would dial it from inside the
//! management cluster.

use std::net::IpAddr;

use fairlead_api::RefusedAddress;
use fairlead_proto::{Node, NodeAddress, NodeSet};
use ipnet::IpNet;

/// What the hub knows of an address that a tenant claims.
#[derive(Clone, Copy, Debug, Default)]
pub struct Standing {
    /// It is a pool, front Service, ClusterIP or Envoy pod address.
    pub reserved: bool,
    /// It is otherwise the management cluster's: a node's, a pod's, or a load balancer's.
    pub management: bool,
    /// The prefix length of the narrowest network in another tenant's `backendCIDRs` that holds it.
    pub granted_to_another: Option<u8>,
    /// Another tenant, which may have it, claimed it first.
    pub claimed_earlier: bool,
}

/// The outcome for one NodeSet.
#[derive(Debug, Default, PartialEq)]
pub struct Decision {
    /// The nodes that may get traffic, with only the addresses that may.
    pub admitted: NodeSet,
    /// The rest.
    pub refused: Vec<RefusedAddress>,
}

/// Decides on each address of each node. Over `limit`, the nodes that were claimed first keep their place.
pub fn decide(
    set: &NodeSet,
    allowed: Option<&[IpNet]>,
    limit: Option<u32>,
    standing: impl Fn(IpAddr, u64) -> Standing,
) -> Decision {
    let mut by_age: Vec<&Node> = set.nodes.iter().collect();
    by_age.sort_by_key(|node| (node.addresses.iter().map(|address| address.since).min(), &node.name));

    let (mut nodes, mut refused) = (Vec::new(), Vec::new());
    for node in by_age {
        let full = limit.is_some_and(|limit| nodes.len() >= limit as usize).then_some(OVER_LIMIT);
        let mut admit = |address: &&NodeAddress| {
            let refusal = match address.ip.parse::<IpAddr>() {
                Ok(ip) => refusal(ip, allowed, standing(ip, address.since)).or(full),
                Err(_) => Some(SPECIAL),
            };
            refused.extend(refusal.map(|(reason, message)| RefusedAddress {
                node: node.name.clone(),
                address: address.ip.clone(),
                reason: reason.to_owned(),
                message: message.to_owned(),
            }));
            refusal.is_none()
        };
        let addresses: Vec<NodeAddress> = node.addresses.iter().filter(&mut admit).cloned().collect();
        if !addresses.is_empty() {
            nodes.push(Node { addresses, ..node.clone() });
        }
    }
    nodes.sort_by(|a, b| a.name.cmp(&b.name));
    Decision { admitted: NodeSet { nodes, health_port: set.health_port }, refused }
}

/// The prefix length of the narrowest of `networks` that holds `address`.
pub fn narrowest(networks: &[IpNet], address: IpAddr) -> Option<u8> {
    networks.iter().filter(|network| network.contains(&address)).map(IpNet::prefix_len).max()
}

type Refusal = (&'static str, &'static str);

const SPECIAL: Refusal =
    ("SpecialAddress", "it is a loopback, link-local, multicast or unspecified address: give the node a routable one");
const RESERVED: Refusal =
    ("ReservedAddress", "it is the address of a pool, a front Service, a ClusterIP or an Envoy: give the node another");
const OUTSIDE: Refusal = ("OutsideBackendCIDRs", "it is outside the Tenant's backendCIDRs: ask the operator to add it");
const MANAGEMENT: Refusal = (
    "ManagementAddress",
    "it belongs to the management cluster: if that is intended, ask the operator to add it to the Tenant's \
     backendCIDRs",
);
const FOREIGN: Refusal = (
    "AnotherTenantsAddress",
    "it belongs to another tenant: if it is this tenant's, ask the operator to add it to the Tenant's backendCIDRs",
);
const OVER_LIMIT: Refusal =
    ("OverLimit", "the tenant is at its limit of nodes: ask the operator to raise the Tenant's limits.nodes");

fn refusal(address: IpAddr, allowed: Option<&[IpNet]>, standing: Standing) -> Option<Refusal> {
    if is_special(address) {
        return Some(SPECIAL);
    }
    if standing.reserved {
        return Some(RESERVED);
    }
    match allowed.map(|networks| narrowest(networks, address)) {
        Some(None) => Some(OUTSIDE),
        Some(granted) => (standing.granted_to_another > granted).then_some(FOREIGN),
        None if standing.management => Some(MANAGEMENT),
        None => (standing.granted_to_another.is_some() || standing.claimed_earlier).then_some(FOREIGN),
    }
}

/// Whether an address cannot be a host's own on a network.
pub fn is_special(address: IpAddr) -> bool {
    address.is_multicast()
        || match address {
            IpAddr::V4(v4) => v4.is_loopback() || v4.is_link_local() || v4.is_broadcast() || v4.octets()[0] == 0,
            // `to_ipv4` covers `::`, `::1` and both ways of writing an IPv4 address as IPv6.
            IpAddr::V6(v6) => v6.is_unicast_link_local() || v6.to_ipv4().is_some(),
        }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn node(name: &str, ips: &[&str], since: u64) -> Node {
        let addresses = ips.iter().map(|ip| NodeAddress { ip: ip.to_string(), since }).collect();
        Node { name: name.into(), addresses, ..Node::default() }
    }

    fn reason(ip: &str, allowed: &[&str], standing: Standing) -> Option<String> {
        let allowed: Vec<IpNet> = allowed.iter().map(|cidr| cidr.parse().unwrap()).collect();
        let set = NodeSet { nodes: vec![node("n", &[ip], 1)], health_port: 0 };
        let decision = decide(&set, (!allowed.is_empty()).then_some(&allowed), None, |_, _| standing);
        assert_eq!(decision.admitted.nodes.len() + decision.refused.len(), 1);
        decision.refused.first().map(|refused| refused.reason.clone())
    }

    #[test]
    fn no_backend_cidr_opens_a_special_or_reserved_address() {
        let everything = ["0.0.0.0/0", "::/0"];
        for ip in [
            "127.0.0.9",
            "169.254.1.1",
            "224.0.0.1",
            "0.0.0.0",
            "255.255.255.255",
            "::",
            "::1",
            "fe80::1",
            "ff02::1",
            "::ffff:192.0.2.1",
        ] {
            assert_eq!(reason(ip, &everything, Standing::default()).as_deref(), Some("SpecialAddress"), "{ip}");
        }
        let reserved = Standing { reserved: true, ..Standing::default() };
        assert_eq!(reason("192.0.2.1", &everything, reserved).as_deref(), Some("ReservedAddress"));
    }

    #[test]
    fn backend_cidrs_beat_any_claim() {
        let none = Standing::default();
        let taken = [
            (Standing { management: true, ..none }, "ManagementAddress"),
            (Standing { claimed_earlier: true, ..none }, "AnotherTenantsAddress"),
            (Standing { granted_to_another: Some(24), ..none }, "AnotherTenantsAddress"),
        ];
        for (standing, expected) in taken {
            assert_eq!(reason("192.0.2.1", &[], standing).as_deref(), Some(expected));
            assert_eq!(reason("192.0.2.1", &["192.0.2.0/24"], standing), None);
        }
        assert_eq!(reason("192.0.2.1", &["192.0.0.0/16"], taken[2].0).as_deref(), Some("AnotherTenantsAddress"));
        assert_eq!(reason("198.51.100.1", &["192.0.2.0/24"], none).as_deref(), Some("OutsideBackendCIDRs"));
    }

    #[test]
    fn the_oldest_nodes_keep_their_place_and_one_bad_address_does_not_cost_a_node_its_other() {
        let nodes =
            vec![node("a", &["192.0.2.1"], 9), node("b", &["192.0.2.2", "fe80::2"], 1), node("c", &["127.0.0.1"], 0)];
        let decision = decide(&NodeSet { nodes, health_port: 0 }, None, Some(1), |_, _| Standing::default());
        assert_eq!(decision.admitted.nodes, [node("b", &["192.0.2.2"], 1)]);
        assert_eq!(decision.refused.last().unwrap().reason, "OverLimit");
    }
}
