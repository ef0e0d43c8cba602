//! What is on offer, to whom, and who takes it.

use anyhow::Result;
use fairlead_api::Export;
use fairlead_api::tenant_cluster::{ACCEPTED, ExportedServiceSet, READY};
use fairlead_proto::Reason;
use fairlead_proto::names::DEFAULT_PEER;
use fairlead_runtime::conditions;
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

#[derive(Serialize)]
struct Report {
    exports: Vec<Row>,
    warnings: Vec<String>,
}

/// One Service, for one peer or for `default`.
#[derive(Clone, Default, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "camelCase")]
struct Row {
    #[serde(skip_serializing_if = "String::is_empty")]
    tenant: String,
    service: String,
    peer: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    exported_as: String,
    importers: Vec<String>,
    state: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    message: String,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    ports: Vec<String>,
    #[serde(skip_serializing_if = "String::is_empty")]
    set: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    hub_service: Option<String>,
}

impl Command {
    pub async fn run(self, cluster: &Cluster, output: &Output) -> Result<Exit> {
        let (side, mut report) = (cluster.side()?, Report { exports: Vec::new(), warnings: Vec::new() });
        if side == Side::Hub {
            let namespace = self.choice.on_hub(cluster).await?.map(|tenant| tenant.wanted_namespace());
            let tenants = cluster.list_all::<fairlead_api::Tenant>().await?;
            for export in super::stored_exports(cluster, namespace.as_deref()).await? {
                let owner = tenants.iter().find(|owner| owner.name_any() == tenant::of(&export));
                let peers = owner.and_then(|owner| owner.status.as_ref()?.applied.as_ref()?.policy.peers.as_deref());
                report.exports.extend(stored(&export, peers.unwrap_or_default()));
            }
        } else {
            self.choice.in_tenant(cluster)?;
            // The sets in the agent's namespace export from every other.
            for set in cluster.list_all().await? {
                report.add(&set);
            }
            let prefix = cluster.chosen_namespace().map(|namespace| format!("{namespace}/")).unwrap_or_default();
            report.exports.retain(|row| row.service.starts_with(&prefix));
        }
        report.exports.sort();
        if report.exports.is_empty() && !output.is_structured() {
            output.note("No exports found.");
        }
        output.show(&report, |report| report.lines(side, output.is_wide()))?;
        Ok(Exit::Success)
    }
}

fn stored(export: &Export, peers: &[String]) -> Vec<Row> {
    let (spec, status, tenant) = (&export.spec.0, export.status.clone().unwrap_or_default(), tenant::of(export));
    let origin = spec.origin.clone().unwrap_or_default();
    let rows = spec.names.iter().filter(|(_, name)| !name.name.is_empty()).map(|(peer, name)| {
        let meant =
            |importer: &&String| *importer == peer || peer == DEFAULT_PEER && !spec.names.contains_key(*importer);
        let importers: Vec<_> = status.importers.iter().filter(meant).cloned().collect();
        let (state, message) = match conditions::find(&status.conditions, ACCEPTED) {
            None => ("Pending", String::new()),
            Some(accepted) if accepted.reason != Reason::Accepted => (&*accepted.reason, accepted.message.clone()),
            Some(_) if peer != DEFAULT_PEER && !peers.contains(peer) => {
                (Reason::PeerNotAllowed.as_str(), format!("{peer} is not in spec.peers of the Tenant {tenant}."))
            }
            Some(_) => (offered(&importers), String::new()),
        };
        Row {
            tenant: tenant.clone(),
            service: format!("{}/{}", origin.namespace, origin.name),
            peer: peer.clone(),
            exported_as: format!("{}/{}", name.namespace, name.name),
            state: state.into(),
            ports: super::ports(export),
            importers,
            message,
            ..Row::default()
        }
    });
    rows.collect()
}

fn offered(importers: &[String]) -> &'static str {
    if importers.is_empty() { "Offered" } else { "Imported" }
}

impl Report {
    fn add(&mut self, set: &ExportedServiceSet) {
        let (peer, status) = (set.name_any(), set.status.clone().unwrap_or_default());
        let name = format!("{}/{peer}", set.namespace().unwrap_or_default());
        let ready = conditions::find(&status.conditions, READY);
        // Any other reason is about one rule or one Service.
        let closed = ready
            .filter(|ready| matches!(Reason::parse(&ready.reason), Reason::PeerNotAllowed | Reason::WaitingForHub));
        match conditions::find(&status.conditions, ACCEPTED) {
            None => self.warnings.push(format!("The agent has not seen the set {name} yet.")),
            Some(it) if it.status != "True" => self.warnings.push(format!("The set {name}: {}", it.message)),
            Some(_) => {}
        }
        let unlisted = (status.exported + status.refused) as usize;
        let unlisted = unlisted.saturating_sub(status.exported_services.len() + status.refused_services.len());
        if unlisted > 0 {
            self.warnings.push(format!("The set {name} has {unlisted} more Services, which its status does not list."));
        }
        let row = Row { peer, set: name, ..Row::default() };
        let refused_by_hub = |service: &str| {
            status
                .refused_services
                .iter()
                .any(|refused| refused.service == service && refused.reason == Reason::RefusedByHub)
        };
        self.exports.extend(status.exported_services.iter().filter(|it| !refused_by_hub(&it.service)).map(|it| Row {
            service: it.service.clone(),
            exported_as: it.exported_as.clone(),
            importers: it.importers.clone(),
            state: closed.map_or(offered(&it.importers), |closed| &closed.reason).into(),
            message: closed.map(|closed| closed.message.clone()).unwrap_or_default(),
            hub_service: it.hub_service.clone(),
            ..row.clone()
        }));
        self.exports.extend(status.refused_services.into_iter().map(|refused| Row {
            service: refused.service,
            state: refused.reason,
            message: refused.message,
            ..row.clone()
        }));
    }

    fn lines(&self, side: Side, wide: bool) -> Vec<Text> {
        let hub = side == Side::Hub;
        let mut table = Table::new(if hub { &["TENANT"] } else { &[] })
            .and_if(true, &["SERVICE", "PEER", "EXPORTED AS", "IMPORTERS", "STATE"])
            .and_if(wide, if hub { &["PORTS"] } else { &["SET", "HUB SERVICE"] });
        for row in &self.exports {
            let mut cells: Vec<Text> = hub.then(|| (&row.tenant).into()).into_iter().collect();
            cells.extend([&row.service, &row.peer, &row.exported_as, &row.importers.join(",")].map(Text::from));
            cells.push(super::toned(&row.state));
            cells.push(if hub { row.ports.join(",") } else { row.set.clone() }.into());
            cells.push(row.hub_service.clone().unwrap_or_default().into());
            table.row(cells);
        }
        let troubled = self.exports.iter().filter(|row| !row.message.is_empty());
        let messages = troubled.map(|row| format!("{} for {}: {}", row.service, row.peer, row.message));
        let table = if self.exports.is_empty() { Vec::new() } else { table.lines() };
        [table, super::remarks(messages.chain(self.warnings.iter().cloned()))].concat()
    }
}
