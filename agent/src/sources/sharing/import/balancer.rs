//! Plans one load balancer for imports: gives each port of its mirrors a listener, and passes on what does not fit.

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;
use std::ops::Range;
use std::sync::Arc;

use fairlead_api::tenant_cluster::MirrorPlace;
use fairlead_proto::put::Object;
use fairlead_proto::{
    Addressing, Audience, Digest, ExportRef, Family, Kind, LoadBalancer, Port, Status, limits, names, validate,
};
use fairlead_runtime::Key;

use super::report::BalancerRow;
use crate::catalog::Answer;
use crate::engine;
use crate::engine::{Fact, Job, JobContext};
use crate::sources::sharing::listener;

/// A load balancer with this many listeners takes no more mirrors. It bounds what one import's change rewrites.
const FULL: usize = 256;
/// Below the NodePorts and the kernel's ephemeral ports, for a Proxy that binds these numbers itself.
const NUMBERS: Range<u16> = 10_000..30_000;

/// The listeners that one mirror needs, published under the load balancer that it asks.
#[derive(Debug, PartialEq)]
pub struct ListenerRequest {
    pub mirror: Key,
    pub created: i64,
    pub export: ExportRef,
    pub ports: Vec<Port>,
    pub families: Vec<Family>,
    pub place: Option<MirrorPlace>,
    /// The numbers that the mirror's slices lead to. The namespace's users can edit `place`, so these count for more.
    pub in_use: BTreeSet<u16>,
}

impl ListenerRequest {
    fn is_in(&self, part: u16) -> bool {
        self.place.as_ref().is_some_and(|place| place.part == part)
    }

    /// The load balancer to ask first. A record alone brings no new one into being.
    pub fn balancer(&self, import_proxy: &str) -> Key {
        key(import_proxy, self.first_part())
    }

    fn first_part(&self) -> u16 {
        self.place.as_ref().filter(|_| !self.in_use.is_empty()).map_or(0, |place| place.part)
    }
}

impl Fact for Arc<ListenerRequest> {
    const JOB: Option<Job> = Some(Job::new("imports", run));
}

/// The requests that the load balancer before `part` has no room for.
#[derive(PartialEq)]
struct Overflow {
    part: u16,
    requests: Vec<Arc<ListenerRequest>>,
}

impl Fact for Overflow {
    const JOB: Option<Job> = <Arc<ListenerRequest>>::JOB;
}

/// The answer to a [`ListenerRequest`], published under its mirror.
#[derive(Debug, PartialEq)]
pub struct Assignment {
    pub request: Arc<ListenerRequest>,
    pub place: MirrorPlace,
    /// The load balancer's addresses. `None` while the hub has not said.
    pub addresses: Option<Vec<IpAddr>>,
}

impl Fact for Assignment {}

fn key(import_proxy: &str, part: u16) -> Key {
    Key::new(import_proxy, part.to_string())
}

fn run(cx: &JobContext, at: &Key) {
    let (import_proxy, overflow) = (&*at.namespace, cx.facts::<Overflow>(at).next());
    let Some(part) =
        overflow.map(|it| it.part).or_else(|| Some(cx.facts::<Arc<ListenerRequest>>(at).next()?.first_part()))
    else {
        return;
    };
    let passed_on = overflow.into_iter().flat_map(|overflow| &overflow.requests);
    let requests: BTreeMap<_, _> =
        passed_on.chain(cx.facts::<Arc<ListenerRequest>>(at)).map(|request| (&request.mirror, request)).collect();
    let (admitted, overflow) = admit(requests.into_values().collect(), part);
    if let Some(next) = part.checked_add(1).filter(|_| !overflow.is_empty()) {
        cx.out.publish(&key(import_proxy, next), Overflow { part: next, requests: overflow });
    }
    let Some(created) = admitted.iter().map(|request| request.created).min() else { return };
    let places = number(&admitted, import_proxy, part);

    let mut listeners = Vec::new();
    for (request, place) in admitted.iter().zip(&places) {
        listeners.extend(request.ports.iter().filter_map(|port| {
            let export = ExportRef { port: port.number.into(), ..request.export.clone() };
            Some(listener(place.number(*port)?.into(), port.protocol, export))
        }));
    }
    listeners.sort_unstable_by_key(|listener| listener.port);
    let families: BTreeSet<_> = admitted.iter().flat_map(|request| request.families.iter().copied()).collect();
    let origin =
        engine::origin("Imports", &Key::new(&*cx.options().pod.namespace, places[0].origin_name()), cx.cluster_uid());
    let (id, name) = ((Kind::LoadBalancer, names::load_balancer(&origin)), origin.name.clone());
    let balancer = LoadBalancer {
        origin: Some(origin),
        addressing: Some(Addressing { families: families.into_iter().map(Into::into).collect(), ..Default::default() }),
        listeners,
        audience: Audience::Importer.into(),
        import_proxy: import_proxy.into(),
        ..Default::default()
    };
    let (addresses, state) = match (validate::load_balancer(&balancer), cx.answer(&id)) {
        (Err(cause), _) => {
            cx.out.keep_last(id);
            (None, Some(format!("The hub would refuse it: {cause}.")))
        }
        (Ok(()), answer) => {
            cx.out.set_desired(id, Object::LoadBalancer(balancer), created, Vec::new());
            match answer {
                Some(Answer::Status(status)) => (addresses(status), Some(state(status))),
                Some(Answer::Refusal(refusal)) => (None, Some(format!("{}: {}", refusal.reason, refusal.message))),
                None => (None, None),
            }
        }
    };
    cx.out.publish(&Key::default(), BalancerRow { name, mirrors: admitted.len(), state });
    for (request, place) in admitted.into_iter().zip(places) {
        cx.out.publish(&request.mirror, Assignment { request: request.clone(), place, addresses: addresses.clone() });
    }
}

/// Divides the requests into those that fit and the rest. Mirrors that are here already come first, and may grow to the
/// hub's limit. Beyond that, the mirror that grows moves.
fn admit(
    mut requests: Vec<&Arc<ListenerRequest>>,
    part: u16,
) -> (Vec<&Arc<ListenerRequest>>, Vec<Arc<ListenerRequest>>) {
    let is_here = |request: &ListenerRequest| request.is_in(part);
    requests.sort_by_key(|request| (!is_here(request), request.ports.len() > request.in_use.len(), request.created));
    let mut taken = 0;
    let (admitted, overflow): (Vec<_>, Vec<_>) = requests.into_iter().partition(|request| {
        let fits = taken == 0 || taken + request.ports.len() <= if is_here(request) { limits::LISTENERS } else { FULL };
        taken += if fits { request.ports.len() } else { 0 };
        fits
    });
    (admitted, overflow.into_iter().cloned().collect())
}

/// Numbers the listeners, keeping the recorded numbers. A new number comes from a hash, and not from the lowest gap,
/// since nodes may still be sending to a number that another mirror has just given up.
fn number(requests: &[&Arc<ListenerRequest>], import_proxy: &str, part: u16) -> Vec<MirrorPlace> {
    let mut taken = BTreeSet::new();
    let in_use: BTreeSet<_> =
        requests.iter().filter(|request| request.is_in(part)).flat_map(|request| &request.in_use).collect();
    let may_have =
        |request: &ListenerRequest, n: &u16| !in_use.contains(n) || (request.is_in(part) && request.in_use.contains(n));
    let mut keep = |request: &ListenerRequest| {
        let here = request.place.as_ref().filter(|_| request.is_in(part));
        let recorded = request.ports.iter().filter_map(|port| Some((port.to_string(), here?.number(*port)?)));
        let recorded = recorded.filter(|(_, number)| may_have(request, number));
        let ports = recorded.filter(|(_, number)| NUMBERS.contains(number) && taken.insert(*number)).collect();
        MirrorPlace { import_proxy: import_proxy.into(), part, ports }
    };
    let mut places: Vec<_> = requests.iter().map(|request| keep(request)).collect();
    for (request, place) in requests.iter().zip(&mut places) {
        for port in &request.ports {
            if place.number(*port).is_some() {
                continue;
            }
            let digest = Digest::of(&*format!("{}/{port}", request.mirror));
            let hash = digest.as_bytes().iter().take(4).fold(0, |hash, byte| hash << 8 | usize::from(*byte));
            let mut candidates = NUMBERS.skip(hash % NUMBERS.len()).chain(NUMBERS);
            let free = candidates.find(|number| may_have(request, number) && taken.insert(*number));
            place.ports.extend(free.map(|number| (port.to_string(), number)));
        }
    }
    places
}

fn addresses(status: &Status) -> Option<Vec<IpAddr>> {
    let decided = !status.addresses_pending || !status.addresses.is_empty();
    decided.then(|| status.addresses.iter().filter_map(|address| address.parse().ok()).collect())
}

fn state(status: &Status) -> String {
    let listed = status.addresses.join(", ");
    match status.conditions.iter().find(|condition| !condition.holds) {
        Some(condition) => format!("{}: {}", condition.reason, condition.message),
        None if listed.is_empty() => "Waiting for an address.".into(),
        None if addresses(status).is_some_and(|addresses| addresses.is_empty()) => format!(
            "It has only the hostname {listed}, and a mirror needs an IP address. Ask the hub's operator for an \
             AddressPool."
        ),
        None => format!("Ready at {listed}."),
    }
}
