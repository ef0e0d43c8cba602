//! `check`: what Fairlead would do with the objects of a cluster or of files, before anything is installed.
//!
//! ```text
//! files ─▶ manifest ─┐                             ┌─◀─ stand_ins
//!                    ├─▶ Inventory ─▶ takeover ─▶ simulation ─▶ verdicts ─▶ Report
//! listing ───────────┘
//! ```
//!
//! The agent's own jobs judge the objects. This module only supplies what a cluster and a hub would.

mod defaults;
mod files;
mod inventory;
mod listing;
mod manifest;
mod nginx;
mod old_ingress;
mod report;
mod simulation;
mod stand_ins;
mod takeover;
mod verdicts;

use std::path::PathBuf;

use anyhow::Result;

use self::inventory::Inventory;
use self::listing::Listing;
use self::report::Report;
use self::simulation::Simulation;
use self::takeover::Takeover;
use crate::cluster::{Access, Cluster};
use crate::exit::Exit;
use crate::output::Output;

#[derive(Debug, clap::Args)]
#[command(after_help = "\
Examples:
  kubectl fairlead check                      # the whole cluster; Fairlead need not be installed
  kubectl fairlead check -f ingress.yaml      # needs no cluster
  helm template shop ./chart | kubectl fairlead check -f -")]
pub struct Command {
    /// Check a YAML or JSON file, those of a directory, or with - standard input. May be repeated, up to 64 MiB in all.
    #[arg(short = 'f', long = "filename", value_name = "FILE", value_hint = clap::ValueHint::AnyPath)]
    files: Vec<PathBuf>,
    /// Also take over the Ingresses or Services of this class of another controller. May be repeated.
    #[arg(long = "class", value_name = "NAME", value_delimiter = ',')]
    classes: Vec<String>,
    /// The names outside the cluster that an ExternalName backend may have, as in the chart's connector.externalNames.
    #[arg(long, value_name = "NAMES", value_delimiter = ',')]
    external_names: Vec<String>,
}

impl Command {
    pub async fn run(self, access: &Access, output: &Output) -> Result<Exit> {
        let mut inventory = Inventory::new(simulation::driver(&[], &[])?);
        let cluster = if self.files.is_empty() { Some(Cluster::connect(access).await?) } else { None };
        let listing = match &cluster {
            Some(cluster) => Some(Listing::read(cluster, &mut inventory).await?),
            None => None,
        };
        files::read(&self.files, access.namespace.as_deref().unwrap_or("default"), &mut inventory, output)?;

        let scope = cluster.as_ref().and_then(Cluster::chosen_namespace);
        let mut takeover = Takeover::new(self.classes, self.external_names);
        let simulation = Simulation::run(&mut inventory, &mut takeover, listing.as_ref()).await?;
        let objects = verdicts::judge(&inventory, &takeover, &simulation, scope);
        let report = Report::new(objects, &takeover, simulation.assumed(), inventory);
        output.show(&report, Report::lines)?;
        report.exit()
    }
}
