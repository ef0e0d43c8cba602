//! The five kinds of route, and what the agent keeps of each object.

use std::collections::BTreeMap;

use fairlead_api::tenant_cluster::GATEWAY_API;
use fairlead_proto::Protocol;
use fairlead_runtime::Key;
use gateway_api::experimental::httproutes::HttpRouteParentRefs;
use serde::Deserialize;
use serde_json::Value;

use crate::cache::{Source, Watched};
use crate::engine::{Job, JobContext, Reader, Registry};
use crate::sources::gateway::objects::{Meta, Wire};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(in crate::sources::gateway) enum RouteKind {
    Http,
    Grpc,
    Tls,
    Tcp,
    Udp,
}

impl RouteKind {
    pub const ALL: [Self; 5] = [Self::Http, Self::Grpc, Self::Tls, Self::Tcp, Self::Udp];

    pub const fn source(self) -> Source {
        match self {
            Self::Http => Source::custom(GATEWAY_API, "HTTPRoute", "httproutes", &["v1"]),
            Self::Grpc => Source::custom(GATEWAY_API, "GRPCRoute", "grpcroutes", &["v1"]),
            Self::Tls => Source::custom(GATEWAY_API, "TLSRoute", "tlsroutes", &["v1", "v1alpha3", "v1alpha2"]),
            Self::Tcp => Source::custom(GATEWAY_API, "TCPRoute", "tcproutes", &["v1", "v1alpha2"]),
            Self::Udp => Source::custom(GATEWAY_API, "UDPRoute", "udproutes", &["v1", "v1alpha2"]),
        }
    }

    pub const fn name(self) -> &'static str {
        self.source().kind
    }

    pub(super) fn protocol(self) -> Protocol {
        if self == Self::Udp { Protocol::Udp } else { Protocol::Tcp }
    }

    pub fn carries_requests(self) -> bool {
        matches!(self, Self::Http | Self::Grpc)
    }

    /// Whether a route of this kind takes a whole port, and so is no Route at the hub.
    pub(super) fn takes_port(self) -> bool {
        matches!(self, Self::Tcp | Self::Udp)
    }
}

/// A route of any kind. Its rules and status stay JSON text, which takes a fraction of the memory of their types.
#[derive(PartialEq)]
pub(super) struct Stored {
    pub meta: Meta,
    pub parents: Vec<HttpRouteParentRefs>,
    pub hostnames: Vec<String>,
    pub default_scope: Option<String>,
    /// A field of the spec from another version of the API.
    pub unknown_field: Option<String>,
    rules: Box<str>,
    status: Box<str>,
}

impl Stored {
    pub fn rules(&self) -> Vec<Value> {
        serde_json::from_str(&self.rules).unwrap_or_default()
    }

    pub fn status(&self) -> Value {
        serde_json::from_str(&self.status).unwrap_or_default()
    }
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Spec {
    parent_refs: Vec<HttpRouteParentRefs>,
    hostnames: Vec<String>,
    use_default_gateways: Option<String>,
    rules: Value,
    #[serde(flatten)]
    unknown: BTreeMap<String, Value>,
}

/// A route of the kind at this place in [`RouteKind::ALL`]. Each kind needs a type of its own to be watched.
#[derive(PartialEq)]
struct Route<const KIND: usize>(Stored);

impl<const KIND: usize> Watched for Route<KIND> {
    const SOURCE: Source = RouteKind::ALL[KIND].source();

    type Wire = Wire<Spec>;

    fn of(Wire { metadata, mut spec, status }: Self::Wire) -> Self {
        spec.parent_refs.shrink_to_fit();
        Self(Stored {
            meta: Meta::of(metadata),
            parents: spec.parent_refs,
            hostnames: spec.hostnames,
            default_scope: spec.use_default_gateways,
            unknown_field: spec.unknown.into_keys().next(),
            rules: spec.rules.to_string().into(),
            status: status.to_string().into(),
        })
    }

    /// Only its own job reads a route.
    fn differs_for_readers(&self, _: &Self) -> bool {
        false
    }
}

impl<const KIND: usize> Route<KIND> {
    const JOB: Job = Job::new(RouteKind::ALL[KIND].name(), Self::run);

    fn run(cx: &JobContext, key: &Key) {
        let kind = RouteKind::ALL[KIND];
        match cx.get::<Self>(key) {
            Some(route) => {
                let Some(target) = cx.target::<Self>(key) else { return };
                super::plan(&super::RouteContext { cx, kind, target, revision: &route.revision, route: &route.0 });
            }
            None if cx.unreadable::<Self>(key).is_some() && !kind.takes_port() => {
                cx.out.keep_last(super::id(kind, key))
            }
            None => {}
        }
    }

    fn absent(cx: &Reader) -> Option<&'static str> {
        cx.kind::<Self>().is_none().then_some(Self::SOURCE.kind)
    }
}

pub(in crate::sources::gateway) fn register(registry: &mut Registry) {
    registry.for_each::<Route<0>>(Route::<0>::JOB);
    registry.for_each::<Route<1>>(Route::<1>::JOB);
    registry.for_each::<Route<2>>(Route::<2>::JOB);
    registry.for_each::<Route<3>>(Route::<3>::JOB);
    registry.for_each::<Route<4>>(Route::<4>::JOB);
}

/// The kinds of route whose CRDs are not installed.
pub(in crate::sources::gateway) fn absent_kinds(cx: &Reader) -> Vec<&'static str> {
    let kinds = [Route::<0>::absent, Route::<1>::absent, Route::<2>::absent, Route::<3>::absent, Route::<4>::absent];
    kinds.iter().filter_map(|absent| absent(cx)).collect()
}
