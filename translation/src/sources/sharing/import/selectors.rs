//! Decides which selector sets are in force, and keeps a copy of them that outlives a broken edit and a restart.

use std::time::Duration;

use fairlead_proto::Reason;
use fairlead_runtime::Key;

use super::config_map::{Applied, Data, Wanted};
use super::configuration;
use crate::backend::mirror::{SelectorSet, Selectors};
use crate::engine::{Job, JobContext};
use crate::notice::{Notice, quoted};

pub const JOB: Job = Job::new("service-selector", run);

const CONFIGURATION: &str = "selectorConfiguration";
const PROBLEM: &str = "problem";
const DEFAULT: &str = "- matchLabels:\n    fairlead.dev/export: true\n";
/// Some tools replace a ConfigMap by deleting it first, which must not cost the mirrors their addresses.
const REPLACEMENT: Duration = Duration::from_secs(3);

fn run(cx: &JobContext, _: &Key) {
    let (wanted, applied) = (Wanted::read(cx), Applied::read(cx));
    let last_good = applied.and_then(|applied| read(&applied.0).ok());
    let (good, problem) = match wanted.map(|wanted| read(&wanted.0)) {
        Some(Ok(good)) => (Some(good), None),
        Some(Err(problem)) => (last_good, Some(problem)),
        // The default is made here and not by the chart, whose upgrades would then own it.
        None if applied.is_none() => {
            let default = Data::from([(CONFIGURATION.into(), DEFAULT.into())]);
            return Wanted::update(cx, &default).into_iter().for_each(|write| cx.out.write(write));
        }
        None if cx.has_lasted("absence", REPLACEMENT) => (Some(("[]\n", Vec::new())), None),
        None => return last_good.into_iter().for_each(|(_, sets)| cx.out.publish(&Key::default(), Selectors(sets))),
    };

    let mut record = Data::new();
    record.extend(good.as_ref().map(|(text, _)| (CONFIGURATION.into(), (*text).into())));
    record.extend(problem.clone().map(|problem| (PROBLEM.into(), problem)));
    if let Some(write) = Applied::update(cx, &record) {
        if cx.out.can_write(&write.target) && !cx.failures().contains_key(&write.target) {
            let uid = wanted.map_or("", |wanted| &wanted.revision.uid);
            cx.out.event(&Wanted::target(cx), uid, &news(good.as_ref(), problem));
        }
        cx.out.write(write);
    }
    if let Some((_, sets)) = good {
        cx.out.publish(&Key::default(), Selectors(sets));
    }
}

fn read(data: &Data) -> Result<(&str, Vec<SelectorSet>), String> {
    let Some(text) = data.get(CONFIGURATION) else {
        let found = data.keys().next().map(|key| format!(", but {}", quoted(key))).unwrap_or_default();
        return Err(format!("There is no key {CONFIGURATION} under data{found}. Put the list there, as UTF-8 text."));
    };
    let sets = configuration::read(text).map_err(|fault| format!("{CONFIGURATION}, {fault}."))?;
    Ok((text, sets))
}

fn news(good: Option<&(&str, Vec<SelectorSet>)>, problem: Option<String>) -> Notice {
    match (good, problem) {
        (Some(_), Some(problem)) => {
            Notice::warning(Reason::InvalidSelectors, format!("{problem} The last good selectors stay in force."))
        }
        (None, Some(problem)) => {
            Notice::warning(Reason::InvalidSelectors, format!("{problem} Nothing new is imported."))
        }
        (Some((_, sets)), None) if !sets.is_empty() => {
            let sets: Vec<_> = (1..).zip(sets).map(|(number, set)| format!("{number}: {set}")).collect();
            Notice::normal(Reason::SelectorsApplied, format!("The selector sets in force are {}.", sets.join("; ")))
        }
        (_, None) => Notice::normal(Reason::SelectorsApplied, "There is no selector set, so nothing is imported."),
    }
}
