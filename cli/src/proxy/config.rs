//! `proxy config`: asks each hub replica what the Envoys on its streams hold.

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use fairlead_proto::inventory::{Holding, INVENTORY_PORT, Inventory, SyncState};
use futures::future::join_all;
use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;
use kube::api::ListParams;
use serde::Serialize;

use crate::cluster::{Cluster, Side, dns_label};
use crate::exit::Exit;
use crate::output::{Output, Table, Text, Tone, count};
use crate::{cluster, exit};

const SUMMARY_COLUMNS: usize = 70;

#[derive(Debug, clap::Args)]
pub struct Command {
    /// The Proxy.
    #[arg(value_parser = dns_label)]
    name: String,
    /// Show only this Envoy.
    #[arg(long, value_name = "NAME")]
    envoy: Option<String>,
    /// Show only this tenant's resources.
    #[arg(long, value_name = "NAME", value_parser = dns_label)]
    tenant: Option<String>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Report {
    namespace: String,
    name: String,
    envoys: Vec<Envoy>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Envoy {
    name: String,
    state: State,
    /// The hub pod that has its stream.
    #[serde(skip_serializing_if = "Option::is_none")]
    hub: Option<String>,
    resources: Vec<Holding>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
enum State {
    Synced,
    Pending,
    Rejected,
    /// A pod that no replica has a stream of.
    Disconnected,
}

impl Command {
    pub async fn run(self, cluster: &Cluster, output: &Output) -> Result<Exit> {
        let proxy = super::find(cluster, &self.name).await?;
        let namespace = proxy.namespace().unwrap_or_default();
        let home = cluster.installation(Side::Hub).await?.namespace;
        let hubs = running(cluster, &home, &format!("app.kubernetes.io/name={}", Side::Hub.program())).await?;
        let path = format!("/proxies/{namespace}/{}", self.name);
        let ask = async |hub: &String| -> Result<Vec<Inventory>> {
            let answer = cluster.get_from_pod(&home, hub, INVENTORY_PORT, &path).await?;
            serde_json::from_str(&answer).with_context(|| format!("cannot read the answer of {hub}"))
        };

        let (mut envoys, mut failures) = (Vec::new(), Vec::new());
        for (hub, answer) in hubs.iter().zip(join_all(hubs.iter().map(ask)).await) {
            match answer {
                Ok(inventories) => envoys.extend(inventories.into_iter().map(|one| Envoy::connected(hub, one))),
                Err(error) => failures.push(error),
            }
        }
        if failures.len() == hubs.len() {
            return Err(failures.pop().unwrap_or_else(|| anyhow::anyhow!("no hub runs in the namespace {home}")));
        }
        failures
            .iter()
            .for_each(|error| output.warning(&format!("{}; its Envoys are not shown", exit::describe(error))));
        if failures.is_empty() && proxy.spec.external.is_none() {
            let selector = format!("app.kubernetes.io/name=fairlead-envoy,fairlead.dev/proxy={}", self.name);
            let mut pods = running(cluster, &namespace, &selector).await?;
            pods.retain(|pod| envoys.iter().all(|envoy| envoy.name != *pod));
            let absent = |name| Envoy { name, state: State::Disconnected, hub: None, resources: Vec::new() };
            envoys.extend(pods.into_iter().map(absent));
        }
        envoys.sort_by(|a, b| a.name.cmp(&b.name));

        if let Some(wanted) = &self.envoy {
            envoys.retain(|envoy| envoy.name == *wanted);
            if envoys.is_empty() {
                let cause = format!("the Proxy {namespace}/{} has no Envoy {wanted}", self.name);
                return Err(Exit::NotFound.because(format!("{cause}. Leave out --envoy to see those that it has")));
            }
        }
        if let Some(tenant) = &self.tenant {
            let prefix = format!("{tenant}/");
            envoys.iter_mut().for_each(|envoy| envoy.resources.retain(|held| held.name.starts_with(&prefix)));
            if !envoys.is_empty() && envoys.iter().all(|envoy| envoy.resources.is_empty()) {
                let cause =
                    format!("no Envoy of the Proxy {namespace}/{} holds anything of the tenant {tenant}", self.name);
                return Err(
                    Exit::NotFound.because(format!("{cause}. See each one's Proxy with kubectl get tenants -o wide"))
                );
            }
        }
        let in_sync = !envoys.is_empty() && envoys.iter().all(|envoy| envoy.state == State::Synced);
        output.show(&Report { namespace, name: self.name, envoys }, |report| report.lines(output.is_wide()))?;
        Ok(Exit::problem_if(!in_sync || !failures.is_empty()))
    }
}

/// The names of the pods that run and are not on their way out.
async fn running(cluster: &Cluster, namespace: &str, labels: &str) -> Result<Vec<String>> {
    let selection = ListParams::default().labels(labels).fields("status.phase=Running");
    let pods = cluster::list::<Pod>(&cluster.within(namespace), selection).await?;
    Ok(pods.iter().filter(|pod| pod.metadata.deletion_timestamp.is_none()).map(ResourceExt::name_any).collect())
}

impl Envoy {
    fn connected(hub: &str, Inventory { name, settled, resources }: Inventory) -> Self {
        let state = match resources.iter().any(|held| held.state == SyncState::Rejected) {
            true => State::Rejected,
            false if settled => State::Synced,
            false => State::Pending,
        };
        Self { name, state, hub: Some(hub.to_owned()), resources }
    }
}

impl Report {
    fn lines(&self, wide: bool) -> Vec<Text> {
        if self.envoys.is_empty() {
            let Self { namespace, name, .. } = self;
            let remedy = format!("See why with kubectl describe proxies.fairlead.dev {name} -n {namespace}");
            return vec![format!("The Proxy {namespace}/{name} has no Envoy. {remedy}").into()];
        }
        let mut envoys = Table::new(&["ENVOY", "STATE", "RESOURCES", "PENDING", "REJECTED", "HUB"]);
        let (mut rejections, mut order) = (Vec::new(), Vec::new());
        let mut holders: BTreeMap<(&str, &str), Vec<&Holding>> = BTreeMap::new();
        for envoy in &self.envoys {
            let among = |states: &[SyncState]| {
                envoy.resources.iter().filter(|held| states.contains(&held.state)).count().to_string().into()
            };
            let tone = match envoy.state {
                State::Synced => Tone::Good,
                State::Pending => Tone::Warning,
                State::Rejected | State::Disconnected => Tone::Bad,
            };
            envoys.row([
                envoy.name.as_str().into(),
                tone.of(format!("{:?}", envoy.state)),
                envoy.resources.len().to_string().into(),
                among(&[SyncState::Pending, SyncState::Removing]),
                among(&[SyncState::Rejected]),
                envoy.hub.as_deref().unwrap_or_default().into(),
            ]);
            for held in &envoy.resources {
                let subject = || Tone::Bad.of(format!("{} rejects {} {}", envoy.name, held.kind, held.name));
                rejections.extend(held.rejection.iter().map(|objection| subject() + format!(": {objection}")));
                let key = (&*held.kind, &*held.name);
                order.extend((!holders.contains_key(&key)).then_some(key));
                holders.entry(key).or_default().push(held);
            }
        }

        let mut resources = Table::new(&["KIND", "NAME", "SYNCED", "HOLDS"]).and_if(wide, &["VERSION"]);
        for all in order.iter().map(|key| &holders[key]) {
            let synced = all.iter().filter(|held| held.state == SyncState::Synced).count();
            let tone = if synced == self.envoys.len() { Tone::Good } else { Tone::Warning };
            let summary = Text::from(all[0].summary.join(", "));
            resources.row([
                all[0].kind.as_str().into(),
                all[0].name.as_str().into(),
                tone.of(format!("{synced}/{}", self.envoys.len())),
                if wide { summary } else { summary.clipped(SUMMARY_COLUMNS) },
                all[0].version.as_deref().unwrap_or_default().into(),
            ]);
        }
        let resources = if order.is_empty() { vec![count(0, "resource").into()] } else { resources.lines() };
        let parts = [envoys.lines(), rejections, resources].into_iter().filter(|part| !part.is_empty());
        parts.flat_map(|part| [Text::default()].into_iter().chain(part)).skip(1).collect()
    }
}
