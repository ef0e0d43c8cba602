//! external-dns publishes the addresses that Fairlead shows.

use std::net::IpAddr;

use anyhow::ensure;
use fairlead_e2e::{Cluster, Echo, Family, Namespace, PATIENCE, Probe, Service, eventually, interop, port};
use serde_json::{Value, json};

/// A namespace with the backend `web`, and a host name in its cluster's zone.
pub fn shop(tenant: Cluster, label: &str) -> (Namespace, String) {
    let (zone, namespace) = (interop::zone(tenant), Namespace::new(tenant, label));
    namespace.apply(Service::cluster_ip("web").tcp(80, port::HTTP));
    namespace.start(Echo::new("web"));
    let host = format!("{}.{zone}", namespace.name());
    (namespace, host)
}

pub fn ingress(host: &str) -> Value {
    let backend = json!({ "service": { "name": "web", "port": { "number": 80 } } });
    let paths = json!([{ "path": "/", "pathType": "Prefix", "backend": backend }]);
    json!({
        "apiVersion": "networking.k8s.io/v1", "kind": "Ingress", "metadata": { "name": "shop" },
        "spec": { "ingressClassName": "fairlead", "rules": [{ "host": host, "http": { "paths": paths } }] },
    })
}

/// The Gateway `front`, with the listener `http`.
pub fn gateway() -> Value {
    json!({
        "apiVersion": "gateway.networking.k8s.io/v1", "kind": "Gateway", "metadata": { "name": "front" },
        "spec": { "gatewayClassName": "fairlead", "listeners": [{ "name": "http", "protocol": "HTTP", "port": 80 }] },
    })
}

/// A route to `web`, named after its listener of `front`.
pub fn route(listener: &str, host: &str) -> Value {
    json!({
        "apiVersion": "gateway.networking.k8s.io/v1", "kind": "HTTPRoute", "metadata": { "name": listener },
        "spec": {
            "parentRefs": [{ "name": "front", "sectionName": listener }],
            "hostnames": [host],
            "rules": [{ "backendRefs": [{ "name": "web", "port": 80 }] }],
        },
    })
}

pub fn await_records(host: &str, family: Family, wanted: &[IpAddr]) {
    eventually(&format!("{host} has the addresses {wanted:?}"), PATIENCE, || {
        let found = interop::resolve(host, family)?;
        ensure!(found == wanted, "it has {found:?}");
        Ok(())
    });
}

/// The name leads to the backend, and goes with the object.
fn assert_published(namespace: &Namespace, host: &str, addresses: &[IpAddr], (kind, name): (&str, &str)) {
    for &address in addresses {
        await_records(host, Family::of(address), &[address]);
        eventually("the name answers", PATIENCE, || Probe::to(address, 80).web(host).echo("/"));
    }
    namespace.objects(kind).delete(name).unwrap();
    for family in Family::BOTH {
        await_records(host, family, &[]);
    }
}

#[test]
fn a_service_gets_records() {
    let (namespace, host) = shop(Cluster::East, "service-records");
    let service = Service::load_balancer("front").selecting("web").tcp(80, port::HTTP).dual_stack();
    namespace.apply(service.annotation("external-dns.kubernetes.io/hostname", &host));
    let addresses = Family::BOTH.map(|family| namespace.address("front", family));
    assert_published(&namespace, &host, &addresses, ("Service", "front"));
}

#[test]
fn an_ingress_gets_records() {
    let (namespace, host) = shop(Cluster::Edge, "ingress-records");
    namespace.apply(ingress(&host));
    let addresses = Family::BOTH.map(|family| namespace.ingress_address("shop", family));
    assert_published(&namespace, &host, &addresses, ("Ingress", "shop"));
}

#[test]
fn an_http_route_gets_records() {
    let (namespace, host) = shop(Cluster::East, "route-records");
    namespace.apply(gateway());
    namespace.apply(route("http", &host));
    let address = namespace.gateway_address("front", Family::V4);
    assert_published(&namespace, &host, &[address], ("HTTPRoute", "http"));
}
