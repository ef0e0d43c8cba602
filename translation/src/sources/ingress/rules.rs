//! Builds the rules of an Ingress, and their destinations.

use std::cmp::Reverse;
use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use fairlead_api::tenant_cluster::PortRef;
use fairlead_proto::destination::HttpVersion;
use fairlead_proto::text_match::Mode;
use fairlead_proto::{
    BackendTls, Destination, Match, PathChange, Protocol, Reason, Redirect, Rule, TextMatch, WeightedDestination,
    validate,
};
use fairlead_runtime::Key;
use k8s_openapi::api::networking::v1::{HTTPIngressPath, IngressBackend};

use super::access::FORBIDDEN;
use super::annotations::{Behaviour, UNAVAILABLE};
use super::classes::Balancer;
use super::conflict::{Claim, PathGuard};
use super::https::SecureHosts;
use super::objects::Ingress;
use super::paths::Path;
use super::{access, conflict, https, paths};
use crate::annotations::Guard;
use crate::backend;
use crate::backend::{AppProtocol, Resolved, Traffic};
use crate::engine::JobContext;
use crate::notice::{Notice, quoted};

/// The start of the names of cert-manager's Services.
const SOLVER: &str = "cm-acme-http-solver-";
/// How long the old version serves while a backend is missing, since one watch can overtake another.
const GRACE: Duration = Duration::from_secs(2);
/// What an Ingress claims with the prefix `/`.
const WHOLE_HOST: &str = "Prefix /";

struct Builder<'a> {
    cx: &'a JobContext<'a>,
    balancer: &'a Balancer,
    claim: Claim,
    secure: &'a SecureHosts<'a>,
    notices: &'a mut Vec<Notice>,
    drafts: Vec<Draft<'a>>,
    /// The index of the draft for each host and path.
    claimed: BTreeMap<Key, usize>,
    destinations: BTreeMap<String, Destination>,
    /// The names of the destinations that speak HTTP/2 and may get upgrades.
    upgradable: BTreeSet<String>,
}

/// A rule that lacks its destination, and the guards of the other Ingresses with its path.
struct Draft<'a> {
    rule: Rule,
    /// What the rule takes of its host, as [`conflict`] compares it.
    what: String,
    /// What a message calls the rule.
    name: String,
    guard: Guard,
    /// The status to answer with, since serving the rule would be wrong.
    status: Option<u32>,
    backend: Option<&'a IngressBackend>,
    behaviour: &'a Behaviour,
}

/// The rules and their destinations. A rule that loses to an older Ingress's is sent too, to take over with no gap.
pub(super) fn build(
    cx: &JobContext,
    key: &Key,
    ingress: &Ingress,
    balancer: &Balancer,
    behaviour: &Behaviour,
    secure: &SecureHosts,
    notices: &mut Vec<Notice>,
) -> (Vec<Rule>, Vec<Destination>) {
    if behaviour.canary {
        let message = "This Ingress is not served, since a canary would get all of its paths' traffic or none. \
                       Split traffic with the weights of an HTTPRoute.";
        notices.push(Notice::warning(Reason::CanaryUnsupported, message));
        return Default::default();
    }
    let bare = Behaviour::default();
    let claim = Claim { empty: false, created: ingress.created, ingress: key.clone(), certificate: None };
    let (drafts, claimed, destinations, upgradable) = Default::default();
    let mut builder = Builder { cx, balancer, claim, secure, notices, drafts, claimed, destinations, upgradable };
    let (sources, mut hosts) = (ingress.spec.rules.as_deref().unwrap_or_default(), BTreeSet::new());
    for rule in sources {
        let host = rule.host.as_deref().unwrap_or_default();
        if let Some(cause) = validate::hostname(host).err().filter(|_| !host.is_empty()) {
            builder.tell(Notice::warning(Reason::InvalidHost, format!("A rule is not served: {cause}.")));
            continue;
        }
        if hosts.insert(host) {
            builder.app_root(host, behaviour);
        }
        for path in rule.http.iter().flat_map(|http| &http.paths) {
            // cert-manager may add its path to the user's own Ingress, whose annotations are not meant for it.
            builder.path(host, path, if leads_to_solver(path) { &bare } else { behaviour });
        }
    }
    if let Some(default) = &ingress.spec.default_backend {
        hosts.extend(sources.is_empty().then_some(""));
        hosts.iter().for_each(|host| builder.default_backend(host, default, behaviour));
    }
    let mut rules: Vec<_> =
        std::mem::take(&mut builder.drafts).into_iter().map(|draft| builder.finish(draft)).collect();
    // The model tries a route's regular expressions in order, and nginx the longest first.
    let path = |rule: &Rule| rule.matches.first().and_then(|one| one.path.clone());
    let regex = |rule: &Rule| path(rule).filter(|path| path.mode() == Mode::Regex);
    rules.sort_by_cached_key(|rule| Reverse(regex(rule).map(|path| path.value.len())));

    hosts.extend(secure.own.iter().map(String::as_str).filter(|host| validate::hostname(host).is_ok()));
    hosts.retain(|host| !host.is_empty() && builder.redirects(host, behaviour) && !builder.is_taken_whole(host));
    rules.extend(hosts.into_iter().map(https::redirect_the_rest));
    (rules, backend::with_upgrade_variants(builder.destinations.into_values().collect(), &builder.upgradable))
}

fn leads_to_solver(path: &HTTPIngressPath) -> bool {
    path.backend.service.as_ref().is_some_and(|service| service.name.starts_with(SOLVER))
        && path.path.as_deref().is_some_and(paths::is_challenge)
}

impl<'a> Builder<'a> {
    fn tell(&mut self, notice: Notice) {
        if !self.notices.contains(&notice) {
            self.notices.push(notice);
        }
    }

    fn path(&mut self, host: &str, source: &'a HTTPIngressPath, behaviour: &'a Behaviour) {
        let text = source.path.as_deref().unwrap_or_default();
        let mut draft = self.draft(host, format!("The path {}", quoted(text)), Some(&source.backend), behaviour);
        draft.rule.require_tls &= !paths::is_for_challenges(text);

        let guarded = !draft.guard.is_open();
        let use_regex = behaviour.use_regex
            || behaviour.rewrite_target.is_some()
            || (guarded && paths::may_be_regex(text, &source.path_type));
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
                return self.tell(Notice::warning(Reason::InvalidPath, message));
            }
        };
        match behaviour.rewrite_target.as_ref().filter(|target| *target != text).map(|target| path.rewrite(target)) {
            // The rewrite may be what keeps clients from the rest of the backend.
            Some(Err(cause)) if draft.status.is_none() && !access::admits_nobody(&draft.guard) => {
                self.tell(Notice::warning(
                    Reason::InvalidPath,
                    format!("The path {} answers 503: {cause}.", quoted(text)),
                ));
                draft.status = Some(UNAVAILABLE);
            }
            rewrite => draft.rule.rewrite_path = rewrite.and_then(Result::ok),
        }
        draft.what = format!("{:?} {}", path.matches.mode(), path.matches.value);
        draft.rule.guard_string_prefix = guarded && path.open_ended;
        draft.rule.matches = vec![Match { path: Some(path.matches), ..Default::default() }];
        self.add(draft);
    }

    fn app_root(&mut self, host: &str, behaviour: &'a Behaviour) {
        let Some(root) = &behaviour.app_root else { return };
        let path = Some(PathChange { value: root.clone(), prefix: false });
        let exact = TextMatch { mode: Mode::Exact.into(), value: "/".into() };
        let mut draft = self.draft(host, "The redirect to app-root".into(), None, behaviour);
        draft.what = "Exact /".into();
        draft.rule.matches = vec![Match { path: Some(exact), ..Default::default() }];
        draft.rule.redirect = Some(Redirect { status: 302, path, ..Default::default() });
        self.add(draft);
    }

    fn default_backend(&mut self, host: &str, backend: &'a IngressBackend, behaviour: &'a Behaviour) {
        let mut draft = self.draft(host, "The default backend".into(), Some(backend), behaviour);
        draft.what = "default".into();
        draft.rule.fallback = true;
        self.add(draft);
    }

    fn draft(
        &self,
        host: &str,
        name: String,
        backend: Option<&'a IngressBackend>,
        behaviour: &'a Behaviour,
    ) -> Draft<'a> {
        let rule = Rule {
            hostname: host.into(),
            single_label: host.starts_with('*'),
            require_tls: self.redirects(host, behaviour),
            ..behaviour.template.clone()
        };
        let backend = backend.filter(|_| rule.redirect.is_none());
        let mut guard = behaviour.guard.clone();
        if let Some(service) = backend.and_then(|backend| backend.service.as_ref()) {
            guard = guard.and(&backend::guard(self.cx, &self.claim.ingress.sibling(&*service.name)));
        }
        Draft { rule, what: String::new(), name, guard, status: behaviour.status, backend, behaviour }
    }

    /// Whether plain requests for `host` are redirected to HTTPS.
    fn redirects(&self, host: &str, behaviour: &Behaviour) -> bool {
        // A request by address has no name that a certificate could be for.
        let wanted = behaviour.ssl_redirect.unwrap_or(!host.is_empty());
        behaviour.force_ssl_redirect || (wanted && self.secure.contains(host))
    }

    /// Whether any Ingress has the prefix `/` of `host`, so that no request goes on to a wider hostname.
    fn is_taken_whole(&self, host: &str) -> bool {
        let key = self.balancer.key(host, WHOLE_HOST);
        self.claimed.contains_key(&key) || conflict::best_rival(self.cx, &key, &self.claim.ingress).is_some()
    }

    /// Adds a draft. If its path has one already, the first stays and takes on the guard of the second.
    fn add(&mut self, draft: Draft<'a>) {
        draft.guard.faults.iter().for_each(|fault| self.tell(fault.clone()));
        if access::admits_nobody(&draft.guard) && draft.guard.faults.is_empty() {
            self.tell(access::nobody_passes());
        }
        match self.claimed.entry(self.balancer.key(&draft.rule.hostname, &draft.what)) {
            Entry::Vacant(place) => {
                place.insert(self.drafts.len());
                self.drafts.push(draft);
            }
            Entry::Occupied(place) => {
                let first = &mut self.drafts[*place.get()];
                first.guard = std::mem::take(&mut first.guard).and(&draft.guard);
                first.rule.guard_string_prefix |= draft.rule.guard_string_prefix;
                self.tell(draft.taken_by("an earlier rule of this Ingress"));
            }
        }
    }

    /// Settles the conflicts with other Ingresses, and returns the guard that all of them together put on the path.
    fn contest(&mut self, draft: &Draft) -> Guard {
        let key = self.balancer.key(&draft.rule.hostname, &draft.what);
        let winner = conflict::submit(self.cx, &key, &self.claim);
        if let Some(winner) = winner {
            self.tell(draft.taken_by(&format!("the older Ingress {}", winner.ingress)));
        }
        let mut guard = draft.guard.clone();
        for other in conflict::exchange_guards(self.cx, &key, &self.claim.ingress, &draft.guard) {
            if winner.is_none() && !other.guard.covers(&draft.guard) {
                self.tell(draft.guarded_by(other));
            }
            guard = guard.and(&other.guard);
        }
        guard
    }

    fn finish(&mut self, draft: Draft) -> Rule {
        let guard = self.contest(&draft);
        let Draft { mut rule, status, backend, behaviour, .. } = draft;
        rule.source_ranges = guard.ranges();
        match (access::admits_nobody(&guard).then_some(FORBIDDEN).or(status), backend) {
            (Some(status), _) => rule = Rule { status, redirect: None, rewrite_path: None, ..rule },
            (None, None) => rule.rewrite_path = None,
            (None, Some(backend)) => match self.destination(backend, behaviour) {
                Ok(weighted) => rule.forward_to = vec![weighted],
                Err(cause) => {
                    self.tell(Notice {
                        message: format!("{} Until then its paths answer 503.", cause.message),
                        ..cause
                    });
                    rule.status = UNAVAILABLE;
                }
            },
        }
        if rule.require_tls || self.secure.accepts_tls(&rule.hostname) {
            behaviour.hsts.add_to(&mut rule);
        }
        rule
    }

    fn destination(&mut self, backend: &IngressBackend, behaviour: &Behaviour) -> Result<WeightedDestination, Notice> {
        let resource = || Notice::warning(Reason::BackendNotFound, "A backend is a resource. Name a Service instead.");
        let service = backend.service.as_ref().ok_or_else(resource)?;
        let key = self.claim.ingress.sibling(&*service.name);
        let port = match service.port.as_ref().map(|port| (port.name.as_deref(), port.number)).unwrap_or_default() {
            (Some(name), _) if !name.is_empty() => PortRef::Name(name),
            (_, number) => PortRef::Number(number.unwrap_or_default().unsigned_abs()),
        };
        let resolved = backend::resolve(self.cx, &key, port, Protocol::Tcp, &behaviour.client, Traffic::Requests);
        if resolved.is_err() && behaviour.guard.is_open() && !self.cx.has_lasted("a missing backend", GRACE) {
            self.cx.out.mark_incomplete();
        }
        let Resolved { mut destination, notices, outage, protocol, persistence, .. } = resolved?;
        notices.into_iter().chain(outage).for_each(|notice| self.tell(notice));
        if behaviour.http2 && destination.http_version() != HttpVersion::Http2 {
            destination.set_http_version(HttpVersion::Http2);
            backend::vary(&mut destination, "h2");
        }
        if behaviour.backend_tls {
            destination.tls = Some(BackendTls { unverified: true, ..Default::default() });
            backend::vary(&mut destination, "unverified");
        }
        let name = destination.name.clone();
        if destination.http_version() == HttpVersion::Http2 && !behaviour.grpc && protocol != AppProtocol::Grpc {
            self.upgradable.insert(name.clone());
        }
        self.destinations.insert(name.clone(), destination);
        Ok(WeightedDestination { weight: 1, destination: name, persistence, ..Default::default() })
    }
}

impl Draft<'_> {
    fn taken_by(&self, rival: &str) -> Notice {
        let (name, host) = (&self.name, conflict::named(&self.rule.hostname));
        Notice::warning(Reason::Conflict, format!("{name} for {host} is taken by {rival}. Remove one of them."))
    }

    fn guarded_by(&self, PathGuard { ingress, .. }: &PathGuard) -> Notice {
        let (name, host) = (&self.name, conflict::named(&self.rule.hostname));
        let message = format!(
            "{name} for {host} answers 403 to the clients that the Ingress {ingress} refuses, since that Ingress has \
             it too. Remove one of them."
        );
        Notice::warning(Reason::Conflict, message)
    }
}
