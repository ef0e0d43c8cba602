//! How long a new Service takes when a provider gives its address. The benchmark plays the provider, and answers at once.

use std::thread;

use anyhow::Result;
use fairlead_e2e::{Cluster, Family, Undo, plan, status};
use serde_json::{Value, json};

use super::service::{self, FIRST_BYTES, Times};
use crate::report::{Report, note};
use crate::rig::rest::Collection;
use crate::stage::Stage;

const CLASS: &str = "bench.test/provider";
const BLOCK: u8 = 230;
/// The Service that tells the provider to stop.
const LAST: &str = "bench-provider-last";

pub fn run(stage: &mut Stage, report: &Report) -> Result<()> {
    stage.require_no_fleet()?;
    // The ten that are there already keep their pool.
    stage.west().fill([service::PRESENT, 0, 0])?;
    let tenants = Cluster::Hub.objects("Tenant");
    tenants.patch("west", json!({ "spec": { "loadBalancerClass": CLASS } }))?;
    let _undo = Undo::by(|| drop(tenants.patch("west", json!({ "spec": { "loadBalancerClass": null } }))));

    let fronts = Collection::services(Cluster::Hub, "tenant-west");
    let (watch, mut addresses) = (fronts.watch()?, plan::routed_block(BLOCK, Family::V4).hosts());
    let Times { w, served, .. } = thread::scope(|scope| {
        let fronts = &fronts;
        scope.spawn(move || {
            watch.until(|front| {
                if front["spec"]["loadBalancerClass"] == CLASS && status::address(front, Family::V4).is_err() {
                    let shown = json!({ "loadBalancer": { "ingress": [{ "ip": addresses.next(), "ipMode": "VIP" }] } });
                    // The last event of a deleted Service may come without its address.
                    fronts.set_status(status::name(front), shown).ok();
                }
                (status::name(front) == LAST).then_some(())
            })
        });
        let _stop = Undo::by(|| drop(fronts.create(&last()).and_then(|()| fronts.delete(LAST))));
        service::measure(stage, FIRST_BYTES)
    })?;
    note("a new Service with a provider's address, median", format!("{:.2} W", served.median() / w));
    report.at_most("a new Service with a provider's address, p99", served.percentile(99) / w, 25.0, " W");
    Ok(())
}

fn last() -> Value {
    json!({ "metadata": { "name": LAST }, "spec": { "clusterIP": "None" } })
}
