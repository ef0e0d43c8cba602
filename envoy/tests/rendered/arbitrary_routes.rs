//! Envoy accepts whatever route passes validation.

use std::collections::BTreeSet;

use fairlead_proto::{Destination, Route, Rule, Secret, limits, validate};
use rand::RngExt;
use rand::rngs::StdRng;
use serde_json::{Map, Value, json};

use super::arbitrary::{cidr, extreme, pick};
use super::rig::Rig;
use super::rig::gateway::Gateway;
use super::rig::pki::Authority;
use super::rig::tokens::Signer;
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

fn template(rng: &mut StdRng) -> String {
    format!("{}{}", noise(rng), pick(rng, &["", "${host}", "${http_x}", "${uri}${args}"]))
}

/// One filter of each kind that a policy can ask for.
fn filters(rng: &mut StdRng) -> [Value; 11] {
    let name = |rng: &mut StdRng| pick(rng, &["x", "%", "x_y", "authorization", "cookie", "host", "a*b"]);
    let replacement = |rng: &mut StdRng| json!({"from": template(rng), "to": template(rng)});
    let (backend, is_on) = (pick(rng, &["shop/a/80", "shop/b/80"]), rng.random::<bool>());
    let encodings = pick(rng, &[&["br"][..], &["zstd", "gzip", "br"]]);
    [
        json!({"clientCertificate": {"mode": rng.random_range(0..3), "subjectPattern": noise(rng), "errorUrl": path(rng)}}),
        json!({"rateLimit": {"destination": "shop/p/limiter", "byHeader": name(rng), "exempt": [cidr(rng)]}}),
        json!({"jwt": {"destination": "shop/p/verifier", "header": name(rng), "identityHeaders": [name(rng)]}}),
        json!({"basicAuth": {"destination": backend, "file": "a", "realm": noise(rng)}}),
        json!({"authRequest": {"destination": backend, "host": "${host}", "path": path(rng), "signInUrl": template(rng),
                               "headers": {name(rng): template(rng)}, "identityHeaders": [name(rng)]}}),
        json!({"externalAuth": {"destination": backend, "grpc": is_on, "pathPrefix": path(rng),
                                "requestHeaders": [name(rng)], "bodyBytes": extreme(rng, 0, u16::MAX.into()),
                                "identityHeaders": Vec::from_iter(rng.random::<bool>().then(|| name(rng)))}}),
        json!({"satisfyAny": {"exempt": [cidr(rng)]}}),
        json!({"bodyLimit": {"bytes": pick(rng, &[1, 1 << 32, i64::MAX])}}),
        json!({"compression": {"encodings": encodings, "contentTypes": [format!("a/{}", name(rng))]}}),
        json!({"errorPages": {"destination": backend, "statuses": [300, 599], "path": path(rng),
                              "headers": {name(rng): noise(rng)}}}),
        json!({"headerRewrites": {"request": {name(rng): template(rng)}, "response": {name(rng): template(rng)},
                                  "location": replacement(rng), "cookiePath": replacement(rng)}}),
    ]
}

/// A rate limiter and a token verifier.
fn built_in(rng: &mut StdRng) -> [Destination; 2] {
    let limiter = json!({"requests": extreme(rng, 1, limits::RATE), "burst": extreme(rng, 1, limits::RATE),
                         "periodSeconds": extreme(rng, 1, limits::RATE_PERIOD_SECONDS)});
    let text = |rng: &mut StdRng| format!("a{}z", noise(rng));
    let issuer =
        |rng: &mut StdRng| json!({"name": text(rng), "audiences": [text(rng)], "keySet": pick(rng, &["keys", "gone"])});
    let verifier = json!({"issuers": [issuer(rng), issuer(rng)], "claimHeaders": {"%": text(rng)},
                          "requiredClaims": [{"name": text(rng), "values": [text(rng)]}]});
    [
        json!({"name": "shop/p/limiter", "rateLimiter": limiter}),
        json!({"name": "shop/p/verifier", "tokenVerifier": verifier}),
    ]
    .map(|destination| serde_json::from_value(destination).unwrap())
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
        ("idleTimeoutMillis", json!(extreme(rng, 0, u32::MAX))),
        ("body", json!(noise(rng))),
    ];
    let (filters, mut kept) = (filters(rng).map(|filter| ("filters", filter)), Map::new());
    for (name, value) in parts.into_iter().chain(filters).filter(|_| rng.random()) {
        let mut with = kept.clone();
        match name {
            "filters" => with.entry(name).or_insert(json!([])).as_array_mut().unwrap().push(value),
            _ => drop(with.insert(name.into(), value)),
        }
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
    gateway.secrets.insert("keys".into(), Secret { key_set: Signer::new().key_set(), ..Default::default() });
    let mut tried = BTreeSet::new();
    for mut rng in seeded(12) {
        let mut route = bare.clone();
        route.destinations.extend(built_in(&mut rng));
        route.rules = (0..30).map(|_| rule(&mut rng, route.clone())).collect();
        assert_eq!(validate::route(&route), Ok(()));
        tried.extend(route.rules.iter().flat_map(Rule::all_filters).map(|filter| filter.name()));
        gateway.routes[0] = route;
        rig.serve(&gateway).await;
    }
    // Source ranges and CORS are among them.
    assert_eq!(tried.len(), 2 + 11, "validation refuses all that is tried of some filter: {tried:?}");
}
