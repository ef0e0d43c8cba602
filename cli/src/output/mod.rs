//! All that the program prints. Text is escaped here, since much of it was written by tenants.

mod screen;
mod table;
mod text;

use std::io;
use std::io::{ErrorKind, IsTerminal, Write};
use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::{Context, Result};
use clap::ValueEnum;
use serde::Serialize;

pub use self::screen::Screen;
pub use self::table::Table;
pub use self::text::{Text, Tone, age, count, shell_word};

/// A value of `--output`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum Format {
    Json,
    Yaml,
    Wide,
}

/// Standard output for results, and standard error for remarks.
pub struct Output {
    format: Option<Format>,
    colour: bool,
    closed: AtomicBool,
}

impl Output {
    pub fn new(format: Option<Format>) -> Self {
        Self { format, colour: takes_colour(&io::stdout()), closed: AtomicBool::new(false) }
    }

    /// Whether to show more columns, and every row.
    pub fn is_wide(&self) -> bool {
        self.format == Some(Format::Wide)
    }

    /// Whether the result goes out as JSON or YAML.
    pub fn is_structured(&self) -> bool {
        matches!(self.format, Some(Format::Json | Format::Yaml))
    }

    /// Whether text goes to a terminal that can be drawn on.
    pub fn is_screen(&self) -> bool {
        !self.is_structured() && is_capable(&io::stdout())
    }

    /// Whether the reader has gone.
    pub fn is_closed(&self) -> bool {
        self.closed.load(Ordering::Relaxed)
    }

    /// Replaces what is on the screen. It changes no mode of the terminal, so an interrupt leaves nothing to restore.
    pub fn redraw(&self, lines: Vec<Text>) -> Result<()> {
        let lines: String = lines.iter().map(|line| format!("\x1b[2K{}\n", line.render(self.colour))).collect();
        self.verbatim(&format!("\x1b[H{lines}\x1b[J"))
    }

    /// Parts one result from the next.
    pub fn separate(&self) -> Result<()> {
        self.verbatim(if self.format == Some(Format::Yaml) { "---\n" } else { "\n" })
    }

    /// Prints `result` as JSON or YAML if that was asked for, and otherwise what `lines` makes of it.
    pub fn show<T: Serialize>(&self, result: &T, lines: impl FnOnce(&T) -> Vec<Text>) -> Result<()> {
        match self.format {
            Some(Format::Json) => {
                self.verbatim(&(text::escape_document(&serde_json::to_string_pretty(result)?) + "\n"))
            }
            Some(Format::Yaml) => self.verbatim(&yaml(result)?),
            _ => self.lines(lines(result)),
        }
    }

    pub fn lines(&self, lines: impl IntoIterator<Item = impl Into<Text>>) -> Result<()> {
        self.verbatim(&lines.into_iter().map(|line| line.into().render(self.colour) + "\n").collect::<String>())
    }

    /// Prints with no escaping, so never text from a cluster. A reader that has gone is no error.
    pub fn verbatim(&self, text: &str) -> Result<()> {
        let mut stdout = io::stdout().lock();
        match stdout.write_all(text.as_bytes()).and_then(|()| stdout.flush()) {
            Err(error) if error.kind() == ErrorKind::BrokenPipe => {
                self.closed.store(true, Ordering::Relaxed);
                Ok(())
            }
            written => written.context("cannot write the output"),
        }
    }

    /// A remark on standard error.
    pub fn note(&self, text: impl Into<Text>) {
        // There is nowhere left to report a failure.
        let _ = writeln!(io::stderr(), "{}", text.into().render(takes_colour(&io::stderr())));
    }

    pub fn warning(&self, message: &str) {
        self.note(Tone::Warning.of("warning: ") + message);
    }

    pub fn error(&self, message: &str) {
        self.note(Tone::Bad.of("error: ") + message);
    }
}

fn yaml(result: &impl Serialize) -> Result<String> {
    let yaml = serde_saphyr::to_string(result)?;
    // An escape means nothing outside double quotes. JSON has every string in them, and is YAML too.
    Ok(match text::escape_document(&yaml) == yaml {
        true => yaml,
        false => text::escape_document(&serde_json::to_string_pretty(result)?) + "\n",
    })
}

fn is_capable(stream: &impl IsTerminal) -> bool {
    stream.is_terminal() && std::env::var_os("TERM").is_none_or(|terminal| terminal != "dumb")
}

fn takes_colour(stream: &impl IsTerminal) -> bool {
    is_capable(stream) && std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty())
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    #[test]
    fn yaml_keeps_every_value_and_holds_no_control_character() {
        for text in ["plain", "two\nlines", "\x1b[2J", "\u{9b}2J", "a\u{202e}b", "a\r\nb\n", "\x7f", "no", "1e3"] {
            let value = json!({"message": text});
            let printed = yaml(&value).unwrap();
            assert!(printed.chars().all(|c| c == '\n' || c == ' ' || c.is_ascii_graphic()), "{printed:?}");
            assert_eq!(serde_saphyr::from_str::<Value>(&printed).unwrap(), value);
        }
    }
}
