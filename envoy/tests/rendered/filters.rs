//! What a rule does to a request and its answer.

use std::collections::BTreeMap;

use serde_json::Value;

use super::rig::client::{Client, ask, field};
use super::rig::gateway::{Gateway, under};
use super::rig::{Rig, eventually, peers};

#[tokio::test]
async fn a_client_cannot_forge_where_it_came_from() {
    let rig = Rig::start().await;
    let mut gateway = Gateway::new(8080, "{}");
    gateway.backends("a").await;
    gateway.rules(&["shares: @a"]);
    rig.serve(&gateway).await;
    let facts = [
        ("x-forwarded-for", "127.88.0.1"),
        ("x-real-ip", "127.88.0.1"),
        ("x-forwarded-proto", "http"),
        ("x-forwarded-host", "A.test:81"),
        ("x-forwarded-port", "8080"),
        ("x-forwarded-client-cert", ""),
        ("x_forwarded_for", ""),
        ("forwarded", ""),
        ("x-envoy-original-path", ""),
        ("x-envoy-external-address", ""),
        ("x-envoy-internal", ""),
        ("x-fairlead-host", ""),
    ];
    let forged: String = facts.iter().map(|(name, _)| format!("|{}: https", name.to_uppercase())).collect();
    let mut client = Client::from(peers::client(0), gateway.port()).await;
    let answer = client.ask(&format!("A.test:81/{forged}|x_other: 1")).await.unwrap();
    for (name, value) in facts.into_iter().chain([("host", "A.test:81"), ("x_other", "1")]) {
        assert_eq!(answer.sent(name), value, "{name}");
    }
}

#[tokio::test]
async fn an_offer_to_upgrade_that_is_not_taken_leaves_a_plain_request() {
    let rig = Rig::start().await;
    let mut gateway = Gateway::http("a").await;
    gateway.rules(&["shares: @a"]);
    rig.serve(&gateway).await;
    gateway
        .expect(&[("t/|connection: upgrade|upgrade: h2c", "a"), ("t/|connection: upgrade|upgrade: TLS/1.2", "a")])
        .await;
}

#[tokio::test]
async fn headers_are_limited_in_size_and_number() {
    let rig = Rig::start().await;
    let mut gateway = Gateway::http("a").await;
    gateway.rules(&["shares: @a"]);
    rig.serve(&gateway).await;
    for (count, bytes, status) in [(1, 80 << 10, 200), (1, 100 << 10, 431), (200, 1, 200), (300, 1, 431)] {
        let headers = format!("|x: {}", "x".repeat(bytes)).repeat(count);
        assert_eq!(ask(gateway.port(), &format!("t/{headers}")).await.status, status, "{count} of {bytes} bytes");
    }
    gateway.expect(&[("t/?kib=80", "a"), ("t/?kib=100", "502")]).await;
}

#[tokio::test]
async fn no_spelling_of_a_path_gets_around_its_source_ranges() {
    let rig = Rig::start().await;
    let mut gateway = Gateway::http("a").await;
    gateway.rules(&[
        "shares: @a",
        &under("/admin", "shares: @a, sourceRanges: {cidrs: [127.88.0.0/24]}, cors: {origins: ['*']}"),
        &under("/moved", "redirect: {status: 302}, sourceRanges: {cidrs: [127.88.0.0/24]}"),
        &under("/shut", "shares: @a, sourceRanges: {}"),
    ]);
    rig.serve(&gateway).await;
    for path in ["/admin", "//admin", "/x/../admin", "/./admin/", "/x/%2e%2E/admin", "/%61dmin", "/moved", "/shut"] {
        gateway.expect(&[(&format!("t{path}|x-forwarded-for: 127.88.0.1"), "403")]).await;
    }
    assert_eq!(ask(gateway.port(), "t/x/..%2fadmin").await.status, 403);
    let inside = async |port| Client::from(peers::client(0), port).await.ask("t/x/../admin").await.unwrap();
    assert_eq!(inside(gateway.port()).await.path(), "/admin");

    gateway.front_enforces_ranges = true;
    rig.serve(&gateway).await;
    assert_eq!(inside(gateway.port()).await.status, 403);
}

#[tokio::test]
async fn headers_change_in_order_and_their_values_stay_text() {
    const TEXT: &str =
        r#"100% %REQ(host)% %% \1 %PER_REQUEST_STATE(x)% %DYNAMIC_METADATA(["\u0025PROTOCOL\u0025"])% %"#;
    let rig = Rig::start().await;
    let mut gateway = Gateway::http("ab").await;
    let rule = format!(
        "requestHeaders: {{set: {{text: '{TEXT}', set: rule, both: rule}}, add: {{more: rule, undone: rule}},
                           remove: [gone]}},
         responseHeaders: {{set: {{text: '{TEXT}'}}, remove: [x-own]}}, rewriteHost: rule.test"
    );
    let own = "{weight: 1, destination: $a, rewriteHost: share.test, responseHeaders: {add: {x-own: share}},
                requestHeaders: {set: {both: share}, add: {more: share}, remove: [undone]}}";
    gateway.rules(&[
        &under("/one", &format!("{rule}, shares: [{own}]")),
        &format!("{rule}, shares: [{own}, {{weight: 1, destination: $b}}]"),
    ]);
    rig.serve(&gateway).await;
    let mut client = Client::plain(gateway.port()).await;
    for path in ["/one"].into_iter().chain(["/two"; 30]) {
        let answer = client.ask(&format!("t{path}|set: client|more: client|gone: client")).await.unwrap();
        let sent = ["set", "gone", "both", "more", "undone", "host"].map(|name| answer.sent(name)).join(" ");
        let expected = match &*answer.outcome() {
            "a" => ("rule  share client,rule,share  share.test", "share"),
            _ => ("rule  rule client,rule rule rule.test", ""),
        };
        assert_eq!((&*sent, &*answer.header("x-own")), expected);
        assert_eq!([answer.sent("text"), answer.header("text")], [TEXT; 2]);
    }
}

#[tokio::test]
async fn paths_are_rewritten_and_redirected_alike() {
    let rig = Rig::start().await;
    let mut gateway = Gateway::http("a").await;
    let changes = [
        ("/foo", "/xyz", true, "/foo/bar?q=/foo", "/xyz/bar?q=/foo"),
        ("/foo", "/xyz/", true, "/foo/foo", "/xyz/foo"),
        ("/foo", "/xyz", true, "/foo", "/xyz"),
        ("/foo", "/xyz", true, "/foo/", "/xyz/"),
        ("/foo", "/", true, "/foo/bar", "/bar"),
        ("/foo", "/", true, "/foo?q", "/?q"),
        ("/", "/xyz", true, "/bar", "/xyz/bar"),
        ("/", "/", true, "/bar", "/bar"),
        ("/a.(b+", r"/\0%20$1", true, "/a.(b+/c", r"/\0%20$1/c"),
        ("/foo", r"/whole\1", false, "/foo/bar?q", r"/whole\1?q"),
    ];
    for (at, (prefix, value, partly, ..)) in changes.iter().enumerate() {
        let change = format!("{{value: '{value}', prefix: {partly}}}");
        gateway.rules(&[
            &under(prefix, &format!("hostname: w{at}, shares: @a, rewritePath: {change}")),
            &under(prefix, &format!("hostname: r{at}, redirect: {{status: 302, path: {change}}}")),
        ]);
    }
    rig.serve(&gateway).await;
    for (at, (.., from, to)) in changes.into_iter().enumerate() {
        assert_eq!(ask(gateway.port(), &format!("w{at}{from}")).await.path(), to);
        assert_eq!(ask(gateway.port(), &format!("r{at}{from}")).await.header("location"), format!("http://r{at}{to}"));
    }
}

#[tokio::test]
async fn a_redirect_takes_its_port_from_its_scheme_or_the_listener() {
    let rig = Rig::start().await;
    for (port, rule, host, status, location) in [
        (80, "redirect: {status: 301, hostname: b}", "a:80", 301, "http://b"),
        (80, "redirect: {status: 303, port: 8083}", "a:80", 303, "http://a:8083"),
        (80, "redirect: {status: 307, scheme: https}", "a:80", 307, "https://a"),
        (80, "redirect: {status: 302, scheme: https, port: 443}", "a", 302, "https://a"),
        (80, "requireTls: true", "a", 308, "https://a"),
        (8080, "redirect: {status: 308, hostname: b}", "a:8080", 308, "http://b:8080"),
        (8080, "redirect: {status: 302}", "a", 302, "http://a:8080"),
        (8080, "redirect: {status: 302, hostname: b, port: 80}", "a:8080", 302, "http://b"),
        (8080, "redirect: {status: 302, scheme: https}", "a:8080", 302, "https://a:443"),
    ] {
        let mut gateway = Gateway::new(port, "{}");
        gateway.rules(&[rule]);
        rig.serve(&gateway).await;
        let answer = ask(gateway.port(), &format!("{host}/p?q|x-forwarded-proto: https")).await;
        assert_eq!((answer.status, answer.header("location")), (status, format!("{location}/p?q")), "{rule}");
    }
}

#[tokio::test]
async fn a_redirect_may_drop_the_query_and_a_cors_wildcard_may_stand_for_one_label() {
    let rig = Rig::start().await;
    let mut gateway = Gateway::http("a").await;
    gateway.rules(&[
        &under("/old", "redirect: {status: 301, hostname: b, path: {value: /new}, dropQuery: true}"),
        &under("/kept", "redirect: {status: 301, hostname: b, path: {value: /new}}"),
        &under("/one", "shares: @a, cors: {origins: ['https://*.b.test'], singleLabel: true}"),
        &under("/any", "shares: @a, cors: {origins: ['*'], singleLabel: true}"),
    ]);
    rig.serve(&gateway).await;
    assert_eq!(ask(gateway.port(), "a/old?token=1").await.header("location"), "http://b/new");
    assert_eq!(ask(gateway.port(), "a/kept?token=1").await.header("location"), "http://b/new?token=1");
    for (path, origin, admitted) in
        [("one", "https://X-1.b.test", true), ("one", "https://x.y.b.test", false), ("any", "https://x.y.test", true)]
    {
        let answer = ask(gateway.port(), &format!("a/{path}|origin: {origin}")).await;
        assert_eq!(answer.header("access-control-allow-origin") == origin, admitted, "{origin}");
    }
}

#[tokio::test]
async fn cors_answers_preflights_and_marks_answers() {
    let rig = Rig::start().await;
    let mut gateway = Gateway::http("a").await;
    gateway.rules(&[
        "shares: @a, cors: {origins: ['https://a.test', 'https://*.b.test'], methods: [GET, PUT], headers: [x-1, x-2],
                            exposeHeaders: [x-3], credentials: true, maxAgeSeconds: 60}",
        "matches: [{method: POST}], shares: @a,
         cors: {origins: ['*'], methods: ['*'], headers: ['*'], maxAgeSeconds: 5}",
    ]);
    rig.serve(&gateway).await;
    let preflight = async |origin: &str, method: &str| {
        let asking = format!("access-control-request-method: {method}|access-control-request-headers: x-9");
        let answer = ask(gateway.port(), &format!("OPTIONS t/|origin: {origin}|{asking}")).await;
        assert_eq!((answer.status, &*answer.header("backend")), (200, ""));
        let names =
            ["allow-origin", "allow-methods", "allow-headers", "expose-headers", "allow-credentials", "max-age"];
        names.map(|name| answer.header(&format!("access-control-{name}"))).join("|")
    };
    assert_eq!(preflight("https://x.y.b.test", "PUT").await, "https://x.y.b.test|GET, PUT|x-1, x-2|x-3|true|60");
    assert_eq!(preflight("https://xb.test", "PUT").await.split('|').next(), Some(""));
    assert_eq!(preflight("https://c.test:1", "POST").await, "https://c.test:1|POST|x-9|||5");
    for (origin, allowed) in [("https://a.test", "https://a.test"), ("https://c.test", "")] {
        let answer = ask(gateway.port(), &format!("t/|origin: {origin}")).await;
        assert_eq!([answer.outcome(), answer.header("access-control-allow-origin")], ["a", allowed]);
    }
}

#[tokio::test]
async fn shares_and_copies_get_their_parts() {
    let rig = Rig::start().await;
    let mut gateway = Gateway::http("ab").await;
    let (all, some) = (gateway.backend('c', "").await, gateway.backend('d', "").await);
    gateway.rules(&[
        "shares: [{weight: 500000, destination: $a}, {weight: 500000, destination: $b},
                  {weight: 500000}, {weight: 500000, status: 503}]",
        &under(
            "/copy",
            "shares: @a, requestHeaders: {set: {x: '1'}},
             copies: [{destination: $c, perMillion: 1000000}, {destination: $d, perMillion: 500000}]",
        ),
        &under("/nowhere", ""),
    ]);
    rig.serve(&gateway).await;
    gateway.expect(&[("t/nowhere", "500")]).await;
    let (mut client, mut counts) = (Client::plain(gateway.port()).await, BTreeMap::<_, u32>::new());
    for _ in 0..800 {
        *counts.entry(client.ask("t/").await.unwrap().outcome()).or_default() += 1;
    }
    assert_eq!(counts.keys().collect::<Vec<_>>(), ["500", "503", "a", "b"]);
    assert!(counts.values().all(|count| (125..275).contains(count)), "{counts:?}");

    for _ in 0..100 {
        assert_eq!(client.ask("t/copy").await.unwrap().outcome(), "a");
    }
    eventually("the copies arrive", async || all.lock().len() == 100 && some.lock().len() > 20).await;
    assert!(some.lock().len() < 80);
    assert_eq!(["host", "x"].map(|name| field(&all.lock()[0], name)), ["t", "1"]);
}

#[tokio::test]
async fn retries_and_timeouts_are_as_the_rule_says() {
    let rig = Rig::start().await;
    let mut gateway = Gateway::http("").await;
    let seen = gateway.backend('a', "").await;
    gateway.rules(&[
        "shares: @a",
        &under("/retry", "shares: @a, retry: {attempts: 2, statuses: [500], backoffMillis: 1}"),
        &under("/whole", "shares: @a, timeoutMillis: 300"),
        &under("/each", "shares: @a, attemptTimeoutMillis: 300"),
        &under("/again", "shares: @a, attemptTimeoutMillis: 300, retry: {attempts: 1}"),
    ]);
    rig.serve(&gateway).await;
    for (path, outcome, attempts) in [
        ("/?fail=1", "500", 1),
        ("/retry?fail=2", "a", 3),
        ("/retry?fail=3", "500", 3),
        ("/?drop&fail=1", "a", 2),
        ("/retry?drop&fail=2", "a", 3),
        ("/whole/hang", "504", 1),
        ("/each/hang", "504", 1),
        ("/again/hang", "504", 2),
    ] {
        gateway.expect(&[(&format!("t{path}|x-envoy-retry-on: 5xx|x-envoy-max-retries: 9"), outcome)]).await;
        let count = || seen.lock().iter().filter(|head| head.starts_with(&format!("GET {path} "))).count();
        eventually(path, async || count() >= attempts).await;
        assert_eq!(count(), attempts, "{path}");
    }
}

#[tokio::test]
async fn the_oldest_routes_are_counted_by_origin_over_all_their_hostnames() {
    let rig = Rig::start().await;
    let mut gateway = Gateway::http("a").await;
    gateway.route("", "a.test *.b.test", "rules: [{shares: @a}]").origin.as_mut().unwrap().name = "with.dots".into();
    for index in 1..=fairlead_envoy::COUNTED_ROUTES {
        gateway.route("", &format!("h{index}.test"), "rules: [{shares: @a}]");
    }
    rig.serve(&gateway).await;
    gateway.expect(&["a.test/", "x.b.test/", "h99.test/", "h100.test/"].map(|request| (request, "a"))).await;
    for metric in ["vhost_route_upstream_rq_total", "vhost_route_upstream_rq_2xx"] {
        rig.await_stat(metric, r#"tenant="east""#, 3).await;
        assert_eq!(rig.stat(metric, r#"origin="HTTPRoute/shop/with.dots""#).await, 2);
        assert_eq!(rig.stat(metric, r#"origin="HTTPRoute/shop/route-99""#).await, 1);
    }
}

#[tokio::test]
async fn requests_are_logged_and_counted() {
    let rig = Rig::start().await;
    let mut gateway = Gateway::http("a").await;
    gateway.listener().access_log = true;
    gateway.rules(&["shares: @a"]);
    rig.serve(&gateway).await;
    gateway.expect(&[(r#"t/p?token=1|user-agent: "quoted\"#, "a")]).await;
    eventually("it is logged", async || rig.output("stdout").ends_with('\n')).await;
    let line: Value = serde_json::from_str(&rig.output("stdout")).unwrap();
    assert_eq!([&line["origin"], &line["path"], &line["user_agent"]], ["Gateway/shop/edge", "/p", r#""quoted\"#]);
    assert_eq!(line["status"], 200);

    for (metric, origin) in
        [("http_downstream_rq_2xx", "Gateway/shop/edge"), ("cluster_upstream_rq_2xx", "Backend/shop/a")]
    {
        for label in [r#"tenant="east""#, r#"port="80/TCP""#, &format!(r#"origin="{origin}""#)] {
            assert_eq!(rig.stat(metric, label).await, 1, "{metric} {label}");
        }
    }
}
