//! `proxy`: a Proxy's Envoys.

mod bootstrap;
mod config;
mod folder;

use anyhow::Result;
use fairlead_api::Proxy;
use kube::ResourceExt;
use kube::api::ListParams;

use crate::cluster::{Cluster, Side};
use crate::exit::Exit;
use crate::output::Output;
use crate::{cluster, exit};

#[derive(Debug, clap::Subcommand)]
pub enum Command {
    /// Show what a Proxy's Envoys hold, and whether each is in sync.
    Config(config::Command),
    /// Write, or renew, the bootstrap and credentials of an Envoy outside Kubernetes.
    Bootstrap(bootstrap::Command),
}

impl Command {
    pub async fn run(self, cluster: &Cluster, output: &Output) -> Result<Exit> {
        cluster.require(Side::Hub)?;
        match self {
            Self::Config(command) => command.run(cluster, output).await,
            Self::Bootstrap(command) => command.run(cluster, output).await,
        }
    }
}

/// The Proxy in the namespace that `-n` names, or else the only one of that name.
async fn find(cluster: &Cluster, name: &str) -> Result<Proxy> {
    let namespace = match cluster.chosen_namespace() {
        Some(namespace) => namespace.to_owned(),
        None => {
            let named = ListParams::default().fields(&format!("metadata.name={name}"));
            match cluster::list::<Proxy>(&cluster.all(), named).await {
                Err(error) if exit::is_forbidden(&error) => cluster.installation(Side::Hub).await?.namespace,
                listed => return only(name, listed?),
            }
        }
    };
    let found = cluster.within::<Proxy>(&*namespace).get_opt(name).await?;
    found.ok_or_else(|| missing(&format!("{name} in the namespace {namespace}")))
}

fn only(name: &str, mut found: Vec<Proxy>) -> Result<Proxy> {
    if found.len() > 1 {
        let some: Vec<String> = found.iter().filter_map(ResourceExt::namespace).take(3).collect();
        let cause = format!("{} namespaces have a Proxy {name}, such as {}", found.len(), some.join(", "));
        return Err(Exit::Usage.because(format!("{cause}. Choose one with -n")));
    }
    found.pop().ok_or_else(|| missing(name))
}

fn missing(what: &str) -> anyhow::Error {
    Exit::NotFound.because(format!("there is no Proxy {what}. See kubectl get proxies.fairlead.dev -A"))
}
