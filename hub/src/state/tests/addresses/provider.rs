//! What a provider is asked for.

use super::*;

const OPEN: &str = "203.0.113.1";
const RESERVED: &str = "203.0.113.200";
const METALLB: &str = "metallb.io/loadBalancerIPs";

fn east(requestable: &[&str]) -> Stored {
    global("east", json!({"requestableCIDRs": requestable, "annotations": {"allow": ["*"]}}))
}

/// What the front Service of `east/web` asks for, in either way.
fn asked(hub: &Leader) -> Option<&str> {
    let front = front(hub, "east/web")?;
    front["spec"]["loadBalancerIP"].as_str().or(front["metadata"]["annotations"][METALLB].as_str())
}

const WAYS: [fn(&str) -> Stored; 2] = [|ip| requesting("east/web", ip), |ip| annotated("east/web", METALLB, ip)];

#[test]
fn only_a_requestable_address_is_asked_for_whatever_the_agent_says_that_it_shows() {
    for ask in WAYS {
        let mut hub = start([global("east", json!({"annotations": {"allow": ["*"]}})), showing(ask(OPEN), OPEN)]);
        assert_eq!((outcome(&hub, "east/web").as_str(), front(&hub, "east/web")), ("AddressNotRequestable", None));
        assert_eq!(asked(then(&mut hub, [east(&["203.0.113.0/25"])])), Some(OPEN));
        provide(&mut hub, "east/web", OPEN);

        assert_eq!(asked(then(&mut hub, [showing(ask(RESERVED), RESERVED)])), Some(OPEN));
        assert_eq!(outcome(&hub, "east/web"), format!("{OPEN} AddressNotRequestable"));
    }
}

#[test]
fn a_request_that_was_honoured_stands_and_one_that_was_not_is_withdrawn() {
    for ask in WAYS {
        let mut hub = start([east(&["0.0.0.0/0"]), ask(RESERVED)]);
        assert_eq!(asked(then(&mut hub.successor(), [east(&[])])), None);

        // An earlier release kept no record of it in the ledger.
        provide(&mut hub, "east/web", RESERVED);
        hub.delete_all("Ledger");
        hub.send(east(&[]));
        let mut hub = hub.successor();
        assert_eq!((hub.rest().get("Service"), outcome(&hub, "east/web").as_str()), (None, RESERVED));

        delete_namespace(&mut hub, "east");
        then(&mut hub, [requesting("east/other", RESERVED)]);
        assert_eq!(outcome(&hub, "east/other"), "AddressNotRequestable");
        assert_eq!(asked(then(&mut hub, [ask(RESERVED)])), Some(RESERVED));
    }
}

#[test]
fn a_load_balancer_may_pin_the_address_that_it_was_given_and_take_it_to_a_share_key() {
    let mut hub = start([east(&[]), service("east/web")]);
    provide(&mut hub, "east/web", RESERVED);
    let mut sharing = requesting("east/web", RESERVED);
    sharing.2["spec"]["addressing"]["shareKey"] = json!("key");
    then(&mut hub, [sharing]);
    let name = hub.get("LoadBalancer", "tenant-east/web")["status"]["frontService"].as_str().unwrap();
    assert!(name.starts_with("shared-key"));
    assert_eq!(front(&hub, &format!("east/{name}")).unwrap()["spec"]["loadBalancerIP"], RESERVED);
}

#[test]
fn an_external_proxys_address_is_never_asked_for_even_by_a_load_balancer_that_was_on_it() {
    let edge = |ip: &str| ("Proxy", Key::parse("system/edge"), json!({"spec": {"external": {"addresses": [ip]}}}));
    let mut hub = start([edge(OPEN), global("east", json!({"proxy": "edge"})), requesting("east/web", OPEN)]);
    assert_eq!(outcome(&hub, "east/web"), OPEN);
    assert_eq!(asked(then(&mut hub, [east(&["0.0.0.0/0"])])), None);
    assert_eq!(asked(then(&mut hub, [east(&[]), edge(RESERVED)])), None);
}

#[test]
fn an_address_is_requested_by_name_only_under_a_key_that_the_operator_lists_in_full() {
    let key = "service.beta.kubernetes.io/azure-pip-name";
    let mut hub = start([east(&["0.0.0.0/0"]), annotated("east/web", key, "reserved")]);
    assert_eq!(outcome(&hub, "east/web"), "AddressNotRequestable");
    then(&mut hub, [global("east", json!({"annotations": {"allow": [key]}}))]);
    assert_eq!(front(&hub, "east/web").unwrap()["metadata"]["annotations"][key], "reserved");
}

#[test]
fn a_request_passes_once_a_management_node_has_left_the_address() {
    let node =
        ("Node", Key::cluster("node"), json!({"status": {"addresses": [{"type": "InternalIP", "address": OPEN}]}}));
    let mut hub = start([node.clone(), east(&["0.0.0.0/0"]), requesting("east/web", OPEN)]);
    hub.settle();
    assert_eq!(outcome(&hub, "east/web"), "AddressUnavailable");
    hub.put(gone(node));
    hub.settle();
    assert_eq!(asked(&hub), Some(OPEN));
}

#[test]
fn an_address_that_a_passed_annotation_requests_is_not_also_asked_for_by_the_field() {
    let mut both = annotated("east/web", METALLB, OPEN);
    both.2["spec"]["addressing"]["requested"] = json!([OPEN]);
    let mut hub = start([east(&["0.0.0.0/0"]), both]);
    assert_eq!((asked(&hub), &front(&hub, "east/web").unwrap()["spec"]["loadBalancerIP"]), (Some(OPEN), &Value::Null));
    then(&mut hub, [global("east", json!({"requestableCIDRs": ["0.0.0.0/0"]}))]);
    assert_eq!(front(&hub, "east/web").unwrap()["spec"]["loadBalancerIP"], OPEN);
}
