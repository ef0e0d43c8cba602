//! `version`: the releases of the plugin, and of the hub or agent that it talks to.

use std::collections::BTreeMap;

use anyhow::Result;

use crate::cluster::{Access, Cluster, Side};
use crate::exit::Exit;
use crate::output::Output;

#[derive(Debug, clap::Args)]
pub struct Command {
    /// Only the plugin's own, which takes no cluster.
    #[arg(long)]
    client: bool,
}

impl Command {
    /// Prints the releases. Like kubectl, this prints the plugin's own even if it then fails.
    pub async fn run(self, access: &Access, output: &Output) -> Result<Exit> {
        let mut versions = BTreeMap::from([("plugin", crate::VERSION.to_owned())]);
        let asked = if self.client { Ok(()) } else { ask(access, &mut versions).await };
        output.show(&versions, |all| {
            all.iter().rev().map(|(part, version)| format!("{part}: {version}").into()).collect()
        })?;
        asked.map(|()| Exit::Success)
    }
}

async fn ask(access: &Access, versions: &mut BTreeMap<&str, String>) -> Result<()> {
    let cluster = Cluster::connect(access).await?;
    cluster.side()?;
    for (part, side) in [("hub", Side::Hub), ("agent", Side::Tenant)].into_iter().filter(|(_, side)| cluster.is(*side))
    {
        versions.insert(part, cluster.installation(side).await?.version().unwrap_or("unknown").into());
    }
    Ok(())
}
