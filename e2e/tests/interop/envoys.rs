//! Finds and kills the Envoys of the management cluster.

use anyhow::{Result, ensure};
use fairlead_e2e::{Cluster, Controller, Objects, PATIENCE, Undo, eventually, fault, guard, lab, status};
use serde_json::Value;

const IMAGE: &str = "fairlead.test/envoy:dev";

/// The ready Envoy of `east` or `west` on a node.
pub fn ready_on(node: &str, tenant: Cluster) -> Result<Value> {
    let proxy = if tenant == Cluster::West { "shared" } else { "default" };
    let mut envoys = pods_of(tenant).labelled(&format!("fairlead.dev/proxy={proxy}"))?;
    envoys.retain(|pod| pod["spec"]["nodeName"] == node);
    ensure!(envoys.len() == 1, "{tenant} has {} Envoys on {node}", envoys.len());
    ensure!(envoys[0]["metadata"]["deletionTimestamp"].is_null(), "the Envoy of {tenant} on {node} is stopping");
    status::condition(&envoys[0], "Ready", true)?;
    Ok(envoys.remove(0))
}

/// Kills the tenants' Envoys on a node. Its image is hidden until the result is dropped, so that they stay down.
pub fn kill_on(node: &'static str, tenants: &[Cluster]) -> Undo<'static> {
    let find = |&tenant: &Cluster| (tenant, eventually("an Envoy runs", PATIENCE, || ready_on(node, tenant)));
    let envoys: Vec<_> = tenants.iter().map(find).collect();
    let (hidden, killed) = (format!("{IMAGE}-hidden"), envoys.clone());
    rename_image(node, IMAGE, &hidden);
    let restored = Undo::by(move || {
        rename_image(node, &hidden, IMAGE);
        // The kubelet would wait longer each time before it started the same pod again.
        for (tenant, pod) in killed {
            pods_of(tenant).delete(status::name(&pod)).unwrap();
        }
    });
    for (tenant, pod) in envoys {
        fault::signal(Cluster::Hub, &namespace_of(tenant), status::name(&pod), "KILL");
    }
    restored
}

fn namespace_of(tenant: Cluster) -> String {
    if tenant == Cluster::West { Controller::NAMESPACE.into() } else { format!("tenant-{tenant}") }
}

fn pods_of(tenant: Cluster) -> Objects {
    Cluster::Hub.objects("Pod").within(&namespace_of(tenant))
}

fn rename_image(node: &str, from: &str, to: &str) {
    let socket = format!("{}/{node}/containerd.sock", guard::STATE);
    for command in [&["tag", "--force", from, to][..], &["remove", from]] {
        lab::exec(node, &[&["ctr", "--address", &socket, "--namespace", "k8s.io", "images"], command].concat())
            .unwrap();
    }
}
