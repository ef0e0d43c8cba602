//! Prints each figure as soon as it is known, and the misses again at the end.

use std::cell::RefCell;
use std::fmt::Display;
use std::process::ExitCode;

/// A figure that has no target.
pub fn note(what: &str, value: impl Display) {
    println!("          {what}: {value}");
}

#[derive(Default)]
pub struct Report {
    misses: RefCell<Vec<String>>,
}

impl Report {
    pub fn at_most(&self, what: &str, value: f64, limit: f64, unit: &str) {
        self.judge(value <= limit, format!("{what}: {value:.2}{unit} (at most {limit}{unit})"));
    }

    pub fn at_least(&self, what: &str, value: f64, limit: f64, unit: &str) {
        self.judge(value >= limit, format!("{what}: {value:.2}{unit} (at least {limit}{unit})"));
    }

    /// Things of which there must be none.
    pub fn none(&self, what: &str, found: &[String]) {
        let examples =
            if found.is_empty() { String::new() } else { format!(", as {:?}", &found[..found.len().min(5)]) };
        self.judge(found.is_empty(), format!("{what}: {}{examples}", found.len()));
    }

    pub fn failure(&self, scenario: &str, cause: &str) {
        self.judge(false, format!("{scenario} did not finish: {cause}"));
    }

    pub fn exit_code(self) -> ExitCode {
        let misses = self.misses.into_inner();
        println!("\n{} missed", misses.len());
        misses.iter().for_each(|miss| println!("  {miss}"));
        if misses.is_empty() { ExitCode::SUCCESS } else { ExitCode::FAILURE }
    }

    fn judge(&self, met: bool, line: String) {
        println!("  {:8}{line}", if met { "met" } else { "MISSED" });
        if !met {
            self.misses.borrow_mut().push(line);
        }
    }
}
