//! How far an Envoy is behind the hub.

use std::time::{Duration, Instant};

/// How a Proxy's Envoys at this replica stand.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct SyncSummary {
    /// How many Envoys are connected.
    pub envoys: usize,
    /// For how long the slowest Envoy has had something to take or to answer.
    pub lag: Duration,
    /// The most groups that any one Envoy rejects.
    pub rejected: usize,
}

/// Times one stream's spells of being behind.
#[derive(Default)]
pub struct SyncTimer {
    behind_since: Option<Instant>,
    last_spell: Option<Duration>,
}

impl SyncTimer {
    pub fn note(&mut self, settled: bool) {
        match self.behind_since {
            Some(since) if settled => (self.behind_since, self.last_spell) = (None, Some(since.elapsed())),
            None if !settled => self.behind_since = Some(Instant::now()),
            _ => {}
        }
    }

    pub fn lag(&self) -> Duration {
        self.behind_since.map(|since| since.elapsed()).unwrap_or_default()
    }

    /// The length of a spell that has ended since the last call.
    pub fn take_sync_time(&mut self) -> Option<Duration> {
        self.last_spell.take()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_spell_runs_from_the_first_change_to_the_last_answer_and_is_counted_once() {
        let mut sync_time = SyncTimer::default();
        sync_time.note(false);
        let since = sync_time.behind_since;
        sync_time.note(false);
        assert!(since.is_some() && sync_time.behind_since == since && sync_time.take_sync_time().is_none());
        sync_time.note(true);
        assert!(sync_time.lag().is_zero() && sync_time.take_sync_time().is_some());
        sync_time.note(true);
        assert_eq!(sync_time.take_sync_time(), None);
    }
}
