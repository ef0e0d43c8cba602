//! Lists and watches one kind, and cuts each object down before anything keeps it.
//!
//! kube's own watcher hides its resource version, which [`Watch::caught_up`] needs, and holds whole pages of typed
//! objects. This loop uses the same client and requests.

use std::future::Future;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, bail};
use futures::{AsyncBufReadExt, Stream, StreamExt};
use kube::api::{ListParams, ObjectMeta, WatchParams};
use kube::core::Status;
use kube::{Client, Resource};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::value::RawValue;
use tokio::sync::watch;
use tokio::time::{Instant, sleep, timeout};
use tracing::Instrument;

use crate::metrics::api::WatchHealth;
use crate::{Key, Kind, Revision};

const PAGE_SIZE: u32 = 250;
const PAGE_DEADLINE: Duration = Duration::from_secs(30);
/// The server ends each watch after this long, so one that stays silent for longer has lost its connection.
const WATCH_SECONDS: u32 = 20;
const SILENCE_MARGIN: Duration = Duration::from_secs(4);
const FIRST_BACKOFF: Duration = Duration::from_millis(100);
const LAST_BACKOFF: Duration = Duration::from_secs(3);

/// What a watch tells its [`Store`](crate::Store).
#[derive(Debug)]
pub enum Event<T> {
    /// A listing of this namespace (empty: of all) begins. It may begin again without having ended.
    Listing(Arc<str>),
    /// An object exists.
    Put(Key, Revision, T),
    /// An object exists but does not fit our types, for this reason. It has not been deleted.
    Unreadable(Key, Revision, String),
    /// An object is gone.
    Gone(Key),
    /// The listing under way is empty because the optional kind's CRD is missing.
    NotInstalled,
    /// The listing of this namespace is complete: what it did not name is gone.
    Listed(Arc<str>),
}

impl<T> Event<T> {
    /// Converts the event's object, if it has one.
    pub fn map<U>(self, convert: impl FnOnce(T) -> U) -> Event<U> {
        match self {
            Self::Listing(namespace) => Event::Listing(namespace),
            Self::Put(key, revision, value) => Event::Put(key, revision, convert(value)),
            Self::Unreadable(key, revision, cause) => Event::Unreadable(key, revision, cause),
            Self::Gone(key) => Event::Gone(key),
            Self::NotInstalled => Event::NotInstalled,
            Self::Listed(namespace) => Event::Listed(namespace),
        }
    }
}

/// Which objects of a kind to watch. The default is all of them.
#[derive(Clone, Debug, Default)]
pub struct Scope {
    /// The namespace to watch. Empty: all namespaces.
    pub namespace: Arc<str>,
    /// A label selector.
    pub labels: Option<String>,
    /// A field selector.
    pub fields: Option<String>,
    /// Whether the server is to send only the objects' metadata.
    pub metadata_only: bool,
    /// Whether the kind's CRD may be missing. The kind then has no objects, and the watch looks for it every few seconds.
    pub optional: bool,
}

/// A list and watch of one kind. Clones share their progress.
#[derive(Clone)]
pub struct Watch {
    client: Client,
    kind: Kind,
    scope: Scope,
    progress: watch::Sender<Progress>,
}

/// How far a watch has come.
#[derive(Clone, PartialEq)]
enum Progress {
    /// It has no complete listing.
    Listing,
    /// Its optional kind is not installed, and it has delivered an empty listing.
    NotInstalled,
    /// It has delivered the events up to this resource version.
    At(String),
}

#[derive(Deserialize)]
struct Page<'a> {
    metadata: kube::core::ListMeta,
    #[serde(borrow)]
    items: Option<Vec<&'a RawValue>>,
}

#[derive(Deserialize)]
struct WatchEvent<'a> {
    r#type: &'a str,
    #[serde(borrow)]
    object: &'a RawValue,
}

#[derive(Deserialize)]
struct OnlyMetadata {
    metadata: ObjectMeta,
}

impl Watch {
    /// Prepares a watch of the objects of kind `K` in `scope`.
    pub fn new<K: Resource<DynamicType = ()>>(client: &Client, scope: Scope) -> Self {
        Self::of(client, Kind::of::<K>(), scope)
    }

    /// Prepares a watch of a kind whose version is known only at run time.
    pub fn of(client: &Client, kind: Kind, scope: Scope) -> Self {
        Self { client: client.clone(), kind, scope, progress: watch::Sender::new(Progress::Listing) }
    }

    /// Hands every event to `deliver`, for ever, with each object cut down by `project`. It retries all errors.
    pub async fn run<K, T, F>(self, project: impl Fn(K) -> T, deliver: impl Fn(Event<T>) -> F)
    where
        K: Resource + DeserializeOwned,
        F: Future,
    {
        let decode = |raw: &RawValue| -> serde_json::Result<Event<T>> {
            Ok(match serde_json::from_str::<K>(raw.get()) {
                Ok(object) => Event::Put(Key::of(object.meta()), Revision::of(object.meta()), project(object)),
                Err(cause) => {
                    let meta = metadata(raw)?;
                    Event::Unreadable(Key::of(&meta), Revision::of(&meta), cause.to_string())
                }
            })
        };
        self.repeat(decode, deliver).await;
    }

    /// Hands every event to `deliver`, for ever, with each object read from its JSON by `read`. It retries all errors.
    pub async fn run_json<T, F: Future>(
        self,
        read: impl Fn(&str) -> serde_json::Result<T>,
        deliver: impl Fn(Event<T>) -> F,
    ) {
        let decode = |raw: &RawValue| -> serde_json::Result<Event<T>> {
            let meta = metadata(raw)?;
            Ok(match read(raw.get()) {
                Ok(value) => Event::Put(Key::of(&meta), Revision::of(&meta), value),
                Err(cause) => Event::Unreadable(Key::of(&meta), Revision::of(&meta), cause.to_string()),
            })
        };
        self.repeat(decode, deliver).await;
    }

    async fn repeat<T, F: Future>(
        self,
        decode: impl Fn(&RawValue) -> serde_json::Result<Event<T>>,
        deliver: impl Fn(Event<T>) -> F,
    ) {
        let span = tracing::error_span!("watch", kind = &*self.kind.name, namespace = &*self.scope.namespace);
        let (mut backoff, mut health) = (FIRST_BACKOFF, WatchHealth::new(&self.kind));
        loop {
            let progress = self.progress.borrow().clone();
            let outcome = match &progress {
                Progress::Listing | Progress::NotInstalled => {
                    self.list(&decode, &deliver).instrument(span.clone()).await
                }
                Progress::At(version) => self.follow(version, &decode, &deliver).instrument(span.clone()).await,
            };
            let is_missing = outcome.as_ref().is_err_and(|error| self.is_missing(error));
            health.ended(!matches!(progress, Progress::At(_)), outcome.is_err() && !is_missing);
            if is_missing && *self.progress.borrow() != Progress::NotInstalled {
                deliver(Event::Listing(self.scope.namespace.clone())).await;
                deliver(Event::NotInstalled).await;
                deliver(Event::Listed(self.scope.namespace.clone())).await;
                self.progress.send_replace(Progress::NotInstalled);
            }
            let Err(error) = outcome else {
                backoff = FIRST_BACKOFF;
                continue;
            };
            if backoff == LAST_BACKOFF && !is_missing {
                tracing::warn!(parent: &span, "cannot watch: {error:#}");
            }
            sleep(backoff.mul_f64(rand::random_range(0.5..1.0))).await;
            backoff = LAST_BACKOFF.min(backoff * 2);
        }
    }

    /// Returns once the changes that the API server held at the time of the call have been delivered. Unless there is
    /// a backlog it takes a second, however many objects there are: further watches, from where the first one stands,
    /// show what is missing.
    ///
    /// The call relies on the API server sending a change that it holds within that second.
    pub async fn caught_up(&self) -> anyhow::Result<()> {
        let mut progress = self.progress.subscribe();
        let from = match progress.borrow().clone() {
            Progress::Listing => bail!("the listing is not complete"),
            Progress::NotInstalled => None,
            Progress::At(version) => Some(version.parse()?),
        };
        let newest = match self.present_version().await {
            Err(error) if from.is_none() && self.is_missing(&error) => return Ok(()),
            present => self.newest_change(from.context("the CRD has only just been installed")?, present?).await?,
        };
        let reached =
            |at: &Progress| matches!(at, Progress::At(version) if version.parse::<u64>().ok() >= Some(newest));
        timeout(SILENCE_MARGIN, progress.wait_for(reached)).await.context("the watch is behind")??;
        Ok(())
    }

    /// Whether `error` says that an optional kind is not installed.
    fn is_missing(&self, error: &anyhow::Error) -> bool {
        self.scope.optional && matches!(error.downcast_ref(), Some(kube::Error::Api(status)) if status.code == 404)
    }

    /// The resource version that the API server's storage has now.
    async fn present_version(&self) -> anyhow::Result<u64> {
        // With a label selector, the server might read every object to find one that matches.
        let params = ListParams { field_selector: self.scope.fields.clone(), ..Default::default() }.limit(1);
        let request = self.kind.requests(&self.scope.namespace).list_metadata(&params)?;
        let text = timeout(SILENCE_MARGIN, self.client.request_text(request)).await.context("no answer")??;
        let page: Page = serde_json::from_str(&text)?;
        Ok(page.metadata.resource_version.context("the listing has no version")?.parse()?)
    }

    /// The version of the last change after `from` that is no later than `present`, or else `from`.
    ///
    /// A watch may end in the middle of a backlog, so only one that shows nothing is conclusive. A kind that keeps
    /// changing never has such a watch, but soon shows a change from after `present`.
    async fn newest_change(&self, from: u64, present: u64) -> anyhow::Result<u64> {
        let mut newest = from;
        while newest < present {
            let start = newest;
            let position = start.to_string();
            let mut lines = std::pin::pin!(self.open(&position, 1).await?);
            while let Some(line) = lines.next().await {
                let line = line?;
                match serde_json::from_str::<WatchEvent>(&line)? {
                    WatchEvent { r#type: "BOOKMARK", .. } => {}
                    WatchEvent { r#type: "ERROR", object } => bail!("{}", object.get()),
                    WatchEvent { object, .. } => match Revision::of(&metadata(object)?).version.parse()? {
                        version if version > present => return Ok(newest),
                        version => newest = version,
                    },
                }
            }
            if newest == start {
                break;
            }
        }
        Ok(newest)
    }

    async fn list<T, F: Future>(
        &self,
        decode: &impl Fn(&RawValue) -> serde_json::Result<Event<T>>,
        deliver: &impl Fn(Event<T>) -> F,
    ) -> anyhow::Result<()> {
        let Scope { namespace, labels, fields, metadata_only, .. } = self.scope.clone();
        let mut params =
            ListParams { label_selector: labels, field_selector: fields, ..Default::default() }.limit(PAGE_SIZE);
        loop {
            let requests = self.kind.requests(&namespace);
            let request = if metadata_only { requests.list_metadata(&params) } else { requests.list(&params) }?;
            let text = timeout(PAGE_DEADLINE, self.client.request_text(request)).await.context("no answer")??;
            let page: Page = serde_json::from_str(&text)?;
            if params.continue_token.is_none() {
                self.progress.send_replace(Progress::Listing);
                deliver(Event::Listing(namespace.clone())).await;
            }
            for raw in page.items.unwrap_or_default() {
                let event = decode(raw)?;
                deliver(event).await;
            }
            params.continue_token = page.metadata.continue_.filter(|token| !token.is_empty());
            if params.continue_token.is_none() {
                deliver(Event::Listed(namespace)).await;
                self.progress.send_replace(page.metadata.resource_version.map_or(Progress::Listing, Progress::At));
                return Ok(());
            }
        }
    }

    async fn follow<T, F: Future>(
        &self,
        from: &str,
        decode: &impl Fn(&RawValue) -> serde_json::Result<Event<T>>,
        deliver: &impl Fn(Event<T>) -> F,
    ) -> anyhow::Result<()> {
        let lines = self.open(from, WATCH_SECONDS).await.inspect_err(|error| {
            if let Some(kube::Error::Api(status)) = error.downcast_ref() {
                self.forget_if_expired(status);
            }
        });
        let (mut lines, opened) = (std::pin::pin!(lines?), Instant::now());
        while let Some(line) = lines.next().await {
            let line = line?;
            let WatchEvent { r#type, object } = serde_json::from_str(&line)?;
            if r#type == "ERROR" {
                let status: Status = serde_json::from_str(object.get())?;
                self.forget_if_expired(&status);
                bail!("{}", status.message);
            }
            let version = if let "ADDED" | "MODIFIED" = r#type {
                let event = decode(object)?;
                let version = match &event {
                    Event::Put(_, at, _) | Event::Unreadable(_, at, _) => Some(at.version.to_string()),
                    _ => None,
                };
                deliver(event).await;
                version
            } else {
                let meta = metadata(object)?;
                if r#type == "DELETED" {
                    deliver(Event::Gone(Key::of(&meta))).await;
                }
                meta.resource_version
            };
            self.progress.send_replace(version.map_or(Progress::Listing, Progress::At));
        }
        anyhow::ensure!(opened.elapsed() > FIRST_BACKOFF, "the server closed the watch at once");
        Ok(())
    }

    /// Makes the next round a listing if the server no longer has our version.
    fn forget_if_expired(&self, status: &Status) {
        if status.code == 410 {
            self.progress.send_replace(Progress::Listing);
        }
    }

    async fn open(&self, from: &str, seconds: u32) -> anyhow::Result<impl Stream<Item = anyhow::Result<String>>> {
        let Scope { namespace, labels, fields, metadata_only, .. } = self.scope.clone();
        let params =
            WatchParams { label_selector: labels, field_selector: fields, ..Default::default() }.timeout(seconds);
        let requests = self.kind.requests(&namespace);
        let request =
            if metadata_only { requests.watch_metadata(&params, from) } else { requests.watch(&params, from) }?;
        let body = timeout(SILENCE_MARGIN, self.client.request_stream(request)).await.context("no answer")??;
        let patience = Duration::from_secs(seconds.into()) + SILENCE_MARGIN;
        Ok(futures::stream::try_unfold(Box::pin(body.lines()), move |mut lines| async move {
            let line = timeout(patience, lines.next()).await.context("the connection went silent")?;
            Ok(line.transpose()?.map(|line| (line, lines)))
        }))
    }
}

fn metadata(raw: &RawValue) -> serde_json::Result<ObjectMeta> {
    serde_json::from_str::<OnlyMetadata>(raw.get()).map(|object| object.metadata)
}

#[cfg(test)]
mod tests {
    use axum::extract::RawQuery;
    use k8s_openapi::api::core::v1::Secret;
    use serde_json::json;

    use super::*;

    /// A watch at version 10 of a server at version 50. The server sends only two of `changes` in each watch, as a
    /// real one does whose backlog outlasts the watch.
    async fn behind(changes: fn(u64) -> Vec<u64>) -> Watch {
        let answer = move |RawQuery(query): RawQuery| async move {
            let query = query.unwrap_or_default();
            let Some(from) = query.split('&').find_map(|pair| pair.strip_prefix("resourceVersion=")) else {
                return json!({"metadata": {"resourceVersion": "50"}}).to_string();
            };
            let line =
                |at: u64| json!({"type": "MODIFIED", "object": {"metadata": {"resourceVersion": at.to_string()}}});
            changes(from.parse().unwrap()).into_iter().take(2).map(|at| line(at).to_string() + "\n").collect()
        };
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let config = kube::Config::new(format!("http://{}", listener.local_addr().unwrap()).parse().unwrap());
        tokio::spawn(axum::serve(listener, axum::Router::new().fallback(answer)).into_future());
        let watch = Watch::new::<Secret>(&config.try_into().unwrap(), Scope::default());
        watch.progress.send_replace(Progress::At("10".into()));
        watch
    }

    #[tokio::test]
    async fn catching_up_covers_a_backlog_that_outlasts_one_watch() {
        let watch = behind(|from| (from + 1..=17).collect()).await;
        assert_eq!(watch.newest_change(10, watch.present_version().await.unwrap()).await.unwrap(), 17);
    }

    #[tokio::test]
    async fn a_kind_that_keeps_changing_is_caught_up_with_what_came_before_the_call() {
        let watch = behind(|from| vec![from + 7, from + 14]).await;
        assert_eq!(watch.newest_change(10, 50).await.unwrap(), 45);
        watch.progress.send_replace(Progress::At("45".into()));
        watch.caught_up().await.unwrap();
    }
}
