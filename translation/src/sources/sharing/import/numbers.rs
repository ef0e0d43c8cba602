//! Numbers the listeners of mirrors.
//!
//! On the direct way, each load balancer numbers its own. Behind the tunnel a number is also a port of the connectors,
//! so one job numbers all of the tenant's, and then hands the requests to their load balancers.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::sync::Arc;

use fairlead_proto::Digest;
use fairlead_runtime::Key;

use super::balancer::{Batch, ListenerRequest};
use crate::engine::{Fact, Job, JobContext};

/// Below the NodePorts and the kernel's ephemeral ports, for a Proxy or a connector that binds these numbers itself.
/// The connector's NetworkPolicy has the same range.
const NUMBERS: Range<u16> = 10_000..30_000;

/// The listener's number for each port of one mirror, such as `80/TCP`. As a fact, it is published under the mirror.
#[derive(Clone, PartialEq)]
pub struct Numbers(pub BTreeMap<String, u16>);

impl Fact for Numbers {}

/// A request for listeners behind the tunnel, published under the default key.
#[derive(PartialEq)]
pub struct TunnelRequest(pub Arc<ListenerRequest>);

impl Fact for TunnelRequest {
    const JOB: Option<Job> = Some(Job::new("import-numbers", run));
}

fn run(cx: &JobContext, key: &Key) {
    let mut requests: Vec<_> = cx.facts(key).map(|TunnelRequest(request)| request).collect();
    requests.sort_by_key(|request| request.created);
    let mut batches = BTreeMap::new();
    for (request, numbers) in requests.iter().zip(assign(&requests, |_| true)) {
        cx.out.publish(&request.mirror, numbers);
        let empty = || Batch { part: request.first_part(), requests: Vec::new() };
        batches.entry(request.balancer()).or_insert_with(empty).requests.push(Arc::clone(request));
    }
    batches.into_iter().for_each(|(balancer, batch)| cx.out.publish(&balancer, batch));
}

/// Gives each port a number of its own, keeping the recorded numbers of the requests for which `is_here` holds. A new
/// number comes from a hash, and not from the lowest gap, since nodes may still be sending to a number that another
/// mirror has just given up.
pub fn assign(requests: &[&Arc<ListenerRequest>], is_here: impl Fn(&ListenerRequest) -> bool) -> Vec<Numbers> {
    let mut taken = BTreeSet::new();
    let in_use: BTreeSet<_> =
        requests.iter().filter(|request| is_here(request)).flat_map(|request| &request.in_use).collect();
    let may_have =
        |request: &ListenerRequest, n: &u16| !in_use.contains(n) || (is_here(request) && request.in_use.contains(n));
    let mut keep = |request: &ListenerRequest| {
        let here = request.place.as_ref().filter(|_| is_here(request));
        let recorded = request.ports.iter().filter_map(|port| Some((port.to_string(), here?.number(*port)?)));
        let recorded = recorded.filter(|(_, number)| may_have(request, number));
        Numbers(recorded.filter(|(_, number)| NUMBERS.contains(number) && taken.insert(*number)).collect())
    };
    let mut all: Vec<_> = requests.iter().map(|request| keep(request)).collect();
    // On an external Proxy, the load balancers of both ways have the same address.
    taken.extend(requests.iter().flat_map(|request| &request.on_other_way));
    for (request, Numbers(numbers)) in requests.iter().zip(&mut all) {
        for port in &request.ports {
            if numbers.contains_key(&port.to_string()) {
                continue;
            }
            let digest = Digest::of(&*format!("{}/{port}", request.mirror));
            let hash = digest.as_bytes().iter().take(4).fold(0, |hash, byte| hash << 8 | usize::from(*byte));
            let mut candidates = NUMBERS.skip(hash % NUMBERS.len()).chain(NUMBERS);
            let free = candidates.find(|number| may_have(request, number) && taken.insert(*number));
            numbers.extend(free.map(|number| (port.to_string(), number)));
        }
    }
    all
}
