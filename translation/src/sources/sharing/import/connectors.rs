//! Lists the ready connectors once, for all the mirrors that lead to them.

use fairlead_runtime::Key;

use crate::cache::{Endpoint, Slice};
use crate::engine::{Fact, Job, JobContext, Reader};

pub const JOB: Job = Job::new("connectors", run);

#[derive(PartialEq)]
struct Connectors(Vec<Endpoint>);

impl Fact for Connectors {}

/// The connectors that are ready and not stopping, in both IP families.
pub fn ready<'a>(cx: &Reader<'a>) -> &'a [Endpoint] {
    cx.facts(&Key::default()).next().map_or(&[], |Connectors(ready)| ready)
}

fn run(cx: &JobContext, key: &Key) {
    let service = Key::new(&*cx.options().pod.namespace, &*cx.options().tunnel.connector_service);
    let endpoints = cx.by_index::<Slice>(&service).into_iter().flat_map(|(_, slice)| &slice.endpoints);
    // The Service publishes unready addresses, so `ready` always holds. `serving` is the pod's own readiness.
    let mut ready: Vec<_> = endpoints.filter(|endpoint| endpoint.serving && !endpoint.terminating).cloned().collect();
    ready.sort_by(|a, b| a.address.cmp(&b.address));
    ready.dedup_by(|a, b| a.address == b.address);
    cx.out.publish(key, Connectors(ready));
}
