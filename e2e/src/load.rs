//! Steady traffic in the background, to show that a change fails no request.

use std::sync::mpsc;
use std::sync::mpsc::{RecvTimeoutError, Sender};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};
use std::{panic, thread};

use anyhow::Result;

const PAUSE: Duration = Duration::from_millis(20);
const LONGEST_RUN: Duration = Duration::from_secs(600);

/// Repeats an attempt, at most 50 times a second, until it is finished or dropped, or ten minutes have passed.
pub struct Load {
    stop: Sender<()>,
    worker: JoinHandle<LoadReport>,
}

/// What a [`Load`] saw.
#[derive(Debug, Default)]
pub struct LoadReport {
    /// How many attempts it made.
    pub attempts: usize,
    /// For each attempt that failed: when it began, counted from the start, and why.
    pub failures: Vec<(Duration, String)>,
}

impl Load {
    /// Starts repeating `attempt`, such as `move || probe.tcp()`.
    pub fn start<T>(mut attempt: impl FnMut() -> Result<T> + Send + 'static) -> Self {
        let (stop, stopped) = mpsc::channel();
        let worker = thread::spawn(move || {
            let start = Instant::now();
            let mut report = LoadReport::default();
            loop {
                let began = start.elapsed();
                assert!(began < LONGEST_RUN, "the load was not finished within {LONGEST_RUN:?}");
                report.attempts += 1;
                report.failures.extend(attempt().err().map(|error| (began, format!("{error:#}"))));
                if stopped.recv_timeout(PAUSE) != Err(RecvTimeoutError::Timeout) {
                    return report;
                }
            }
        });
        Self { stop, worker }
    }

    /// Stops after the attempt in progress.
    pub fn finish(self) -> LoadReport {
        drop(self.stop);
        self.worker.join().unwrap_or_else(|cause| panic::resume_unwind(cause))
    }
}

impl LoadReport {
    /// Panics if any attempt failed.
    #[track_caller]
    pub fn assert_no_failures(&self) {
        let first = &self.failures[..self.failures.len().min(10)];
        assert!(first.is_empty(), "{} of {} attempts failed, first {first:#?}", self.failures.len(), self.attempts);
    }
}
