//! The RoutePolicy, as its owner writes and reads it. An Ingress's annotations become the same [`Policies`].

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::crd::{column, define};

/// A duration as Gateway API writes it.
const DURATION: &str = "^([0-9]{1,5}(h|m|s|ms)){1,4}$";

/// What a RoutePolicy applies to, and its policies.
#[derive(Clone, Debug, Default, PartialEq, CustomResource, Deserialize, Serialize, JsonSchema)]
#[kube(group = "fairlead.dev", version = "v1alpha1", kind = "RoutePolicy", namespaced, status = "RoutePolicyStatus")]
#[kube(doc = "Sign-in, limits and other policies for a Gateway, a listener, a route or a rule.")]
#[serde(rename_all = "camelCase")]
pub struct RoutePolicySpec {
    /// The objects in this namespace that the policy applies to.
    #[schemars(length(min = 1, max = 16))]
    pub target_refs: Vec<PolicyTarget>,
    /// Whether the guards, rateLimits and maxBodySize hold whatever a more specific policy says. That policy's own
    /// then hold as well.
    pub binding: Option<bool>,
    /// The fields of less specific policies that do not apply here, unless they are binding.
    #[schemars(length(max = 32))]
    pub disable: Option<Vec<PolicyField>>,
    /// The policies.
    #[serde(flatten)]
    pub policies: Policies,
}

/// An object of Gateway API, or a part of one.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct PolicyTarget {
    /// The object's API group. Absent: gateway.networking.k8s.io, which is the only one.
    #[schemars(extend("enum" = ["gateway.networking.k8s.io"]))]
    pub group: Option<String>,
    /// The object's kind.
    #[schemars(extend("enum" = ["Gateway", "ListenerSet", "HTTPRoute", "GRPCRoute", "TLSRoute", "TCPRoute", "UDPRoute"]))]
    pub kind: String,
    /// The object's name.
    #[schemars(length(min = 1, max = 253))]
    pub name: String,
    /// The name of one listener or rule. Absent: all of them.
    #[schemars(length(min = 1, max = 253))]
    pub section_name: Option<String>,
}

/// Declares [`Policies`] and [`PolicyField`] from one list.
macro_rules! policies {
    ($($(#[$attribute:meta])* $variant:ident $field:ident: $type:ty,)+) => {
        /// The policies that a RoutePolicy or an Ingress asks for.
        #[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
        #[serde(rename_all = "camelCase")]
        pub struct Policies {
            $($(#[$attribute])* pub $field: Option<$type>,)+
        }

        #[allow(missing_docs, reason = "comments here would change the schema; each is a field of `Policies`")]
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize, Serialize, JsonSchema)]
        #[serde(rename_all = "camelCase")]
        pub enum PolicyField {
            $($variant,)+
        }

        impl Policies {
            /// The fields that are set.
            pub fn fields(&self) -> impl Iterator<Item = PolicyField> + use<> {
                [$(self.$field.as_ref().map(|_| PolicyField::$variant)),+].into_iter().flatten()
            }
        }
    };
}

policies! {
    /// The client addresses that are admitted. Others get 403.
    SourceRanges source_ranges: AddressPolicy,
    /// Asks for a certificate that the Gateway's `tls.frontend` trusts. Other clients get 400.
    ClientCertificate client_certificate: ClientCertificatePolicy,
    /// Asks for a JSON Web Token. Requests without a valid one get 401.
    Jwt jwt: JwtPolicy,
    /// Asks for a user's name and password. Requests without the right ones get 401.
    BasicAuth basic_auth: BasicAuthPolicy,
    /// Asks an auth server about each request.
    ExternalAuth external_auth: ExternalAuthPolicy,
    /// Rates that a request must be within, all of them. Others get 429. Each Envoy counts by itself.
    #[schemars(length(max = 4))]
    RateLimits rate_limits: Vec<RateLimitPolicy>,
    /// The largest body of a request, such as 10Mi. K, M and G count in 1,024s too. A larger one gets 413. "0": no limit.
    #[schemars(regex(pattern = "^[0-9]{1,15} ?([KMGkmg]i?)?[Bb]?$"))]
    MaxBodySize max_body_size: String,
    /// Time limits. A rule's own `timeouts` come first.
    Timeouts timeouts: TimeoutPolicy,
    /// When to try a request again. A rule's own `retry` comes first.
    Retry retry: RetryPolicy,
    /// Compresses answers for the clients that accept it.
    Compression compression: CompressionPolicy,
    /// Sends Strict-Transport-Security with the answers over HTTPS.
    Hsts hsts: HstsPolicy,
    /// Changes to the headers of requests. For each header, the most specific change applies.
    RequestHeaders request_headers: HeaderPolicy,
    /// Changes to the headers of answers. For each header, the most specific change applies.
    ResponseHeaders response_headers: HeaderPolicy,
    /// Replaces the body of errors with a page from a Service.
    ErrorPages error_pages: ErrorPagePolicy,
    /// Whether www.NAME redirects to each of a route's hostnames, or NAME to a hostname that starts with www.
    WwwRedirect www_redirect: bool,
}

impl PolicyField {
    /// Whether the field keeps clients out, so that its target is closed while it cannot be honoured.
    pub fn is_guard(self) -> bool {
        matches!(self, Self::SourceRanges | Self::ClientCertificate | Self::Jwt | Self::BasicAuth | Self::ExternalAuth)
    }

    /// The field's name in a RoutePolicy.
    pub fn name(self) -> String {
        serde_json::json!(self).as_str().unwrap_or_default().to_owned()
    }
}

/// Lists of networks, such as 192.0.2.0/24. An address stands for itself alone.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
pub struct AddressPolicy {
    /// The networks to admit. Absent: all.
    #[schemars(length(min = 1, max = 1000))]
    pub allow: Option<Vec<String>>,
    /// The networks to refuse, even within `allow`.
    #[schemars(length(max = 1000))]
    pub deny: Option<Vec<String>>,
}

/// What is asked of a client's certificate. The backend gets its subject in the header ssl-client-subject-dn.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ClientCertificatePolicy {
    /// Required (the default), Optional (a client may have none, but no untrusted one) or Unverified (any passes).
    pub mode: Option<CertificateMode>,
    /// A regular expression that the whole subject must match, such as `CN=billing(,.*)?`. Other clients get 403.
    pub subject_pattern: Option<String>,
    /// Whether the backend gets the certificate itself, in the header ssl-client-cert.
    pub forward: Option<bool>,
    /// The URL to which a client is redirected in place of the 400.
    #[serde(rename = "errorURL")]
    pub error_url: Option<String>,
}

#[allow(missing_docs, reason = "comments here would change the schema; the field describes the values")]
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
pub enum CertificateMode {
    Required,
    Optional,
    Unverified,
}

/// Which tokens are accepted, and what the backend learns of them.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct JwtPolicy {
    /// Whose tokens are accepted.
    #[schemars(length(min = 1, max = 8))]
    pub issuers: Vec<JwtIssuer>,
    /// What a token must claim, all of it. Other tokens get 403.
    #[schemars(length(max = 32))]
    pub required_claims: Option<Vec<JwtClaim>>,
    /// The claim to pass to the backend in each of some headers. Those that a client has sent are removed.
    pub claim_headers: Option<BTreeMap<String, String>>,
    /// The header that holds the token alone. Absent: Authorization, after `Bearer`.
    pub header: Option<String>,
    /// A cookie that holds the token if the header is missing.
    pub cookie: Option<String>,
}

/// One issuer of tokens. With neither keySetURL nor keySetRef, its keys are found by OpenID Connect's discovery.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct JwtIssuer {
    /// The value of the claim `iss`.
    pub issuer: String,
    /// The claim `aud` must have one of these values. `*` accepts a token that is meant for anyone.
    #[schemars(length(min = 1, max = 32))]
    pub audiences: Vec<String>,
    /// The URL from which the agent fetches the key set.
    #[serde(rename = "keySetURL")]
    pub key_set_url: Option<String>,
    /// The object that holds the key set, under jwks.json.
    pub key_set_ref: Option<ContentRef>,
    /// The object whose ca.crt is trusted for the fetch. Absent: the public authorities.
    pub ca_certificate_ref: Option<ContentRef>,
}

/// A ConfigMap or a Secret in the policy's namespace.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
pub struct ContentRef {
    /// The object's kind.
    #[schemars(extend("enum" = ["ConfigMap", "Secret"]))]
    pub kind: String,
    /// The object's name.
    pub name: String,
}

/// A condition on a claim.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
pub struct JwtClaim {
    /// The claim's name. If no claim has this name, its dots lead into nested objects.
    pub name: String,
    /// The claim must be one of these values, or a list with one of them. Absent: it must only exist.
    #[schemars(length(min = 1, max = 256))]
    pub values: Option<Vec<String>>,
}

/// The users who may sign in.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct BasicAuthPolicy {
    /// The Secret in this namespace whose key `auth` holds what htpasswd writes.
    pub secret_name: String,
    /// Whether each key of the Secret is a user's name instead, with the hash as its value.
    pub keys_are_users: Option<bool>,
    /// The realm that a browser shows. Absent: Restricted.
    pub realm: Option<String>,
}

/// An auth server. It gets each request's headers, and admits the request with a status from 200 to 299. The URLs and
/// the headers may have variables, such as $host and $escaped_request_uri.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ExternalAuthPolicy {
    /// The URL to ask. Its host is NAME.NAMESPACE.svc, or an outside name that the cluster's admin allows.
    pub url: String,
    /// The method to ask with. Absent: GET.
    pub method: Option<String>,
    /// Further headers to ask with.
    pub headers: Option<BTreeMap<String, String>>,
    /// The headers to copy from the answer to the request. Those that a client has sent are removed.
    #[schemars(length(max = 100))]
    pub identity_headers: Option<Vec<String>>,
    /// The URL to which a client is redirected in place of a 401.
    #[serde(rename = "signInURL")]
    pub sign_in_url: Option<String>,
    /// Whether the auth server's cookies are passed on with an error too.
    pub always_set_cookie: Option<bool>,
    /// The object whose ca.crt is trusted for an https URL. Absent: the public authorities for an outside name, and
    /// any certificate for a Service.
    pub ca_certificate_ref: Option<ContentRef>,
}

/// One rate.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
pub struct RateLimitPolicy {
    /// The requests that are admitted in each period.
    #[schemars(range(min = 1, max = 100_000_000))]
    pub requests: u32,
    /// The period, in whole seconds up to 24h. Absent: 1s.
    #[schemars(regex(pattern = "^([0-9]{1,5}(d|h|m|s)){1,4}$"))]
    pub per: Option<String>,
    /// The most requests that are admitted at once. Absent: as many as `requests`.
    #[schemars(range(min = 1, max = 100_000_000))]
    pub burst: Option<u32>,
    /// What is counted apart: each Client's address (the default), each value of a Header, or each Route.
    pub by: Option<RateLimitKey>,
    /// The header to count by, which implies `by: Header`. Requests without it are counted by their client's address.
    pub header: Option<String>,
    /// The networks whose clients are not counted.
    #[schemars(length(max = 1000))]
    pub exempt: Option<Vec<String>>,
}

#[allow(missing_docs, reason = "comments here would change the schema; the field describes the values")]
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
pub enum RateLimitKey {
    Client,
    Header,
    Route,
}

/// Time limits, such as 1m30s. Each is inherited by itself, and 0s lifts one.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct TimeoutPolicy {
    /// The time for the whole exchange.
    #[schemars(regex(pattern = DURATION))]
    pub request: Option<String>,
    /// The time for each attempt at a backend.
    #[schemars(regex(pattern = DURATION))]
    pub backend_request: Option<String>,
    /// The time for which an exchange may be silent in both directions.
    #[schemars(regex(pattern = DURATION))]
    pub idle: Option<String>,
}

/// When to try a request again.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct RetryPolicy {
    /// The most retries, for failed connections too. Absent: 1.
    #[schemars(range(max = 100))]
    pub attempts: Option<u32>,
    /// The statuses that cause a retry.
    #[schemars(length(max = 256))]
    pub codes: Option<Vec<u32>>,
    /// How long the first retry waits on average.
    #[schemars(regex(pattern = DURATION))]
    pub backoff: Option<String>,
    /// Whether those statuses cause a retry of a POST or PATCH too, which may then run twice.
    pub non_idempotent: Option<bool>,
}

/// What is compressed, and how.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct CompressionPolicy {
    /// Some of br, gzip and zstd, the preferred one first. Absent: br and gzip.
    #[schemars(length(min = 1, max = 3))]
    pub encodings: Option<Vec<String>>,
    /// The media types to compress. Absent: HTML, CSS, JavaScript, JSON, XML, SVG and plain text.
    #[schemars(length(min = 1, max = 100))]
    pub content_types: Option<Vec<String>>,
}

/// The parts of the header Strict-Transport-Security.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct HstsPolicy {
    /// For how many seconds a browser uses only HTTPS. Absent: a year.
    pub max_age_seconds: Option<u32>,
    /// Whether that holds for all names below the host too.
    pub include_subdomains: Option<bool>,
    /// Whether the host may be put on browsers' own lists.
    pub preload: Option<bool>,
}

/// Changes to headers. Values are plain text.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
pub struct HeaderPolicy {
    /// Headers to replace, with their new values.
    pub set: Option<BTreeMap<String, String>>,
    /// Headers to add a value to.
    pub add: Option<BTreeMap<String, String>>,
    /// Headers to remove.
    #[schemars(length(max = 100))]
    pub remove: Option<Vec<String>>,
}

/// Where the pages for errors come from. The Service is asked with the headers X-Code, X-Format and X-Original-URI.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ErrorPagePolicy {
    /// The Service in this namespace that has the pages.
    pub service_name: String,
    /// The Service's port. Absent: its first.
    #[schemars(range(min = 1, max = 65535))]
    pub port: Option<u32>,
    /// The statuses whose answers are replaced, from 300 to 599.
    #[schemars(length(min = 1, max = 300))]
    pub codes: Vec<u32>,
    /// The path to ask for, in which `${status}` stands for the status. Absent: /.
    pub path: Option<String>,
    /// Whether the client gets the page's status in place of the original one.
    pub use_page_status: Option<bool>,
}

/// Whether a RoutePolicy is in force, as Gateway API has policies say it.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
pub struct RoutePolicyStatus {
    /// One entry for each Gateway through which a target is served, and one for each target that is not found.
    #[serde(default)]
    #[schemars(length(max = 16))]
    pub ancestors: Vec<PolicyAncestor>,
}

/// The policy's status under one Gateway.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct PolicyAncestor {
    /// The Gateway, or the target that is not found: its group, kind, namespace and name.
    pub ancestor_ref: BTreeMap<String, String>,
    /// The controller that has written this entry.
    pub controller_name: String,
    /// Accepted: whether all of the policy is in force. ResolvedRefs: whether all that it names can be used.
    #[schemars(schema_with = "crate::schema::conditions")]
    pub conditions: Vec<Condition>,
}

/// The CRD of RoutePolicies.
pub(super) fn definition() -> Value {
    let accepted = |field| format!(r#".status.ancestors[0].conditions[?(@.type=="Accepted")].{field}"#);
    let columns = vec![
        column("Target", "string", ".spec.targetRefs[0].name"),
        column("Accepted", "string", &accepted("status")),
        column("Reason", "string", &accepted("reason")),
    ];
    let mut crd = define::<RoutePolicy>(None, None, columns);
    crd["metadata"]["labels"]["gateway.networking.k8s.io/policy"] = "Inherited".into();
    crd
}
