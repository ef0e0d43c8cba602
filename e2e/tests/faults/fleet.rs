//! The Envoys that carry a tenant's traffic.

use std::collections::BTreeSet;
use std::net::IpAddr;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use fairlead_e2e::{Cluster, Controller, Objects, Probe, Response, lab, status};
use serde_json::Value;

pub const PROBE_PORT: u16 = 8002;

/// A Proxy, and its DaemonSet.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Fleet {
    pub namespace: &'static str,
    pub proxy: &'static str,
}

/// One of its pods.
pub struct Envoy(pub Value);

impl Fleet {
    pub const BOTH: [Self; 2] = [Self::of(Cluster::East), Self::of(Cluster::West)];

    pub const fn of(tenant: Cluster) -> Self {
        match tenant {
            Cluster::East => Self { namespace: "tenant-east", proxy: "default" },
            Cluster::Edge => Self { namespace: "tenant-edge", proxy: "default" },
            Cluster::West | Cluster::Hub => Self { namespace: Controller::NAMESPACE, proxy: "shared" },
        }
    }

    /// The name of its workload and of its Secret.
    pub fn name(self) -> String {
        format!("envoy-{}", self.proxy)
    }

    pub fn objects(self, kind: &str) -> Objects {
        Cluster::Hub.objects(kind).within(self.namespace)
    }

    pub fn workload(self) -> Result<Value> {
        self.objects("DaemonSet").get(&self.name())
    }

    /// The reason of its Proxy's condition Ready.
    pub fn reason(self) -> Result<Value> {
        let proxy = self.objects("Proxy").get(self.proxy)?;
        let ready = status::items(&proxy["status"]["conditions"]).find(|condition| condition["type"] == "Ready");
        Ok(ready.context("it has no status")?["reason"].clone())
    }

    /// Its pods, without those that are terminating. There is one for each hub node at least.
    pub fn envoys(self) -> Result<Vec<Envoy>> {
        let mut pods = self.objects("Pod").labelled(&format!("fairlead.dev/proxy={}", self.proxy))?;
        pods.retain(|pod| pod["metadata"]["deletionTimestamp"].is_null());
        ensure!(pods.len() >= Cluster::Hub.nodes().len(), "{self:?} has {} pods", pods.len());
        Ok(pods.into_iter().map(Envoy).collect())
    }

    /// Succeeds once every node has a pod of the present template that is available.
    pub fn rolled_out(self) -> Result<Value> {
        let workload = self.workload()?;
        let (status, nodes) = (&workload["status"], Cluster::Hub.nodes().len());
        let counted = ["updatedNumberScheduled", "numberAvailable"].iter().all(|count| status[count] == nodes);
        let current = status["observedGeneration"] == workload["metadata"]["generation"];
        ensure!(counted && current && self.envoys()?.len() == nodes, "{self:?} is rolling: {status}");
        Ok(workload)
    }
}

/// The Envoys of both fleets.
pub fn envoys() -> Vec<Envoy> {
    Fleet::BOTH.into_iter().flat_map(|fleet| fleet.envoys().expect("the fleet runs")).collect()
}

/// A name for each pod's process, which changes if it restarts.
pub fn processes<'a>(pods: impl IntoIterator<Item = &'a Value>) -> BTreeSet<String> {
    let process = |pod| format!("{} {}", status::name(pod), pod["status"]["containerStatuses"][0]["containerID"]);
    pods.into_iter().map(process).collect()
}

/// The [`processes`] of all Envoys.
pub fn envoy_processes() -> BTreeSet<String> {
    processes(envoys().iter().map(|envoy| &envoy.0))
}

impl Envoy {
    pub fn name(&self) -> &str {
        status::name(&self.0)
    }

    pub fn namespace(&self) -> &str {
        self.0["metadata"]["namespace"].as_str().expect("a pod has a namespace")
    }

    pub fn address(&self) -> Result<IpAddr> {
        Ok(self.0["status"]["podIP"].as_str().context("the pod has no address")?.parse()?)
    }

    /// Its process's folder in `/proc`.
    pub fn proc(&self) -> Result<PathBuf> {
        let pid = lab::run(&["pid", "hub", &format!("{}/{}", self.namespace(), self.name())])?;
        Ok(PathBuf::from("/proc").join(pid.trim()))
    }

    /// Makes a request of its probe port, from a hub node.
    pub fn request(&self, method: &str, path: &str) -> Result<Response> {
        let probe = Probe::to(self.address()?, PROBE_PORT);
        lab::on_host("hub-1", || probe.request(method, path, &[]))
    }

    /// Its clusters for a tenant, each as `ORIGIN PORT/PROTOCOL`.
    pub fn clusters(&self, tenant: Cluster) -> Result<Vec<String>> {
        let label =
            |sample: &str, name| Some(sample.split_once(&format!("{name}=\""))?.1.split('"').next()?.to_owned());
        let mut samples = self.samples("envoy_cluster_membership_total")?;
        samples.retain(|sample| label(sample, "tenant").is_some_and(|name| name == tenant.name()));
        Ok(samples.iter().filter_map(|s| Some(format!("{} {}", label(s, "origin")?, label(s, "port")?))).collect())
    }

    /// Whether it believes that it has a stream to a hub.
    pub fn is_connected(&self) -> Result<bool> {
        let samples = self.samples("envoy_control_plane_connected_state")?;
        Ok(samples.first().context("Envoy does not say whether it is connected")?.ends_with(" 1"))
    }

    fn samples(&self, metric: &str) -> Result<Vec<String>> {
        let all = self.request("GET", "/stats/prometheus")?.body;
        Ok(all.lines().filter(|line| line.starts_with(&format!("{metric}{{"))).map(str::to_owned).collect())
    }
}
