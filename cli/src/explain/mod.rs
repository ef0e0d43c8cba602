//! `explain`: the path of one object's traffic.

use anyhow::{Result, bail};

use crate::cluster::Cluster;
use crate::exit::Exit;
use crate::output::Output;

#[derive(Debug, clap::Args)]
pub struct Command {}

impl Command {
    pub async fn run(self, _: &Cluster, _: &Output) -> Result<Exit> {
        bail!("explain is not written yet")
    }
}
