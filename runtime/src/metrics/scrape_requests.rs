//! Lets a scrape ask the task that owns some state, so that the task publishes nothing while nobody asks.

use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::{mpsc, oneshot};
use tokio::time::timeout;

/// How long a scrape waits: well within Prometheus' default of 10 s, so that a stuck task hides no other metric.
const PATIENCE: Duration = Duration::from_secs(3);

/// Passes each scrape's request for a `T` to the task that has subscribed.
pub struct ScrapeRequests<T>(Mutex<Option<mpsc::Sender<oneshot::Sender<T>>>>);

impl<T> Default for ScrapeRequests<T> {
    fn default() -> Self {
        Self::new()
    }
}

impl<T> ScrapeRequests<T> {
    /// Starts with no subscriber.
    pub const fn new() -> Self {
        Self(Mutex::new(None))
    }

    /// Receives the requests from now on, until the result is dropped.
    pub fn subscribe(&self) -> mpsc::Receiver<oneshot::Sender<T>> {
        let (sender, requests) = mpsc::channel(1);
        *self.0.lock() = Some(sender);
        requests
    }

    /// Asks the subscriber. `None` if there is none, or it does not answer in time.
    pub async fn ask(&self) -> Option<T> {
        let (requests, (request, answer)) = (self.0.lock().clone()?, oneshot::channel());
        let exchange = async {
            requests.send(request).await.ok()?;
            answer.await.ok()
        };
        timeout(PATIENCE, exchange).await.ok()?
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn there_is_an_answer_only_while_somebody_is_subscribed() {
        let scrape_requests = ScrapeRequests::new();
        assert_eq!(scrape_requests.ask().await, None);
        let mut requests = scrape_requests.subscribe();
        let answer = async { requests.recv().await.unwrap().send(7).unwrap() };
        assert_eq!(tokio::join!(scrape_requests.ask(), answer).0, Some(7));
        drop(requests);
        assert_eq!(scrape_requests.ask().await, None);
    }
}
