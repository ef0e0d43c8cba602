//! Which of a tenant's nodes may get traffic. An agent can name any address, and Envoy would dial it from inside the
//! management cluster.

use std::net::IpAddr;

use fairlead_api::RefusedAddress;
use fairlead_proto::{Node, NodeAddress, NodeSet, Reason};
use ipnet::IpNet;

use super::kept::KeptNodes;
use crate::cache::addresses::is_special;

/// Where the operator lets a tenant have nodes.
#[derive(Clone, Copy, Debug)]
pub struct Grant<'a> {
    /// The tenant's `backendCIDRs`.
    pub networks: &'a [IpNet],
    /// Whether the networks are set on the Tenant itself, rather than on the HubConfig.
    pub own: bool,
    /// What the tenant keeps from 0.1.0. `None`: it awaits its migration, and is judged as that release did.
    pub kept: Option<&'a KeptNodes>,
}

/// How precisely an address is granted. Of two tenants, the one with the higher rank has it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Rank {
    /// The Tenant has no `backendCIDRs`, and awaits its migration.
    Unmigrated,
    /// The address is granted by a network with this prefix length.
    Network(u8),
    /// The address is kept by the migration. This rank yields to a network whose tenant claimed the address first.
    Kept,
    /// The address is listed singly.
    Single,
}

impl Rank {
    /// The rank that a network with this prefix length gives to `address`.
    pub fn of(prefix: u8, address: IpAddr) -> Self {
        if prefix == IpNet::from(address).prefix_len() { Self::Single } else { Self::Network(prefix) }
    }
}

impl Grant<'_> {
    /// How precisely `address` is granted, if it is.
    pub fn rank(&self, address: IpAddr) -> Option<Rank> {
        match self.kept {
            _ if !self.networks.is_empty() => narrowest(self.networks, address).map(|prefix| Rank::of(prefix, address)),
            Some(kept) => kept.nodes.contains(&address).then_some(Rank::Kept),
            None => Some(Rank::Unmigrated),
        }
    }

    /// Whether the operator has listed exactly this address for exactly this tenant.
    pub fn names(&self, address: IpAddr) -> bool {
        self.own && self.rank(address) == Some(Rank::Single)
    }

    fn excepts(&self, address: IpAddr) -> bool {
        !self.networks.is_empty() && self.kept.is_none_or(|kept| kept.exceptions.contains(&address))
    }
}

/// What the hub knows of an address that a tenant claims.
#[derive(Clone, Copy, Debug, Default)]
pub struct AddressFacts {
    /// The address is a ClusterIP, a pool's, a front Service's or an Envoy pod's, or is in `reservedCIDRs`.
    pub reserved: bool,
    /// The address is otherwise the management cluster's: a node's, a pod's, or a load balancer's.
    pub management: bool,
    /// The highest rank that another tenant has for the address.
    pub rival: Option<Rank>,
    /// A tenant with as good a right claimed the address first. If the address is not granted: it may be another's.
    pub contested: bool,
}

/// The outcome for one NodeSet.
#[derive(Debug, Default, PartialEq)]
pub struct Decision {
    /// The nodes that may get traffic, with only the addresses that may.
    pub admitted: NodeSet,
    /// The admitted addresses that the tenant's `backendCIDRs` alone would not admit.
    pub kept: Vec<IpAddr>,
    /// The addresses that get no traffic.
    pub refused: Vec<RefusedAddress>,
}

/// Decides on each address of each node. Over `limit`, the nodes that were claimed first keep their place.
pub fn decide(
    set: &NodeSet,
    grant: Grant,
    limit: Option<u32>,
    facts: impl Fn(IpAddr, u64) -> AddressFacts,
) -> Decision {
    let mut by_age: Vec<&Node> = set.nodes.iter().collect();
    by_age.sort_by_key(|node| (node.addresses.iter().map(|address| address.since).min(), &node.name));

    let nothing = KeptNodes::default();
    let (mut nodes, mut kept, mut refused) = (Vec::new(), Vec::new(), Vec::new());
    for node in by_age {
        let full = limit.is_some_and(|limit| nodes.len() >= limit as usize).then_some(OVER_LIMIT);
        let mut judge = |address: &NodeAddress| {
            let Ok(ip) = address.ip.parse::<IpAddr>() else { return Some(SPECIAL) };
            let facts = facts(ip, address.since);
            let refused = refusal(ip, grant, facts).or(full.clone());
            if refused.is_none() && refusal(ip, Grant { kept: Some(&nothing), ..grant }, facts).is_some() {
                kept.push(ip);
            }
            refused
        };
        let mut admit = |address: &&NodeAddress| {
            let refusal = judge(address);
            refused.extend(refusal.clone().map(|(reason, message)| RefusedAddress {
                node: node.name.clone(),
                address: address.ip.clone(),
                reason: reason.to_string(),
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
    Decision { admitted: NodeSet { nodes, health_port: set.health_port, ..NodeSet::default() }, kept, refused }
}

/// The prefix length of the narrowest of `networks` that holds `address`.
pub fn narrowest(networks: &[IpNet], address: IpAddr) -> Option<u8> {
    networks.iter().filter(|network| network.contains(&address)).map(IpNet::prefix_len).max()
}

/// Whether nothing is known against a refused address but that the operator has not approved it.
pub fn lacks_approval(refused: &RefusedAddress) -> bool {
    [UNAPPROVED.0, OUTSIDE.0].contains(&Reason::parse(&refused.reason))
}

type Refusal = (Reason, &'static str);

const SPECIAL: Refusal = (
    Reason::SpecialAddress,
    "it is a loopback, link-local, metadata, multicast or unspecified address: give the node a routable one",
);
const RESERVED: Refusal = (
    Reason::ReservedAddress,
    "it is the address of a pool, a front Service, a ClusterIP or an Envoy, or in the HubConfig's reservedCIDRs: give \
     the node another",
);
const UNAPPROVED: Refusal = (Reason::NoBackendCIDRs, "the Tenant has no backendCIDRs: ask the operator to set them");
const OUTSIDE: Refusal =
    (Reason::OutsideBackendCIDRs, "it is outside the Tenant's backendCIDRs: ask the operator to add it");
const MANAGEMENT: Refusal = (
    Reason::ManagementAddress,
    "it belongs to the management cluster: if that is intended, ask the operator to list this single address in the \
     Tenant's backendCIDRs",
);
const FOREIGN: Refusal = (
    Reason::AnotherTenantsAddress,
    "another tenant has it or reports it too: if it is this tenant's, ask the operator to list this single address in \
     the Tenant's backendCIDRs",
);
const OVER_LIMIT: Refusal =
    (Reason::OverLimit, "the tenant is at its limit of nodes: ask the operator to raise the Tenant's limits.nodes");

fn refusal(address: IpAddr, grant: Grant, facts: AddressFacts) -> Option<Refusal> {
    match grant.rank(address) {
        _ if is_special(address) => Some(SPECIAL),
        _ if facts.reserved => Some(RESERVED),
        Some(rank) if facts.rival > Some(rank) => Some(FOREIGN),
        Some(_) if grant.names(address) || grant.excepts(address) => None,
        _ if facts.management => Some(MANAGEMENT),
        _ if facts.contested => Some(FOREIGN),
        Some(_) => None,
        None if grant.networks.is_empty() => Some(UNAPPROVED),
        None => Some(OUTSIDE),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn node(name: &str, ips: &[&str], since: u64) -> Node {
        let addresses = ips.iter().map(|ip| NodeAddress { ip: ip.to_string(), since }).collect();
        Node { name: name.into(), addresses, ..Node::default() }
    }

    fn reason(ip: &str, allowed: &[&str], facts: AddressFacts) -> Option<String> {
        let allowed: Vec<IpNet> = allowed.iter().map(|cidr| cidr.parse().unwrap()).collect();
        let set = NodeSet { nodes: vec![node("n", &[ip], 1)], ..NodeSet::default() };
        let grant = Grant { networks: &allowed, own: true, kept: Some(&KeptNodes::default()) };
        let decision = decide(&set, grant, None, |_, _| facts);
        assert_eq!(decision.admitted.nodes.len() + decision.refused.len(), 1);
        decision.refused.first().map(|refused| refused.reason.clone())
    }

    #[test]
    fn no_backend_cidr_opens_a_special_or_reserved_address() {
        let everything = ["0.0.0.0/0", "::/0"];
        for ip in [
            "127.0.0.9",
            "169.254.1.1",
            "100.100.100.200",
            "168.63.129.16",
            "fd00:ec2::254",
            "224.0.0.1",
            "0.0.0.0",
            "255.255.255.255",
            "::",
            "::1",
            "fe80::1",
            "ff02::1",
            "::ffff:192.0.2.1",
        ] {
            assert_eq!(reason(ip, &everything, AddressFacts::default()).as_deref(), Some("SpecialAddress"), "{ip}");
        }
        let reserved = AddressFacts { reserved: true, ..AddressFacts::default() };
        assert_eq!(reason("192.0.2.1", &everything, reserved).as_deref(), Some("ReservedAddress"));
    }

    #[test]
    fn only_a_single_address_beats_the_management_cluster_and_other_tenants() {
        let none = AddressFacts::default();
        let taken = [
            (AddressFacts { management: true, ..none }, "ManagementAddress"),
            (AddressFacts { contested: true, ..none }, "AnotherTenantsAddress"),
            (AddressFacts { rival: Some(Rank::Network(25)), ..none }, "AnotherTenantsAddress"),
            (AddressFacts { rival: Some(Rank::Kept), ..none }, "AnotherTenantsAddress"),
        ];
        for (facts, expected) in taken {
            for network in ["0.0.0.0/0", "192.0.2.0/24"] {
                assert_eq!(reason("192.0.2.1", &[network], facts).as_deref(), Some(expected));
            }
            assert_eq!(reason("192.0.2.1", &["192.0.2.1/32"], facts), None);
        }
        assert_eq!(reason("192.0.2.1", &["192.0.2.0/24"], none), None);
        assert_eq!(reason("192.0.2.1", &[], none).as_deref(), Some("NoBackendCIDRs"));
        assert_eq!(reason("198.51.100.1", &["192.0.2.0/24"], none).as_deref(), Some("OutsideBackendCIDRs"));
    }

    #[test]
    fn the_oldest_nodes_keep_their_place_and_one_bad_address_does_not_cost_a_node_its_other() {
        let nodes =
            vec![node("a", &["192.0.2.1"], 9), node("b", &["192.0.2.2", "fe80::2"], 1), node("c", &["127.0.0.1"], 0)];
        let grant = Grant { networks: &["0.0.0.0/0".parse().unwrap()], own: true, kept: Some(&KeptNodes::default()) };
        let decision = decide(&NodeSet { nodes, ..NodeSet::default() }, grant, Some(1), |_, _| AddressFacts::default());
        assert_eq!(decision.admitted.nodes, [node("b", &["192.0.2.2"], 1)]);
        assert_eq!(decision.refused.last().unwrap().reason, "OverLimit");
    }
}
