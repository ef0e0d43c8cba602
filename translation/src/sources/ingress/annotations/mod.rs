//! Reads an Ingress's annotations, which have the names and meanings that ingress-nginx gives them.
//!
//! This needs nothing but the Ingress. The Secrets, ConfigMaps and Services that it names are looked up later.

mod auth;
mod backend;
mod canary;
mod limits;
mod names;
mod reader;
mod requests;
mod table;

use std::collections::BTreeMap;

use fairlead_api::tenant_cluster::{HstsPolicy, Policies, PolicyField};
use fairlead_proto::{HeaderRewrites, Persistence, Rule};
use fairlead_runtime::Key;

pub(super) use self::auth::CertificateAuth;
pub(super) use self::backend::{BackendSettings, Mirror};
pub(super) use self::canary::Split;
use self::reader::Reader;
pub(super) use self::reader::{HINTS, did_you_mean, row};
pub use self::table::{ANNOTATIONS, Annotation, Support};
use super::objects::Ingress;
use super::snippets::Location;
use crate::annotations::Guard;
use crate::notice::Notice;

pub(super) const UNAVAILABLE: u32 = 503;

/// What the annotations ask for.
#[derive(Debug, Default)]
pub(super) struct Behaviour {
    /// The rule that each of the Ingress's rules starts from. With a status, it answers every request itself.
    pub template: Rule,
    /// The status that every path answers with, since serving the Ingress would be wrong.
    pub status: Option<u32>,
    /// The clients that may use the Ingress.
    pub guard: Guard,
    /// The clients that may use any Ingress of its hosts.
    pub host_guard: Guard,
    /// Whether a snippet means to refuse everyone.
    pub denies_all: bool,
    pub policies: Policies,
    /// With `satisfy: any`, the networks whose clients need no password and no auth server.
    pub satisfied_by: Option<Vec<String>>,
    pub certificate: Option<CertificateAuth>,
    /// The ConfigMap with further headers for the auth server.
    pub auth_headers: Option<Key>,
    /// The ConfigMap with headers for each answer.
    pub custom_headers: Option<Key>,
    pub rewrites: HeaderRewrites,
    /// The requests of another Ingress that this one takes, if it is a canary.
    pub canary: Option<Split>,
    pub ssl_redirect: Option<bool>,
    pub force_ssl_redirect: bool,
    pub passthrough: bool,
    pub aliases: Vec<String>,
    pub use_regex: bool,
    pub rewrite_target: Option<String>,
    pub app_root: Option<String>,
    /// The locations of the snippets.
    pub locations: Vec<Location>,
    pub backend: BackendSettings,
    /// The sessions of each backend. An empty path stands for the Ingress's own, and the scope is still empty.
    pub sessions: Option<Persistence>,
    pub mirror: Option<Mirror>,
    /// The Service that answers while a backend has no pod.
    pub fallback: Option<Key>,
    pub generates_name: bool,
    /// Whether the rules without a host are meant for a generated name, even if the annotation cannot be read.
    pub needs_name: bool,
    /// Whether the hosts without a Secret get certificates from the hub. `None`: only a generated name does.
    pub issues_certificates: Option<bool>,
    /// Whether the hub is to write no DNS record for the hosts of the rules.
    pub has_no_records: bool,
}

impl Behaviour {
    pub fn read(key: &Key, ingress: &Ingress, notices: &mut Vec<Notice>) -> Self {
        let reader = Reader::new(&key.namespace, &ingress.annotations);
        let mut behaviour = Self { guard: ingress.guard.clone(), canary: canary::read(&reader), ..Self::default() };
        requests::read(&reader, &mut behaviour);
        backend::read(&reader, &mut behaviour);
        names::read(&reader, &mut behaviour);
        let mut idle = limits::read(&reader, &mut behaviour.policies);
        auth::read(&reader, ingress, &mut behaviour);
        requests::read_snippets(&reader, &mut behaviour, &mut idle);
        behaviour.policies.timeouts.get_or_insert_default().idle = limits::idle_timeout(idle);
        behaviour.guard = behaviour.guard.and(&reader.guard.into_inner());
        notices.extend_from_slice(&behaviour.guard.faults);
        notices.extend(reader.notices.into_inner());
        behaviour
    }

    /// Whether the paths are regular expressions.
    pub fn uses_regex(&self) -> bool {
        self.use_regex || self.rewrite_target.is_some()
    }

    /// Whether a request that no address keeps out reaches the backend with its own path.
    pub fn only_forwards(&self) -> bool {
        let answers = self.template.redirect.is_some() || self.template.status != 0 || self.status.is_some();
        let is_guarded = self.policies.fields().any(PolicyField::is_guard) || !self.guard.faults.is_empty();
        !answers && !is_guarded && !self.passthrough && self.rewrite_target.is_none()
    }

    /// The behaviour of an Ingress with no annotations.
    pub fn bare() -> Self {
        Self { policies: Policies { hsts: Some(usual_hsts()), ..Policies::default() }, ..Self::default() }
    }
}

pub(super) fn is_canary(annotations: &BTreeMap<String, String>) -> bool {
    Reader::new("", annotations).is_on("canary")
}

/// The defaults of ingress-nginx.
fn usual_hsts() -> HstsPolicy {
    HstsPolicy { include_subdomains: Some(true), ..HstsPolicy::default() }
}

/// What a message calls the annotations behind a policy.
pub(super) fn name_of(field: PolicyField) -> String {
    let name = match field {
        PolicyField::SourceRanges => "source-ranges",
        PolicyField::ClientCertificate => "auth-tls-secret",
        PolicyField::Jwt => "jwt-issuer",
        PolicyField::BasicAuth => "auth-secret",
        PolicyField::ExternalAuth => "auth-url",
        PolicyField::RateLimits => "limit-rps or limit-rpm",
        PolicyField::MaxBodySize => "proxy-body-size",
        PolicyField::Timeouts => "proxy-read-timeout or request-timeout",
        PolicyField::Retry => "proxy-next-upstream",
        PolicyField::Compression => "compression",
        PolicyField::Hsts => "hsts",
        PolicyField::RequestHeaders | PolicyField::ResponseHeaders => "custom-headers",
        PolicyField::ErrorPages => "custom-http-errors",
        PolicyField::WwwRedirect => "from-to-www-redirect",
    };
    format!("the annotation {name}")
}
