//! `kubectl fairlead`: its conventions, and the commands that show and enrol.
#![allow(clippy::unwrap_used, reason = "a test fails by panicking, also in the functions that it calls")]

mod check;
mod conventions;
mod delegate;
mod sharing;
mod status;
mod tenant;
mod top;

use anyhow::{Context, Result};
use fairlead_e2e::Run;
use serde_json::Value;

/// Checks a run's exit code, and that it printed all of these words.
#[track_caller]
fn assert_run(run: &Run, code: i32, words: &[&str]) {
    assert_eq!(run.code, code, "{run}");
    for word in words {
        assert!(run.stdout.contains(word) || run.stderr.contains(word), "{word:?} is not in: {run}");
    }
}

/// The entry of a list in a run's JSON that has these fields.
fn entry(run: &Run, list: &str, fields: Value) -> Result<Value> {
    let fits = |entry: &&Value| fields.as_object().unwrap().iter().all(|(key, value)| entry[key] == *value);
    let found = fairlead_e2e::status::items(&run.json()?[list]).find(fits).cloned();
    found.with_context(|| format!("{list} lacks {fields}: {run}"))
}

/// Checks that one line of a table has these cells, in this order.
#[track_caller]
fn assert_row(run: &Run, cells: &[&str]) {
    let has_all = |line: &str| {
        let mut words = line.split_whitespace();
        cells.iter().all(|cell| words.any(|word| word == *cell))
    };
    assert!(run.stdout.lines().any(has_all), "no row has {cells:?}: {run}");
}
