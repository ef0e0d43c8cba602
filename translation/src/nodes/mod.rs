//! Describes the nodes that may get traffic.

pub(crate) mod selection;

use std::collections::HashSet;
use std::net::IpAddr;
use std::time::Duration;

use fairlead_proto::put::Object;
use fairlead_proto::{Family, Kind, Node, NodeAddress, NodeSet, Reason, names, validate};
use fairlead_runtime::{Entry, Key, ObjectRef};
use k8s_openapi::api::core::v1 as core;

use crate::cache::HealthPortState;
use crate::catalog::Answer;
use crate::engine::{Fact, Job, JobContext, Reader, Registry};
use crate::notice::Notice;
use crate::options::{AddressType, HealthPort};
use crate::{cache, transport};

const EXCLUDED: &str = "node.kubernetes.io/exclude-from-external-load-balancers";
const ZONE: &str = "topology.kubernetes.io/zone";
/// How many further addresses go with the nodes. The hub needs to recognise only one.
const OTHER_ADDRESSES: usize = 256;
/// The least time between two lists of the nodes.
const BATCH: Duration = Duration::from_millis(500);
const JOB: Job = Job::new("nodes", run);

type Nodes<'a> = [(&'a Key, &'a Entry<cache::Node>)];

#[derive(PartialEq)]
struct Shortage(Notice);

impl Fact for Shortage {}

pub(crate) fn register(registry: &mut Registry) {
    registry.watch::<cache::Node>();
    registry.at_start(JOB.on(&Key::default()));
    registry.at_most_every(BATCH, JOB);
}

/// Why no node can take traffic, if none can.
pub(crate) fn outage<'a>(cx: &Reader<'a>) -> Option<&'a Notice> {
    cx.facts(&Key::default()).next().map(|Shortage(notice)| notice)
}

fn run(cx: &JobContext, _: &Key) {
    let nodes = cx.list::<cache::Node>("");
    let set = describe(cx, &nodes);
    let id = (Kind::NodeSet, names::node_set(cx.cluster_uid()));
    let answer = cx.answer(&id);
    let others = other_addresses(&nodes, &set);
    let refusal = match validate::node_set(&set) {
        Err(cause) => {
            cx.out.keep_last(id);
            Some(cause.to_string())
        }
        Ok(()) => match (cx.out.set_desired(id, Object::NodeSet(set), 0, others), answer) {
            (digest, Some(answer @ Answer::Refusal(refusal))) if answer.describes(digest) => {
                Some(refusal.message.clone())
            }
            _ => None,
        },
    };
    if let Some(cause) = refusal {
        let message = format!("The hub keeps its earlier list of nodes: {cause}");
        tracing::warn!("{message}");
        if let Some((pod, uid)) = cx.options().pod.identity() {
            cx.out.event_once(&pod, uid, &Notice::warning(Reason::NodesRefused, message));
        }
    }
    if let Some((pod, uid)) = cx.options().pod.identity().filter(|_| cx.health_port() == HealthPortState::Closed) {
        let message = "No node answers on port 10256, so a UDP port leaves a dead node only once Kubernetes calls that \
                       node not ready. If the nodes answer GET /healthz on another port, set nodes.healthPort.";
        cx.out.event_once(&pod, uid, &Notice::normal(Reason::NodeHealthPortClosed, message));
    }
}

/// Describes the cluster's nodes. Cordoned nodes stay, since their NodePorts and pods still serve.
fn describe(cx: &JobContext, all: &Nodes) -> NodeSet {
    let policy = &cx.options().policy;
    let types = policy.node_address_types.iter().map(|kind| kind.name()).collect::<Vec<_>>().join(" or ");
    let (mut nodes, mut any_excluded) = (Vec::new(), false);
    for (key, node) in all.iter().filter(|(_, node)| !node.leaving) {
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
            cx.out.event_once(
                &ObjectRef::of::<core::Node>(key),
                &node.revision.uid,
                &Notice::caution(Reason::NoUsableAddress, message),
            );
            continue;
        }
        let zone = node.labels.get(ZONE).cloned().unwrap_or_default();
        nodes.push(Node { name: key.name.to_string(), addresses, zone, not_ready: !node.ready });
    }
    if nodes.is_empty() {
        cx.out.publish(&Key::default(), Shortage(shortage(any_excluded, &types)));
    }
    let health_port = match policy.node_health_port {
        HealthPort::Auto if cx.health_port() == HealthPortState::Closed => 0,
        HealthPort::Auto => cache::KUBE_PROXY_PORT,
        HealthPort::Fixed(port) => port,
    };
    let tunnel_fault = transport::fault_in_use(cx).unwrap_or_default().to_owned();
    NodeSet { nodes, health_port: health_port.into(), tunnel_fault }
}

/// The addresses of ready nodes that `set` leaves out. By them the hub tells this cluster from a clone when the agent's
/// settings have changed which addresses it sends.
fn other_addresses(all: &Nodes, set: &NodeSet) -> Vec<String> {
    let sent: HashSet<_> = set.nodes.iter().flat_map(|node| &node.addresses).map(|address| &address.ip).collect();
    let all = all.iter().filter(|(_, node)| node.ready).flat_map(|(_, node)| &node.addresses);
    all.map(|(_, ip)| ip.to_string()).filter(|ip| !sent.contains(ip)).take(OTHER_ADDRESSES).collect()
}

/// A node's address in each family, of the first of `types` that it has.
pub fn addresses(node: &cache::Node, types: &[AddressType]) -> impl Iterator<Item = IpAddr> {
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
        return Notice::warning(Reason::AllNodesExcluded, message);
    }
    let message =
        format!("No node with an {types} address can take traffic. Add one, or change the agent's nodes.addressTypes.");
    Notice::warning(Reason::NoUsableNodes, message)
}
