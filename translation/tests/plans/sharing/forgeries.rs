//! What the users of one namespace can write on their Services opens nothing, and harms no other import.

use fairlead_proto::put::Object;
use fairlead_proto::{ExportedPort, Protocol};
use fairlead_translation::catalog::Desired;
use serde_json::{Value, json};

use super::find;
use super::imports::{balancers, checked_paths, hear, importer, offer};
use crate::rig::{Leads, Rig};

const PLACE: &str = "mirror.fairlead.dev/place";

fn like_a_mirror(key: &str, of: &str) -> Value {
    let (namespace, name) = key.split_once('/').unwrap();
    let labels = json!({
        "fairlead.dev/mirror-of": "east", "fairlead.dev/origin-namespace": "shop", "fairlead.dev/origin-name": of,
    });
    let metadata = json!({"namespace": namespace, "name": name, "labels": labels});
    json!({"kind": "Service", "metadata": metadata, "spec": {"ports": [{"name": "tcp", "port": 53}]}})
}

/// How many exports are reached by an Ingress to `service`, and by one to a Service that fails over to it.
fn reached(service: Value) -> usize {
    let mut rig = importer(&["--gateway-api=false"], "- matchLabels: {team: a}");
    hear(&mut rig, &[offer("east", "shop/cart", &[("team", "a")]), offer("east", "shop/vault", &[])]);
    let [namespace, name] = ["namespace", "name"].map(|field| service["metadata"][field].as_str().unwrap().to_owned());
    rig.put(service);
    rig.load(&format!(
        "
kind: IngressClass
metadata: {{name: fairlead}}
spec: {{controller: fairlead.dev/ingress}}
---
kind: Service
metadata: {{namespace: {namespace}, name: own, annotations: {{fairlead.dev/failover-to: {name}}}}}
spec: {{type: NodePort, selector: {{app: own}}, ports: [{{port: 53, nodePort: 30053}}]}}
---
kind: Ingress
metadata: {{namespace: {namespace}, name: web}}
spec:
  ingressClassName: fairlead
  rules:
    - host: web.test
      http:
        paths:
          - {{path: /a, pathType: Prefix, backend: {{service: {{name: {name}, port: {{number: 53}}}}}}}}
          - {{path: /b, pathType: Prefix, backend: {{service: {{name: own, port: {{number: 53}}}}}}}}
"
    ));
    let listeners = balancers(&mut rig).into_values().flat_map(|balancer| balancer.listeners);
    let mut backends = listeners.flat_map(|listener| listener.backends);
    assert!(backends.all(|backend| backend.to_export().is_none_or(|export| export.name == "cart")));
    let told = rig.events.iter().any(|event| event.contains("NotAMirror"));
    assert_eq!(told, namespace != "shop" || !name.ends_with("-east"), "{:?}", rig.events);

    let route = rig.hub().into_values().find_map(|desired| match desired {
        Desired::Present(_, Object::Route(route)) => Some(route),
        _ => None,
    });
    let backends = route.unwrap().destinations.into_iter().flat_map(|destination| destination.backends);
    backends.filter(|backend| backend.to_export().is_some()).count()
}

fn edit(rig: &mut Rig, key: &str, change: impl FnOnce(&mut Value)) {
    let mut mirror = find(rig, "Service", key).unwrap().clone();
    change(&mut mirror["metadata"]);
    rig.put(mirror);
}

#[test]
fn a_mirrors_labels_lead_only_to_what_is_imported_and_only_from_its_namespace() {
    let mut held = like_a_mirror("shop/cart-east", "cart");
    assert_eq!(reached(held.clone()), 2);
    held["metadata"]["deletionTimestamp"] = json!("2020-01-01T00:00:00Z");
    assert_eq!(reached(held), 0);
    for (key, of) in [("games/cart-east", "cart"), ("shop/door", "vault"), ("shop/vault-east", "vault")] {
        assert_eq!(reached(like_a_mirror(key, of)), 0, "{key}");
    }
}

#[test]
fn an_edited_record_takes_no_listener_from_another_mirror_and_adds_no_load_balancer() {
    for (editor, other) in [("shop/a-east", "shop/b-east"), ("shop/b-east", "shop/a-east")] {
        let mut rig = importer(&[], "- {}");
        hear(&mut rig, &["shop/a", "shop/b"].map(|key| offer("east", key, &[])));
        let before = balancers(&mut rig);
        let theirs = find(&rig, "Service", other).unwrap()["metadata"]["annotations"][PLACE].clone();
        for record in [theirs, json!(r#"{"part":7,"ports":{"53/TCP":10000,"53/UDP":10001}}"#)] {
            edit(&mut rig, editor, |metadata| metadata["annotations"][PLACE] = record);
            let written = hear(&mut rig, &[]);
            assert!(written.iter().all(|to| !to.contains(other)), "{written:?}");
            assert_eq!((balancers(&mut rig), checked_paths(&mut rig)), (before.clone(), 4));
        }
    }
}

#[test]
fn an_export_that_outgrows_its_load_balancer_moves_no_other() {
    let mut rig = importer(&[], "- {}");
    let mut offers = ["shop/a", "shop/b"].map(|key| offer("east", key, &[]));
    hear(&mut rig, &offers);
    let port =
        |port| ExportedPort { name: format!("p{port}"), port, protocol: Protocol::Tcp.into(), ..Default::default() };
    offers[0].ports = (1..=1_000).map(port).collect();
    let written = hear(&mut rig, &offers);
    assert!(written.iter().all(|to| !to.contains("shop/b-east")), "{written:?}");
    assert_eq!(checked_paths(&mut rig), 1_002);
}

#[test]
fn a_mirror_that_a_finalizer_keeps_loses_its_slices_with_its_listeners() {
    let mut rig = importer(&[], "- {}");
    hear(&mut rig, &["shop/a", "shop/b"].map(|key| offer("east", key, &[])));
    edit(&mut rig, "shop/a-east", |metadata| metadata["deletionTimestamp"] = json!("2020-01-01T00:00:00Z"));
    hear(&mut rig, &[]);
    assert_eq!(checked_paths(&mut rig), 2);
}
