//! The lab's clusters, as their admin sees them.

use std::fmt;

use anyhow::{Context, Result};
use http::Method;
use serde_json::Value;

use crate::api::Api;
use crate::{Objects, lab, plan};

/// One of the lab's clusters.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cluster {
    /// The management cluster.
    Hub,
    /// The tenant with the `PerTenant` topology, and two nodes.
    East,
    /// The tenant with the `Global` topology, and one node.
    West,
    /// The tenant behind NAT, which only its tunnel reaches. Its Tenant is empty, and it has one node.
    Edge,
}

impl Cluster {
    /// The tenants that are reached by NodePort, one of each topology.
    pub const TENANTS: [Self; 2] = [Self::East, Self::West];
    /// Those two, and the tenant that is reached by tunnel.
    pub const TENANTS_AND_EDGE: [Self; 3] = [Self::East, Self::West, Self::Edge];

    /// The name of the cluster, and of its Tenant.
    pub fn name(self) -> &'static str {
        match self {
            Self::Hub => "hub",
            Self::East => "east",
            Self::West => "west",
            Self::Edge => "edge",
        }
    }

    /// The names of its nodes, which are also hosts.
    pub fn nodes(self) -> Vec<&'static str> {
        plan::words(&format!("{self}-nodes"))
    }

    /// Its objects of a `Kind` or `Kind.group`, in all namespaces until [`Objects::within`] narrows them.
    pub fn objects(self, kind: &str) -> Objects {
        Objects::new(self, kind)
    }

    /// Creates or updates an object by server-side apply, and returns it as stored.
    pub fn apply(self, manifest: impl Into<Value>) -> Result<Value> {
        let manifest = manifest.into();
        let text = |pointer| manifest.pointer(pointer).and_then(Value::as_str);
        let kind = text("/kind").context("the manifest has no kind")?;
        let group = text("/apiVersion").and_then(|version| version.split_once('/')).map_or("", |(group, _)| group);
        let objects = self.objects(&format!("{kind}.{group}")).within(text("/metadata/namespace").unwrap_or("default"));
        objects.apply(text("/metadata/name").context("the manifest has no name")?, &manifest)
    }

    /// Applies each document of a YAML text.
    pub fn apply_yaml(self, yaml: &str) -> Result<Vec<Value>> {
        serde_saphyr::from_multiple::<Value>(yaml)?.into_iter().map(|manifest| self.apply(manifest)).collect()
    }

    /// The log of a pod's only container.
    pub fn logs(self, namespace: &str, pod: &str) -> Result<String> {
        let path = format!("/api/v1/namespaces/{namespace}/pods/{pod}/log");
        Api::of(self).request(Method::GET, &path, "text/plain", Vec::new())
    }

    /// Replaces the pods of a Deployment, and waits for the new ones.
    pub fn restart(self, namespace: &str, deployment: &str) -> Result<()> {
        let deployment = format!("deployment/{deployment}");
        self.kubectl(&["-n", namespace, "rollout", "restart", &deployment])?;
        self.kubectl(&["-n", namespace, "rollout", "status", &deployment, "--timeout=120s"]).map(drop)
    }

    /// Runs kubectl. It is slow to start, so poll with [`Cluster::objects`] instead.
    pub fn kubectl(self, args: &[&str]) -> Result<String> {
        lab::run(&[&["kubectl", self.name()], args].concat())
    }

    /// Runs helm.
    pub fn helm(self, args: &[&str]) -> Result<String> {
        lab::run(&[&["helm", self.name()], args].concat())
    }

    /// An asynchronous client, for watches and typed access.
    pub fn client(self) -> kube::Client {
        Api::of(self).client()
    }
}

impl fmt::Display for Cluster {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(self.name())
    }
}
