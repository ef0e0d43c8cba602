//! The answer to one scrape, and the figures that are kept between scrapes.

use std::collections::BTreeMap;
use std::fmt;
use std::time::Duration;

use prometheus_client::encoding::{EncodeMetric, MetricEncoder, NoLabelSet, prometheus_text};
use prometheus_client::metrics::MetricType;
use prometheus_client::metrics::histogram::Histogram;
use prometheus_client::registry::Registry;

const BUCKET_SECONDS: [f64; 12] = [0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 5.0, 15.0, 60.0];

/// The metrics of one scrape. A metric with no series is still declared.
pub struct Exposition {
    prefix: &'static str,
    registry: Registry,
}

/// A histogram of how long something took.
#[derive(Debug)]
pub struct Durations(Histogram);

/// A count for each key. A key whose count returns to zero is forgotten.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Tally<K>(BTreeMap<K, usize>);

#[derive(Debug)]
struct Series {
    counter: bool,
    samples: Vec<(Vec<(&'static str, String)>, f64)>,
}

impl Exposition {
    /// An empty exposition, whose metrics' names will begin with `prefix` and `_`.
    pub fn new(prefix: &'static str) -> Self {
        Self { prefix, registry: Registry::default() }
    }

    /// Adds a gauge with no labels, which has no series if `value` is `None`.
    pub fn gauge(&mut self, name: &str, help: &str, value: impl Into<Option<f64>>) {
        self.gauges(name, help, [], value.into().map(|value| ([""; 0], value)));
    }

    /// Adds a gauge with a series for each of `rows`, whose label values must differ.
    pub fn gauges<V: ToString, const N: usize>(
        &mut self,
        name: &str,
        help: &str,
        labels: [&'static str; N],
        rows: impl IntoIterator<Item = ([V; N], f64)>,
    ) {
        self.add(name, help, Series::new(false, labels, rows));
    }

    /// Adds a counter with a series for each of `rows`. Its name gets the suffix `_total`.
    pub fn counters<V: ToString, const N: usize>(
        &mut self,
        name: &str,
        help: &str,
        labels: [&'static str; N],
        rows: impl IntoIterator<Item = ([V; N], f64)>,
    ) {
        self.add(name, help, Series::new(true, labels, rows));
    }

    /// Adds a histogram.
    pub fn histogram(&mut self, name: &str, help: &str, durations: &Durations) {
        self.add(name, help, durations.0.clone());
    }

    /// The metrics in Prometheus' text format.
    pub fn text(&self) -> Result<String, fmt::Error> {
        let mut text = String::new();
        prometheus_text::encode(&mut text, &self.registry).map(|()| text)
    }

    /// Adds a metric whose name is the same in every program, and so has no prefix.
    pub(super) fn standard(&mut self, name: &str, help: &str, counter: bool, value: Option<f64>) {
        self.registry.register(name, help, Series::new(counter, [], value.map(|value| ([""; 0], value))));
    }

    fn add(&mut self, name: &str, help: &str, metric: impl prometheus_client::registry::Metric) {
        self.registry.register(format!("{}_{name}", self.prefix), help, metric);
    }
}

impl Series {
    fn new<V: ToString, const N: usize>(
        counter: bool,
        labels: [&'static str; N],
        rows: impl IntoIterator<Item = ([V; N], f64)>,
    ) -> Self {
        let labelled = |values: [V; N]| labels.into_iter().zip(values.map(|value| value.to_string())).collect();
        Self { counter, samples: rows.into_iter().map(|(values, value)| (labelled(values), value)).collect() }
    }

    fn encode_value(&self, encoder: &mut MetricEncoder, value: &f64) -> fmt::Result {
        match self.counter {
            true => encoder.encode_counter::<NoLabelSet, _, f64>(value, None),
            false => encoder.encode_gauge(value),
        }
    }
}

impl EncodeMetric for Series {
    fn encode(&self, mut encoder: MetricEncoder) -> fmt::Result {
        self.samples.iter().try_for_each(|(labels, value)| match labels.is_empty() {
            true => self.encode_value(&mut encoder, value),
            false => self.encode_value(&mut encoder.encode_family(labels)?, value),
        })
    }

    fn metric_type(&self) -> MetricType {
        if self.counter { MetricType::Counter } else { MetricType::Gauge }
    }
}

impl Default for Durations {
    fn default() -> Self {
        Self(Histogram::new(BUCKET_SECONDS))
    }
}

impl Durations {
    /// Records one duration.
    pub fn observe(&self, took: Duration) {
        self.0.observe(took.as_secs_f64());
    }
}

impl<K> Default for Tally<K> {
    fn default() -> Self {
        Self::new()
    }
}

impl<K> Tally<K> {
    /// An empty tally.
    pub const fn new() -> Self {
        Self(BTreeMap::new())
    }

    /// Each key and its count, in order.
    pub fn iter(&self) -> impl Iterator<Item = (&K, f64)> {
        self.0.iter().map(|(key, count)| (key, *count as f64))
    }
}

impl<K: Ord> Tally<K> {
    /// The count of `key`.
    pub fn get(&self, key: &K) -> f64 {
        self.0.get(key).map_or(0.0, |count| *count as f64)
    }

    /// Counts `key` once more.
    pub fn add(&mut self, key: K) {
        *self.0.entry(key).or_default() += 1;
    }

    /// Counts one thing under `new` in place of `old`.
    pub fn shift(&mut self, old: Option<K>, new: Option<K>) {
        new.into_iter().for_each(|key| self.add(key));
        if let Some(old) = old {
            match self.0.get_mut(&old) {
                Some(count) if *count > 1 => *count -= 1,
                _ => drop(self.0.remove(&old)),
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn label_values_are_escaped_and_a_metric_with_no_series_is_declared() {
        let mut exposition = Exposition::new("test");
        exposition.counters("writes", "Writes", ["kind"], [(["a\"\n\\"], 2.0)]);
        exposition.gauge("absent", "Nothing", None);
        exposition.gauge("depth", "Keys", 3.0);
        let text = exposition.text().unwrap();
        let lines: Vec<_> = text.lines().filter(|line| !line.starts_with("# HELP")).collect();
        let writes = ["# TYPE test_writes_total counter", r#"test_writes_total{kind="a\"\n\\"} 2.0"#];
        assert_eq!(lines[..2], writes);
        assert_eq!(lines[2..], ["# TYPE test_absent gauge", "# TYPE test_depth gauge", "test_depth 3.0"]);
    }

    #[test]
    fn a_tally_forgets_a_key_that_counts_nothing() {
        let mut tally = Tally::new();
        for (old, new) in [(None, Some('a')), (None, Some('a')), (Some('a'), Some('b')), (Some('b'), None)] {
            tally.shift(old, new);
        }
        assert_eq!(tally.iter().collect::<Vec<_>>(), [(&'a', 1.0)]);
    }
}
