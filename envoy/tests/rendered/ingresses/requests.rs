//! The annotations that route, redirect or change requests and their answers.

use serde_json::json;

use super::{ingress, site, with_tls};
use crate::rig::Rig;
use crate::rig::client::Client;
use crate::rig::cluster::Cluster;

#[tokio::test]
async fn requests_are_redirected() {
    let rig = Rig::start().await;
    let mut cluster = Cluster::start(&rig).await;
    cluster.backend("web").await;
    cluster.certificate("tls", "secure.test plain.test www.secure.test");
    cluster.put(site("root", &["app-root: /app"]));
    cluster.put(site("gone", &["permanent-redirect: https://new.test/start"]));
    cluster.put(site("moved", &["permanent-redirect: https://new.test$request_uri", "permanent-redirect-code: 308"]));
    cluster.put(site("away", &["temporal-redirect: https://new.test/"]));
    cluster.put(site("off", &["temporal-redirect: https://new.test/", "temporal-redirect-code: 307"]));
    cluster.put(site("bare", &["from-to-www-redirect: true"]));
    cluster.put(site("www.long", &["from-to-www-redirect: true"]));
    cluster.put(with_tls(site("secure", &["from-to-www-redirect: true"])));
    cluster.put(with_tls(site("plain", &["ssl-redirect: false"])));
    cluster.put(ingress("forced", "plain.test/pay", "web", &["force-ssl-redirect: true"]));
    cluster.serve().await;
    for (request, status, location) in [
        ("root.test/", 302, "http://root.test/app"),
        ("root.test/app", 200, ""),
        ("gone.test/a?secret", 301, "https://new.test/start"),
        ("moved.test/a?b", 308, "https://new.test/a?b"),
        ("away.test/a", 302, "https://new.test/"),
        ("off.test/a", 307, "https://new.test/"),
        ("www.bare.test/a?b", 308, "http://bare.test/a?b"),
        ("long.test/a", 308, "http://www.long.test/a"),
        ("secure.test/a", 308, "https://secure.test/a"),
        ("plain.test/a", 200, ""),
        ("plain.test/pay", 308, "https://plain.test/pay"),
    ] {
        let answer = cluster.http(request).await;
        assert_eq!((answer.status, &*answer.header("location")), (status, location), "{request}");
    }
    assert_eq!(cluster.https("www.secure.test/a").await.header("location"), "https://secure.test/a");
}

#[tokio::test]
async fn requests_are_routed_and_rewritten() {
    let rig = Rig::start().await;
    let mut cluster = Cluster::start(&rig).await;
    cluster.backend("web").await;
    cluster.backend("api").await;
    cluster.put(site("shop", &["server-alias: store.test, *.market.test"]));
    let rewrites = ["rewrite-target: /$2", "x-forwarded-prefix: /api", "upstream-vhost: api.internal"];
    cluster.put(ingress("api", "shop.test/api(/|$)(.*)", "api", &rewrites));
    cluster.put(ingress("items", "shop.test/items/[0-9]+$", "api", &["use-regex: true"]));
    cluster.put(site("chat", &["upgrade-protocols: irc"]));
    cluster.serve().await;
    cluster.expect(&[("shop.test/items/12", "api"), ("shop.test/items/new", "web"), ("other.test/", "404")]).await;
    cluster.expect(&[("store.test/", "web"), ("a.market.test/", "web"), ("store.test/api", "api")]).await;
    let answer = cluster.http("shop.test/api/cart?a=1").await;
    assert_eq!((answer.path(), &*answer.sent("host")), ("/cart?a=1", "api.internal"));
    assert_eq!(answer.sent("x-forwarded-prefix"), "/api");

    let mut client = Client::plain(cluster.port(80)).await;
    assert_eq!(client.ask("chat.test/|connection: upgrade|upgrade: irc").await.unwrap().status, 101);
    assert!(client.echoes().await);
    assert_ne!(cluster.http("shop.test/|connection: upgrade|upgrade: irc").await.status, 101);
}

#[tokio::test]
async fn browsers_get_the_cors_headers() {
    let rig = Rig::start().await;
    let mut cluster = Cluster::start(&rig).await;
    let seen = cluster.backend("web").await;
    let annotations = [
        "enable-cors: true",
        "cors-allow-origin: https://*.shop.test",
        "cors-allow-methods: get, put",
        "cors-allow-headers: X-Cart",
        "cors-expose-headers: X-Total",
        "cors-max-age: 600",
    ];
    cluster.put(site("api", &annotations));
    cluster.put(site(
        "open",
        &["enable-cors: true", "cors-allow-origin: https://a.test", "cors-allow-credentials: false"],
    ));
    cluster.serve().await;
    let answer = cluster.http("OPTIONS api.test/|origin: https://a.shop.test|access-control-request-method: PUT").await;
    let names = ["allow-origin", "allow-methods", "allow-headers", "allow-credentials", "max-age"];
    let values = names.map(|name| answer.header(&format!("access-control-{name}")).to_lowercase().replace(' ', ""));
    assert_eq!(values, ["https://a.shop.test", "get,put", "x-cart", "true", "600"]);
    assert!(seen.lock().is_empty());
    let answer = cluster.http("api.test/|origin: https://a.shop.test").await;
    assert_eq!(answer.header("access-control-expose-headers"), "X-Total");
    assert_eq!(cluster.http("api.test/|origin: https://shop.example").await.header("access-control-allow-origin"), "");
    let answer = cluster.http("open.test/|origin: https://a.test").await;
    let values = ["origin", "credentials"].map(|name| answer.header(&format!("access-control-allow-{name}")));
    assert_eq!(values, ["https://a.test", ""]);
}

#[tokio::test]
async fn the_headers_of_answers_are_changed() {
    let rig = Rig::start().await;
    let mut cluster = Cluster::start(&rig).await;
    cluster.backend("web").await;
    cluster.certificate("tls", "long.test none.test");
    let data = json!({"X-Frame-Options": "DENY", "X-Text": "100% %REQ(host)%"});
    cluster.put(json!({"kind": "ConfigMap", "metadata": {"name": "headers"}, "data": data}));
    cluster.put(site("custom", &["custom-headers: shop/headers"]));
    cluster.put(site("cookies", &["proxy-cookie-domain: web.internal $host", "proxy-cookie-path: /app/ /"]));
    cluster.put(site("links", &["proxy-redirect-from: http://web.internal/", "proxy-redirect-to: https://$host/"]));
    cluster.put(with_tls(site("long", &["hsts-max-age: 60", "hsts-include-subdomains: false", "hsts-preload: true"])));
    cluster.put(with_tls(site("none", &["hsts: false"])));
    cluster.serve().await;
    let answer = cluster.http("custom.test/").await;
    assert_eq!([answer.header("x-frame-options"), answer.header("x-text")], ["DENY", "100% %REQ(host)%"]);
    let answer = cluster.http("cookies.test/|web-header: set-cookie: a=1; Domain=.web.internal; Path=/app/cart").await;
    assert_eq!(answer.header("set-cookie"), "a=1; Domain=cookies.test; Path=/cart");
    for (sent, seen) in
        [("http://web.internal/a?b", "https://links.test/a?b"), ("http://else.test/", "http://else.test/")]
    {
        let answer = cluster.http(&format!("links.test/|web-status: 302|web-header: location: {sent}")).await;
        assert_eq!(answer.header("location"), seen);
    }
    assert_eq!(cluster.https("long.test/").await.header("strict-transport-security"), "max-age=60; preload");
    assert_eq!(cluster.https("none.test/").await.header("strict-transport-security"), "");
}

#[tokio::test]
async fn text_is_compressed_for_the_clients_that_accept_it() {
    let rig = Rig::start().await;
    let mut cluster = Cluster::start(&rig).await;
    cluster.backend("web").await;
    cluster.put(site("usual", &["compression: true"]));
    cluster.put(site("listed", &["compression: zstd"]));
    cluster.put(site("plain", &[]));
    cluster.serve().await;
    for (host, accepted, kind, encoding) in [
        ("usual", "gzip, deflate, br, zstd", "text/html; charset=utf-8", "br"),
        ("usual", "gzip", "application/json", "gzip"),
        ("usual", "identity", "text/html", ""),
        ("usual", "gzip", "image/png", ""),
        ("usual", "gzip", "text/event-stream", ""),
        ("listed", "gzip, zstd", "text/html", "zstd"),
        ("plain", "gzip", "text/html", ""),
    ] {
        let padding = "x".repeat(4_000);
        let request = format!("{host}.test/|accept-encoding: {accepted}|web-header: content-type: {kind}|x: {padding}");
        let answer = cluster.http(&request).await;
        assert_eq!(answer.header("content-encoding"), encoding, "{host} {accepted} {kind}");
        assert_eq!(answer.body.len() < padding.len(), !encoding.is_empty());
    }
}

#[tokio::test]
async fn only_the_listed_networks_are_admitted() {
    let rig = Rig::start().await;
    let mut cluster = Cluster::start(&rig).await;
    cluster.backend("web").await;
    cluster.put(site("allow", &["allowlist-source-range: 127.88.0.1"]));
    cluster.put(site("white", &["whitelist-source-range: 127.88.0.1"]));
    cluster.put(site("deny", &["denylist-source-range: 127.88.0.2"]));
    cluster.serve().await;
    for request in ["allow.test/", "white.test/", "deny.test/"] {
        assert_eq!([cluster.outcome_from(0, request).await, cluster.outcome_from(1, request).await], ["web", "403"]);
    }
}
