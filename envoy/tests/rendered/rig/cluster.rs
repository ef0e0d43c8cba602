//! A tenant's objects from YAML to requests: the agent's translation, the hub's renderer, and a real Envoy, relay and
//! connector. Only the API server, the stream between agent and hub, and the hub's issuer are played.

use std::collections::{BTreeMap, BTreeSet};
use std::net::SocketAddr;

use clap::Parser;
use fairlead_api::tenant_cluster::PublishedService;
use fairlead_envoy::render_tenant;
use fairlead_proto::put::Object;
use fairlead_proto::{Names, Secret, hub_names, names};
use fairlead_runtime::{Event, Key};
use fairlead_translation::catalog::Desired;
use fairlead_translation::offline::Driver;
use fairlead_translation::options::Options;
use fairlead_tunnel::connector::Connector;
use jiff::Timestamp;
use k8s_openapi::ByteString;
use k8s_openapi::api::discovery::v1::EndpointSlice;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::backend::Seen;
use super::client::{Answer, Client};
use super::model::{Model, node_ip};
use super::pki::Authority;
use super::tunnel::{Relays, Running, put};
use super::{Rig, backend, peers};

/// The namespace of every object that names none.
pub const NAMESPACE: &str = "shop";

const TENANT: &str = "east";
const CLASSES: &str = "
kind: IngressClass
metadata: {name: fairlead, annotations: {ingressclass.kubernetes.io/is-default-class: 'true'}}
spec: {controller: fairlead.dev/ingress}
---
kind: GatewayClass
metadata: {name: fairlead}
spec: {controllerName: fairlead.dev/gateway}
";

pub struct Cluster<'a> {
    rig: &'a Rig,
    pub driver: Driver,
    /// It signs what [`certificate`](Self::certificate) makes, and [`https`](Self::https) trusts it.
    pub authority: Authority,
    pub connector: Running<Connector>,
    /// What the agent gets when it downloads one of these URLs.
    pub documents: BTreeMap<String, String>,
    _relays: Relays<'a>,
    /// The port that Envoy binds for each TCP port of the load balancers, which must all differ.
    ports: BTreeMap<u32, u16>,
    /// The PublishedServices and EndpointSlices that the connector has.
    shown: BTreeSet<(String, Key)>,
    groups: BTreeSet<String>,
}

impl<'a> Cluster<'a> {
    /// A cluster with Fairlead's two classes, whose admin allows the address of node 0 as an outside name.
    pub async fn start(rig: &'a Rig) -> Self {
        let flags = ["fairlead-agent", "--hub=hub.test", "--external-names", &node_ip(0).to_string()];
        let mut driver = Driver::new(Options::parse_from(flags));
        driver.now = Timestamp::now();
        let mut relays = Relays::start(rig, 1).await;
        let connector = relays.connector(TENANT).await;
        rig.hub.xds_cache.set(TENANT, render_tenant(TENANT, None));
        let (documents, ports, shown, groups) = Default::default();
        let mut cluster = Self {
            rig,
            driver,
            authority: Authority::new(),
            connector,
            documents,
            _relays: relays,
            ports,
            shown,
            groups,
        };
        serde_saphyr::from_multiple::<Value>(CLASSES)
            .unwrap()
            .into_iter()
            .for_each(|class| cluster.driver.put(class).unwrap());
        cluster
    }

    /// Creates or replaces an object, which takes effect with the next [`apply`](Self::apply).
    pub fn put(&mut self, mut object: Value) {
        let is_cluster_wide = ["IngressClass", "GatewayClass", "Namespace"].iter().any(|kind| object["kind"] == *kind);
        if object["metadata"]["namespace"].is_null() && !is_cluster_wide {
            object["metadata"]["namespace"] = json!(NAMESPACE);
        }
        self.driver.put(object).unwrap();
    }

    pub fn remove(&mut self, kind: &str, name: &str) {
        self.driver.remove(kind, &Key::new(NAMESPACE, name)).unwrap();
    }

    /// Puts in a Service whose port 80 leads to `pods` pods, and returns their addresses. Nothing listens there yet.
    pub fn service(&mut self, name: &str, pods: u8) -> Vec<SocketAddr> {
        let (port, addresses) = (peers::port(), Vec::from_iter((0..pods).map(node_ip)));
        let spec = json!({"selector": {"app": name}, "ports": [{"name": "http", "port": 80, "protocol": "TCP"}]});
        self.put(json!({"kind": "Service", "metadata": {"name": name}, "spec": spec}));
        self.put(json!({
            "kind": "EndpointSlice",
            "metadata": {"name": name, "labels": {"kubernetes.io/service-name": name}},
            "addressType": "IPv4",
            "ports": [{"name": "http", "port": port, "protocol": "TCP"}],
            "endpoints": Vec::from_iter(addresses.iter().map(|ip| json!({"addresses": [ip], "conditions": {"ready": true}}))),
        }));
        addresses.into_iter().map(|ip| (ip, port).into()).collect()
    }

    /// Puts in a Service with one pod, which [answers](backend::http1) under the Service's name.
    pub async fn backend(&mut self, name: &str) -> Seen {
        backend::http1(name, self.service(name, 1)[0], None).await
    }

    pub fn secret(&mut self, name: &str, entries: &[(&str, &str)]) {
        let data: BTreeMap<_, _> =
            entries.iter().map(|(key, text)| (*key, ByteString(text.as_bytes().into()))).collect();
        self.put(json!({"kind": "Secret", "metadata": {"name": name}, "data": data}));
    }

    /// Puts in a TLS Secret for `hosts`, which are separated by spaces.
    pub fn certificate(&mut self, name: &str, hosts: &str) {
        let Secret { certificates, key, .. } = self.authority.issue(hosts);
        self.secret(name, &[("tls.crt", &certificates), ("tls.key", &key)]);
    }

    /// Puts in each document of `yaml`, and waits until Envoy and the connector serve the whole cluster.
    pub async fn apply(&mut self, yaml: &str) {
        serde_saphyr::from_multiple::<Value>(yaml).unwrap().into_iter().for_each(|object| self.put(object));
        self.driver.serve().unwrap();
        // Discovery takes two downloads in a row.
        for _ in 0..2 * usize::from(!self.documents.is_empty()) {
            self.driver
                .download(|url| self.documents.get(url).map(|it| it.as_str().into()).ok_or("it is missing".into()));
            self.driver.serve().unwrap();
        }
        self.update_connector();
        let mut groups = BTreeSet::new();
        let batch = self.rig.hub.xds_cache.batch();
        for model in self.models() {
            let group = format!("{TENANT}/{}", model.name);
            self.rig.hub.xds_cache.set(&group, model.render());
            groups.insert(group);
        }
        self.groups.difference(&groups).for_each(|gone| self.rig.hub.xds_cache.set(gone, Vec::new()));
        self.groups = groups;
        drop(batch);
        assert_eq!(self.rig.settle().await.rejected, [].into());
    }

    /// Serves what was put in, which must cause no warning.
    pub async fn serve(&mut self) {
        self.apply("").await;
        assert_eq!(self.problems(), [""; 0]);
    }

    /// Checks that some warning starts with `object` and holds `words`.
    pub fn assert_told(&self, object: &str, words: &str) {
        let problems = self.problems();
        assert!(problems.iter().any(|it| it.starts_with(object) && it.contains(words)), "{words}: {problems:#?}");
    }

    /// The records and certificates that the agent asks for on behalf of the object `name`.
    pub fn names(&mut self, name: &str) -> Names {
        let asked = self.driver.hub().into_values().find_map(|desired| match desired {
            Desired::Present(_, Object::Route(route)) if route.origin.as_ref()?.name == name => route.names,
            _ => None,
        });
        asked.expect("a Route that asks for names")
    }

    /// One model for each load balancer, with all else that the agent has sent.
    fn models(&mut self) -> Vec<Model> {
        let (mut base, mut balancers) = (Model::new("base", "TCP", 0), Vec::new());
        for ((_, name), desired) in self.driver.hub() {
            match desired {
                Desired::Present(_, Object::LoadBalancer(balancer)) => balancers.push(balancer),
                Desired::Present(_, Object::Route(route)) => base.routes.push(route),
                Desired::Present(_, Object::PodSet(set)) => base.pod_sets.entry(TENANT.into()).or_default().push(set),
                Desired::Present(_, Object::Secret(secret)) => {
                    fairlead_pki::secret::check(&secret).unwrap();
                    base.secrets.insert(name, secret);
                }
                _ => {}
            }
        }
        for hostname in base.routes.iter().flat_map(|route| &route.names).flat_map(|names| &names.certificates) {
            base.secrets.insert(hub_names::certificate(hostname), self.authority.issue(hostname));
        }
        let model = |spec: fairlead_proto::LoadBalancer| {
            let bound = |it: &fairlead_proto::Listener| {
                (it.key().to_string(), *self.ports.entry(it.port).or_insert_with(peers::port))
            };
            let listener_ports = spec.listeners.iter().map(bound).collect();
            Model { name: names::load_balancer(spec.origin.as_ref().unwrap()), listener_ports, spec, ..base.clone() }
        };
        balancers.into_iter().map(model).collect()
    }

    fn update_connector(&mut self) {
        fn read<T: DeserializeOwned>(object: &Value, api_version: &str) -> T {
            let mut object = object.clone();
            object["apiVersion"] = json!(api_version);
            serde_json::from_value(object).unwrap()
        }
        let (program, objects) = (&self.connector.program, &self.driver.objects);
        let watched = objects.keys().filter(|(kind, _)| ["PublishedService", "EndpointSlice"].contains(&kind.as_str()));
        self.shown.extend(watched.cloned());
        program.directory.send_modify(|directory| {
            for id @ (kind, key) in &self.shown {
                match (kind == "EndpointSlice", objects.get(id), key.clone()) {
                    (true, Some(slice), key) => {
                        directory.apply_slice(put(key, read::<EndpointSlice>(slice, "discovery.k8s.io/v1").into()))
                    }
                    (false, Some(it), key) => {
                        directory.apply_published(put(key, read::<PublishedService>(it, "fairlead.dev/v1alpha1").spec))
                    }
                    (true, None, key) => directory.apply_slice(Event::Gone(key)),
                    (false, None, key) => directory.apply_published(Event::Gone(key)),
                }
            }
        });
        let key = Key::new("fairlead-system", "fairlead-agent-passwords");
        let files = objects.get(&("Secret".into(), key.clone()));
        let event = files.map_or(Event::Gone(key.clone()), |secret| put(key, read(secret, "v1")));
        program.password_files.send_modify(|files| files.apply(event));
    }

    /// The port that Envoy binds for a load balancer's `port`.
    pub fn port(&self, port: u32) -> u16 {
        self.ports[&port]
    }

    /// Sends [a request](Client::ask) to port 80, on a new connection.
    pub async fn http(&self, request: &str) -> Answer {
        super::client::ask(self.port(80), request).await
    }

    /// The outcome of a request to port 80 from one of [many addresses](peers::client).
    pub async fn outcome_from(&self, client: u8, request: &str) -> String {
        Client::from(peers::client(client), self.port(80)).await.ask(request).await.expect("an answer").outcome()
    }

    /// Checks the [outcome](Answer::outcome) of each request to port 80, in order.
    pub async fn expect(&self, outcomes: &[(&str, &str)]) {
        for (request, outcome) in outcomes {
            let answer = self.http(request).await;
            assert_eq!(answer.outcome(), *outcome, "{request}: {answer:?} {:#?}", self.problems());
        }
    }

    /// Sends a request to port 443, on a new connection for the request's host.
    pub async fn https(&self, request: &str) -> Answer {
        let host = request.split('/').next().unwrap().rsplit(' ').next().unwrap();
        self.connect(host, None).await.expect("a handshake").ask(request).await.expect("an answer")
    }

    /// Opens TLS to port 443 for `name`, perhaps with a client certificate. None if the handshake fails.
    pub async fn connect(&self, name: &str, identity: Option<&Secret>) -> Option<Client> {
        Client::tls(self.port(443), name, self.authority.client(identity)).await
    }

    /// The present warnings, as `KIND NAME: REASON: MESSAGE`.
    pub fn problems(&self) -> Vec<String> {
        let all = self.driver.problems().listed.into_iter();
        all.map(|it| format!("{} {}: {}: {}", it.kind, it.name, it.reason, it.message)).collect()
    }

    /// The status that the agent has written to an object.
    pub fn status(&self, kind: &str, name: &str) -> &Value {
        &self.driver.objects[&(kind.to_owned(), Key::new(NAMESPACE, name))]["status"]
    }
}
