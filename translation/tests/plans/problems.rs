//! The problems that the agent keeps for the plugin and the metrics come and go with their causes.

use std::time::Duration;

use fairlead_proto::Scope;
use jiff::Timestamp;
use k8s_openapi::ByteString;
use serde_json::json;

use crate::rig::Rig;

const SHOP: &str = "
kind: IngressClass
metadata: {name: fairlead}
spec: {controller: fairlead.dev/ingress}
---
kind: Service
metadata: {namespace: shop, name: web}
spec: {type: NodePort, selector: {app: web}, ports: [{port: 80, nodePort: 30080}]}
---
kind: Ingress
metadata: {namespace: shop, name: shop}
spec:
  ingressClassName: fairlead
  tls: [{hosts: [shop.test], secretName: tls}]
  rules: [{host: shop.test, http: {paths: [{path: /, pathType: Prefix, backend: {service: {name: web, port: {number: 80}}}}]}}]
";
const DAY: Duration = Duration::from_secs(86_400);

fn shop() -> Rig {
    let mut rig = Rig::new(&["--gateway-api=false"]);
    crate::services::import_nothing(&mut rig);
    rig.now = "2030-01-01T00:00:00Z".parse().unwrap();
    certify(&mut rig, "shop.test", (2029, 2031));
    set_pods(&mut rig, &[true]);
    rig.load(SHOP);
    rig
}

fn certify(rig: &mut Rig, host: &str, (from, until): (i32, i32)) {
    let (mut params, key) =
        (rcgen::CertificateParams::new([host.to_owned()]).unwrap(), rcgen::KeyPair::generate().unwrap());
    (params.not_before, params.not_after) = (rcgen::date_time_ymd(from, 1, 1), rcgen::date_time_ymd(until, 1, 1));
    let [certificate, key] =
        [params.self_signed(&key).unwrap().pem(), key.serialize_pem()].map(|pem| ByteString(pem.into_bytes()));
    rig.put(json!({"kind": "Secret", "metadata": {"namespace": "shop", "name": "tls"}, "data": {"tls.crt": certificate, "tls.key": key}}));
}

fn set_pods(rig: &mut Rig, ready: &[bool]) {
    let pod = |(index, ready)| json!({"addresses": [format!("10.2.0.{index}")], "conditions": {"ready": ready}});
    rig.put(json!({
        "kind": "EndpointSlice",
        "metadata": {"namespace": "shop", "name": "web", "labels": {"kubernetes.io/service-name": "web"}},
        "addressType": "IPv4",
        "ports": [{"port": 8080}],
        "endpoints": (1..).zip(ready).map(pod).collect::<Vec<_>>(),
    }));
}

/// The reasons under which the metric counts the Ingress, which must be those that the plugin is given.
fn failing(rig: &mut Rig) -> Vec<String> {
    rig.settle();
    let findings = rig.planner().problems();
    let counted = findings
        .failing()
        .iter()
        .filter(|((kind, _), _)| kind == "Ingress")
        .map(|((_, reason), _)| reason.to_string())
        .collect();
    let listed = findings.list(&Scope { kind: "Ingress".into(), ..Scope::default() }).listed;
    assert_eq!(listed.into_iter().map(|problem| problem.reason).collect::<Vec<_>>(), counted);
    counted
}

#[test]
fn a_certificate_expires_with_no_edit_and_its_renewal_ends_the_problem() {
    let (mut rig, end) = (shop(), "2031-01-01T00:00:00Z".parse::<Timestamp>().unwrap());
    assert_eq!(failing(&mut rig), [""; 0]);
    let expiries: Vec<_> = rig.planner().expiries().into_iter().map(|it| (it.origin, it.key, it.end)).collect();
    assert_eq!(expiries, [("Secret/shop/tls".to_owned(), "tls.crt", end)]);

    rig.now = end - Duration::from_secs(1);
    rig.advance(DAY);
    assert_eq!(failing(&mut rig), [""; 0]);
    rig.now = end + Duration::from_secs(1);
    rig.advance(Duration::from_secs(2));
    assert_eq!(failing(&mut rig), ["CertificateExpired"]);
    assert!(rig.events.iter().any(|event| event.starts_with("Ingress shop/shop: Warning CertificateExpired")));
    rig.restart();
    assert_eq!(failing(&mut rig), ["CertificateExpired"]);

    for (host, years, expected) in [
        ("shop.test", (2032, 2033), &["CertificateNotYetValid"][..]),
        ("other.test", (2030, 2033), &["CertificateMismatch"]),
        ("shop.test", (2030, 9999), &[]),
    ] {
        certify(&mut rig, host, years);
        assert_eq!(failing(&mut rig), expected);
    }
    rig.remove("Ingress", "shop/shop");
    rig.settle();
    assert_eq!(rig.planner().expiries(), []);
}

#[test]
fn only_the_first_and_the_last_ready_pod_plan_an_ingress_again() {
    let mut rig = shop();
    set_pods(&mut rig, &[true, true]);
    assert!(rig.settle().iter().all(|subject| !format!("{subject:?}").contains("ingress")));
    set_pods(&mut rig, &[false, false]);
    assert_eq!(failing(&mut rig), ["NoReadyPods"]);
    set_pods(&mut rig, &[false, true]);
    assert_eq!(failing(&mut rig), [""; 0]);
}

#[test]
fn a_missing_backend_is_one_problem_that_ends_with_the_ingress() {
    let mut rig = shop();
    rig.remove("Service", "shop/web");
    rig.settle();
    rig.advance(Duration::from_secs(60));
    assert_eq!(failing(&mut rig), ["BackendNotFound"]);
    rig.remove("Ingress", "shop/shop");
    assert_eq!(failing(&mut rig), [""; 0]);
}
