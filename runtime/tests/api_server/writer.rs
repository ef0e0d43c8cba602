//! A writer whose owners are letters. The tests stand in for the watch, by calling `observed`.

use std::time::{Duration, Instant};

use fairlead_runtime::{ObjectRef, Revision, Write, Writer};
use futures::FutureExt;
use k8s_openapi::api::core::v1::ConfigMap;
use serde_json::json;

use crate::server::Server;
use crate::{config_map, in_time};

fn target(server: &Server, name: &str) -> ObjectRef {
    ObjectRef::of::<ConfigMap>(&server.key(name))
}

fn apply(server: &Server, name: &str, value: &str) -> Write {
    Write::apply::<ConfigMap>(&server.key(name), config_map("number", value))
}

fn replace(server: &Server, name: &str, revision: &Revision, value: &str) -> Write {
    Write::replace::<ConfigMap>(&server.key(name), revision, vec![("/data/number", json!(value))])
}

/// A write that the API server always refuses.
fn invalid(server: &Server, name: &str) -> Write {
    Write::apply::<ConfigMap>(&server.key(name), config_map("not a key", ""))
}

/// The owners that are due without waiting.
fn due(writer: &mut Writer<char>) -> String {
    std::iter::from_fn(|| writer.next().now_or_never().flatten()).collect()
}

async fn await_owner(writer: &mut Writer<char>) -> char {
    loop {
        if let Some(owner) = in_time(writer.next()).await {
            return owner;
        }
    }
}

#[tokio::test]
async fn a_write_to_a_busy_object_is_dropped_and_its_owner_comes_due_with_the_watch_event() {
    let server = Server::shared().await;
    let mut writer = Writer::new(server.client.clone(), 8);
    writer.submit('a', apply(&server, "one", "1"));
    writer.submit('b', apply(&server, "one", "2"));
    assert_eq!(writer.under_way(), 1);
    writer.drain().await;
    writer.submit('c', apply(&server, "one", "3"));
    writer.submit('a', apply(&server, "one", "4"));
    assert_eq!(writer.under_way(), 0, "the store does not have the first write yet");

    writer.observed(&target(&server, "one"));
    assert!(writer.is_open(&target(&server, "one")));
    assert_eq!(due(&mut writer), "abc");
    assert_eq!(server.get("one").await.unwrap(), "1");
}

#[tokio::test]
async fn writes_to_different_objects_go_at_once_and_use_up_the_limit() {
    let server = Server::shared().await;
    let mut writer = Writer::new(server.client.clone(), 2);
    for name in ["one", "two"] {
        assert!(writer.has_room());
        writer.submit('a', apply(&server, name, name));
    }
    assert!(writer.under_way() == 2 && !writer.has_room());
    writer.drain().await;
    assert!(writer.has_room());
    assert_eq!([server.get("one").await.unwrap(), server.get("two").await.unwrap()], ["one", "two"]);
}

#[tokio::test]
async fn a_watch_event_that_overtakes_the_answer_is_not_awaited_again() {
    let server = Server::shared().await;
    let mut writer = Writer::new(server.client.clone(), 8);
    writer.submit('a', apply(&server, "one", "1"));
    writer.observed(&target(&server, "one"));
    assert!(!writer.is_open(&target(&server, "one")));
    writer.drain().await;
    assert!(writer.is_open(&target(&server, "one")));
    assert_eq!(due(&mut writer), "a");
}

#[tokio::test]
async fn an_owner_comes_due_after_a_while_even_with_no_watch_event() {
    let server = Server::shared().await;
    let (mut writer, start) = (Writer::new(server.client.clone(), 8), Instant::now());
    writer.submit('a', apply(&server, "one", "1"));
    assert_eq!(await_owner(&mut writer).await, 'a');
    assert!(start.elapsed() >= Duration::from_secs(2) && writer.is_open(&target(&server, "one")));
}

#[tokio::test]
async fn a_write_from_an_old_version_changes_nothing_and_is_no_failure() {
    let server = Server::shared().await;
    let (key, old) = (server.key("one"), server.put("one", "1").await);
    server.put("one", "2").await;
    for write in [
        replace(&server, "one", &old, "3"),
        Write::merge::<ConfigMap>(&key, Some(&old), json!({"data": {"number": "3"}})),
        Write::create::<ConfigMap>(&key, config_map("number", "3")),
        Write::delete::<ConfigMap>(&key, &old),
    ] {
        let mut writer = Writer::new(server.client.clone(), 8);
        writer.submit('a', write.clone());
        writer.observed(&write.target);
        writer.drain().await;
        assert!(writer.failures().is_empty() && writer.is_open(&write.target), "{write:?}");
        assert_eq!(due(&mut writer), "a");
        assert_eq!(server.get("one").await.unwrap(), "2", "{write:?}");
    }
}

#[tokio::test]
async fn a_conflict_that_no_watch_event_explains_becomes_a_failure() {
    let server = Server::shared().await;
    server.put("one", "1").await;
    let mut writer = Writer::new(server.client.clone(), 8);
    for _ in 0..4 {
        assert!(writer.failures().is_empty());
        writer.submit('a', Write::create::<ConfigMap>(&server.key("one"), config_map("number", "2")));
        await_owner(&mut writer).await;
    }
    assert!(writer.failures()[&target(&server, "one")].contains("already exists"));
}

#[tokio::test]
async fn the_pause_after_a_failure_doubles() {
    let server = Server::shared().await;
    let mut writer = Writer::new(server.client.clone(), 8);
    for pause in [250, 500, 1_000].map(Duration::from_millis) {
        let start = Instant::now();
        writer.submit('a', invalid(&server, "one"));
        assert_eq!(await_owner(&mut writer).await, 'a');
        assert!(start.elapsed() >= pause);
    }
}

#[tokio::test]
async fn a_failure_is_reported_with_its_cause_until_a_write_succeeds() {
    let server = Server::shared().await;
    let mut writer = Writer::new(server.client.clone(), 8);
    writer.submit('a', invalid(&server, "one"));
    await_owner(&mut writer).await;
    assert!(writer.failures()[&target(&server, "one")].contains("not a key"), "{:?}", writer.failures());
    writer.submit('a', apply(&server, "one", "1"));
    writer.drain().await;
    assert!(writer.failures().is_empty());
}

#[tokio::test]
async fn a_failure_is_logged_in_the_span_of_whoever_submitted_the_write() {
    let (server, log) = (Server::shared().await, tempfile::NamedTempFile::new().unwrap());
    tracing_subscriber::fmt().with_ansi(false).with_writer(log.reopen().unwrap()).init();
    let mut writer = Writer::new(server.client.clone(), 8);
    tracing::error_span!("plan", tenant = %"east").in_scope(|| writer.submit('a', invalid(&server, "one")));
    writer.drain().await;
    let log = std::fs::read_to_string(log.path()).unwrap();
    let spans = format!("plan{{tenant=east}}:write{{object={}}}", target(&server, "one"));
    assert!(log.lines().any(|line| line.contains(&spans) && line.contains("cannot write")), "{log}");
}
