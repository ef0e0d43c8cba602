//! Reads the Secrets and ConfigMaps that jobs ask for.

use std::collections::BTreeSet;
use std::sync::Arc;

use fairlead_runtime::Key;
use k8s_openapi::api::core::v1::{ConfigMap, Secret};
use kube::{Api, Client};
use tokio::sync::Semaphore;
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};
use tracing::Instrument;

use super::{READ_DEADLINE, RETRY};
use fairlead_translation::cache::{Content, ContentKind, Fetch};

const CONCURRENT_READS: usize = 8;

/// Runs the reads, at most one for each object. A job that wants a later version asks again when the read ends.
pub(super) struct Fetcher {
    client: Client,
    asked: BTreeSet<(ContentKind, Key)>,
    running: JoinSet<(Fetch, Content)>,
    turns: Arc<Semaphore>,
}

impl Fetcher {
    pub fn new(client: Client) -> Self {
        Self { client, asked: BTreeSet::new(), running: JoinSet::new(), turns: Semaphore::new(CONCURRENT_READS).into() }
    }

    pub fn is_idle(&self) -> bool {
        self.running.is_empty()
    }

    pub fn ask(&mut self, fetch: Fetch, tenant: Option<&str>) {
        if !self.asked.insert((fetch.holder, fetch.key.clone())) {
            return;
        }
        let (client, turns) = (self.client.clone(), self.turns.clone());
        let span = tracing::error_span!("fetch", tenant, object = %fetch.key, kind = ?fetch.holder);
        let fetching = async move {
            let mut logged = false;
            // A failed read says nothing about the object, so it must never look like a missing certificate.
            loop {
                let turn = turns.acquire().await;
                match read(&client, &fetch).await {
                    Ok(content) => return (fetch, content),
                    Err(cause) if !logged => {
                        tracing::warn!(kind = ?fetch.holder, object = %fetch.key, "cannot read: {cause:#}")
                    }
                    Err(_) => {}
                }
                logged = true;
                drop(turn);
                sleep(RETRY).await;
            }
        };
        self.running.spawn(fetching.instrument(span));
    }

    /// Waits for the next object. Safe to cancel.
    pub async fn next(&mut self) -> Option<(Fetch, Content)> {
        let (fetch, content) = self.running.join_next().await?.ok()?;
        self.asked.remove(&(fetch.holder, fetch.key.clone()));
        Some((fetch, content))
    }
}

/// Reads an object. One that is gone reads as empty, until the watch says so too.
async fn read(client: &Client, Fetch { holder, key, .. }: &Fetch) -> anyhow::Result<Content> {
    let (client, Key { namespace, name }) = (client.clone(), key);
    let read = async {
        kube::Result::Ok(match holder {
            ContentKind::Secret => Api::<Secret>::namespaced(client, namespace).get_opt(name).await?.map(Content::from),
            ContentKind::ConfigMap => {
                Api::<ConfigMap>::namespaced(client, namespace).get_opt(name).await?.map(Content::from)
            }
        })
    };
    let content: kube::Result<Option<Content>> = timeout(READ_DEADLINE, read).await?;
    Ok(content?.unwrap_or_default())
}
