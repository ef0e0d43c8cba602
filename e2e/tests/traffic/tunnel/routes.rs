//! Ingresses, Gateways and Routers.

use std::collections::BTreeSet;
use std::fs;

use anyhow::ensure;
use fairlead_e2e::{
    Authority, Cluster, Echo, Family, Load, Namespace, PATIENCE, Probe, Program, Service, eventually, plan, port,
    status,
};
use serde_json::json;
use tempfile::TempDir;

use super::pods_answering;
use crate::gateways::manifests::object;
use crate::routers::site::{Site, asking_for, await_echo, by_token, service, with_pods};
use crate::services::answers::{AMPLE, TCP, await_answers};
use crate::services::exposed::Exposed;

#[test]
fn an_ingress_reaches_every_pod_with_no_companion() {
    const PODS: u32 = 5;
    let namespace = Namespace::new(Cluster::Edge, "every-pod");
    let host = format!("{}.test", namespace.name());
    namespace.apply(service("web", "web"));
    let backend = json!({ "service": { "name": "web", "port": { "name": "http" } } });
    let paths = json!([{ "path": "/", "pathType": "Prefix", "backend": backend }]);
    namespace.apply(json!({
        "apiVersion": "networking.k8s.io/v1",
        "kind": "Ingress",
        "metadata": { "name": "web" },
        "spec": { "ingressClassName": "fairlead", "rules": [{ "host": host, "http": { "paths": paths } }] },
    }));
    let pods = BTreeSet::from_iter(namespace.start(Echo::new("web").replicas(PODS)));

    for family in Family::BOTH {
        let web = Probe::to(namespace.ingress_address("web", family), 80).web(&host);
        eventually("every pod answers", PATIENCE, || {
            let found = pods_answering(&web, 10 * pods.len())?;
            ensure!(found == pods, "only {found:?} do");
            Ok(())
        });
    }
    let services = namespace.objects("Service").list().unwrap();
    assert_eq!(services.iter().map(status::name).collect::<Vec<_>>(), ["web"]);
}

#[test]
fn a_gateway_carries_grpc_streams_and_websockets() {
    let site = Site::new(with_pods(Cluster::Edge, "tunnelled-streams", [Echo::new("web")]));
    site.namespace.apply(service("web", "web"));
    site.namespace.apply(service("calls", "web").app_protocol("kubernetes.io/h2c"));
    let sockets = site.route("HTTPRoute", "sockets", json!([{ "name": "web", "port": 80 }]));
    let calls = site.route("GRPCRoute", "calls", json!([{ "name": "calls", "port": 80 }]));

    let mut call = eventually("a call is answered", PATIENCE, || calls.grpc("/echo.Echo/Stream"));
    let mut socket = eventually("an upgrade is answered", PATIENCE, || sockets.upgrade("/"));
    for message in ["one", "two", "three"] {
        assert_eq!(call.exchange(message).unwrap(), message);
        assert_eq!(socket.exchange(message).unwrap(), message);
    }
    assert_eq!(call.finish().unwrap(), 0);
}

#[test]
fn a_backend_s_own_tls_is_verified_through_the_tunnel() {
    const PORT: u16 = 5443;
    let (site, folder) = (Site::new(Namespace::new(Cluster::Edge, "tunnelled-tls")), TempDir::new().unwrap());
    let (authority, node) = (Authority::new(), plan::address("edge-1", Family::V4));
    let (certificate, file) = (authority.issue(&["backend.test"]), folder.path().join("tls.pem"));
    fs::write(&file, format!("{}\n{}", certificate.pem(), certificate.key_pem())).unwrap();
    let tls = format!("ssl_certificate {0}; ssl_certificate_key {0};", file.display());
    let server = format!("listen {node}:{PORT} ssl; {tls} return 200 $ssl_server_name;");
    let _nginx = Program::nginx("edge-1", &format!("http {{ server {{ {server} }} }}"));

    site.namespace.apply(authority.config_map("authority"));
    let route = |name: &str, hostname: &str| {
        site.namespace.service_for(name, node, PORT);
        let authorities = json!([{ "group": "", "kind": "ConfigMap", "name": "authority" }]);
        let spec = json!({
            "targetRefs": [{ "group": "", "kind": "Service", "name": name }],
            "validation": { "hostname": hostname, "caCertificateRefs": authorities },
        });
        site.namespace.apply(object("BackendTLSPolicy", name, spec));
        site.route("HTTPRoute", name, json!([{ "name": name, "port": 80 }]))
    };
    let (misnamed, named) = (route("misnamed", "other.test"), route("named", "backend.test"));

    assert_eq!(eventually("the backend answers", PATIENCE, || named.expect("/", 200)).body, "backend.test");
    eventually("a certificate for another name is refused", PATIENCE, || misnamed.expect("/", 503));
}

#[test]
fn a_router_reaches_each_service_by_its_name() {
    let site = Site::new(with_pods(Cluster::Edge, "tunnelled-names", ["cart", "orders"].map(Echo::new)));
    let routed = site.routed("names", "/svc => /here", by_token());
    for name in ["cart", "orders"] {
        site.namespace.apply(service(name, name));
        await_echo(&asking_for(&routed, name), "/", name);
    }
    asking_for(&routed, "nobody").expect("/", 502).unwrap();
}

#[test]
fn a_rolling_update_loses_no_request_and_rewrites_only_the_lists_of_pods() {
    let site = Site::new(with_pods(Cluster::Edge, "rolling", [Echo::new("web").replicas(3)]));
    let namespace = &site.namespace;
    namespace.apply(service("app", "web"));
    let web = site.route("HTTPRoute", "app", json!([{ "name": "app", "port": 80 }]));
    let balancer = Exposed::new(namespace, Service::load_balancer("web").tcp(80, port::IDENTITY));
    let (old, probe) = (namespace.start(Echo::new("web").replicas(3)), balancer.probe(80).timeout(AMPLE));
    await_answers(probe, TCP, "web");
    await_echo(&web, "/", "web");
    let generations = || {
        let origin = format!("fairlead.dev/origin-namespace={}", namespace.name());
        let stored = ["LoadBalancer", "Route"].map(|kind| balancer.at_hub(kind).labelled(&origin).unwrap()).concat();
        stored.iter().map(|object| object["metadata"]["generation"].clone()).collect::<Vec<_>>()
    };
    let before = generations();

    let (requests, connections) = (web.load("/"), Load::start(move || probe.tcp()));
    namespace.start(Echo::new("web").answering("next").replicas(3));
    requests.await_answer_from("next");
    eventually("the old pods are gone", PATIENCE, || {
        let pods = namespace.objects("Pod").list()?;
        ensure!(!pods.iter().any(|pod| old.iter().any(|old| old == status::name(pod))), "one is left");
        Ok(())
    });
    requests.finish().assert_clean();
    connections.finish().assert_no_failures();
    assert_eq!((before.len(), generations()), (3, before));
}
