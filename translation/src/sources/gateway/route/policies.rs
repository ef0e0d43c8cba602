//! Applies RoutePolicies to a route. Its listeners may have different policies, and each set of them gets its own rules.

use std::collections::BTreeMap;

use fairlead_proto::filter::Kind;
use fairlead_proto::{Reason, Rule, hostnames};
use fairlead_runtime::Key;

use super::RouteContext;
use super::parents::{Binding, Parent, ParentListener};
use crate::annotations::Guard;
use crate::notice::Notice;
use crate::policies;
use crate::policies::Effects;
use crate::sources::gateway::objects::{GATEWAY, LISTENER_SET};
use crate::sources::gateway::route_policy::{Level, Resolver, Targeting, Use};

/// The policies that some of a route's listeners have in common.
#[derive(Default, PartialEq)]
pub(super) struct ListenerPolicies<'a> {
    levels: Vec<Level<'a>>,
    /// Whether the listeners ask clients for a certificate. It is true where no policy could care.
    asks_for_certificates: bool,
    /// It admits nobody while a guard names a listener that does not exist.
    guard: Guard,
}

impl<'a> ListenerPolicies<'a> {
    pub fn of(context: &RouteContext<'_, 'a>, binding: &Binding, listener: &ParentListener) -> Self {
        let (cx, gateway) = (context.cx, &binding.parent.gateway);
        let of_gateway = Targeting::find(cx, GATEWAY, gateway);
        let set = binding.reference.kind.as_deref().filter(|kind| *kind == LISTENER_SET);
        let of_set = set.map(|_| Targeting::find(cx, LISTENER_SET, &binding.key.sibling(&*binding.reference.name)));
        let of_parent = of_set.as_ref().unwrap_or(&of_gateway);
        let levels = [of_gateway.level(None)].into_iter().chain(of_set.as_ref().map(|set| set.level(None)));
        let levels = levels.chain([of_parent.level(Some(&listener.name))]).filter(|level| !level.is_empty());
        let misdirected = |targeting: &Targeting, parent: &Parent| {
            targeting.misdirected(&Vec::from_iter(parent.sockets.iter().map(|socket| socket.name.as_str())))
        };
        // A guard on the Gateway may have been meant for a listener of this set.
        let is_targeted = of_set.is_some() && of_gateway.keys().next().is_some();
        let owner = is_targeted.then(|| cx.facts::<Parent>(&Parent::key(GATEWAY, gateway)).next()).flatten();
        let guard = owner.map(|owner| misdirected(&of_gateway, owner)).unwrap_or_default();
        let levels: Vec<_> = levels.collect();
        let of_route = Targeting::find(cx, context.kind.name(), &context.target.key);
        let cares = levels.iter().any(Level::needs_certificates) || of_route.needs_certificates();
        Self {
            levels,
            asks_for_certificates: listener.asks_for_certificates || !cares,
            guard: guard.and(&misdirected(of_parent, binding.parent)),
        }
    }
}

/// All policies of one route.
pub(super) struct RoutePolicies<'s, 'a> {
    resolver: Resolver<'s, 'a>,
    of_route: Targeting<'a>,
    /// The names of the route's rules.
    rules: Vec<String>,
    is_stream: bool,
    is_attached: bool,
}

impl<'s, 'a> RoutePolicies<'s, 'a> {
    /// Finds the route's own policies, and tells them through which Gateways it is served.
    pub fn new(context: &RouteContext<'s, 'a>, bindings: &[Binding]) -> Self {
        let RouteContext { cx, kind, target, route, .. } = context;
        let of_route = Targeting::find(cx, kind.name(), &target.key);
        let is_targeted = of_route.keys().next().is_some();
        let rules = if is_targeted { route.rules() } else { Vec::new() };
        let rules: Vec<_> = rules.iter().filter_map(|rule| rule["name"].as_str()).map(str::to_owned).collect();
        let attached = bindings.iter().filter(|binding| binding.refusal.is_none());
        let gateways: Vec<Key> = attached.map(|binding| binding.parent.gateway.clone()).collect();
        for policy in of_route.keys().filter(|_| !gateways.is_empty()) {
            cx.out.publish(
                policy,
                Use { kind: *kind, route: target.key.clone(), gateways: gateways.clone(), rules: rules.clone() },
            );
        }
        let resolver = Resolver::new(cx, format!("{}/{}", kind.name(), target.key));
        Self { resolver, of_route, rules, is_stream: !kind.carries_requests(), is_attached: !gateways.is_empty() }
    }

    /// What the policies do to the rule `name` on some listeners.
    pub fn of_rule(&mut self, listeners: &ListenerPolicies<'a>, name: Option<&str>) -> Effects {
        if !self.is_attached {
            return Effects::default();
        }
        let own = [self.of_route.level(None)].into_iter().chain(name.map(|name| self.of_route.level(Some(name))));
        let levels: Vec<_> = listeners.levels.iter().cloned().chain(own).collect();
        let mut effects = self.resolver.resolve(&levels, self.is_stream);
        let rules: Vec<_> = self.rules.iter().map(String::as_str).collect();
        effects.guard = effects.guard.and(&listeners.guard).and(&self.of_route.misdirected(&rules));
        let needs_certificate =
            |filter: &fairlead_proto::Filter| matches!(filter.kind, Some(Kind::ClientCertificate(_)));
        if !listeners.asks_for_certificates && effects.filters.iter().any(needs_certificate) {
            let message = "A RoutePolicy asks for a client certificate on a listener that verifies none, so requests \
                           are refused there. Attach the route to an HTTPS listener under the Gateway's tls.frontend.";
            effects.notices.push(Notice::warning(Reason::UnenforceableGuard, message));
        }
        effects
    }

    /// The clients that the policies admit to a stream on some listeners. Its rules are one, so each one's guard holds.
    pub fn of_stream(&mut self, listeners: &ListenerPolicies<'a>) -> Guard {
        let mut names: Vec<_> = self.rules.iter().cloned().map(Some).collect();
        names.extend(names.is_empty().then_some(None));
        names.iter().fold(Guard::default(), |guard, name| guard.and(&self.of_rule(listeners, name.as_deref()).guard))
    }
}

/// The policies of one route that cannot be honoured, each with the rules that it concerns.
#[derive(Default)]
pub(super) struct PolicyFaults {
    /// Each rule, and on how many sets of listeners it has been seen.
    rules: BTreeMap<String, usize>,
    faults: Vec<(Notice, BTreeMap<String, usize>)>,
}

impl PolicyFaults {
    /// Takes in what the policies do to one rule on one set of listeners.
    pub fn add(&mut self, rule: &str, effects: &Effects) {
        *self.rules.entry(rule.into()).or_default() += 1;
        for fault in effects.guard.faults.iter().chain(&effects.faults) {
            let place = self.faults.iter().position(|(known, _)| known == fault).unwrap_or_else(|| {
                self.faults.push((fault.clone(), BTreeMap::new()));
                self.faults.len() - 1
            });
            *self.faults[place].1.entry(rule.into()).or_default() += 1;
        }
    }

    /// One notice for each fault, which says where the fault is unless that is everywhere.
    pub fn notices(self) -> impl Iterator<Item = Notice> {
        self.faults.into_iter().map(move |(fault, rules)| {
            let names = Vec::from_iter(rules.keys().map(String::as_str)).join(", ");
            let noun = if rules.len() == 1 { "rule" } else { "rules" };
            let some_listeners = rules.iter().any(|(rule, sets)| self.rules.get(rule) > Some(sets));
            let part = match (rules.len() < self.rules.len(), some_listeners) {
                (false, false) => return fault,
                (false, true) => "some of this route's listeners".into(),
                (true, false) => format!("the {noun} {names}"),
                (true, true) => format!("the {noun} {names}, on some listeners"),
            };
            Notice { message: format!("{} This concerns only {part}.", fault.message), ..fault }
        })
    }
}

/// Gives a rule that is otherwise complete the filters of its policies, and returns what to tell the route.
pub(super) fn apply(effects: &Effects, rule: &mut Rule) -> Vec<Notice> {
    effects.apply_filters(rule);
    // Such a rule runs no policy. It has the filters only so that no other spelling of its paths gets past them.
    if rule.redirect.as_ref().is_some_and(|redirect| redirect.only_asks_for_tls()) {
        return Vec::new();
    }
    if let Some(hsts) = effects.hsts.filter(|_| rule.redirect.is_none()) {
        hsts.add_to(rule, true);
    }
    effects.notices.iter().filter(|notice| notice.fails).cloned().collect()
}

/// The rules that redirect to a route's `hostnames` from their counterparts with or without `www.`. Any route that has
/// such a counterpart itself comes first.
pub(super) fn www_redirects(hostnames: &[String]) -> impl Iterator<Item = Rule> {
    let pairs = hostnames.iter().filter_map(|host| Some((policies::www_counterpart(host)?, host)));
    let pairs = pairs.filter(|(other, _)| !hostnames.contains(other));
    pairs.map(|(from, to)| Rule { fallback: true, ..policies::www_redirect(&from, to) })
}

/// Says so if no request can reach a redirect from or to `www.`.
pub(super) fn idle_www_redirect(hostnames: &[String], bindings: &[Binding]) -> Option<Notice> {
    let listeners = || bindings.iter().flat_map(|binding| &binding.sockets).map(|(listener, _)| &listener.hostname);
    let is_served = |name: &String| listeners().any(|hostname| hostnames::covers(hostname, name));
    let message = "A RoutePolicy's wwwRedirect has no effect here. Give the route a hostname, and attach it to a \
                   listener that takes that name both with www. and without.";
    let mut counterparts = hostnames.iter().filter_map(|host| policies::www_counterpart(host));
    (!counterparts.any(|name| is_served(&name))).then(|| Notice::caution(Reason::IgnoredSettings, message))
}
