//! Builds the rules of an Ingress, and their destinations.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use fairlead_proto::destination::Speaks;
use fairlead_proto::text_match::Mode;
use fairlead_proto::{
    BackendTls, Destination, Match, PathChange, Protocol, Redirect, Rule, Share, TextMatch, hostnames, validate,
};
use fairlead_runtime::Key;
use k8s_openapi::api::networking::v1::{HTTPIngressPath, IngressBackend};

use super::access::FORBIDDEN;
use super::annotations::{Behaviour, UNAVAILABLE};
use super::conflict::{self, Claim};
use super::objects::Ingress;
use super::paths::{self, Path};
use crate::backend::{self, PortRef, Resolved};
use crate::notice::{Notice, quoted};
use crate::planning::Pass;

/// The start of the names of cert-manager's Services.
const SOLVER: &str = "cm-acme-http-solver-";
/// How long the old version serves while a backend is missing, since one watch can overtake another.
const GRACE: Duration = Duration::from_secs(2);

struct Builder<'a> {
    pass: &'a Pass<'a>,
    claim: Claim,
    secure_hosts: &'a [String],
    notices: &'a mut Vec<Notice>,
    claimed: BTreeSet<(String, String)>,
    rules: Vec<Rule>,
    destinations: BTreeMap<String, Destination>,
}

/// A rule that loses to an older Ingress's is sent all the same, so that it takes over with no gap.
pub(super) fn build(
    pass: &Pass,
    key: &Key,
    ingress: &Ingress,
    behaviour: &Behaviour,
    secure_hosts: &[String],
    notices: &mut Vec<Notice>,
) -> (Vec<Rule>, Vec<Destination>) {
    if behaviour.canary {
        let message = "This Ingress is not served, since a canary would get all of its paths' traffic or none. \
                       Split traffic with the weights of an HTTPRoute.";
        notices.push(Notice::warning("CanaryUnsupported", message));
        return Default::default();
    }
    let claim = Claim { empty: false, created: ingress.created, ingress: key.clone(), certificate: None };
    let (claimed, rules, destinations) = Default::default();
    let mut builder = Builder { pass, claim, secure_hosts, notices, claimed, rules, destinations };
    let mut hosts = BTreeSet::new();
    for rule in ingress.spec.rules.iter().flatten() {
        let host = rule.host.as_deref().unwrap_or_default();
        if let Some(cause) = validate::hostname(host).err().filter(|_| !host.is_empty()) {
            builder.warn("InvalidHost", format!("A rule is not served: {cause}."));
            continue;
        }
        if hosts.insert(host) {
            builder.app_root(host, behaviour);
        }
        rule.http.iter().flat_map(|http| &http.paths).for_each(|path| builder.path(host, path, behaviour));
    }
    if let Some(default) = &ingress.spec.default_backend {
        hosts.insert("");
        hosts.into_iter().for_each(|host| builder.default_backend(host, default, behaviour));
    }
    // The model tries a route's regular expressions in order, and nginx the longest first.
    let path = |rule: &Rule| rule.matches.first().and_then(|one| one.path.clone());
    let regex = |rule: &Rule| path(rule).filter(|path| path.mode() == Mode::Regex);
    builder.rules.sort_by_cached_key(|rule| Reverse(regex(rule).map(|path| path.value.len())));
    (builder.rules, builder.destinations.into_values().collect())
}

impl Builder<'_> {
    fn warn(&mut self, reason: &str, message: String) {
        let notice = Notice::warning(reason, message);
        if !self.notices.contains(&notice) {
            self.notices.push(notice);
        }
    }

    fn path(&mut self, host: &str, source: &HTTPIngressPath, behaviour: &Behaviour) {
        let text = source.path.as_deref().unwrap_or_default();
        // cert-manager may add its path to the user's own Ingress, whose annotations are not meant for it.
        let to_solver = source.backend.service.as_ref().is_some_and(|service| service.name.starts_with(SOLVER));
        let bare = Behaviour::default();
        let behaviour = if to_solver && paths::is_challenge(text) { &bare } else { behaviour };
        let mut rule = self.blank(host, behaviour);
        rule.require_tls &= !paths::is_for_challenges(text);

        let mut closed = behaviour.closed;
        let use_regex = behaviour.use_regex || behaviour.rewrite_target.is_some();
        let path = match Path::read(text, &source.path_type, use_regex) {
            Ok(path) => path,
            Err(cause) if behaviour.is_guarded() => {
                let around = Path::around(text);
                let prefix = &around.matches.value;
                self.warn("InvalidPath", format!("All of {prefix} answers 403 in place of {}: {cause}.", quoted(text)));
                closed = Some(FORBIDDEN);
                around
            }
            Err(cause) => {
                return self.warn("InvalidPath", format!("The path {} is not served: {cause}.", quoted(text)));
            }
        };
        match behaviour.rewrite_target.as_ref().filter(|target| *target != text).map(|target| path.rewrite(target)) {
            // The rewrite may be what keeps clients from the rest of the backend.
            Some(Err(cause)) if closed.is_none() => {
                self.warn("InvalidPath", format!("The path {} answers 503: {cause}.", quoted(text)));
                closed = Some(UNAVAILABLE);
            }
            rewrite => rule.rewrite_path = rewrite.and_then(Result::ok),
        }
        let what = format!("{:?} {}", path.matches.mode(), path.matches.value);
        if self.stake(host, what, &format!("The path {}", quoted(text))) {
            rule.matches = vec![Match { path: Some(path.matches), ..Default::default() }];
            self.finish(rule, closed, Some(&source.backend), behaviour);
        }
    }

    fn app_root(&mut self, host: &str, behaviour: &Behaviour) {
        let Some(root) = &behaviour.app_root else { return };
        let path = Some(PathChange { value: root.clone(), prefix: false });
        let exact = TextMatch { mode: Mode::Exact.into(), value: "/".into() };
        let rule = Rule {
            matches: vec![Match { path: Some(exact), ..Default::default() }],
            redirect: Some(Redirect { status: 302, path, ..Default::default() }),
            ..self.blank(host, behaviour)
        };
        self.stake(host, "Exact /".into(), "The redirect to app-root");
        self.finish(rule, behaviour.closed, None, behaviour);
    }

    fn default_backend(&mut self, host: &str, backend: &IngressBackend, behaviour: &Behaviour) {
        self.stake(host, "default".into(), "The default backend");
        let rule = Rule { fallback: true, ..self.blank(host, behaviour) };
        self.finish(rule, behaviour.closed, Some(backend), behaviour);
    }

    fn blank(&self, host: &str, behaviour: &Behaviour) -> Rule {
        let secure = self.secure_hosts.iter().any(|secure| hostnames::covers(secure, host));
        // A request by address has no name that a certificate could be for.
        let redirects = behaviour.ssl_redirect.unwrap_or(!host.is_empty());
        Rule {
            hostname: host.into(),
            single_label: host.starts_with('*'),
            require_tls: behaviour.force_ssl_redirect || (secure && redirects),
            ..behaviour.template.clone()
        }
    }

    /// Reports who else has `what`, which a message calls `name`. Returns whether this Ingress had not claimed it yet.
    fn stake(&mut self, host: &str, what: String, name: &str) -> bool {
        let winner = conflict::stake(self.pass, host, &what, &self.claim);
        let first = self.claimed.insert((host.into(), what));
        let by = match winner {
            _ if !first => "an earlier rule of this Ingress".to_owned(),
            Some(winner) => format!("the older Ingress {}", winner.ingress),
            None => return true,
        };
        self.warn("Conflict", format!("{name} for {} is taken by {by}. Remove one of them.", conflict::named(host)));
        first
    }

    fn finish(&mut self, mut rule: Rule, closed: Option<u32>, backend: Option<&IngressBackend>, behaviour: &Behaviour) {
        match (closed, backend.filter(|_| rule.redirect.is_none())) {
            (Some(status), _) => rule = Rule { status, redirect: None, rewrite_path: None, ..rule },
            (None, None) => rule.rewrite_path = None,
            (None, Some(backend)) => match self.destination(backend, behaviour) {
                Ok(destination) => rule.shares = vec![Share { weight: 1, destination, ..Default::default() }],
                Err(cause) => {
                    self.warn("BackendNotFound", format!("{cause} Until then its paths answer 503."));
                    rule.status = UNAVAILABLE;
                }
            },
        }
        self.rules.push(rule);
    }

    fn destination(&mut self, backend: &IngressBackend, behaviour: &Behaviour) -> Result<String, String> {
        let service = backend.service.as_ref().ok_or("A backend is a resource. Name a Service instead.")?;
        let key = self.claim.ingress.sibling(&*service.name);
        let port = match service.port.as_ref().map(|port| (port.name.as_deref(), port.number)).unwrap_or_default() {
            (Some(name), _) if !name.is_empty() => PortRef::Name(name),
            (_, number) => PortRef::Number(number.unwrap_or_default().unsigned_abs()),
        };
        let resolved = backend::resolve(self.pass, &key, port, Protocol::Tcp, &behaviour.client);
        if resolved.is_err() && !behaviour.is_guarded() && !self.pass.has_lasted("a missing backend", GRACE) {
            self.pass.wait();
        }
        let Resolved { mut destination, obstacle, .. } =
            resolved.map_err(|why| why.explain(&key, port, Protocol::Tcp))?;
        obstacle.into_iter().for_each(|notice| self.warn(&notice.reason, notice.message));
        if behaviour.http2 && destination.speaks() != Speaks::Http2 {
            destination.set_speaks(Speaks::Http2);
            backend::vary(&mut destination, "h2");
        }
        if behaviour.backend_tls {
            destination.tls = Some(BackendTls { unverified: true, ..Default::default() });
            backend::vary(&mut destination, "unverified");
        }
        let name = destination.name.clone();
        self.destinations.insert(name.clone(), destination);
        Ok(name)
    }
}
