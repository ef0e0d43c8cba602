//! How this process's requests to its API server fare.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::sync::LazyLock;
use std::time::Duration;

use parking_lot::Mutex;

use super::{Durations, Exposition};
use crate::Kind;

const RESULTS: [&str; 3] = ["ok", "conflict", "error"];

/// Figures by the name of a kind. All series of a kind start together, so that its first error shows as an increase.
type ByKind<T> = Mutex<BTreeMap<Cow<'static, str>, T>>;

static WRITES: ByKind<[u64; RESULTS.len()]> = Mutex::new(BTreeMap::new());
static WRITE_DURATIONS: LazyLock<Durations> = LazyLock::new(Durations::default);
static WATCHES: ByKind<Watches> = Mutex::new(BTreeMap::new());

#[derive(Clone, Copy, Default)]
struct Watches {
    listings: u64,
    errors: u64,
    failing: u64,
}

/// How a write has ended, in the order of [`RESULTS`].
pub enum WriteResult {
    Ok,
    Conflict,
    Error,
}

/// Counts a write that has ended.
pub fn wrote(kind: Kind, took: Duration, result: WriteResult) {
    WRITES.lock().entry(kind.name).or_default()[result as usize] += 1;
    WRITE_DURATIONS.observe(took);
}

/// The state of one running watch.
pub struct WatchHealth {
    kind: Cow<'static, str>,
    failing: bool,
}

impl WatchHealth {
    pub fn new(kind: &Kind) -> Self {
        let health = Self { kind: kind.name.clone(), failing: false };
        health.count(|_| {});
        health
    }

    /// Notes the end of a listing, or of a spell of watching.
    pub fn ended(&mut self, listing: bool, failed: bool) {
        self.count(|watches| {
            watches.listings += u64::from(listing && !failed);
            watches.errors += u64::from(failed);
        });
        self.set_failing(failed);
    }

    fn set_failing(&mut self, failing: bool) {
        let was_failing = std::mem::replace(&mut self.failing, failing);
        self.count(|watches| watches.failing = watches.failing + u64::from(failing) - u64::from(was_failing));
    }

    fn count(&self, change: impl FnOnce(&mut Watches)) {
        change(WATCHES.lock().entry(self.kind.clone()).or_default());
    }
}

impl Drop for WatchHealth {
    fn drop(&mut self) {
        self.set_failing(false);
    }
}

pub(super) fn record(exposition: &mut Exposition) {
    let (writes, watches) = (WRITES.lock().clone(), WATCHES.lock().clone());
    let results = writes.iter().flat_map(|(kind, counts)| {
        RESULTS.into_iter().zip(counts).map(move |(result, count)| ([&**kind, result], *count as f64))
    });
    exposition.counters("api_writes", "Writes to the API server", ["kind", "result"], results);
    exposition.histogram("api_write_duration_seconds", "How long writes to the API server took", &WRITE_DURATIONS);

    let each = |field: fn(&Watches) -> u64| watches.iter().map(move |(kind, of)| ([kind], field(of) as f64));
    exposition.counters("watch_listings", "Complete listings of a kind", ["kind"], each(|of| of.listings));
    exposition.counters("watch_errors", "Listings and watches that failed", ["kind"], each(|of| of.errors));
    exposition.gauges("failing_watches", "Watches whose last attempt failed", ["kind"], each(|of| of.failing));
}

#[cfg(test)]
mod tests {
    use k8s_openapi::api::core::v1::LimitRange;

    use super::*;

    #[test]
    fn a_watch_counts_as_failing_until_it_recovers_or_is_stopped() {
        let figures = || WATCHES.lock().get("LimitRange").map(|of| [of.listings, of.errors, of.failing]).unwrap();
        let [mut recovers, mut stopped] = [(); 2].map(|()| WatchHealth::new(&Kind::of::<LimitRange>()));
        recovers.ended(true, true);
        recovers.ended(true, true);
        stopped.ended(false, true);
        assert_eq!(figures(), [0, 3, 2]);
        recovers.ended(true, false);
        drop(stopped);
        assert_eq!(figures(), [1, 3, 0]);
    }
}
