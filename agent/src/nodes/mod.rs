//! Describes the nodes that may get traffic.

pub(crate) mod probe;

use std::collections::HashSet;
use std::net::IpAddr;

use fairlead_proto::put::Object;
use fairlead_proto::{Family, Kind, Node, NodeAddress, NodeSet, names, validate};
use fairlead_runtime::{Key, ObjectRef};
use k8s_openapi::api::core::v1 as core;

pub use self::probe::Finding;
use crate::cache;
use crate::cache::Cluster;
use crate::catalog::Answer;
use crate::engine::{Fact, Pass};
use crate::notice::Notice;
use crate::options::{AddressType, HealthPort, Policy};

const EXCLUDED: &str = "node.kubernetes.io/exclude-from-external-load-balancers";
const ZONE: &str = "topology.kubernetes.io/zone";
/// How many further addresses go with the nodes. One that the hub knows is enough.
const OTHER_ADDRESSES: usize = 256;

pub(crate) const ALL_NODES_EXCLUDED: &str = "AllNodesExcluded";
pub(crate) const NO_USABLE_NODES: &str = "NoUsableNodes";

/// The nodes, and what is wrong with them.
#[derive(Debug)]
pub struct Nodes {
    /// What the hub gets.
    pub set: NodeSet,
    /// The nodes left out for lack of an address.
    pub skipped: Vec<(Key, Notice)>,
    /// Why the set is empty, if it is. Every Service reports it.
    pub shortage: Option<Notice>,
}

#[derive(PartialEq)]
struct Shortage(Notice);

impl Fact for Shortage {}

/// Why no node can take traffic, if none can.
pub(crate) fn outage<'a>(pass: &Pass<'a>) -> Option<&'a Notice> {
    pass.facts(&Key::default()).next().map(|Shortage(notice)| notice)
}

/// Sends the nodes, and reports those that are left out.
pub(crate) fn job(pass: &Pass) {
    let cluster = pass.untracked();
    let Nodes { set, skipped, shortage } = describe(cluster, &pass.options().policy);
    let id = (Kind::NodeSet, names::node_set(pass.cluster_uid()));
    let answer = pass.answer(&id);
    let others = other_addresses(cluster, &set);
    let refusal = match validate::node_set(&set) {
        Err(cause) => {
            pass.hold(id);
            Some(cause.to_string())
        }
        Ok(()) => match (pass.describe(id, Object::NodeSet(set), 0, others), answer) {
            (digest, Some(answer @ Answer::Refusal(refusal))) if answer.describes(digest) => {
                Some(refusal.message.clone())
            }
            _ => None,
        },
    };
    if let Some(cause) = refusal {
        let message = format!("The hub keeps its earlier list of nodes: {cause}");
        tracing::warn!("{message}");
        if let Some((pod, uid)) = pass.options().pod.identity() {
            pass.tell(&pod, uid, &Notice::warning("NodesRefused", message));
        }
    }
    if let Some((pod, uid)) = pass.options().pod.identity().filter(|_| cluster.health_port == Finding::Closed) {
        let message = "No node answers on port 10256, so a UDP port leaves a dead node only once Kubernetes calls that \
                       node not ready. If the nodes answer GET /healthz on another port, set nodes.healthPort.";
        pass.tell(&pod, uid, &Notice::normal("NodeHealthPortClosed", message));
    }
    for (key, notice) in &skipped {
        let uid = cluster.nodes.get(key).map_or("", |node| &node.revision.uid);
        pass.tell(&ObjectRef::of::<core::Node>(key), uid, notice);
    }
    if let Some(notice) = shortage {
        pass.publish(&Key::default(), Shortage(notice));
    }
}

/// Describes the cluster's nodes. Cordoned nodes stay, since their NodePorts and pods still serve.
pub fn describe(cluster: &Cluster, policy: &Policy) -> Nodes {
    let types = policy.node_address_types.iter().map(|kind| kind.name()).collect::<Vec<_>>().join(" or ");
    let (mut nodes, mut skipped, mut any_excluded) = (Vec::new(), Vec::new(), false);
    for (key, node) in cluster.nodes.iter().filter(|(_, node)| !node.leaving) {
        if !policy.include_excluded_nodes && node.labels.contains_key(EXCLUDED) {
            any_excluded = true;
            continue;
        }
        let entry = |ip: IpAddr| NodeAddress { ip: ip.to_string(), since: 0 };
        let addresses: Vec<_> = addresses(node, &policy.node_address_types).map(entry).collect();
        if addresses.is_empty() {
            let message = format!(
                "This node gets no traffic from Fairlead, since it has no {types} address. \
                 Give it one, or change the agent's nodes.addressTypes."
            );
            skipped.push((key.clone(), Notice::caution("NoUsableAddress", message)));
            continue;
        }
        let zone = node.labels.get(ZONE).cloned().unwrap_or_default();
        nodes.push(Node { name: key.name.to_string(), addresses, zone, not_ready: !node.ready });
    }
    let shortage = nodes.is_empty().then(|| shortage(any_excluded, &types));
    let health_port = match policy.node_health_port {
        HealthPort::Auto if cluster.health_port == Finding::Closed => 0,
        HealthPort::Auto => probe::KUBE_PROXY_PORT,
        HealthPort::Fixed(port) => port,
    };
    Nodes { set: NodeSet { nodes, health_port: health_port.into() }, skipped, shortage }
}

/// The addresses of ready nodes that `set` leaves out. By them the hub tells this cluster from a clone when the agent's
/// settings have changed which addresses it sends.
fn other_addresses(cluster: &Cluster, set: &NodeSet) -> Vec<String> {
    let sent: HashSet<_> = set.nodes.iter().flat_map(|node| &node.addresses).map(|address| &address.ip).collect();
    let all = cluster.nodes.iter().filter(|(_, node)| node.ready).flat_map(|(_, node)| &node.addresses);
    all.map(|(_, ip)| ip.to_string()).filter(|ip| !sent.contains(ip)).take(OTHER_ADDRESSES).collect()
}

/// A node's address in each family, of the first of `types` that it has.
fn addresses(node: &cache::Node, types: &[AddressType]) -> impl Iterator<Item = IpAddr> {
    [Family::IPv4, Family::IPv6].into_iter().filter_map(move |family| {
        let of_type = |wanted| node.addresses.iter().find(|(kind, ip)| kind == wanted && Family::of(*ip) == family);
        types.iter().find_map(of_type).map(|(_, ip)| *ip)
    })
}

fn shortage(any_excluded: bool, types: &str) -> Notice {
    if any_excluded {
        let message = format!(
            "Every usable node has the label {EXCLUDED}. Remove it from a node, \
             or set the agent's nodes.includeExcluded (--include-excluded-nodes)."
        );
        return Notice::warning(ALL_NODES_EXCLUDED, message);
    }
    let message =
        format!("No node with an {types} address can take traffic. Add one, or change the agent's nodes.addressTypes.");
    Notice::warning(NO_USABLE_NODES, message)
}
