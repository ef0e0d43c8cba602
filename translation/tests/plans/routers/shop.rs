//! A cluster with one Router, and ways to look at what comes of it.

use std::collections::BTreeMap;

use fairlead_proto::put::Object;
use fairlead_proto::{Route, WeightedDestination};
use fairlead_runtime::{Action, Key};
use fairlead_translation::catalog::Desired;
use serde_json::{Value, json};

use crate::rig::Rig;

const FRONT: &str = "
kind: GatewayClass
metadata: {name: fairlead}
spec: {controllerName: fairlead.dev/gateway}
---
kind: Gateway
metadata: {name: front, namespace: shop}
spec: {gatewayClassName: fairlead, listeners: [{name: http, protocol: HTTP, port: 80}]}
";
pub const ALL: &str = "/svc => /#/k8s/shop/http";

/// A Service with a NodePort of its own.
pub fn service(key: &str) -> Value {
    let key = Key::parse(key);
    json!({
        "apiVersion": "v1",
        "kind": "Service",
        "metadata": {"namespace": key.namespace, "name": key.name},
        "spec": {"type": "NodePort", "selector": {"app": "x"}, "ports": [{"name": "http", "port": 80, "nodePort": 30080}]},
    })
}

pub fn cluster_ip(key: &str) -> Value {
    let mut service = service(key);
    service["spec"]["type"] = json!("ClusterIP");
    service["spec"]["ports"][0]["nodePort"] = Value::Null;
    service
}

pub fn reference(router: &str) -> Value {
    json!({"group": "fairlead.dev", "kind": "Router", "name": router})
}

/// The namespace `shop`, with a Gateway, the Services `auth` and `cart`, and the Router `names`.
pub struct Shop(pub Rig);

impl Shop {
    pub fn unused(dtab: &str) -> Self {
        let mut shop = Self(Rig::new(&[]));
        shop.0.load(FRONT);
        ["shop/auth", "shop/cart"].into_iter().for_each(|key| shop.put(service(key)));
        shop.edit(json!({"dtab": dtab}));
        shop
    }

    pub fn new(dtab: &str) -> Self {
        let mut shop = Self::unused(dtab);
        shop.set_rule("front", json!({"backendRefs": [reference("names")]}));
        shop
    }

    pub fn put(&mut self, object: Value) {
        self.0.put(object);
        self.settle();
    }

    /// Plans, and stores the Router's status as the API server would.
    pub fn settle(&mut self) {
        self.0.settle();
        let write = self.0.writes().into_iter().find(|write| write.target.kind.name == "Router").cloned();
        if let Some(Action::Replace(_, mut fields)) = write.map(|write| write.action) {
            let mut router = self.router();
            router["status"] = fields.remove(0).1;
            self.0.put(router);
            self.0.settle();
        }
        assert!(self.0.writes().iter().all(|write| write.target.kind.name != "Router"), "its status does not rest");
    }

    pub fn router(&self) -> Value {
        let new = json!({"apiVersion": "fairlead.dev/v1alpha1", "kind": "Router", "metadata": {"namespace": "shop", "name": "names"}});
        self.0.objects.get(&("Router".into(), Key::parse("shop/names"))).cloned().unwrap_or(new)
    }

    pub fn edit(&mut self, spec: Value) {
        let mut router = self.router();
        router["spec"] = spec;
        self.put(router);
    }

    pub fn set_rule(&mut self, gateway: &str, rule: Value) {
        let spec = json!({"parentRefs": [{"name": gateway}], "rules": [rule]});
        self.put(json!({"kind": "HTTPRoute", "metadata": {"namespace": "shop", "name": "all"}, "spec": spec}));
    }

    pub fn condition(&self, kind: &str) -> String {
        show_condition(&self.router()["status"]["conditions"], kind)
    }

    pub fn route_condition(&self) -> String {
        let writes = self.0.writes();
        let write = writes.iter().find(|write| write.target.kind.name == "HTTPRoute").unwrap();
        let Action::Replace(_, fields) = &write.action else { panic!("{write:?}") };
        let parents = fields[0].1.get("parents").unwrap_or(&fields[0].1);
        show_condition(&parents[0]["conditions"], "ResolvedRefs")
    }

    pub fn route(&mut self) -> Route {
        let route = |desired| match desired {
            Desired::Present(_, Object::Route(route)) => Some(route),
            _ => None,
        };
        self.0.hub().into_values().find_map(route).expect("the hub has the route")
    }

    /// Where each value of the header or path goes, and under `*` the rest.
    pub fn names(&mut self) -> BTreeMap<String, String> {
        let show = |forward_to: &[WeightedDestination], status: u32| {
            let place = |weighted: &WeightedDestination| {
                weighted.destination.split('/').nth(1).map_or(weighted.status.to_string(), String::from)
            };
            match forward_to {
                [] => status.to_string(),
                [only] => place(only),
                _ => forward_to
                    .iter()
                    .map(|weighted| format!("{} {}", weighted.weight, place(weighted)))
                    .collect::<Vec<_>>()
                    .join(", "),
            }
        };
        let rule = self.route().rules.remove(0);
        let cases = rule.cases.into_iter().map(|mut case| {
            let text = case.path.or_else(|| case.headers.pop()?.value).unwrap_or_default();
            (text.value, show(&case.forward_to, case.status))
        });
        cases.chain([("*".into(), show(&rule.forward_to, rule.status))]).collect()
    }

    #[track_caller]
    pub fn assert_names(&mut self, expected: &[(&str, &str)]) {
        assert_eq!(self.names(), expected.iter().map(|(name, to)| (name.to_string(), to.to_string())).collect());
    }

    pub fn companions(&self) -> Vec<String> {
        let writes = self.0.writes().into_iter().filter(|write| write.target.kind.name == "Service");
        writes.map(|write| write.target.key.name.to_string()).collect()
    }
}

fn show_condition(conditions: &Value, kind: &str) -> String {
    let found = conditions.as_array().unwrap().iter().find(|condition| condition["type"] == kind).unwrap();
    ["status", "reason", "message"].map(|field| found[field].as_str().unwrap()).join(" ")
}

#[track_caller]
pub fn assert_says(text: &str, parts: &[&str]) {
    assert!(parts.iter().all(|part| text.contains(part)), "{text}");
}
