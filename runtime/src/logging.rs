//! Structured logs on standard error.

use std::io::IsTerminal;

use tracing_subscriber::EnvFilter;
use tracing_subscriber::filter::LevelFilter;

/// The flags that shape the log.
#[derive(Clone, Debug, clap::Args)]
pub struct Options {
    /// What to log: a level, or a filter such as `info,fairlead_runtime=debug`.
    #[arg(long, env = "FAIRLEAD_LOG_LEVEL", default_value = "info")]
    log_level: String,
    /// How to write each line.
    #[arg(long, env = "FAIRLEAD_LOG_FORMAT", default_value = "text")]
    log_format: Format,
}

#[derive(Clone, Copy, Debug, clap::ValueEnum)]
enum Format {
    Text,
    Json,
}

impl Options {
    /// Starts logging. Call it once.
    pub fn install(&self) -> anyhow::Result<()> {
        // Any other bare word would be read as a module's name, and silence everything.
        let typo = self.log_level.split(',').find(|part| !part.contains('=') && part.parse::<LevelFilter>().is_err());
        if let Some(typo) = typo {
            anyhow::bail!("--log-level: {typo:?} is not one of error, warn, info, debug and trace");
        }
        // kube logs each failed request itself, and we report the same failures once, with their object.
        let filter = EnvFilter::try_new(format!("kube_client=off,{}", self.log_level))?;
        let lines = tracing_subscriber::fmt().with_env_filter(filter).with_writer(std::io::stderr);
        match self.log_format {
            Format::Text => lines.with_ansi(std::io::stderr().is_terminal()).init(),
            Format::Json => lines.json().flatten_event(true).init(),
        }
        Ok(())
    }
}
