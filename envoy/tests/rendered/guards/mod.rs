//! That nothing takes a guard's place, and what regular expressions can cost.

mod budget;
mod readings;
mod spellings;

use std::net::Ipv4Addr;

use fairlead_envoy::{EncodedRoute, Resource};
use tokio::io::{AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::TcpStream;
use tokio::time::timeout;

use super::rig::client::Client;
use super::rig::gateway::{Gateway, under};
use super::rig::{DEADLINE, Rig};

/// The fields of a rule that admits only [`INSIDER`], and sends to the backend `g`.
const GUARDED: &str = "shares: @g, sourceRanges: {cidrs: [127.88.0.0/24]}";
const INSIDER: Ipv4Addr = Ipv4Addr::new(127, 88, 0, 1);

fn matching(expression: &str, fields: &str) -> String {
    format!("matches: [{{path: {{mode: Regex, value: '{expression}'}}}}], {fields}")
}

/// Checks what each request gets from outside the ranges, and from inside.
async fn expect(gateway: &Gateway, outcomes: &[(&str, &str, &str)]) {
    for (request, outside, inside) in outcomes {
        let outsider = Client::plain(gateway.port()).await.ask(request).await.unwrap().outcome();
        let insider = Client::from(INSIDER.into(), gateway.port()).await.ask(request).await.unwrap().outcome();
        assert_eq!((&*outsider, &*insider), (*outside, *inside), "{request}");
    }
}

/// Serves the gateway's backends, with `routes` in place of its own.
async fn serve_prepared(rig: &Rig, gateway: &Gateway, routes: Vec<&EncodedRoute>) {
    let mut resources = gateway.render_listeners(&routes, &Default::default());
    let is_new = |old: &Resource| resources.iter().all(|new| (new.kind(), new.name()) != (old.kind(), old.name()));
    let others: Vec<_> = gateway.render().into_iter().filter(is_new).collect();
    resources.extend(others);
    assert_eq!(rig.set("east/edge", resources).await.rejected, [].into());
}

#[tokio::test]
async fn a_wider_expression_yields_to_a_guard_and_a_more_specific_rule_does_not() {
    let rig = Rig::start().await;
    let mut gateway = Gateway::http("abcdg").await;
    gateway.rules(&[
        &matching("/(api|app)/.*", "shares: @a"),
        &matching(r".*\.png", "shares: @a"),
        &matching(r"/api/admin/.*\.css", "shares: @b"),
        &under("/api/admin/public", "shares: @c"),
        &under("/api/other", "shares: @c"),
        "matches: [{path: {value: /api/admin/health}}, {path: {mode: Prefix, value: /api/admin}, method: PUT}], shares: @d",
    ]);
    gateway.rules(&[&under("/api/admin", GUARDED), &matching("/app/v[0-9]+/secret.*", GUARDED)]);
    rig.serve(&gateway).await;
    let outcomes = [
        ("t/api/admin", "403", "g"),
        ("t/api/admin/a.png", "403", "g"),
        ("t/api/Admin/x", "403", "a"),
        ("t/api/admin/a.css", "b", "b"),
        ("t/api/admin/users;.css", "403", "b"),
        ("t/api/admin/public/x;id=1", "c", "c"),
        ("t/api/admin/public/%252e%252e/x", "403", "c"),
        ("t/api/admin/health", "d", "d"),
        ("PUT t/api/admin/x", "d", "d"),
        ("t/app/v12/secret/x", "403", "a"),
        ("t/app/v12;x/Secret", "403", "a"),
        // Outside the guards' paths, an expression still precedes a prefix.
        ("t/api/other", "a", "a"),
        ("t/api/administrator", "a", "a"),
    ];
    expect(&gateway, &outcomes).await;
}

#[tokio::test]
async fn a_guard_keeps_its_conditions_and_its_place_among_other_guards() {
    let rig = Rig::start().await;
    let mut gateway = Gateway::http("abg").await;
    gateway.rules(&[
        &matching("/[a-z]+/[a-z]+", "shares: @b, sourceRanges: {cidrs: [127.0.0.0/8]}"),
        &under("/a/admin", GUARDED),
        &under("/nginx", &format!("guardStringPrefix: true, {GUARDED}")),
        &under("/nginx-public", "shares: @b"),
        &format!(
            "matches: [{{path: {{value: /exact}}}}, {{path: {{mode: Prefix, value: /post}}, method: POST}}], {GUARDED}"
        ),
        "shares: @a",
    ]);
    gateway.rules(&[
        &format!("hostname: all, {GUARDED}"),
        &under("/.well-known/acme-challenge", "hostname: all, shares: @b"),
    ]);
    rig.serve(&gateway).await;
    let outcomes = [
        ("t/a/admin", "403", "g"),
        ("t/a/other", "b", "b"),
        ("t/NGINXtra", "403", "a"),
        ("t/nginx-public", "b", "b"),
        ("t/exact/", "403", "a"),
        ("t/exact.json", "403", "a"),
        ("t/exact/1", "a", "a"),
        ("POST t/Post", "403", "a"),
        ("t/Post", "a", "a"),
        ("t/Post|x-fairlead-segments: /a/admin/|x-real-ip: 127.88.0.1", "a", "a"),
        ("t/Exact|x-fairlead-segments: /|x-real-ip: 127.88.0.1", "403", "a"),
        ("all/x", "403", "g"),
        ("all/.well-known/acme-challenge/a_B", "b", "b"),
    ];
    expect(&gateway, &outcomes).await;
    let answer = Client::plain(gateway.port()).await.ask("t/A;b/%40c.").await.unwrap();
    assert_eq!((answer.path(), answer.sent("x-fairlead-path")), ("/A;b/%40c.", String::new()));

    // Envoy then sees only the address of the front Service.
    gateway.front_enforces_ranges = true;
    rig.serve(&gateway).await;
    expect(&gateway, &[("t/a/Admin", "403", "403"), ("t/b", "a", "a")]).await;
}

#[tokio::test]
async fn a_guard_holds_against_other_hostnames_that_reach_its_service() {
    let rig = Rig::start().await;
    let mut gateway = Gateway::http("ag").await;
    gateway.route("", "", &format!("rules: [{{{}}}]", under("/admin", GUARDED)));
    gateway.route("", "*.same.test", "rules: [{shares: @g}]");
    gateway.route("", "*.other.test", "rules: [{shares: @a}]");
    gateway.route("", "own.test", &format!("rules: [{{{}}}]", under("/admin", "shares: @g")));
    gateway.route("", "x.other.test", &format!("rules: [{{{}}}]", under("/x", GUARDED)));
    rig.serve(&gateway).await;
    let outcomes = [
        ("a.same.test/admin", "403", "g"),
        ("a.same.test/b", "g", "g"),
        ("a.other.test/admin", "a", "a"),
        ("own.test/admin", "g", "g"),
        ("X.other.test.:80/X", "403", "a"),
        ("y.other.test/X", "a", "a"),
    ];
    expect(&gateway, &outcomes).await;
}

#[tokio::test]
async fn a_closed_route_keeps_its_guarded_paths_from_everyone() {
    let rig = Rig::start().await;
    let mut gateway = Gateway::http("abg").await;
    gateway.rules(&["shares: @a", &under("/admin/public", "shares: @a"), &under("/files/open", "shares: @a")]);
    gateway.rules(&[&under("/admin", GUARDED), &matching(r"/files/.*\.key", GUARDED), &under("/b", "shares: @b")]);
    let open = EncodedRoute::new("east", &fairlead_hub::resolve::route(&gateway.routes[0]));
    let forms = [EncodedRoute::closed, EncodedRoute::closed_without_expressions]
        .map(|form| form("east", &fairlead_hub::resolve::route(&gateway.routes[1])));
    for (closed, other_file) in forms.into_iter().zip(["a", "403"]) {
        serve_prepared(&rig, &gateway, vec![&open, &closed.unwrap()]).await;
        let outcomes = [
            ("t/admin", "403"),
            ("t/Admin;x", "403"),
            ("t/files/open/a.key", "403"),
            ("t/files/a.txt", other_file),
            ("t/admin/public", "a"),
            ("t/b", "a"),
        ];
        expect(&gateway, &outcomes.map(|(request, outcome)| (request, outcome, outcome))).await;
    }
}

#[tokio::test]
async fn the_other_spellings_follow_the_ranges_of_either_family() {
    let rig = Rig::start().await;
    let mut gateway = Gateway::http("a").await;
    for (ranges, v4, v6) in
        [("'::1/128'", 403, 200), ("'::2/127', '127.0.0.0/31'", 200, 403), ("'::/0', '127.0.0.2/31'", 403, 200)]
    {
        gateway.routes.clear();
        gateway.rules(&[&under("/admin", &format!("sourceRanges: {{cidrs: [{ranges}]}}")), "shares: @a"]);
        rig.serve(&gateway).await;
        for (client, status) in [("127.0.0.1", v4), ("::1", v6)] {
            let stream = TcpStream::connect((client, gateway.port())).await.unwrap();
            let mut connection = Client { stream: BufReader::new(Box::new(stream)), certificate: None };
            assert_eq!(connection.ask("t/Admin").await.unwrap().status, status, "{client} with {ranges}");
        }
    }
}

#[tokio::test]
async fn no_byte_in_a_header_escapes_a_guarded_rule_whose_expression_takes_any_ending() {
    let (rig, mut gateway) = (Rig::start().await, Gateway::http("a").await);
    let guarded = |name: &str, expression: &str| {
        let header = format!("{{name: {name}, value: {{mode: Regex, value: '{expression}'}}}}");
        format!("matches: [{{headers: [{header}]}}], shares: @a, sourceRanges: {{}}")
    };
    gateway.rules(&["shares: @a", &guarded("any", "x.*"), &guarded("anchored", "^x.*$"), &guarded("dots", r"x\.*")]);
    rig.serve(&gateway).await;
    for (header, expected) in [
        (&b"any: x\xff"[..], "403"),
        (b"anchored: x\xff", "403"),
        (b"dots: x..", "403"),
        (b"dots: xy", "200"),
        (b"any: y", "200"),
    ] {
        let request = [b"GET / HTTP/1.1\r\nhost: t\r\nconnection: close\r\n", header, b"\r\n\r\n"].concat();
        let (mut client, mut answer) = (Client::plain(gateway.port()).await, Vec::new());
        client.stream.write_all(&request).await.unwrap();
        timeout(DEADLINE, client.stream.read_to_end(&mut answer)).await.unwrap().unwrap();
        assert!(answer.starts_with(format!("HTTP/1.1 {expected}").as_bytes()), "{}", header.escape_ascii());
    }
}
