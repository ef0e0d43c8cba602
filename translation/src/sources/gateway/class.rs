//! GatewayClasses: creating ours, and saying what it supports.

use std::ops::RangeInclusive;

use fairlead_api::tenant_cluster::{ACCEPTED, GATEWAY_API, GATEWAY_CONTROLLER};
use fairlead_proto::Reason;
use fairlead_runtime::conditions::Verdict;
use fairlead_runtime::{Key, ObjectRef, Write};
use gateway_api::experimental::gatewayclasses::{
    GatewayClass, GatewayClassSpec, GatewayClassStatus, GatewayClassStatusSupportedFeatures as Feature,
};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use serde::Deserialize;
use serde_json::{Value, json};

use super::backend_tls::Policy;
use super::conditions::{Conditions, Observation};
use super::objects::{LISTENER_SET, ListenerSet, Wire};
use super::{conditions, route};
use crate::annotations::Guard;
use crate::cache::{Source, Watched};
use crate::checks::near_miss;
use crate::engine::{Job, JobContext, Reader};
use crate::notice::{Notice, quoted};

pub(super) const JOB: Job = Job::new("gateway-class", report);
pub(super) const CREATE: Job = Job::new("create-gateway-class", create);

/// The releases of Gateway API 1 that are supported.
const MINOR_RELEASES: RangeInclusive<u32> = 2..=7;

/// The features, sorted as the API asks. The upstream conformance suite reads this list to choose its tests.
const FEATURES: [&str; 50] = [
    "BackendTLSPolicy",
    "BackendTLSPolicySANValidation",
    "GRPCRoute",
    "GRPCRouteNamedRouteRule",
    "GRPCRouteRequestHeaderModifier",
    "Gateway",
    "GatewayAddressEmpty",
    "GatewayBackendClientCertificate",
    "GatewayFrontendClientCertificateValidation",
    "GatewayFrontendClientCertificateValidationInsecureFallback",
    "GatewayHTTPListenerIsolation",
    "GatewayHTTPSListenerDetectMisdirectedRequests",
    "GatewayInfrastructure",
    "GatewayPort8080",
    "GatewayRouteHostnameIntersectionPrecedence",
    "GatewayStaticAddresses",
    "HTTPRoute",
    "HTTPRoute303RedirectStatusCode",
    "HTTPRoute307RedirectStatusCode",
    "HTTPRoute308RedirectStatusCode",
    "HTTPRouteBackendProtocolH2C",
    "HTTPRouteBackendProtocolWebSocket",
    "HTTPRouteBackendRequestHeaderModification",
    "HTTPRouteBackendTimeout",
    "HTTPRouteBackendURLRewrite",
    "HTTPRouteCORS",
    "HTTPRouteDestinationPortMatching",
    "HTTPRouteHostRewrite",
    "HTTPRouteMethodMatching",
    "HTTPRouteNamedRouteRule",
    "HTTPRouteParentRefPort",
    "HTTPRoutePathRedirect",
    "HTTPRoutePathRewrite",
    "HTTPRoutePortRedirect",
    "HTTPRouteQueryParamMatching",
    "HTTPRouteRequestMirror",
    "HTTPRouteRequestMultipleMirrors",
    "HTTPRouteRequestPercentageMirror",
    "HTTPRouteRequestTimeout",
    "HTTPRouteResponseHeaderModification",
    "HTTPRouteRetryCodes",
    "HTTPRouteRetryConnectionError",
    "HTTPRouteSchemeRedirect",
    "ListenerSet",
    "ReferenceGrant",
    "TCPRoute",
    "TLSRoute",
    "TLSRouteModeMixed",
    "TLSRouteModeTerminate",
    "UDPRoute",
];

#[derive(PartialEq)]
pub(super) struct Class {
    ours: bool,
    has_parameters: bool,
    guard: Guard,
    generation: Option<i64>,
    conditions: Vec<Condition>,
    features: Value,
}

impl Watched for Class {
    const SOURCE: Source = Source::custom(GATEWAY_API, "GatewayClass", "gatewayclasses", &["v1"]);
    type Wire = Wire<GatewayClassSpec>;

    fn of(wire: Self::Wire) -> Self {
        Self {
            ours: wire.spec.controller_name == GATEWAY_CONTROLLER,
            has_parameters: wire.spec.parameters_ref.is_some(),
            guard: Guard::of_object(&wire.metadata),
            generation: wire.metadata.generation,
            conditions: Vec::deserialize(&wire.status["conditions"]).unwrap_or_default(),
            features: wire.status["supportedFeatures"].clone(),
        }
    }

    fn differs_for_readers(&self, old: &Self) -> bool {
        (self.ours, self.has_parameters, &self.guard) != (old.ours, old.has_parameters, &old.guard)
    }
}

/// Whether the Gateways of a class are ours, and if so whether it is valid.
pub(super) fn claim(cx: &Reader, name: &str) -> Option<Result<(), Notice>> {
    match cx.get::<Class>(&Key::cluster(name)) {
        Some(class) => class.ours.then(|| if class.has_parameters { Err(no_parameters(name)) } else { Ok(()) }),
        // We are about to create it again, and its Gateways must not lose their addresses meanwhile.
        None => (name == cx.options().policy.gateway_class).then_some(Ok(())),
    }
}

/// The guard on a class, which holds for each of its Gateways.
pub(super) fn guard(cx: &Reader, name: &str) -> Guard {
    let class = cx.get::<Class>(&Key::cluster(name));
    class.map(|class| class.guard.clone().on(&format!("GatewayClass {name}"))).unwrap_or_default()
}

/// Tells a Gateway whose class does not exist which of our classes it may have meant.
pub(super) fn suggest(cx: &JobContext, gateway: &ObjectRef, uid: &str, name: &str) {
    if cx.get::<Class>(&Key::cluster(name)).is_none() {
        let ours = cx.list::<Class>("").into_iter().filter(|(_, class)| class.ours);
        near_miss::class(cx, gateway, uid, "GatewayClass", name, ours.map(|(key, _)| &*key.name));
    }
}

fn no_parameters(class: &str) -> Notice {
    let message = format!("Fairlead takes no parameters. Remove parametersRef from the GatewayClass {class}.");
    Notice::warning(Reason::InvalidParameters, message)
}

fn create(cx: &JobContext, key: &Key) {
    if cx.kind::<Class>().is_some() && !cx.exists::<Class>(key) {
        let spec = GatewayClassSpec { controller_name: GATEWAY_CONTROLLER.into(), ..Default::default() };
        cx.out.write(Write::create::<GatewayClass>(key, GatewayClass::new(&key.name, spec)));
    }
}

/// Whether every installed CRD is of a release that the agent knows. Others are served as far as they can be read.
fn supported_version(cx: &Reader) -> Verdict {
    let is_supported = |release: &str| {
        let minor = release.strip_prefix("v1.").and_then(|rest| rest.split('.').next()?.parse().ok());
        minor.is_some_and(|minor| MINOR_RELEASES.contains(&minor))
    };
    let supported =
        format!("Fairlead supports Gateway API v1.{} to v1.{}.", MINOR_RELEASES.start(), MINOR_RELEASES.end());
    let Some((kind, release)) = cx.bundle_versions().iter().find(|(_, release)| !is_supported(release)) else {
        return Verdict::yes(Reason::SupportedVersion, supported);
    };
    let found = if release.is_empty() { "names no release".into() } else { format!("is of {}", quoted(release)) };
    let message = format!(
        "The CRD of {kind} {found}. {supported} Install such CRDs, or upgrade Fairlead. Until then it serves what it can read."
    );
    Verdict::no(Reason::UnsupportedVersion, message)
}

fn report(cx: &JobContext, key: &Key) {
    let Some(class) = cx.get::<Class>(key).filter(|class| class.ours) else { return };
    if let Some(target) = cx.target::<Class>(key) {
        class.guard.faults.iter().for_each(|fault| cx.out.event_once(&target, &class.revision.uid, fault));
    }
    let mut absent = route::absent_kinds(cx);
    absent.extend(cx.kind::<ListenerSet>().is_none().then_some(LISTENER_SET));
    absent.extend(cx.kind::<Policy>().is_none().then_some(Policy::SOURCE.kind));
    let verdict = match (class.has_parameters, absent.is_empty()) {
        (true, _) => no_parameters(&key.name).verdict(),
        (false, true) => Verdict::yes(Reason::Accepted, "Fairlead serves this class."),
        (false, false) => {
            Verdict::yes(Reason::Accepted, format!("Fairlead serves this class. Not installed: {}.", absent.join(", ")))
        }
    };
    let observation = Observation { generation: class.generation, now: cx.now() };
    let mut conditions = Conditions::new(class.conditions.clone(), observation);
    conditions.set(ACCEPTED, verdict);
    conditions.set("SupportedVersion", supported_version(cx));

    let installed = FEATURES.iter().filter(|feature| !absent.iter().any(|kind| feature.starts_with(kind)));
    let features: Vec<_> = installed.map(|name| Feature { name: (*name).into() }).collect();
    // Older CRDs prune the features, so their absence beside our condition is nothing that a write could mend.
    let settled =
        conditions.list == class.conditions && (class.features.is_null() || class.features == json!(features));
    if let Some(target) = cx.target::<Class>(key).filter(|_| !settled) {
        let status =
            json!(GatewayClassStatus { conditions: Some(conditions.list), supported_features: Some(features) });
        cx.out.write(conditions::write(target, &class.revision, status));
    }
}
