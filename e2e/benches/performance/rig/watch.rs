//! A watch that notes when each change arrived, so that no clock depends on polling the API server.

use std::collections::HashSet;
use std::pin::pin;
use std::sync::mpsc;
use std::sync::mpsc::{Receiver, Sender};
use std::time::Instant;

use anyhow::{Context, Result, bail};
use fairlead_e2e::scripted_agent::call;
use fairlead_e2e::status;
use futures::{AsyncBufReadExt, TryStreamExt};
use http::Request;
use kube::Client;
use serde_json::Value;
use tokio::task::AbortHandle;

use super::LONG;

type Change = Result<(Instant, Value)>;

pub struct Watch {
    changes: Receiver<Change>,
    task: AbortHandle,
}

impl Watch {
    pub(super) fn start(client: Client, path: String, mut version: String) -> Result<Self> {
        let (sender, changes) = mpsc::channel();
        let follow = async move {
            // The API server ends a watch whose reader falls behind.
            let error = loop {
                if let Err(error) = relay(&client, &path, &mut version, &sender).await {
                    break error;
                }
            };
            sender.send(Err(error)).ok();
        };
        Ok(Self { changes, task: call(async { Ok(tokio::spawn(follow).abort_handle()) })? })
    }

    /// Waits for the first change of which `pick` makes something.
    pub fn until<T>(&self, mut pick: impl FnMut(&Value) -> Option<T>) -> Result<(Instant, T)> {
        let deadline = Instant::now() + LONG;
        loop {
            let left = deadline.saturating_duration_since(Instant::now());
            let (arrived, object) = self.changes.recv_timeout(left).context("the awaited change did not come")??;
            if let Some(picked) = pick(&object) {
                return Ok((arrived, picked));
            }
        }
    }

    /// Returns when the last of these objects became `done`.
    pub fn until_each(&self, names: &[String], done: impl Fn(&Value) -> bool) -> Result<Instant> {
        let mut waiting: HashSet<_> = names.iter().map(String::as_str).collect();
        if waiting.is_empty() {
            return Ok(Instant::now());
        }
        let mut last = |object: &Value| done(object) && waiting.remove(status::name(object)) && waiting.is_empty();
        Ok(self.until(|object| last(object).then_some(()))?.0)
    }

    /// The objects that have changed so far.
    pub fn so_far(&self) -> Result<Vec<Value>> {
        self.changes.try_iter().map(|change| Ok(change?.1)).collect()
    }
}

impl Drop for Watch {
    fn drop(&mut self) {
        self.task.abort();
    }
}

async fn relay(client: &Client, path: &str, version: &mut String, changes: &Sender<Change>) -> Result<()> {
    let request = Request::get(format!("{path}&resourceVersion={version}")).body(Vec::new())?;
    let mut lines = pin!(client.request_stream(request).await?.lines());
    while let Some(line) = lines.try_next().await? {
        let arrived = Instant::now();
        let object = serde_json::from_str::<Value>(&line)?["object"].take();
        let Some(next) = object["metadata"]["resourceVersion"].as_str() else { bail!("the watch failed: {line}") };
        *version = next.into();
        changes.send(Ok((arrived, object))).ok();
    }
    Ok(())
}
