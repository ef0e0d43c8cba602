//! Lets a scrape ask the task that owns some state, so that the task publishes nothing while nobody asks.

use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::{mpsc, oneshot};
use tokio::time::timeout;

/// Well within Prometheus' default of 10 s, so that a stuck task does not hide the other metrics.
const PATIENCE: Duration = Duration::from_secs(3);

/// Where scrapes ask for a `T`.
pub struct ScrapeRequests<T>(Mutex<Option<mpsc::Sender<oneshot::Sender<T>>>>);

impl<T> Default for ScrapeRequests<T> {
    fn default() -> Self {
        Self::new()
    }
}

impl<T> ScrapeRequests<T> {
    /// One that nobody attends yet.
    pub const fn new() -> Self {
        Self(Mutex::new(None))
    }

    /// The questions from now on, until the result is dropped.
    pub fn subscribe(&self) -> mpsc::Receiver<oneshot::Sender<T>> {
        let (sender, questions) = mpsc::channel(1);
        *self.0.lock() = Some(sender);
        questions
    }

    /// The answer, unless nobody attends or it does not come in time.
    pub async fn ask(&self) -> Option<T> {
        let (questions, (question, answer)) = (self.0.lock().clone()?, oneshot::channel());
        let exchange = async {
            questions.send(question).await.ok()?;
            answer.await.ok()
        };
        timeout(PATIENCE, exchange).await.ok()?
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn there_is_an_answer_only_while_somebody_attends() {
        let scrape_requests = ScrapeRequests::new();
        assert_eq!(scrape_requests.ask().await, None);
        let mut questions = scrape_requests.subscribe();
        let subscribe = async { questions.recv().await.unwrap().send(7).unwrap() };
        assert_eq!(tokio::join!(scrape_requests.ask(), subscribe).0, Some(7));
        drop(questions);
        assert_eq!(scrape_requests.ask().await, None);
    }
}
