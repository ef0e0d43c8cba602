//! The command line.

use clap::{Parser, Subcommand};

use crate::cluster::Access;
use crate::output::Format;
use crate::{explain, proxy};

const EXIT_CODES: &str = "\
Exit codes:
  0  done, and nothing is wrong
  1  the command ran, and found a problem
  2  the command line is wrong
  3  the command could not finish: no connection, no access, or a refusal
  4  the object does not exist, or this cluster lacks that part of Fairlead";

/// Shows and debugs Fairlead, in the management cluster or in a tenant's.
#[derive(Debug, Parser)]
#[command(name = "kubectl-fairlead", bin_name = "kubectl fairlead", version, after_help = EXIT_CODES)]
pub struct Arguments {
    #[command(subcommand)]
    pub command: Command,
    /// How to print the result.
    #[arg(short, long, global = true, value_name = "FORMAT", help_heading = "Global options", display_order = 100)]
    pub output: Option<Format>,
    #[command(flatten, next_help_heading = "Global options")]
    pub access: Access,
}

#[derive(Debug, Subcommand)]
pub enum Command {
    /// Follow an object's path from address to pod, and name the first broken step.
    Explain(explain::Command),
    /// Look into a Proxy's Envoys, or set one up outside Kubernetes.
    #[command(subcommand)]
    Proxy(proxy::Command),
}
