//! Which NodePort leads to a port of a Service, in which families and on which nodes.

use std::collections::{BTreeMap, BTreeSet};

use fairlead_api::tenant_cluster::carried_port;
use fairlead_proto::backend::Target;
use fairlead_proto::{Family, NodePort, Placement, limits};
use fairlead_runtime::Key;
use k8s_openapi::api::core::v1::ServicePort;

use super::reach::{Reach, ReachOptions};
use crate::backend::companion::CompanionKind;
use crate::backend::{companion, pods};
use crate::cache::{Endpoint, Service, Slice};
use crate::engine::{JobContext, Reader};

pub(super) fn reach(cx: &JobContext, key: &Key, service: &Service, port: &ServicePort, options: ReachOptions) -> Reach {
    let ReachOptions { node_local, within, ask, .. } = options;
    let Some(carried) = carried_port(port) else { return Reach::Blocked };
    let kind = if node_local && !service.is_local() { CompanionKind::Local } else { CompanionKind::Plain };
    let (number, mut families) = match own(port).filter(|_| kind == CompanionKind::Plain) {
        Some(number) => (number, service.families()),
        None => {
            if ask {
                companion::need(cx, key, kind, carried);
            }
            let Some(status) = companion::status(cx, key, kind) else { return Reach::Pending };
            match status.node_port(carried) {
                Some(number) => (number, status.families.clone()),
                None if status.obstacle.is_some() => return Reach::Blocked,
                None => return Reach::Pending,
            }
        }
    };
    // Slices written by hand often cover one family, and the NodePort refuses connections in the other.
    if !service.has_selector() && families.len() > 1 {
        let filled = slices(cx, key, port).filter(|slice| !slice.endpoints.is_empty());
        let listed: Vec<_> = filled.filter_map(|slice| Family::from_str_name(&slice.address_type)).collect();
        if families.iter().any(|family| listed.contains(family)) {
            families.retain(|family| listed.contains(family));
        }
    }
    let local = node_local || service.is_local();
    Reach::By(Target::NodePort(NodePort {
        port: number,
        families: families.into_iter().map(Into::into).collect(),
        placement: if local { Some(pod_placement(cx, key, port, within)) } else { within.cloned() },
        health_check_port: service.spec.health_check_node_port.unwrap_or_default().unsigned_abs(),
        no_pods: pods::emptiness(cx, key, carried).is_some_and(|empty| empty.is_certain),
    }))
}

/// The NodePort that the Service itself has for a port.
fn own(port: &ServicePort) -> Option<u32> {
    port.node_port.filter(|number| *number > 0).map(i32::unsigned_abs)
}

/// Whether a ready pod is behind a port.
pub(super) fn has_pods(cx: &Reader, key: &Key, port: &ServicePort) -> bool {
    slices(cx, key, port).flat_map(|slice| &slice.endpoints).any(|endpoint| endpoint.ready)
}

fn slices<'a>(cx: &Reader<'a>, key: &Key, port: &'a ServicePort) -> impl Iterator<Item = &'a Slice> + use<'a> {
    let name = port.name.as_deref().unwrap_or_default();
    let serves = move |slice: &&Slice| slice.ports.iter().any(|port| port.name.as_deref().unwrap_or_default() == name);
    cx.by_index::<Slice>(key).into_iter().map(|(_, slice)| &slice.value).filter(serves)
}

/// The nodes with ready pods behind `port`, or else, as for kube-proxy, with pods that still serve while they stop.
fn pod_placement(cx: &Reader, key: &Key, port: &ServicePort, within: Option<&Placement>) -> Placement {
    let weigh = |usable: fn(&Endpoint) -> bool| {
        // A pod is listed once for each family, and for a moment perhaps in two slices of one.
        let mut pods: BTreeMap<(&str, &str), BTreeSet<&str>> = BTreeMap::new();
        for slice in slices(cx, key, port) {
            for endpoint in slice.endpoints.iter().filter(|endpoint| usable(endpoint)) {
                let allowed = |node: &&str| within.is_none_or(|within| within.nodes.contains_key(*node));
                if let Some(node) = endpoint.node.as_deref().filter(allowed) {
                    pods.entry((node, &slice.address_type)).or_default().insert(&endpoint.address);
                }
            }
        }
        let mut nodes = BTreeMap::<String, u32>::new();
        for ((node, _), addresses) in pods {
            let weight = nodes.entry(node.to_owned()).or_default();
            *weight = u32::try_from(addresses.len()).unwrap_or(u32::MAX).clamp(*weight, limits::NODE_WEIGHT);
        }
        nodes
    };
    let ready = weigh(|endpoint| endpoint.ready);
    Placement {
        nodes: if ready.is_empty() { weigh(|endpoint| endpoint.serving && endpoint.terminating) } else { ready },
    }
}
