//! `kubectl fairlead`: shows and debugs a hub or a tenant cluster, with only that cluster's credentials.
//!
//! A command gets a [`Cluster`] to read from and an [`Output`] to print through, and answers with an [`Exit`].

// Only `Output` prints, so that no text from a cluster reaches a terminal unescaped.
#![warn(clippy::print_stdout, clippy::print_stderr)]

mod arguments;
mod cluster;
mod exit;
mod explain;
mod output;
mod proxy;

use std::process::ExitCode;

use anyhow::Result;
use clap::Parser;

use crate::arguments::{Arguments, Command};
use crate::cluster::Cluster;
use crate::exit::Exit;
use crate::output::Output;

#[tokio::main(flavor = "current_thread")]
async fn main() -> ExitCode {
    let arguments = Arguments::parse();
    let output = Output::new(arguments.output);
    let exit = run(arguments, &output).await.unwrap_or_else(|error| {
        output.error(&exit::describe(&error));
        Exit::of(&error)
    });
    ExitCode::from(exit as u8)
}

async fn run(Arguments { access, command, .. }: Arguments, output: &Output) -> Result<Exit> {
    let cluster = || Cluster::connect(&access);
    match command {
        Command::Explain(command) => command.run(&cluster().await?, output).await,
        Command::Proxy(command) => command.run(&cluster().await?, output).await,
    }
}
