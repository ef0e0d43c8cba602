//! Breaks parts of the lab. What a fault broke is repaired when it is dropped, so a failed test spoils no other.

use std::thread;

use crate::{Cluster, lab};

/// A fault in progress.
#[must_use = "the fault ends when this is dropped"]
pub struct Fault {
    repair: Vec<String>,
}

impl Fault {
    fn begin(cause: &[&str], repair: &[&str]) -> Self {
        lab::run(cause).expect("the fault begins");
        Self { repair: repair.iter().map(ToString::to_string).collect() }
    }
}

impl Drop for Fault {
    fn drop(&mut self) {
        let repaired = lab::run(&self.repair.iter().map(String::as_str).collect::<Vec<_>>());
        if !thread::panicking() {
            repaired.expect("the fault ends");
        }
    }
}

/// Kills a cluster's API server.
pub fn stop_apiserver(cluster: Cluster) -> Fault {
    Fault::begin(&["stop", cluster.name(), "apiserver"], &["start", cluster.name(), "apiserver"])
}

/// Drops the history in a cluster's etcd. Only an API server that starts afterwards has none of its own.
pub fn compact(cluster: Cluster) {
    lab::run(&["compact", cluster.name()]).expect("etcd compacts");
}

/// Unplugs hosts from the network.
pub fn cut(hosts: &[&str]) -> Fault {
    Fault::begin(&[&["cut"], hosts].concat(), &[&["mend"], hosts].concat())
}

/// Drops the packets that match an nftables expression, such as `tcp dport 30443`, as they reach a host from the
/// network or from its pods, before any address is translated. A host takes one such fault at a time.
pub fn drop_packets(host: &str, matching: &str) -> Fault {
    let table = format!(
        "table inet fault {{ chain arriving {{ type filter hook prerouting priority raw; {matching} drop; }}; }}"
    );
    Fault::begin(&["exec", host, "--", "nft", &table], &["exec", host, "--", "nft", "delete table inet fault"])
}

/// Has the NAT in front of `edge` forget its mappings. The packets of open connections then vanish.
pub fn forget_nat_mappings() {
    lab::run(&["forget"]).expect("the NAT forgets");
}

/// Sends a signal, such as `KILL`, to a pod's main process.
pub fn signal(cluster: Cluster, namespace: &str, pod: &str, signal: &str) {
    lab::run(&["signal", cluster.name(), &format!("{namespace}/{pod}"), signal]).expect("the pod gets the signal");
}

/// Stops a pod's main process with SIGSTOP.
pub fn freeze(cluster: Cluster, namespace: &str, pod: &str) -> Fault {
    let pod = format!("{namespace}/{pod}");
    Fault::begin(&["signal", cluster.name(), &pod, "STOP"], &["signal", cluster.name(), &pod, "CONT"])
}
