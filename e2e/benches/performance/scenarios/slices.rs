//! How long the slices of a full `Global` fleet take to follow a pod that is deleted, and the one that replaces it.

use std::collections::BTreeSet;
use std::time::Instant;

use anyhow::Result;
use fairlead_e2e::{Cluster, status};
use serde_json::Value;

use crate::report::{Report, note};
use crate::rig::envoy::Envoy;
use crate::rig::rest::Collection;
use crate::stage::{FULL, Stage};

pub fn run(stage: &mut Stage, _: &Report) -> Result<()> {
    stage.fleet(FULL)?;
    let proxy @ (namespace, _) = stage.west().proxy();
    let envoys = Envoy::all(proxy);
    let (leaving, staying) = (envoys[0].address()?.to_string(), envoys[1].address()?.to_string());
    let slices = Collection::new(Cluster::Hub, "apis/discovery.k8s.io/v1", "endpointslices")
        .labelled("endpointslice.kubernetes.io/managed-by=hub.fairlead.dev");
    let listing = slices.some(0)?;
    let mut unlisted: BTreeSet<_> = listing.iter().filter(|slice| ready(slice).contains(&&*leaving)).map(id).collect();
    let (count, mut relisted) = (unlisted.len(), unlisted.clone());
    drop(listing);

    let (watch, began) = (slices.watch()?, Instant::now());
    Cluster::Hub.objects("Pod").within(namespace).delete(status::name(&envoys[0].0))?;
    let mut follow = |slice: &Value| {
        let ready = ready(slice);
        if !ready.contains(&&*leaving) && unlisted.remove(&id(slice)) && unlisted.is_empty() {
            note(&format!("none of {count} slices has the deleted pod as ready"), format!("{:.1?}", began.elapsed()));
        }
        if ready.iter().any(|address| ![&*leaving, &*staying].contains(address)) {
            relisted.remove(&id(slice));
        }
        (unlisted.is_empty() && relisted.is_empty()).then_some(())
    };
    let (followed, ()) = watch.until(&mut follow)?;
    note("all have its successor as ready", format!("{:.1?}", followed - began));
    Ok(())
}

fn ready(slice: &Value) -> Vec<&str> {
    let ready = status::items(&slice["endpoints"]).filter(|endpoint| endpoint["conditions"]["ready"] == true);
    ready.filter_map(|endpoint| endpoint["addresses"][0].as_str()).collect()
}

fn id(slice: &Value) -> String {
    slice["metadata"]["uid"].to_string()
}
