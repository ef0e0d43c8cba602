//! The `fairlead-hub` program.

use std::process::ExitCode;

use fairlead_hub::{Settings, Uninstall};
use fairlead_runtime::logging::exit_code;
use fairlead_runtime::uninstall::Invocation;

// More threads than this only cost memory: one task owns the state, and the rest is network I/O.
#[tokio::main(worker_threads = 2)]
async fn main() -> ExitCode {
    match Invocation::<Settings, Uninstall>::parse() {
        Invocation::Controller(settings) => {
            settings.logging.install();
            exit_code(fairlead_hub::run(settings).await)
        }
        Invocation::Hook(uninstall) => {
            uninstall.logging.install();
            exit_code(uninstall.run().await)
        }
    }
}
