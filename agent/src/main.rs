//! The `fairlead-agent` program.

use clap::Parser;
use fairlead_agent::options::Options;

#[tokio::main(worker_threads = 2)]
async fn main() -> anyhow::Result<()> {
    let options = Options::parse();
    options.logging.install()?;
    fairlead_agent::run(options).await
}
