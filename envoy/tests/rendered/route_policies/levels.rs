//! Which policy holds for a request, and what its status says.

use super::{policy, reason, shop};
use crate::rig::client::{Client, ask};
use crate::rig::cluster::Cluster;
use crate::rig::{Rig, peers};

const FIRST_CLIENT: &str = "sourceRanges: {allow: [127.88.0.1]}";
const BUT_THE_THIRD: &str = "sourceRanges: {deny: [127.88.0.3]}";

/// The outcomes of one request from each of three clients.
async fn by_client(cluster: &Cluster<'_>, request: &str) -> String {
    let mut outcomes = Vec::new();
    for client in 0..3 {
        outcomes.push(cluster.outcome_from(client, request).await);
    }
    outcomes.join(" ")
}

#[tokio::test]
async fn the_most_specific_policy_wins_field_by_field() {
    let rig = Rig::start().await;
    let mut cluster = shop(&rig).await;
    let policies = [
        policy("gateway", "Gateway front", "maxBodySize: 1Ki, responseHeaders: {set: {a: g, b: g, c: g, d: g}}"),
        policy("listener", "Gateway front public", "responseHeaders: {set: {b: l, c: l, d: l}}"),
        policy("route", "HTTPRoute shop", "responseHeaders: {set: {c: r, d: r}}, requestHeaders: {set: {e: '100%'}}"),
        policy("rule", "HTTPRoute shop admin", "maxBodySize: '10', responseHeaders: {remove: [d]}"),
    ];
    cluster.apply(&policies.concat()).await;
    for (port, path, headers) in [(80, "/", "g l r r"), (80, "/admin", "g l r "), (81, "/", "g g r r")] {
        let answer = ask(cluster.port(port), &format!("shop.test{path}")).await;
        assert_eq!(["a", "b", "c", "d"].map(|name| answer.header(name)).join(" "), headers, "{port} {path}");
        assert_eq!(answer.sent("e"), "100%");
    }
    cluster
        .expect(&[("POST shop.test/admin|content-length: 11", "413"), ("POST shop.test/|content-length: 1025", "413")])
        .await;
    for name in ["gateway", "listener", "route", "rule"] {
        assert_eq!(reason(&cluster, name, "Accepted"), "Accepted");
        assert_eq!(cluster.status("RoutePolicy", name)["ancestors"][0]["ancestorRef"]["name"], "front");
    }
}

#[tokio::test]
async fn a_route_lifts_the_guard_of_its_gateway_unless_that_is_binding() {
    let rig = Rig::start().await;
    let mut cluster = shop(&rig).await;
    let own = policy("route", "HTTPRoute shop", "disable: [sourceRanges, maxBodySize]");
    let own = own + &policy("rule", "HTTPRoute shop admin", "sourceRanges: {allow: [127.88.0.2/31]}");
    cluster.apply(&(policy("gateway", "Gateway front", BUT_THE_THIRD) + &own)).await;
    assert_eq!(
        [by_client(&cluster, "shop.test/").await, by_client(&cluster, "shop.test/admin").await],
        ["web web web", "403 web web"]
    );
    assert_eq!(cluster.problems(), [""; 0]);
    cluster
        .apply(&policy("gateway", "Gateway front", &format!("binding: true, maxBodySize: 1Ki, {BUT_THE_THIRD}")))
        .await;
    assert_eq!(
        [by_client(&cluster, "shop.test/").await, by_client(&cluster, "shop.test/admin").await],
        ["web web 403", "403 web 403"]
    );
    assert_eq!(cluster.outcome_from(0, "shop.test/Admin;x").await, "403");
    for field in ["sourceRanges", "maxBodySize"] {
        let overruled = format!("cannot disable {field} where the RoutePolicy shop/gateway holds");
        cluster.assert_told("RoutePolicy route", &overruled);
        assert!(cluster.status("RoutePolicy", "route").to_string().contains(&overruled));
    }
}

#[tokio::test]
async fn a_guard_holds_on_its_own_listener_and_on_open_connections() {
    let rig = Rig::start().await;
    let mut cluster = shop(&rig).await;
    let mut open = Client::plain(cluster.port(80)).await;
    assert_eq!(open.ask("shop.test/").await.unwrap().status, 200);
    cluster.secret("users", &[("auth", "a:{SHA}qZk+NkcGgWq6PiVxeFDCbJzQ2J0=")]);
    cluster.apply(&policy("listener", "Gateway front public", "basicAuth: {secretName: users}")).await;
    assert_eq!(open.ask("shop.test/").await.unwrap().status, 401);
    assert_eq!(open.ask("shop.test/|authorization: Basic YTphYmM=").await.unwrap().status, 200);
    assert_eq!(ask(cluster.port(81), "shop.test/").await.status, 200);
    cluster.remove("RoutePolicy", "listener");
    cluster.serve().await;
    assert_eq!(open.ask("shop.test/").await.unwrap().status, 200);
}

#[tokio::test]
async fn of_two_policies_for_one_target_the_first_wins_and_both_guard() {
    let rig = Rig::start().await;
    let mut cluster = shop(&rig).await;
    let first = policy("a", "HTTPRoute shop", &format!("{BUT_THE_THIRD}, responseHeaders: {{set: {{by: a}}}}"));
    let second = policy("b", "HTTPRoute shop", "sourceRanges: {deny: [127.88.0.2]}, responseHeaders: {set: {by: b}}");
    cluster.apply(&(first + &second)).await;
    assert_eq!(
        [by_client(&cluster, "shop.test/").await, cluster.http("shop.test/").await.header("by")],
        ["web 403 403", "a"]
    );
    assert_eq!(["a", "b"].map(|name| reason(&cluster, name, "Accepted")), ["Accepted", "Conflicted"]);
}

#[tokio::test]
async fn a_guard_that_cannot_be_honoured_closes_its_target_and_another_policy_is_left_out() {
    let rig = Rig::start().await;
    let mut cluster = shop(&rig).await;
    for (target, fields, admin, rest) in [
        ("HTTPRoute shop admin", "basicAuth: {secretName: missing}", "403", "web"),
        ("HTTPRoute shop admin", "sourceRanges: {allow: [the-office]}", "403", "web"),
        ("HTTPRoute shop admin", "externalAuth: {url: 'http://login.example.com/'}", "403", "web"),
        ("HTTPRoute shop admin", "jwt: {issuers: [{issuer: 'not a URL', audiences: [a]}]}", "403", "web"),
        ("HTTPRoute shop admin", "fromANewerRelease: {}", "403", "web"),
        ("HTTPRoute shop admni", FIRST_CLIENT, "403", "403"),
        ("Gateway front pubic", FIRST_CLIENT, "403", "403"),
        ("HTTPRoute shop admin", "errorPages: {serviceName: missing, codes: [404]}", "web", "web"),
        ("HTTPRoute shop admin", "compression: {encodings: [zip]}", "web", "web"),
        ("HTTPRoute other", FIRST_CLIENT, "web", "web"),
    ] {
        cluster.apply(&policy("p", target, fields)).await;
        let outcomes = [cluster.outcome_from(0, "shop.test/admin").await, cluster.outcome_from(0, "shop.test/").await];
        assert_eq!(outcomes, [admin, rest], "{fields}");
        let status = cluster.status("RoutePolicy", "p").to_string();
        assert!(status.contains(r#""status":"False""#), "{fields}: {status}");
    }
    assert_eq!(reason(&cluster, "p", "Accepted"), "TargetNotFound");
}

#[tokio::test]
async fn a_route_is_told_which_rules_a_policy_closes_and_which_policy_is_left_out() {
    let rig = Rig::start().await;
    let mut cluster = shop(&rig).await;
    let missing = "basicAuth: {secretName: missing}";
    let closed = "InvalidPasswordFile: On the RoutePolicy shop/p: Every client is refused";
    let left_out = "Invalid: On the RoutePolicy shop/p: Requests are served without spec.rateLimits, which cannot be \
                    honoured. Correct it: the number of requests";
    for (target, fields, start, part) in [
        ("Gateway front", missing, closed, None),
        ("Gateway front inner", missing, closed, Some("some of this route's listeners.")),
        ("HTTPRoute shop admin", missing, closed, Some(r#"the rule "admin"."#)),
        ("HTTPRoute shop rest", "rateLimits: [{requests: 0}]", left_out, Some(r#"the rule "rest"."#)),
    ] {
        cluster.apply(&policy("p", target, fields)).await;
        let problems = cluster.problems();
        let told = problems.iter().find(|it| it.starts_with(&format!("HTTPRoute shop: {start}")));
        let told = told.unwrap_or_else(|| panic!("{target}: {problems:#?}"));
        assert_eq!(told.split_once("This concerns only ").map(|(_, part)| part), part);
    }
}

#[tokio::test]
async fn an_error_that_is_too_large_to_hold_becomes_a_500() {
    let rig = Rig::start().await;
    let mut cluster = shop(&rig).await;
    cluster.backend("pages").await;
    cluster.apply(&policy("p", "HTTPRoute shop", "errorPages: {serviceName: pages, codes: [404]}")).await;
    for (status, kib, expected) in [(404, 1_000, (404, false)), (404, 1_100, (500, false)), (410, 1_100, (410, true))] {
        let answer = cluster.http(&format!("shop.test/|web-status: {status}|web-kib: {kib}")).await;
        assert_eq!((answer.status, answer.body.len() > kib << 10), expected);
    }
}

#[tokio::test]
async fn a_tcp_route_takes_source_ranges_and_is_closed_by_a_guard_for_requests() {
    let rig = Rig::start().await;
    let mut cluster = Cluster::start(&rig).await;
    peers::greeter("db", cluster.service("db", 1)[0]).await;
    let objects = "
kind: Gateway
metadata: {name: front}
spec: {gatewayClassName: fairlead, listeners: [{name: db, port: 5432, protocol: TCP}]}
---
kind: TCPRoute
metadata: {name: db}
spec: {parentRefs: [{name: front}], rules: [{backendRefs: [{name: db, port: 80}]}]}
";
    cluster.apply(&format!("{objects}{}", policy("p", "TCPRoute db", FIRST_CLIENT))).await;
    let port = cluster.port(5432);
    let connects = async |client| peers::connect(peers::client(client), port).await.is_some();
    assert_eq!([connects(0).await, connects(1).await], [true, false]);
    cluster.apply(&policy("p", "TCPRoute db", "externalAuth: {url: 'http://db.shop.svc/'}")).await;
    assert!(!connects(0).await);
    assert_eq!(reason(&cluster, "p", "Accepted"), "Invalid");
}

#[tokio::test]
async fn a_policy_limits_retries_and_answers() {
    let rig = Rig::start().await;
    let mut cluster = shop(&rig).await;
    cluster.backend("pages").await;
    let rest = "retry: {attempts: 2, codes: [500]}, timeouts: {request: 1s}, wwwRedirect: true, \
                errorPages: {serviceName: pages, codes: [404, 429, 504], path: '/${status}.html'}";
    let admin = "rateLimits: [{requests: 1, per: 1h, burst: 2}]";
    cluster.apply(&(policy("route", "HTTPRoute shop", rest) + &policy("rule", "HTTPRoute shop admin", admin))).await;
    cluster.expect(&[("shop.test/a?fail=2", "web"), ("shop.test/b?fail=3", "500"), ("www.shop.test/", "308")]).await;
    cluster.expect(&[("shop.test/admin", "web"), ("shop.test/admin", "web")]).await;
    for (request, status) in [("shop.test/|web-status: 404", 404), ("shop.test/hang", 504), ("shop.test/admin", 429)] {
        let answer = cluster.http(request).await;
        assert_eq!((answer.status, answer.path()), (status, &*format!("/{status}.html")));
    }
}

#[tokio::test]
async fn a_redirect_to_https_asks_for_no_password_and_lets_no_spelling_past() {
    let rig = Rig::start().await;
    let mut cluster = shop(&rig).await;
    cluster.secret("users", &[("auth", "a:{SHA}qZk+NkcGgWq6PiVxeFDCbJzQ2J0=")]);
    let redirect = "filters: [{type: RequestRedirect, requestRedirect: {scheme: https, statusCode: 301}}]";
    let objects = super::SHOP.replacen("backendRefs: [{name: web, port: 80}]", redirect, 1);
    cluster.apply(&(objects + &policy("p", "HTTPRoute shop admin", "basicAuth: {secretName: users}"))).await;
    cluster.expect(&[("shop.test/admin", "301"), ("shop.test/Admin", "403"), ("shop.test/", "web")]).await;
}

#[tokio::test]
async fn a_gateways_guard_for_the_listener_of_a_set_closes_that_set_too() {
    let rig = Rig::start().await;
    let mut cluster = Cluster::start(&rig).await;
    cluster.backend("web").await;
    let objects = "
kind: Gateway
metadata: {name: front}
spec:
  gatewayClassName: fairlead
  allowedListeners: {namespaces: {from: Same}}
  listeners: [{name: own, port: 81, protocol: HTTP}]
---
kind: ListenerSet
metadata: {name: team}
spec: {parentRef: {name: front}, listeners: [{name: team, port: 80, protocol: HTTP, hostname: shop.test}]}
---
kind: HTTPRoute
metadata: {name: shop}
spec:
  parentRefs: [{kind: ListenerSet, name: team}]
  hostnames: [shop.test]
  rules: [{backendRefs: [{name: web, port: 80}]}]
";
    let own = policy("p", "ListenerSet team team", &format!("{FIRST_CLIENT}, wwwRedirect: true"));
    cluster.apply(&format!("{objects}{own}")).await;
    assert_eq!(by_client(&cluster, "shop.test/").await, "web 403 403");
    assert!(cluster.status("HTTPRoute", "shop").to_string().contains("wwwRedirect has no effect"));
    cluster.apply(&policy("p", "Gateway front team", FIRST_CLIENT)).await;
    assert_eq!(by_client(&cluster, "shop.test/").await, "403 403 403");
}
