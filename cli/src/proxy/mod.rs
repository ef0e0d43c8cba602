//! `proxy`: a Proxy's Envoys.

use anyhow::Result;

use crate::cluster::Cluster;
use crate::exit::Exit;
use crate::output::Output;

#[derive(Debug, clap::Subcommand)]
pub enum Command {}

impl Command {
    pub async fn run(self, _: &Cluster, _: &Output) -> Result<Exit> {
        match self {}
    }
}
