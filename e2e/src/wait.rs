//! Waits on conditions, so that tests need no sleeps.

use std::thread;
use std::time::{Duration, Instant};

use anyhow::Result;

/// A deadline that a working system meets even on a busy machine.
pub const PATIENCE: Duration = Duration::from_secs(90);

const FIRST_PAUSE: Duration = Duration::from_millis(25);
const LONGEST_PAUSE: Duration = Duration::from_millis(400);

/// Retries `check` until it succeeds, and returns its value. After the deadline, panics with its last error.
#[track_caller]
pub fn eventually<T>(description: &str, deadline: Duration, mut check: impl FnMut() -> Result<T>) -> T {
    let start = Instant::now();
    let mut pause = FIRST_PAUSE;
    loop {
        match check() {
            Ok(value) => return value,
            Err(error) => assert!(start.elapsed() < deadline, "waited {deadline:?} until {description}: {error:#}"),
        }
        thread::sleep(pause);
        pause = LONGEST_PAUSE.min(pause * 2);
    }
}

/// Repeats `check` for a while, and panics if it ever fails.
#[track_caller]
pub fn consistently<T>(description: &str, period: Duration, mut check: impl FnMut() -> Result<T>) {
    let start = Instant::now();
    loop {
        if let Err(error) = check() {
            panic!("after {:?}, it no longer held that {description}: {error:#}", start.elapsed());
        }
        if start.elapsed() >= period {
            return;
        }
        thread::sleep(LONGEST_PAUSE.min(period / 10));
    }
}

#[cfg(test)]
mod tests {
    use anyhow::anyhow;

    use super::*;

    #[test]
    #[should_panic(expected = "until it answers: refused")]
    fn a_missed_deadline_reports_the_last_error() {
        eventually("it answers", Duration::ZERO, || Err::<(), _>(anyhow!("refused")));
    }
}
