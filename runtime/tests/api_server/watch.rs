//! A watch that feeds a store.

use std::sync::Arc;

use fairlead_runtime::{Action, Event, Key, Kind, ObjectRef, Scope, Store, Watch, Write};
use futures::{StreamExt, stream};
use k8s_openapi::api::core::v1::ConfigMap;
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::api::{ListParams, ObjectMeta, VersionMatch};
use kube::{Client, Resource};
use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::json;
use tokio::sync::RwLock;

use crate::eventually;
use crate::link::Link;
use crate::server::Server;

/// A ConfigMap that is readable only if its entry `number` is one character.
#[derive(Deserialize, Resource)]
#[resource(inherit = ConfigMap)]
struct Digit {
    metadata: ObjectMeta,
    data: Data,
}

#[derive(Deserialize)]
struct Data {
    number: char,
}

/// A running watch of a test's ConfigMaps.
struct Watched {
    watch: Watch,
    store: Mutex<Store<char>>,
    /// How many listings have begun.
    listings: Mutex<usize>,
    /// No event reaches the store while this is locked for writing.
    delivery: RwLock<()>,
}

impl Watched {
    /// Starts the watch, and waits for its listing.
    async fn start(server: &Server, client: &Client) -> Arc<Self> {
        let watch =
            Watch::new::<ConfigMap>(client, Scope { namespace: (*server.namespace).into(), ..Scope::default() });
        let (store, listings, delivery) = Default::default();
        let watched = Arc::new(Self { watch: watch.clone(), store, listings, delivery });
        let shared = watched.clone();
        tokio::spawn(watch.run(|digit: Digit| digit.data.number, move |event| shared.clone().deliver(event)));
        eventually("the listing is complete", async || watched.store.lock().is_listed(&server.namespace)).await;
        watched
    }

    async fn deliver(self: Arc<Self>, event: Event<char>) {
        let _open = self.delivery.read().await;
        *self.listings.lock() += usize::from(matches!(event, Event::Listing(_)));
        self.store.lock().apply(event);
    }

    /// The readable objects, as in `a=1 b=2`.
    fn contents(&self) -> String {
        let store = self.store.lock();
        store.iter().map(|(key, entry)| format!("{}={}", key.name, entry.value)).collect::<Vec<_>>().join(" ")
    }

    async fn shows(&self, contents: &str) {
        eventually(&format!("the store has {contents}"), async || self.contents() == contents).await;
    }
}

#[tokio::test]
async fn a_listing_is_complete_only_with_all_of_its_pages() {
    let server = Server::shared().await;
    let put = async |number: usize| drop(server.put(&number.to_string(), "1").await);
    // A page has 250 objects.
    stream::iter(0..260).for_each_concurrent(8, put).await;
    let watched = Watched::start(&server, &server.client).await;
    assert_eq!((watched.store.lock().iter().count(), *watched.listings.lock()), (260, 1));
}

#[tokio::test]
async fn the_store_follows_creations_changes_and_deletions() {
    let server = Server::shared().await;
    server.put("a", "1").await;
    let watched = Watched::start(&server, &server.client).await;
    assert_eq!(watched.contents(), "a=1");
    let revision = server.put("b", "2").await;
    server.put("a", "3").await;
    watched.shows("a=3 b=2").await;
    server.delete("a").await;
    watched.shows("b=2").await;
    assert_eq!(watched.store.lock().get(&server.key("b")).unwrap().revision, revision);
}

#[tokio::test]
async fn a_broken_watch_resumes_with_no_new_listing() {
    let server = Server::shared().await;
    let link = Link::to(&server).await;
    server.put("a", "1").await;
    let watched = Watched::start(&server, &link.client).await;
    link.cut();
    server.delete("a").await;
    server.put("b", "2").await;
    link.mend();
    watched.shows("b=2").await;
    assert_eq!(*watched.listings.lock(), 1);
}

#[tokio::test]
async fn a_watch_whose_version_was_compacted_lists_again_and_drops_what_vanished() {
    let server = Server::start(&["--watch-cache=false", "--etcd-compaction-interval=500ms"]).await;
    let link = Link::to(&server).await;
    server.put("kept", "1").await;
    server.put("vanished", "2").await;
    let watched = Watched::start(&server, &link.client).await;
    link.cut();
    server.delete("vanished").await;
    let missed = ListParams::default().at(&server.put("new", "3").await.version).matching(VersionMatch::Exact);
    eventually("etcd has forgotten the deletion", async || {
        matches!(server.config_maps().list(&missed).await, Err(kube::Error::Api(status)) if status.code == 410)
    })
    .await;
    assert_eq!(watched.contents(), "kept=1 vanished=2");

    let listings = *watched.listings.lock();
    link.mend();
    watched.shows("kept=1 new=3").await;
    assert!(*watched.listings.lock() > listings);
}

#[tokio::test]
async fn an_unreadable_object_keeps_its_last_good_version_and_holds_up_no_other() {
    let server = Server::shared().await;
    server.put("never", "many").await;
    server.put("once", "1").await;
    let watched = Watched::start(&server, &server.client).await;
    let revision = server.put("once", "many").await;
    server.put("other", "2").await;
    watched.shows("once=1 other=2").await;
    let (unreadable, cause) = watched.store.lock().unreadable(&server.key("once")).unwrap().clone();
    assert!(unreadable == revision && cause.contains("expected a character"), "{cause}");
    assert_eq!(watched.store.lock().unreadable_keys().count(), 2);

    server.delete("never").await;
    server.put("once", "3").await;
    watched.shows("once=3 other=2").await;
    assert_eq!(watched.store.lock().unreadable_keys().count(), 0);
}

#[tokio::test]
async fn a_watch_has_caught_up_only_once_earlier_changes_are_delivered() {
    let server = Server::shared().await;
    let watched = Watched::start(&server, &server.client).await;
    let paused = watched.delivery.write().await;
    server.put("a", "1").await;
    server.put("b", "2").await;
    // A starved server may take more than the second that it is given to show a change, so this may take a retry.
    eventually("the watch admits that it is behind", async || {
        watched.watch.caught_up().await.is_err_and(|error| error.to_string() == "the watch is behind")
    })
    .await;

    drop(paused);
    eventually("the watch has caught up", async || watched.watch.caught_up().await.is_ok()).await;
    assert_eq!(watched.contents(), "a=1 b=2");
}

#[tokio::test]
async fn a_watch_that_is_cut_off_has_not_caught_up() {
    let server = Server::shared().await;
    let link = Link::to(&server).await;
    let watched = Watched::start(&server, &link.client).await;
    link.cut();
    watched.watch.caught_up().await.unwrap_err();
}

#[tokio::test]
async fn an_optional_kind_has_no_objects_before_its_crd_is_installed_and_after_it_is_removed() {
    let server = Server::shared().await;
    let group = format!("{}.example", server.namespace);
    let kind = Kind { name: "Widget".into(), api_version: format!("{group}/v1").into(), plural: "widgets".into() };
    let start = |optional| {
        let watch = Watch::of(&server.client, kind.clone(), Scope { optional, ..Scope::default() });
        let store = Arc::new(Mutex::new(Store::default()));
        let shared = store.clone();
        tokio::spawn(watch.clone().run_json(|_| Ok(()), move |event| std::future::ready(shared.lock().apply(event))));
        (watch, store)
    };
    let ((watch, store), (_, required)) = (start(true), start(false));
    let shows = async |objects: usize| {
        let is_current = async || watch.caught_up().await.is_ok() && store.lock().iter().count() == objects;
        eventually(&format!("the watch has caught up with {objects} objects"), is_current).await;
    };
    shows(0).await;
    assert!(store.lock().is_listed("") && !required.lock().is_listed(""));
    assert!(!store.lock().is_installed());

    let version =
        json!({"name": "v1", "served": true, "storage": true, "schema": {"openAPIV3Schema": {"type": "object"}}});
    let spec = json!({"group": group, "scope": "Cluster", "names": {"kind": "Widget", "plural": "widgets"}, "versions": [version]});
    let name = Key::cluster(format!("widgets.{group}"));
    let definition: CustomResourceDefinition = serde_json::from_value(json!({"spec": spec})).unwrap();
    Write::create::<CustomResourceDefinition>(&name, definition).send(&server.client).await.unwrap();
    let widget = json!({"apiVersion": kind.api_version, "kind": "Widget", "metadata": {"name": "a"}});
    let create =
        Write { target: ObjectRef { kind, key: Key::cluster("a") }, status: false, action: Action::Create(widget) };
    eventually("the CRD is served", async || create.clone().send(&server.client).await.is_ok()).await;
    shows(1).await;
    assert!(store.lock().is_installed());

    Write::new::<CustomResourceDefinition>(&name, Action::Delete(None)).send(&server.client).await.unwrap();
    let definitions = kube::Api::<CustomResourceDefinition>::all(server.client.clone());
    eventually("the CRD is gone", async || definitions.get_opt(&name.name).await.unwrap().is_none()).await;
    shows(0).await;
    eventually("the store knows that the CRD is gone", async || !store.lock().is_installed()).await;
}
