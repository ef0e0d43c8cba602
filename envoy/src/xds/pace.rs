//! How far an Envoy is behind the hub.

use std::time::{Duration, Instant};

/// How a Proxy's Envoys at this replica stand.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Attendance {
    /// How many are connected.
    pub envoys: usize,
    /// For how long the slowest has had something to take or to answer.
    pub lag: Duration,
    /// The most groups that one of them rejects.
    pub rejected: usize,
}

/// Times one stream's spells of being behind.
#[derive(Default)]
pub struct Pace {
    behind_since: Option<Instant>,
    last_spell: Option<Duration>,
}

impl Pace {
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
    pub fn take_spell(&mut self) -> Option<Duration> {
        self.last_spell.take()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_spell_runs_from_the_first_change_to_the_last_answer_and_is_counted_once() {
        let mut pace = Pace::default();
        pace.note(false);
        let since = pace.behind_since;
        pace.note(false);
        assert!(since.is_some() && pace.behind_since == since && pace.take_spell().is_none());
        pace.note(true);
        assert!(pace.lag().is_zero() && pace.take_spell().is_some());
        pace.note(true);
        assert_eq!(pace.take_spell(), None);
    }
}
