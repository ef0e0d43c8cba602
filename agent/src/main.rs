//! The `fairlead-agent` program.

use std::process::ExitCode;

use fairlead_agent::Uninstall;
use fairlead_runtime::logging::exit_code;
use fairlead_runtime::uninstall::Invocation;
use fairlead_translation::options::Options;

// Jobs run on the main thread, so that a slow one delays neither the Lease nor a ping. One more does all I/O.
#[tokio::main(worker_threads = 1)]
async fn main() -> ExitCode {
    match Invocation::<Options, Uninstall>::parse() {
        Invocation::Controller(options) => {
            options.logging.install();
            exit_code(fairlead_agent::run(options).await)
        }
        Invocation::Hook(uninstall) => {
            uninstall.logging.install();
            exit_code(uninstall.run().await)
        }
    }
}
