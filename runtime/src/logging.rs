//! Structured logs on standard error.
//!
//! A line's message says what happened and why. Its fields say to what, under the names in docs/observability.md.
//! Each piece of work gives those fields to its span, once. Use `error_span!`, which no log level turns off.

use std::fmt;
use std::io::IsTerminal;
use std::process::ExitCode;

use serde_json::{Map, Value};
use tracing::{Event, Subscriber};
use tracing_subscriber::EnvFilter;
use tracing_subscriber::filter::LevelFilter;
use tracing_subscriber::fmt::format::{JsonFields, Writer, format};
use tracing_subscriber::fmt::{FmtContext, FormatEvent, FormattedFields};
use tracing_subscriber::registry::LookupSpan;

/// The flags that shape the log.
#[derive(Clone, Debug, clap::Args)]
pub struct Options {
    /// What to log: a level, or a filter such as `info,fairlead_runtime=debug`.
    #[arg(long, env = "FAIRLEAD_LOG_LEVEL", default_value = "info", value_parser = directives)]
    log_level: String,
    /// How to write each line.
    #[arg(long, env = "FAIRLEAD_LOG_FORMAT", default_value = "text", ignore_case = true)]
    log_format: Format,
}

#[derive(Clone, Copy, Debug, clap::ValueEnum)]
enum Format {
    Text,
    Json,
}

impl Options {
    /// Starts logging, panics included. Call it once.
    pub fn install(&self) {
        let filter = EnvFilter::new(&self.log_level);
        let lines = tracing_subscriber::fmt().with_env_filter(filter).with_writer(std::io::stderr);
        match self.log_format {
            Format::Text => lines.with_ansi(std::io::stderr().is_terminal()).init(),
            Format::Json => {
                lines.json().event_format(FlatJson).init();
                std::panic::set_hook(Box::new(|panic| tracing::error!("{panic}")));
            }
        }
    }
}

/// Writes JSON lines that have the fields of their spans at the top level. Of two with one name, the innermost wins.
struct FlatJson;

impl<S: Subscriber + for<'a> LookupSpan<'a>> FormatEvent<S, JsonFields> for FlatJson {
    fn format_event(&self, context: &FmtContext<S, JsonFields>, mut writer: Writer, event: &Event) -> fmt::Result {
        let parse = |json: &str| serde_json::from_str::<Map<String, Value>>(json).unwrap_or_default();
        let (mut line, plain) = (String::new(), format().json().flatten_event(true));
        plain.with_current_span(false).with_span_list(false).format_event(context, Writer::new(&mut line), event)?;
        let mut written = parse(&line);
        writer.write_str(line.strip_suffix("}\n").ok_or(fmt::Error)?)?;
        for span in context.event_scope().into_iter().flatten() {
            let fields = span.extensions().get::<FormattedFields<JsonFields>>().map(|fields| parse(fields));
            for (name, value) in fields.unwrap_or_default() {
                if written.insert(name.clone(), Value::Null).is_none() {
                    write!(writer, r#","{name}":{value}"#)?;
                }
            }
        }
        writer.write_str("}\n")
    }
}

/// Ends a program, with the cause of a failure as the last line of its log.
pub fn exit_code(outcome: anyhow::Result<()>) -> ExitCode {
    match outcome {
        Ok(()) => ExitCode::SUCCESS,
        Err(cause) => {
            tracing::error!("{cause:#}");
            ExitCode::FAILURE
        }
    }
}

/// Expands a filter. A bare level is for our own modules: below `warn`, libraries describe each frame that they move.
fn directives(filter: &str) -> Result<String, String> {
    let (mut level, mut named) = (LevelFilter::INFO, String::new());
    for part in filter.split(',').map(str::trim).filter(|part| !part.is_empty()) {
        if part.contains('=') {
            named = format!("{named},{part}");
        } else {
            // Any other bare word would be read as a module's name, and silence everything.
            level = part.parse().map_err(|_| format!("{part:?} is not one of error, warn, info, debug and trace"))?;
        }
    }
    // kube logs each failed request itself, and we report the same failures once, with their object.
    let all = format!("{},kube_client=off,fairlead={level}{named}", level.min(LevelFilter::WARN));
    EnvFilter::try_new(&all).map(|_| all).map_err(|cause| format!("{cause}: write MODULE=LEVEL"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_level_opens_no_library_unless_that_is_named() {
        assert_eq!(directives(" TRACE ").unwrap(), "warn,kube_client=off,fairlead=trace");
        assert_eq!(directives("error").unwrap(), "error,kube_client=off,fairlead=error");
        assert_eq!(directives("h2=debug,").unwrap(), "warn,kube_client=off,fairlead=info,h2=debug");
    }

    #[test]
    fn a_json_line_has_the_fields_of_its_spans_at_the_top_level_and_each_only_once() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let lines = tracing_subscriber::fmt().with_env_filter(directives("warn").unwrap());
        let subscriber = lines.with_writer(file.reopen().unwrap()).json().event_format(FlatJson).finish();
        tracing::subscriber::with_default(subscriber, || {
            let _plan = tracing::error_span!("plan", tenant = "east", object = "outer", reason = "outer").entered();
            let write = tracing::error_span!("write", object = "inner");
            tracing::warn!(parent: &write, reason = "own", "it failed");
        });
        let text = std::fs::read_to_string(file.path()).unwrap();
        let line: Value = serde_json::from_str(&text).unwrap();
        let fields = ["level", "message", "tenant", "object", "reason"].map(|name| &line[name]);
        assert_eq!(fields, ["WARN", "it failed", "east", "inner", "own"]);
        assert!(!text.contains("outer") && text.ends_with("}\n"), "{text}");
    }

    #[test]
    fn a_misspelt_level_is_refused() {
        for filter in ["verbose", "info,warning", "fairlead_hub=loud"] {
            assert!(directives(filter).is_err(), "{filter}");
        }
    }
}
