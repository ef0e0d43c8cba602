//! Tokens, client certificates, and Gateway API's ExternalAuth filter.

use envoy_types::ext_authz::v3::pb::{Authorization, AuthorizationServer, CheckRequest, CheckResponse};
use envoy_types::ext_authz::v3::{CheckRequestExt, CheckResponseExt, OkHttpResponseBuilder};
use serde_json::json;
use tonic::transport::Server;
use tonic::transport::server::TcpIncoming;
use tonic::{Request, Response, Status};

use super::{policy, shop};
use crate::rig::Rig;
use crate::rig::client::field;
use crate::rig::pki::Authority;
use crate::rig::tokens::Signer;

/// A route for `NAME.test` with an ExternalAuth filter.
fn asking(name: &str, filter: &str) -> String {
    let filters = format!("[{{type: ExternalAuth, externalAuth: {{{filter}}}}}]");
    let rules = format!("[{{filters: {filters}, backendRefs: [{{name: web, port: 80}}]}}]");
    let spec = format!("{{parentRefs: [{{name: front}}], hostnames: [{name}.test], rules: {rules}}}");
    format!("---\nkind: HTTPRoute\nmetadata: {{name: {name}}}\nspec: {spec}\n")
}

/// Admits the requests with the header `key: right`, as the user ann.
struct KeyCheck;

#[tonic::async_trait]
impl Authorization for KeyCheck {
    async fn check(&self, request: Request<CheckRequest>) -> Result<Response<CheckResponse>, Status> {
        let is_right = request.get_ref().get_client_headers().unwrap().get("key").is_some_and(|key| key == "right");
        if !is_right {
            return Ok(Response::new(CheckResponse::with_status(Status::permission_denied("no"))));
        }
        let (mut response, mut admitted) = (CheckResponse::with_status(Status::ok("")), OkHttpResponseBuilder::new());
        admitted.add_header("x-user", "ann", None, false);
        response.set_http_response(admitted);
        Ok(Response::new(response))
    }
}

#[tokio::test]
async fn the_external_auth_filter_asks_by_http_or_grpc_and_closes_without_its_server() {
    let rig = Rig::start().await;
    let mut cluster = shop(&rig).await;
    let asked = cluster.backend("auth").await;
    let incoming = TcpIncoming::bind(cluster.service("grpc", 1)[0]).unwrap();
    tokio::spawn(Server::builder().serve_with_incoming(AuthorizationServer::new(KeyCheck), incoming));
    cluster.service("down", 1);
    let http =
        "http: {path: /check, allowedHeaders: [Auth-Status, Auth-Header], allowedResponseHeaders: [X-User, X-Role]}";
    let routes = [
        asking("http", &format!("protocol: HTTP, backendRef: {{name: auth, port: 80}}, {http}")),
        asking("grpc", "protocol: GRPC, backendRef: {name: grpc, port: 80}, grpc: {}"),
        asking("body", "protocol: HTTP, backendRef: {name: auth, port: 80}, http: {}, forwardBody: {maxSize: 10}"),
        asking("down", "protocol: GRPC, backendRef: {name: down, port: 80}, grpc: {}"),
        asking("missing", "protocol: HTTP, backendRef: {name: missing, port: 80}, http: {}"),
    ];
    cluster.apply(&routes.concat()).await;
    let answer = cluster.http("http.test/a?b|auth-header: x-user: ann|x-user: root|x-role: admin|cookie: s=1").await;
    assert_eq!([answer.sent("x-user"), answer.sent("x-role")], ["ann", ""]);
    let head = asked.lock().remove(0);
    assert!(head.starts_with("GET /check/a?b ") && field(&head, "cookie").is_empty(), "{head}");
    assert_eq!(cluster.http("grpc.test/|key: right|x-user: root").await.sent("x-user"), "ann");
    cluster
        .expect(&[("http.test/|auth-status: 401", "401"), ("grpc.test/|key: wrong", "403"), ("down.test/", "503")])
        .await;
    assert!([403, 500, 503].contains(&cluster.http("missing.test/").await.status));
    assert!(cluster.status("HTTPRoute", "missing").to_string().contains("BackendNotFound"));

    let upload = fairlead_http1::request("POST", "body.test", "/", [], "more than ten bytes");
    let mut client = crate::rig::client::Client::plain(cluster.port(80)).await;
    assert_eq!(fairlead_http1::send(&mut client.stream, upload, crate::rig::DEADLINE).await.unwrap().status(), 413);
}

#[tokio::test]
async fn a_token_needs_its_own_issuers_key_an_audience_and_the_claims() {
    let rig = Rig::start().await;
    let mut cluster = shop(&rig).await;
    let (staff, partner) = (Signer::new(), Signer::new());
    cluster.put(json!({"kind": "ConfigMap", "metadata": {"name": "staff"}, "data": {"jwks.json": staff.key_set()}}));
    cluster.secret("partner", &[("jwks.json", &partner.key_set())]);
    let jwt = "jwt: {cookie: token, claimHeaders: {X-User: sub, X-Roles: realm.roles}, \
               requiredClaims: [{name: scope, values: [buy]}], issuers: [\
               {issuer: staff, audiences: [shop], keySetRef: {kind: ConfigMap, name: staff}}, \
               {issuer: partner, audiences: ['*'], keySetRef: {kind: Secret, name: partner}}]}";
    cluster.apply(&policy("p", "HTTPRoute shop", jwt)).await;
    let good = json!({"iss": "staff", "aud": ["shop"], "scope": "read buy", "sub": "a\r\nb: c", "realm": {"roles": ["x", "y"]}});
    for (signer, claim, value, outcome) in [
        (&staff, "exp", json!(4_000_000_000_u32), "web"),
        (&staff, "exp", json!(1_000), "401"),
        (&staff, "nbf", json!(4_000_000_000_u32), "401"),
        (&staff, "aud", json!("till"), "403"),
        (&staff, "scope", json!("read buyer"), "403"),
        (&staff, "iss", json!("partner"), "401"),
        (&staff, "iss", json!("nobody"), "401"),
        (&partner, "iss", json!("staff"), "401"),
        (&partner, "iss", json!("partner"), "web"),
    ] {
        let mut claims = good.clone();
        claims[claim] = value;
        let answer = cluster.http(&format!("shop.test/|authorization: Bearer {}", signer.token(&claims))).await;
        assert_eq!(answer.outcome(), outcome, "{claims}");
    }
    let token = staff.token(&good);
    let answer = cluster.http(&format!("shop.test/|cookie: a=1; token={token}|x-user: root|x_roles: all")).await;
    assert_eq!(["x-user", "x-roles", "x_roles", "b"].map(|name| answer.sent(name)), ["a%0D%0Ab: c", "x,y", "", ""]);
    let unsigned = format!("eyJhbGciOiJub25lIn0.{}.", token.split('.').nth(1).unwrap());
    for credentials in [format!("Bearer {unsigned}"), format!("Bearer {token}|authorization: Bearer {unsigned}")] {
        cluster.expect(&[(&format!("shop.test/|authorization: {credentials}"), "401")]).await;
    }
}

#[tokio::test]
async fn one_rule_asks_for_a_client_certificate_that_the_gateway_trusts() {
    let rig = Rig::start().await;
    let mut cluster = shop(&rig).await;
    let clients = Authority::new();
    cluster.certificate("tls", "shop.test");
    cluster.put(
        json!({"kind": "ConfigMap", "metadata": {"name": "ca"}, "data": {"ca.crt": clients.secret().certificates}}),
    );
    let gateway = "
kind: Gateway
metadata: {name: front}
spec:
  gatewayClassName: fairlead
  tls:
    frontend:
      default:
        validation: {mode: AllowInsecureFallback, caCertificateRefs: [{group: '', kind: ConfigMap, name: ca}]}
  listeners:
    - {name: public, port: 80, protocol: HTTP}
    - {name: secure, port: 443, protocol: HTTPS, tls: {certificateRefs: [{name: tls}]}}
";
    let policies = policy("rule", "HTTPRoute shop admin", "clientCertificate: {subjectPattern: 'CN=till'}");
    cluster.apply(&[gateway, &policies, &policy("all", "Gateway front", "hsts: {maxAgeSeconds: 60}")].concat()).await;
    let (till, cook, stranger) = (clients.issue("till"), clients.issue("cook"), Authority::new().issue("till"));
    for (identity, outcome) in [(Some(&till), "web"), (Some(&cook), "403"), (Some(&stranger), "400"), (None, "400")] {
        let mut client = cluster.connect("shop.test", identity).await.unwrap();
        assert_eq!(client.ask("shop.test/admin").await.unwrap().outcome(), outcome);
    }
    cluster.expect(&[("shop.test/admin", "400")]).await;
    assert_eq!(cluster.https("shop.test/").await.header("strict-transport-security"), "max-age=60");
    assert_eq!(cluster.http("shop.test/").await.header("strict-transport-security"), "");
}
