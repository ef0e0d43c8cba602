//! How long one new Service takes, among few load balancers and among many.
//!
//! The clock starts before the create. It stops when the Service shows an address and both Envoys accept a connection
//! on its listener port. The rest of the time to the first answer at that address is kube-proxy's: in the tenant,
//! and without the forwarder in the management cluster too.

use std::collections::BTreeSet;
use std::net::IpAddr;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use fairlead_api::PoolForwarding;
use fairlead_e2e::{Cluster, Controller, Family, PATIENCE, Probe, lab, status};
use serde_json::Value;

use crate::forwarding;
use crate::report::{Report, note};
use crate::rig::bill::Bill;
use crate::rig::envoy::Envoy;
use crate::rig::machine::{Process, highest};
use crate::rig::rest::PAUSE;
use crate::rig::samples::Samples;
use crate::rig::{envoy, machine};
use crate::site::Site;
use crate::stage::{FULL, Medians, Stage};

pub const PRESENT: usize = 10;
const LARGEST: usize = 10_000;
const SAMPLES: usize = 100;
/// Each of these waits for kube-proxy, so there are fewer.
pub const FIRST_BYTES: usize = 7;
const POLL: Duration = Duration::from_millis(1);

/// W, and the times of some new Services.
pub struct Times {
    pub w: f64,
    pub served: Samples,
    pub first_byte: Samples,
}

pub fn among_ten(stage: &mut Stage, report: &Report) -> Result<()> {
    stage.require_no_fleet()?;
    let Times { w, served, first_byte } = measure(stage, FIRST_BYTES)?;
    let forwarding = stage.forwarding();
    stage.among_ten.push((forwarding, Medians { served: served.median(), first_byte: first_byte.median() }));
    report.at_most(&format!("a new Service with {forwarding:?}, median"), served.median() / w, 6.0, " W");
    report.at_most(&format!("a new Service with {forwarding:?}, p99"), served.percentile(99) / w, 25.0, " W");
    Ok(())
}

pub fn among_1000(stage: &mut Stage, report: &Report) -> Result<()> {
    among(1_000, None, stage, report)
}

pub fn among_5000(stage: &mut Stage, report: &Report) -> Result<()> {
    among(FULL, Some(Medians { served: 1.3, first_byte: 2.0 }), stage, report)
}

pub fn among_10000(stage: &mut Stage, report: &Report) -> Result<()> {
    among(LARGEST, Some(Medians { served: 1.5, first_byte: 3.0 }), stage, report)
}

/// Counts the addresses that take nothing of the NodePort range, and asks one which client it sees.
pub fn addresses(stage: &mut Stage, report: &Report) -> Result<()> {
    let wanted = stage.scaled(LARGEST) as f64;
    stage.fleet(LARGEST)?.check_client_address()?;
    let takes_no_port = |front: &&Value| {
        let mut ports = status::items(&front["spec"]["ports"]);
        front["spec"]["healthCheckNodePort"].is_null() && ports.all(|port| port["nodePort"].is_null())
    };
    let fronts = forwarding::forwarded()?;
    let addresses = fronts.iter().filter(takes_no_port).filter_map(|front| status::address(front, Family::V4).ok());
    let count = addresses.collect::<BTreeSet<_>>().len() as f64;
    report.at_least("pool addresses that keep clients' addresses and take no NodePort", count, wanted, "");
    Ok(())
}

/// `most` is how many times as long as among ten a Service may take.
fn among(size: usize, most: Option<Medians>, stage: &mut Stage, report: &Report) -> Result<()> {
    let forwarding = stage.forwarding();
    if stage.among_ten.iter().all(|(measured, _)| *measured != forwarding) {
        among_ten(stage, report)?;
    }
    let &(_, few) = stage.among_ten.iter().rfind(|(measured, _)| *measured == forwarding).context("no baseline")?;
    let present = stage.fleet(size)?.size();
    let (hub, envoy) = (highest(Controller::HUB, Process::memory)?, Envoy::all(stage.west().proxy())[0].memory()?);
    note(&format!("with {present}"), format!("hub {hub:.0} MiB, an Envoy of the first Proxy {envoy:.0} MiB"));
    // The manual recommends the forwarder for these sizes. Beyond the full size, kube-proxy can take minutes for each.
    let is_recommended = forwarding == PoolForwarding::Forwarder;
    let times = measure(stage, if size > FULL && !is_recommended { 0 } else { FIRST_BYTES })?;
    let judge = |what: &str, ratio: f64, most: Option<f64>| {
        let what = format!("{what} among {present} with {forwarding:?}, against among {PRESENT}");
        match most {
            Some(most) => report.at_most(&what, ratio, most, "×"),
            None => note(&what, format!("{ratio:.2}×")),
        }
    };
    judge("a new Service", times.served.median() / few.served, most.map(|most| most.served));
    if !times.first_byte.0.is_empty() {
        let most = most.filter(|_| is_recommended).map(|most| most.first_byte);
        judge("its first byte", times.first_byte.median() / few.first_byte, most);
    }
    Ok(())
}

/// Times new Services in `west`, and the first bytes of so many of them.
pub fn measure(stage: &mut Stage, first_bytes: usize) -> Result<Times> {
    let (samples, first_bytes) = (stage.scaled(SAMPLES), stage.scaled(first_bytes));
    let site = stage.west();
    site.fill([PRESENT, 0, 0])?;
    let envoys = Envoy::all(site.proxy()).iter().map(Envoy::address).collect::<Result<Vec<_>>>()?;
    machine::settle()?;
    let w = site.services.time_creates(samples.div_ceil(3), Site::bare_service)?.median();
    note("W", format!("{w:.1} ms"));

    let [mut shown, mut times, mut first_byte] = [(); 3].map(|()| Samples::default());
    let run = jiff::Timestamp::now().as_second();
    let (services, balancers) = (site.services.watch()?, site.balancers.watch()?);
    let bill = Bill::open(&[Cluster::Hub, Cluster::West])?;
    for number in 0..samples {
        let name = format!("timed-{run}-{number}");
        let began = Instant::now();
        site.services.create(&Site::service(&name))?;
        let (_, port) = balancers.until(|b| envoy::listener_port(b).filter(|_| b["spec"]["origin"]["name"] == name))?;
        let accepted = lab::on_host(envoy::NODE, || await_listeners(&envoys, port))?;
        let (addressed, address) =
            services.until(|s| status::address(s, Family::V4).ok().filter(|_| status::name(s) == name))?;
        let served = addressed.max(accepted);
        shown.add(addressed - began);
        times.add(served - began);
        if number < first_bytes {
            // A short timeout, since a SYN that kube-proxy has no rule for may get no answer.
            let probe = Probe::to(address, 80).timeout(PAUSE);
            first_byte.add(poll(PAUSE / 5, || probe.http("/"))? - began);
        }
        site.services.delete(&name)?;
        thread::sleep(PAUSE * 2);
    }
    note("created and deleted", format!("{samples} Services"));
    bill.present(samples)?;
    note("to its address", shown.summary());
    note("to its address and listeners", times.summary());
    if first_bytes > 0 {
        note("to its first byte", first_byte.summary());
    }
    Ok(Times { w, served: times, first_byte })
}

fn await_listeners(envoys: &[IpAddr], port: u16) -> Result<Instant> {
    for envoy in envoys {
        poll(POLL, || Probe::to(*envoy, port).connect())?;
    }
    Ok(Instant::now())
}

/// Returns when `attempt` first succeeded.
fn poll<T>(pause: Duration, attempt: impl Fn() -> Result<T>) -> Result<Instant> {
    let began = Instant::now();
    while let Err(error) = attempt() {
        ensure!(began.elapsed() < PATIENCE, "no answer: {error:#}");
        thread::sleep(pause);
    }
    Ok(Instant::now())
}
