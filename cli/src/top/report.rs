//! The figures of two rounds, summed and laid out.

use std::collections::BTreeMap;

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use serde::Serialize;

use super::Round;
use super::sample::{Balancer, Figure, Figures};
use crate::output::{Screen, Table, Text, Tone, count};

const WARNINGS_SHOWN: usize = 2;

#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum)]
pub enum Order {
    Bytes,
    Connections,
    Requests,
    Errors,
    Name,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Report {
    time: Time,
    /// How many Envoys answered.
    envoys: usize,
    tenants: Vec<Row>,
    load_balancers: Vec<Row>,
    warnings: Vec<String>,
}

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
struct Row {
    tenant: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    origin: Option<String>,
    open_connections: u64,
    per_second: Counters<f64>,
    /// The counts since each of the present Envoys began to serve the row's traffic.
    total: Counters<u64>,
}

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
struct Counters<T> {
    connections: T,
    requests: T,
    errors: T,
    received_bytes: T,
    sent_bytes: T,
}

impl<T> From<Figures<T>> for Counters<T> {
    fn from([_, connections, requests, errors, received_bytes, sent_bytes]: Figures<T>) -> Self {
        Self { connections, requests, errors, received_bytes, sent_bytes }
    }
}

#[derive(Default)]
struct Sum {
    totals: Figures<u64>,
    rates: Figures<f64>,
}

impl Sum {
    fn add(&mut self, totals: &Figures<u64>, rates: &Figures<f64>) {
        self.totals = std::array::from_fn(|figure| self.totals[figure].saturating_add(totals[figure]));
        self.rates = std::array::from_fn(|figure| self.rates[figure] + rates[figure]);
    }

    fn row(self, tenant: &str, origin: Option<&str>) -> Row {
        Row {
            tenant: tenant.into(),
            origin: origin.map(String::from),
            open_connections: self.totals[Figure::Open as usize],
            per_second: self.rates.map(|rate| (rate * 100.0).round() / 100.0).into(),
            total: self.totals.into(),
        }
    }
}

impl Report {
    pub(super) fn of(round: &Round, earlier: &Round, only: Option<String>, order: Order) -> Self {
        let (mut tenants, mut balancers) = (BTreeMap::<&str, Sum>::new(), BTreeMap::<&Balancer, Sum>::new());
        for (envoy, sample) in &round.samples {
            // A tenant's own Envoy speaks for no other.
            let speaks_for = round.owners.get(envoy).or(only.as_ref());
            for (balancer, totals) in &sample.balancers {
                if speaks_for.is_none_or(|tenant| *tenant == balancer.0) {
                    let rates = earlier.samples.get(envoy).map(|then| sample.rates(balancer, then)).unwrap_or_default();
                    tenants.entry(&balancer.0).or_default().add(totals, &rates);
                    balancers.entry(balancer).or_default().add(totals, &rates);
                }
            }
        }
        let mut report = Self {
            time: Time(Timestamp::now()),
            envoys: round.samples.len(),
            tenants: tenants.into_iter().map(|(tenant, sum)| sum.row(tenant, None)).collect(),
            load_balancers: balancers
                .into_iter()
                .filter_map(|((tenant, origin), sum)| Some(sum.row(tenant, Some(origin.as_deref()?))))
                .collect(),
            warnings: round.warnings.clone(),
        };
        for rows in [&mut report.tenants, &mut report.load_balancers] {
            rows.sort_by(|a, b| b.weight(order).total_cmp(&a.weight(order)));
        }
        report
    }

    /// The lines of the report. With no `screen`, every row is shown.
    pub fn lines(&self, wide: bool, screen: Option<Screen>) -> Vec<Text> {
        let (envoys, balancers) = (count(self.envoys, "Envoy"), count(self.load_balancers.len(), "load balancer"));
        let mut lines = vec![Tone::Strong.of(format!("{} UTC, {envoys}, {balancers}", self.time.0.strftime("%T")))];
        let shown = if screen.is_some() { WARNINGS_SHOWN } else { usize::MAX };
        lines.extend(self.warnings.iter().take(shown).map(|warning| Tone::Warning.of("warning: ") + warning));
        if self.warnings.len() > shown {
            lines.push(Tone::Warning.of(format!("and {} more warnings", self.warnings.len() - shown)));
        }
        let table = |names: &[&str], rows: &[Row]| {
            let headings = [names, &["OPEN", "CONN/S", "REQ/S", "ERR/S", "IN/S", "OUT/S"]].concat();
            let mut table = Table::new(&headings).and_if(wide, &["CONNECTIONS", "REQUESTS", "ERRORS", "IN", "OUT"]);
            rows.iter().for_each(|row| table.row(row.cells()));
            table.narrowed(names.len() - 1, screen.map_or(usize::MAX, |screen| screen.columns))
        };
        let tables = vec![table(&["TENANT"], &self.tenants), table(&["TENANT", "LOAD BALANCER"], &self.load_balancers)];
        let room = screen.map_or(usize::MAX, |screen| screen.rows).saturating_sub(lines.len());
        for table in Table::fitted(tables, room) {
            lines.push(Text::default());
            lines.extend(table);
        }
        lines.into_iter().map(|line| line.clipped(screen.map_or(usize::MAX, |screen| screen.columns))).collect()
    }
}

impl Row {
    fn weight(&self, order: Order) -> f64 {
        match order {
            Order::Bytes => self.per_second.received_bytes + self.per_second.sent_bytes,
            Order::Connections => self.open_connections as f64,
            Order::Requests => self.per_second.requests,
            Order::Errors => self.per_second.errors,
            Order::Name => 0.0,
        }
    }

    fn cells(&self) -> Vec<Text> {
        let Self { per_second: rate, total, .. } = self;
        let mut cells = vec![Text::from(&self.tenant)];
        cells.extend(self.origin.iter().map(Text::from));
        cells.extend(
            [self.open_connections.to_string(), number(rate.connections), number(rate.requests)].map(Text::from),
        );
        cells.push(if rate.errors > 0.0 { Tone::Bad } else { Tone::Plain }.of(number(rate.errors)));
        cells.extend([rate.received_bytes, rate.sent_bytes].map(bytes));
        cells.extend([total.connections, total.requests, total.errors].map(|total| total.to_string().into()));
        cells.extend([total.received_bytes, total.sent_bytes].map(|total| bytes(total as f64)));
        cells
    }
}

fn number(value: f64) -> String {
    if value > 0.0 && value < 10.0 { format!("{:.1}", value.max(0.1)) } else { format!("{value:.0}") }
}

fn bytes(value: f64) -> Text {
    let units = ["B", "KiB", "MiB", "GiB", "TiB", "PiB"].into_iter().zip(0..);
    let mut scaled = units.map(|(unit, power)| (value / 1024f64.powi(power), unit));
    let (value, unit) = scaled.find(|(value, unit)| *value < 1000.0 || *unit == "PiB").unwrap_or_default();
    format!("{}{unit}", number(value)).into()
}
