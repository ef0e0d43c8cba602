//! Replaces both replicas of a full hub at once.

use std::time::Instant;

use anyhow::{Result, ensure};
use fairlead_e2e::{Cluster, Controller, PATIENCE, eventually, status};

use crate::report::{Report, note};
use crate::rig::envoy::Envoy;
use crate::rig::machine::{Process, highest};
use crate::rig::observer::{Held, Observer};
use crate::rig::rest::Collection;
use crate::rig::{LONG, machine, observer};
use crate::stage::{FULL, Stage};

/// What the hub keeps for tenants. Tenants and Proxies are left out: their status names the hub's processes.
const KINDS: [(&str, &str); 9] = [
    ("apis/fairlead.dev/v1alpha1", "loadbalancers"),
    ("apis/fairlead.dev/v1alpha1", "routes"),
    ("apis/fairlead.dev/v1alpha1", "nodesets"),
    ("apis/fairlead.dev/v1alpha1", "ledgers"),
    ("api/v1", "services"),
    ("api/v1", "secrets"),
    ("apis/discovery.k8s.io/v1", "endpointslices"),
    ("apis/apps/v1", "daemonsets"),
    ("apis/apps/v1", "deployments"),
];

pub fn run(stage: &mut Stage, report: &Report) -> Result<()> {
    let proxy = stage.west().proxy();
    let fleet = stage.fleet(FULL)?;
    let held = {
        let mut observer = Observer::connect(proxy, Held::new())?;
        observer.listen()?;
        observer.held
    };
    ensure!(held.len() >= fleet.size().min(FULL), "the observer got only {} resources", held.len());
    let watches = KINDS.map(|(api, plural)| {
        Collection::new(Cluster::Hub, api, plural).labelled("app.kubernetes.io/managed-by=fairlead-hub").watch()
    });

    let (old, began) = (Controller::HUB.replicas(), Instant::now());
    old.iter().for_each(|pod| Controller::HUB.replace(pod));
    eventually("the old replicas are gone", PATIENCE, || {
        for pod in &old {
            ensure!(Controller::HUB.objects("Pod").find(status::name(pod))?.is_none(), "one is still there");
        }
        Ok(())
    });
    Controller::HUB.replicas();
    note("both replicas ready, and one leads", format!("{:.1?}", began.elapsed()));
    fleet.reconnect();
    note("every agent has every status", format!("{:.1?}", began.elapsed()));
    machine::settle()?;
    for envoy in Envoy::all(proxy) {
        eventually("Envoy is connected", LONG, || {
            ensure!(envoy.is_connected()?, "it is not");
            Ok(())
        });
        note("an Envoy's new connection has brought", format!("{} bytes", envoy.bytes_from_hub()?));
    }
    report.at_most("hub's peak during a restart", highest(Controller::HUB, Process::peak_memory)?, 200.0, " MiB");
    note("hub after it", format!("{:.0} MiB", highest(Controller::HUB, Process::memory)?));

    let mut rewritten = Vec::new();
    for (watch, (_, plural)) in watches.into_iter().zip(KINDS) {
        rewritten.extend(watch?.so_far()?.iter().map(|object| format!("{plural} {}", status::name(object))));
    }
    report.none("objects rewritten", &rewritten);
    let what = format!("of {} resources, sent again", held.len());
    let sent = Observer::connect(proxy, held)?.listen()?;
    report.none(&what, &sent.iter().map(observer::describe).collect::<Vec<_>>());
    fleet.await_traffic();
    Ok(())
}
