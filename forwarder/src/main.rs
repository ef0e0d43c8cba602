//! The `fairlead-forwarder` program.
//!
//! kube-proxy takes longer for each change the more Services it has. The forwarder keeps one nftables map on its node,
//! from each pool address and port to a listener of an Envoy on that node, and changes only the entries that differ.
//!
//! ```text
//! front Services ─┐                       ┌─▶ nftables: where new connections go
//!                 ├─▶ Plan ── changes ────┤
//! Envoy pods ─────┘                       └─▶ conntrack: UDP flows that must choose again
//! ```

mod kernel;
mod plan;
mod records;
mod run;
mod socket;

use std::process::ExitCode;

use clap::Parser;
use fairlead_runtime::logging::exit_code;

/// Sends this node's traffic for pool addresses to its Envoys, in place of kube-proxy.
#[derive(Debug, Parser)]
#[command(name = "fairlead-forwarder", version)]
enum Command {
    /// Keeps the node's nftables map up to date. The kernel removes the map when the process ends.
    Run(run::Options),
    /// Succeeds if the forwarder of this pod has filled its map.
    Ready(run::Pod),
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> ExitCode {
    match Command::parse() {
        Command::Run(options) => {
            options.logging.install();
            exit_code(run::run(options).await)
        }
        Command::Ready(pod) if pod.is_ready() => ExitCode::SUCCESS,
        Command::Ready(_) => {
            eprintln!("the forwarder has not filled its map yet: see its log");
            ExitCode::FAILURE
        }
    }
}
