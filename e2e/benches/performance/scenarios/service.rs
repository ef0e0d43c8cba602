//! How long one new Service takes, among few load balancers and among many.
//!
//! The clock starts before the create. It stops when the Service shows an address and both Envoys accept a connection
//! on its listener port. The rest of the time to the first answer at that address is kube-proxy's, in both clusters.

use std::net::IpAddr;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use fairlead_e2e::{Cluster, Controller, Family, PATIENCE, Probe, lab, status};

use crate::report::{Report, note};
use crate::rig::bill::Bill;
use crate::rig::envoy::Envoy;
use crate::rig::machine::{Process, highest};
use crate::rig::rest::PAUSE;
use crate::rig::samples::Samples;
use crate::rig::{envoy, machine};
use crate::site::Site;
use crate::stage::{FULL, Stage};

const PRESENT: usize = 10;
const SAMPLES: usize = 100;
/// Each of these waits for kube-proxy, so there are fewer.
const FIRST_BYTES: usize = 7;
const POLL: Duration = Duration::from_millis(1);

pub fn among_ten(stage: &mut Stage, report: &Report) -> Result<()> {
    stage.require_no_fleet()?;
    let (w, times) = measure(stage, FIRST_BYTES)?;
    stage.among_ten = Some(times.median());
    report.at_most("a new Service, median", times.median() / w, 8.0, " W");
    report.at_most("a new Service, p99", times.percentile(99) / w, 25.0, " W");
    Ok(())
}

pub fn among_1000(stage: &mut Stage, report: &Report) -> Result<()> {
    among(1_000, stage, report)
}

pub fn among_5000(stage: &mut Stage, report: &Report) -> Result<()> {
    among(FULL, stage, report)
}

pub fn among_10000(stage: &mut Stage, report: &Report) -> Result<()> {
    among(10_000, stage, report)
}

fn among(size: usize, stage: &mut Stage, report: &Report) -> Result<()> {
    if stage.among_ten.is_none() {
        among_ten(stage, report)?;
    }
    let present = stage.fleet(size)?.size();
    let (hub, envoy) = (highest(Controller::HUB, Process::memory)?, Envoy::all(stage.west().proxy())[0].memory()?);
    note(&format!("with {present}"), format!("hub {hub:.0} MiB, an Envoy of the first Proxy {envoy:.0} MiB"));
    // Beyond the full size, kube-proxy can take minutes for each.
    let (_, times) = measure(stage, if size > FULL { 0 } else { FIRST_BYTES })?;
    let what = format!("a new Service among {present}, against among {PRESENT}");
    let ratio = times.median() / stage.among_ten.unwrap_or(f64::NAN);
    match size {
        FULL => report.at_most(&what, ratio, 1.5, "×"),
        _ => note(&what, format!("{ratio:.2}×")),
    }
    Ok(())
}

/// Returns W and the Services' times.
fn measure(stage: &mut Stage, first_bytes: usize) -> Result<(f64, Samples)> {
    let (samples, first_bytes) = (stage.scaled(SAMPLES), stage.scaled(first_bytes));
    let site = stage.west();
    site.fill([PRESENT, 0, 0])?;
    let envoys = Envoy::all(site.proxy()).iter().map(Envoy::address).collect::<Result<Vec<_>>>()?;
    machine::settle()?;
    let w = site.services.time_creates(samples.div_ceil(3), Site::bare_service)?.median();
    note("W", format!("{w:.1} ms"));

    let [mut shown, mut times, mut rest] = [(); 3].map(|()| Samples::default());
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
            rest.add(poll(PAUSE / 5, || probe.http("/"))? - served);
        }
        site.services.delete(&name)?;
        thread::sleep(PAUSE * 2);
    }
    note("created and deleted", format!("{samples} Services"));
    bill.present(samples)?;
    note("to its address", shown.summary());
    note("to its address and listeners", times.summary());
    if first_bytes > 0 {
        note("then to the first byte, which is kube-proxy's share", rest.summary());
    }
    Ok((w, times))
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
