//! Reads a Service's annotations.

use std::collections::BTreeMap;
use std::net::IpAddr;

use fairlead_api::tenant_cluster::{DOMAIN, NODE_SELECTOR, ON_BACKENDS};
use fairlead_proto::upstream::{Algorithm, ProxyProtocol};
use fairlead_proto::{Family, Persistence, Reason, TrustedProxies, limits};
use fairlead_runtime::Key;

use super::hostnames::{DNS_RECORDS, HOSTNAME, Hostnames, ISSUE_CERTIFICATE};
use super::spelling::{ADDRESS_POOL, DEFAULT_CERTIFICATE, TRUSTED_PROXIES, resembles_ours, unknown};
use super::{foreign, metallb, spelling, trusted_proxies};
use crate::annotations::selector::TextSelector;
use crate::annotations::{Findings, Parsed, UnreadableSettings, guard, values};
use crate::notice::{Notice, quoted};

/// What `fairlead.dev/adopt` says.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Adopt {
    #[default]
    Unset,
    Yes,
    No,
    /// A typing error must neither take a Service nor hand one back.
    Unreadable,
}

/// What the annotations ask for. A value that cannot be read leaves its default.
#[derive(Debug, Default)]
pub(crate) struct Settings {
    pub adopt: Adopt,
    pub addresses: Vec<IpAddr>,
    pub families: Vec<Family>,
    pub share_key: String,
    pub pool: String,
    pub trusted_proxies: Option<TrustedProxies>,
    pub hostnames: Hostnames,
    /// Whether the hostnames cannot be read.
    pub unreadable_hostnames: bool,
    /// The Secret for the hosts of Ingresses that have no certificate.
    pub default_certificate: Option<Key>,
    /// Which settings of the address cannot be read.
    pub unreadable: UnreadableSettings,
    pub node_selector: Option<TextSelector>,
    /// Whether the node selector cannot be read.
    pub unreadable_node_selector: bool,
    pub proxy_protocol: ProxyProtocol,
    pub algorithm: Option<Algorithm>,
    /// The idle timeout in seconds. Zero: never.
    pub idle_timeout: Option<u32>,
    pub connection_limit: u32,
    pub health_check: Option<String>,
    pub health_check_interval: u32,
    pub access_log: bool,
    /// The names of other Services in the same namespace.
    pub failover_to: Vec<String>,
    pub node_local: Option<bool>,
    pub hash_header: Option<String>,
    pub retry_budget: Option<u32>,
    /// The most open requests for each Envoy. Zero: no limit.
    pub max_concurrent_requests: Option<u32>,
    /// What holds the sessions of requests. Its name is empty if none is given.
    persistence: Option<Persistence>,
    /// The lifetime of a session in seconds. Zero: none.
    session_lifetime: u32,
}

struct Annotation {
    name: &'static str,
    read: fn(&mut Settings, &str) -> Parsed<()>,
}

const ANNOTATIONS: [Annotation; 24] = [
    Annotation { name: "access-log", read: |s, v| values::switch(v).map(|v| s.access_log = v) },
    Annotation { name: "address", read: |s, v| values::addresses(v).map(|v| s.addresses = v) },
    Annotation { name: "address-pool", read: |s, v| values::pool(v).map(|v| s.pool = v) },
    Annotation { name: "adopt", read: Settings::read_adopt },
    Annotation { name: "algorithm", read: |s, v| values::algorithm(v).map(|v| s.algorithm = Some(v)) },
    Annotation { name: "connection-limit", read: |s, v| values::connection_limit(v).map(|v| s.connection_limit = v) },
    Annotation {
        name: "default-certificate",
        read: |s, v| values::namespaced(v).map(|v| s.default_certificate = Some(v)),
    },
    Annotation { name: "failover-to", read: |s, v| values::services(v).map(|v| s.failover_to = v) },
    Annotation { name: "hash-header", read: |s, v| values::header_name(v).map(|v| s.hash_header = Some(v)) },
    Annotation { name: "health-check", read: |s, v| values::health_check(v).map(|v| s.health_check = v) },
    Annotation { name: "health-check-interval", read: |s, v| values::interval(v).map(|v| s.health_check_interval = v) },
    Annotation { name: "hostname", read: Settings::read_hostnames },
    Annotation { name: "idle-timeout", read: |s, v| values::idle_timeout(v).map(|v| s.idle_timeout = Some(v)) },
    Annotation { name: "ip-families", read: |s, v| values::families(v).map(|v| s.families = v) },
    Annotation {
        name: "max-concurrent-requests",
        read: |s, v| values::connection_limit(v).map(|v| s.max_concurrent_requests = Some(v)),
    },
    Annotation { name: "node-local", read: |s, v| values::switch(v).map(|v| s.node_local = Some(v)) },
    Annotation { name: "node-selector", read: |s, v| values::node_selector(v).map(|v| s.node_selector = Some(v)) },
    Annotation { name: "proxy-protocol", read: |s, v| values::proxy_protocol(v).map(|v| s.proxy_protocol = v) },
    Annotation { name: "retry-budget", read: |s, v| values::percent(v).map(|v| s.retry_budget = Some(v)) },
    Annotation { name: "session-lifetime", read: |s, v| values::lifetime(v).map(|v| s.session_lifetime = v) },
    Annotation { name: "session-persistence", read: |s, v| values::persistence(v).map(|v| s.persistence = v) },
    Annotation { name: "share-address", read: |s, v| values::share_key(v).map(|v| s.share_key = v) },
    // The guard module reads this key. It is listed here to be suggested for an unknown key.
    Annotation { name: "source-ranges", read: |_, _| Ok(()) },
    Annotation { name: "trusted-proxies", read: |s, v| trusted_proxies::parse(v).map(|v| s.trusted_proxies = v) },
];

impl Settings {
    /// Reads the annotations, and leaves it to others to report what is wrong.
    pub fn of(annotations: &BTreeMap<String, String>) -> Self {
        Self::read(annotations, &mut Findings::default())
    }

    /// The sessions that are asked for, with no scope yet.
    pub fn sessions(&self) -> Option<Persistence> {
        let (asked, lifetime_seconds) = (self.persistence.clone()?, self.session_lifetime);
        Some(Persistence { lifetime_seconds, permanent: lifetime_seconds > 0 && !asked.in_header, ..asked })
    }

    /// Reads the annotations that apply to a backend, and says what is wrong with them.
    pub fn of_backend(annotations: &BTreeMap<String, String>) -> (Self, Vec<Notice>) {
        let (settings, findings) = Self::among(annotations, &ON_BACKENDS);
        (settings, findings.problems)
    }

    /// Reads the annotations with `names`, and says what is wrong with them.
    pub fn of_class(annotations: &BTreeMap<String, String>, names: &[&str]) -> (Self, Vec<Notice>) {
        let (settings, mut findings) = Self::among(annotations, names);
        for name in annotations
            .keys()
            .filter(|key| !guard::concerns(key))
            .filter_map(|key| known(key))
            .filter(|name| !names.contains(name))
        {
            let message = format!("The annotation {DOMAIN}/{name} does nothing here. Put it on a Service.");
            findings.problem(Reason::InvalidAnnotation, message);
        }
        findings.problems.append(&mut findings.notes);
        (settings, findings.problems)
    }

    fn among(annotations: &BTreeMap<String, String>, names: &[&str]) -> (Self, Findings) {
        let kept = annotations.iter().filter(|(key, _)| known(key).is_none_or(|name| names.contains(&name)));
        let mut findings = Findings::default();
        let kept = kept.map(|(key, value)| (key.clone(), value.clone())).collect();
        (Self::read_all(&kept, names, &mut findings), findings)
    }

    /// Reads the annotations of a Service that may be a load balancer.
    pub(crate) fn read(annotations: &BTreeMap<String, String>, findings: &mut Findings) -> Self {
        Self::read_all(annotations, &[ADDRESS_POOL], findings)
    }

    /// `names` has the settings that apply, as far as a misspelling of them keeps the last good value.
    fn read_all(annotations: &BTreeMap<String, String>, names: &[&str], findings: &mut Findings) -> Self {
        let mut settings = Self::default();
        let strict: Vec<_> = [ADDRESS_POOL, TRUSTED_PROXIES].into_iter().filter(|name| names.contains(name)).collect();
        for name in &strict {
            spelling::misspelling(annotations, name)
                .into_iter()
                .for_each(|message| settings.doubt(name, message, findings));
        }
        for (key, value) in annotations.iter().filter(|(key, _)| !guard::concerns(key)) {
            let Some((domain, name)) = key.split_once('/') else { continue };
            match ANNOTATIONS.iter().find(|annotation| domain == DOMAIN && annotation.name == name) {
                Some(_) if [DEFAULT_CERTIFICATE, TRUSTED_PROXIES].contains(&name) && !names.contains(&name) => {
                    let place =
                        if name == TRUSTED_PROXIES { "a Gateway or an IngressClass" } else { "an IngressClass" };
                    let message = format!("The annotation {key} does nothing on a Service. Put it on {place}.");
                    findings.problem(Reason::InvalidAnnotation, message);
                }
                Some(annotation) => settings.apply(annotation, key, value.trim(), findings),
                None if domain == DOMAIN && [DNS_RECORDS, ISSUE_CERTIFICATE].contains(&name) => {
                    let message = format!(
                        "The annotation {key} does nothing on a Service, which ends no TLS and has only the records \
                         that {DOMAIN}/{HOSTNAME} lists. Remove it, or use an Ingress."
                    );
                    findings.problem(Reason::InvalidAnnotation, message);
                }
                None if strict.iter().any(|name| spelling::is_meant_as(key, name))
                    || metallb::counterpart(key).is_some() => {}
                None if resembles_ours(domain) => {
                    let known = ANNOTATIONS.iter().map(|annotation| annotation.name);
                    findings.problem(Reason::UnknownAnnotation, unknown(key, name, known));
                }
                None => {}
            }
        }
        for annotation in &ANNOTATIONS {
            let Some((key, value)) = metallb::setting(annotations, annotation.name) else { continue };
            if annotations.get(&format!("{DOMAIN}/{}", annotation.name)).is_none_or(|own| own.trim().is_empty()) {
                settings.apply(annotation, key, &value, findings);
            }
        }
        if settings.hash_header.is_some() && settings.algorithm.is_some_and(|chosen| chosen != Algorithm::SourceHash) {
            let message = "The annotation fairlead.dev/hash-header needs the algorithm consistent-hash. \
                           Change or remove fairlead.dev/algorithm.";
            findings.problem(Reason::InvalidAnnotation, message);
        }
        if settings.session_lifetime > 0 && settings.persistence.is_none() {
            let message =
                "The annotation fairlead.dev/session-lifetime needs fairlead.dev/session-persistence. Set that too.";
            findings.problem(Reason::InvalidAnnotation, message);
        }
        findings.notes.extend(foreign::ignored(annotations));
        settings
    }

    fn apply(&mut self, annotation: &Annotation, key: &str, value: &str, findings: &mut Findings) {
        // Templates write an empty value for a setting that was left out.
        if value.is_empty() {
            return;
        }
        if let Err(remedy) = (annotation.read)(self, value) {
            let remedy = if value.starts_with(['"', '\'']) { "remove the quotes from the value" } else { &remedy };
            self.doubt(
                annotation.name,
                format!("The annotation {key} cannot be {}: {remedy}.", quoted(value)),
                findings,
            );
        }
    }

    /// Reports that the setting `name` cannot be read.
    fn doubt(&mut self, name: &str, message: String, findings: &mut Findings) {
        // The defaults of these could move an address or send traffic where it must not go.
        let doubt = match name {
            "address" => &mut self.unreadable.address,
            ADDRESS_POOL => &mut self.unreadable.pool,
            "ip-families" => &mut self.unreadable.families,
            "share-address" => &mut self.unreadable.share_key,
            TRUSTED_PROXIES => &mut self.unreadable.trusted_proxies,
            "node-selector" => &mut self.unreadable_node_selector,
            _ => return findings.problem(Reason::InvalidAnnotation, message),
        };
        *doubt = true;
        findings.blocker(Reason::InvalidAnnotation, message);
    }

    fn read_hostnames(&mut self, value: &str) -> Parsed<()> {
        self.hostnames = Hostnames::parse(value).inspect_err(|_| self.unreadable_hostnames = true)?;
        Ok(())
    }

    fn read_adopt(&mut self, value: &str) -> Parsed<()> {
        self.adopt = Adopt::Unreadable;
        let meanwhile = |remedy| format!("{remedy}. Until then, a new Service with no class gets no address");
        values::switch(value).map(|yes| self.adopt = if yes { Adopt::Yes } else { Adopt::No }).map_err(meanwhile)
    }
}

/// The annotations that the Tenant's policy may pass to the front Service. The largest go if they do not all fit.
///
/// The text of a `node_selector` goes with them, since the hub's copy is the only record of the last good selector.
pub(crate) fn forwarded(
    annotations: &BTreeMap<String, String>,
    node_selector: Option<&String>,
    findings: &mut Findings,
) -> BTreeMap<String, String> {
    let ours = |key: &str| key.split_once('/').is_some_and(|(domain, _)| domain.eq_ignore_ascii_case(DOMAIN));
    let others = annotations.iter().map(|(key, value)| (key.as_str(), value)).filter(|(key, _)| !ours(key));
    let mut by_size: Vec<_> = others.chain(node_selector.map(|text| (NODE_SELECTOR, text))).collect();
    by_size.sort_by_key(|(key, value)| key.len() + value.len());
    let (mut kept, mut dropped, mut bytes) = (BTreeMap::new(), Vec::new(), 0);
    for (key, value) in by_size {
        bytes += key.len() + value.len();
        if bytes <= limits::ANNOTATION_BYTES {
            kept.insert(key.to_owned(), value.clone());
        } else {
            dropped.push(key);
        }
    }
    if !dropped.is_empty() {
        let message = format!(
            "The hub takes {} KiB of annotations, so it does not get {}. Shorten them if it needs them.",
            limits::ANNOTATION_BYTES / 1024,
            dropped.join(", ")
        );
        findings.problem(Reason::AnnotationsTooLarge, message);
    }
    kept
}

/// The name of our annotation that `key` is or stands for, if any.
fn known(key: &str) -> Option<&str> {
    let name = metallb::counterpart(key).or_else(|| key.strip_prefix(DOMAIN)?.strip_prefix('/'))?;
    ANNOTATIONS.iter().any(|annotation| annotation.name == name).then_some(name)
}

/// What [`forwarded`] keeps of the annotations of another kind of object, and why not more.
pub(crate) fn forwarded_annotations(annotations: &BTreeMap<String, String>) -> (BTreeMap<String, String>, Vec<Notice>) {
    let mut findings = Findings::default();
    (forwarded(annotations, None, &mut findings), findings.problems)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_bad_value_says_what_to_write_and_what_happens_meanwhile() {
        for (name, value, advice) in [("access-log", "'true'", "remove the quotes"), ("adopt", "no", "gets no address")]
        {
            let mut findings = Findings::default();
            Settings::read(&[(format!("{DOMAIN}/{name}"), value.into())].into(), &mut findings);
            assert!(findings.problems[0].message.contains(advice), "{:?}", findings.problems);
        }
    }

    fn problems(key: &str) -> Vec<String> {
        let mut findings = Findings::default();
        Settings::read(&BTreeMap::from([(key.to_owned(), "x".to_owned())]), &mut findings);
        findings.problems.into_iter().map(|problem| problem.message).collect()
    }

    #[test]
    fn a_misspelt_key_gets_a_suggestion() {
        for (key, meant) in [
            ("fairlead.dev/proxy-protcol", "proxy-protocol"),
            ("fairlead.dev/ProxyProtocol", "proxy-protocol"),
            ("fairlead.dev/idle_timeout", "idle-timeout"),
            ("fairlead.dev/adpot", "adopt"),
            ("fairlead.dev/shared-address", "share-address"),
            ("fairlead.io/address", "address"),
            ("FairLaed.dev/algorithm", "algorithm"),
        ] {
            assert!(problems(key)[0].ends_with(&format!("Did you mean fairlead.dev/{meant}?")), "{key}");
        }
        assert!(problems("fairlead.dev/colour")[0].contains("there are access-log, "));
        assert!(problems("example.com/address").is_empty());
    }

    #[test]
    fn one_huge_annotation_does_not_crowd_out_the_rest() {
        let huge = "x".repeat(limits::ANNOTATION_BYTES);
        let all = [("a/huge", huge.as_str()), ("b/small", "1"), ("fairlead.dev/adopt", "true")];
        let mut findings = Findings::default();
        let kept = forwarded(&all.map(|(key, value)| (key.into(), value.into())).into(), None, &mut findings);
        assert_eq!(kept.keys().collect::<Vec<_>>(), ["b/small"]);
        assert!(findings.problems[0].message.contains("a/huge"));
    }
}
