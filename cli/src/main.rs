//! `kubectl fairlead`: shows and debugs a hub or a tenant cluster, with only that cluster's credentials.
//!
//! A command gets a [`Cluster`] to read from and an [`Output`] to print through, and answers with an [`Exit`].

// Only `Output` prints, so that no text from a cluster reaches a terminal unescaped.
#![warn(clippy::print_stdout, clippy::print_stderr)]

mod arguments;
mod check;
mod cluster;
mod completion;
mod delegate;
mod exit;
mod explain;
mod output;
mod proxy;
mod sharing;
mod status;
mod tenant;
mod top;
mod version;

use std::path::Path;
use std::process::ExitCode;

use anyhow::Result;
use clap::{CommandFactory, Parser};

use crate::arguments::{Arguments, Command};
use crate::cluster::Cluster;
use crate::exit::Exit;
use crate::output::Output;

/// The release of this plugin.
const VERSION: &str = env!("CARGO_PKG_VERSION");

#[tokio::main(flavor = "current_thread")]
async fn main() -> ExitCode {
    let words: Vec<String> = std::env::args_os().map(|word| word.to_string_lossy().into_owned()).collect();
    let mut output = Output::new(None);
    let outcome = match &words[..] {
        [program, typed @ ..] if Path::new(program).ends_with(completion::PROGRAM) => {
            completion::complete(Arguments::command(), typed, &output).await
        }
        [_, command, typed @ ..] if command == completion::COMMAND => {
            completion::complete(Arguments::command(), typed, &output).await
        }
        _ => {
            let arguments = Arguments::parse();
            output = Output::new(arguments.output);
            run(arguments, &output).await
        }
    };
    let exit = outcome.unwrap_or_else(|error| {
        output.error(&exit::describe(&error));
        Exit::of(&error)
    });
    ExitCode::from(exit as u8)
}

async fn run(Arguments { access, command, .. }: Arguments, output: &Output) -> Result<Exit> {
    let cluster = || Cluster::connect(&access);
    match command {
        Command::Status(command) => command.run(&cluster().await?, output).await,
        Command::Explain(command) => command.run(&cluster().await?, output).await,
        Command::Check(command) => command.run(&access, output).await,
        Command::Top(command) => command.run(&cluster().await?, output).await,
        Command::Tenant(command) => command.run(&cluster().await?, output).await,
        Command::Proxy(command) => command.run(&cluster().await?, output).await,
        Command::Exports(command) => command.run(&cluster().await?, output).await,
        Command::Imports(command) => command.run(&cluster().await?, output).await,
        Command::Delegate(command) => command.run(&cluster().await?, output).await,
        Command::Version(command) => command.run(&access, output).await,
        Command::Completion(command) => command.run(Arguments::command(), output),
    }
}
