//! Keeps requests waiting.

use std::time::Duration;

use tokio::sync::watch;
use tokio::time::timeout;

/// For a test that never releases its requests.
const LONGEST: Duration = Duration::from_secs(600);

/// Each waiting request has a receiver, so one that its client gives up stops counting.
#[derive(Default)]
pub struct Hold(watch::Sender<()>);

impl Hold {
    /// Waits for a release, or for `limit` milliseconds if that is a number.
    pub async fn wait(&self, limit: &str) {
        let limit = limit.parse().map_or(LONGEST, Duration::from_millis);
        timeout(limit, self.0.subscribe().changed()).await.ok();
    }

    pub fn waiting(&self) -> usize {
        self.0.receiver_count()
    }

    pub fn release(&self) {
        self.0.send_replace(());
    }
}
