//! Adds routes to one Gateway one by one, each with its own hostname, and times each until its first 200.

use std::{
    thread,
    time::{Duration, Instant},
};

use anyhow::{Result, ensure};
use fairlead_e2e::{Cluster, PATIENCE, Probe, eventually};

use crate::{
    report::{Report, note},
    rig::{bill::Bill, envoy, machine, samples::Samples},
    site::Site,
    stage::Stage,
};

const POLL: Duration = Duration::from_millis(2);

pub fn run(stage: &mut Stage, report: &Report) -> Result<()> {
    let (count, window) = (stage.scaled(3_000), stage.scaled(100));
    stage.vacate_east()?;
    let site = stage.west();
    let probe = Probe::to(site.gateway(), 80).via(envoy::NODE);
    eventually("the Gateway answers", PATIENCE, || probe.web("none.test").expect("/", 404));
    machine::settle()?;
    let w = site.routes.time_creates(window.div_ceil(3), |name| Site::route(name, "absent"))?.median();
    note("W", format!("{w:.1} ms"));

    let mut first_route = probe.web("timed-0.test").connect()?;
    let (mut times, mut wrong) = (Samples::default(), Vec::new());
    let mut bill = None;
    for number in 0..count {
        if number == 0 || number + window == count {
            bill = Some(Bill::open(&[Cluster::Hub, Cluster::West])?);
        }
        let name = format!("timed-{number}");
        let mut connection = probe.web(&format!("{name}.test")).connect()?;
        let (route, began) = (Site::route(&name, "edge"), Instant::now());
        site.routes.create(&route)?;
        loop {
            match connection.send("/")?.status {
                200 => break,
                404 => {}
                other => wrong.push(format!("{other} for {name}")),
            }
            ensure!(began.elapsed() < PATIENCE, "{name} is not served");
            thread::sleep(POLL);
        }
        times.add(began.elapsed());
        let status = first_route.send("/")?.status;
        wrong.extend((status != 200).then(|| format!("{status} for the first route, after {name}")));

        let added = number + 1;
        let latest = || Samples(times.0[added - window..].into());
        if added == window || added == count || added % (window * 5) == 0 {
            note(&format!("the {window} routes up to {added}"), latest().summary());
        }
        if let Some(bill) = bill.take_if(|_| added == window || added == count) {
            bill.present(window)?;
        }
        if added == window {
            report.at_most("a new route among the first", latest().median() / w, 5.0, " W");
        } else if added == count {
            report.at_most("a new route among the last", latest().median() / w, 10.0, " W");
        }
    }
    report.none("answers other than 404 and then 200", &wrong);
    site.routes.clear()
}
