//! The `fairlead-hub` program.

use clap::Parser;
use fairlead_hub::Settings;

// More threads than this only cost memory: one task owns the state, and the rest is network I/O.
#[tokio::main(worker_threads = 2)]
async fn main() -> anyhow::Result<()> {
    let settings = Settings::parse();
    settings.logging.install()?;
    fairlead_hub::run(settings).await
}
