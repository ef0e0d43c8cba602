//! Keeps the clients of a host with a certificate on HTTPS: by a redirect, and by HSTS.
//!
//! Both go by host, so they also apply to an Ingress that has no `tls` and shares its host with another that has.

use fairlead_proto::{Match, Redirect, Rule, hostnames};
use fairlead_runtime::Key;

use super::classes::Balancer;
use crate::engine::{Fact, Job, JobContext};
use crate::policies::hsts::scheme_is;

const AGGREGATE: Job = Job::new("ingress-secure-host", aggregate);
const TLS: &str = "tls";

/// An Ingress lists the host under `tls`.
#[derive(PartialEq)]
struct Listed(Key);

/// Some Ingress lists the host under `tls`. Readers of this fact do not run again for each further one that does.
#[derive(PartialEq)]
struct Secure {
    /// The Ingress that lists the host, if no other does.
    only_by: Option<Key>,
}

impl Fact for Listed {
    const JOB: Option<Job> = Some(AGGREGATE);
}

impl Fact for Secure {}

fn aggregate(cx: &JobContext, key: &Key) {
    let mut all = cx.facts::<Listed>(key);
    if let Some(Listed(first)) = all.next() {
        cx.out.publish(key, Secure { only_by: all.all(|Listed(other)| other == first).then(|| first.clone()) });
    }
}

/// The hosts that have TLS, as one Ingress sees them.
pub(super) struct SecureHosts<'a> {
    cx: &'a JobContext<'a>,
    ingress: &'a Key,
    balancer: &'a Balancer,
    /// The hosts of the Ingress's own `tls`. The empty host stands for the default certificate.
    pub own: Vec<String>,
}

impl<'a> SecureHosts<'a> {
    /// Makes an Ingress's `own` hosts known to the other Ingresses of its load balancer.
    pub fn announce(cx: &'a JobContext<'a>, ingress: &'a Key, balancer: &'a Balancer, own: Vec<String>) -> Self {
        own.iter().for_each(|host| cx.out.publish(&balancer.key(host, TLS), Listed(ingress.clone())));
        Self { cx, ingress, balancer, own }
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

    /// Whether another Ingress lists `host`. What this one listed in its last run does not count.
    fn is_listed(&self, host: &str) -> bool {
        self.cx.facts::<Secure>(&self.balancer.key(host, TLS)).any(|it| it.only_by.as_ref() != Some(self.ingress))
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
