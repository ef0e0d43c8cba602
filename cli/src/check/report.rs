//! The result of a check, as data and as text.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use fairlead_runtime::Key;
use serde::Serialize;
use serde_json::{Value, json};

use super::inventory::{Identity, Inventory, text};
use super::takeover::Takeover;
use super::verdicts::{Judged, Verdict};
use crate::exit::Exit;
use crate::output::{Text, Tone, count, shell_word};

const SHARED_ADDRESS: &str = "These classes would share one address. To keep an internal one apart, list it as NAME=CLASS, \
                              with a class of Fairlead's that has its own load balancer.";

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Report {
    /// Whether the exit code is 0.
    honoured: bool,
    summary: Summary,
    objects: Vec<Judged>,
    assumed: Vec<Named>,
    /// The values of the agent's chart that the verdicts rest on, by their dotted paths.
    chart_values: BTreeMap<&'static str, Value>,
    edits: Vec<Edit>,
    not_examined: BTreeMap<String, usize>,
    unchecked: BTreeSet<String>,
}

#[derive(Serialize)]
struct Summary {
    served: usize,
    differs: usize,
    refused: usize,
    skipped: usize,
}

#[derive(Serialize)]
struct Named {
    kind: String,
    namespace: String,
    name: String,
}

/// What has to be done to some objects before Fairlead serves them.
#[derive(Serialize)]
struct Edit {
    edit: String,
    objects: Vec<Named>,
}

impl Report {
    pub fn new<'a>(
        objects: Vec<Judged>,
        takeover: &Takeover,
        assumed: impl Iterator<Item = &'a Identity>,
        Inventory { not_examined, unchecked, .. }: Inventory,
    ) -> Self {
        let number = |verdict| objects.iter().filter(|it| it.verdict == verdict).count();
        let [served, differs, refused, skipped] =
            [Verdict::Served, Verdict::Differs, Verdict::Refused, Verdict::Skipped].map(number);
        let mut chart_values = BTreeMap::from([
            ("ingress.otherClasses", json!(takeover.other_classes)),
            ("ingress.default", json!(takeover.is_default)),
            ("connector.externalNames", json!(takeover.external_names)),
        ]);
        chart_values.retain(|_, value| *value != json!([]) && *value != json!(false));
        let edit = |(edit, objects): (&String, &BTreeSet<Identity>)| Edit {
            edit: edit.clone(),
            objects: objects.iter().map(Named::of).collect(),
        };
        Self {
            honoured: served > 0 && differs + refused == 0 && unchecked.is_empty(),
            summary: Summary { served, differs, refused, skipped },
            objects,
            assumed: assumed.map(Named::of).collect(),
            chart_values,
            edits: takeover.edits.iter().map(edit).collect(),
            not_examined,
            unchecked,
        }
    }

    pub fn exit(&self) -> Result<Exit> {
        match self.summary {
            _ if self.honoured => Ok(Exit::Success),
            Summary { differs: 1.., .. } | Summary { refused: 1.., .. } => Ok(Exit::Problem),
            _ if !self.unchecked.is_empty() => Ok(Exit::Failed),
            _ => Err(Exit::NotFound
                .because("found no Ingress, LoadBalancer Service, Gateway or route that Fairlead would take over")),
        }
    }

    pub fn lines(&self) -> Vec<Text> {
        let values = self.chart_values.iter().map(|(path, value)| match value.as_array() {
            Some(list) => format!("{path}={{{}}}", list.iter().map(text).collect::<Vec<_>>().join(",")),
            None => format!("{path}={value}"),
        });
        let edits = self.edits.iter().map(|Edit { edit, objects }| {
            format!("{edit}: {}", objects.iter().map(Named::label).collect::<Vec<_>>().join(", "))
        });
        let kinds = self.not_examined.iter().map(|(kind, number)| format!("{number} {kind}"));
        let kinds = Some(kinds.collect::<Vec<_>>().join(", ")).filter(|kinds| !kinds.is_empty());
        let has_several_classes = self.chart_values.get("ingress.otherClasses").is_some_and(|all| !all[1].is_null());
        let paragraphs = [
            self.objects.iter().flat_map(object_lines).collect(),
            section("Assumed to exist in the cluster:", self.assumed.iter().map(Named::label)),
            section(
                "This takes these values in the agent's chart:",
                values.map(|it| format!("--set {}", shell_word(&it))),
            ),
            section("Take care:", has_several_classes.then(|| SHARED_ADDRESS.to_owned()).into_iter()),
            section("This takes these edits:", edits),
            section("Not examined:", kinds.into_iter()),
            section("Could not be read:", self.unchecked.iter().cloned()),
            vec![self.summary.line()],
        ];
        let filled = paragraphs.into_iter().filter(|lines| !lines.is_empty());
        filled.flat_map(|lines| [Text::from("")].into_iter().chain(lines)).skip(1).collect()
    }
}

impl Summary {
    fn line(&self) -> Text {
        let Self { served, differs, refused, skipped } = self;
        Tone::Strong.of(format!(
            "{}: {served} served unchanged, {differs} with a difference, {refused} refused, {skipped} skipped",
            count(served + differs + refused + skipped, "object")
        ))
    }
}

impl Named {
    fn of((kind, key): &Identity) -> Self {
        Self { kind: kind.clone(), namespace: key.namespace.to_string(), name: key.name.to_string() }
    }

    fn label(&self) -> String {
        format!("{} {}", self.kind, Key::new(&*self.namespace, &*self.name))
    }
}

fn object_lines(Judged { kind, namespace, name, source, verdict, causes }: &Judged) -> Vec<Text> {
    let mark = match verdict {
        Verdict::Served => Tone::Good.of("served  "),
        Verdict::Skipped => Tone::Faint.of("skipped "),
        Verdict::Differs => Tone::Warning.of("differs "),
        Verdict::Refused => Tone::Bad.of("refused "),
    };
    let place = source.as_ref().filter(|_| !causes.is_empty()).map(|source| format!(" ({source})"));
    let label = format!(" {kind} {}", Key::new(&**namespace, &**name));
    let mut lines = vec![mark + label + Tone::Faint.of(place.unwrap_or_default())];
    for cause in causes {
        lines.push(format!("  {}: {}", cause.reason, cause.message).into());
        lines.extend((!cause.remedy.is_empty()).then(|| Tone::Faint.of(format!("    Remedy: {}", cause.remedy))));
    }
    lines
}

/// A heading with its entries, or nothing if there are none.
fn section(heading: &str, entries: impl Iterator<Item = String>) -> Vec<Text> {
    let entries: Vec<Text> = entries.map(|entry| format!("  {entry}").into()).collect();
    (!entries.is_empty()).then(|| Text::from(heading)).into_iter().chain(entries).collect()
}
