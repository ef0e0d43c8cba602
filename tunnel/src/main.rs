//! The `fairlead-tunnel` program.

use std::process::ExitCode;

use anyhow::Context;
use clap::Parser;
use fairlead_runtime::logging::exit_code;
use fairlead_tunnel::{connector, relay};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

/// Carries traffic from Envoy to a tenant's pods.
#[derive(Debug, Parser)]
#[command(name = "fairlead-tunnel", version)]
enum Role {
    /// Runs in the management cluster, and joins Envoy's streams to the tunnels that connectors dial.
    Relay(relay::Options),
    /// Runs in a tenant cluster, dials the relays, and connects their streams to pods.
    Connector(connector::Options),
}

fn main() -> ExitCode {
    let role = Role::parse();
    let process = match &role {
        Role::Relay(options) => &options.process,
        Role::Connector(options) => &options.process,
    };
    process.logging.install();
    // A container may start with a soft limit of 1,024, and each connection to a pod takes a descriptor.
    let maximum = getrlimit(Resource::Nofile).maximum;
    if let Err(cause) = setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum }) {
        tracing::warn!("cannot raise the limit on open files: {cause}");
    }
    // The watches run on the main thread, so that a long listing delays no traffic.
    let runtime =
        tokio::runtime::Builder::new_multi_thread().worker_threads(process.workers.get()).enable_all().build();
    exit_code(runtime.context("cannot start the worker threads").and_then(|runtime| {
        let outcome = match role {
            Role::Relay(options) => runtime.block_on(relay::run(options)),
            Role::Connector(options) => runtime.block_on(connector::run(options)),
        };
        // A lookup in DNS cannot be cancelled, and must not delay the exit.
        runtime.shutdown_background();
        outcome
    }))
}
