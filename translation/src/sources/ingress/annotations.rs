//! Reads an Ingress's annotations, which have the names and meanings that ingress-nginx gives them.

use std::collections::BTreeMap;

use fairlead_api::tenant_cluster::{DOMAIN, ON_INGRESS_CLASSES};
use fairlead_proto::upstream::Algorithm;
use fairlead_proto::{Cors, HeaderChanges, PathChange, Reason, Redirect, Rule, validate};

use super::access;
use super::https::Hsts;
use super::objects::Ingress;
use crate::annotations::{Guard, Parsed, guard, values};
use crate::backend::Client;
use crate::notice::{Notice, quoted};

pub(super) const UNAVAILABLE: u32 = 503;

/// The domains under which we honour names. Of two annotations with one name, that of the later domain wins.
const DOMAINS: [&str; 3] = ["ingress.kubernetes.io", "nginx.ingress.kubernetes.io", "fairlead.dev"];

/// What the annotations ask for.
#[derive(Debug, Default)]
pub(super) struct Behaviour {
    /// The rule that each of the Ingress's rules starts from.
    pub template: Rule,
    /// The status that every path answers with, since serving the Ingress would be wrong.
    pub status: Option<u32>,
    /// The clients that may use the Ingress.
    pub guard: Guard,
    /// Whether the Ingress is meant to get only a part of another Ingress's traffic.
    pub canary: bool,
    pub ssl_redirect: Option<bool>,
    pub force_ssl_redirect: bool,
    pub hsts: Hsts,
    pub use_regex: bool,
    pub rewrite_target: Option<String>,
    pub app_root: Option<String>,
    pub http2: bool,
    pub grpc: bool,
    pub backend_tls: bool,
    pub client: Client,
}

impl Behaviour {
    pub fn read(ingress: &Ingress, notices: &mut Vec<Notice>) -> Self {
        let is_guard = |key: &str, value: &str| {
            guard::concerns(key) || guard::needs_an_address(key, value) || access::is_unhonoured_restriction(key, value)
        };
        let mut set: Vec<_> = ingress
            .annotations
            .iter()
            .filter(|(key, value)| !value.trim().is_empty() && !is_guard(key, value))
            .filter_map(|(key, value)| Some((key, key.split_once('/')?, value)))
            .map(|(key, (domain, name), value)| (DOMAINS.iter().position(|d| *d == domain), key, domain, name, value))
            .collect();
        set.sort();
        let ours = set.iter().filter(|(rank, ..)| rank.is_some());
        let related: BTreeMap<_, _> = ours.map(|(_, _, _, name, value)| (*name, value.trim())).collect();

        let mut behaviour = Self { guard: ingress.guard.clone(), ..Self::default() };
        notices.extend_from_slice(&ingress.guard.faults);
        let mut ignored = Vec::new();
        for (rank, key, domain, name, value) in set {
            let (before, status_before) = (behaviour.template.clone(), behaviour.status);
            let outcome = match rank {
                Some(_) => behaviour.apply(name, value.trim(), &related),
                None if key == "kubernetes.io/ingress.allow-http" => {
                    // A mistyped value is read as false, since true needs no annotation.
                    let allow = switch(value.trim());
                    behaviour.force_ssl_redirect |= allow != Ok(true);
                    allow.map(|_| Some(()))
                }
                None if access::is_for_a_controller(domain) => Ok(None),
                None => continue,
            };
            let checked = |done| validate::rule(&behaviour.template).map(|()| done).map_err(|cause| cause.to_string());
            match outcome.and_then(checked) {
                Ok(Some(())) => {}
                Ok(None) => match advice(key, name).filter(|_| domain == DOMAIN) {
                    Some(message) => notices.push(Notice::caution(Reason::IgnoredAnnotations, message)),
                    None => ignored.push(key.as_str()),
                },
                Err(remedy) => {
                    behaviour.template = before;
                    let message = format!("The annotation {key} cannot be {}: {remedy}.", quoted(value));
                    let notice: fn(Reason, String) -> Notice =
                        if behaviour.status == status_before { Notice::caution } else { Notice::warning };
                    notices.push(notice(Reason::InvalidAnnotation, message));
                }
            }
        }
        if !ignored.is_empty() {
            let message = format!("Fairlead ignores these annotations: {}. Remove them.", ignored.join(", "));
            notices.push(Notice::caution(Reason::IgnoredAnnotations, message));
        }
        behaviour
    }

    /// Applies one annotation. `None` if the name is not honoured. `related` has the other annotations' values, by
    /// name.
    fn apply(&mut self, name: &str, value: &str, related: &BTreeMap<&str, &str>) -> Parsed<Option<()>> {
        match name {
            "ssl-redirect" => self.ssl_redirect = Some(switch(value)?),
            // A mistyped value of the next three is read as true, since false needs no annotation.
            "force-ssl-redirect" => {
                self.force_ssl_redirect |= switch(value).inspect_err(|_| self.force_ssl_redirect = true)?;
            }
            "use-regex" => self.use_regex = switch(value).inspect_err(|_| self.use_regex = true)?,
            "canary" => self.canary = switch(value).inspect_err(|_| self.canary = true)?,
            "hsts" => self.hsts.enabled = switch(value)?,
            "hsts-max-age" => self.hsts.max_age_seconds = values::seconds(value).ok_or("use seconds, such as 86400")?,
            "hsts-include-subdomains" => self.hsts.include_subdomains = switch(value)?,
            "hsts-preload" => self.hsts.preload = switch(value)?,
            "rewrite-target" => self.rewrite_target = Some(value.into()),
            "upgrade-protocols" => self.template.upgrades = values::upgrades(value)?,
            "upstream-vhost" => self.template.rewrite_host = value.into(),
            "app-root" if value == "/" => {}
            "app-root" => {
                validate::path(value).map_err(|cause| cause.to_string())?;
                self.app_root = Some(value.into());
            }
            "x-forwarded-prefix" => {
                let set = [(name.to_owned(), value.to_owned())].into();
                self.template.request_headers = Some(HeaderChanges { set, ..Default::default() });
            }
            "backend-protocol" => {
                let known = backend_protocol(value).inspect_err(|_| self.status = Some(UNAVAILABLE));
                (self.http2, self.backend_tls) = known?;
                self.grpc = values::keyword(value).starts_with("grpc");
            }
            "permanent-redirect" | "temporal-redirect" => {
                let usual = if name == "permanent-redirect" { 301 } else { 302 };
                let status = related.get(&*format!("{name}-code")).map_or(Ok(usual), |code| code.parse());
                let status = status.map_err(|_| format!("{name}-code must be a number"))?;
                self.template.redirect = Some(Redirect { status, ..redirect(value)? });
            }
            "enable-cors" => self.template.cors = switch(value)?.then(|| cors(related)).transpose()?,
            "load-balance" => {
                let ewma = values::keyword(value) == "ewma";
                self.client.algorithm =
                    Some(if ewma { Algorithm::LeastConnections } else { values::algorithm(value)? });
            }
            "upstream-hash-by" => {
                self.client.hash_header = hash_header(value)?;
                self.client.algorithm = Some(Algorithm::SourceHash);
            }
            // These are read with the annotation that they belong to.
            "permanent-redirect-code" | "temporal-redirect-code" => {}
            "cors-allow-origin" | "cors-allow-methods" | "cors-allow-headers" => {}
            "cors-expose-headers" | "cors-allow-credentials" | "cors-max-age" => {}
            _ => return Ok(None),
        }
        Ok(Some(()))
    }
}

/// Reads `backend-protocol`: whether the backend speaks HTTP/2, and whether it does so over TLS.
fn backend_protocol(text: &str) -> Parsed<(bool, bool)> {
    match values::keyword(text).as_str() {
        "http" | "autohttp" => Ok((false, false)),
        "https" => Ok((false, true)),
        "grpc" | "h2c" => Ok((true, false)),
        "grpcs" => Ok((true, true)),
        _ => Err("every path answers 503 until it is HTTP, HTTPS, GRPC or GRPCS".into()),
    }
}

fn hash_header(text: &str) -> Parsed<String> {
    match text.strip_prefix("$http_") {
        Some(header) if !header.contains('$') => values::header_name(&header.replace('_', "-")),
        _ if ["$remote_addr", "$binary_remote_addr"].contains(&text) => Ok(String::new()),
        _ => Err("use $remote_addr, or one header, such as $http_x_user_id".into()),
    }
}

fn redirect(url: &str) -> Parsed<Redirect> {
    let remedy = "use a URL such as https://example.com/path, or https://example.com$request_uri";
    let (scheme, rest) = url.split_once("://").ok_or(remedy)?;
    let (authority, path) = rest.split_at(rest.find(['/', '$']).unwrap_or(rest.len()));
    let (hostname, port) = authority.split_once(':').unwrap_or((authority, "0"));
    let change = |value: &str| Some(PathChange { value: value.into(), prefix: false });
    let path = match path {
        "$request_uri" => None,
        "" => change("/"),
        _ if path.contains('$') || hostname.is_empty() => return Err(remedy.into()),
        _ => change(path),
    };
    let (scheme, hostname) = (scheme.to_ascii_lowercase(), hostname.to_ascii_lowercase());
    // The query may hold a secret, so only `$request_uri` passes it to the other site.
    let (port, drop_query) = (port.parse().map_err(|_| remedy)?, path.is_some());
    Ok(Redirect { status: 0, scheme, hostname, port, path, drop_query })
}

fn cors(related: &BTreeMap<&str, &str>) -> Parsed<Cors> {
    const HEADERS: &str = "DNT,Keep-Alive,User-Agent,X-Requested-With,If-Modified-Since,Cache-Control,Content-Type,\
                           Range,Authorization";
    let text = |name: &str, usual: &'static str| related.get(name).copied().unwrap_or(usual);
    let list = |name, usual| values::items(text(name, usual)).map(str::to_owned).collect::<Vec<_>>();
    let origins = list("cors-allow-origin", "*");
    let credentials = switch(text("cors-allow-credentials", "true"));
    let credentials = credentials.map_err(|remedy| format!("for cors-allow-credentials, {remedy}"))?;
    Ok(Cors {
        // A browser sends no credentials to nginx's `*`. Envoy would name the caller instead, and so admit them.
        credentials: credentials && origins.iter().all(|origin| origin != "*"),
        single_label: origins.iter().any(|origin| origin != "*" && origin.contains('*')),
        origins,
        methods: list("cors-allow-methods", "GET,PUT,POST,DELETE,PATCH,OPTIONS")
            .iter()
            .map(|m| m.to_uppercase())
            .collect(),
        headers: list("cors-allow-headers", HEADERS),
        expose_headers: list("cors-expose-headers", ""),
        max_age_seconds: values::seconds(text("cors-max-age", "1728000")).ok_or("cors-max-age must be in seconds")?,
    })
}

/// Reads true or false, which ingress-nginx also spells `1` and `0`.
fn switch(text: &str) -> Parsed<bool> {
    if matches!(text, "0" | "1") { Ok(text == "1") } else { values::switch(text) }
}

/// What to say of an annotation of ours that is on the wrong kind of object or misspelt, and so should not just go.
fn advice(key: &str, name: &str) -> Option<String> {
    if ON_INGRESS_CLASSES.contains(&name) {
        return Some(format!("The annotation {key} does nothing on an Ingress. Put it on the IngressClass."));
    }
    name.contains("upgrade")
        .then(|| format!("The annotation {key} is unknown. Did you mean {DOMAIN}/upgrade-protocols?"))
}
