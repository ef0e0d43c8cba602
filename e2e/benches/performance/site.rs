//! A namespace in a real tenant, with one pod behind a NodePort Service, and the objects that scenarios add to it.

use std::net::IpAddr;
use std::ops::Range;

use anyhow::{Context, Result, ensure};
use fairlead_e2e::{Cluster, Controller, Echo, Family, Namespace, Service, eventually, lab, plan, port, status};
use ipnet::{IpNet, Ipv4Net};
use serde_json::{Value, json};

use crate::rig;
use crate::rig::rest::Collection;
use crate::rig::{LONG, envoy, machine};

pub const BACKEND: &str = "backend";
const ADDED: &str = "bench.test/added";
/// The first of the further nodes' addresses, within the lab's link.
const NODE_BLOCK: u32 = 20 << 8;
/// The prefix length of their network.
const NODE_PREFIX: u8 = 22;

pub struct Site {
    pub namespace: Namespace,
    /// Leads to the pod's HTTP port.
    pub node_port: u16,
    pub services: Collection,
    pub routes: Collection,
    /// Their load balancers in the management cluster.
    pub balancers: Collection,
    /// How many Services, routes and nodes it has been filled with.
    pub filled: [usize; 3],
}

impl Site {
    pub fn open(cluster: Cluster) -> Self {
        let namespace = Namespace::new(cluster, "bench");
        let backend = namespace.apply(Service::cluster_ip(BACKEND).spec("type", "NodePort").tcp(80, port::HTTP));
        namespace.start(Echo::new(BACKEND));
        let origin = format!("fairlead.dev/origin-namespace={}", namespace.name());
        Self {
            node_port: status::node_port(&backend, "TCP", 80).expect("a NodePort"),
            services: Collection::services(cluster, namespace.name()).labelled(ADDED),
            routes: Collection::http_routes(cluster, namespace.name()),
            balancers: Collection::fairlead("loadbalancers", &format!("tenant-{cluster}")).labelled(&origin),
            filled: [0; 3],
            namespace,
        }
    }

    /// A LoadBalancer Service for the pod's HTTP port.
    pub fn service(name: &str) -> Value {
        let mut service = Value::from(Service::load_balancer(name).selecting(BACKEND).tcp(80, port::HTTP));
        service["metadata"]["labels"] = json!({ ADDED: "true" });
        service
    }

    /// The same, for an implementation that does not exist.
    pub fn bare_service(name: &str) -> Value {
        let mut service = Self::service(name);
        service["spec"]["loadBalancerClass"] = json!("bench.test/none");
        service
    }

    /// A route for the host `<name>.test`.
    pub fn route(name: &str, gateway: &str) -> Value {
        json!({
            "apiVersion": "gateway.networking.k8s.io/v1",
            "kind": "HTTPRoute",
            "metadata": { "name": name },
            "spec": {
                "parentRefs": [{ "name": gateway }],
                "hostnames": [format!("{name}.test")],
                "rules": [{ "backendRefs": [{ "name": BACKEND, "port": 80 }] }],
            },
        })
    }

    /// The address of the Gateway `edge`, which it creates if need be.
    pub fn gateway(&self) -> IpAddr {
        self.named_gateway("edge")
    }

    pub fn named_gateway(&self, name: &str) -> IpAddr {
        self.namespace.apply(json!({
            "apiVersion": "gateway.networking.k8s.io/v1",
            "kind": "Gateway",
            "metadata": { "name": name },
            "spec": { "gatewayClassName": "fairlead", "listeners": [{ "name": "http", "protocol": "HTTP", "port": 80 }] },
        }));
        self.namespace.gateway_address(name, Family::V4)
    }

    /// Creates the Services `<prefix>-<number>` at once, and waits until all have addresses.
    pub fn add_services(&self, prefix: &str, numbers: Range<usize>) -> Result<()> {
        let watch = self.services.watch()?;
        let names: Vec<_> = numbers.map(|number| format!("{prefix}-{number}")).collect();
        rig::at_once(&names, |name| self.services.create(&Self::service(name)))?;
        watch.until_each(&names, |service| status::address(service, Family::V4).is_ok()).map(drop)
    }

    /// The same for routes, until all are accepted.
    pub fn add_routes(&self, prefix: &str, numbers: Range<usize>) -> Result<()> {
        self.gateway();
        let watch = self.routes.watch()?;
        let names: Vec<_> = numbers.map(|number| format!("{prefix}-{number}")).collect();
        rig::at_once(&names, |name| self.routes.create(&Self::route(name, "edge")))?;
        watch.until_each(&names, Self::is_accepted).map(drop)
    }

    /// The listener port of the load balancer for the object `origin`.
    pub fn listener_port(&self, origin: &str) -> Result<u16> {
        let balancers = self.balancers.some(0)?;
        let balancer = balancers.iter().find(|balancer| balancer["spec"]["origin"]["name"] == origin);
        balancer.and_then(envoy::listener_port).with_context(|| format!("{origin} has no listener port"))
    }

    pub fn is_accepted(route: &Value) -> bool {
        status::parent_condition(route, "edge", "Accepted", true).is_ok()
    }

    /// Adds what it lacks of so many Services, routes and nodes.
    pub fn fill(&mut self, wanted @ [services, routes, nodes]: [usize; 3]) -> Result<()> {
        let [had_services, had_routes, had_nodes] = self.filled;
        self.filled = [0, 1, 2].map(|kind| self.filled[kind].max(wanted[kind]));
        self.add_nodes(had_nodes..nodes)?;
        self.add_services("fill", had_services..services)?;
        if had_routes < routes {
            self.add_routes("fill", had_routes..routes)?;
        }
        Ok(())
    }

    /// Removes all that was added, and waits until the hub has too.
    pub fn clear(&mut self) -> Result<()> {
        self.routes.clear()?;
        self.services.clear()?;
        self.remove_nodes()?;
        self.filled = [0; 3];
        let fronts = self.balancers.beside("api/v1", "services");
        eventually("the hub has removed the front Services", LONG, || {
            ensure!(fronts.some(2)?.len() < 2, "it has more than the Gateway's");
            Ok(())
        });
        machine::settle()
    }

    /// The name and address of a further node.
    pub fn node(number: usize) -> (String, IpAddr) {
        let wire: Ipv4Net = plan::words("wire")[0].parse().expect("the link is a range");
        let address = u32::from(wire.network()) + NODE_BLOCK + 1 + number as u32;
        (format!("bench-{number}"), IpAddr::V4(address.into()))
    }

    /// Plain Node objects, whose addresses belong to the cluster's first node.
    fn add_nodes(&self, numbers: Range<usize>) -> Result<()> {
        self.edit_addresses("replace", numbers.clone())?;
        self.approve(Some(IpNet::new(Self::node(0).1, NODE_PREFIX)?.trunc()))?;
        let nodes: Vec<_> = numbers.map(Self::node).collect();
        rig::at_once(&nodes, |(name, address)| {
            self.nodes().create(&json!({
                "metadata": { "name": name, "labels": { ADDED: "true" } },
                "status": {
                    "addresses": [{ "type": "InternalIP", "address": address }],
                    "conditions": [{ "type": "Ready", "status": "True" }],
                },
            }))
        })
        .map(drop)
    }

    fn remove_nodes(&mut self) -> Result<()> {
        if self.filled[2] == 0 {
            return Ok(());
        }
        self.nodes().clear()?;
        self.approve(None)?;
        let count = std::mem::take(&mut self.filled[2]);
        self.edit_addresses("delete", 0..count)
    }

    /// Sets the Tenant's `backendCIDRs` to the lab's own, and `further`.
    fn approve(&self, further: Option<IpNet>) -> Result<()> {
        let tenant = self.namespace.cluster().name();
        let own = Family::BOTH.map(|family| plan::range(&format!("{tenant}-network"), family));
        let cidrs: Vec<_> = own.into_iter().chain(further).collect();
        Cluster::Hub.objects("Tenant").patch(tenant, json!({ "spec": { "backendCIDRs": cidrs } })).map(drop)
    }

    fn edit_addresses(&self, verb: &str, numbers: Range<usize>) -> Result<()> {
        let host = self.namespace.cluster().nodes()[0];
        let batch: String = numbers.map(|n| format!("address {verb} {}/32 dev eth0\n", Self::node(n).1)).collect();
        lab::run_with_input(&["exec", host, "--", "ip", "-batch", "-"], &batch).map(drop)
    }

    fn nodes(&self) -> Collection {
        Collection::new(self.namespace.cluster(), "api/v1", "nodes").labelled(ADDED)
    }

    /// The namespace and name of the Proxy that serves it.
    pub fn proxy(&self) -> (&'static str, &'static str) {
        match self.namespace.cluster() {
            Cluster::East => ("tenant-east", "default"),
            Cluster::Edge => ("tenant-edge", "default"),
            _ => (Controller::NAMESPACE, "shared"),
        }
    }
}

impl Drop for Site {
    fn drop(&mut self) {
        if let Err(error) = self.remove_nodes() {
            eprintln!("the further nodes stay: {error:#}");
        }
    }
}
