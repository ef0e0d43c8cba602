use serde_json::{Value, json};

use super::*;
use crate::{Export, LoadBalancer, limits};

fn balancer(audience: &str, mut listener: Value) -> Checked {
    listener["port"] = json!(443);
    listener["protocol"] = listener.get("protocol").cloned().unwrap_or(json!("TCP"));
    let addressing = json!({"families": ["IPv4"]});
    let spec = json!({"origin": origin(), "addressing": addressing, "audience": audience, "listeners": [listener]});
    load_balancer(&serde_json::from_value::<LoadBalancer>(spec).unwrap())
}

fn to_export(exporter: &str) -> Value {
    json!({"weight": 1, "export": {"exporter": exporter, "namespace": "shop", "name": "auth", "port": 80}})
}

fn to_nodes() -> Value {
    json!({"weight": 1, "nodePort": {"port": 30080, "families": ["IPv4"]}})
}

#[test]
fn the_servers_of_a_port_must_fit_together() {
    let https = json!({"mode": "HTTPS", "hostname": "*.example.com", "certificates": ["tls-a"]});
    let passthrough = json!({"mode": "TLSPassthrough"});
    assert_eq!(balancer("Public", json!({"servers": [https, passthrough]})), Ok(()));
    for (listener, words) in [
        (json!({"servers": [https, {}]}), "both plain HTTP and TLS"),
        (json!({"servers": [https, https]}), "\"*.example.com\" twice"),
        (json!({"servers": [{}], "protocol": "UDP"}), "servers need TCP"),
        (json!({"servers": [{}], "backends": [to_nodes()]}), "both servers and backends"),
        (json!({"servers": [{"hostname": "a.*.com"}]}), "servers[0]: hostname"),
        (json!({"servers": [{"mode": "TLSPassthrough", "clientValidation": {}}]}), "ends TLS"),
        (json!({"servers": [{"mode": "HTTPS", "certificates": ["../ca"]}]}), "certificates[0]"),
    ] {
        assert_refused(balancer("Public", listener), words);
    }
}

#[test]
fn a_tenant_has_room_for_few_listeners_that_are_full_of_tls_servers() {
    let server = |index| json!({"mode": "HTTPS", "hostname": format!("h{index}.test"), "certificates": ["tls-a"]});
    let servers: Value = (0..limits::SERVERS).map(server).collect();
    let full: LoadBalancer = serde_json::from_value(json!({"listeners": [{"servers": servers}]})).unwrap();
    assert!((1..=4).contains(&(limits::TENANT_BYTES / full.footprint())), "{}", full.footprint());
}

#[test]
fn the_audiences_of_sharing_reach_nothing_but_exports() {
    assert_eq!(balancer("Public", json!({"backends": [to_nodes(), to_export("west"), {"weight": 1}]})), Ok(()));
    assert_eq!(balancer("Importer", json!({"backends": [to_export("west")]})), Ok(()));
    assert_eq!(balancer("Management", json!({"backends": [to_export("")]})), Ok(()));
    for audience in ["Importer", "Management"] {
        assert_refused(balancer(audience, json!({"backends": [to_nodes()]})), "only the audience Public");
        assert_refused(balancer(audience, json!({"servers": [{}]})), "only the audience Public");
    }
    assert_refused(balancer("Management", json!({"backends": [to_export("west")]})), "must be empty");
    assert_refused(balancer("Importer", json!({"backends": [to_export("")]})), "export.exporter");
    assert_refused(balancer("Importer", json!({"backends": [to_export("west"), to_export("west")]})), "twice");
}

#[test]
fn a_load_balancer_behind_the_relay_has_one_export_on_each_tcp_port() {
    let check = |audience: &str, more: Value| {
        let mut listener = json!({"port": 10001, "protocol": "TCP", "backends": [to_export("west")]});
        listener.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
        let mut spec = json!({"origin": origin(), "addressing": {"families": ["IPv4"]}, "listeners": [listener]});
        (spec["audience"], spec["throughRelay"]) = (json!(audience), json!(true));
        load_balancer(&serde_json::from_value::<LoadBalancer>(spec).unwrap())
    };
    assert_eq!(check("Importer", json!({})), Ok(()));
    assert_eq!(check("Importer", json!({"carriesDatagrams": true})), Ok(()));
    assert_refused(check("Public", json!({})), "only for the audience Importer");
    for (listener, words) in [
        (json!({"protocol": "UDP"}), "needs TCP"),
        (json!({"backends": []}), "exactly one backend"),
        (json!({"backends": [to_export("west"), to_export("north")]}), "exactly one backend"),
        (json!({"sourceRanges": {}}), "clients' addresses"),
        (json!({"carriesDatagrams": true, "upstream": {}}), "no upstream settings"),
    ] {
        assert_refused(check("Importer", listener), words);
    }
    assert_refused(balancer("Importer", json!({"carriesDatagrams": true})), "needs throughRelay");
}

#[test]
fn an_export_holds_only_what_a_service_could() {
    let check = |mut spec: Value| {
        spec["origin"] = json!(origin());
        export(&serde_json::from_value::<Export>(spec).unwrap())
    };
    let port = |name, protocol| json!({"name": name, "port": 53, "protocol": protocol});
    let names = json!({"default": {"namespace": "shop", "name": "dns"}, "west": {}});
    assert_eq!(check(json!({"names": names, "ports": [port("a", "TCP"), port("b", "UDP")]})), Ok(()));
    for (spec, words) in [
        (json!({"names": {"west": {"name": "dns"}}}), "for the peer west: the namespace"),
        (json!({"names": {"west": {"namespace": "shop", "name": "a/b"}}}), "the name \"a/b\""),
        (json!({"labels": {"app": "two words"}}), "label value"),
        (json!({"ports": [port("a", "TCP"), port("b", "TCP")]}), "53/TCP twice"),
        (json!({"ports": [port("a", "TCP"), port("", "UDP")]}), "must have a name"),
        (json!({"ports": [{"port": 1, "protocol": "TCP", "nodePort": {"port": 0}}]}), "nodePort.port"),
    ] {
        assert_refused(check(spec), words);
    }
}
