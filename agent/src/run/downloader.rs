//! Runs the downloads that jobs state.

use std::sync::Arc;

use fairlead_translation::engine::{Download, Downloaded};
use tokio::task::JoinSet;
use tracing::Instrument;

use crate::download::Client;

/// Runs all downloads side by side, so that a slow server delays no other. Each work item asks for one at a time.
#[derive(Default)]
pub(super) struct Downloader {
    client: Arc<Client>,
    running: JoinSet<(Download, Downloaded)>,
}

impl Downloader {
    pub fn start(&mut self, download: Download, tenant: Option<&str>) {
        let client = self.client.clone();
        let span = tracing::error_span!("download", tenant, object = %download.work.key);
        let downloading = async move {
            let answer = client.get(&download.request).await;
            if let Err(cause) = &answer {
                tracing::debug!(host = download.request.url.host(), "cannot download: {cause}");
            }
            (download, answer)
        };
        self.running.spawn(downloading.instrument(span));
    }

    /// Waits for the next download to end. Safe to cancel.
    pub async fn next(&mut self) -> Option<(Download, Downloaded)> {
        self.running.join_next().await?.ok()
    }
}
