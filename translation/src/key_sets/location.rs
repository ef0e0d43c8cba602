//! Decides which URLs may be fetched, and finds their servers in the cache.

use std::net::{IpAddr, SocketAddr};

use fairlead_api::tenant_cluster::{PortRef, allows_external_name};
use fairlead_pki::dial::egress::is_routable;
use fairlead_pki::secret::key_set;
use fairlead_proto::{Protocol, Reason, names};
use fairlead_runtime::Key;
use http::Uri;

use crate::backend::alias;
use crate::cache::Slice;
use crate::engine::{Reader, Request, Server};
use crate::notice::Notice;

const MAX_URL_BYTES: usize = 2_048;
const SHOWN_CHARS: usize = 160;

/// A URL that the agent's settings allow.
pub(super) struct Location {
    pub url: Uri,
    host: Host,
    port: u16,
}

enum Host {
    Service(Key),
    Outside(String),
}

/// Why no request can be sent to a [`Location`].
pub(super) enum Obstacle {
    /// The Service leads to something that may not be fetched.
    Forbidden(Notice),
    /// The Service, its port or its pods are missing at present, as these sentences say.
    Unavailable(String),
}

impl Location {
    /// Judges a URL by its text and the agent's settings. It reads no object.
    pub fn parse(cx: &Reader, text: &str) -> Result<Self, Notice> {
        if text.split('/').nth(2).is_some_and(|authority| authority.contains('@')) {
            let message = "The URL of a key set holds a user name or a password, which is never sent. Remove it.";
            return Err(Notice::warning(Reason::InvalidKeySet, message));
        }
        let malformed = || refusal(text, "is malformed. Write it like https://login.example.com/keys");
        let url = text.trim().parse::<Uri>().ok().filter(|_| text.len() <= MAX_URL_BYTES).ok_or_else(malformed)?;
        let (Some(scheme @ ("http" | "https")), Some(authority)) = (url.scheme_str(), url.authority()) else {
            return Err(malformed());
        };
        let port = match authority.port_u16() {
            Some(port @ 1..) => port,
            _ if authority.as_str() != authority.host() => return Err(malformed()),
            _ if scheme == "https" => 443,
            _ => 80,
        };
        let name = authority.host().trim_matches(['[', ']']).to_ascii_lowercase();
        let address = name.parse::<IpAddr>().ok();
        if address.is_none() && !names::is_dns_subdomain(name.trim_end_matches('.')) {
            return Err(malformed());
        }
        let host = match alias::service_named(cx, &name) {
            Some(key) if alias::is_api_server(&key) => {
                return Err(refusal(text, "leads to the API server. Copy the key set into a Secret or a ConfigMap"));
            }
            Some(key) => Host::Service(key),
            None if address.is_some_and(|address| !is_routable(address)) => {
                return Err(refusal(text, "has a loopback, link-local or metadata address. Name another server"));
            }
            None if scheme != "https" => return Err(needs_https(text)),
            None if allows_external_name(&cx.options().tunnel.external_names, &name) => Host::Outside(name),
            None => {
                let cause = format!(
                    "has a host that the agent may not dial. Ask the cluster's admin to add {name} to \
                     connector.externalNames in the agent's chart. For a Service of this cluster, write \
                     NAME.NAMESPACE.svc"
                );
                return Err(refusal(text, &cause));
            }
        };
        Ok(Self { url, host, port })
    }

    /// The request for this URL as the cluster is now.
    pub fn request(&self, cx: &Reader, authorities: Option<&str>) -> Result<Request, Obstacle> {
        let server = match &self.host {
            Host::Service(key) => self.behind_service(cx, key)?,
            Host::Outside(name) => Server::Outside(name.clone(), self.port),
        };
        let (url, authorities) = (self.url.clone(), authorities.map(Into::into));
        Ok(Request { url, server, authorities, api_server: api_server(cx), max_bytes: key_set::MAX_BYTES })
    }

    /// Finds a Service's endpoints. Its cluster IP is never used, since that would hide which address is reached.
    fn behind_service(&self, cx: &Reader, named: &Key) -> Result<Server, Obstacle> {
        let url = self.url.to_string();
        let found = alias::locate(cx, named, PortRef::Number(self.port.into()), Protocol::Tcp).map_err(|notice| {
            let message = format!("The agent cannot fetch {}. {}", shown(&url), notice.message);
            match notice.reason == Reason::BackendNotFound {
                true => Obstacle::Unavailable(message),
                false => Obstacle::Forbidden(Notice::warning(Reason::InvalidKeySet, message)),
            }
        })?;
        if let Some(name) = found.service.external_name() {
            return match self.url.scheme_str() {
                Some("https") => {
                    Ok(Server::Outside(name.into(), alias::target_number(&found.port).unwrap_or(found.carried.number)))
                }
                _ => Err(Obstacle::Forbidden(needs_https(&url))),
            };
        }
        let port_name = found.port.name.as_deref().unwrap_or_default();
        let mut ready = Vec::new();
        for (_, slice) in cx.by_index::<Slice>(&found.key) {
            let port = slice.ports.iter().find(|port| port.name.as_deref().unwrap_or_default() == port_name);
            let Some(port) = port.and_then(|port| u16::try_from(port.port?).ok()) else { continue };
            let addresses = slice.endpoints.iter().filter(|it| it.ready).filter_map(|it| it.address.parse().ok());
            ready.extend(addresses.map(|address| SocketAddr::new(address, port)));
        }
        if ready.is_empty() {
            return Err(Obstacle::Unavailable(format!(
                "The agent cannot fetch {}: the Service {} has no ready endpoint. Check its pods and its selector.",
                shown(&url),
                found.key
            )));
        }
        ready.sort_unstable();
        Ok(Server::Endpoints(ready))
    }
}

/// The cluster IPs of the API server's Service, and each of its endpoints with its port.
fn api_server(cx: &Reader) -> Vec<(IpAddr, Option<u16>)> {
    let key = Key::new("default", "kubernetes");
    let spec = cx.service(&key).map(|service| &service.spec);
    let cluster_ips = spec.into_iter().flat_map(|spec| spec.cluster_ip.iter().chain(spec.cluster_ips.iter().flatten()));
    let mut all: Vec<_> = cluster_ips.filter_map(|ip| Some((ip.parse().ok()?, None))).collect();
    for (_, slice) in cx.by_index::<Slice>(&key) {
        for port in slice.ports.iter().map(|port| u16::try_from(port.port?).ok()) {
            all.extend(slice.endpoints.iter().filter_map(|endpoint| Some((endpoint.address.parse().ok()?, port))));
        }
    }
    all
}

fn needs_https(url: &str) -> Notice {
    refusal(url, "leads out of the cluster without TLS. Use https, or NAME.NAMESPACE.svc for a Service with pods")
}

fn refusal(url: &str, cause_and_remedy: &str) -> Notice {
    Notice::warning(Reason::InvalidKeySet, format!("The URL {} {cause_and_remedy}.", shown(url)))
}

/// A URL in quotes for a message. Providers' URLs often differ only after a long ID, so more is shown than of a name.
pub(super) fn shown(url: &str) -> String {
    format!("{:?}", url.chars().take(SHOWN_CHARS).collect::<String>())
}
