//! Every kind of object that a real tenant can have, and a request for each.

use std::net::IpAddr;
use std::time::Duration;

use anyhow::ensure;
use fairlead_e2e::sharing::Pair;
use fairlead_e2e::{
    Authority, Cluster, Echo, Family, Namespace, PATIENCE, Probe, Service, Undo, eventually, plan, port, sharing,
};
use serde_json::json;

use crate::traffic::Request;

const HOST: &str = "shop.test";

/// One tenant's namespace. Its pods answer with the tenant's name.
pub struct Applications {
    _exports: [Undo<'static>; 2],
    namespace: Namespace,
    authority: Authority,
}

impl Applications {
    pub fn create(tenant: Cluster) -> Self {
        let (namespace, authority) = (Namespace::new(tenant, "shop"), Authority::new());
        let balancer = |name, port| Service::load_balancer(name).selecting("web").tcp(port, port::IDENTITY);
        let pinned = plan::requestable_address(200 + tenant as u8).to_string();
        let failover = format!("app-{}", other(tenant));
        for service in [
            Pair::ports(Service::load_balancer("web")).dual_stack().annotation("fairlead.dev/failover-to", &failover),
            Pair::ports(Service::cluster_ip("app").selecting("web")),
            Service::cluster_ip("secure").selecting("web").tcp(443, port::HTTP),
            balancer("local", 7000).spec("externalTrafficPolicy", "Local").spec("sessionAffinity", "ClientIP"),
            balancer("ranged", 7000).spec("loadBalancerSourceRanges", json!(["10.99.0.11/32"])),
            balancer("pinned", 7000)
                .annotation("fairlead.dev/address", &pinned)
                .annotation("fairlead.dev/health-check", "tcp"),
            balancer("first", 7000).annotation("fairlead.dev/share-address", "pair"),
            balancer("second", 7001).annotation("fairlead.dev/share-address", "pair"),
            balancer("changing", 7000),
            Service::load_balancer("proxied")
                .selecting("web")
                .tcp(7000, port::PROXY_HEADER)
                .annotation("fairlead.dev/proxy-protocol", "v2"),
        ] {
            namespace.apply(service);
        }
        namespace.apply(authority.issue(&[HOST]).secret("shop"));
        namespace.apply(authority.config_map("authority"));
        namespace.apply_yaml(&include_str!("applications.yaml").replace("NAMESPACE", namespace.name()));
        namespace.start(Echo::new("web").answering(tenant.name()).replicas(2));
        let _exports = [other(tenant), Cluster::Hub].map(|peer| sharing::export(&namespace, "app", peer));
        Self { _exports, namespace, authority }
    }

    /// The requests that the objects of [`create`](Self::create) serve.
    pub fn requests(&self) -> Vec<Request> {
        [self.to_services(), self.to_gateway(), self.to_ingresses(), self.to_exports()].into_iter().flatten().collect()
    }

    /// Adds, edits and deletes objects, and returns the requests that show the new ones at work.
    pub fn change(&self, round: u16) -> Vec<Request> {
        let (namespace, name, host) = (&self.namespace, self.name(), format!("round-{round}.test"));
        let added = format!("added-{round}");
        namespace.apply(Service::load_balancer(&added).selecting("web").tcp(7000, port::IDENTITY));
        namespace.apply(Service::load_balancer("passing").selecting("web").tcp(7000, port::IDENTITY));
        let changing = Service::load_balancer("changing").selecting("web");
        namespace.apply((0..=round).fold(changing, |service, more| service.tcp(7000 + more, port::IDENTITY)));
        namespace.apply(self.authority.issue(&[HOST]).secret("shop"));
        namespace.apply(json!({
            "apiVersion": "gateway.networking.k8s.io/v1",
            "kind": "HTTPRoute",
            "metadata": { "name": added },
            "spec": {
                "parentRefs": [{ "name": "front", "sectionName": "http" }],
                "hostnames": [host],
                "rules": [{ "backendRefs": [{ "name": "app", "port": 80 }] }],
            },
        }));
        namespace.address("passing", Family::V4);
        namespace.objects("Service").delete("passing").unwrap();
        eventually("the hub has dropped the deleted Service", PATIENCE, || {
            let stored = Cluster::Hub.objects("LoadBalancer").within(&format!("tenant-{name}"));
            ensure!(stored.labelled("fairlead.dev/origin-name=passing")?.is_empty(), "it has not");
            Ok(())
        });
        let gateway = namespace.gateway_address("front", Family::V4);
        vec![
            Request::tcp(&added, self.service(&added, 7000), name),
            Request::tcp("a new port", self.service("changing", 7000 + round), name),
            Request::http("a new route", probe(gateway, 80).web(&host), "/", name),
        ]
    }

    fn to_services(&self) -> Vec<Request> {
        let name = self.name();
        let (ranged, proxied) = (self.service("ranged", 7000), self.service("proxied", 7000));
        let mut requests = vec![
            Request::udp("web", self.service("web", 7000), name),
            Request::tcp("web's IPv6 address", probe(self.namespace.address("web", Family::V6), 7000), name),
            Request::tcp("second", self.service("second", 7001), name),
            Request::tcp("ranged", ranged.via("hub-1"), name),
            Request::new("a client outside the ranges", move || {
                let answer = ranged.via("hub-2").timeout(Duration::from_millis(100)).tcp();
                ensure!(answer.is_err(), "it got {answer:?}");
                Ok(())
            }),
            Request::new("proxied", move || {
                let header = proxied.tcp_line("who")?;
                ensure!(header.starts_with("v2 10.99.0.10"), "the backend got the PROXY header {header:?}");
                Ok(())
            }),
        ];
        let plain = ["web", "local", "pinned", "first", "changing"];
        requests.extend(plain.map(|service| Request::tcp(service, self.service(service, 7000), name)));
        requests
    }

    fn to_gateway(&self) -> Vec<Request> {
        let (name, address) = (self.name(), self.namespace.gateway_address("front", Family::V4));
        let web = |port| probe(address, port).web(HOST);
        vec![
            Request::http("HTTPRoute", web(80), "/", name),
            Request::http("a regular expression", web(80), "/orders/7", name),
            Request::http("ListenerSet", web(8080), "/", name),
            Request::http("Router", web(80).header("x-service", "app"), "/named", name),
            Request::http("HTTPS", web(443).tls(&self.authority).http2(), "/", name),
            Request::http("GRPCRoute", probe(address, 80).web("grpc.test").http2(), "/shop.Cart/List", name),
            Request::http("TLSRoute", web(8443).tls(&self.authority), "/", name),
            Request::tcp("TCPRoute", probe(address, 7000), name),
            Request::udp("UDPRoute", probe(address, 7000), name),
        ]
    }

    fn to_ingresses(&self) -> Vec<Request> {
        let (name, address) = (self.name(), self.namespace.ingress_address("shop", Family::V4));
        let via = |node| probe(address, 443).via(node).web(HOST).tls(&self.authority);
        let (clear, stranger) = (probe(address, 80).web(HOST), via("hub-2"));
        vec![
            Request::http("Ingress", via("hub-2"), "/", name),
            Request::http("a guarded Ingress", via("hub-1"), "/admin", name),
            Request::new("a stranger at a guarded Ingress", move || stranger.expect("/admin", 403).map(drop)),
            Request::new("the redirect to HTTPS", move || clear.expect("/", 308).map(drop)),
        ]
    }

    fn to_exports(&self) -> Vec<Request> {
        let (tenant, exporter) = (self.namespace.cluster(), other(self.namespace.cluster()));
        let mirror = eventually("the mirror exists", PATIENCE, || {
            sharing::cluster_ip(&self.namespace.objects("Service").get(&format!("app-{exporter}"))?)
        });
        let in_hub = eventually("the management cluster has the export", PATIENCE, || {
            let services = Cluster::Hub.objects("Service").within(&format!("tenant-{tenant}"));
            sharing::cluster_ip(&services.labelled("fairlead.dev/origin-name=app")?.pop().unwrap_or_default())
        });
        vec![
            Request::tcp("a mirror", probe(mirror, 7000), exporter.name()).sent_from(tenant.nodes()[0]),
            Request::tcp("an export to hub", probe(in_hub, 7000), tenant.name()).sent_from("hub-1"),
        ]
    }

    fn service(&self, name: &str, port: u16) -> Probe {
        probe(self.namespace.address(name, Family::V4), port)
    }

    fn name(&self) -> &'static str {
        self.namespace.cluster().name()
    }
}

/// A probe that waits long enough for a busy machine, on which a late answer is no failure.
pub fn probe(address: IpAddr, port: u16) -> Probe {
    Probe::to(address, port).timeout(Duration::from_secs(10))
}

fn other(tenant: Cluster) -> Cluster {
    Cluster::TENANTS.into_iter().find(|other| *other != tenant).unwrap()
}
