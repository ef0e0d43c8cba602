//! Which part of Fairlead a cluster has, and where.

use anyhow::{Result, bail};
use k8s_openapi::api::apps::v1::Deployment;
use kube::ResourceExt;
use kube::api::ListParams;

use super::{Cluster, list};
use crate::exit;
use crate::exit::Exit;

const USUAL_NAMESPACE: &str = "fairlead-system";

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Side {
    /// The management cluster.
    Hub,
    /// A cluster with an agent.
    Tenant,
}

pub struct Installation {
    pub namespace: String,
    /// The Deployment. `None` if the user may not read it, and the namespace is then the flag's or the usual one.
    pub deployment: Option<Deployment>,
}

impl Installation {
    /// How many of the program's pods are ready, and how many are wanted.
    pub fn replicas(&self) -> Option<(i32, i32)> {
        self.deployment.as_ref().map(replicas)
    }

    /// The release that the program's chart installed.
    pub fn version(&self) -> Option<&str> {
        self.deployment.as_ref()?.labels().get("app.kubernetes.io/version").map(String::as_str)
    }
}

/// How many of a Deployment's pods are ready, and how many are wanted.
fn replicas(deployment: &Deployment) -> (i32, i32) {
    let ready = deployment.status.as_ref().and_then(|status| status.ready_replicas).unwrap_or_default();
    (ready, deployment.spec.as_ref().and_then(|spec| spec.replicas).unwrap_or(1))
}

impl Side {
    /// The label `app.kubernetes.io/name` of the side's end of the tunnel.
    pub fn tunnel_end(self) -> &'static str {
        match self {
            Self::Hub => fairlead_api::names::RELAY,
            Self::Tenant => "fairlead-connector",
        }
    }

    /// The name of the side's chart, its program, and its label `app.kubernetes.io/name`.
    pub fn program(self) -> &'static str {
        match self {
            Self::Hub => "fairlead-hub",
            Self::Tenant => "fairlead-agent",
        }
    }
}

impl Cluster {
    /// Whether the cluster has the CRDs of `side`. A management cluster that is a tenant too has both.
    pub fn is(&self, side: Side) -> bool {
        let marks: &[&str] = if side == Side::Hub { &["tenants"] } else { &["exportedservicesets", "routers"] };
        self.kinds.iter().any(|kind| marks.contains(&kind.as_str()))
    }

    /// Which side the cluster is. A cluster that is both counts as the hub, unless `--side` says otherwise.
    pub fn side(&self) -> Result<Side> {
        self.access.side.map_or_else(|| self.foremost(), |side| self.require(side).map(|()| side))
    }

    fn foremost(&self) -> Result<Side> {
        [Side::Hub, Side::Tenant].into_iter().find(|side| self.is(*side)).ok_or_else(|| {
            let remedy = "Install the chart fairlead-hub or fairlead-agent, or pass another --context";
            Exit::NotFound.because(format!("Fairlead is not installed in {}. {remedy}", self.name))
        })
    }

    /// Fails unless the cluster is `side`.
    pub fn require(&self, side: Side) -> Result<()> {
        let (is, wanted) = match self.foremost()? {
            _ if self.is(side) => return Ok(()),
            Side::Hub => ("the management cluster", "a tenant cluster"),
            Side::Tenant => ("a tenant cluster", "the management cluster"),
        };
        Err(Exit::NotFound
            .because(format!("{} is {is}, and this command needs {wanted}. Pass its --context", self.name)))
    }

    /// How many pods of the Deployment of `program` are ready, and how many are wanted. `None` if there is no such
    /// Deployment, or the user may not read it.
    pub async fn replicas(&self, namespace: &str, program: &str) -> Result<Option<(i32, i32)>> {
        let selection = ListParams::default().labels(&format!("app.kubernetes.io/name={program}"));
        match list::<Deployment>(&self.within(Some(namespace).filter(|it| !it.is_empty())), selection).await {
            Err(error) if exit::is_forbidden(&error) => Ok(None),
            found => Ok(found?.first().map(replicas)),
        }
    }

    /// Finds the hub or the agent.
    pub async fn installation(&self, side: Side) -> Result<Installation> {
        self.require(side)?;
        let (program, chosen) = (side.program(), self.access.fairlead_namespace.as_deref());
        let selection = ListParams::default().labels(&format!("app.kubernetes.io/name={program}"));
        let mut found = match list::<Deployment>(&self.within(chosen), selection.clone()).await {
            Err(error) if exit::is_forbidden(&error) => {
                let namespace = chosen.unwrap_or(USUAL_NAMESPACE);
                let found = list::<Deployment>(&self.within(namespace), selection).await.unwrap_or_default();
                return Ok(Installation { namespace: namespace.into(), deployment: found.into_iter().next() });
            }
            found => found?,
        };
        let mut namespaces: Vec<String> = found.iter().filter_map(ResourceExt::namespace).collect();
        namespaces.dedup();
        match namespaces.as_slice() {
            [] => {
                let place = chosen.map(|namespace| format!(" in the namespace {namespace}")).unwrap_or_default();
                let cause = format!("{} has Fairlead's CRDs, but no Deployment of {program}{place}", self.name);
                Err(Exit::NotFound.because(format!("{cause}. Install the chart {program}")))
            }
            [namespace] => Ok(Installation { namespace: namespace.clone(), deployment: Some(found.remove(0)) }),
            several => bail!("{program} runs in {}. Choose one with --fairlead-namespace", several.join(" and ")),
        }
    }
}
