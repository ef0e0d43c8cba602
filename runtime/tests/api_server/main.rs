//! The watch, the writer and the election against a real etcd and kube-apiserver on loopback.
#![cfg(test)]

mod election;
mod link;
mod server;
mod watch;
mod writer;

use std::time::{Duration, Instant};

use k8s_openapi::api::core::v1::ConfigMap;

/// Reached only by a test that fails, so it can allow for a very busy machine.
const DEADLINE: Duration = Duration::from_secs(180);

/// Waits until `holds` returns true.
async fn eventually(what: &str, mut holds: impl AsyncFnMut() -> bool) {
    let start = Instant::now();
    while !holds().await {
        assert!(start.elapsed() < DEADLINE, "gave up waiting until {what}");
        tokio::time::sleep(Duration::from_millis(50)).await;
    }
}

/// The outcome of `work`, which must come before the deadline.
async fn in_time<T>(work: impl Future<Output = T>) -> T {
    tokio::time::timeout(DEADLINE, work).await.expect("gave up waiting")
}

/// A ConfigMap with one entry.
fn config_map(key: &str, value: &str) -> ConfigMap {
    ConfigMap { data: Some([(key.to_owned(), value.to_owned())].into()), ..ConfigMap::default() }
}
