//! Keeps the clients of a host with a certificate on HTTPS: by a redirect, and by HSTS.
//!
//! Both go by host, so they also apply to an Ingress that has no `tls` and shares its host with another that has.

use fairlead_proto::text_match::Mode;
use fairlead_proto::{
    Case, FieldMatch, HeaderChanges, Match, Redirect, Rule, TextMatch, WeightedDestination, hostnames,
};
use fairlead_runtime::Key;

use super::classes::Balancer;
use crate::engine::{Fact, Job, JobContext};

const AGGREGATE: Job = Job::new("ingress-secure-host", aggregate);
const TLS: &str = "tls";

/// An Ingress lists the host under `tls`.
#[derive(PartialEq)]
struct Listed;

/// Some Ingress lists the host under `tls`. Readers of this fact do not run again when a second Ingress lists it.
#[derive(PartialEq)]
struct Secure;

impl Fact for Listed {
    const JOB: Option<Job> = Some(AGGREGATE);
}

impl Fact for Secure {}

fn aggregate(cx: &JobContext, key: &Key) {
    if cx.facts::<Listed>(key).next().is_some() {
        cx.out.publish(key, Secure);
    }
}

/// The hosts that have TLS, as one Ingress sees them.
pub(super) struct SecureHosts<'a> {
    cx: &'a JobContext<'a>,
    balancer: &'a Balancer,
    /// The hosts of the Ingress's own `tls`. The empty host stands for the default certificate.
    pub own: Vec<String>,
}

impl<'a> SecureHosts<'a> {
    /// Makes an Ingress's `own` hosts known to the other Ingresses of its load balancer.
    pub fn announce(cx: &'a JobContext<'a>, balancer: &'a Balancer, own: Vec<String>) -> Self {
        own.iter().for_each(|host| cx.out.publish(&balancer.key(host, TLS), Listed));
        Self { cx, balancer, own }
    }

    /// Whether a certificate is meant for `host`. Another Ingress's default certificate is meant for no name in
    /// particular, and its wildcard is valid for one label only.
    pub fn contains(&self, host: &str) -> bool {
        let wildcard = host.split_once('.').map(|(_, parent)| format!("*.{parent}"));
        self.own.iter().any(|own| hostnames::covers(own, host))
            || (!host.is_empty() && self.is_listed(host))
            || wildcard.is_some_and(|wildcard| self.is_listed(&wildcard))
    }

    /// Whether a request for `host` can arrive over TLS.
    pub fn accepts_tls(&self, host: &str) -> bool {
        self.contains(host) || self.is_listed("")
    }

    fn is_listed(&self, host: &str) -> bool {
        self.cx.facts::<Secure>(&self.balancer.key(host, TLS)).next().is_some()
    }
}

/// Redirects the plain requests that no path of `host` takes, before a wildcard or a rule with no host serves them.
pub(super) fn redirect_the_rest(host: &str) -> Rule {
    Rule {
        hostname: host.into(),
        single_label: host.starts_with('*'),
        matches: vec![Match { headers: vec![scheme_is("http")], ..Default::default() }],
        redirect: Some(Redirect { status: 308, scheme: "https".into(), ..Default::default() }),
        ..Default::default()
    }
}

/// Matches requests with this scheme. Envoy sets the header itself, whatever the client sent.
fn scheme_is(scheme: &str) -> FieldMatch {
    let value = TextMatch { mode: Mode::Exact.into(), value: scheme.into() };
    FieldMatch { name: "x-forwarded-proto".into(), value: Some(value) }
}

/// The header `Strict-Transport-Security`. Its defaults are those of ingress-nginx.
#[derive(Debug)]
pub(super) struct Hsts {
    pub enabled: bool,
    pub max_age_seconds: u32,
    pub include_subdomains: bool,
    pub preload: bool,
}

impl Default for Hsts {
    fn default() -> Self {
        Self { enabled: true, max_age_seconds: 365 * 86_400, include_subdomains: true, preload: false }
    }
}

impl Hsts {
    /// Adds the header to the backend's answers over HTTPS, or to the rule's own redirect.
    pub fn add_to(&self, rule: &mut Rule) {
        if !self.enabled {
            return;
        }
        let subdomains = if self.include_subdomains { "; includeSubDomains" } else { "" };
        let value =
            format!("max-age={}{subdomains}{}", self.max_age_seconds, if self.preload { "; preload" } else { "" });
        let set = [("strict-transport-security".to_owned(), value)].into();
        let header = Some(HeaderChanges { set, ..Default::default() });
        let with_header = |weighted: &WeightedDestination| WeightedDestination {
            response_headers: header.clone(),
            ..weighted.clone()
        };
        let destinations: Vec<_> = rule.forward_to.iter().map(with_header).collect();
        if rule.redirect.is_some() {
            rule.response_headers = header;
        } else if rule.require_tls {
            rule.forward_to = destinations;
        } else if !destinations.is_empty() {
            rule.cases =
                vec![Case { headers: vec![scheme_is("https")], forward_to: destinations, ..Default::default() }];
        }
    }
}
