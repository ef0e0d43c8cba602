//! What a tenant is offered, and what it has taken.

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use fairlead_api::Export;
use fairlead_api::tenant_cluster::IMPORT_CONFIG_MAPS;
use fairlead_proto::names::DEFAULT_PEER;
use k8s_openapi::api::core::v1::ConfigMap;
use kube::ResourceExt;
use serde::Serialize;

use crate::cluster::{Cluster, Side};
use crate::exit::Exit;
use crate::output::{Output, Table, Text};
use crate::tenant;

#[derive(Debug, clap::Args)]
pub struct Command {
    #[command(flatten)]
    choice: tenant::Choice,
}

#[derive(Default, Serialize)]
pub struct Report {
    pub imports: Vec<Row>,
    /// What hinders imports, and concerns no single import.
    pub problems: Vec<String>,
    /// What the list lacks.
    warnings: Vec<String>,
}

#[derive(Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Row {
    #[serde(skip_serializing_if = "String::is_empty")]
    importer: String,
    pub exporter: String,
    pub service: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    mirror: Option<String>,
    pub state: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub message: String,
    ports: Vec<String>,
    labels: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    selector_set: Option<u32>,
}

impl Command {
    pub async fn run(self, cluster: &Cluster, output: &Output) -> Result<Exit> {
        let side = cluster.side()?;
        let mut report = if side == Side::Hub {
            let importer = self.choice.on_hub(cluster).await?.map(|tenant| tenant.name_any());
            let exports = super::stored_exports(cluster, None).await?;
            let rows =
                exports.iter().flat_map(stored).filter(|row| importer.as_ref().is_none_or(|it| *it == row.importer));
            Report { imports: rows.collect(), ..Report::default() }
        } else {
            self.choice.in_tenant(cluster)?;
            Report::read(cluster, &cluster.installation(side).await?.namespace).await?
        };
        report.imports.sort();
        if report.imports.is_empty() && !output.is_structured() {
            output.note("No imports found.");
        }
        output.show(&report, |report| report.lines(side, output.is_wide()))?;
        Ok(Exit::Success)
    }
}

fn stored(export: &Export) -> impl Iterator<Item = Row> {
    let spec = &export.spec.0;
    export.status.iter().flat_map(|status| &status.importers).filter_map(|importer| {
        let name = spec.names.get(importer).or_else(|| spec.names.get(DEFAULT_PEER))?;
        Some(Row {
            importer: importer.clone(),
            exporter: tenant::of(export),
            service: format!("{}/{}", name.namespace, name.name),
            state: "Imported".into(),
            ports: super::ports(export),
            labels: spec.labels.iter().map(|(key, value)| format!("{key}={value}")).collect(),
            ..Row::default()
        })
    })
}

impl Report {
    /// What the agent in `namespace` has reported, of the namespace that `-n` names if it does.
    pub async fn read(cluster: &Cluster, namespace: &str) -> Result<Self> {
        let data = async |name: &str| {
            let found = cluster.within::<ConfigMap>(namespace).get_opt(name).await?;
            anyhow::Ok(found.map(|config_map| config_map.data.unwrap_or_default()))
        };
        let [_, applied, status] = IMPORT_CONFIG_MAPS;
        let mut report = match data(status).await? {
            Some(status) => Self::parse(&status).context("cannot read the ConfigMap service-selector-status")?,
            None => Self { warnings: vec!["The agent has not heard of the offers yet.".into()], ..Self::default() },
        };
        let problem = data(applied).await?.and_then(|mut applied| applied.remove("problem"));
        report
            .problems
            .extend(problem.map(|problem| format!("The ConfigMap service-selector is not in force: {problem}")));
        let prefix = cluster.chosen_namespace().map(|namespace| format!("{namespace}/")).unwrap_or_default();
        report.imports.retain(|row| row.service.starts_with(&prefix));
        Ok(report)
    }

    /// Reads the agent's report. No cell of its table has a space, and `problems` has a line for each of the first
    /// rows.
    fn parse(status: &BTreeMap<String, String>) -> Result<Self> {
        let lines = |key: &str| status.get(key).into_iter().flat_map(|text| text.lines());
        let (mut report, mut problems) = (Self::default(), lines("problems"));
        let list = |cell: Option<&&str>| cell.into_iter().flat_map(|cell| cell.split(',')).map(String::from).collect();
        for line in lines("offers").skip(1) {
            match &line.split_whitespace().collect::<Vec<_>>()[..] {
                ["and", more, "more"] => report.warnings.push(format!("The agent does not list {more} more offers.")),
                [exporter, service, set, mirror, state, rest @ ..] => report.imports.push(Row {
                    importer: String::new(),
                    exporter: (*exporter).into(),
                    service: (*service).into(),
                    mirror: (*mirror != "-").then(|| (*mirror).into()),
                    state: (*state).into(),
                    message: problems.next().unwrap_or_default().into(),
                    ports: list(rest.first()),
                    labels: list(rest.get(1)),
                    selector_set: set.parse().ok(),
                }),
                _ => anyhow::bail!("{line:?} is not an offer. Use the plugin of the agent's release"),
            }
        }
        let unready = lines("loadBalancers").filter(|line| !is_ready(line));
        report.problems.extend(unready.map(|line| format!("The load balancer {line}")));
        Ok(report)
    }

    fn lines(&self, side: Side, wide: bool) -> Vec<Text> {
        let hub = side == Side::Hub;
        let headings = if hub { ["IMPORTER", "EXPORTER", "SERVICE"] } else { ["EXPORTER", "SERVICE", "MIRROR"] };
        let mut table = Table::new(&headings)
            .and_if(true, &["PORTS", "STATE"])
            .and_if(wide, &["LABELS"])
            .and_if(wide && !hub, &["SELECTOR SET"]);
        for row in &self.imports {
            let mirror = row.mirror.clone().unwrap_or_default();
            let names =
                if hub { [&row.importer, &row.exporter, &row.service] } else { [&row.exporter, &row.service, &mirror] };
            let set = row.selector_set.map(|set| set.to_string()).unwrap_or_default();
            let rest = [row.ports.join(",").into(), super::toned(&row.state), row.labels.join(",").into(), set.into()];
            table.row(names.map(Text::from).into_iter().chain(rest));
        }
        let messages = self.imports.iter().map(|row| &row.message).filter(|message| !message.is_empty());
        let table = if self.imports.is_empty() { Vec::new() } else { table.lines() };
        [table, super::remarks(messages.chain(&self.problems).chain(&self.warnings).cloned())].concat()
    }
}

/// Whether a line under `loadBalancers` says that all is well. Agents store that nowhere but in this sentence.
fn is_ready(line: &str) -> bool {
    line.contains("): Ready at ")
}
