//! The replicas of the hub, or of one tenant's agent.

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};

use crate::{Cluster, Objects, PATIENCE, Undo, eventually, fault, status};

/// A Deployment of Fairlead's whose replicas elect a leader.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Controller {
    /// Where it runs.
    pub cluster: Cluster,
    /// The name of its Deployment, its Lease, its chart and its release.
    pub name: &'static str,
}

impl Controller {
    /// The namespace of every controller.
    pub const NAMESPACE: &str = "fairlead-system";
    /// The hub.
    pub const HUB: Self = Self { cluster: Cluster::Hub, name: "fairlead-hub" };
    /// The agents of `east` and `west`.
    pub const AGENTS: [Self; 2] = [Self::agent(Cluster::East), Self::agent(Cluster::West)];
    /// The hub and those two agents.
    pub const ALL: [Self; 3] = [Self::HUB, Self::AGENTS[0], Self::AGENTS[1]];
    /// The agent of `edge`.
    pub const EDGE: Self = Self::agent(Cluster::Edge);
    /// The hub and all three agents.
    pub const ALL_AND_EDGE: [Self; 4] = [Self::HUB, Self::AGENTS[0], Self::AGENTS[1], Self::EDGE];

    /// The agent of a tenant.
    pub const fn agent(cluster: Cluster) -> Self {
        Self { cluster, name: "fairlead-agent" }
    }

    /// The objects of a kind in its namespace.
    pub fn objects(self, kind: &str) -> Objects {
        self.cluster.objects(kind).within(Self::NAMESPACE)
    }

    /// Its pods, without those that are terminating.
    pub fn pods(self) -> Result<Vec<Value>> {
        let mut pods = self.all_pods()?;
        pods.retain(|pod| pod["metadata"]["deletionTimestamp"].is_null());
        Ok(pods)
    }

    /// The process that holds the Lease, as `POD_ID`.
    pub fn holder(self) -> Result<String> {
        let lease = self.objects("Lease").get(self.name)?;
        Ok(lease["spec"]["holderIdentity"].as_str().context("nobody holds the Lease")?.into())
    }

    /// Waits until all replicas are ready and one of them leads. Returns their pods, the leader's first.
    #[track_caller]
    pub fn replicas(self) -> Vec<Value> {
        eventually(&format!("{self:?} is ready and has a leader"), PATIENCE, || {
            let deployment = self.objects("Deployment").get(self.name)?;
            status::rolled_out(&deployment)?;
            let (holder, mut pods) = (self.holder()?, self.pods()?);
            ensure!(deployment["spec"]["replicas"] == pods.len(), "it has {} pods", pods.len());
            pods.iter().try_for_each(|pod| status::condition(pod, "Ready", true).map(drop))?;
            let leader = pods.iter().position(|pod| holder.starts_with(&format!("{}_", status::name(pod))));
            pods.swap(0, leader.with_context(|| format!("{holder} still holds the Lease"))?);
            Ok(pods)
        })
    }

    /// Sends a signal, such as `KILL`, to one of its pods.
    pub fn signal(self, pod: &Value, signal: &str) {
        fault::signal(self.cluster, Self::NAMESPACE, status::name(pod), signal);
    }

    /// Has a pod replaced. The kubelet would wait longer each time before it restarted the same one.
    pub fn replace(self, pod: &Value) {
        self.objects("Pod").delete(status::name(pod)).expect("the pod is deleted");
    }

    /// Changes the number of replicas, and does not wait.
    pub fn scale(self, replicas: impl Into<Value>) {
        let patch = json!({ "spec": { "replicas": replicas.into() } });
        self.objects("Deployment").patch(self.name, patch).expect("the Deployment is scaled");
    }

    /// Removes all of its pods, until the result is dropped.
    #[track_caller]
    pub fn stop(self) -> Undo<'static> {
        let replicas = self.objects("Deployment").get(self.name).expect("it is installed")["spec"]["replicas"].take();
        let stopped = Undo::by(move || self.scale(replicas));
        self.scale(0);
        eventually(&format!("{self:?} has stopped"), PATIENCE, || {
            ensure!(self.all_pods()?.is_empty(), "it still has pods");
            Ok(())
        });
        stopped
    }

    /// Runs `helm upgrade` with these values over the present ones, and does not wait.
    pub fn upgrade(self, values: &Value) {
        let chart = crate::lab::checkout().join("deploy").join(self.name);
        let release = ["helm", self.cluster.name(), "upgrade", self.name, chart.to_str().expect("a UTF-8 path")];
        let mut options = vec!["--namespace", Self::NAMESPACE, "--reuse-values", "--values", "-"];
        // The interop lab's Helm 3 has no such flag, and needs none.
        options.extend((!crate::interop::is_running()).then_some("--force-conflicts"));
        crate::lab::run_with_input(&[&release[..], &options].concat(), &values.to_string()).expect("helm upgrades");
    }

    fn all_pods(self) -> Result<Vec<Value>> {
        self.objects("Pod").labelled(&format!("app.kubernetes.io/name={}", self.name))
    }
}
