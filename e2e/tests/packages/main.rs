//! The charts and what `make dist` builds, as far as no cluster is needed. The lab is installed from the same packages.
#![allow(clippy::unwrap_used, reason = "a test fails by panicking, also in the functions that it calls")]

mod chart;
mod dist;
mod gitops;
mod openshift;
mod schemas;
mod tunnel;
mod values;

use std::process::Command;

use anyhow::{Result, ensure};
use fairlead_e2e::lab::checkout;

const VERSION: &str = env!("CARGO_PKG_VERSION");

/// Runs a program, and returns its standard output. The error has its standard error.
fn run(command: &mut Command) -> Result<String> {
    let output = command.output()?;
    ensure!(output.status.success(), "{:?}: {}", command.get_program(), String::from_utf8_lossy(&output.stderr));
    Ok(String::from_utf8(output.stdout)?)
}

/// One of the programs that `e2e/tools` fetches.
fn tool(name: &str) -> Command {
    Command::new(run(Command::new(checkout().join("e2e/tools")).args(["path", name])).unwrap().trim())
}
