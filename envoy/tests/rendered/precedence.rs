//! Which rule a request gets.

use envoy_types::pb::envoy::config::route::v3::RouteConfiguration;
use prost::Message;
use rand::RngExt;

use super::arbitrary::pick;
use super::rig::Rig;
use super::rig::client::Client;
use super::rig::gateway::{Gateway, under};
use super::seeded;

#[tokio::test]
async fn matches_are_tried_in_the_order_of_the_model() {
    let rig = Rig::start().await;
    let mut gateway = Gateway::http("abcdefgh").await;
    gateway.rules(&[
        "fallback: true, matches: [{path: {value: /v1/x/y}}, {path: {value: /last}}], shares: @h",
        &under("/v1", "shares: @a"),
    ]);
    gateway.rules(&[
        &under("/v1", "shares: @h"),
        "matches: [{path: {mode: Prefix, value: /v1}, query: [{name: q, value: {value: '1'}}, {name: not}]}],
         shares: @b",
        "matches: [{path: {mode: Prefix, value: /v1}, headers: [{name: h, value: {mode: Regex, value: 'x+'}}]}],
         shares: @c",
        "matches: [{path: {mode: Prefix, value: /v1}, method: PUT}], shares: @d",
        &under("/v1/x", "shares: @e"),
        "matches: [{path: {mode: Regex, value: '/v1/x/[0-9]+'}}], shares: @f",
        "matches: [{path: {value: /v1/x/1}}], shares: @g",
    ]);
    rig.serve(&gateway).await;
    gateway
        .expect(&[
            ("t/v1", "a"),
            ("t/v1/", "a"),
            ("t/v1x", "404"),
            ("t/V1", "404"),
            ("t/v1?q=1", "b"),
            ("t/v1?q=1&not", "a"),
            ("t/v1?q=1|h: xx", "c"),
            ("t/v1|h: xy", "a"),
            ("PUT t/v1?q=1|h: xx", "d"),
            ("PUT t/v1/x/y", "e"),
            ("t/v1/x/2?z", "f"),
            ("t/v1/x/1?z", "g"),
            ("t/last", "h"),
        ])
        .await;
}

#[tokio::test]
async fn a_grpc_method_of_any_service_comes_after_a_whole_service_and_before_the_rest() {
    let rig = Rig::start().await;
    let mut gateway = Gateway::http("abc").await;
    gateway.rules(&[
        &under("/", "shares: @c"),
        "matches: [{path: {mode: Regex, value: '/[^/]+/(?:Ping)'}}], shares: @b",
        &under("/s", "shares: @a"),
    ]);
    rig.serve(&gateway).await;
    gateway.expect(&[("t/s/Ping", "a"), ("t/other/Ping", "b"), ("t/other/Pong", "c")]).await;
}

#[tokio::test]
async fn cases_divide_a_rule_and_strip_segments() {
    let rig = Rig::start().await;
    let mut gateway = Gateway::http("abcdef").await;
    gateway.rules(&[&under(
        "/r",
        "status: 502, cases: [
          {headers: [{name: host, value: {value: auth}}], shares: @a},
          {headers: [{name: host, value: {mode: Regex, value: '^[a-z]+-v2$'}}], shares: @b},
          {headers: [{name: name, value: {mode: Prefix, value: /x.y}}], shares: @c},
          {headers: [{name: name, value: {value: ''}}], shares: @f},
          {path: {mode: Prefix, value: /r/one}, stripSegments: 2, shares: @d},
          {path: {mode: Regex, value: '/[^/]+/[^/]+/two(/.*)?'}, stripSegments: 1, shares: @e},
          {path: {mode: Prefix, value: /other}, shares: @f},
          {headers: [{name: name}], status: 400}]",
    )]);
    rig.serve(&gateway).await;
    let outcomes = [
        ("auth/r", "a"),
        ("AUTH:8080/r", "a"),
        ("authx/r", "400"),
        ("Web-v2:80/r", "b"),
        ("t/r|name: /x.y/z", "c"),
        ("t/r|name: /x.yz", "502"),
        ("t/r|name: /xzy", "502"),
        ("t/r|name: ", "f"),
        ("t/s/a/two", "404"),
        ("t/other", "404"),
    ];
    gateway.expect(&outcomes).await;
    let mut client = Client::plain(gateway.port()).await;
    for (request, backend, path) in
        [("t/r/one", "d", "/"), ("t/r/one/p/?q=/", "d", "/p/?q=/"), ("t/r/a/two?q", "e", "/a/two?q")]
    {
        let answer = client.ask(request).await.unwrap();
        assert_eq!((&*answer.outcome(), answer.path()), (backend, path));
    }
}

#[tokio::test]
async fn a_rule_may_have_its_own_hostname_with_a_wildcard_of_one_label() {
    let rig = Rig::start().await;
    let mut gateway = Gateway::http("abc").await;
    gateway.rules(&[
        "hostname: '*.a.test', singleLabel: true, shares: @a",
        "hostname: x.a.test, shares: @b",
        "fallback: true, shares: @c",
    ]);
    rig.serve(&gateway).await;
    gateway.expect(&[("y.A.test:1/", "a"), ("x.a.test./", "b"), ("z.y.a.test/", "c"), ("a.test/", "c")]).await;
}

const NAMES: [&str; 10] = ["", "*.t", "*.a.t", "*.b.t", "*.x.a.t", "a.t", "x.a.t", "y.a.t", "x.b.t", "u"];
const HOSTS: [&str; 10] = ["a.t", "b.t", "x.a.t", "y.a.t", "z.a.t", "z.x.a.t", "x.b.t", "xx.b.t", "u", "v"];

fn fits(pattern: &str, host: &str) -> bool {
    pattern.is_empty() || pattern == host || pattern.strip_prefix('*').is_some_and(|suffix| host.ends_with(suffix))
}

/// Greater for a pattern that fits better.
fn precision(pattern: &str) -> usize {
    pattern.trim_start_matches('*').len()
}

/// Each route answers with a status of its own. Padding makes some hostnames too large to share a virtual host, and few
/// routes with many hostnames make some route alike. Bulk on other hostnames divides some tables into sections.
#[tokio::test]
async fn hostnames_choose_as_a_direct_evaluation_does() {
    let rig = Rig::start().await;
    let mut gateway = Gateway::new(80, "{}");
    for mut rng in seeded(60) {
        let servers: Vec<_> =
            NAMES.into_iter().filter(|name| rng.random_bool(if name.is_empty() { 0.8 } else { 0.15 })).collect();
        if servers.is_empty() {
            continue;
        }
        gateway.listener().servers = servers
            .iter()
            .map(|name| fairlead_proto::Server { hostname: (*name).into(), ..Default::default() })
            .collect();
        let allowed: Vec<String> =
            NAMES[1..].iter().filter(|_| rng.random_bool(0.3)).map(|name| (*name).into()).collect();
        gateway.allowed_domains = rng.random_bool(0.4).then_some(allowed);
        gateway.routes.clear();
        let mut routes = Vec::new();
        for status in 450..450 + pick(&mut rng, &[2, 4, 20]) {
            let (server, path) = (pick(&mut rng, &servers), rng.random_range(0..4));
            let hostnames = match rng.random() {
                true => vec![pick(&mut rng, &NAMES)],
                false => NAMES[1..].iter().copied().filter(|name| *name == "u" || rng.random_bool(0.6)).collect(),
            };
            let (fallback, padding) = (rng.random_bool(0.2), "x".repeat(pick(&mut rng, &[1, 1, 1, 900, 3_000])));
            let fields =
                format!("status: {status}, fallback: {fallback}, responseHeaders: {{set: {{pad: {padding}}}}}");
            gateway.route(
                server,
                &hostnames.join(" "),
                &format!("rules: [{{{}}}]", under(&format!("/{path}"), &fields)),
            );
            routes.extend(hostnames.into_iter().map(|hostname| (server, hostname, path, fallback, status)));
        }
        let bulk = format!("rules: [{{status: 200, responseHeaders: {{set: {{pad: {}}}}}}}]", "x".repeat(4_000));
        for number in 0..pick(&mut rng, &[0, 60]) {
            gateway.route(servers[0], &format!("bulk-{number}.a.t"), &bulk);
        }
        rig.serve(&gateway).await;

        let mut client = Client::plain(gateway.port()).await;
        for (host, path) in HOSTS.into_iter().flat_map(|host| (0..4).map(move |path| (host, path))) {
            let allowed =
                gateway.allowed_domains.as_ref().is_none_or(|all| all.iter().any(|domain| fits(domain, host)));
            let server = servers.iter().filter(|name| allowed && fits(name, host)).max_by_key(|name| precision(name));
            let candidates =
                routes.iter().filter(|route| Some(&route.0) == server && fits(route.1, host) && route.2 == path);
            let best = candidates.max_by_key(|route| (!route.3, precision(route.1), 999 - route.4));
            let request = format!("{}/{path}", pick(&mut rng, &[host.into(), format!("{}:8080", host.to_uppercase())]));
            assert_eq!(client.ask(&request).await.unwrap().status, best.map_or(404, |route| route.4), "{request}");
        }
    }
}

#[test]
fn many_hostnames_under_many_wider_rules_do_not_multiply() {
    let size = |hostnames: usize, wide: usize| {
        let mut gateway = Gateway::new(80, "{}");
        let names: Vec<_> = (0..hostnames).flat_map(|n| [format!("*.h{n}.test"), format!("a.h{n}.test")]).collect();
        gateway.route("", &names.join(" "), "rules: [{status: 200}]");
        let rules: Vec<_> = (0..wide).map(|n| under(&format!("/{n}"), "status: 200")).collect();
        gateway.rules(&rules.iter().map(String::as_str).collect::<Vec<_>>());
        gateway.render()[0].bytes().len()
    };
    assert!(size(500, 500) < 3 * (size(500, 1) + size(1, 500)));
}

#[test]
fn hostnames_that_route_alike_have_their_routes_once() {
    let mut gateway = Gateway::new(80, "{}");
    gateway.destination('a', "");
    gateway.destination('b', "");
    // The oldest routes differ in their statistics.
    for _ in 0..fairlead_envoy::COUNTED_ROUTES {
        gateway.route("", "old.test", "rules: [{shares: @a}]");
    }
    for index in 0..200 {
        let hostnames = format!("h{index}.test *.h{index}.test");
        gateway.route("", &hostnames, ["rules: [{shares: @a}]", "rules: [{shares: @b}]"][index % 2]);
    }
    let table = RouteConfiguration::decode(gateway.render()[0].bytes()).unwrap();
    let hosts: Vec<_> = table.virtual_hosts.iter().map(|host| (host.domains.len(), host.routes.len())).collect();
    assert_eq!(hosts[..2], [(200, 2), (200, 2)], "one route, after the one for paths that are routed again");
}
