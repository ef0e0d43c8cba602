//! Gateway API.

mod addresses;
mod defaults;
mod guards;
mod kept;
mod listeners;
mod names;
mod requests;
mod routes;
mod status;
mod tls;

use std::time::Duration;

use fairlead_proto::put::Object;
use fairlead_proto::{Condition, Kind, LoadBalancer, Route, Status};
use fairlead_runtime::{Action, Key, Write};
use fairlead_translation::catalog::{Desired, Id};
use fairlead_translation::engine::WorkItem;
use k8s_openapi::ByteString;
use serde_json::{Value, json};

use crate::rig::Rig;

const BASE: &str = "
kind: GatewayClass
metadata: {name: fairlead, generation: 1}
spec: {controllerName: fairlead.dev/gateway}
---
apiVersion: v1
kind: Service
metadata: {name: web, namespace: shop}
spec:
  type: NodePort
  selector: {app: web}
  ports:
    - {name: http, port: 80, nodePort: 30080}
    - {name: https, port: 443, nodePort: 30443}
    - {name: dns, port: 53, protocol: UDP, nodePort: 30053}
---
apiVersion: v1
kind: Service
metadata: {name: cart, namespace: shop}
spec: {type: NodePort, selector: {app: cart}, ports: [{port: 80, nodePort: 30081}]}
---
apiVersion: v1
kind: Service
metadata: {name: till, namespace: bank}
spec: {type: NodePort, selector: {app: till}, ports: [{port: 80, nodePort: 30082}]}
";
const HTTP: &str = "{name: http, protocol: HTTP, port: 80}";
const TO_WEB: &str = "rules: [{backendRefs: [{name: web, port: 80}]}]";
const ADDRESS: &str = "192.0.2.1";

/// A cluster that stores each status that the agent writes, and a hub that serves whatever it is sent.
struct Fixture {
    rig: Rig,
    /// Takes from a status what an older CRD would.
    prune: fn(&mut Value),
    created: u32,
}

impl Fixture {
    fn new() -> Self {
        let mut fixture = Self { rig: Rig::new(&[]), prune: |_| {}, created: 0 };
        fixture.rig.load(BASE);
        fixture.rig.connect();
        fixture
    }

    /// With the Gateway `shop/front`.
    fn with_gateway(listeners: &str) -> Self {
        let mut fixture = Self::new();
        fixture.gateway("shop/front", &format!("listeners: [{listeners}]"));
        fixture
    }

    fn gateway(&mut self, key: &str, spec: &str) {
        self.apply("Gateway", key, &format!("gatewayClassName: fairlead, {spec}"));
    }

    /// A route on `shop/front`.
    fn route(&mut self, kind: &str, key: &str, spec: &str) {
        self.apply(kind, key, &format!("parentRefs: [{{name: front, namespace: shop}}], {spec}"));
    }

    /// Sets an object's spec, given without its outer braces, and waits until all is at rest.
    fn apply(&mut self, kind: &str, key: &str, spec: &str) {
        self.put(kind, key, spec);
        self.rest();
    }

    /// Puts in an object, and plans without the hub's answers. Each new object is a second younger than the last.
    fn put(&mut self, kind: &str, key: &str, spec: &str) -> Vec<WorkItem> {
        let key = Key::parse(key);
        self.created += 1;
        let created = jiff::Timestamp::from_second(self.created.into()).unwrap();
        let metadata = json!({"namespace": key.namespace, "name": key.name, "creationTimestamp": created});
        let old = self.rig.objects.get(&(kind.to_owned(), key)).cloned();
        let mut object = old.unwrap_or_else(|| json!({"kind": kind, "metadata": metadata}));
        object["spec"] = serde_saphyr::from_str(&format!("{{{spec}}}")).unwrap();
        object["metadata"]["generation"] = json!(object["metadata"]["generation"].as_i64().unwrap_or_default() + 1);
        self.rig.put(object);
        self.rig.settle()
    }

    fn edit(&mut self, kind: &str, key: &str, edit: impl FnOnce(&mut Value)) {
        let mut object = self.object(kind, key).clone();
        edit(&mut object);
        self.rig.put(object);
        self.rest();
    }

    fn annotate(&mut self, kind: &str, key: &str, annotations: Value) {
        self.edit(kind, key, |object| object["metadata"]["annotations"] = annotations);
    }

    fn remove(&mut self, kind: &str, key: &str) {
        self.rig.remove(kind, key);
        self.rest();
    }

    /// A Secret with a certificate, its key, and itself as the authority.
    fn secret(&mut self, key: &str) {
        let (key, made) = (Key::parse(key), rcgen::generate_simple_self_signed(["shop.test".to_owned()]).unwrap());
        let (certificate, private) = (ByteString(made.cert.pem().into()), made.signing_key.serialize_pem());
        self.rig.put(json!({
            "apiVersion": "v1",
            "kind": "Secret",
            "metadata": {"namespace": key.namespace, "name": key.name},
            "data": {"tls.crt": certificate, "tls.key": ByteString(private.into()), "ca.crt": certificate},
        }));
        self.rest();
    }

    fn rest(&mut self) {
        self.rig.settle();
        self.rig.advance(Duration::from_secs(2));
        for (id, desired) in self.rig.hub() {
            if matches!(id.0, Kind::LoadBalancer | Kind::Route) && matches!(desired, Desired::Present(..)) {
                let conditions = vec![verdict("Accepted", true, "Accepted"), verdict("Ready", true, "Serving")];
                self.rig.answer(&id, Status { addresses: vec![ADDRESS.into()], conditions, ..Status::default() });
            }
        }
        self.store();
    }

    fn status_writes(&self) -> Vec<Write> {
        self.rig.writes().into_iter().filter(|write| write.status).cloned().collect()
    }

    /// Stores status until the agent has none to write.
    fn store(&mut self) {
        for _ in 0..10 {
            self.rig.advance(Duration::from_secs(1));
            let writes = self.status_writes();
            if writes.is_empty() {
                return;
            }
            for write in writes {
                let Action::Replace(_, fields) = write.action else { panic!("{write:?}") };
                let mut object = self.rig.objects[&(write.target.kind.name.into(), write.target.key)].clone();
                object["status"] = fields[0].1.clone();
                (self.prune)(&mut object["status"]);
                self.rig.put(object);
            }
            self.rig.settle();
        }
        panic!("status does not settle: {:#?}", self.rig.writes());
    }

    fn object(&self, kind: &str, key: &str) -> &Value {
        &self.rig.objects[&(kind.to_owned(), Key::parse(key))]
    }

    fn status(&self, kind: &str, key: &str) -> &Value {
        &self.object(kind, key)["status"]
    }

    /// See [`flaws`].
    fn flaws(&self, kind: &str, key: &str) -> String {
        flaws(self.status(kind, key))
    }

    /// For each entry of a list in a status, its name and [`flaws`].
    fn entries(&self, kind: &str, key: &str, list: &str) -> Vec<String> {
        let show = |entry: &Value| {
            let names = ["/name", "/parentRef/name", "/ancestorRef/name"];
            let name = names.iter().find_map(|pointer| entry.pointer(pointer)?.as_str()).unwrap();
            let count = entry.get("attachedRoutes").map(|count| format!("({count})")).unwrap_or_default();
            format!("{name}{count} {}", flaws(entry)).trim().to_owned()
        };
        self.status(kind, key)[list].as_array().into_iter().flatten().map(show).collect()
    }

    fn parents(&self, kind: &str, key: &str) -> Vec<String> {
        self.entries(kind, key, "parents")
    }

    fn listeners(&self) -> Vec<String> {
        self.entries("Gateway", "shop/front", "listeners")
    }

    fn described(&mut self, kind: Kind, name: &str) -> Option<(Id, Desired)> {
        self.rig.hub().into_iter().find(|(id, _)| id.0 == kind && id.1.contains(&format!("-{name}-")))
    }

    fn balancer(&mut self) -> LoadBalancer {
        match self.described(Kind::LoadBalancer, "front") {
            Some((_, Desired::Present(_, Object::LoadBalancer(balancer)))) => balancer,
            other => panic!("{other:?}"),
        }
    }

    fn sent(&mut self, route: &str) -> Option<Route> {
        match self.described(Kind::Route, route)? {
            (_, Desired::Present(_, Object::Route(route))) => Some(route),
            other => panic!("{other:?}"),
        }
    }

    #[track_caller]
    fn assert_event(&self, part: &str) {
        assert!(self.rig.events.iter().any(|event| event.contains(part)), "{part} is not in {:#?}", self.rig.events);
    }
}

fn verdict(kind: &str, holds: bool, reason: &str) -> Condition {
    Condition { r#type: kind.into(), holds, reason: reason.into(), message: format!("the hub says {reason}") }
}

/// The conditions that are not plain good news, each as `+Type:Reason` or `-Type:Reason`.
fn flaws(status: &Value) -> String {
    let show = |condition: &Value| {
        let (kind, reason) = (condition["type"].as_str()?, condition["reason"].as_str()?);
        let sign = if condition["status"] == "True" { '+' } else { '-' };
        (kind != reason && reason != "NoConflicts").then(|| format!("{sign}{kind}:{reason}"))
    };
    status["conditions"].as_array().unwrap().iter().filter_map(show).collect::<Vec<_>>().join(" ")
}
