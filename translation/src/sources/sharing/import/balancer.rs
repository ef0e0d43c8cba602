//! Plans one load balancer for imports: gives each port of its mirrors a listener, and passes on what does not fit.

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;
use std::sync::Arc;

use fairlead_api::tenant_cluster::MirrorPlace;
use fairlead_proto::put::Object;
use fairlead_proto::reasons::Stage;
use fairlead_proto::{
    Addressing, Audience, Condition, ExportRef, Family, Kind, Listener, LoadBalancer, Port, Protocol, Reason, Status,
    limits, names, validate,
};
use fairlead_runtime::Key;

use super::numbers::Numbers;
use super::report::BalancerRow;
use super::way::Way;
use super::{listeners, numbers};
use crate::catalog::Answer;
use crate::engine;
use crate::engine::{Fact, Job, JobContext};
use crate::sources::sharing::listener;

/// A load balancer with this many listeners takes no more mirrors. It bounds what one import's change rewrites.
const FULL: usize = 256;

/// The listeners that one mirror needs on one way. For the direct way, it is published under the load balancer that it
/// asks.
#[derive(Debug, PartialEq)]
pub struct ListenerRequest {
    pub mirror: Key,
    pub way: Way,
    pub import_proxy: String,
    pub created: i64,
    pub export: ExportRef,
    pub ports: Vec<Port>,
    pub families: Vec<Family>,
    pub place: Option<MirrorPlace>,
    /// The numbers that the mirror's slices lead to. The namespace's users can edit `place`, so these count for more.
    pub in_use: BTreeSet<u16>,
    /// The numbers that the mirror uses on the other way, during a change of transport.
    pub on_other_way: BTreeSet<u16>,
}

impl ListenerRequest {
    fn is_in(&self, part: u16) -> bool {
        self.place.as_ref().is_some_and(|place| place.part == part)
    }

    /// The load balancer to ask first. A record alone brings no new one into being.
    pub fn balancer(&self) -> Key {
        key(self.way, &self.import_proxy, self.first_part())
    }

    pub fn first_part(&self) -> u16 {
        self.place.as_ref().filter(|_| !self.in_use.is_empty()).map_or(0, |place| place.part)
    }
}

impl Fact for Arc<ListenerRequest> {
    const JOB: Option<Job> = Some(Job::new("imports", run));
}

/// Requests that are handed to the load balancer of `part`: by the one before it, which has no room for them, or by the
/// job that has [numbered](numbers) them.
#[derive(PartialEq)]
pub struct Batch {
    pub part: u16,
    pub requests: Vec<Arc<ListenerRequest>>,
}

impl Fact for Batch {
    const JOB: Option<Job> = <Arc<ListenerRequest>>::JOB;
}

/// The answer to a [`ListenerRequest`], published under its mirror.
#[derive(Debug, PartialEq)]
pub struct Assignment {
    pub request: Arc<ListenerRequest>,
    pub place: MirrorPlace,
    /// The load balancer's addresses. `None` while the hub has not said, or the connectors have not been told of it.
    pub addresses: Option<Vec<IpAddr>>,
    /// Whether the hub serves this version of the load balancer, so that traffic may be moved to it.
    pub is_ready: bool,
}

impl Fact for Assignment {}

fn key(way: Way, import_proxy: &str, part: u16) -> Key {
    Key::new(import_proxy, format!("{}{part}", way.prefix()))
}

fn run(cx: &JobContext, at: &Key) {
    let (import_proxy, batches) = (&*at.namespace, cx.facts::<Batch>(at).collect::<Vec<_>>());
    let handed = batches.iter().flat_map(|batch| &batch.requests);
    let requests: BTreeMap<_, _> =
        handed.chain(cx.facts::<Arc<ListenerRequest>>(at)).map(|request| (&request.mirror, request)).collect();
    let Some(first) = requests.values().next() else { return };
    let (way, part) = (first.way, batches.first().map_or(first.first_part(), |batch| batch.part));
    let (admitted, overflow) = admit(requests.into_values().collect(), part);
    if let Some(next) = part.checked_add(1).filter(|_| !overflow.is_empty()) {
        cx.out.publish(&key(way, import_proxy, next), Batch { part: next, requests: overflow });
    }
    let Some(created) = admitted.iter().map(|request| request.created).min() else { return };
    let numbers: Vec<_> = match way {
        Way::Direct => numbers::assign(&admitted, |request| request.is_in(part)).into_iter().map(Some).collect(),
        Way::Tunnel => admitted.iter().map(|request| cx.facts::<Numbers>(&request.mirror).next().cloned()).collect(),
    };
    let place = |Numbers(ports)| MirrorPlace { import_proxy: import_proxy.into(), part, ports };
    // A request without numbers has been withdrawn, and the load balancer that passed it on has yet to notice.
    let placed: Vec<_> =
        admitted.into_iter().zip(numbers).filter_map(|(request, numbers)| Some((request, place(numbers?)))).collect();
    let Some((_, first)) = placed.first() else { return };

    let name = way.origin_name(first);
    let origin = engine::origin("Imports", &Key::new(&*cx.options().pod.namespace, &*name), cx.cluster_uid());
    let id = (Kind::LoadBalancer, names::load_balancer(&origin));
    let balancer = LoadBalancer { origin: Some(origin), import_proxy: import_proxy.into(), ..describe(way, &placed) };
    let listening = (way == Way::Tunnel).then(|| listeners::need(cx, &id.1, &balancer));
    let (addresses, is_ready, state) = match (validate::load_balancer(&balancer), cx.answer(&id)) {
        (Err(cause), _) => {
            cx.out.keep_last(id);
            (None, false, Some(format!("The hub would refuse it: {cause}.")))
        }
        (Ok(()), answer) => {
            let digest = cx.out.set_desired(id, Object::LoadBalancer(balancer), created, Vec::new());
            match answer {
                Some(Answer::Status(status)) => {
                    let is_ready = status.digest == digest.as_bytes() && serves(way, status);
                    (addresses(status), is_ready, Some(state(way, status)))
                }
                Some(Answer::Refusal(it)) => (None, false, Some(format!("{}: {}", it.reason, it.message))),
                None => (None, false, None),
            }
        }
    };
    let addresses = addresses.filter(|_| listening.as_ref().is_none_or(|listening| listening.is_stored));
    let state = listening.and_then(|listening| listening.hindrance).or(state);
    cx.out.publish(&Key::default(), BalancerRow { name, mirrors: placed.len(), state });
    for (request, place) in placed {
        let assignment = Assignment { request: request.clone(), place, addresses: addresses.clone(), is_ready };
        cx.out.publish(&request.mirror, assignment);
    }
}

/// The load balancer for these mirrors, without its origin and its Proxy.
fn describe(way: Way, placed: &[(&Arc<ListenerRequest>, MirrorPlace)]) -> LoadBalancer {
    let mut listeners = Vec::new();
    for (request, place) in placed {
        listeners.extend(request.ports.iter().filter_map(|port| {
            let export = ExportRef { port: port.number.into(), ..request.export.clone() };
            let number = place.number(*port)?.into();
            Some(match way {
                Way::Direct => listener(number, port.protocol, export),
                Way::Tunnel => Listener {
                    carries_datagrams: port.protocol == Protocol::Udp,
                    ..listener(number, Protocol::Tcp, export)
                },
            })
        }));
    }
    listeners.sort_unstable_by_key(|listener| listener.port);
    let families: BTreeSet<_> = match way {
        Way::Direct => placed.iter().flat_map(|(request, _)| request.families.iter().copied()).collect(),
        // The relay dials it, so any family of the management cluster will do.
        Way::Tunnel => [Family::IPv4, Family::IPv6].into(),
    };
    LoadBalancer {
        addressing: Some(Addressing { families: families.into_iter().map(Into::into).collect(), ..Default::default() }),
        listeners,
        audience: Audience::Importer.into(),
        through_relay: way == Way::Tunnel,
        ..Default::default()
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

/// Whether a load balancer is ready. One exporter that is down must not keep all imports out of the tunnel, so a fault
/// of a backend does not count there. On the direct way, such a fault can hide that the cluster is not admitted.
fn serves(way: Way, status: &Status) -> bool {
    let is_of_a_backend = |it: &Condition| Reason::parse(&it.reason).stage().is_some_and(|at| at >= Stage::Backend);
    let ready = status.conditions.iter().find(|condition| condition.r#type == fairlead_api::names::READY);
    ready.is_some_and(|ready| ready.holds || (way == Way::Tunnel && is_of_a_backend(ready)))
}

fn addresses(status: &Status) -> Option<Vec<IpAddr>> {
    let decided = !status.addresses_pending || !status.addresses.is_empty();
    decided.then(|| status.addresses.iter().filter_map(|address| address.parse().ok()).collect())
}

fn state(way: Way, status: &Status) -> String {
    let listed = status.addresses.join(", ");
    match status.conditions.iter().find(|condition| !condition.holds) {
        Some(condition) => format!("{}: {}", condition.reason, condition.message),
        None if listed.is_empty() => "Waiting for an address.".into(),
        None if addresses(status).is_some_and(|addresses| addresses.is_empty()) => format!(
            "It has only the hostname {listed}, and a mirror needs an IP address. Ask the hub's operator for an \
             AddressPool."
        ),
        None if way == Way::Tunnel => format!("Ready at {listed}, through the tunnel."),
        None => format!("Ready at {listed}."),
    }
}
