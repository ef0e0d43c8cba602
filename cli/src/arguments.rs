//! The command line.

use clap::{Parser, Subcommand};

use crate::cluster::Access;
use crate::output::Format;
use crate::{check, completion, delegate, explain, proxy, sharing, status, tenant, top, version};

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
    /// Show the fleet, or a tenant cluster, on one screen with its problems first.
    Status(status::Command),
    /// Follow an object's path from address to pod, and name the first broken step.
    Explain(explain::Command),
    /// Say what Fairlead would do with the Ingresses, Services and routes of a cluster or of files.
    Check(check::Command),
    /// Show the live traffic of each tenant and load balancer.
    Top(top::Command),
    /// Add a tenant, get its join token, or revoke its agent.
    #[command(subcommand)]
    Tenant(tenant::Command),
    /// Look into a Proxy's Envoys, or set one up outside Kubernetes.
    #[command(subcommand)]
    Proxy(proxy::Command),
    /// List the Services that are offered to peers, and who imports them.
    Exports(sharing::exports::Command),
    /// List the Services that peers offer, and their mirrors.
    Imports(sharing::imports::Command),
    /// Show each rewrite of a name by a Router's delegation table.
    Delegate(delegate::Command),
    /// Print the releases of this plugin, and of the cluster's hub or agent.
    Version(version::Command),
    /// Print a shell's completion script.
    Completion(completion::Command),
}

#[cfg(test)]
mod tests {
    use clap::CommandFactory;

    use super::*;

    #[test]
    fn no_command_clashes_with_a_global_flag() {
        Arguments::command().debug_assert();
    }

    #[test]
    fn global_flags_may_stand_anywhere_in_any_of_kubectl_s_spellings() {
        for line in [
            "-n shop -ojson tenant token east",
            "tenant -nshop token east -o=json",
            "tenant token east --namespace=shop --output json",
        ] {
            let parsed = Arguments::try_parse_from(["kubectl-fairlead"].into_iter().chain(line.split(' '))).unwrap();
            assert_eq!(
                (parsed.access.namespace.as_deref(), parsed.output),
                (Some("shop"), Some(Format::Json)),
                "{line}"
            );
        }
    }
}
