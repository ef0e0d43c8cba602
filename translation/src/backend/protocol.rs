//! What a port speaks, and how an upgrade reaches a port that speaks HTTP/2.

use std::collections::BTreeSet;

use fairlead_proto::destination::HttpVersion;
use fairlead_proto::{Destination, DestinationName, limits};
use k8s_openapi::api::core::v1::ServicePort;

/// What a port's `appProtocol` says.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum AppProtocol {
    /// HTTP/1.1, or nothing that Fairlead knows.
    Other,
    Http2,
    Grpc,
    /// HTTP or WebSocket within TLS.
    Tls,
}

impl AppProtocol {
    pub(super) fn of(port: &ServicePort) -> Self {
        match port.app_protocol.as_deref().unwrap_or_default().to_ascii_lowercase().as_str() {
            "kubernetes.io/h2c" | "h2c" | "http2" => Self::Http2,
            "grpc" => Self::Grpc,
            "kubernetes.io/wss" | "wss" | "https" => Self::Tls,
            _ => Self::Other,
        }
    }

    pub(super) fn http_version(self) -> HttpVersion {
        match self {
            Self::Http2 | Self::Grpc => HttpVersion::Http2,
            Self::Other | Self::Tls => HttpVersion::Http1,
        }
    }
}

/// Adds an HTTP/1.1 variant for the upgrades of each destination that is named, as far as a route has room. Few servers
/// take a WebSocket within HTTP/2, and nearly all that speak HTTP/2 speak HTTP/1.1 on the same port.
pub fn with_upgrade_variants(mut destinations: Vec<Destination>, names: &BTreeSet<String>) -> Vec<Destination> {
    let room = limits::DESTINATIONS.saturating_sub(destinations.len());
    let mut variants = Vec::new();
    for destination in destinations.iter_mut().filter(|it| names.contains(&it.name)).take(room) {
        let mut variant = Destination { http_version: HttpVersion::Http1.into(), ..destination.clone() };
        vary(&mut variant, "upgrades");
        destination.upgrades_to.clone_from(&variant.name);
        variants.push(variant);
    }
    destinations.extend(variants);
    destinations
}

/// Changes the name of a destination that now differs, in the way that `word` stands for, from what was resolved.
pub fn vary(destination: &mut Destination, word: &str) {
    let Some(mut name) = DestinationName::parse(&destination.name) else { return };
    name.variant = Some(name.variant.map_or_else(|| word.to_owned(), |earlier| format!("{earlier}-{word}")));
    destination.name = name.to_string();
}
