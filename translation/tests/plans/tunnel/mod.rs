//! The tunnel as a transport.

mod backends;
mod external_names;
mod faults;
mod moves;
mod pods;
mod sessions;

use std::time::Duration;

use fairlead_proto::backend::Target;
use fairlead_proto::put::Object;
use fairlead_proto::{Backend, Condition, Kind, Route, Status, TransportSettings, Welcome, hub_message, tunnel};
use fairlead_runtime::{Action, Key, Write};
use fairlead_translation::cache::{TunnelState, Update};
use fairlead_translation::catalog::Desired;
use serde_json::{Value, json};

use crate::rig::Rig;

/// How long a prepared path waits to be used, and a switch to be confirmed.
const SETTLE: Duration = Duration::from_secs(3);
const DRAIN: Duration = Duration::from_secs(30);
/// What the hub says for each value of the Tenant's `transport`: whether Services, and whether routes, take the tunnel.
const TUNNEL: (bool, bool) = (true, true);
const NODE_PORT: (bool, bool) = (false, false);
const AUTO_WITH_CIDRS: (bool, bool) = (false, true);

const BASE: &str = "
kind: IngressClass
metadata: {name: fairlead}
spec: {controller: fairlead.dev/ingress}
---
kind: GatewayClass
metadata: {name: fairlead, generation: 1}
spec: {controllerName: fairlead.dev/gateway}
---
kind: Gateway
metadata: {namespace: shop, name: front, generation: 1}
spec:
  gatewayClassName: fairlead
  listeners:
    - {name: http, protocol: HTTP, port: 80}
    - {name: tls, protocol: TLS, port: 443, tls: {mode: Passthrough}}
    - {name: tcp, protocol: TCP, port: 5432}
    - {name: udp, protocol: UDP, port: 53}
---
kind: Node
metadata: {name: a}
status: {addresses: [{type: InternalIP, address: 10.0.0.1}], conditions: [{type: Ready, status: 'True'}]}
---
kind: Service
metadata: {namespace: shop, name: web}
spec: {selector: {app: web}, ports: [{name: http, port: 80}, {name: dns, port: 53, protocol: UDP}]}
";
const BALANCER: &str = "type: LoadBalancer, selector: {app: db}, ports: [{port: 5432, nodePort: 30432}]";

/// A cluster that stores what the agent writes, and a hub that serves whatever it is sent.
struct Tenant {
    rig: Rig,
    /// The kinds whose writes the API server does not store.
    unwritable: Vec<&'static str>,
    hub_answers: bool,
}

impl Tenant {
    /// A cluster whose agent has no record, and has not reached the hub.
    fn unconnected(flags: &[&str]) -> Self {
        let mut rig = Rig::without_record(&[&["--pod-name=agent"], flags].concat());
        crate::services::import_nothing(&mut rig);
        rig.load(BASE);
        Self { rig, unwritable: Vec::new(), hub_answers: false }
    }

    fn new(transport: (bool, bool)) -> Self {
        Self::with_flags(transport, &[])
    }

    fn with_flags(transport: (bool, bool), flags: &[&str]) -> Self {
        let mut tenant = Self::unconnected(flags);
        tenant.connect(Some(transport));
        tenant
    }

    /// Connects to a hub that asks for `transport`, or to one of a release without the tunnel.
    fn connect(&mut self, transport: Option<(bool, bool)>) {
        let features = transport.map(|_| tunnel::FEATURE.to_owned()).into_iter().collect();
        self.rig.hear(hub_message::Body::Welcome(Welcome { tenant: "east".into(), features, ..Default::default() }));
        self.rig.connect();
        self.hub_answers = true;
        transport.into_iter().for_each(|transport| self.tell(transport));
        self.rest();
    }

    fn disconnect(&mut self) {
        self.rig.disconnect();
        self.hub_answers = false;
    }

    /// Hands over to a new leader, which has not reached the hub.
    fn restart(&mut self) {
        self.hub_answers = false;
        self.rig.restart();
        self.rest();
    }

    fn tell(&mut self, (services_by_tunnel, routes_by_tunnel): (bool, bool)) {
        let settings = TransportSettings { services_by_tunnel, routes_by_tunnel, ..Default::default() };
        self.rig.hear(hub_message::Body::Transport(settings));
        self.rest();
    }

    fn tunnel(&mut self, state: TunnelState) {
        self.rig.apply(Update::Tunnel(state));
        self.rest();
    }

    /// Lets time pass, a second at a time.
    fn wait(&mut self, time: Duration) {
        for _ in 0..time.as_secs() {
            self.rig.advance(Duration::from_secs(1));
            self.rest();
        }
    }

    /// Puts in an object of the namespace `shop`, unless `name` has another. `spec` lacks its outer braces.
    fn apply(&mut self, kind: &str, name: &str, annotations: &str, spec: &str) {
        let Key { namespace, name } = key(name);
        let metadata = format!("namespace: {namespace}, name: {name}, generation: 1, annotations: {{{annotations}}}");
        self.rig.load(&format!("{{kind: {kind}, metadata: {{{metadata}}}, spec: {{{spec}}}}}"));
        self.rest();
    }

    fn route(&mut self, kind: &str, name: &str, backend: &str) {
        self.apply(
            kind,
            name,
            "",
            &format!("parentRefs: [{{name: front}}], rules: [{{backendRefs: [{{{backend}}}]}}]"),
        );
    }

    fn ingress(&mut self, name: &str, service: &str, port: &str) {
        let host = key(name).name;
        let backend = format!("{{service: {{name: {service}, port: {{{port}}}}}}}");
        let rule =
            format!("{{host: {host}.test, http: {{paths: [{{path: /, pathType: Prefix, backend: {backend}}}]}}}}");
        self.apply("Ingress", name, "", &format!("ingressClassName: fairlead, rules: [{rule}]"));
    }

    fn remove(&mut self, kind: &str, name: &str) {
        self.rig.remove(kind, &key(name).to_string());
        self.rest();
    }

    /// Plans, stores and answers until nothing is left to do.
    fn rest(&mut self) {
        for _ in 0..20 {
            self.rig.settle();
            self.answer();
            let is_stored = |write: &&Write| !self.unwritable.contains(&&*write.target.kind.name);
            let writes: Vec<_> = self.rig.writes().into_iter().filter(is_stored).cloned().collect();
            if writes.is_empty() {
                return;
            }
            writes.into_iter().for_each(|write| self.store(write));
            self.rig.settle();
            self.rig.written();
        }
        panic!("the writes do not end: {:?}", self.rig.writes());
    }

    fn answer(&mut self) {
        let holding = |kind: &str, reason: &str| Condition {
            r#type: kind.into(),
            holds: true,
            reason: reason.into(),
            message: "It is.".into(),
        };
        for id in self.rig.hub().into_keys().filter(|_| self.hub_answers) {
            let is_present = matches!(self.rig.hub().get(&id), Some(Desired::Present(..)));
            if is_present && matches!(id.0, Kind::LoadBalancer | Kind::Route | Kind::Export) {
                let (addresses, importers) = (vec!["192.0.2.1".into()], vec!["west".into()]);
                let conditions = vec![holding("Accepted", "Accepted"), holding("Ready", "Serving")];
                self.rig.answer(&id, Status { addresses, importers, conditions, ..Default::default() });
            }
        }
    }

    fn store(&mut self, Write { target, action, .. }: Write) {
        let place = (target.kind.name.to_string(), target.key.clone());
        let mut object = match action {
            Action::Create(object) | Action::Apply(object) => object,
            Action::Delete(_) => return self.rig.remove(&place.0, &place.1.to_string()),
            Action::Replace(_, fields) => {
                let mut object = self.rig.objects[&place].clone();
                for (pointer, value) in fields {
                    *pointer.split('/').skip(1).fold(&mut object, |parent, name| &mut parent[name]) = value;
                }
                object
            }
            other => panic!("{other:?}"),
        };
        if object["spec"]["type"] == "NodePort" {
            for port in object["spec"]["ports"].as_array_mut().unwrap() {
                port["nodePort"] = json!(31_000 + port["port"].as_u64().unwrap() % 1_000);
            }
        }
        self.rig.put(object);
    }

    fn object(&self, kind: &str, name: &str) -> &Value {
        &self.rig.objects[&(kind.to_owned(), key(name))]
    }

    fn all(&self, kind: &'static str) -> impl Iterator<Item = &Value> {
        self.rig.objects.iter().filter(move |((other, _), _)| other == kind).map(|(_, object)| object)
    }

    fn companions(&self) -> Vec<&str> {
        let companions = self.all("Service").filter(|it| it["spec"]["type"] == "NodePort");
        companions.map(|it| it["metadata"]["name"].as_str().unwrap()).collect()
    }

    /// Each stored PublishedService, as its Service and its ports.
    fn published(&self) -> Vec<String> {
        let show = |object: &Value| {
            let ports = object["spec"]["ports"].as_array().unwrap().iter().map(|it| it["port"].as_str().unwrap());
            format!("{} {}", object["spec"]["service"].as_str().unwrap(), ports.collect::<Vec<_>>().join(" "))
        };
        self.all("PublishedService").map(show).collect()
    }

    fn publication(&self, service: &str) -> &Value {
        self.all("PublishedService").map(|it| &it["spec"]).find(|spec| spec["service"] == service).unwrap()
    }

    /// The object of this kind at the hub that was made from `name`. `None` while it is held or absent.
    fn sent(&mut self, kind: Kind, name: &str) -> Option<Object> {
        let is_it = |object: &Object| match object {
            Object::LoadBalancer(it) => it.origin.as_ref().unwrap().name == name,
            Object::Route(it) => it.origin.as_ref().unwrap().name == name,
            Object::Export(it) => it.origin.as_ref().unwrap().name == name,
            Object::PodSet(it) => it.origin.as_ref().unwrap().name == name,
            Object::NodeSet(_) | Object::Secret(_) => true,
        };
        self.rig.hub().into_values().find_map(|desired| match desired {
            Desired::Present(_, object) if object.kind() == kind && is_it(&object) => Some(object),
            _ => None,
        })
    }

    fn sent_route(&mut self, name: &str) -> Route {
        let Some(Object::Route(route)) = self.sent(Kind::Route, name) else { panic!("{name} is not sent") };
        route
    }

    /// Where the route or the load balancer made from `name` sends to, such as `tunnel shop/web:80` or `node 30080`.
    fn ways(&mut self, name: &str) -> Vec<String> {
        let backends: Vec<Backend> = match self.sent(Kind::Route, name).or(self.sent(Kind::LoadBalancer, name)) {
            Some(Object::Route(route)) => route.destinations.into_iter().flat_map(|it| it.backends).collect(),
            Some(Object::LoadBalancer(it)) => it.listeners.into_iter().flat_map(|it| it.backends).collect(),
            _ => return vec!["not sent".into()],
        };
        let show = |backend: Backend| match backend.target.unwrap() {
            Target::NodePort(it) => format!("node {}", it.port),
            Target::Tunnel(it) => format!("tunnel {}/{}:{}", it.namespace, it.service, it.port),
            Target::Export(it) => format!("export {}", it.name),
        };
        backends.into_iter().map(show).collect()
    }

    /// A condition of an object, or of a route's first parent, as `STATUS REASON: MESSAGE`.
    fn condition(&self, kind: &str, name: &str, condition: &str) -> String {
        let status = &self.object(kind, name)["status"];
        let list = status["conditions"].as_array().or(status["parents"][0]["conditions"].as_array()).unwrap();
        let found = list.iter().find(|it| it["type"] == condition).unwrap();
        let [status, reason, message] = ["status", "reason", "message"].map(|field| found[field].as_str().unwrap());
        format!("{status} {reason}: {message}")
    }

    /// Whether `object`, which is a kind and a key, has had an Event with all of `words`.
    fn told(&self, object: &str, words: &[&str]) -> bool {
        let fits = |event: &&String| words.iter().all(|word| event.contains(word));
        self.rig.events.iter().filter(fits).any(|event| event.starts_with(&format!("{object}:")))
    }
}

fn key(name: &str) -> Key {
    if name.contains('/') { Key::parse(name) } else { Key::new("shop", name) }
}

fn down() -> TunnelState {
    TunnelState::Down("cannot reach the relay at hub.test:8445".into())
}

/// A slice of `service` whose port is named `port`. Each pod is an address and `ready`, `stopping` or `starting`.
fn slice(service: &str, name: &str, port: &str, pods: &[(&str, &str)]) -> Value {
    let endpoint = |(address, state): &(&str, &str)| {
        let [ready, terminating] = ["ready", "stopping"].map(|it| it == *state);
        let conditions = json!({"ready": ready, "serving": ready || terminating, "terminating": terminating});
        json!({"addresses": [address], "nodeName": "a", "conditions": conditions})
    };
    json!({
        "kind": "EndpointSlice",
        "metadata": {"namespace": "shop", "name": name, "labels": {"kubernetes.io/service-name": service}},
        "addressType": if pods.iter().any(|(address, _)| address.contains(':')) { "IPv6" } else { "IPv4" },
        "ports": [{"name": port, "port": 8080}],
        "endpoints": pods.iter().map(endpoint).collect::<Vec<_>>(),
    })
}
