//! Adds routes to one Gateway one by one, each with its own hostname, and times each until its first 200.

use std::ops::Range;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use fairlead_e2e::{Cluster, PATIENCE, Probe, eventually};
use serde_json::{Value, json};

use crate::report::{Report, note};
use crate::rig;
use crate::rig::bill::Bill;
use crate::rig::samples::Samples;
use crate::rig::{LONG, envoy, machine};
use crate::site::Site;
use crate::stage::Stage;

const POLL: Duration = Duration::from_millis(2);
const ROUTES: usize = 3_000;
/// The routes at each end whose median counts.
const WINDOW: usize = 100;

/// A Gateway, and the routes that are added to it.
struct Series<'a> {
    site: &'a Site,
    probe: Probe,
    route: fn(&str) -> Value,
    w: f64,
    /// The answers other than 404 and then 200.
    wrong: Vec<String>,
}

/// All routes have one backend, so their hostnames share a virtual host in Envoy.
pub fn alike(stage: &mut Stage, report: &Report) -> Result<()> {
    let (count, window) = (stage.scaled(ROUTES), stage.scaled(WINDOW));
    let mut series = Series::begin(stage, |name| Site::route(name, "edge"))?;
    report.at_most("a new route among the first", series.measure(0..window)?, 5.0, " W");
    series.add(window..count - window)?;
    report.at_most("a new route among the last", series.measure(count - window..count)?, 10.0, " W");
    series.end(report)
}

/// No two routes are the same, which is the most work for Envoy. Only the last are added one by one.
pub fn distinct(stage: &mut Stage, report: &Report) -> Result<()> {
    let (count, window) = (stage.scaled(ROUTES), stage.scaled(WINDOW));
    let mut series = Series::begin(stage, |name| {
        let mut route = Site::route(name, "edge");
        route["spec"]["rules"][0]["matches"] = json!([{ "path": { "value": format!("/{name}") } }]);
        route
    })?;
    let (site, route) = (series.site, series.route);
    let (watch, names) = (site.routes.watch()?, Vec::from_iter((0..count - window).map(name)));
    rig::at_once(&names, |name| site.routes.create(&route(name)))?;
    watch.until_each(&names, Site::is_accepted)?;
    eventually("the first route answers", LONG, || series.probe.web(&host(0)).expect(&path(0), 200));
    machine::settle()?;
    report.at_most("a new route among the last, if all differ", series.measure(count - window..count)?, 10.0, " W");
    series.end(report)
}

impl<'a> Series<'a> {
    fn begin(stage: &'a mut Stage, route: fn(&str) -> Value) -> Result<Self> {
        let samples = stage.scaled(WINDOW).div_ceil(3);
        stage.vacate_east()?;
        let site = stage.west();
        let probe = Probe::to(site.gateway(), 80).via(envoy::NODE);
        eventually("the Gateway is empty", LONG, || probe.web(&host(0)).expect(&path(0), 404));
        machine::settle()?;
        let w = site.routes.time_creates(samples, |name| Site::route(name, "absent"))?.median();
        note("W", format!("{w:.1} ms"));
        Ok(Self { site, probe, route, w, wrong: Vec::new() })
    }

    /// Adds routes, and returns their median time in W.
    fn measure(&mut self, numbers: Range<usize>) -> Result<f64> {
        let bill = Bill::open(&[Cluster::Hub, Cluster::West])?;
        let times = self.add(numbers.clone())?;
        note(&format!("routes {} to {}", numbers.start + 1, numbers.end), times.summary());
        bill.present(numbers.len())?;
        Ok(times.median() / self.w)
    }

    fn add(&mut self, numbers: Range<usize>) -> Result<Samples> {
        let mut first_route = self.probe.web(&host(0)).connect()?;
        let mut times = Samples::default();
        for number in numbers {
            let (name, path) = (name(number), path(number));
            let mut connection = self.probe.web(&host(number)).connect()?;
            let (route, began) = ((self.route)(&name), Instant::now());
            self.site.routes.create(&route)?;
            loop {
                match connection.send(&path)?.status {
                    200 => break,
                    404 => {}
                    other => self.wrong.push(format!("{other} for {name}")),
                }
                ensure!(began.elapsed() < PATIENCE, "{name} is not served");
                thread::sleep(POLL);
            }
            times.add(began.elapsed());
            let status = first_route.send(&self::path(0))?.status;
            self.wrong.extend((status != 200).then(|| format!("{status} for the first route, after {name}")));
        }
        Ok(times)
    }

    fn end(self, report: &Report) -> Result<()> {
        report.none("answers other than 404 and then 200", &self.wrong);
        self.site.routes.clear()
    }
}

fn name(number: usize) -> String {
    format!("timed-{number}")
}

fn host(number: usize) -> String {
    format!("{}.test", name(number))
}

fn path(number: usize) -> String {
    format!("/{}", name(number))
}
