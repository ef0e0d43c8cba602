//! Turns an Ingress's backends into destinations.

use std::collections::{BTreeMap, BTreeSet};

use fairlead_api::tenant_cluster::PortRef;
use fairlead_proto::destination::HttpVersion;
use fairlead_proto::{BackendTls, Destination, Protocol, Reason, SecretKind, WeightedDestination, names};
use fairlead_runtime::Key;
use k8s_openapi::api::networking::v1::IngressBackend;

use super::annotations::BackendSettings;
use crate::backend;
use crate::backend::{AppProtocol, Resolved, Traffic};
use crate::cache::ContentKind;
use crate::engine::JobContext;
use crate::notice::Notice;
use crate::tls;

/// The destinations of one Ingress.
#[derive(Default)]
pub(super) struct Destinations {
    by_name: BTreeMap<String, Destination>,
    /// The names of the destinations that speak HTTP/2 and may get upgrades.
    upgradable: BTreeSet<String>,
}

/// One backend that requests can be sent to.
pub(super) struct Found {
    pub destination: Destination,
    pub weighted: WeightedDestination,
    /// Whether it is known that the backend has no ready pod.
    pub has_no_pods: bool,
    pub notices: Vec<Notice>,
    is_upgradable: bool,
}

impl Destinations {
    pub fn add(&mut self, destination: Destination) {
        self.by_name.insert(destination.name.clone(), destination);
    }

    /// Adds a backend's destination, and returns what sends to it.
    pub fn send_to(&mut self, found: Found) -> WeightedDestination {
        self.upgradable.extend(found.is_upgradable.then(|| found.destination.name.clone()));
        self.add(found.destination);
        found.weighted
    }

    /// The destinations with these names, each once.
    pub fn named<'n>(mut self, names: impl Iterator<Item = &'n String>) -> Vec<Destination> {
        let named = names.collect::<BTreeSet<_>>().into_iter().filter_map(|name| self.by_name.remove(name));
        backend::with_upgrade_variants(named.collect(), &self.upgradable)
    }
}

/// The Service and the port that a backend of the Ingress `ingress` names.
pub(super) fn service_of<'b>(ingress: &Key, backend: &'b IngressBackend) -> Result<(Key, PortRef<'b>), Notice> {
    let resource = || Notice::warning(Reason::BackendNotFound, "A backend is a resource. Name a Service instead.");
    let service = backend.service.as_ref().ok_or_else(resource)?;
    let port = match service.port.as_ref().map(|port| (port.name.as_deref(), port.number)).unwrap_or_default() {
        (Some(name), _) if !name.is_empty() => PortRef::Name(name),
        (_, number) => PortRef::Number(number.unwrap_or_default().unsigned_abs()),
    };
    Ok((ingress.sibling(&*service.name), port))
}

pub(super) fn resolve(
    cx: &JobContext,
    (service, port): (Key, PortRef),
    settings: &BackendSettings,
    traffic: Traffic,
) -> Result<Found, Notice> {
    let resolved = backend::resolve(cx, &service, port, Protocol::Tcp, &settings.client, traffic)?;
    let Resolved { mut destination, service: last, port, notices, outage, protocol, persistence, .. } = resolved;
    if settings.http2 && destination.http_version() != HttpVersion::Http2 {
        destination.set_http_version(HttpVersion::Http2);
        backend::vary(&mut destination, "h2");
    }
    if let Some(tls) = backend_tls(cx, &service, settings)? {
        let is_bare = tls == BackendTls { unverified: true, ..Default::default() };
        backend::vary(&mut destination, if is_bare { "unverified" } else { "tls" });
        destination.tls = Some(tls);
    }
    if traffic == Traffic::Streams {
        backend::vary(&mut destination, "passthrough");
    }
    Ok(Found {
        weighted: WeightedDestination {
            weight: 1,
            destination: destination.name.clone(),
            persistence,
            ..Default::default()
        },
        has_no_pods: backend::has_no_pods(cx, &last, port, &destination.backends),
        notices: notices.into_iter().chain(outage).collect(),
        is_upgradable: destination.http_version() == HttpVersion::Http2
            && !settings.grpc
            && protocol != AppProtocol::Grpc,
        destination,
    })
}

/// The TLS to open to `service`, and sends the Secrets for it.
fn backend_tls(cx: &JobContext, service: &Key, settings: &BackendSettings) -> Result<Option<BackendTls>, Notice> {
    let Some(asked) = &settings.tls else { return Ok(None) };
    let unusable = |cause: tls::Unusable| Notice::warning(Reason::InvalidCertificate, cause.to_string());
    let send =
        |secret, kind| tls::read(cx, ContentKind::Secret, secret, kind).map(|it| tls::send(cx, it)).map_err(unusable);
    let name = asked.name.clone().unwrap_or_else(|| format!("{}.{}.svc", service.name, service.namespace));
    let mut tls = BackendTls {
        server_name: if asked.verifies || asked.sends_name && names::is_dns_subdomain(&name) {
            name
        } else {
            String::new()
        },
        unverified: !asked.verifies,
        ..BackendTls::default()
    };
    if let Some(secret) = &asked.secret {
        let has = |key| cx.content(ContentKind::Secret, secret).is_some_and(|content| content.text(key).is_some());
        if asked.verifies {
            tls.authorities = send(secret, SecretKind::Authorities)?;
        }
        if has("tls.key") || !has("ca.crt") {
            tls.client_certificate = send(secret, SecretKind::Certificate)?;
        }
    }
    Ok(Some(tls))
}
