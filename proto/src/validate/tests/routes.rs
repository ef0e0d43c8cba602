use prost::Message;
use serde_json::{Value, json};

use super::*;
use crate::{Route, limits};

const WEB: &str = "shop/web/80";

fn with_rule(rule: Value) -> Route {
    let attachments = json!([{"loadBalancer": "gateway", "port": 80}]);
    let spec =
        json!({"origin": origin(), "attachments": attachments, "rules": [rule], "destinations": [{"name": WEB}]});
    serde_json::from_value(spec).unwrap()
}

fn path_is(mode: &str, value: &str) -> Value {
    json!({"matches": [{"path": {"mode": mode, "value": value}}]})
}

#[test]
fn a_rule_may_use_everything_at_once() {
    let changes = json!({"set": {"x-load": "100% \"é\"\t%REQ(a)%"}, "add": {"x-a": ""}, "remove": ["server"]});
    let rule = json!({
        "hostname": "*.example.com",
        "matches": [{
            "path": {"mode": "Prefix", "value": "/a%20b"},
            "method": "GET",
            "headers": [{"name": "host", "value": {"mode": "Regex", "value": "a.*"}}, {"name": "x-absent"}],
            "query": [{"name": "Page", "value": {"value": ""}}],
        }],
        "cases": [{"headers": [{"name": "x-to", "value": {"mode": "Prefix", "value": "/a"}}], "status": 502}],
        "shares": [{"weight": 1_000_000, "destination": WEB, "requestHeaders": changes}, {"weight": 1, "status": 400}],
        "responseHeaders": changes,
        "rewriteHost": "web.shop:8080",
        "rewritePath": {"value": "/", "prefix": true},
        "copies": [{"destination": WEB, "perMillion": 1_000_000}],
        "cors": {"origins": ["https://*.example.com"], "methods": ["*"], "headers": ["X-Token"]},
        "retry": {"attempts": 3, "statuses": [503]},
    });
    assert_eq!(route(&with_rule(rule)), Ok(()));
}

#[test]
fn what_envoy_would_reject_is_refused_with_its_place() {
    let set = |name: &str, value: &str| json!({"requestHeaders": {"set": {name: value}}});
    let header = |value| json!({"matches": [{"headers": [{"name": "a", "value": value}]}]});
    for (rule, words) in [
        (path_is("Prefix", "/a/"), "rules[0]: matches[0]: prefix \"/a/\""),
        (path_is("Prefix", "/a?b"), "no query"),
        (path_is("Exact", "a"), "start with '/'"),
        (path_is("Regex", "(a"), "regular expression \"(a\""),
        (header(json!({"mode": "Prefix", "value": "a"})), "by prefix"),
        (json!({"matches": [{"method": "GET /"}]}), "method"),
        (json!({"matches": [{"query": [{"name": ""}]}]}), "parameter name"),
        (set("host", "a"), "rewrite the hostname"),
        (set(":path", "/"), "header name"),
        (set("X-Up", "a"), "lower case"),
        (set("x-envoy-max-retries", "9"), "Envoy acts on it"),
        (set("x-a", "a\r\nx-b: b"), "x-a: a value must have no line break"),
        (set("x-a", &"%".repeat(4_097)), "up to 4096 bytes"),
        (json!({"shares": [{"weight": 1, "responseHeaders": {"remove": ["host"]}}]}), "shares[0]: responseHeaders"),
        (json!({"shares": [{"destination": WEB}]}), "weight must be from 1"),
        (json!({"shares": [{"weight": 1, "status": 200}]}), "not 200"),
        (json!({"cases": [{"shares": [{"weight": 1, "destination": "a/b/1"}]}]}), "one of the route's destinations"),
        (json!({"copies": [{}]}), "one of the route's destinations"),
        (json!({"status": 101}), "status must be from 200"),
        (json!({"rewriteHost": "*.example.com"}), "wildcard"),
        (json!({"redirect": {"status": 200}}), "redirect: status"),
        (json!({"redirect": {"status": 301, "path": {"value": "/a\n"}}}), "percent-encode"),
        (json!({"matches": [{"path": {"value": "/"}}], "rewritePath": {"value": "/", "prefix": true}}), "every match"),
        (json!({"cors": {"origins": ["a\0"]}}), "origins[0]"),
        (json!({"sourceRanges": {"cidrs": ["all"]}}), "must be a network"),
    ] {
        assert_refused(route(&with_rule(rule)), words);
    }
}

#[test]
fn a_value_from_a_newer_agent_is_not_taken_for_the_default() {
    let mut newer = with_rule(path_is("Exact", "/"));
    newer.rules[0].matches[0].path.as_mut().unwrap().mode = 9;
    assert_refused(route(&newer), "upgrade the hub");
}

#[test]
fn tls_to_a_backend_needs_a_name_unless_it_is_unverified() {
    let check = |tls| destination(&serde_json::from_value(json!({"name": WEB, "tls": tls})).unwrap());
    assert_eq!(check(json!({"unverified": true})), Ok(()));
    assert_refused(check(json!({})), "tls: hostname");
    assert_refused(check(json!({"unverified": true, "authorities": "tls-ca"})), "excludes");
}

#[test]
fn a_large_compiled_table_fits() {
    let name = |index: usize| format!("shop/service-{}/8080", index % 500);
    let case = |index| {
        let header = json!({"name": "x-service", "value": {"value": format!("service-{index}")}});
        json!({"headers": [header], "shares": [{"weight": 1_000_000, "destination": name(index)}]})
    };
    let mut large = with_rule(json!({"cases": (0..limits::CASES).map(case).collect::<Value>()}));
    let backends = json!([{"weight": 1, "nodePort": {"port": 30080, "families": ["IPv4", "IPv6"]}}]);
    let one = |index| serde_json::from_value(json!({"name": name(index), "backends": backends})).unwrap();
    large.destinations = (0..500).map(one).collect();
    assert_eq!(route(&large), Ok(()));
}

#[test]
fn a_small_message_that_grows_large_in_storage_or_in_envoy_is_refused() {
    let escaped = json!({"headers": [{"name": "a", "value": {"value": "<".repeat(1_000)}}]});
    let in_storage = with_rule(json!({"cases": vec![escaped; 200]}));
    assert!(in_storage.encoded_len() < limits::STORED_BYTES / 4);
    assert_refused(route(&in_storage), "bytes to store");

    let mut in_envoy = with_rule(json!({"matches": vec![json!({}); 100], "cases": vec![json!({}); 100]}));
    assert_eq!(route(&in_envoy), Ok(()));
    in_envoy.attachments[0].hostnames = (0..100).map(|index| format!("h{index}.example.com")).collect();
    assert!(in_envoy.encoded_len() < 4_096 && in_envoy.footprint() > limits::TABLE_BYTES);
    assert_refused(route(&in_envoy), "too many combinations");
}

#[test]
fn the_chains_of_a_stream_and_the_wildcards_of_origins_count_as_size() {
    let hostnames: Vec<_> = (0..limits::HOSTNAMES).map(|index| format!("h{index}.test")).collect();
    let on = |ports: u32, stream: &Value| {
        let attachment = |port| json!({"loadBalancer": "gateway", "port": port, "hostnames": hostnames});
        let attachments: Value = (1..=ports).map(attachment).collect();
        route(
            &serde_json::from_value(json!({"origin": origin(), "attachments": attachments, "stream": stream})).unwrap(),
        )
    };
    for stream in [json!([]), json!([{"weight": 1}])] {
        assert_eq!(on(2, &stream), Ok(()));
        assert_refused(on(32, &stream), "too many combinations");
    }

    let admitting = |origin: String| {
        route(&with_rule(json!({"matches": vec![json!({}); 100], "cors": {"origins": vec![origin; 100]}})))
    };
    assert_eq!(admitting("https://*.example.com".into()), Ok(()));
    assert_refused(admitting("a*".repeat(100)), "too many combinations");
}
