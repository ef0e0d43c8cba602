//! How soon a pod that turns ready, and a new route to a new backend, get their first request.

use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use fairlead_e2e::{Cluster, Echo, HttpConnection, PATIENCE, Probe, Response, Service, eventually, lab, port, status};
use serde_json::{Value, json};

use crate::report::{Report, note};
use crate::rig::rest::Collection;
use crate::rig::samples::Samples;
use crate::rig::{envoy, machine};
use crate::site::{BACKEND, Site};
use crate::stage::Stage;

const POLL: Duration = Duration::from_millis(2);
const SAMPLES: usize = 30;
const GATE: &str = "bench.test/open";

pub fn run(stage: &mut Stage, report: &Report) -> Result<()> {
    let samples = stage.scaled(SAMPLES);
    let site = stage.edge();
    let probe = Probe::to(site.gateway(), 80).via(envoy::NODE);
    eventually("the Gateway answers", PATIENCE, || probe.web("absent.test").expect("/", 404));
    machine::settle()?;
    let w = site.routes.time_creates(samples, |name| Site::route(name, "absent"))?.median();
    note("W", format!("{w:.1} ms"));
    for (what, times) in [
        ("a pod that turns ready", ready_pods(site, probe, samples)?),
        ("a new route with a new backend", new_backends(site, probe, samples)?),
    ] {
        note(what, times.summary());
        report.at_most(what, times.median() / w, 8.0, " W");
    }
    site.routes.clear()
}

/// From when a watch shows the second of two pods as ready until that pod answers.
fn ready_pods(site: &Site, probe: Probe, samples: usize) -> Result<Samples> {
    let (namespace, mut deployment) = (&site.namespace, Value::from(Echo::new("gated").replicas(2)));
    deployment["spec"]["template"]["spec"]["readinessGates"] = json!([{ "conditionType": GATE }]);
    namespace.apply(deployment);
    namespace.apply(Service::cluster_ip("gated").tcp(80, port::HTTP));
    site.routes.create(&route("gated"))?;
    let [steady, timed] = eventually("both pods' containers are ready", PATIENCE, || {
        let pods = namespace.objects("Pod").labelled("app=gated")?;
        pods.iter().try_for_each(|pod| status::condition(pod, "ContainersReady", true).map(drop))?;
        let names = Vec::from_iter(pods.iter().map(|pod| status::name(pod).to_owned()));
        <[String; 2]>::try_from(names).ok().context("there are not two")
    });
    let set_gate = |pod: &str, to: &str| {
        let patch = json!({ "status": { "conditions": [{ "type": GATE, "status": to }] } }).to_string();
        lab::run(&[
            "kubectl",
            "edge",
            "-n",
            namespace.name(),
            "patch",
            "pod",
            pod,
            "--subresource=status",
            "-p",
            &patch,
        ])
    };
    set_gate(&steady, "True")?;
    let (web, pods) =
        (probe.web("gated.test"), Collection::new(Cluster::Edge, "api/v1", "pods").within(namespace.name()));
    let mut times = Samples::default();
    for _ in 0..samples {
        set_gate(&timed, "False")?;
        eventually("only the first pod answers", PATIENCE, || {
            status::condition(&namespace.objects("Pod").get(&timed)?, "Ready", false)?;
            (0..20).try_for_each(|_| (web.echo("/")?["pod"] == steady).then_some(()).context("the other does too"))
        });
        machine::settle()?;
        let (watch, mut connection) = (pods.watch()?, web.connect()?);
        thread::scope(|scope| {
            let opening = scope.spawn(|| set_gate(&timed, "True"));
            let is_ready = |pod: &Value| status::name(pod) == timed && status::condition(pod, "Ready", true).is_ok();
            let (ready, ()) = watch.until(|pod| is_ready(pod).then_some(()))?;
            poll(&mut connection, |answer| answer.body.contains(&timed))?;
            times.add(ready.elapsed());
            opening.join().expect("kubectl is started").map(drop)
        })?;
    }
    namespace.objects("Deployment").delete("gated")?;
    Ok(times)
}

/// From the create of a route until its first 200. Its Service has a ready pod, and nothing has used it before.
fn new_backends(site: &Site, probe: Probe, samples: usize) -> Result<Samples> {
    let names = Vec::from_iter((0..samples).map(|number| format!("fresh-{number}")));
    for name in &names {
        site.namespace.apply(Service::cluster_ip(name).selecting(BACKEND).tcp(80, port::HTTP));
    }
    machine::settle()?;
    let mut times = Samples::default();
    for name in &names {
        let (mut connection, route) = (probe.web(&format!("{name}.test")).connect()?, route(name));
        let began = Instant::now();
        site.routes.create(&route)?;
        poll(&mut connection, |answer| answer.status == 200)?;
        times.add(began.elapsed());
    }
    Ok(times)
}

/// A route to the Service of its own name.
fn route(name: &str) -> Value {
    let mut route = Site::route(name, "edge");
    route["spec"]["rules"][0]["backendRefs"][0]["name"] = json!(name);
    route
}

fn poll(connection: &mut HttpConnection, is_awaited: impl Fn(&Response) -> bool) -> Result<()> {
    let began = Instant::now();
    while !is_awaited(&connection.send("/")?) {
        ensure!(began.elapsed() < PATIENCE, "the awaited answer did not come");
        thread::sleep(POLL);
    }
    Ok(())
}
