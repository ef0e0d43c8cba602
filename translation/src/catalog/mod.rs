//! What the hub should hold, what it has been told, and what it answered.
//!
//! Only names are queued. A body is read when the stream has room for it, so many changes to one object make one
//! message.

pub mod kept;
mod progress;
mod substitutes;

use std::collections::{BTreeSet, HashMap, VecDeque};

use fairlead_proto::agent_message::Body;
use fairlead_proto::backend::Target;
use fairlead_proto::put::Object;
use fairlead_proto::{Backend, Delete, Digest, Inventory, Kept, Kind, Put, Refusal, Status, Want, limits, tunnel};

use self::progress::Progress;
pub use self::progress::{Figures, SYNCS};
use self::substitutes::Substitutes;
pub(crate) use self::substitutes::closed;

/// The kinds in the order in which they are sent: what others refer to comes first.
const KINDS: [Kind; 6] = [Kind::NodeSet, Kind::Secret, Kind::PodSet, Kind::Export, Kind::LoadBalancer, Kind::Route];

/// An object's kind and name at the hub.
pub type Id = (Kind, String);

/// What the hub should do about one object.
#[derive(Clone, Debug, PartialEq)]
#[allow(clippy::large_enum_variant, reason = "nearly every description is the large one")]
pub enum Desired {
    /// Delete the object.
    Absent,
    /// Keep whichever version of the object is stored.
    Held,
    /// Store this version.
    Present(Digest, Object),
}

/// The hub's last word on one object.
#[derive(Clone, Debug, PartialEq)]
pub enum Answer {
    /// The version is stored.
    Status(Status),
    /// The version is not stored.
    Refusal(Refusal),
}

impl Answer {
    /// Whether the answer is about the version with this digest.
    pub fn describes(&self, version: Digest) -> bool {
        let (Self::Status(Status { digest, .. }) | Self::Refusal(Refusal { digest, .. })) = self;
        digest == version.as_bytes()
    }

    /// What the hub has stored in place of the version that it was asked about, if it says.
    pub fn kept(&self) -> Option<&Kept> {
        let (Self::Status(Status { kept, .. }) | Self::Refusal(Refusal { kept, .. })) = self;
        kept.as_ref()
    }

    /// Whether the hub says that it has stored no version at all.
    pub fn is_lost(&self) -> bool {
        self.kept().is_some_and(|kept| kept.load_balancer.is_none())
    }
}

/// One object of the catalog.
#[derive(Clone, Debug)]
pub struct Item {
    /// When the origin was created, in seconds since 1970. Under a limit, the objects sent first get the places.
    pub created: i64,
    /// The addresses that the origin shows.
    pub shown_addresses: Vec<String>,
    /// What the hub should do about the object.
    pub desired: Desired,
}

impl Item {
    /// An object with no age and no addresses.
    pub fn bare(desired: Desired) -> Self {
        Self { created: 0, shown_addresses: Vec::new(), desired }
    }

    fn digest(&self) -> Option<Digest> {
        if let Desired::Present(digest, _) = self.desired { Some(digest) } else { None }
    }
}

/// The objects, and the state of their exchange over the current stream.
#[derive(Debug, Default)]
pub struct Catalog {
    items: HashMap<Id, Item>,
    exchange: Option<Exchange>,
    progress: Progress,
    /// What the hub announced in its last `Welcome`.
    pub(crate) hub_features: Vec<String>,
}

#[derive(Debug, Default)]
struct Exchange {
    inventory: VecDeque<Inventory>,
    /// The version that the hub last heard of. `None`: only that the object exists.
    told: HashMap<Id, Option<Digest>>,
    /// What may differ from `told`, by the rank of its kind and then its age.
    pending: BTreeSet<(usize, i64, Id)>,
    answers: HashMap<Id, Answer>,
    substitutes: Substitutes,
}

impl Exchange {
    /// Queues an object. A deletion has no age and goes first, since it may free a place or an address.
    fn queue(&mut self, id: Id, item: Option<&Item>) {
        let rank = KINDS.iter().position(|kind| *kind == id.0).unwrap_or(KINDS.len());
        self.pending.insert((rank, item.map_or(i64::MIN, |item| item.created), id));
    }
}

impl Catalog {
    /// Records the current state of one object.
    pub fn set(&mut self, id: Id, item: Item) {
        let item = Some(item).filter(|item| item.desired != Desired::Absent);
        self.track(&id, item.as_ref().map(Item::digest));
        if let Some(exchange) = &mut self.exchange
            && exchange.told.get(&id).copied() != item.as_ref().map(Item::digest)
        {
            exchange.queue(id.clone(), item.as_ref());
            for waiting in exchange.substitutes.waiting_for_room(&id) {
                exchange.told.insert(waiting.clone(), None);
                exchange.queue(waiting.clone(), self.items.get(&waiting));
            }
        }
        match item {
            Some(item) => self.items.insert(id, item),
            None => self.items.remove(&id),
        };
    }

    /// Tells `progress` of an object's next version, which is in the form of [`Exchange::told`], or absent.
    fn track(&mut self, id: &Id, new: Option<Option<Digest>>) {
        let old = self.items.get(id).map(Item::digest);
        if old == new {
            return;
        }
        self.progress.listed(id.0, old.is_some(), new.is_some());
        self.progress.changed(id, new.is_some());
        let told = self.exchange.as_ref().is_some_and(|exchange| exchange.told.get(id).copied() == new);
        let answered = self.answer(id).zip(new.flatten()).is_some_and(|(answer, digest)| answer.describes(digest));
        if new == Some(None) || (told && answered) {
            self.progress.dismiss(id);
        } else if told {
            self.progress.sent(id);
        }
    }

    pub(crate) fn hub_has_tunnel(&self) -> bool {
        self.hub_features.iter().any(|feature| feature == tunnel::FEATURE)
    }

    /// The figures for the metrics.
    pub fn figures(&self) -> Figures {
        self.progress.figures()
    }

    pub(crate) fn progress(&self) -> &Progress {
        &self.progress
    }

    /// Starts the exchange over a new stream. The catalog must be complete: the hub deletes what it does not list.
    pub fn on_connect(&mut self) {
        let mut exchange = Exchange::default();
        let known = |kind: Kind| kind != Kind::PodSet || self.hub_has_tunnel();
        for kind in KINDS.into_iter().filter(|kind| known(*kind)) {
            let mut items: Vec<_> = self.items.iter().filter(|(id, _)| id.0 == kind).collect();
            items.sort_unstable_by_key(|(id, item)| (item.created, *id));
            let chunks = items.len().div_ceil(limits::CHUNK_ENTRIES).max(1);
            for number in 1..=chunks {
                let chunk = items.iter().skip((number - 1) * limits::CHUNK_ENTRIES).take(limits::CHUNK_ENTRIES);
                let bytes = |item: &Item| item.digest().map(|digest| digest.as_bytes().to_vec()).unwrap_or_default();
                let digests = chunk.map(|(id, item)| (id.1.clone(), bytes(item))).collect();
                exchange.inventory.push_back(Inventory { kind: kind.into(), digests, complete: number == chunks });
            }
        }
        let listed = self.items.iter().filter(|(id, _)| known(id.0));
        exchange.told = listed.map(|(id, item)| (id.clone(), item.digest())).collect();
        self.exchange = Some(exchange);
        self.progress.connected();
    }

    /// Ends the exchange, and forgets the answers that came over it.
    pub fn on_disconnect(&mut self) {
        self.exchange = None;
        self.progress.forget_answers();
    }

    /// Queues what the hub asks for.
    pub fn want(&mut self, want: Want) {
        let Some(exchange) = &mut self.exchange else { return };
        let kind = want.kind();
        for id in want.names.into_iter().map(|name| (kind, name)) {
            if let Some(told) = exchange.told.get_mut(&id) {
                *told = None;
                let item = self.items.get(&id);
                exchange.queue(id, item);
            }
        }
    }

    /// Records an answer, and returns what it is about.
    pub fn answered(&mut self, mut answer: Answer) -> Option<Id> {
        let id = match &answer {
            Answer::Status(status) => (status.kind(), status.name.clone()),
            Answer::Refusal(refusal) => (refusal.kind(), refusal.name.clone()),
        };
        let exchange = self.exchange.as_mut().filter(|exchange| exchange.told.contains_key(&id))?;
        // Emptying filters is tried once for each version.
        let features = (!exchange.substitutes.readdress(&id, &mut answer)).then_some(&*self.hub_features);
        let answer = match self.items.get(&id) {
            Some(item @ Item { desired: Desired::Present(digest, object), .. }) if answer.describes(*digest) => {
                self.progress.confirmed(&id);
                if let Answer::Refusal(refusal) = &answer
                    && exchange.substitutes.prepare(&id, object, refusal, &self.items, features)
                {
                    exchange.queue(id.clone(), Some(item));
                }
                answer
            }
            _ => exchange.substitutes.refusal_behind(&id, &answer).map_or(answer, Answer::Refusal),
        };
        self.progress.answered(id.0, exchange.answers.get(&id), Some(&answer));
        exchange.answers.insert(id.clone(), answer);
        Some(id)
    }

    /// The object as it was last desired.
    pub fn get(&self, id: &Id) -> Option<&Item> {
        self.items.get(id)
    }

    /// All objects, in no order.
    pub fn iter(&self) -> impl Iterator<Item = (&Id, &Item)> {
        self.items.iter()
    }

    /// The hub's last answer, which may be about an earlier version.
    pub fn answer(&self, id: &Id) -> Option<&Answer> {
        self.exchange.as_ref()?.answers.get(id)
    }

    /// Whether [`next_message`](Self::next_message) may have something.
    pub fn has_pending(&self) -> bool {
        self.exchange.as_ref().is_some_and(|exchange| !exchange.inventory.is_empty() || !exchange.pending.is_empty())
    }

    /// The next thing to tell the hub.
    pub fn next_message(&mut self) -> Option<Body> {
        let has_tunnel = self.hub_has_tunnel();
        let exchange = self.exchange.as_mut()?;
        if let Some(chunk) = exchange.inventory.pop_front() {
            return Some(Body::Inventory(chunk));
        }
        while let Some((_, _, id)) = exchange.pending.pop_first() {
            self.progress.sent(&id);
            match self.items.get(&id) {
                // After a rollback of the hub, the jobs are about to replace such a version.
                Some(Item { desired: Desired::Present(_, object), .. }) if !has_tunnel && mentions_tunnel(object) => {}
                Some(Item { desired: Desired::Present(digest, object), shown_addresses, .. }) => {
                    let next = if exchange.told.insert(id.clone(), Some(*digest)) == Some(Some(*digest)) {
                        exchange.substitutes.take_unsent(&id)
                    } else {
                        exchange.substitutes.forget(&id);
                        Some((*digest, object.clone()))
                    };
                    if let Some((digest, object)) = next {
                        return Some(Body::Put(Put {
                            name: id.1,
                            digest: digest.as_bytes().to_vec(),
                            shown_addresses: shown_addresses.clone(),
                            object: Some(object),
                        }));
                    }
                }
                Some(_) => {}
                None => {
                    exchange.substitutes.forget(&id);
                    self.progress.answered(id.0, exchange.answers.remove(&id).as_ref(), None);
                    if exchange.told.remove(&id).is_some() {
                        return Some(Body::Delete(Delete { kind: id.0.into(), name: id.1 }));
                    }
                }
            }
        }
        None
    }
}

/// Whether a hub without the tunnel could not read an object.
fn mentions_tunnel(object: &Object) -> bool {
    let any = |backends: &[Backend]| backends.iter().any(|backend| matches!(backend.target, Some(Target::Tunnel(_))));
    match object {
        Object::LoadBalancer(balancer) => {
            balancer.through_relay || balancer.listeners.iter().any(|listener| any(&listener.backends))
        }
        Object::Route(route) => route.destinations.iter().any(|destination| any(&destination.backends)),
        Object::Export(export) => export.ports.iter().any(|port| port.tunnel.is_some()),
        Object::NodeSet(set) => !set.tunnel_fault.is_empty(),
        Object::PodSet(_) => true,
        Object::Secret(_) => false,
    }
}

#[cfg(test)]
mod tests {
    use fairlead_proto::{Filter, Route, Rule, SourceRanges};

    use super::*;

    fn version(content: &str) -> Desired {
        Desired::Present(Digest::of(content), Object::LoadBalancer(Default::default()))
    }

    fn set(catalog: &mut Catalog, name: &str, created: i64, desired: Desired) {
        let kind = if name == "nodes" { Kind::NodeSet } else { Kind::LoadBalancer };
        let item = Item { created, shown_addresses: Vec::new(), desired };
        catalog.set((kind, name.into()), item);
    }

    fn sent(catalog: &mut Catalog) -> Vec<String> {
        let summary = |body| match body {
            Body::Inventory(chunk) => format!("list {} {}", chunk.digests.len(), chunk.complete),
            Body::Put(put) => format!("put {}", put.name),
            Body::Delete(delete) => format!("delete {}", delete.name),
            other => panic!("{other:?}"),
        };
        std::iter::from_fn(|| catalog.next_message()).map(summary).collect()
    }

    fn connected() -> Catalog {
        let mut catalog = Catalog::default();
        for (name, created) in [("a-young", 9), ("z-old", 1), ("nodes", 99)] {
            set(&mut catalog, name, created, version("1"));
        }
        catalog.on_connect();
        sent(&mut catalog);
        catalog
    }

    #[test]
    fn only_the_last_chunk_of_a_kind_is_complete_and_an_empty_kind_has_one() {
        let mut catalog = Catalog { hub_features: vec![tunnel::FEATURE.into()], ..Catalog::default() };
        (0..2_000).for_each(|n| set(&mut catalog, &n.to_string(), n, version("1")));
        catalog.on_connect();
        let empty = "list 0 true";
        assert_eq!(sent(&mut catalog), [empty, empty, empty, empty, "list 1000 false", "list 1000 true", empty]);
    }

    #[test]
    fn nodes_go_first_and_then_the_oldest() {
        let mut catalog = connected();
        let names = ["a-young", "z-old", "unknown"].map(String::from).into();
        catalog.want(Want { kind: Kind::LoadBalancer.into(), names });
        catalog.want(Want { kind: Kind::NodeSet.into(), names: vec!["nodes".into()] });
        assert_eq!(sent(&mut catalog), ["put nodes", "put z-old", "put a-young"]);
    }

    #[test]
    fn changes_coalesce_and_one_that_is_undone_sends_nothing() {
        let mut catalog = connected();
        for desired in [version("2"), Desired::Absent, version("3")] {
            set(&mut catalog, "z-old", 1, desired);
        }
        for desired in [version("2"), version("1")] {
            set(&mut catalog, "a-young", 9, desired);
        }
        for desired in [version("1"), Desired::Absent] {
            set(&mut catalog, "brief", 10, desired);
        }
        assert_eq!(sent(&mut catalog), ["put z-old"]);
    }

    #[test]
    fn a_held_object_is_listed_without_a_digest_and_deleted_only_when_it_is_gone() {
        let mut catalog = connected();
        set(&mut catalog, "z-old", 1, Desired::Held);
        assert!(sent(&mut catalog).is_empty());
        catalog.on_connect();
        let chunks = catalog.exchange.as_mut().map(|exchange| std::mem::take(&mut exchange.inventory)).unwrap();
        let chunk = chunks.iter().find(|chunk| chunk.kind() == Kind::LoadBalancer).unwrap();
        assert!(chunk.digests["z-old"].is_empty() && !chunk.digests["a-young"].is_empty());
        set(&mut catalog, "z-old", 1, Desired::Absent);
        assert_eq!(sent(&mut catalog), ["delete z-old"]);
    }

    /// A catalog whose hub has these `features`, and has refused a route with a guard in its second rule's filters.
    fn with_refused_filter(features: &[&str]) -> (Catalog, Digest) {
        let kind = Some(fairlead_proto::filter::Kind::SourceRanges(SourceRanges { cidrs: vec!["10.0.0.0/8".into()] }));
        let guarded = Rule { filters: vec![Filter { kind }], ..Rule::default() };
        let route = Object::Route(Route { rules: vec![Rule::default(), guarded], ..Route::default() });
        let hub_features = features.iter().map(ToString::to_string).collect();
        let (mut catalog, digest) = (Catalog { hub_features, ..Catalog::default() }, route.digest());
        catalog.on_connect();
        catalog.set(route_id(), Item::bare(Desired::Present(digest, route)));
        sent(&mut catalog);
        refuse(&mut catalog, digest.as_bytes());
        (catalog, digest)
    }

    fn is_closed(route: &Route) -> bool {
        matches!(&route.rules[..], [only] if only.status == 403 && only.filters.is_empty())
    }

    fn route_id() -> Id {
        (Kind::Route, "shop".into())
    }

    fn refuse(catalog: &mut Catalog, digest: &[u8]) {
        let (kind, name, reason) = (Kind::Route.into(), route_id().1, "Unsupported".into());
        catalog.answered(Answer::Refusal(Refusal { kind, name, digest: digest.into(), reason, ..Refusal::default() }));
    }

    fn next_route(catalog: &mut Catalog) -> (Route, Vec<u8>) {
        match catalog.next_message() {
            Some(Body::Put(Put { object: Some(Object::Route(route)), digest, .. })) => (route, digest),
            other => panic!("{other:?}"),
        }
    }

    #[test]
    fn a_filter_that_the_hub_does_not_know_is_emptied_and_the_answer_counts_for_the_route() {
        let (mut catalog, wanted) = with_refused_filter(&["filter/cors"]);
        let (route, digest) = next_route(&mut catalog);
        assert_eq!(route.rules, [Rule::default(), Rule { filters: vec![Filter::default()], ..Rule::default() }]);

        catalog.answered(Answer::Status(Status {
            kind: Kind::Route.into(),
            name: route_id().1,
            digest,
            ..Status::default()
        }));
        assert!(matches!(catalog.answer(&route_id()), Some(answer @ Answer::Status(_)) if answer.describes(wanted)));
        assert!(sent(&mut catalog).is_empty());
    }

    #[test]
    fn a_hub_that_refuses_the_emptied_filter_too_gets_the_closed_route_once() {
        let (mut catalog, wanted) = with_refused_filter(&[]);
        let (_, emptied) = next_route(&mut catalog);
        refuse(&mut catalog, &emptied);
        let (route, closed) = next_route(&mut catalog);
        assert!(is_closed(&route));

        refuse(&mut catalog, &closed);
        assert!(matches!(catalog.answer(&route_id()), Some(answer @ Answer::Refusal(_)) if answer.describes(wanted)));
        assert!(sent(&mut catalog).is_empty());
    }

    #[test]
    fn a_route_that_is_refused_although_its_filters_are_known_is_closed_at_once() {
        let (mut catalog, _) = with_refused_filter(&["filter/sourceRanges"]);
        assert!(is_closed(&next_route(&mut catalog).0));
    }
}
