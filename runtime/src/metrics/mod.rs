//! Prometheus metrics.
//!
//! Each scrape fills a new [`Exposition`] from the present state, so the series of whatever is gone go with it, and
//! nothing is computed while nobody scrapes. Only counters and histograms are kept in between.

pub(crate) mod api;
mod exposition;
mod process;
mod scrape_requests;

use std::io;
use std::sync::Arc;
use std::time::SystemTime;

use axum::Router;
use axum::http::StatusCode;
use axum::http::header::CONTENT_TYPE;
use axum::routing::get;
use prometheus_client::encoding::prometheus_text;
use tokio::net::TcpListener;
use tokio::sync::Mutex;

pub use self::exposition::{Durations, Exposition, Tally};
pub use self::scrape_requests::ScrapeRequests;

/// The state of a control loop, for its metrics.
#[derive(Clone, Copy, Debug, Default)]
pub struct Work {
    /// Whether this replica leads.
    pub leading: bool,
    /// How many keys wait to be planned.
    pub queued: usize,
    /// How many objects' last write failed.
    pub failing: usize,
}

impl Work {
    /// Adds these figures to `exposition`.
    pub fn record(self, exposition: &mut Exposition) {
        exposition.gauge("leader", "Whether this replica leads, and its control loop answers", f64::from(self.leading));
        exposition.gauge("queue_depth", "Keys that wait to be planned", self.queued as f64);
        exposition.gauge("failing_writes", "Objects whose last write by the control loop failed", self.failing as f64);
    }
}

/// Answers `/metrics` with what every controller has and what `fill` adds. Names begin with `prefix`.
pub async fn serve<F, S>(listener: TcpListener, prefix: &'static str, fill: F) -> io::Result<()>
where
    F: Fn(Exposition) -> S + Clone + Send + Sync + 'static,
    S: Future<Output = Exposition> + Send,
{
    let (started, turn) = (SystemTime::now(), Arc::new(Mutex::new(())));
    let scrape = move || async move {
        // One at a time, so that many scrapers cannot take more than one thread's share.
        let _turn = turn.lock().await;
        let mut exposition = Exposition::new(prefix);
        process::record(&mut exposition, started);
        let version = [([env!("CARGO_PKG_VERSION")], 1.0)];
        exposition.gauges("build_info", "The release of this program", ["version"], version);
        api::record(&mut exposition);
        match fill(exposition).await.text() {
            Ok(text) => Ok(([(CONTENT_TYPE, prometheus_text::CONTENT_TYPE)], text)),
            Err(_) => Err(StatusCode::INTERNAL_SERVER_ERROR),
        }
    };
    axum::serve(listener, Router::new().route("/metrics", get(scrape))).await
}
