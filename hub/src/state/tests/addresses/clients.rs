//! Source ranges behind a provider that hides clients, or names them in PROXY headers.

use super::*;
use crate::state::tests::rig::{SYSTEM, differing};

fn guarded(name: &str) -> Stored {
    let mut service = service(name);
    service.2["spec"]["sourceRanges"] = json!({"cidrs": ["10.0.0.0/8"]});
    service
}

fn proxy(spec: Value) -> Stored {
    ("Proxy", Key::new(SYSTEM, "shared"), json!({ "spec": spec }))
}

/// A hub whose provider has given `balancer`, which is `east/web`, this entry in its front Service's status.
fn provided(balancer: Stored, settings: Value, ingress: Value) -> Leader {
    let mut hub = start([proxy(settings), global("east", json!({})), balancer]);
    let mut service = front(&hub, "east/web").unwrap().clone();
    service["status"] = json!({"loadBalancer": {"ingress": [ingress]}});
    hub.put(("Service", Key::parse(&home("east/web")), service));
    hub.rest();
    hub
}

/// Whether the Envoys get the same listener as from a hub that starts now, and as for clients that they see.
fn listener_is_as_for_seen_clients(hub: &Leader) -> bool {
    let seen = provided(guarded("east/web"), json!({}), json!({"ip": "203.0.113.1"}));
    let mut fresh = hub.successor();
    fresh.rest();
    assert_eq!(hub.served(), fresh.served());
    differing(&seen.served(), &hub.served()).is_empty()
}

#[test]
fn a_sign_of_a_proxying_provider_takes_the_ranges_from_envoy_unless_the_operator_knows_better() {
    for ingress in [json!({"hostname": "lb.example"}), json!({"ip": "203.0.113.1", "ipMode": "Proxy"})] {
        let mut hub = provided(guarded("east/web"), json!({}), ingress);
        assert!(!listener_is_as_for_seen_clients(&hub));
        assert!(listener_is_as_for_seen_clients(then(&mut hub, [proxy(json!({"clientAddress": "Direct"}))])));
    }
    let mut hub = provided(guarded("east/web"), json!({}), json!({"ip": "203.0.113.1"}));
    let config = ("HubConfig", Key::cluster("default"), json!({"spec": {"proxy": {"clientAddress": "Hidden"}}}));
    assert!(!listener_is_as_for_seen_clients(then(&mut hub, [config])));
}

#[test]
fn the_setting_does_not_concern_pool_addresses() {
    let served =
        |settings| start([proxy(settings), pool("198.18.0.0/24"), pooled("east"), guarded("east/web")]).served();
    assert_eq!(served(json!({"clientAddress": "Hidden"})), served(json!({})));
    assert_eq!(served(json!({"clientAddress": "ProxyProtocol", "balancerCIDRs": ["10.0.0.0/8"]})), served(json!({})));
}

#[test]
fn a_front_service_has_no_ranges_that_are_meant_for_the_clients_of_trusted_proxies() {
    let ranges = |balancer| {
        let hub = provided(balancer, json!({}), json!({"ip": "203.0.113.1"}));
        front(&hub, "east/web").unwrap()["spec"]["loadBalancerSourceRanges"].as_array().map_or(0, Vec::len)
    };
    let mut behind_cdn = guarded("east/web");
    behind_cdn.2["spec"]["trustedProxies"] = json!({"cidrs": ["192.0.2.0/24"]});
    assert_eq!([ranges(guarded("east/web")), ranges(behind_cdn)], [1, 0]);
}

#[test]
fn a_proxy_header_follows_the_address_that_the_provider_gives() {
    let mut sending = service("east/web");
    sending.2["spec"]["listeners"][0]["upstream"] = json!({"proxyProtocol": "V2"});
    let mut hub = provided(sending, json!({}), json!({"ip": "203.0.113.1"}));
    let before = hub.served();
    provide(&mut hub, "east/web", "203.0.113.2");
    assert_eq!(differing(&before, &hub.served()).len(), 1);
}

#[test]
fn a_proxy_header_names_a_pool_address_before_the_front_service_shows_it() {
    let mut sending = service("east/web");
    sending.2["spec"]["listeners"][0]["upstream"] = json!({"proxyProtocol": "V2"});
    let mut hub = start([pool("198.18.0.0/24"), pooled("east")]);
    hub.send(sending);
    for _ in 0..10 {
        if front(&hub, "east/web").is_none() {
            hub.round();
        }
    }
    assert_eq!(front(&hub, "east/web").unwrap()["status"]["loadBalancer"]["ingress"], Value::Null);
    hub.update();
    let before = hub.served();
    hub.rest();
    assert_eq!(outcome(&hub, "east/web"), "198.18.0.1");
    assert_eq!(differing(&before, &hub.served()), [""; 0]);
}
