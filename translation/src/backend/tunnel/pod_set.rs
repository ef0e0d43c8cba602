//! Lists the pods of a Service that is reached by tunnel.
//!
//! No other job reads such a Service's EndpointSlices. So a pod that comes or goes runs this job alone, unless it is
//! the first or the last.

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;

use fairlead_api::tenant_cluster::carried_port;
use fairlead_proto::put::Object;
use fairlead_proto::tunnel::PodId;
use fairlead_proto::{Family, Kind, Pod, PodSet, Port, Reason, limits, names};
use fairlead_runtime::{Key, ObjectRef};
use k8s_openapi::api::core::v1 as core;

use crate::cache::{Endpoint, Service, Slice};
use crate::catalog::Answer;
use crate::engine::{Fact, Job, JobContext, Reader, origin};
use crate::notice::Notice;

/// The Service under this key needs a PodSet.
#[derive(PartialEq)]
pub(super) struct Listed;

impl Fact for Listed {
    const JOB: Option<Job> = Some(Job::new("pod-set", run));
}

/// What a Service lacks. It is published only if the Service lacks something.
#[derive(Default, PartialEq)]
struct Shortage {
    /// The ports that no listed pod serves.
    empty: Vec<Port>,
    /// Whether the listed pods are all stopping.
    stopping: bool,
}

impl Fact for Shortage {}

/// The ports that each pod serves, by its address.
type Pods = BTreeMap<IpAddr, BTreeSet<Port>>;

/// Whether no pod takes the traffic of a port.
pub(crate) fn is_empty(cx: &Reader, service: &Key, port: Port) -> bool {
    cx.facts::<Shortage>(service).any(|shortage| shortage.empty.contains(&port))
}

/// Whether a Service's traffic goes to pods that are stopping, for want of a ready one.
pub(crate) fn is_stopping(cx: &Reader, service: &Key) -> bool {
    cx.facts::<Shortage>(service).any(|shortage| shortage.stopping)
}

fn run(cx: &JobContext, key: &Key) {
    if cx.count::<Listed>(key) == 0 {
        return;
    }
    let id = (Kind::PodSet, names::pod_set(&key.namespace, &key.name));
    let Some(service) = cx.service(key).filter(|service| service.external_name().is_none()) else { return };
    let slices: Vec<&Slice> = cx.by_index::<Slice>(key).into_iter().map(|(_, slice)| &slice.value).collect();
    let ready = pods(service, &slices, |endpoint| endpoint.ready);
    // As kube-proxy does, fall back on the pods that still serve while they stop.
    let (stopping, pods) = match ready.is_empty() {
        true => (true, pods(service, &slices, |endpoint| endpoint.serving && endpoint.terminating)),
        false => (false, ready),
    };
    let ports: BTreeSet<Port> = service.ports().iter().filter_map(carried_port).collect();
    let empty = ports.iter().filter(|port| !pods.values().any(|served| served.contains(port))).copied().collect();
    let shortage = Shortage { empty, stopping: stopping && !pods.is_empty() };
    if shortage != Shortage::default() {
        cx.out.publish(key, shortage);
    }
    // Kubernetes has yet to look for the pods of a new Service. An empty list would say that it has none.
    if slices.is_empty() && service.has_selector() {
        return;
    }

    let uid = &*service.revision.uid;
    let mut listed: Vec<_> = pods.iter().collect();
    listed.sort_by_cached_key(|(address, _)| PodId::new(uid, **address));
    let more = listed.len().saturating_sub(limits::PODS).try_into().unwrap_or(u32::MAX);
    let pod = |(address, served): (&IpAddr, &BTreeSet<Port>)| Pod {
        address: address.to_string(),
        missing_ports: ports.difference(served).take(limits::LISTENERS).map(ToString::to_string).collect(),
    };
    let pods = listed.into_iter().take(limits::PODS).map(pod).collect();
    let set = PodSet { origin: Some(origin("Service", key, uid)), pods, more };
    let digest = cx.out.set_desired(id.clone(), Object::PodSet(set), service.created, Vec::new());
    if let Some(Answer::Refusal(refusal)) = cx.answer(&id).filter(|answer| answer.describes(digest)) {
        let message = format!(
            "The hub does not store the list of this Service's pods, so hashes and sessions may not keep to a pod: {}",
            refusal.message
        );
        let notice = Notice::caution(Reason::parse(&refusal.reason), message);
        cx.out.event_once(&ObjectRef::of::<core::Service>(key), uid, &notice);
    }
}

/// The `usable` pods, in the Service's first family unless it has none there. A pod has an address in each family.
fn pods(service: &Service, slices: &[&Slice], usable: fn(&Endpoint) -> bool) -> Pods {
    let mut pods = Pods::new();
    for slice in slices {
        let is_served = |name: &str| slice.ports.iter().any(|it| it.name.as_deref().unwrap_or_default() == name);
        let served = service.ports().iter().filter(|port| is_served(port.name.as_deref().unwrap_or_default()));
        let served: Vec<_> = served.filter_map(carried_port).collect();
        let endpoints = slice.endpoints.iter().filter(|endpoint| usable(endpoint) && !served.is_empty());
        for address in endpoints.filter_map(|endpoint| endpoint.address.parse::<IpAddr>().ok()) {
            pods.entry(address.to_canonical()).or_default().extend(&served);
        }
    }
    let preferred = service.families().first().copied();
    if pods.keys().any(|address| Some(Family::of(*address)) == preferred) {
        pods.retain(|address, _| Some(Family::of(*address)) == preferred);
    }
    pods
}
