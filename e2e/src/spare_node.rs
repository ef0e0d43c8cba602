//! Adds a node to a tenant without starting a kubelet.

use std::net::IpAddr;
use std::sync::mpsc;
use std::sync::mpsc::{RecvTimeoutError, Sender};
use std::thread;
use std::time::Duration;

use anyhow::Result;
use serde_json::{Value, json};

use crate::{Cluster, Family, plan};

const HEARTBEAT: Duration = Duration::from_secs(10);
const MOST_HEARTBEATS: usize = 360;

/// A ready Node at the spare addresses of a real node, where that node's NodePorts answer. It runs no pods, and is
/// deleted on drop.
pub struct SpareNode {
    cluster: Cluster,
    name: String,
    _heartbeat: Sender<()>,
}

impl SpareNode {
    /// Adds the Node `<node>-spare`.
    pub fn beside(cluster: Cluster, node: &str) -> Self {
        let name = format!("{node}-spare");
        let addresses =
            Family::BOTH.map(|family| json!({ "type": "InternalIP", "address": plan::address(&name, family) }));
        // With no capacity in its status, the scheduler finds no room on it.
        cluster.apply(json!({ "apiVersion": "v1", "kind": "Node", "metadata": { "name": name } })).expect("a Node");
        let ready = json!({ "type": "Ready", "status": "True", "lastHeartbeatTime": now() });
        let status = json!({ "addresses": addresses, "conditions": [ready] });
        cluster.objects("Node").patch_status(&name, status).expect("the Node takes a status");

        let (heartbeat, stopped) = mpsc::channel();
        let lease = name.clone();
        thread::spawn(move || {
            for _ in 0..MOST_HEARTBEATS {
                if stopped.recv_timeout(HEARTBEAT) != Err(RecvTimeoutError::Timeout) {
                    break;
                }
                if let Err(error) = renew_lease(cluster, &lease) {
                    eprintln!("{lease} missed a heartbeat: {error:#}");
                }
            }
        });
        Self { cluster, name, _heartbeat: heartbeat }
    }

    /// The Node's name.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The Node's address of a family.
    pub fn address(&self, family: Family) -> IpAddr {
        plan::address(&self.name, family)
    }
}

impl Drop for SpareNode {
    fn drop(&mut self) {
        if let Err(error) = self.cluster.objects("Node").delete(&self.name) {
            eprintln!("Node {} stays: {error:#}", self.name);
        }
    }
}

/// Without this, Kubernetes would mark the Node as lost within a minute.
fn renew_lease(cluster: Cluster, node: &str) -> Result<Value> {
    cluster.apply(json!({
        "apiVersion": "coordination.k8s.io/v1",
        "kind": "Lease",
        "metadata": { "name": node, "namespace": "kube-node-lease" },
        "spec": { "holderIdentity": node, "renewTime": now() },
    }))
}

fn now() -> String {
    format!("{:.6}", jiff::Timestamp::now())
}
