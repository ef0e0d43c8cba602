//! Hands all pool addresses to the forwarder, or back to kube-proxy.

use std::time::Instant;

use anyhow::{Result, ensure};
use fairlead_api::{PoolForwarding, labels};
use fairlead_e2e::{Cluster, eventually};
use serde_json::{Value, json};

use crate::rig::rest::Collection;
use crate::rig::{LONG, machine};

/// Sets the default of all Proxies, and waits until every front Service has followed.
pub fn switch(forwarding: PoolForwarding) -> Result<()> {
    let behind = match forwarding {
        PoolForwarding::KubeProxy => labels::FORWARDED.to_owned(),
        PoolForwarding::Forwarder => format!("{},!{}", labels::ORIGIN_NAME, labels::SERVICE_PROXY),
    };
    let (behind, began) = (services(&behind), Instant::now());
    let count = behind.some(0)?.len();
    Cluster::Hub
        .objects("HubConfig")
        .patch("default", json!({ "spec": { "proxy": { "poolForwarding": forwarding } } }))?;
    eventually("every front Service has followed", LONG, || {
        std::thread::sleep(machine::GLANCE);
        ensure!(behind.some(1)?.is_empty(), "some have not");
        Ok(())
    });
    println!("          {count} front Services have passed to {forwarding:?} after {:.1?}", began.elapsed());
    machine::settle()
}

/// The front Services that only the forwarder carries.
pub fn forwarded() -> Result<Vec<Value>> {
    services(labels::SERVICE_PROXY).some(0)
}

fn services(selector: &str) -> Collection {
    Collection::new(Cluster::Hub, "api/v1", "services").labelled(selector)
}
