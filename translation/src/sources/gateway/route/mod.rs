//! Plans one route of any kind.
//!
//! `parents` finds its listeners, `rules` translates it with `matches`, `filters`, `persistence`, `policies` and `backends`, and
//! `status` reports.

mod backends;
mod filters;
mod kinds;
mod matches;
mod parents;
mod persistence;
mod policies;
mod rules;
mod status;

use std::collections::BTreeMap;
use std::time::Duration;

use fairlead_proto::put::Object;
use fairlead_proto::{
    Attachment, Kind, Protocol, Reason, Route, Rule, SourceRanges, WeightedDestination, names, validate,
};
use fairlead_runtime::{Key, ObjectRef, Revision};

use self::backends::{Backends, Found};
use self::kinds::Stored;
pub(super) use self::kinds::{RouteKind, absent_kinds, register};
use self::parents::Binding;
pub(super) use self::parents::{ClientCertificate, DefaultGateway, Namespaces, Parent, ParentListener, suggest_parent};
use self::policies::{ListenerPolicies, PolicyFaults, RoutePolicies};
use self::rules::Translation;
use self::status::Outcome;
use super::layout::Request;
use super::{annotations, backend_tls, conditions};
use crate::annotations::Guard;
use crate::backend::{Client, Traffic};
use crate::catalog::Id;
use crate::engine::{Fact, JobContext, KnownProblem, Reader, origin};
use crate::notice::Notice;

/// A route and what it refers to often come from one file, and their watches deliver them in either order.
const GRACE: Duration = Duration::from_secs(2);

/// A route is attached to a listener.
#[derive(PartialEq)]
pub(super) struct Attached;

impl Fact for Attached {}

impl Attached {
    /// The key of these facts, from [the parent's key](Parent::key).
    pub fn key(parent: &Key, listener: &str) -> Key {
        parent.sibling(format!("{}/{listener}", parent.name))
    }
}

/// A route of the Gateway under this key needs the tunnel, which is down.
#[derive(PartialEq)]
pub(super) struct CutOff(pub Notice);

impl Fact for CutOff {}

/// A TCPRoute's or UDPRoute's claim to one port of a Gateway.
#[derive(PartialEq)]
pub(super) struct PortClaim {
    created: i64,
    pub route: ObjectRef,
    pub uid: String,
    pub generation: Option<i64>,
    pub source_ranges: Option<SourceRanges>,
    /// Weights, and the Service ports that can be used.
    pub backends: Vec<(u32, Option<(Key, u32)>)>,
}

impl Fact for PortClaim {}

impl PortClaim {
    fn key(gateway: &Key, port: u32, protocol: Protocol) -> Key {
        gateway.sibling(format!("{}/{port}/{}", gateway.name, protocol.as_str_name()))
    }

    /// The claim that wins a port.
    pub fn oldest<'a>(cx: &Reader<'a>, gateway: &Key, port: u32, protocol: Protocol) -> Option<&'a Self> {
        cx.facts::<Self>(&Self::key(gateway, port, protocol)).min_by_key(|stream| (stream.created, &stream.route.key))
    }
}

/// A Gateway has given a port to one generation of a TCPRoute or UDPRoute.
#[derive(PartialEq)]
pub(super) struct PortGrant {
    pub gateway: Key,
    pub generation: Option<i64>,
    /// What the hub was told of that Gateway.
    pub request: Request,
    /// Why the route's backends cannot be reached, if they cannot.
    pub outage: Option<Notice>,
}

impl Fact for PortGrant {}

impl PortGrant {
    /// The key of these facts. Each Gateway publishes one fact there.
    pub fn key(route: &ObjectRef) -> Key {
        route.key.sibling(format!("{}/{}", route.kind.name, route.key.name))
    }
}

struct RouteContext<'s, 'a> {
    cx: &'s JobContext<'a>,
    kind: RouteKind,
    target: ObjectRef,
    revision: &'a Revision,
    route: &'a Stored,
}

impl RouteContext<'_, '_> {
    fn namespace(&self) -> &str {
        &self.target.key.namespace
    }
}

fn id(kind: RouteKind, key: &Key) -> Id {
    (Kind::Route, names::route(&origin(kind.name(), key, "")))
}

fn plan(context: &RouteContext) {
    let RouteContext { cx, kind, route, .. } = *context;
    let mut outcome = Outcome::default();
    let mut bindings = parents::named(context);
    let annotated = annotations::wants_defaults(&route.meta.annotations, kind.name(), &mut outcome.notes);
    let upgrades = annotations::upgrades(&route.meta.annotations, kind == RouteKind::Http, &mut outcome.notes);
    let has_no_records = annotations::has_no_records(&route.meta.annotations, &mut outcome.notes);
    let tell = |notice: &Notice| cx.out.event_once(&context.target, &context.revision.uid, notice);
    outcome.notes.iter().for_each(tell);
    if route.default_scope.as_deref().map_or(annotated, |scope| scope == "All")
        && let Some(unbound) = parents::add_defaults(context, &mut bindings)
    {
        if cx.has_lasted("no default Gateway", GRACE) {
            tell(&unbound);
        }
        outcome.notes.push(unbound);
    }
    if !bindings.is_empty() {
        serve(context, &mut bindings, &upgrades, has_no_records, &mut outcome);
    }
    status::write(context, &bindings, &outcome);
}

fn serve<'a>(
    context: &RouteContext<'_, 'a>,
    bindings: &mut [Binding<'a>],
    upgrades: &[String],
    has_no_records: bool,
    outcome: &mut Outcome,
) {
    let ends_tls = |binding: &&Binding| binding.sockets.iter().any(|(socket, _)| !socket.passthrough);
    let client_certificate = bindings.iter().find(ends_tls).map(|binding| &binding.parent.client_certificate);
    let attached = bindings.iter().any(|binding| binding.refusal.is_none());
    let own_guard = context.route.meta.guard();
    // The hub has one Route for all parents, so it must pass the guard of each. A port has a guard of its own.
    let parents = bindings.iter().filter(|binding| binding.refusal.is_none() && !context.kind.takes_port());
    let mut guard = parents.fold(own_guard, |guard, binding| guard.and(&binding.parent.guard));
    let mut policies = RoutePolicies::new(context, bindings);
    let (sets, set_of) = rule_sets(context, bindings);
    if context.kind == RouteKind::Tls {
        guard = sets.iter().fold(guard, |guard, listeners| guard.and(&policies.of_stream(listeners)));
    }
    let mut backends =
        Backends { context, attached, client_certificate, guard: Guard::default(), found: Found::default() };
    let mut policy_faults = PolicyFaults::default();
    let mut translated = (0..).zip(&sets).map(|(rule_set, listeners)| {
        let effects_of = |rule: Option<&str>| policies.of_rule(listeners, rule);
        let mut one = rules::translate(&mut backends, &guard, upgrades, &mut policy_faults, effects_of);
        one.rules.extend(policies::www_redirects(&context.route.hostnames).filter(|_| one.www_redirect));
        one.rules.iter_mut().for_each(|rule| rule.rule_set = rule_set);
        one
    });
    let Translation { mut rules, stream, faults, any_honoured, www_redirect, .. } =
        translated.next().unwrap_or_default();
    outcome
        .notes
        .extend(www_redirect.then(|| policies::idle_www_redirect(&context.route.hostnames, bindings)).flatten());
    if context.kind.carries_requests() {
        rules.extend(translated.flat_map(|other| other.rules));
    }
    for fault in policy_faults.notices() {
        if fault.fails {
            backends.found.closures.push(fault);
        } else {
            // It gets no Event, since the policy has one and may hold for thousands of routes.
            context.cx.out.report(KnownProblem::new(&context.target, &fault));
        }
    }
    let mut closures = guard.faults.clone();
    if !context.kind.carries_requests() {
        closures.clone_from(&backends.guard.faults);
    }
    outcome.refusal = conditions::summary(&closures).or(conditions::summary(&faults).filter(|_| !any_honoured));
    outcome.faults = faults;

    // Only after an edit of the route. A Service or a grant that goes takes effect at once.
    let hasty = attached && !backends.found.unresolved.is_empty() && status::lags(context.route);
    if hasty && !context.cx.has_lasted("a missing reference", GRACE) {
        context.cx.out.mark_incomplete();
        if !context.kind.takes_port() {
            context.cx.out.keep_last(id(context.kind, &context.target.key));
        }
    } else if context.kind.takes_port() {
        claim_ports(context, bindings, &stream, (&backends.guard, &mut policies), outcome);
    } else if attached {
        let weighted = |(weight, service): (u32, Option<(Key, u32)>)| {
            let destination =
                service.and_then(|(key, port)| backends.destination(&key, port, &Client::default(), Traffic::Streams));
            WeightedDestination { weight, destination: destination.unwrap_or_default(), ..Default::default() }
        };
        let stream: Vec<_> = stream.into_iter().map(weighted).collect();
        if backends.found.opens_tls {
            confine(bindings, client_certificate);
        }
        let used = rules.iter().flat_map(Rule::destinations).chain(stream.iter().map(|weighted| &weighted.destination));
        let route = Route {
            origin: Some(origin(context.kind.name(), &context.target.key, &context.revision.uid)),
            created: context.route.meta.created.unsigned_abs(),
            attachments: attachments(bindings, &set_of),
            destinations: backends.found.named(used),
            names: crate::hub_names::request(Vec::new(), Vec::new(), has_no_records),
            rules,
            stream,
            stream_source_ranges: backends.guard.ranges().filter(|_| !context.kind.carries_requests()),
        };
        send(context, route, outcome);
        for binding in bindings.iter().filter(|binding| binding.refusal.is_none()) {
            backends.found.policies.iter().for_each(|key| backend_tls::used(context.cx, key, &binding.parent.gateway));
        }
    }
    for closure in closures.iter().chain(&backends.found.closures).filter(|_| attached) {
        context.cx.out.event_once(&context.target, &context.revision.uid, closure);
    }
    outcome.faults.extend(backends.found.closures);
    outcome.unresolved = backends.found.unresolved;
    let mut outages = backends.found.outages;
    if context.kind.takes_port() {
        let grants = context.cx.facts::<PortGrant>(&PortGrant::key(&context.target));
        outages.extend(grants.filter_map(|grant| grant.outage.clone()));
    }
    if let Some(outage) = outages.iter().find(|outage| outage.reason == Reason::TunnelDown) {
        for binding in bindings.iter().filter(|binding| binding.refusal.is_none()) {
            context.cx.out.publish(&binding.parent.gateway, CutOff(outage.clone()));
        }
    }
    outcome.unresolved.extend(outages);
}

fn send(context: &RouteContext, route: Route, outcome: &mut Outcome) {
    if context.kind.carries_requests() && route.rules.is_empty() {
        return;
    }
    let route = match validate::route(&route) {
        Ok(()) => route,
        Err(cause) => {
            let closed = route.closed().filter(|closed| validate::route(closed).is_ok());
            let meanwhile = if closed.is_some() { " Until then, what it guards is refused." } else { "" };
            let message = format!("The hub would refuse this route: {cause}.{meanwhile}");
            outcome.refusal = Some(Notice::warning(Reason::UnsupportedValue, message));
            let Some(closed) = closed else { return };
            closed
        }
    };
    let id = id(context.kind, &context.target.key);
    outcome.digest = Some(context.cx.out.set_desired(id, Object::Route(route), context.route.meta.created, Vec::new()));
}

fn claim_ports<'a>(
    context: &RouteContext<'_, 'a>,
    bindings: &[Binding],
    backends: &[(u32, Option<(Key, u32)>)],
    (guard, policies): (&Guard, &mut RoutePolicies<'_, 'a>),
    outcome: &mut Outcome,
) {
    let (created, route, protocol) = (context.route.meta.created, &context.target.key, context.kind.protocol());
    for binding @ Binding { parent: Parent { gateway, guard: of_parent, .. }, sockets, .. } in bindings {
        if let Some(fault) = conditions::summary(&of_parent.faults).filter(|_| !sockets.is_empty()) {
            outcome.faults.push(fault);
        }
        for (listener @ ParentListener { name, port, .. }, _) in sockets {
            let of_policies = policies.of_stream(&ListenerPolicies::of(context, binding, listener));
            outcome.faults.extend_from_slice(&of_policies.faults);
            let stream = PortClaim {
                created,
                route: context.target.clone(),
                uid: context.revision.uid.to_string(),
                generation: context.route.meta.generation,
                source_ranges: guard.clone().and(of_parent).and(&of_policies).ranges(),
                backends: backends.to_vec(),
            };
            context.cx.out.publish(&PortClaim::key(gateway, *port, protocol), stream);
            let oldest = PortClaim::oldest(context.cx, gateway, *port, protocol);
            if let Some(older) = oldest.filter(|other| (other.created, &other.route.key) < (created, route)) {
                let message = format!("The older route {} gets the traffic of the listener {name}.", older.route.key);
                outcome.notes.push(Notice::warning(Reason::Shadowed, message));
            } else {
                outcome.ports_at.push(gateway.clone());
            }
        }
    }
}

/// Detaches a route from the listeners that need other TLS to its backends, since a Route opens TLS in one way.
/// Otherwise the clients of one Gateway would reach the backends with the identity of another.
fn confine(bindings: &mut [Binding], certificate: Option<&ClientCertificate>) {
    for binding in bindings.iter_mut().filter(|binding| binding.refusal.is_none()) {
        let same = Some(&binding.parent.client_certificate) == certificate;
        binding.sockets.retain(|(socket, _)| same && !socket.passthrough);
        if binding.sockets.is_empty() {
            let message = "A BackendTLSPolicy holds for its backends, and this parent passes TLS through or has \
                           another client certificate than an earlier one. Give this parent a route of its own.";
            binding.refusal = Some(Notice::warning(Reason::UnsupportedValue, message));
        }
    }
}

/// One listener of one parent.
type ListenerKey<'a> = (Key, &'a str);

/// The different sets of policies on a route's listeners, and the number of each listener's set. There is always one.
fn rule_sets<'a>(
    context: &RouteContext<'_, 'a>,
    bindings: &[Binding<'a>],
) -> (Vec<ListenerPolicies<'a>>, BTreeMap<ListenerKey<'a>, u32>) {
    let (mut sets, mut set_of) = (Vec::new(), BTreeMap::new());
    for binding in bindings {
        for (listener, _) in &binding.sockets {
            let own = ListenerPolicies::of(context, binding, listener);
            let known = sets.iter().position(|known| *known == own);
            let number = known.unwrap_or(sets.len()).try_into().unwrap_or_default();
            sets.extend(known.is_none().then_some(own));
            // A stream has no rules, and passes the guards of all its listeners.
            set_of.insert(
                (binding.key.clone(), &*listener.name),
                if context.kind.carries_requests() { number } else { 0 },
            );
        }
    }
    sets.extend(sets.is_empty().then(ListenerPolicies::default));
    (sets, set_of)
}

fn attachments(bindings: &[Binding], set_of: &BTreeMap<ListenerKey, u32>) -> Vec<Attachment> {
    let mut servers = BTreeMap::new();
    for Binding { key, parent, sockets, .. } in bindings {
        for (socket, hostnames) in sockets {
            let attachment = Attachment {
                load_balancer: parent.balancer.clone(),
                port: socket.port,
                server: socket.hostname.clone(),
                hostnames: hostnames.clone(),
                rule_set: set_of.get(&(key.clone(), &*socket.name)).copied().unwrap_or_default(),
                stream: Vec::new(),
            };
            servers.insert((&parent.balancer, socket.port, &socket.hostname), attachment);
        }
    }
    servers.into_values().collect()
}
