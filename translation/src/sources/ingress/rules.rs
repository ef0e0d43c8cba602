//! Builds the rules of an Ingress, and settles which Ingress has each path.

use std::cmp::Reverse;
use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, BTreeSet};

use fairlead_proto::filter::Kind;
use fairlead_proto::text_match::Mode;
use fairlead_proto::{
    Case, Destination, Match, PathChange, Reason, Redirect, Rule, TextMatch, WeightedDestination, validate,
};
use fairlead_runtime::Key;
use k8s_openapi::api::networking::v1::{HTTPIngressPath, IngressBackend};

use super::access::FORBIDDEN;
use super::annotations::{Behaviour, UNAVAILABLE};
use super::canary::Place;
use super::conflict::PathGuard;
use super::forwarding::{Forwarder, Target};
use super::hosts::Host;
use super::https::SecureHosts;
use super::paths::Path;
use super::snippets::Location;
use super::{Site, access, canary, conflict, effects, hosts, https, passthrough, paths};
use crate::annotations::Guard;
use crate::notice::{Notice, quoted};
use crate::policies::{Effects, hsts};
use crate::{backend, policies};

/// The start of the names of cert-manager's Services.
const SOLVER: &str = "cm-acme-http-solver-";
/// What an Ingress claims with the prefix `/`.
const WHOLE_HOST: &str = "Prefix /";
/// Makes a client open a connection of its own for the host.
const MISDIRECTED: u32 = 421;

/// What an Ingress's Route holds.
#[derive(Default)]
pub(super) struct Built {
    pub rules: Vec<Rule>,
    pub destinations: Vec<Destination>,
    /// Where the TLS connections of each host go that is passed through.
    pub streams: Vec<(String, WeightedDestination)>,
    /// The clients that may make those connections.
    pub stream_guard: Guard,
    /// The hosts that are only redirected, each with the host that it leads to.
    pub counterparts: Vec<(String, String)>,
}

/// What holds for some rules of one host.
#[derive(Clone, Copy)]
struct Scope<'a> {
    host: &'a Host,
    behaviour: &'a Behaviour,
    effects: &'a Effects,
}

struct Builder<'s, 'a> {
    site: &'s Site<'s, 'a>,
    secure: &'s SecureHosts<'s>,
    notices: &'s mut Vec<Notice>,
    drafts: Vec<Draft<'s>>,
    /// The index of the draft for each host and path.
    claimed: BTreeMap<Key, usize>,
}

/// A rule that lacks its destination, and the guards of the other Ingresses with its path.
struct Draft<'a> {
    rule: Rule,
    /// What the rule takes of its host, as [`conflict`] compares it.
    what: String,
    /// What a message calls the rule.
    name: String,
    guard: Guard,
    /// Whether the rule's author means it to refuse everyone.
    denies_all: bool,
    /// The status to answer with, since serving the rule would be wrong.
    status: Option<u32>,
    backend: Option<(Place, &'a IngressBackend)>,
    scope: Scope<'a>,
}

/// The rules and their destinations. A rule that loses to an older Ingress's is sent too, to take over with no gap.
pub(super) fn build(site: &Site, hosts: &[Host], secure: &SecureHosts, notices: &mut Vec<Notice>) -> Built {
    let Site { ingress, behaviour, .. } = *site;
    let effects: Vec<_> = hosts.iter().map(|host| effects::on(site, host)).collect();
    let bare = Behaviour::bare();
    let bare_effects = Effects::of_all(&site.owner(&|_| None), &bare.policies);
    let mut forwarder = Forwarder::new(site);
    let mut builder = Builder { site, secure, notices, drafts: Vec::new(), claimed: BTreeMap::new() };
    let mut built = Built::default();
    for (host, effects) in hosts.iter().zip(&effects) {
        let scope = Scope { host, behaviour, effects };
        builder.notices.extend(effects.faults.iter().chain(&effects.notices).cloned());
        effects.destinations.iter().for_each(|destination| forwarder.destinations.add(destination.clone()));
        builder.app_root(scope);
        behaviour.locations.iter().for_each(|location| builder.location(location, scope));
        for path in ingress.paths(&host.written) {
            // cert-manager may add its path to the user's own Ingress, whose annotations are not meant for it.
            builder.path(
                path,
                if leads_to_solver(path) { Scope { host, behaviour: &bare, effects: &bare_effects } } else { scope },
            );
        }
        passthrough::add(site, host, effects, &mut forwarder, &mut built);
    }
    let by_name: BTreeMap<_, _> = hosts.iter().zip(&effects).map(|both| (&both.0.name, both)).collect();
    for (host, effects) in by_name.into_values() {
        ingress
            .spec
            .default_backend
            .iter()
            .for_each(|it| builder.default_backend(it, Scope { host, behaviour, effects }));
    }
    let drafts = std::mem::take(&mut builder.drafts);
    let mut rules: Vec<_> = drafts.into_iter().map(|draft| builder.finish(draft, &mut forwarder)).collect();
    // The model tries a route's regular expressions in order, and nginx the longest first.
    let path = |rule: &Rule| rule.matches.first().and_then(|one| one.path.clone());
    let regex = |rule: &Rule| path(rule).filter(|path| path.mode() == Mode::Regex);
    rules.sort_by_cached_key(|rule| Reverse(regex(rule).map(|path| path.value.len())));

    for host in hosts.iter().filter(|host| behaviour.policies.www_redirect == Some(true) && host.name == host.written) {
        let is_free = |other: &String| {
            hosts.iter().all(|own| own.name != *other) && hosts::ingresses_with(site, other).is_empty()
        };
        built
            .counterparts
            .extend(policies::www_counterpart(&host.name).filter(is_free).map(|other| (other, host.name.clone())));
    }
    let mut names: BTreeSet<_> = hosts.iter().map(|host| host.name.as_str()).collect();
    names.extend(secure.own.iter().map(String::as_str).filter(|host| validate::hostname(host).is_ok()));
    names.retain(|host| !host.is_empty() && builder.redirects(host, behaviour) && !builder.is_taken_whole(host));
    names.retain(|host| built.counterparts.iter().all(|(other, _)| other != host));
    rules.extend(names.into_iter().map(https::redirect_the_rest));
    rules.extend(built.counterparts.iter().map(|(from, to)| policies::www_redirect(from, to)));

    forwarder.finish();
    builder.notices.append(&mut forwarder.notices);
    builder.notices.extend_from_slice(&built.stream_guard.faults);
    let used = rules.iter().flat_map(Rule::destinations).chain(built.streams.iter().map(|(_, to)| &to.destination));
    Built { destinations: forwarder.destinations.named(used), rules, ..built }
}

fn leads_to_solver(path: &HTTPIngressPath) -> bool {
    path.backend.service.as_ref().is_some_and(|service| service.name.starts_with(SOLVER))
        && path.path.as_deref().is_some_and(paths::is_challenge)
}

impl<'s> Builder<'s, '_> {
    fn path(&mut self, source: &'s HTTPIngressPath, scope: Scope<'s>) {
        let (text, behaviour) = (source.path.as_deref().unwrap_or_default(), scope.behaviour);
        let mut draft =
            self.draft(format!("The path {}", quoted(text)), Some((canary::place(source), &source.backend)), scope);
        draft.rule.require_tls &= !paths::is_for_challenges(text);

        let guarded = !draft.guard.is_open() || scope.effects.is_guarded();
        let use_regex = behaviour.uses_regex() || (guarded && paths::may_be_regex(text, &source.path_type));
        let path = match Path::read(text, &source.path_type, use_regex) {
            Ok(path) => path,
            Err(cause) if guarded => {
                let around = Path::around(text);
                let message =
                    format!("All of {} answers 403 in place of {}: {cause}.", around.matches.value, quoted(text));
                draft.guard = draft.guard.and(&Guard::closed(Notice::warning(Reason::InvalidPath, message)));
                around
            }
            Err(cause) => {
                let message = format!("The path {} is not served: {cause}.", quoted(text));
                return self.notices.push(Notice::warning(Reason::InvalidPath, message));
            }
        };
        match behaviour.rewrite_target.as_ref().filter(|target| *target != text).map(|target| path.rewrite(target)) {
            // The rewrite may be what keeps clients from the rest of the backend.
            Some(Err(cause)) if draft.status.is_none() && !access::admits_nobody(&draft.guard) => {
                let message = format!("The path {} answers 503: {cause}.", quoted(text));
                self.notices.push(Notice::warning(Reason::InvalidPath, message));
                draft.status = Some(UNAVAILABLE);
            }
            rewrite => draft.rule.rewrite_path = rewrite.and_then(Result::ok),
        }
        draft.what = path.claim();
        draft.rule.guard_string_prefix = guarded && path.open_ended;
        draft.rule.matches = vec![Match { path: Some(path.matches), ..Default::default() }];
        self.add(draft);
    }

    fn app_root(&mut self, scope: Scope<'s>) {
        let Some(root) = &scope.behaviour.app_root else { return };
        let path = Some(PathChange { value: root.clone(), prefix: false });
        let exact = TextMatch { mode: Mode::Exact.into(), value: "/".into() };
        let mut draft = self.draft("The redirect to app-root".into(), None, scope);
        draft.what = "Exact /".into();
        draft.rule.matches = vec![Match { path: Some(exact), ..Default::default() }];
        draft.rule.redirect = Some(Redirect { status: 302, path, ..Default::default() });
        self.add(draft);
    }

    fn location(&mut self, location: &Location, scope: Scope<'s>) {
        let mut draft = self.draft(format!("The location {}", quoted(&location.text)), None, scope);
        let Rule { hostname, single_label, require_tls, .. } = draft.rule;
        draft.rule = Rule { hostname, single_label, require_tls, ..location.rule.clone() };
        draft.what = location.rule.matches.iter().flat_map(|one| &one.path).map(paths::claim).collect();
        draft.status = None;
        if location.refuses {
            (draft.guard, draft.denies_all) = (draft.guard.and(&Guard::of_networks([])), true);
        }
        self.add(draft);
    }

    fn default_backend(&mut self, backend: &'s IngressBackend, scope: Scope<'s>) {
        let mut draft = self.draft("The default backend".into(), Some((Place::default(), backend)), scope);
        draft.what = "default".into();
        draft.rule.fallback = true;
        self.add(draft);
    }

    fn draft(&self, name: String, backend: Option<(Place, &'s IngressBackend)>, scope: Scope<'s>) -> Draft<'s> {
        let (host, behaviour) = (&scope.host.name, scope.behaviour);
        let rule = Rule {
            hostname: host.clone(),
            single_label: host.starts_with('*'),
            require_tls: self.redirects(host, behaviour),
            ..behaviour.template.clone()
        };
        let backend = backend.filter(|_| rule.redirect.is_none() && rule.status == 0);
        let mut guard = scope.effects.guard.clone();
        if let Some(service) = backend.as_ref().and_then(|(_, backend)| backend.service.as_ref()) {
            guard = guard.and(&backend::guard(self.site.cx, &self.site.key.sibling(&*service.name)));
        }
        let denies_all =
            behaviour.denies_all || access::admits_nobody(&scope.host.guard) && scope.host.guard.faults.is_empty();
        Draft { rule, what: String::new(), name, guard, denies_all, status: behaviour.status, backend, scope }
    }

    /// Whether plain requests for `host` are redirected to HTTPS.
    fn redirects(&self, host: &str, behaviour: &Behaviour) -> bool {
        // A request by address has no name that a certificate could be for.
        let wanted = behaviour.ssl_redirect.unwrap_or(!host.is_empty());
        behaviour.force_ssl_redirect || (wanted && self.secure.contains(host))
    }

    /// Whether any Ingress has the prefix `/` of `host`, so that no request goes on to a wider hostname.
    fn is_taken_whole(&self, host: &str) -> bool {
        let key = self.site.balancer.key(host, WHOLE_HOST);
        self.claimed.contains_key(&key) || conflict::best_rival(self.site.cx, &key, self.site.key).is_some()
    }

    /// Adds a draft. If its path has one already, the first stays and takes on the guard of the second.
    fn add(&mut self, draft: Draft<'s>) {
        self.notices.extend_from_slice(&draft.guard.faults);
        if access::admits_nobody(&draft.guard) && draft.guard.faults.is_empty() && !draft.denies_all {
            self.notices.push(access::nobody_passes());
        }
        match self.claimed.entry(self.site.balancer.key(&draft.rule.hostname, &draft.what)) {
            Entry::Vacant(place) => {
                place.insert(self.drafts.len());
                self.drafts.push(draft);
            }
            Entry::Occupied(place) => {
                let first = &mut self.drafts[*place.get()];
                first.guard = std::mem::take(&mut first.guard).and(&draft.guard);
                first.rule.guard_string_prefix |= draft.rule.guard_string_prefix;
                self.notices.push(draft.taken_by("an earlier rule of this Ingress"));
            }
        }
    }

    /// Settles the conflicts with other Ingresses, and returns the guard that all of them together put on the path.
    fn contest(&mut self, draft: &Draft) -> Guard {
        let (cx, key) = (self.site.cx, self.site.balancer.key(&draft.rule.hostname, &draft.what));
        let winner = conflict::submit(cx, &key, &self.site.claim());
        if let Some(winner) = winner {
            self.notices.push(draft.taken_by(&format!("the older Ingress {}", winner.ingress)));
        }
        let (mut guard, proofs) = (draft.guard.clone(), draft.scope.effects.proofs());
        let exempt = draft.scope.behaviour.satisfied_by.clone();
        let own = PathGuard { ingress: self.site.key.clone(), guard: guard.clone(), proofs, exempt };
        for other in conflict::exchange_guards(cx, &key, &own) {
            // Its sign-in cannot be added to this rule, so nobody is known to pass it.
            let refused = if other.is_proved_by(&own) { other.guard.clone() } else { Guard::of_networks([]) };
            if winner.is_none() && !refused.covers(&draft.guard) {
                self.notices.push(draft.guarded_by(other));
            }
            guard = guard.and(&refused);
        }
        guard
    }

    fn finish(&mut self, draft: Draft, forwarder: &mut Forwarder) -> Rule {
        let guard = self.contest(&draft);
        let Draft { mut rule, status, backend, denies_all, scope: Scope { host, behaviour, effects }, .. } = draft;
        rule.source_ranges = guard.ranges();
        let status = match access::admits_nobody(&guard) {
            true if denies_all && [404, 410].contains(&rule.status) => Some(rule.status),
            true => Some(FORBIDDEN),
            false => status,
        };
        if !access::admits_nobody(&guard) {
            let own_rewrites = rule.filters.pop();
            effects.apply_settings(&mut rule);
            effects.apply_filters(&mut rule);
            // A location has only its own headers, as in nginx.
            rule.filters
                .retain(|filter| own_rewrites.is_none() || !matches!(filter.kind, Some(Kind::HeaderRewrites(_))));
            rule.filters.extend(own_rewrites);
        }
        match (status, backend) {
            (Some(status), _) => {
                // A text marks a refusal that is meant, and so is no problem to report.
                let body = if denies_all { format!("{status}\n") } else { String::new() };
                rule = Rule { status, body, redirect: None, rewrite_path: None, ..rule };
            }
            (None, None) => rule.rewrite_path = None,
            // A browser may send the request on the connection of another host that has a wildcard certificate.
            (None, Some(_)) if host.passthrough && rule.require_tls => rule.status = MISDIRECTED,
            (None, Some((place, backend))) => {
                let is_guarded = !behaviour.guard.is_open() || effects.is_guarded();
                forwarder
                    .forward(&mut rule, &Target { host, place: &place, backend, behaviour, guard: &guard, is_guarded });
                let over_tls = Case { headers: vec![hsts::scheme_is("https")], status: MISDIRECTED, ..Case::default() };
                rule.cases.splice(..0, host.passthrough.then_some(over_tls));
            }
        }
        if let Some(hsts) = effects.hsts.filter(|_| rule.require_tls || self.secure.accepts_tls(&rule.hostname)) {
            let may_be_plain = !rule.require_tls;
            hsts.add_to(&mut rule, may_be_plain);
        }
        rule
    }
}

impl Draft<'_> {
    fn taken_by(&self, rival: &str) -> Notice {
        let (name, host) = (&self.name, conflict::named(&self.rule.hostname));
        Notice::warning(Reason::Conflict, format!("{name} for {host} is taken by {rival}. Remove one of them."))
    }

    fn guarded_by(&self, PathGuard { ingress, proofs, .. }: &PathGuard) -> Notice {
        let (name, host) = (&self.name, conflict::named(&self.rule.hostname));
        let refuses = if proofs.is_empty() { "refuses" } else { "would ask to sign in" };
        let message = format!(
            "{name} for {host} answers 403 to the clients that the Ingress {ingress} {refuses}, since that Ingress has \
             it too. Remove one of them."
        );
        Notice::warning(Reason::Conflict, message)
    }
}
