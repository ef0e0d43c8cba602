//! The annotations that choose a backend or a pod: canaries, sessions, mirrors and error pages.

use std::collections::BTreeSet;

use super::{ingress, site};
use crate::rig::client::field;
use crate::rig::cluster::Cluster;
use crate::rig::{Rig, backend, eventually};

/// Gives the Service `web` three pods, named 0, 1 and 2.
async fn pods(cluster: &mut Cluster<'_>) {
    for (name, address) in cluster.service("web", 3).into_iter().enumerate() {
        backend::http1(&name.to_string(), address, None).await;
    }
}

async fn outcomes(cluster: &Cluster<'_>, request: &str, count: usize) -> Vec<String> {
    let mut all = Vec::new();
    for _ in 0..count {
        all.push(cluster.http(request).await.outcome());
    }
    all
}

#[tokio::test]
async fn a_canary_takes_requests_by_header_then_by_cookie_then_by_weight() {
    let rig = Rig::start().await;
    let mut cluster = Cluster::start(&rig).await;
    cluster.backend("web").await;
    cluster.backend("new").await;
    let canaries: [(&str, &[&str]); 5] = [
        ("all", &["canary-by-header: X-Try", "canary-by-cookie: try", "canary-weight: 100"]),
        ("none", &["canary-by-header: X-Try", "canary-by-cookie: try"]),
        ("value", &["canary-by-header: X-Try", "canary-by-header-value: beta"]),
        ("pattern", &["canary-by-header: X-Try", "canary-by-header-pattern: ^v[0-9]"]),
        ("half", &["canary-weight: 1", "canary-weight-total: 2"]),
    ];
    for (name, annotations) in canaries {
        cluster.put(site(name, &[]));
        let annotations = [&["canary: true"], annotations].concat();
        cluster.put(ingress(&format!("{name}-canary"), &format!("{name}.test/"), "new", &annotations));
    }
    cluster.serve().await;
    let expected = [
        ("all.test/", "new"),
        ("all.test/|cookie: a=1; try=never", "web"),
        ("all.test/|x-try: never|cookie: try=always", "web"),
        ("none.test/", "web"),
        ("none.test/|x-try: always", "new"),
        ("none.test/|x-try: perhaps|cookie: try=always; b=2", "new"),
        ("none.test/|cookie: retry=always", "web"),
        ("value.test/|x-try: beta", "new"),
        ("value.test/|x-try: always", "web"),
        ("pattern.test/|x-try: v2.1", "new"),
        ("pattern.test/|x-try: dev2", "web"),
    ];
    cluster.expect(&expected).await;
    // Chance leaves these bounds once in a hundred million runs. One in a hundred would hardly ever reach them.
    let taken = outcomes(&cluster, "half.test/", 60).await.iter().filter(|it| *it == "new").count();
    assert!((8..=52).contains(&taken), "{taken}");
}

#[tokio::test]
async fn a_canary_has_the_guards_of_its_main_ingress_and_needs_one() {
    let rig = Rig::start().await;
    let mut cluster = Cluster::start(&rig).await;
    cluster.backend("web").await;
    cluster.backend("new").await;
    cluster.service("empty", 0);
    let all = ["canary: true", "canary-weight: 100"];
    cluster.put(site("office", &["allowlist-source-range: 127.88.0.1"]));
    cluster.put(ingress("office-canary", "office.test/", "new", &all));
    cluster.put(site("shop", &[]));
    cluster.put(ingress("shop-canary", "shop.test/", "empty", &all));
    cluster.put(site("open", &[]));
    cluster.put(ingress(
        "stricter",
        "open.test/",
        "new",
        &[all[0], all[1], "server-snippet: location /a { deny all; }"],
    ));
    cluster.put(ingress("alone", "alone.test/", "new", &all));
    cluster.apply("").await;
    assert_eq!(
        [cluster.outcome_from(0, "office.test/").await, cluster.outcome_from(1, "office.test/").await],
        ["new", "403"]
    );
    cluster.expect(&[("shop.test/", "web"), ("open.test/a", "web"), ("alone.test/", "404")]).await;
    cluster.assert_told("Ingress alone", "CanaryWithoutMain");
}

#[tokio::test]
async fn a_cookie_keeps_a_client_on_its_pod() {
    let rig = Rig::start().await;
    let mut cluster = Cluster::start(&rig).await;
    pods(&mut cluster).await;
    cluster.put(ingress("usual", "usual.test/app", "web", &["affinity: cookie", "load-balance: round_robin"]));
    cluster.put(site("old", &["affinity: cookie", "session-cookie-expires: 120"]));
    let attributes = [
        "affinity: cookie",
        "session-cookie-name: route",
        "session-cookie-path: /cart",
        "session-cookie-domain: .own.test",
        "session-cookie-samesite: strict",
        "session-cookie-secure: true",
        "session-cookie-max-age: 60",
    ];
    cluster.put(site("own", &attributes));
    cluster.serve().await;
    for (request, name, attributes) in [
        ("usual.test/app", "INGRESSCOOKIE=", &["HttpOnly", "Path=/app"][..]),
        ("old.test/", "INGRESSCOOKIE=", &["HttpOnly", "Max-Age=120", "Path=/"]),
        (
            "own.test/",
            "route=",
            &["Domain=.own.test", "HttpOnly", "Max-Age=60", "Path=/cart", "SameSite=Strict", "Secure"],
        ),
    ] {
        let first = cluster.http(request).await;
        let cookie = first.header("set-cookie");
        let (pair, rest) = cookie.split_once("; ").unwrap();
        assert!(pair.starts_with(name), "{cookie}");
        assert_eq!(BTreeSet::from_iter(rest.split("; ")), attributes.iter().copied().collect());
        assert_eq!(outcomes(&cluster, &format!("{request}|cookie: {pair}"), 8).await, vec![first.outcome(); 8]);
    }
}

#[tokio::test]
async fn pods_take_turns_or_are_chosen_by_a_hash() {
    let rig = Rig::start().await;
    let mut cluster = Cluster::start(&rig).await;
    pods(&mut cluster).await;
    cluster.put(site("turns", &["load-balance: round_robin"]));
    cluster.put(site("hash", &["upstream-hash-by: $http_x_user"]));
    cluster.put(site("client", &["upstream-hash-by: $remote_addr"]));
    cluster.serve().await;
    let turns = outcomes(&cluster, "turns.test/", 12).await;
    assert!(turns.windows(3).all(|three| BTreeSet::from_iter(three).len() == 3), "{turns:?}");
    let mut chosen = BTreeSet::new();
    for user in 0..20 {
        let pods = BTreeSet::from_iter(outcomes(&cluster, &format!("hash.test/|x-user: {user}"), 3).await);
        assert_eq!(pods.len(), 1);
        chosen.extend(pods);
    }
    assert!(chosen.len() > 1);
    chosen.clear();
    for client in 0..20 {
        let pod = cluster.outcome_from(client, "client.test/").await;
        for _ in 0..3 {
            assert_eq!(cluster.outcome_from(client, "client.test/").await, pod);
        }
        chosen.insert(pod);
    }
    assert!(chosen.len() > 1);
}

#[tokio::test]
async fn a_mirror_gets_a_copy_of_each_request() {
    let rig = Rig::start().await;
    let mut cluster = Cluster::start(&rig).await;
    cluster.backend("web").await;
    let copies = cluster.backend("test").await;
    cluster.put(site("usual", &["mirror-target: http://test.shop.svc$request_uri"]));
    cluster.put(site("own", &["mirror-target: http://test.shop.svc/$request_uri", "mirror-host: copy.test"]));
    cluster.serve().await;
    for (request, host) in [("usual.test/a?b|test-status: 500", "test.shop.svc"), ("own.test/a?b", "copy.test")] {
        cluster.expect(&[(request, "web")]).await;
        eventually("the copy has arrived", async || !copies.lock().is_empty()).await;
        let head = copies.lock().remove(0);
        assert!(head.starts_with("GET /a?b ") && field(&head, "host") == host, "{head}");
    }
}

#[tokio::test]
async fn a_default_backend_has_the_error_pages_and_stands_in_for_missing_pods() {
    let rig = Rig::start().await;
    let mut cluster = Cluster::start(&rig).await;
    cluster.backend("web").await;
    cluster.backend("pages").await;
    cluster.service("empty", 0);
    let pages = ["default-backend: pages", "custom-http-errors: 404, 503"];
    cluster.put(site("shop", &pages));
    cluster.put(site("off", &[&pages[..], &["disable-proxy-intercept-errors: true"]].concat()));
    cluster.put(site("bare", &["custom-http-errors: 404"]));
    cluster.put(ingress("idle", "idle.test/", "empty", &["default-backend: pages"]));
    cluster.apply("").await;
    let page = cluster.http("shop.test/a?%3Cb%3E|accept: text/html|web-status: 404").await;
    let names = ["x-code", "x-format", "x-original-uri", "x-namespace", "x-ingress-name", "x-service-name"];
    assert_eq!(names.map(|name| page.sent(name)), ["404", "text/html", "/a?%3Cb%3E", "shop", "shop", "web"]);
    for request in ["shop.test/|web-status: 500", "off.test/|web-status: 404"] {
        let own = cluster.http(request).await;
        assert!(own.status >= 404 && own.sent("x-code").is_empty(), "{own:?}");
    }
    cluster.expect(&[("shop.test/", "web"), ("idle.test/", "pages")]).await;
    cluster.assert_told("Ingress bare", "custom-http-errors has no effect without default-backend");
}
