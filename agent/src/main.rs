//! The `fairlead-agent` program.

use std::process::ExitCode;

use clap::Parser;
use fairlead_agent::options::Options;

// Jobs run on the main thread, so that a slow one delays neither the Lease nor a ping. One more does all I/O.
#[tokio::main(worker_threads = 1)]
async fn main() -> ExitCode {
    let options = Options::parse();
    options.logging.install();
    fairlead_runtime::logging::conclude(fairlead_agent::run(options).await)
}
