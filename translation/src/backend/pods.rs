//! Finds the ports that have no pod behind them.
//!
//! ```text
//! any job ── Needed ──▶ count ── Empty ──▶ that job
//! ```
//!
//! Only `count` reads EndpointSlices, so a pod that comes or goes plans nothing else unless it is the first or the last.

use fairlead_api::tenant_cluster::carried_port;
use fairlead_proto::Port;
use fairlead_runtime::Key;

use crate::cache::Slice;
use crate::engine::{Fact, Job, JobContext};

const COUNT: Job = Job::new("ready-pods", count);

/// Something sends traffic to this port of this Service.
#[derive(PartialEq)]
struct Needed(Key, Port);

/// A needed port has no pod to take the traffic.
#[derive(PartialEq)]
pub(crate) struct Empty {
    /// False while the Service's selector has yet to be turned into EndpointSlices, as when it is new.
    pub is_certain: bool,
}

impl Fact for Needed {
    const JOB: Option<Job> = Some(COUNT);
}

impl Fact for Empty {}

/// Says that no pod is behind this port of `service`, if none is.
pub(crate) fn emptiness<'a>(cx: &JobContext<'a>, service: &Key, port: Port) -> Option<&'a Empty> {
    let key = service.sibling(format!("{}/{port}", service.name));
    cx.out.publish(&key, Needed(service.clone(), port));
    cx.facts(&key).next()
}

fn count(cx: &JobContext, key: &Key) {
    let Some(Needed(service_key, port)) = cx.facts(key).next() else { return };
    let Some(service) = cx.service(service_key) else { return };
    let Some(found) = service.ports().iter().find(|it| carried_port(it) == Some(*port)) else { return };
    let name = found.name.as_deref().unwrap_or_default();
    let slices = cx.by_index::<Slice>(service_key);
    let of_port =
        slices.iter().filter(|(_, it)| it.ports.iter().any(|it| it.name.as_deref().unwrap_or_default() == name));
    // kube-proxy falls back on pods that still serve while they stop.
    if !of_port.flat_map(|(_, slice)| &slice.endpoints).any(|pod| pod.ready || (pod.serving && pod.terminating)) {
        cx.out.publish(key, Empty { is_certain: !slices.is_empty() || !service.has_selector() });
    }
}
