//! The object that the command line names.

use anyhow::Result;
use fairlead_api::tenant_cluster::{DOMAIN, GATEWAY_API, GroupKind};

use crate::cluster::object_name;
use crate::exit::Exit;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Kind {
    Service,
    Ingress,
    Gateway,
    HttpRoute,
    GrpcRoute,
    TlsRoute,
    TcpRoute,
    UdpRoute,
    RoutePolicy,
    Router,
    LoadBalancer,
    Route,
    Export,
    Tenant,
    Proxy,
    AddressPool,
}

/// Each kind with its name, plural, group and short names.
const KINDS: [(Kind, &str, &str, &str, &[&str]); 16] = [
    (Kind::Service, "Service", "services", "", &["svc"]),
    (Kind::Ingress, "Ingress", "ingresses", "networking.k8s.io", &["ing"]),
    (Kind::Gateway, "Gateway", "gateways", GATEWAY_API, &["gtw", "gw"]),
    (Kind::HttpRoute, "HTTPRoute", "httproutes", GATEWAY_API, &[]),
    (Kind::GrpcRoute, "GRPCRoute", "grpcroutes", GATEWAY_API, &[]),
    (Kind::TlsRoute, "TLSRoute", "tlsroutes", GATEWAY_API, &[]),
    (Kind::TcpRoute, "TCPRoute", "tcproutes", GATEWAY_API, &[]),
    (Kind::UdpRoute, "UDPRoute", "udproutes", GATEWAY_API, &[]),
    (Kind::RoutePolicy, "RoutePolicy", "routepolicies", DOMAIN, &[]),
    (Kind::Router, "Router", "routers", DOMAIN, &[]),
    (Kind::LoadBalancer, "LoadBalancer", "loadbalancers", DOMAIN, &["lb"]),
    (Kind::Route, "Route", "routes", DOMAIN, &[]),
    (Kind::Export, "Export", "exports", DOMAIN, &[]),
    (Kind::Tenant, "Tenant", "tenants", DOMAIN, &[]),
    (Kind::Proxy, "Proxy", "proxies", DOMAIN, &[]),
    (Kind::AddressPool, "AddressPool", "addresspools", DOMAIN, &["pool"]),
];

impl Kind {
    pub const ROUTES: [Self; 5] = [Self::HttpRoute, Self::GrpcRoute, Self::TlsRoute, Self::TcpRoute, Self::UdpRoute];

    pub fn all() -> impl Iterator<Item = Self> {
        KINDS.into_iter().map(|(kind, ..)| kind)
    }

    pub fn name(self) -> &'static str {
        KINDS[self as usize].1
    }

    /// The API group and the name of the kind.
    pub fn resource(self) -> GroupKind {
        (KINDS[self as usize].3, self.name())
    }

    /// Whether tenant clusters have this kind.
    pub fn is_a_tenants(self) -> bool {
        self <= Self::Router
    }

    /// Reads what kubectl does: any case, and after a dot a version, a group or the start of one.
    pub fn parse(text: &str) -> Option<Self> {
        let text = text.to_ascii_lowercase();
        let (word, suffix) = text.split_once('.').unwrap_or((&text, ""));
        let (first, rest) = suffix.split_once('.').unwrap_or((suffix, ""));
        let is_version = first.strip_prefix('v').is_some_and(|it| it.starts_with(|c: char| c.is_ascii_digit()));
        let wanted = if is_version { rest } else { suffix };
        let found = KINDS.iter().find(|(_, name, plural, group, short)| {
            (name.eq_ignore_ascii_case(word) || *plural == word || short.contains(&word)) && group.starts_with(wanted)
        });
        found.map(|(kind, ..)| *kind)
    }
}

#[derive(Debug, PartialEq)]
pub struct Target {
    pub kind: Kind,
    pub name: String,
}

impl Target {
    pub fn parse(object: &str, name: Option<&str>) -> Result<Self> {
        let usage = |message: String| Exit::Usage.because(message);
        let (kind, name) = match (object.trim().split_once('/'), name) {
            (Some(both), None) => both,
            (None, Some(name)) => (object.trim(), name.trim()),
            (Some(_), Some(_)) => return Err(usage("explain takes one object, as KIND/NAME or as KIND NAME".into())),
            (None, None) => return Err(usage(format!("{object:?} is not KIND/NAME. Write it like service/web"))),
        };
        let Some(kind) = Kind::parse(kind) else {
            let known: Vec<_> = KINDS.iter().map(|(_, name, ..)| name.to_ascii_lowercase()).collect();
            return Err(usage(format!("cannot explain the kind {kind:?}. Use one of {}", known.join(", "))));
        };
        if name.contains('/') {
            return Err(usage(format!("{name:?} is not a name. Give the namespace with -n")));
        }
        let name = object_name(name).map_err(|cause| usage(format!("{name:?} is not a name: {cause}")))?;
        Ok(Self { kind, name })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_kind_is_read_in_every_form_that_kubectl_takes() {
        for (kind, name, plural, group, short) in KINDS {
            assert_eq!(kind.name(), name);
            let long = [format!("{plural}.{group}"), format!("{name}.v1.{group}"), name.to_uppercase()];
            for form in [name, plural].iter().chain(short).copied().chain(long.iter().map(String::as_str)) {
                let expected = Target { kind, name: "web.v2".into() };
                assert_eq!(Target::parse(&format!("{form}/web.v2"), None).unwrap(), expected);
                assert_eq!(Target::parse(form, Some("web.v2")).unwrap(), expected);
            }
        }
    }

    #[test]
    fn anything_else_is_a_usage_error_with_the_remedy() {
        for (object, name, remedy) in [
            ("web", None, "like service/web"),
            ("svc/", None, "is not a name"),
            ("/web", None, "Use one of service, ingress"),
            ("pod/web", None, "Use one of"),
            ("gateways.networking.istio.io/web", None, "Use one of"),
            ("svc/shop/web", None, "with -n"),
            ("svc/web?watch=1", None, "is not a name"),
            ("svc/a", Some("svc/b"), "one object"),
        ] {
            let error = Target::parse(object, name).unwrap_err();
            assert!(Exit::of(&error) == Exit::Usage && error.to_string().contains(remedy), "{object}: {error}");
        }
    }
}
