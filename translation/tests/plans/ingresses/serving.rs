//! Rules, certificates, the load balancer and status.

use fairlead_proto::{Condition, Kind, Status};
use fairlead_translation::catalog::Desired;
use serde_json::{Value, json};

use super::{
    GRACE, accept_routes, balancer, balancer_id, grant, ingress, put, rig, route, secret, showing, told, writes,
};
use crate::rig::Rig;

#[test]
fn rules_and_certificates_give_their_golden_file() {
    let mut rig = rig();
    ["good", "second", "mismatched", "unused"].into_iter().for_each(|name| rig.put(secret(name, name != "mismatched")));
    rig.load(include_str!("rules.yaml"));
    rig.advance(GRACE);
    grant(&mut rig, "192.0.2.1");
    rig.assert_golden("ingresses/rules");
}

#[test]
fn annotations_give_their_golden_file() {
    let mut rig = rig();
    rig.load(include_str!("annotations.yaml"));
    rig.assert_golden("ingresses/annotations");
}

#[test]
fn the_first_ingress_makes_the_load_balancer_and_only_the_class_takes_it_away() {
    let mut rig = rig();
    let id = balancer_id(&mut rig);
    assert_eq!(rig.hub()[&id], Desired::Held);
    put(&mut rig, ingress("one", "web"));
    let first = balancer(&mut rig).unwrap();
    grant(&mut rig, "192.0.2.1");

    rig.remove("Ingress", "shop/one");
    rig.settle();
    assert_eq!(balancer(&mut rig).as_ref(), Some(&first));
    rig.restart();
    assert_eq!(rig.hub()[&id], Desired::Held);
    put(&mut rig, ingress("two", "web"));
    assert_eq!(balancer(&mut rig), Some(first));

    rig.remove("IngressClass", "fairlead");
    rig.settle();
    assert!(rig.hub().keys().all(|(kind, _)| *kind == Kind::NodeSet));
}

#[test]
fn an_ingress_with_no_class_is_served_only_by_a_default_class() {
    let mut rig = rig();
    let mut classless = ingress("one", "web");
    classless["spec"]["ingressClassName"] = Value::Null;
    put(&mut rig, classless);
    assert_eq!(route(&mut rig, "one"), None);
    let mut class = rig.objects.values().find(|object| object["kind"] == "IngressClass").unwrap().clone();
    class["metadata"]["annotations"] = json!({
        "ingressclass.kubernetes.io/is-default-class": "true",
        "fairlead.dev/address": "192.0.2.9",
    });
    put(&mut rig, class);
    assert!(route(&mut rig, "one").is_some());
    assert_eq!(balancer(&mut rig).unwrap().addressing.unwrap().requested, ["192.0.2.9"]);
}

#[test]
fn a_status_is_written_once_and_cleared_only_if_we_wrote_it() {
    let mut rig = rig();
    put(&mut rig, ingress("one", "web"));
    assert_eq!(writes(&mut rig), json!({}));
    grant(&mut rig, "192.0.2.1");
    let shown = |rig: &mut Rig| writes(rig)["Ingress shop/one status"]["set"]["/status/loadBalancer"]["ingress"].take();
    assert_eq!(shown(&mut rig), json!([{"ip": "192.0.2.1"}]));

    let mut served = showing(ingress("one", "web"), "192.0.2.1", "fairlead");
    put(&mut rig, served.clone());
    assert_eq!(writes(&mut rig), json!({}));
    rig.restart();
    assert_eq!(writes(&mut rig), json!({}));

    served["spec"]["ingressClassName"] = json!("nginx");
    put(&mut rig, served.clone());
    assert_eq!(shown(&mut rig), json!([]));
    put(&mut rig, showing(served, "192.0.2.2", "nginx-ingress-controller"));
    assert_eq!(writes(&mut rig), json!({}));
}

#[test]
fn a_backend_that_is_seen_late_fails_no_request_and_holds_back_no_certificate() {
    let mut rig = rig();
    put(&mut rig, ingress("one", "web"));
    let before = route(&mut rig, "one");
    let mut edited = ingress("one", "late");
    edited["spec"]["tls"] = json!([{"secretName": "good"}]);
    put(&mut rig, secret("good", true));
    put(&mut rig, edited);
    assert_eq!(route(&mut rig, "one"), before);
    assert!(rig.hub().iter().any(|((kind, _), sent)| *kind == Kind::Secret && *sent != Desired::Held));
    rig.advance(GRACE);
    assert_eq!(route(&mut rig, "one").unwrap().rules[0].status, 503);
}

#[test]
fn a_host_with_no_secret_is_reported_unless_another_ingress_has_a_certificate_for_it() {
    let mut rig = rig();
    let (mut lender, mut borrower) = (ingress("lender", "web"), ingress("borrower", "web"));
    lender["spec"]["tls"] = json!([{"hosts": ["*.shop.test"], "secretName": "good"}]);
    borrower["spec"]["tls"] = json!([{"hosts": ["a.shop.test", "alone.test"]}]);
    [secret("good", true), lender, borrower].into_iter().for_each(|it| put(&mut rig, it));
    let told = Vec::from_iter(rig.events.iter().filter(|event| event.contains("InvalidCertificate")));
    assert!(told.len() == 1 && told[0].contains("a certificate for alone.test. Add"), "{told:?}");
}

#[test]
fn a_new_ingress_shows_its_address_only_once_its_route_and_its_certificate_are_served() {
    let mut rig = rig();
    put(&mut rig, showing(ingress("old", "web"), "192.0.2.1", "fairlead"));
    grant(&mut rig, "192.0.2.1");
    let is_shown = |rig: &mut Rig, name: &str| !writes(rig)[format!("Ingress shop/{name} status")].is_null();
    let unready = |kind: &str| Condition { r#type: kind.into(), reason: "Pending".into(), ..Default::default() };

    put(&mut rig, ingress("plain", "web"));
    assert!(!is_shown(&mut rig, "plain"));
    accept_routes(&mut rig, &[unready("Accepted")]);
    assert_eq!((writes(&mut rig), rig.events.len()), (json!({}), 0), "the old Ingress keeps its address");
    accept_routes(&mut rig, &[]);
    assert!(is_shown(&mut rig, "plain"));

    let mut secure = ingress("secure", "web");
    secure["spec"]["tls"] = json!([{"hosts": ["shop.test"], "secretName": "good"}]);
    [secret("good", true), secure].into_iter().for_each(|it| put(&mut rig, it));
    assert_eq!(route(&mut rig, "secure"), None, "the certificate goes first");
    let (id, addresses) = (balancer_id(&mut rig), vec!["192.0.2.1".to_owned()]);
    rig.answer(&id, Status { addresses: addresses.clone(), conditions: vec![unready("Ready")], ..Default::default() });
    rig.advance(GRACE * 3);
    accept_routes(&mut rig, &[]);
    assert!(!is_shown(&mut rig, "secure") && told(&rig, "Ingress shop/secure", "Pending"));
    rig.answer(&id, Status { addresses, ..Default::default() });
    assert!(is_shown(&mut rig, "secure"));
}
