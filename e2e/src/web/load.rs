//! Steady HTTP traffic in the background, to show that a change fails no request and closes no connection.

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::{Result, ensure};
use parking_lot::Mutex;

use super::http2::is_orderly_close;
use super::{HttpConnection, Response, Web};
use crate::{Load, PATIENCE, eventually};

/// A [`Load`] of which each round is a request on a kept connection and one on a new connection.
pub struct HttpLoad {
    load: Load,
    report: Arc<Mutex<HttpLoadReport>>,
}

/// What an [`HttpLoad`] saw.
#[derive(Clone, Debug, Default)]
pub struct HttpLoadReport {
    /// How many answers had each status.
    pub statuses: BTreeMap<u16, usize>,
    /// How many answers came from each [`Echo`](crate::Echo).
    pub names: BTreeMap<String, usize>,
    /// Why the kept connection had to be replaced, each time.
    pub closed: Vec<String>,
    /// Each request that got no answer, or one other than 200.
    pub failures: Vec<String>,
}

impl HttpLoad {
    #[track_caller]
    pub(super) fn start(web: Web, path: String) -> Self {
        let report = Arc::<Mutex<HttpLoadReport>>::default();
        let (shared, mut kept) = (report.clone(), None);
        let load = Load::start(move || {
            match kept.take().map_or_else(|| web.connect(), Ok) {
                Ok(connection) => kept = reuse(connection, &path, &shared),
                Err(error) => shared.lock().count(Err(error)),
            }
            let answer = web.send(&path);
            shared.lock().count(answer);
            Ok(())
        });
        let started = Self { load, report };
        started.await_more(2);
        started
    }

    /// Waits until this many further requests have ended, in any way.
    #[track_caller]
    pub fn await_more(&self, requests: usize) {
        self.await_growth("the load has gone on", requests, HttpLoadReport::requests);
    }

    /// Waits for a further answer from an [`Echo`](crate::Echo).
    #[track_caller]
    pub fn await_answer_from(&self, name: &str) {
        self.await_growth(&format!("{name} answers"), 1, |report| report.names.get(name).copied().unwrap_or(0));
    }

    /// Stops after a round that began after this call, so that a connection closed just before it is noticed.
    #[track_caller]
    pub fn finish(self) -> HttpLoadReport {
        self.await_more(3);
        self.load.finish();
        self.report.lock().clone()
    }

    #[track_caller]
    fn await_growth(&self, description: &str, by: usize, measure: impl Fn(&HttpLoadReport) -> usize) {
        let wanted = measure(&self.report.lock()) + by;
        eventually(description, PATIENCE, || {
            let report = self.report.lock();
            ensure!(measure(&report) >= wanted, "{}", report.summary());
            Ok(())
        });
    }
}

/// Makes a request, and returns the connection if it is still good.
fn reuse(mut connection: HttpConnection, path: &str, report: &Mutex<HttpLoadReport>) -> Option<HttpConnection> {
    let answer = connection.send(path);
    let closed = match &answer {
        Ok(response) if response.headers.get("connection").is_some_and(|value| value == "close") => {
            Some("Connection: close".into())
        }
        Ok(_) => None,
        Err(error) => Some(format!("{error:#}")),
    };
    let mut report = report.lock();
    if !answer.as_ref().is_err_and(is_orderly_close) {
        report.count(answer);
    }
    let good = closed.is_none();
    report.closed.extend(closed);
    good.then_some(connection)
}

impl HttpLoadReport {
    /// Panics unless every request was answered with 200. A close that the server announced is allowed.
    #[track_caller]
    pub fn assert_no_failures(&self) {
        assert!(self.failures.is_empty(), "{}", self.summary());
    }

    /// Panics unless every request was answered with 200, and the kept connection lasted.
    #[track_caller]
    pub fn assert_clean(&self) {
        assert!(self.failures.is_empty() && self.closed.is_empty(), "{}", self.summary());
    }

    fn count(&mut self, answer: Result<Response>) {
        if let Ok(response) = &answer {
            *self.statuses.entry(response.status).or_default() += 1;
        }
        match answer {
            Ok(response) if response.status == 200 => {
                if let Some(name) = response.headers.get("x-echo-name") {
                    *self.names.entry(name.clone()).or_default() += 1;
                }
            }
            Ok(response) => self.failures.push(format!("{} {}", response.status, response.body)),
            Err(error) => self.failures.push(format!("{error:#}")),
        }
    }

    fn requests(&self) -> usize {
        self.statuses.get(&200).unwrap_or(&0) + self.failures.len()
    }

    fn summary(&self) -> String {
        let some = |all: &[String]| format!("{}, first {:#?}", all.len(), &all[..all.len().min(5)]);
        let Self { statuses, names, closed, failures } = self;
        format!("statuses {statuses:?} from {names:?}; failures: {}; closes: {}", some(failures), some(closed))
    }
}
