//! Writes what is on offer, what matched and by which set, for the importer to read in its own cluster.

use fairlead_proto::{Offer, Reason};
use fairlead_runtime::Key;

use super::config_map::{Data, Status};
use crate::engine::{Fact, Job, JobContext};
use crate::notice::Notice;
use crate::sources::sharing::REPORT_DELAY;

pub const JOB: Job = Job::new("import-report", run);

/// The most rows. With this and the next limits, the ConfigMap stays under 700 KiB, whatever exporters send.
const ROWS: usize = 800;
const PROBLEMS: usize = 100;
const PORTS_CHARS: usize = 60;
const LABELS_CHARS: usize = 300;
const LINE_CHARS: usize = 600;

/// What became of an offer. The states that come first here are the last to be left out of the report.
#[derive(Debug, PartialEq)]
pub enum State {
    Blocked(Notice),
    /// The mirror takes the tunnel, and no connector has one.
    TunnelDown,
    Pending,
    Imported,
    NotSelected,
}

impl State {
    fn rank_and_name(&self) -> (u8, &str) {
        match self {
            Self::Blocked(notice) => (0, notice.reason.as_str()),
            Self::TunnelDown => (1, Reason::TunnelDown.as_str()),
            Self::Pending => (1, "Pending"),
            Self::Imported => (2, "Imported"),
            Self::NotSelected => (3, "NotSelected"),
        }
    }
}

#[derive(Debug, PartialEq)]
pub struct Row {
    cells: [String; 7],
    state: State,
}

impl Fact for Row {}

impl Row {
    /// The row of an offer. `set` is the number of the selector set that matched, from 1.
    pub fn new(offer: &Offer, set: Option<usize>, mirror: &Key, state: State) -> Self {
        let ports = offer.ports.iter().map(|port| format!("{}/{}", port.port, port.protocol().as_str_name()));
        let labels = offer.labels.iter().map(|(key, value)| format!("{key}={value}"));
        let cells = [
            offer.exporter.clone(),
            format!("{}/{}", offer.namespace, offer.name),
            set.map_or("-".into(), |set| set.to_string()),
            if matches!(state, State::Blocked(_) | State::NotSelected) { "-".into() } else { mirror.name.to_string() },
            state.rank_and_name().1.into(),
            cut(&ports.collect::<Vec<_>>().join(","), PORTS_CHARS),
            cut(&labels.collect::<Vec<_>>().join(","), LABELS_CHARS),
        ];
        Self { cells, state }
    }
}

#[derive(Debug, PartialEq)]
pub struct BalancerRow {
    pub name: String,
    pub mirrors: usize,
    /// How the load balancer is doing. `None` while the hub has not said.
    pub state: Option<String>,
}

impl Fact for BalancerRow {}

fn run(cx: &JobContext, key: &Key) {
    let balancers = cx.facts::<BalancerRow>(key).map(|BalancerRow { name, mirrors, state }| {
        Some(cut(&format!("{name} (mirrors: {mirrors}): {}", state.as_ref()?), LINE_CHARS) + "\n")
    });
    // After a restart, the report stays until all that it tells is known again.
    let Some((offers, balancers)) = cx.offers().zip(balancers.collect::<Option<Vec<_>>>()) else { return };
    let mut rows: Vec<&Row> = cx.facts(key).collect();
    if rows.len() != offers.len() {
        return;
    }
    rows.sort_by_key(|row| row.state.rank_and_name().0);
    let count = |rank: u8| rows.iter().filter(|row| row.state.rank_and_name().0 == rank).count();
    let (all, blocked, pending, imported) = (rows.len(), count(0), count(1), count(2));
    let problems = rows.iter().take(PROBLEMS).filter_map(|row| match &row.state {
        State::Blocked(notice) => Some(cut(&notice.message, LINE_CHARS) + "\n"),
        _ => None,
    });
    let mut data = Data::from([
        ("summary".into(), format!("{all} on offer, {imported} imported, {pending} pending, {blocked} blocked\n")),
        ("offers".into(), table(&rows)),
        ("problems".into(), problems.collect()),
        ("loadBalancers".into(), balancers.into_iter().take(PROBLEMS).collect()),
    ]);
    data.retain(|_, text| !text.is_empty());
    if let Some(write) = Status::update(cx, &data).filter(|_| cx.has_lasted("old report", REPORT_DELAY)) {
        cx.out.write(write);
    }
}

fn table(rows: &[&Row]) -> String {
    let heading = ["EXPORTER", "SERVICE", "SET", "MIRROR", "STATE", "PORTS", "LABELS"].map(String::from);
    let lines = [&heading].into_iter().chain(rows.iter().take(ROWS).map(|row| &row.cells));
    let widths: [usize; 7] = std::array::from_fn(|n| lines.clone().map(|cells| cells[n].len()).max().unwrap_or(0));
    let line = |cells: &[String; 7]| {
        let padded: String = cells.iter().zip(widths).map(|(cell, width)| format!("{cell:width$}  ")).collect();
        format!("{}\n", padded.trim_end())
    };
    let more = (rows.len() > ROWS).then(|| format!("and {} more\n", rows.len() - ROWS));
    lines.clone().map(line).chain(more).collect()
}

fn cut(text: &str, chars: usize) -> String {
    text.char_indices().nth(chars).map_or_else(|| text.to_owned(), |(end, _)| format!("{}...", &text[..end]))
}
