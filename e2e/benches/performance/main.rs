//! The benchmark: `[--scale FACTOR] [--keep] [SCENARIO…]`. See docs/performance.md.
//!
//! ```text
//! scenarios ─▶ Stage       what they share: built on first use, and only ever grown
//!     ├──────▶ rig         clocks, counters and loads
//!     └──────▶ Report      prints each figure, and remembers the misses
//! ```

mod fleet;
mod forwarding;
mod report;
mod rig;
mod scenarios;
mod site;
mod stage;

use std::panic::AssertUnwindSafe;
use std::process::ExitCode;
use std::time::Instant;
use std::{env, mem, panic};

use anyhow::{Context, Result, ensure};
use fairlead_e2e::{guard, lab};

use crate::report::Report;
use crate::scenarios::Scenario;
use crate::stage::Stage;

/// The most that fits the ranges of a lab that is not wide.
const TRIAL: f64 = 0.01;

struct Options {
    scale: f64,
    /// Whether to leave all objects behind, which saves minutes if the lab is about to go.
    keep: bool,
    scenarios: Vec<Scenario>,
}

fn main() -> ExitCode {
    let options = match Options::parse() {
        Ok(options) => options,
        Err(error) => {
            eprintln!("{error:#}");
            return ExitCode::from(2);
        }
    };
    rig::machine::scale_patience(options.scale);
    let (mut stage, report) = (Stage::new(options.scale), Report::default());
    for (name, run) in options.scenarios {
        println!("\n{name}");
        let began = Instant::now();
        let scenario = || stage.forward_by(scenarios::forwarding(name)).and_then(|()| run(&mut stage, &report));
        match panic::catch_unwind(AssertUnwindSafe(scenario)) {
            Ok(Ok(())) => println!("  ({:.0?})", began.elapsed()),
            Ok(Err(error)) => report.failure(name, &format!("{error:#}")),
            Err(_) => report.failure(name, "see the panic above"),
        }
    }
    let outcome = report.exit_code();
    if options.keep {
        mem::forget(stage);
    }
    outcome
}

impl Options {
    fn parse() -> Result<Self> {
        let mut options = Self { scale: 1.0, keep: false, scenarios: Vec::new() };
        let mut words = env::args().skip(1);
        while let Some(word) = words.next() {
            match word.as_str() {
                "--keep" => options.keep = true,
                "--scale" => {
                    let scale = words.next().and_then(|word| word.parse().ok());
                    options.scale = scale
                        .filter(|scale| *scale > 0.0 && *scale <= 1.0)
                        .context("--scale takes a number above 0 and up to 1")?;
                }
                name => {
                    let found = scenarios::ALL.iter().find(|(known, _)| *known == name);
                    let names = scenarios::ALL.map(|(name, _)| name).join(" ");
                    options.scenarios.push(*found.with_context(|| format!("no scenario {name}; there are: {names}"))?);
                }
            }
        }
        if options.scenarios.is_empty() {
            options.scenarios = scenarios::ALL.into();
        }
        guard::require_inside();
        ensure!(
            options.scale <= TRIAL || lab::exec("client", &["test", "-e", "/run/fairlead/wide"]).is_ok(),
            "this lab's ranges are too small: start one with `e2e/lab up --wide`, or add --scale {TRIAL}"
        );
        Ok(options)
    }
}
