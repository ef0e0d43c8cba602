//! Ingresses, and through them the backends and companions that every kind of route shares.

mod backends;
mod classes;
mod guards;
mod hosts;
mod names;
mod serving;

use std::time::Duration;

use fairlead_proto::put::Object;
use fairlead_proto::{Condition, Kind, LoadBalancer, Route, Status};
use fairlead_translation::catalog::{Desired, Id};
use k8s_openapi::ByteString;
use serde_json::{Value, json};

use crate::rig::Rig;

const GRACE: Duration = Duration::from_secs(2);
const BASE: &str = "
kind: IngressClass
metadata: {name: fairlead}
spec: {controller: fairlead.dev/ingress}
---
kind: Node
metadata: {name: a}
status: {addresses: [{type: InternalIP, address: 10.0.0.1}], conditions: [{type: Ready, status: 'True'}]}
---
kind: Service
metadata: {namespace: shop, name: web}
spec: {type: NodePort, selector: {app: web}, ports: [{name: http, port: 80, nodePort: 30080}]}
";

fn rig() -> Rig {
    let mut rig = Rig::new(&["--gateway-api=false"]);
    crate::services::import_nothing(&mut rig);
    rig.load(BASE);
    rig
}

/// An Ingress that sends all of `NAME.test` to port 80 of a Service.
fn ingress(name: &str, service: &str) -> Value {
    let backend = json!({"service": {"name": service, "port": {"number": 80}}});
    let paths = [json!({"path": "/", "pathType": "Prefix", "backend": backend})];
    json!({
        "kind": "Ingress",
        "metadata": {"namespace": "shop", "name": name},
        "spec": {"ingressClassName": "fairlead", "rules": [{"host": format!("{name}.test"), "http": {"paths": paths}}]},
    })
}

/// Gives an Ingress these paths, each a type and a text, on one host.
fn with_paths(mut ingress: Value, host: &str, paths: &[(&str, &str)]) -> Value {
    let backend = ingress["spec"]["rules"][0]["http"]["paths"][0]["backend"].take();
    let paths: Vec<_> =
        paths.iter().map(|(kind, path)| json!({"pathType": kind, "path": path, "backend": backend})).collect();
    ingress["spec"]["rules"] = json!([{"host": host, "http": {"paths": paths}}]);
    ingress
}

fn annotated(mut object: Value, key: &str, value: &str) -> Value {
    object["metadata"]["annotations"][key] = json!(value);
    object
}

fn showing(mut ingress: Value, address: &str, manager: &str) -> Value {
    let fields = json!({"f:status": {"f:loadBalancer": {"f:ingress": {}}}});
    ingress["metadata"]["managedFields"] = json!([{"manager": manager, "fieldsV1": fields}]);
    ingress["status"] = json!({"loadBalancer": {"ingress": [{"ip": address}]}});
    ingress
}

/// Has the hub give the shared load balancer an address, and serve every Route.
fn grant(rig: &mut Rig, address: &str) {
    rig.connect();
    let id = balancer_id(rig);
    rig.answer(&id, Status { addresses: vec![address.into()], ..Default::default() });
    accept_routes(rig, &[]);
}

fn accept_routes(rig: &mut Rig, conditions: &[Condition]) {
    for id in rig.hub().into_keys().filter(|(kind, _)| *kind == Kind::Route) {
        rig.answer(&id, Status { conditions: conditions.to_vec(), ..Default::default() });
    }
}

/// Whether `object`, which is a kind and a key, has had an Event with `words`.
fn told(rig: &Rig, object: &str, words: &str) -> bool {
    rig.events.iter().any(|event| event.starts_with(&format!("{object}:")) && event.contains(words))
}

fn secret(name: &str, matching: bool) -> Value {
    let [own, other] = [(); 2].map(|()| rcgen::generate_simple_self_signed(["shop.test".to_owned()]).unwrap());
    let key = if matching { &own.signing_key } else { &other.signing_key };
    let [certificate, key] = [own.cert.pem(), key.serialize_pem()].map(|pem| ByteString(pem.into_bytes()));
    let data = json!({"tls.crt": certificate, "tls.key": key});
    json!({"kind": "Secret", "metadata": {"namespace": "shop", "name": name}, "data": data})
}

fn put(rig: &mut Rig, object: Value) {
    rig.put(object);
    rig.settle();
}

/// `None` while it is held or absent.
fn route(rig: &mut Rig, name: &str) -> Option<Route> {
    rig.hub().into_values().find_map(|desired| match desired {
        Desired::Present(_, Object::Route(route)) if route.origin.as_ref().unwrap().name == name => Some(route),
        _ => None,
    })
}

fn balancer_id(rig: &mut Rig) -> Id {
    rig.hub().into_keys().find(|(kind, name)| *kind == Kind::LoadBalancer && name.contains("ingress")).unwrap()
}

fn balancer(rig: &mut Rig) -> Option<LoadBalancer> {
    let id = balancer_id(rig);
    let Some(Desired::Present(_, Object::LoadBalancer(balancer))) = rig.hub().remove(&id) else { return None };
    Some(balancer)
}

/// The writes that are wanted, by object.
fn writes(rig: &mut Rig) -> Value {
    rig.outcome()["writes"].take()
}
