//! What becomes of a served Service while an annotation is bad, or the hub is gone.

use fairlead_proto::put::Object;
use fairlead_proto::{Kept, LoadBalancer};

use super::*;
use crate::rig::Leads;

const ADDRESS: &str = "192.0.2.5";

fn node(name: &str, pool: &str) -> Value {
    let status = json!({"addresses": [{"type": "InternalIP", "address": "10.0.0.1"}]});
    object("Node", name, &json!({"metadata": {"labels": {"pool": pool}}, "status": status}))
}

fn ports(numbers: &[u32]) -> Value {
    numbers.iter().map(|port| json!({"port": port, "protocol": "TCP", "nodePort": 30_000 + port})).collect()
}

fn served() -> Rig {
    let annotations = json!({
        "fairlead.dev/address": ADDRESS,
        "fairlead.dev/ip-families": "IPv6,IPv4",
        "fairlead.dev/share-address": "key",
        "fairlead.dev/node-selector": "pool=edge",
    });
    let spec = json!({"type": "LoadBalancer", "selector": {"app": "web"}, "ports": ports(&[1, 2])});
    let mut rig = Rig::new(&["--ingress=false", "--gateway-api=false"]);
    import_nothing(&mut rig);
    rig.put(node("a", "edge"));
    rig.put(node("b", "core"));
    rig.put(object("Service", "web", &json!({"metadata": {"annotations": annotations}, "spec": spec})));
    rig.settle();
    rig.connect();
    serve(&mut rig);
    rig
}

fn serve(rig: &mut Rig) {
    Reply { addresses: vec![ADDRESS.into()], ..Reply::default() }.send(rig, "web");
    store(rig);
}

fn store(rig: &mut Rig) {
    rig.settle();
    rig.store();
    rig.settle();
}

fn web(rig: &Rig) -> Value {
    rig.objects[&("Service".to_owned(), key("web"))].clone()
}

fn balancer(rig: &mut Rig) -> LoadBalancer {
    match rig.hub().remove(&service::id(&key("web"))) {
        Some(Desired::Present(_, Object::LoadBalancer(balancer))) => balancer,
        other => panic!("{other:?}"),
    }
}

/// `Ready` as `STATUS REASON`. The address must still show.
fn ready(rig: &Rig) -> String {
    let status = &web(rig)["status"];
    assert_eq!(status["loadBalancer"]["ingress"][0]["ip"], ADDRESS);
    let ready = status["conditions"].as_array().unwrap().iter().find(|it| it["type"] == "fairlead.dev/Ready").unwrap();
    format!("{} {}", ready["status"].as_str().unwrap(), ready["reason"].as_str().unwrap())
}

fn restart_with(rig: &mut Rig, load_balancer: Option<LoadBalancer>) {
    rig.restart();
    rig.connect();
    let ((kind, name), kept) = (service::id(&key("web")), Some(Kept { load_balancer }));
    rig.hear(hub_message::Body::Status(Status { kind: kind.into(), name, kept, ..Status::default() }));
}

#[test]
fn a_bad_annotation_holds_back_only_its_own_field() {
    for name in ["address", "ip-families", "share-address", "node-selector"] {
        for restarts in [false, true] {
            let mut rig = served();
            let (before, mut service) = (balancer(&mut rig), web(&rig));
            service["metadata"]["annotations"][format!("fairlead.dev/{name}")] = json!("a/b in (");
            service["metadata"]["annotations"]["fairlead.dev/source-ranges"] = json!("10.0.0.0/8");
            service["spec"]["ports"] = ports(&[1, 3]);
            rig.put(service);
            if restarts {
                restart_with(&mut rig, Some(before.clone()));
            }
            rig.settle();
            rig.put(node("c", "edge"));
            rig.settle();
            serve(&mut rig);

            let after = balancer(&mut rig);
            assert_eq!(after.addressing, before.addressing, "{name}");
            assert_eq!(after.source_ranges.as_ref().unwrap().cidrs, ["10.0.0.0/8"], "{name}");
            assert_eq!(after.listeners.iter().map(|listener| listener.port).collect::<Vec<_>>(), [1, 3], "{name}");
            let placement = after.listeners[0].backends[0].to_node_port().unwrap().placement.as_ref().unwrap();
            assert_eq!(placement.nodes.keys().collect::<Vec<_>>(), ["a", "c"], "{name}");
            assert_eq!(ready(&rig), "True Serving");

            restart_with(&mut rig, Some(after.clone()));
            assert_eq!((balancer(&mut rig), rig.store()), (after, Vec::new()), "{name}");
        }
    }
}

#[test]
fn a_client_must_pass_both_the_field_and_the_annotation_and_a_misspelt_key_admits_none() {
    let mut rig = served();
    for (key, admitted, verdict) in
        [("source-ranges", &["10.1.0.0/16"][..], "True Serving"), ("source-range", &[], "False MisspeltGuard")]
    {
        let mut service = web(&rig);
        service["metadata"]["annotations"] = json!({format!("fairlead.dev/{key}"): "10.1.0.0/16, 192.0.2.0/24"});
        service["spec"]["loadBalancerSourceRanges"] = json!(["10.0.0.0/8"]);
        rig.put(service);
        rig.settle();
        serve(&mut rig);
        assert_eq!(balancer(&mut rig).source_ranges.unwrap().cidrs, admitted);
        assert_eq!(ready(&rig), verdict);
    }
}

#[test]
fn a_guard_that_is_written_as_a_label_admits_none() {
    let mut rig = served();
    let mut service = web(&rig);
    service["metadata"]["labels"] = json!({"fairlead.dev/source-ranges": "192.0.2.7"});
    rig.put(service);
    rig.settle();
    serve(&mut rig);
    assert_eq!(balancer(&mut rig).source_ranges.unwrap().cidrs, [""; 0]);
    assert_eq!(ready(&rig), "False MisspeltGuard");
}

#[test]
fn ready_is_unknown_while_the_hub_is_long_out_of_reach() {
    let mut rig = served();
    rig.disconnect();
    rig.advance(Duration::from_secs(30));
    assert_eq!(rig.store(), []);
    rig.advance(Duration::from_secs(90));
    store(&mut rig);
    assert_eq!(ready(&rig), "Unknown HubUnreachable");
    rig.restart();
    rig.advance(Duration::from_secs(120));
    assert_eq!(rig.store(), []);
    rig.connect();
    serve(&mut rig);
    assert_eq!(ready(&rig), "True Serving");
}

#[test]
fn a_service_that_the_hub_no_longer_has_is_not_ready() {
    let mut rig = served();
    rig.disconnect_because("RemovedFromHub", "The hub has dropped this tenant.");
    store(&mut rig);
    assert_eq!(ready(&rig), "False RemovedFromHub");

    let mut rig = served();
    let (kind, name) = service::id(&key("web"));
    let digest = balancer(&mut rig).digest().as_bytes().to_vec();
    let refusal = Refusal { kind: kind.into(), name, digest, reason: "NotStored".into(), ..Refusal::default() };
    for (load_balancer, verdict) in [(Some(balancer(&mut rig)), "True Serving"), (None, "False NotStored")] {
        rig.hear(hub_message::Body::Refusal(Refusal { kept: Some(Kept { load_balancer }), ..refusal.clone() }));
        store(&mut rig);
        assert_eq!(ready(&rig), verdict);
    }

    let mut rig = served();
    let mut service = web(&rig);
    service["metadata"]["annotations"]["fairlead.dev/address"] = json!("nowhere");
    rig.put(service);
    restart_with(&mut rig, None);
    store(&mut rig);
    assert_eq!(ready(&rig), "False InvalidAnnotation");
}

#[test]
fn a_selector_that_only_an_earlier_release_could_read_keeps_its_nodes() {
    for recorded in [Some("'cores=4'"), None] {
        let mut rig = served();
        let (mut before, mut service) = (balancer(&mut rig), web(&rig));
        before.annotations =
            recorded.map(|text| ("fairlead.dev/node-selector".into(), text.into())).into_iter().collect();
        service["metadata"]["annotations"]["fairlead.dev/node-selector"] = json!("'cores=4'");
        rig.put(service);
        restart_with(&mut rig, Some(before.clone()));
        assert_eq!(balancer(&mut rig).listeners, before.listeners);
    }
}

#[test]
fn an_unreadable_adopt_takes_no_new_service() {
    let mut rig = served();
    let spec = json!({"type": "LoadBalancer", "ports": ports(&[1])});
    rig.put(object(
        "Service",
        "new",
        &json!({"metadata": {"annotations": {"fairlead.dev/adopt": "no"}}, "spec": spec}),
    ));
    rig.settle();
    assert_eq!(rig.hub().get(&service::id(&key("new"))), None);
    assert!(rig.events.iter().any(|event| event.contains("shop/new") && event.contains("use true or false")));
}
