//! Routes, encoded once, and the tables that are joined from them.
//!
//! A match of a rule is an `Entry`: its place in the order, and the Envoy routes that carry it out. Encoded messages
//! merge when they are joined, so a table can add a condition to a route without decoding it.

pub mod action;
mod budget;
mod closed;
pub mod condition;
mod expression;
pub mod headers;
mod order;
mod proofs;
mod reach;
mod redirect;
pub mod sections;
mod sent_path;
pub mod spellings;
pub mod table;
mod tree;

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

use envoy_types::pb::envoy::config::route::v3 as envoy;
use fairlead_proto::text_match::Mode;
use fairlead_proto::{Attachment, Digest, Match, Redirect, SourceRanges, WeightedDestination};
use ipnet::IpNet;
use prost::Message;

use self::action::Forwarding;
pub use self::budget::SIZE_HEADER;
use self::budget::{Load, Meter};
use self::condition::Condition;
use self::order::Barrier;
use self::reach::Reach;
use self::sections::Serial;
use super::filters::{persistence, sign_in};
use super::{NO_CLUSTER, filters, policies};
use crate::resolved::{Route, Rule};

/// A request's Host and `:+`, so that a prefix or an infix matches a hostname with or without a port. Envoy can
/// strip the port only for backends too. The header does not leave Envoy.
pub const HOST_HEADER: &str = "x-fairlead-host";

/// The scheme and the public port of the listener that a trusted proxy sent to. The header does not leave Envoy.
pub const LISTENER_HEADER: &str = "x-fairlead-listener";

/// The headers that Envoy writes for its own routing. They are taken neither from a client nor to a backend.
pub const OWN_HEADERS: [&str; 11] = [
    policies::AUTHORITIES_HEADER,
    LISTENER_HEADER,
    sent_path::HEADER,
    HOST_HEADER,
    SIZE_HEADER,
    spellings::PATH_HEADER,
    spellings::SEGMENTS_HEADER,
    spellings::CLIENT_HEADER,
    sign_in::CONNECTION_HEADER,
    sign_in::MARK_HEADER,
    persistence::ENDPOINT_HEADER,
];

/// A validated Route, encoded. Keep it until the Route changes.
#[derive(Debug)]
pub struct EncodedRoute {
    /// Creation, namespace, name, and a tie-breaker.
    pub(super) age: (u64, String, String, Digest),
    pub(super) attachments: Vec<Attachment>,
    /// The clusters of the route's connections, with their weights. None if the route is for requests alone.
    pub(super) stream: Option<Stream>,
    /// The same for each attachment that has a stream of its own, by its place in `attachments`.
    pub(super) own_streams: BTreeMap<usize, Stream>,
    /// Who may use the route's stream. None: everyone who may connect.
    pub stream_source_ranges: Option<SourceRanges>,
    /// Every network that one of the route's rules admits.
    pub rule_ranges: Vec<IpNet>,
    /// The hostname of each rule with source ranges. An empty one stands for those of its attachments.
    pub guarded_hostnames: BTreeSet<String>,
    entries: Vec<Entry>,
    /// The size of all entries.
    bytes: usize,
    serial: Serial,
    /// A hash of the route's namespace and name, the same in every process.
    name_hash: u32,
    /// What to join to each Envoy route of this Route to give it statistics.
    counter: Box<[u8]>,
    /// What the regular expressions cost, for each hostname of the rules that has some. None is the attachments'.
    loads: Vec<(Option<String>, Load)>,
    /// The route that keeps this route's guards if its regular expressions do not fit the budget.
    cheaper: Option<Box<Self>>,
}

#[derive(Debug)]
struct Entry {
    /// The place of the entry's rule in the route.
    rule: usize,
    rule_set: u32,
    rank: Rank,
    fallback: bool,
    /// The rule's own hostname, which takes the place of the attachments' hostnames.
    hostname: Option<String>,
    /// The entry's Envoy routes, for each place at which they differ. None stands for any place.
    variants: Vec<(Option<Place>, Encoded)>,
    /// What a rule with source ranges becomes where Envoy does not see the client's address.
    forbidden: Option<Encoded>,
    /// The further protocols that the entry's requests may upgrade to.
    upgrades: Box<[String]>,
    /// Whether all that the entry does is to send clients to the same URL under HTTPS.
    only_asks_for_tls: bool,
    reach: Reach,
    services: Box<[u64]>,
    /// Stands for what a client must prove, if anything.
    proof: Option<u64>,
    /// The routes that keep other clients out, if the match is guarded.
    barrier: Option<Box<Barrier>>,
    /// What must precede the entry where it is an exception to a guard, if its path is a regular expression.
    lookalikes: Option<Encoded>,
    /// One entry for each hostname stands for the load of all, which has this place in the route's `loads`.
    load: Option<usize>,
}

/// The kind of path, the length of a prefix, the lack of a method, and the numbers of headers and query parameters.
type Rank = (u8, Reverse<usize>, bool, Reverse<usize>, Reverse<usize>);

/// The clusters of some connections, with their weights.
pub type Stream = Vec<(String, u32)>;

/// Envoy routes, in order.
type Encoded = Box<[Box<[u8]>]>;

/// Where clients send a request.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Place {
    pub port: u32,
    pub tls: bool,
}

impl Place {
    /// Where the client has sent a request that a trusted proxy forwards to this place with the other scheme.
    fn of_other_scheme(self) -> Self {
        Self { port: if self.tls { 80 } else { 443 }, tls: !self.tls }
    }
}

/// A route's clusters, by the names of its destinations.
struct Clusters<'a> {
    by_name: HashMap<&'a str, String>,
    /// The clusters that get a destination's upgrades in its place.
    for_upgrades: HashMap<&'a str, String>,
}

impl<'a> Clusters<'a> {
    /// The cluster of a destination, which does not exist if the destination is not served.
    fn named(&self, name: &str) -> String {
        self.by_name.get(name).map_or(NO_CLUSTER, String::as_str).to_owned()
    }

    fn of(tenant: &str, route: &Route<'a>) -> Self {
        let by_name: HashMap<_, _> =
            route.destinations.iter().map(|(name, id)| (*name, super::destination::cluster_name(tenant, id))).collect();
        let others = route.upgrades_to.iter().filter_map(|(name, other)| Some((*name, by_name.get(other)?.clone())));
        Self { for_upgrades: others.collect(), by_name }
    }
}

impl EncodedRoute {
    /// Encodes a route of `tenant`.
    pub fn new(tenant: &str, route: &Route) -> Self {
        Self::of(tenant, route).or_else(|| Self::closed(tenant, route))
    }

    /// The route that serves in place of this route if its expressions do not fit the budget.
    fn or_else(mut self, cheaper: impl FnOnce() -> Option<Self>) -> Self {
        self.cheaper = (!self.loads.is_empty()).then(cheaper).flatten().map(Box::new);
        self
    }

    fn of<'a>(tenant: &str, route: &Route<'a>) -> Self {
        let clusters = Clusters::of(tenant, route);
        let own = route.attachments.iter().flat_map(|at| [false, true].map(|tls| Place { port: at.port, tls }));
        let places: BTreeSet<_> = own.flat_map(|place| [place, place.of_other_scheme()]).collect();
        let everything = [Match::default()];
        let (mut entries, mut loads, mut meter) = (Vec::<Entry>::new(), Vec::new(), Meter::default());
        let mut rules: Vec<_> = route.rules.iter().enumerate().collect();
        let scope = |(_, rule): &(usize, &Rule<'a>)| (rule.spec.rule_set, &rule.spec.hostname);
        rules.sort_by_key(scope);
        for alike in rules.chunk_by(|one, next| scope(one) == scope(next)) {
            let first = entries.len();
            for (index, rule) in alike {
                let matches = if rule.spec.matches.is_empty() { &everything[..] } else { &rule.spec.matches };
                let entry = |one| Entry::new(*index, rule, one, &clusters, &places, &mut meter);
                entries.extend(matches.iter().filter_map(entry));
                meter.origins(rule.filters.iter().flat_map(|filter| filter.expressions()));
                meter.origins(policies::expressions(&rule.policies));
            }
            let load = meter.take();
            if let Some(entry) = entries.get_mut(first).filter(|_| load != Load::default()) {
                entry.load = Some(loads.len());
                loads.push((entry.hostname.clone(), load));
            }
        }
        entries.sort_by_key(|entry| entry.rule);
        entries.shrink_to_fit();
        let stream =
            |all: &[WeightedDestination]| all.iter().map(|it| (clusters.named(&it.destination), it.weight)).collect();
        let own_streams = route.attachments.iter().enumerate().filter(|(_, attachment)| !attachment.stream.is_empty());
        let ranges = route.rules.iter().flat_map(Rule::source_ranges).flat_map(SourceRanges::networks);
        let origin = route.origin.clone();
        let counter = envoy::Route { stat_prefix: crate::stats::route_prefix(&origin), ..Default::default() };
        let [a, b, c, d, ..] = *Digest::of(format!("{}/{}", origin.namespace, origin.name)).as_bytes();
        Self {
            bytes: entries.iter().map(Entry::bytes).sum(),
            serial: Serial::next(),
            name_hash: u32::from_le_bytes([a, b, c, d]),
            counter: counter.encode_to_vec().into(),
            age: (route.created, origin.namespace, origin.name, route.digest),
            attachments: route.attachments.to_vec(),
            stream: (route.rules.is_empty() || !route.stream.is_empty()).then(|| stream(route.stream)),
            own_streams: own_streams.map(|(at, attachment)| (at, stream(&attachment.stream))).collect(),
            stream_source_ranges: route.stream_source_ranges.cloned(),
            guarded_hostnames: route
                .rules
                .iter()
                .filter(|rule| rule.source_ranges().is_some())
                .map(|rule| rule.spec.hostname.clone())
                .collect(),
            rule_ranges: ranges.collect::<BTreeSet<_>>().into_iter().collect(),
            entries,
            loads,
            cheaper: None,
        }
    }
}

impl Entry {
    /// Encodes one match, or None if no request can match. `meter` counts the expressions that a request can meet.
    fn new(
        index: usize,
        rule: &Rule,
        matched: &Match,
        clusters: &Clusters,
        places: &BTreeSet<Place>,
        meter: &mut Meter,
    ) -> Option<Self> {
        let (spec, ranges) = (rule.spec, rule.source_ranges());
        let condition = Condition::new(spec, matched)?;
        let forbidden = vec![action::answer(condition.to_match(), 403)];
        let at = |place| routes(rule, matched, &condition, clusters, place);
        let is_closed = ranges.is_some_and(|ranges| ranges.networks().next().is_none());
        let variants = if is_closed {
            let status = if [404, 410].contains(&spec.status) { spec.status } else { 403 };
            vec![(None, vec![action::answer(condition.to_match(), status)])]
        } else if spec.redirect.is_some() || spec.require_tls {
            places.iter().map(|place| (Some(*place), at(Some(*place)))).collect()
        } else {
            vec![(None, at(None))]
        };
        // A request meets one variant. The others have the same expressions, or fewer.
        let largest = variants
            .iter()
            .map(|(_, routes)| routes)
            .max_by_key(|routes| routes.iter().map(Message::encoded_len).sum::<usize>());
        meter.routes(largest.map_or(&[], Vec::as_slice));

        let path = matched.path.as_ref();
        let reach = Reach::new(path, spec.guard_string_prefix);
        let proof = policies::proof(&rule.policies).filter(|_| !is_closed);
        let barrier = (ranges.is_some() || proof.is_some()).then(|| {
            let refusals = spellings::refusals(path, &condition, spec.guard_string_prefix);
            meter.routes(&refusals);
            if proof.is_some() && reach.barrier_depth() == reach::UNKNOWN {
                (0..order::COPIED_BARRIERS).for_each(|_| meter.routes(&refusals[..1]));
            }
            let (routes, outside) = (encode(&refusals, &[]), ranges.map(|it| spellings::outside(it).into()));
            Box::new(Barrier { depth: reach.barrier_depth(), routes, outside })
        });
        let lookalikes = path.filter(|path| path.mode() == Mode::Regex).map(|path| {
            let refusal = [spellings::lookalikes(&path.value, &condition)];
            meter.exception(&path.value, &refusal);
            encode(&refusal, &[])
        });
        let only_asks_for_tls = spec.redirect.as_ref().is_some_and(Redirect::only_asks_for_tls);
        let joined = |place: Option<Place>| match place {
            _ if is_closed => Vec::new(),
            // No client is asked for a password or a token before it has TLS.
            Some(place) if (spec.require_tls || only_asks_for_tls) && !place.tls => filters::encoded(&rule.filters),
            _ => [filters::encoded(&rule.filters), policies::encoded(&rule.policies, &|name| clusters.named(name))]
                .concat(),
        };
        let needs_address = ranges.is_some() || policies::exempt_by_address(&rule.policies);
        Some(Self {
            rule: index,
            rule_set: spec.rule_set,
            rank: rank(matched),
            fallback: spec.fallback,
            hostname: Some(spec.hostname.clone()).filter(|hostname| !hostname.is_empty()),
            variants: variants.iter().map(|(place, routes)| (*place, encode(routes, &joined(*place)))).collect(),
            forbidden: needs_address.then(|| encode(&forbidden, &[])),
            upgrades: spec.upgrades.as_slice().into(),
            only_asks_for_tls: barrier.is_none() && only_asks_for_tls,
            reach,
            services: services([rule]),
            proof,
            barrier,
            lookalikes,
            load: None,
        })
    }

    /// The size of the entry's routes, at the place where they are largest.
    fn bytes(&self) -> usize {
        let size = |(_, routes): &(_, Encoded)| routes.iter().map(|route| route.len()).sum();
        self.variants.iter().map(size).max().unwrap_or(0)
    }

    /// Whether the match asks for no method, header or query parameter.
    fn has_only_a_path(&self) -> bool {
        matches!(self.rank, (_, _, true, Reverse(0), Reverse(0)))
    }

    /// The routes for what a trusted proxy forwards to `place` with the other scheme. A client that has used HTTPS is
    /// left to the next rule, since a redirect to HTTPS would only bring it back.
    fn routes_for_other_scheme(&self, place: Place, sees_clients: bool) -> &[Box<[u8]>] {
        if self.only_asks_for_tls && !place.tls { &[] } else { self.routes(place.of_other_scheme(), sees_clients) }
    }

    fn routes(&self, place: Place, sees_clients: bool) -> &[Box<[u8]>] {
        let usual = || self.variants.iter().find(|(at, _)| at.is_none_or(|at| at == place)).map(|(_, routes)| routes);
        self.forbidden.as_ref().filter(|_| !sees_clients).or_else(usual).map_or(&[], |routes| routes)
    }
}

fn rank(matched: &Match) -> Rank {
    const ROOT: (u8, usize) = (4, 0);
    let (kind, length) = matched.path.as_ref().map_or(ROOT, |path| match path.mode() {
        Mode::Exact => (0, 0),
        // So a gRPC method of any service yields to a whole service, as Gateway API asks.
        Mode::Regex if path.takes_any_first_segment() => (3, 0),
        Mode::Prefix if path.value == "/" => ROOT,
        Mode::Regex => (1, 0),
        Mode::Prefix => (2, path.value.len()),
    });
    (kind, Reverse(length), matched.method.is_empty(), Reverse(matched.headers.len()), Reverse(matched.query.len()))
}

/// The Envoy routes of one match. `place` is given if the rule may redirect.
fn routes(
    resolved @ Rule { spec: rule, filters, policies: own, .. }: &Rule,
    matched: &Match,
    condition: &Condition,
    clusters: &Clusters,
    place: Option<Place>,
) -> Vec<envoy::Route> {
    if let Some(place) = place.filter(|place| rule.require_tls && !place.tls) {
        let to_tls = Redirect { status: 308, scheme: "https".into(), ..Default::default() };
        return redirect::routes(&to_tls, rule, condition, place);
    }
    let forwarding = Forwarding { rule, clusters, sessions: resolved.sessions(), prefix: condition.prefix() };
    let mut routes =
        Vec::from_iter(own.iter().any(|it| it.authenticates()).then(|| policies::without_filters(condition)));
    routes.extend(filters.iter().filter_map(|filter| filter.extra_route(rule, matched)));
    for case in &rule.cases {
        if let Some(narrowed) = condition.and(case) {
            routes.extend(forwarding.routes(&narrowed, &case.forward_to, case.status, case.strip_segments));
        }
    }
    routes.extend(match rule.redirect.as_ref().zip(place) {
        Some((redirect, place)) => redirect::routes(redirect, rule, condition, place),
        None => forwarding.routes(condition, &rule.forward_to, rule.status, 0),
    });
    routes
}

/// Stands for the Services that `rules` send to, whatever the port.
fn services<'a>(rules: impl IntoIterator<Item = &'a Rule<'a>>) -> Box<[u64]> {
    let hasher = BuildHasherDefault::<DefaultHasher>::default();
    let services = rules.into_iter().flat_map(|rule| &rule.services);
    services.map(|service| hasher.hash_one(service)).collect::<BTreeSet<_>>().into_iter().collect()
}

fn encode(routes: &[envoy::Route], filters: &[u8]) -> Encoded {
    routes.iter().map(|route| [&route.encode_to_vec()[..], filters].concat().into()).collect()
}
