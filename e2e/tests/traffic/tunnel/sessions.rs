//! The ways in which a client keeps to one pod.

use std::collections::BTreeSet;

use anyhow::{Context, Result, ensure};
use fairlead_e2e::{
    Cluster, Echo, Family, Namespace, PATIENCE, Probe, Response, Service, Web, eventually, port, status,
};
use k8s_openapi::ByteString;
use serde_json::{Value, json};

use super::pods_answering;
use crate::gateways::manifests::{gateway, listener, on, route};
use crate::routers::site::service;
use crate::services::answers::{entrances, sample};
use crate::services::exposed::{Exposed, text};

const PODS: u32 = 3;

#[test]
fn with_affinity_a_client_keeps_to_one_pod_whichever_envoy_and_connector_it_passes() {
    let namespace = Namespace::new(Cluster::Edge, "tunnelled-affinity");
    let service = Service::load_balancer("web").tcp(80, port::IDENTITY);
    let web = Exposed::new(&namespace, service.clone());
    namespace.start(Echo::new("web").replicas(PODS));
    let await_pods = |probe: Probe, count: u32| {
        eventually(&format!("{count} pods answer"), PATIENCE, || {
            let pods: BTreeSet<_> = sample(probe, Probe::tcp, 30)?.into_iter().map(|answer| answer.pod).collect();
            ensure!(pods.len() == count as usize, "{pods:?} do");
            Ok(())
        });
    };

    // This client's connections enter by both hub nodes.
    await_pods(web.probe(80), PODS);
    namespace.apply(service.spec("sessionAffinity", "ClientIP"));
    await_pods(web.probe(80), 1);
}

/// A route to the pods, and how its client gets the session from an answer and sends it back.
struct Persistent {
    name: &'static str,
    request_header: &'static str,
    response_header: &'static str,
}

impl Persistent {
    /// The value to send back: a cookie without its attributes, or the header as it is.
    fn session(&self, response: &Response) -> Result<String> {
        let given =
            response.headers.get(self.response_header).with_context(|| format!("no session in {response:?}"))?;
        Ok(given.split(';').next().unwrap().to_owned())
    }

    fn web(&self, probe: Probe) -> Web {
        probe.web(&format!("{}.test", self.name))
    }
}

#[test]
fn a_cookie_or_a_header_keeps_a_session_on_its_pod_and_reveals_no_address() {
    let namespace = Namespace::new(Cluster::Edge, "persistence");
    namespace.apply(gateway("front", &[listener("HTTP", 80)]));
    namespace.apply(service("web", "web"));
    namespace.apply(service("annotated", "web").annotation("fairlead.dev/session-persistence", "cookie"));
    let persistent = |name, backend, persistence: Value, request_header, response_header| {
        let mut route = on("front", route("HTTPRoute", name, backend, 80));
        route["spec"]["hostnames"] = json!([format!("{name}.test")]);
        if !persistence.is_null() {
            route["spec"]["rules"][0]["sessionPersistence"] = persistence;
        }
        namespace.apply(route);
        Persistent { name, request_header, response_header }
    };
    let (cookie, header) =
        (json!({ "cookie": { "name": "visit" } }), json!({ "type": "Header", "header": { "name": "x-visit" } }));
    let routes = [
        persistent("cookie", "web", cookie, "cookie", "set-cookie"),
        persistent("header", "web", header, "x-visit", "x-visit"),
        persistent("annotated", "annotated", Value::Null, "cookie", "set-cookie"),
    ];
    let pods = BTreeSet::from_iter(namespace.start(Echo::new("web").replicas(PODS)));
    let probe = Probe::to(namespace.gateway_address("front", Family::V4), 80).timeout(PATIENCE);

    for route in &routes {
        for probe in entrances(probe) {
            eventually("clients with no session reach every pod", PATIENCE, || {
                let found = pods_answering(&route.web(probe), 20)?;
                ensure!(found == pods, "they reach {found:?}");
                Ok(())
            });
        }
        let first = route.web(probe).expect("/", 200).unwrap();
        let (session, pod) = (route.session(&first).unwrap(), text(&first.echo().unwrap()["pod"]).to_owned());
        for probe in entrances(probe) {
            let returning = route.web(probe).header(route.request_header, &session);
            assert_eq!(pods_answering(&returning, 10).unwrap(), [pod.clone()].into(), "{}", route.name);
        }
        assert_opaque(&session, &namespace.objects("Pod").get(&pod).unwrap());
    }
}

/// A session ends with a dot and its endpoint, in base64.
fn assert_opaque(session: &str, pod: &Value) {
    let value = session.rsplit('.').next().unwrap();
    let decoded: ByteString = serde_json::from_value(json!(value)).unwrap_or_else(|error| panic!("{session}: {error}"));
    let decoded = String::from_utf8_lossy(&decoded.0);
    for address in status::items(&pod["status"]["podIPs"]) {
        let address = text(&address["ip"]);
        assert!(!session.contains(address) && !decoded.contains(address), "{session} names {decoded}");
    }
}
