//! Envoy accepts whatever route passes validation.

use fairlead_proto::{Route, Rule, limits, validate};
use rand::RngExt;
use rand::rngs::StdRng;
use serde_json::{Map, Value, json};

use super::arbitrary::{cidr, extreme, pick};
use super::rig::Rig;
use super::rig::gateway::Gateway;
use super::rig::pki::Authority;
use super::seeded;

/// What means something to a formatter, a substitution or RE2.
const PIECES: [&str; 40] = [
    "a",
    "/",
    "%",
    "%%",
    "%REQ(a)%",
    "%DYNAMIC_METADATA([",
    "\\",
    "\\1",
    "$",
    "^",
    "*",
    "+",
    "?",
    "#",
    ".",
    "|",
    "(",
    ")",
    "(?i)",
    "(a|b)",
    "[",
    "]",
    "[^/]",
    "[a-z]{1,300}",
    "{",
    "}",
    "{2}",
    "\\d",
    "\\b",
    "\\z",
    "\\$",
    "\\x{e9}",
    "é",
    " ",
    "\t",
    "\"",
    "'",
    ":",
    "-",
    "(?P<n>x)",
];

fn noise(rng: &mut StdRng) -> String {
    (0..pick(rng, &[0, 1, 2, 3, 6])).map(|_| pick(rng, &PIECES)).collect()
}

fn path(rng: &mut StdRng) -> String {
    format!("/{}", noise(rng))
}

fn text_match(rng: &mut StdRng) -> Value {
    json!({"mode": rng.random_range(0..3), "value": if rng.random() { path(rng) } else { noise(rng) }})
}

fn fields(rng: &mut StdRng) -> Value {
    let name = pick(rng, &["host", "x", "%", "content-length"]);
    json!([{"name": name, "value": rng.random_bool(0.8).then(|| text_match(rng))}])
}

fn changes(rng: &mut StdRng) -> Value {
    let longest = "%".repeat(limits::VALUE_BYTES);
    let value = noise(rng);
    let name = pick(rng, &["x", "%", "host", "te", "x-envoy-internal"]);
    json!({"set": {name: pick(rng, &[value, longest])}, "add": {"y": noise(rng)}, "remove": [name]})
}

fn shares(rng: &mut StdRng) -> Value {
    let share = |_| {
        let (weight, destination) =
            (extreme(rng, 1, limits::BACKEND_WEIGHT), pick(rng, &["", "shop/a/80", "shop/b/80"]));
        json!({"weight": weight, "destination": destination,
               "status": pick(rng, &[0, 400, 503]), "rewriteHost": pick(rng, &["", "a:1"])})
    };
    (0..4).map(share).collect()
}

/// Each part is kept only if the rule is still valid with it, as the only one of `route`.
fn rule(rng: &mut StdRng, mut route: Route) -> Rule {
    let change = |rng: &mut StdRng| json!({"value": path(rng), "prefix": rng.random::<bool>()});
    let parts = [
        ("matches", json!([{"path": text_match(rng), "method": pick(rng, &["", "PUT"])}])),
        (
            "matches",
            json!([{"path": {"mode": "Prefix", "value": path(rng)}, "headers": fields(rng)}, {"query": fields(rng)}]),
        ),
        ("hostname", json!(pick(rng, &["a.test", "*.test"]))),
        ("singleLabel", json!(true)),
        ("shares", shares(rng)),
        ("status", json!(extreme(rng, 200, 599))),
        (
            "cases",
            json!([{"path": text_match(rng), "shares": shares(rng),
                    "stripSegments": extreme(rng, 0, limits::STRIPPED_SEGMENTS)}]),
        ),
        ("cases", json!([{"headers": fields(rng)}])),
        (
            "redirect",
            json!({"status": 301, "scheme": pick(rng, &["", "https"]), "port": extreme(rng, 0, 65_535),
                   "path": change(rng)}),
        ),
        ("requestHeaders", changes(rng)),
        ("responseHeaders", changes(rng)),
        ("rewritePath", change(rng)),
        ("copies", json!([{"destination": "shop/a/80", "perMillion": extreme(rng, 0, 1_000_000)}])),
        ("cors", json!({"origins": [noise(rng)], "methods": ["*"], "maxAgeSeconds": extreme(rng, 0, u32::MAX)})),
        ("timeoutMillis", json!(extreme(rng, 0, u32::MAX))),
        ("attemptTimeoutMillis", json!(extreme(rng, 0, u32::MAX))),
        (
            "retry",
            json!({"attempts": extreme(rng, 0, limits::RETRIES), "statuses": [100, 599],
                   "backoffMillis": extreme(rng, 0, u32::MAX)}),
        ),
        ("sourceRanges", json!({"cidrs": [cidr(rng)]})),
        ("requireTls", json!(rng.random_bool(0.3))),
    ];
    let mut kept = Map::new();
    for (name, value) in parts.into_iter().filter(|_| rng.random()) {
        let mut with = kept.clone();
        with.insert(name.into(), value);
        route.rules = vec![serde_json::from_value(with.clone().into()).unwrap()];
        if validate::route(&route).is_ok() {
            kept = with;
        }
    }
    serde_json::from_value(kept.into()).unwrap()
}

#[tokio::test]
async fn envoy_accepts_any_valid_route() {
    let rig = Rig::start().await;
    let mut gateway = Gateway::new(443, "{mode: HTTPS, certificates: [tls, spare]}");
    gateway.secrets = ["tls", "spare"].map(|name| (name.into(), Authority::new().issue("a.test"))).into();
    gateway.destination(
        'a',
        "speaks: HTTP2, upstream: {healthCheck: {httpPath: /}, proxyProtocol: V2}, tls: {unverified: true}",
    );
    gateway.destination('b', "upstream: {algorithm: SourceHash}, hashHeader: host, maxConcurrentRequests: 4294967295");
    let bare = gateway.route("", "", "stream: [{weight: 1, destination: $a}, {weight: 1, destination: $b}]").clone();
    for mut rng in seeded(12) {
        gateway.routes[0].rules = (0..30).map(|_| rule(&mut rng, bare.clone())).collect();
        rig.serve(&gateway).await;
    }
}
