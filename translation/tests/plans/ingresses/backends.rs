//! Companions, mirrors and the annotations of a backend.

use std::time::Duration;

use fairlead_proto::put::Object;
use fairlead_proto::upstream::Algorithm;
use fairlead_proto::{Backend, Destination, Family, NodePort};
use fairlead_runtime::{Key, ObjectRef};
use fairlead_translation::catalog::Desired;
use k8s_openapi::api::core::v1::Service;
use serde_json::{Value, json};

use super::{ingress, put, rig, route, writes};
use crate::rig::{Leads, Rig};

const DRAIN: Duration = Duration::from_secs(30);

fn service(name: &str) -> Value {
    let ports =
        json!([{"name": "http", "port": 80, "protocol": "TCP"}, {"name": "admin", "port": 81, "protocol": "TCP"}]);
    let spec = json!({"selector": {"app": name}, "ports": ports});
    json!({"kind": "Service", "metadata": {"namespace": "shop", "name": name}, "spec": spec})
}

fn mirror(exporter: &str, port: u32) -> Value {
    let mut mirror = service(&format!("app-{exporter}"));
    mirror["metadata"]["labels"] = json!({
        "fairlead.dev/mirror-of": exporter,
        "fairlead.dev/origin-namespace": "shop",
        "fairlead.dev/origin-name": "app",
    });
    mirror["spec"] = json!({"ports": [{"name": "http", "port": port}]});
    mirror
}

fn slice(service: &str, family: &str, address: &str) -> Value {
    let name = format!("{service}-{}", family.to_lowercase());
    json!({
        "kind": "EndpointSlice",
        "metadata": {"namespace": "shop", "name": name, "labels": {"kubernetes.io/service-name": service}},
        "addressType": family,
        "ports": [{"name": "http", "port": 8080}],
        "endpoints": [{"addresses": [address], "nodeName": "a"}],
    })
}

/// Creates the Service that is wanted, as an API server with these families would.
fn create(rig: &mut Rig, name: &str, families: &[&str]) -> Value {
    let mut companion = writes(rig)[format!("Service shop/{name}")]["create"].take();
    companion["spec"]["ports"][0]["nodePort"] = json!(31000);
    companion["spec"]["ipFamilies"] = json!(families);
    put(rig, companion.clone());
    companion
}

fn destination(rig: &mut Rig, ingress: &str) -> Destination {
    route(rig, ingress).unwrap().destinations.remove(0)
}

fn node_port(rig: &mut Rig, ingress: &str) -> NodePort {
    destination(rig, ingress).backends[0].to_node_port().unwrap().clone()
}

#[test]
fn the_old_version_serves_until_the_companion_has_a_node_port() {
    let mut rig = rig();
    put(&mut rig, ingress("one", "web"));
    put(&mut rig, service("app"));
    put(&mut rig, ingress("one", "app"));
    assert_eq!(node_port(&mut rig, "one").port, 30080);
    let companion = create(&mut rig, "app-nodeport", &["IPv4"]);
    assert_eq!(companion["spec"]["ports"].as_array().unwrap().len(), 1, "the admin port stays closed");
    assert_eq!(node_port(&mut rig, "one").port, 31000);
    assert_eq!(writes(&mut rig), json!({}));
}

#[test]
fn a_companion_that_cannot_be_made_holds_nothing_back() {
    for refused in [true, false] {
        let mut rig = rig();
        put(&mut rig, service("app"));
        put(&mut rig, ingress("one", "app"));
        assert_eq!(route(&mut rig, "one"), None);
        if refused {
            rig.failures.insert(ObjectRef::of::<Service>(&Key::parse("shop/app-nodeport")), "exceeded quota".into());
            rig.written();
            assert_eq!(route(&mut rig, "one"), None, "one failed write must change nothing");
            rig.advance(Duration::from_secs(3));
        } else {
            rig.advance(Duration::from_secs(10));
        }
        assert_eq!(destination(&mut rig, "one").backends, []);
        for told in ["Service shop/app", "Ingress shop/one"] {
            assert!(rig.events.iter().any(|event| event.starts_with(&format!("{told}: Warning CompanionFailed"))));
        }
        create(&mut rig, "app-nodeport", &["IPv4"]);
        assert_eq!(node_port(&mut rig, "one").port, 31000);
    }
}

#[test]
fn a_companion_goes_a_drain_time_after_the_last_need_also_across_a_restart() {
    let mut rig = rig();
    [service("app"), ingress("one", "app"), ingress("two", "app")].into_iter().for_each(|it| put(&mut rig, it));
    create(&mut rig, "app-nodeport", &["IPv4"]);
    rig.remove("Ingress", "shop/one");
    rig.settle();
    rig.advance(DRAIN * 2);
    assert_eq!(writes(&mut rig), json!({}));

    rig.remove("Ingress", "shop/two");
    rig.settle();
    rig.restart();
    rig.advance(DRAIN / 2);
    assert_eq!(writes(&mut rig), json!({}));
    rig.advance(DRAIN / 2);
    assert_eq!(writes(&mut rig), json!({"Service shop/app-nodeport": "delete"}));
}

#[test]
fn a_port_that_is_no_longer_needed_drains_and_leaves_the_companion() {
    let mut rig = rig();
    [service("app"), ingress("one", "app")].into_iter().for_each(|it| put(&mut rig, it));
    let mut companion = create(&mut rig, "app-nodeport", &["IPv4"]);
    let mut moved = ingress("one", "app");
    moved["spec"]["rules"][0]["http"]["paths"][0]["backend"]["service"]["port"] = json!({"name": "admin"});
    put(&mut rig, moved);
    let ports = |rig: &mut Rig| writes(rig)["Service shop/app-nodeport"]["set"]["/spec/ports"].take();
    companion["spec"]["ports"] = ports(&mut rig);
    assert_eq!(companion["spec"]["ports"][0]["nodePort"], 31000);
    companion["spec"]["ports"][1]["nodePort"] = json!(31001);
    put(&mut rig, companion.clone());
    assert_eq!((node_port(&mut rig, "one").port, writes(&mut rig)), (31001, json!({})));
    rig.advance(DRAIN);
    assert_eq!(ports(&mut rig), json!([companion["spec"]["ports"][1]]));
}

#[test]
fn a_headless_service_without_a_selector_is_reached_in_the_families_of_its_slices() {
    for (cluster, family, address) in
        [(&["IPv4"][..], Family::IPv4, "10.1.0.1"), (&["IPv4", "IPv6"], Family::IPv6, "fd00::1")]
    {
        let mut rig = rig();
        let mut manual = service("app");
        manual["spec"]["selector"] = Value::Null;
        manual["spec"]["clusterIP"] = json!("None");
        manual["spec"]["ipFamilies"] = json!(["IPv4", "IPv6"]);
        let objects = [manual, slice("app", family.as_str_name(), address), ingress("one", "app")];
        objects.into_iter().for_each(|it| put(&mut rig, it));
        assert_eq!(writes(&mut rig)["Service shop/app-nodeport"]["create"]["spec"]["ipFamilies"], Value::Null);
        create(&mut rig, "app-nodeport", cluster);
        assert_eq!(node_port(&mut rig, "one").families().collect::<Vec<_>>(), [family]);
        let writes = writes(&mut rig);
        let copies: Vec<_> =
            writes.as_object().unwrap().values().map(|write| &write["create"]["endpoints"][0]).collect();
        assert!(copies.len() == 1 && copies[0]["addresses"][0] == address, "{writes}");
    }
}

#[test]
fn a_backend_sets_its_client_by_annotation_and_hears_of_bad_values() {
    let mut rig = rig();
    let mut app = service("app");
    app["metadata"]["annotations"] = json!({
        "fairlead.dev/node-local": "True",
        "fairlead.dev/hash-header": " X-User ",
        "fairlead.dev/retry-budget": "5%",
        "fairlead.dev/max-concurrent-requests": "many",
        "fairlead.dev/node-locl": "true",
    });
    [app, slice("app", "IPv4", "10.1.0.1"), ingress("one", "app")].into_iter().for_each(|it| put(&mut rig, it));
    assert_eq!(create(&mut rig, "app-nodeport-local", &["IPv4"])["spec"]["externalTrafficPolicy"], "Local");
    assert_eq!(node_port(&mut rig, "one").placement.unwrap().nodes, [("a".to_owned(), 1)].into());
    let Destination { upstream, hash_header, retry_budget, max_concurrent_requests, .. } = destination(&mut rig, "one");
    assert_eq!((upstream.unwrap().algorithm(), &*hash_header), (Algorithm::SourceHash, "x-user"));
    assert_eq!((retry_budget.unwrap().percent, max_concurrent_requests), (5, 0));
    let told: Vec<_> = rig.events.iter().filter(|event| event.starts_with("Service shop/app:")).collect();
    assert!(
        told.len() == 2 && told[0].contains("\"many\"") && told[1].ends_with("fairlead.dev/node-local?"),
        "{told:?}"
    );
}

#[test]
fn mirrors_and_local_services_stand_in_for_a_service_in_order() {
    let mut rig = rig();
    let mut app = service("app");
    app["metadata"]["annotations"] = json!({"fairlead.dev/failover-to": "app-west, app-gone, web, app-north"});
    app["spec"]["type"] = json!("LoadBalancer");
    app["spec"]["ports"] = json!([{"name": "http", "port": 80, "nodePort": 30001}]);
    let objects = [mirror("west", 80), mirror("north", 8080), app, ingress("one", "app"), ingress("two", "app-west")];
    objects.into_iter().for_each(|it| put(&mut rig, it));
    let exports = |backends: &[Backend]| {
        let shown = |backend: &Backend| backend.to_export().map(|it| (backend.priority, it.exporter.clone(), it.port));
        backends.iter().filter_map(shown).collect::<Vec<_>>()
    };
    assert_eq!(exports(&destination(&mut rig, "two").backends), [(0, "west".into(), 80)]);
    let backends = destination(&mut rig, "one").backends;
    assert_eq!(exports(&backends), [(1, "west".into(), 80), (3, "north".into(), 8080)]);
    assert!(backends[2].to_export().is_none(), "the local Service web comes third");
    let own = rig.hub().remove(&fairlead_translation::sources::service::id(&Key::parse("shop/app")));
    let Some(Desired::Present(_, Object::LoadBalancer(own))) = own else { panic!("{own:?}") };
    assert_eq!(own.listeners[0].backends, backends);
    let cause = "names app-gone, which does not exist";
    assert!(rig.events.iter().any(|event| event.starts_with("Service shop/app:") && event.contains(cause)));

    assert_eq!(node_port(&mut rig, "one").placement.unwrap().nodes.len(), 0);
    put(&mut rig, slice("app", "IPv4", "10.1.0.1"));
    assert_eq!(node_port(&mut rig, "one").placement, None);
}

#[test]
fn a_mirror_fails_over_to_a_local_service_which_gets_a_companion_only_once_it_is_needed() {
    let (mut rig, mut west) = (rig(), mirror("west", 80));
    west["metadata"]["annotations"] = json!({"fairlead.dev/failover-to": "app"});
    let mut app = service("app");
    app["metadata"]["annotations"] = json!({"fairlead.dev/failover-to": "app, app-west"});
    [west, app].into_iter().for_each(|it| put(&mut rig, it));
    assert_eq!(writes(&mut rig)["Service shop/app-nodeport"], Value::Null);
    put(&mut rig, ingress("one", "app-west"));
    create(&mut rig, "app-nodeport", &["IPv4"]);
    let backends = destination(&mut rig, "one").backends;
    let order: Vec<_> = backends.iter().map(|it| (it.priority, it.to_node_port().map(|own| own.port))).collect();
    assert_eq!(order, [(0, None), (1, Some(31_000))]);
}

#[test]
fn a_backend_is_said_to_have_no_pods_only_once_its_slices_show_that() {
    let mut rig = rig();
    put(&mut rig, ingress("one", "web"));
    assert!(!node_port(&mut rig, "one").no_pods);
    for (conditions, no_pods) in [
        (json!({"ready": false, "serving": false}), true),
        (json!({"ready": true}), false),
        (json!({"ready": false, "serving": true, "terminating": true}), false),
    ] {
        let mut pods = slice("web", "IPv4", "10.1.0.1");
        pods["endpoints"][0]["conditions"] = conditions;
        put(&mut rig, pods);
        assert_eq!(node_port(&mut rig, "one").no_pods, no_pods);
    }
}

#[test]
fn an_ingress_adds_upgrades_and_sends_them_to_an_h2c_backend_over_http1() {
    let mut rig = rig();
    let upgrading = super::annotated(ingress("one", "web"), "fairlead.dev/upgrade-protocols", "Mine");
    for (protocol, destinations) in [("H2C", 2), ("GRPC", 1), ("HTTP", 1)] {
        put(&mut rig, super::annotated(upgrading.clone(), "nginx.ingress.kubernetes.io/backend-protocol", protocol));
        let sent = route(&mut rig, "one").unwrap();
        assert_eq!((sent.destinations.len(), &sent.rules[0].upgrades[..]), (destinations, &["mine".to_owned()][..]));
    }
}
