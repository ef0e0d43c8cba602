//! The header `Strict-Transport-Security`, which belongs only in answers over HTTPS.

use fairlead_api::tenant_cluster::HstsPolicy;
use fairlead_proto::text_match::Mode;
use fairlead_proto::{Case, FieldMatch, HeaderChanges, Rule, TextMatch, WeightedDestination};

use super::merged;

pub(crate) const HEADER: &str = "strict-transport-security";

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Hsts {
    max_age_seconds: u32,
    include_subdomains: bool,
    preload: bool,
}

impl From<&HstsPolicy> for Hsts {
    fn from(policy: &HstsPolicy) -> Self {
        Self {
            max_age_seconds: policy.max_age_seconds.unwrap_or(365 * 86_400),
            include_subdomains: policy.include_subdomains.unwrap_or_default(),
            preload: policy.preload.unwrap_or_default(),
        }
    }
}

impl Hsts {
    /// Adds the header to the backend's answers over HTTPS, or to the rule's own redirect. A rule that changes the
    /// header itself keeps its own. `may_be_plain` says whether the rule also forwards requests that came without TLS.
    pub fn add_to(self, rule: &mut Rule, may_be_plain: bool) {
        let is_changed =
            |own: &HeaderChanges| own.set.keys().chain(own.add.keys()).chain(&own.remove).any(|it| it == HEADER);
        if rule.response_headers.as_ref().is_some_and(is_changed) {
            return;
        }
        let subdomains = if self.include_subdomains { "; includeSubDomains" } else { "" };
        let value =
            format!("max-age={}{subdomains}{}", self.max_age_seconds, if self.preload { "; preload" } else { "" });
        let header = Some(HeaderChanges { set: [(HEADER.to_owned(), value)].into(), ..Default::default() });
        let with_header = |all: &[WeightedDestination]| {
            let one = |weighted: &WeightedDestination| WeightedDestination {
                response_headers: merged(header.clone(), weighted.response_headers.clone()),
                ..weighted.clone()
            };
            all.iter().map(one).collect()
        };
        if rule.redirect.is_some() {
            rule.response_headers = merged(header.clone(), rule.response_headers.take());
        } else if !may_be_plain {
            rule.forward_to = with_header(&rule.forward_to);
            rule.cases.iter_mut().for_each(|case| case.forward_to = with_header(&case.forward_to));
        } else {
            let rest = (!rule.forward_to.is_empty())
                .then(|| Case { forward_to: rule.forward_to.clone(), ..Default::default() });
            let over_https = rule.cases.iter().chain(&rest).map(|case| Case {
                headers: [&case.headers[..], &[scheme_is("https")]].concat(),
                forward_to: with_header(&case.forward_to),
                ..case.clone()
            });
            rule.cases = over_https.chain(rule.cases.iter().cloned()).collect();
        }
    }
}

/// Matches requests with this scheme. Envoy sets the header itself, whatever the client sent.
pub(crate) fn scheme_is(scheme: &str) -> FieldMatch {
    let value = TextMatch { mode: Mode::Exact.into(), value: scheme.into() };
    FieldMatch { name: "x-forwarded-proto".into(), value: Some(value) }
}
