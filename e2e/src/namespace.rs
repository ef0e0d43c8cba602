//! One test's share of a cluster.

use std::cell::Cell;
use std::net::IpAddr;
use std::{process, thread};

use anyhow::{Context, Result};
use serde_json::{Value, json};

use crate::{Cluster, Echo, Family, Objects, PATIENCE, Probe, Response, eventually, lab, port, status};

/// A namespace that is removed on drop. If the test is failing, it first prints what is in it, and Fairlead's
/// objects and logs.
pub struct Namespace {
    cluster: Cluster,
    name: String,
}

impl Namespace {
    /// Creates a namespace for the test `label`. Its name is the same in every cluster, and differs between runs.
    pub fn new(cluster: Cluster, label: &str) -> Self {
        let name = format!("{label}-{}", process::id());
        let manifest = json!({ "apiVersion": "v1", "kind": "Namespace", "metadata": { "name": name } });
        cluster.apply(manifest).expect("the namespace is created");
        Self { cluster, name }
    }

    /// Its name.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Its cluster.
    pub fn cluster(&self) -> Cluster {
        self.cluster
    }

    /// Its objects of a kind.
    pub fn objects(&self, kind: &str) -> Objects {
        self.cluster.objects(kind).within(&self.name)
    }

    /// Creates or updates an object here, and returns it as stored. Use [`Cluster::apply`] to test a refusal.
    #[track_caller]
    pub fn apply(&self, manifest: impl Into<Value>) -> Value {
        let mut manifest = manifest.into();
        manifest["metadata"]["namespace"] = json!(self.name);
        self.cluster.apply(manifest).expect("the manifest is applied")
    }

    /// Applies each document of a YAML text here.
    #[track_caller]
    pub fn apply_yaml(&self, yaml: &str) -> Vec<Value> {
        let manifests = serde_saphyr::from_multiple::<Value>(yaml).expect("the YAML is valid");
        manifests.into_iter().map(|manifest| self.apply(manifest)).collect()
    }

    /// Starts echo pods, and returns their names once they are ready.
    #[track_caller]
    pub fn start(&self, echo: Echo) -> Vec<String> {
        let deployment = self.apply(echo);
        let name = status::name(&deployment);
        eventually(&format!("the pods of {name} are ready"), PATIENCE, || {
            status::rolled_out(&self.objects("Deployment").get(name)?)?;
            self.pods(name)
        })
    }

    /// The names of an [`Echo`]'s pods, without those that are terminating.
    pub fn pods(&self, echo: &str) -> Result<Vec<String>> {
        let pods = self.objects("Pod").labelled(&format!("app={echo}"))?;
        let staying = pods.iter().filter(|pod| pod["metadata"]["deletionTimestamp"].is_null());
        Ok(staying.map(|pod| status::name(pod).into()).collect())
    }

    /// The name by which [`lab::on_host`] and [`lab::exec`] know a pod.
    pub fn host(&self, pod: &str) -> String {
        format!("{}/{}/{pod}", self.cluster, self.name)
    }

    /// Waits until a Service has a load balancer address of a family.
    #[track_caller]
    pub fn address(&self, service: &str, family: Family) -> IpAddr {
        eventually(&format!("Service {service} in {} has an address", self.cluster), PATIENCE, || {
            status::address(&self.objects("Service").get(service)?, family)
        })
    }

    /// Waits until a Gateway is programmed and has an address of a family.
    #[track_caller]
    pub fn gateway_address(&self, gateway: &str, family: Family) -> IpAddr {
        eventually(&format!("Gateway {gateway} in {} is programmed", self.cluster), PATIENCE, || {
            let gateway = self.objects("Gateway").get(gateway)?;
            status::condition(&gateway, "Programmed", true)?;
            status::gateway_address(&gateway, family)
        })
    }

    /// Waits until an Ingress has an address of a family.
    #[track_caller]
    pub fn ingress_address(&self, ingress: &str, family: Family) -> IpAddr {
        eventually(&format!("Ingress {ingress} in {} has an address", self.cluster), PATIENCE, || {
            status::address(&self.objects("Ingress").get(ingress)?, family)
        })
    }

    /// How many requests with `x-echo-hold` the pods of an [`Echo`] are keeping waiting.
    pub fn held(&self, echo: &str) -> Result<usize> {
        self.ask_pods(echo, "GET", "/-/held")?.iter().map(|answer| Ok(answer.body.parse::<usize>()?)).sum()
    }

    /// Lets the pods of an [`Echo`] answer the requests that they hold now.
    pub fn release(&self, echo: &str) -> Result<()> {
        self.ask_pods(echo, "POST", "/-/release").map(drop)
    }

    /// From each pod's own node, so that no limit of a proxy is in the way.
    fn ask_pods(&self, echo: &str, method: &str, path: &str) -> Result<Vec<Response>> {
        let ask = |pod: &String| {
            let pod = self.objects("Pod").get(pod)?;
            let node = pod["spec"]["nodeName"].as_str().context("a pod has no node yet")?;
            let address = pod["status"]["podIP"].as_str().context("a pod has no address yet")?.parse()?;
            let web = Probe::to(address, port::HTTP).timeout(PATIENCE).web(echo).method(method);
            lab::on_host(node, || web.expect(path, 200))
        };
        self.pods(echo)?.iter().map(ask).collect()
    }

    /// Prints to standard error, so that the cause of the failure comes first and survives a log that is cut short.
    fn dump(&self) {
        thread_local!(static FAIRLEAD_DUMPED: Cell<bool> = const { Cell::new(false) });
        let print = |args: &[&str]| eprintln!("{}", lab::run(args).unwrap_or_else(|error| format!("{error:#}")));
        print(&["dump", self.cluster.name(), &self.name]);
        if !FAIRLEAD_DUMPED.replace(true) {
            print(&["dump"]);
        }
    }
}

impl Drop for Namespace {
    fn drop(&mut self) {
        if thread::panicking() {
            self.dump();
        }
        // Kubernetes empties a namespace only after some seconds, and the next test may want these NodePorts.
        let removed = self.objects("Service").delete_all().and(self.cluster.objects("Namespace").delete(&self.name));
        if let Err(error) = removed {
            eprintln!("namespace {} stays in {}: {error:#}", self.name, self.cluster);
        }
    }
}
