//! The `fairlead-hub` program.

use std::process::ExitCode;

use clap::Parser;
use fairlead_hub::Settings;

// More threads than this only cost memory: one task owns the state, and the rest is network I/O.
#[tokio::main(worker_threads = 2)]
async fn main() -> ExitCode {
    let settings = Settings::parse();
    settings.logging.install();
    fairlead_runtime::logging::conclude(fairlead_hub::run(settings).await)
}
