//! One tenant at its worst on a shared Proxy with no limits set.

use std::{io::Write, net::IpAddr};

use anyhow::{Context, Result, ensure};
use fairlead_e2e::{
    Cluster, Connection, Load, PATIENCE, Probe, ScratchTenant, eventually, lab,
    model::{self, Pod},
    status,
};
use fairlead_proto::{Listener, Server};
use serde_json::{Value, json};

use super::stage::{SYSTEM, SharedProxy, Stage, answers, assert_says, envoys, one_envoy, probe};

/// More than an Envoy with 20,000 descriptors can hold, and few enough for this process, which has as many.
const FLOOD: usize = 10_500;

/// More than twice what a tenant's HTTP ports may hold there.
const HTTP_FLOOD: usize = 3_000;

fn envoy(proxy: &SharedProxy) -> Result<Value> {
    let running = envoys(SYSTEM, proxy.name())?.into_iter().find(|pod| pod["metadata"]["deletionTimestamp"].is_null());
    running.context("it has no pod")
}

/// The sum of an Envoy's samples of `metric` whose labels contain `labels`.
fn figure(envoy: &Value, metric: &str, labels: &str) -> Result<u64> {
    let address = envoy["status"]["podIP"].as_str().context("it has no address")?.parse()?;
    let stats = Probe::to(address, 8002).timeout(PATIENCE);
    let text = lab::on_host("hub-1", || stats.request("GET", "/stats/prometheus", &[]))?.body;
    let samples = text.lines().filter(|line| line.starts_with(&format!("envoy_{metric}{{")) && line.contains(labels));
    Ok(samples.filter_map(|line| line.rsplit(' ').next()?.parse::<u64>().ok()).sum())
}

/// Serves `0.test`, `1.test` and so on over HTTP, each from a backend of its own.
fn gateway(stage: &Stage, pod: &Pod, backends: usize) -> IpAddr {
    let listener = Listener { backends: Vec::new(), servers: vec![Server::default()], ..model::tcp(80, 0) };
    let name = stage.agent.put(model::balancer("gateway", [listener]));
    let hosts: Vec<_> = (0..backends).map(|number| format!("{number}.test")).collect();
    for (number, host) in hosts.iter().enumerate() {
        stage.agent.put(model::route(&format!("site-{number}"), &name, 80, &[host], pod.http(80)));
    }
    let address = stage.agent.address(&name);
    for host in &hosts {
        eventually("the route answers", PATIENCE, || probe(address, 80).web(host).echo("/"));
    }
    address
}

#[test]
fn too_many_listeners_connections_and_flows_crash_no_envoy_and_cost_a_neighbour_nothing() {
    // The neighbour has a pod of its own, since the flood also fills the socket of the pod that it reaches.
    let [pod, quiet] = ["flood", "beside-flood"].map(Pod::start);
    // With this many workers, a few hundred ports take as many descriptors as thousands do with two.
    let mut spec = one_envoy();
    spec["workers"] = json!(16);
    let proxy = SharedProxy::new("flood", spec);
    let [greedy, neighbour] =
        ["greedy", "beside-flood"].map(|label| Stage::serving(ScratchTenant::new(label, proxy.users())));
    let [target, beside] =
        [(&greedy, &pod, &[80, 81, 82][..]), (&neighbour, &quiet, &[80])].map(|(stage, pod, ports)| {
            let listeners = ports.iter().map(|port| pod.tcp(*port)).chain([pod.udp(80)]);
            let address = stage.agent.address(&stage.agent.put(model::balancer("web", listeners)));
            eventually("it answers", PATIENCE, || probe(address, 80).tcp().and_then(|_| probe(address, 80).udp()));
            address
        });
    // Each of ten backends gets far fewer connections than the port takes.
    let (site, site_beside) = (gateway(&greedy, &pod, 10), gateway(&neighbour, &quiet, 1));
    let descriptors = eventually("the Proxy knows its capacity", PATIENCE, || {
        proxy.get()?["status"]["capacity"]["descriptors"].as_u64().context("it does not")
    });
    assert!(descriptors <= 20_000, "the flood is sized for the lab's limit on open files, not for {descriptors}");
    let (first, beside) = (envoy(&proxy).unwrap(), probe(beside, 80).timeout(PATIENCE));
    let steady = Load::start(move || beside.tcp().and_then(|_| beside.udp()));
    let requests = probe(site_beside, 80).timeout(PATIENCE).web("0.test").load("/");

    // Together these would take more descriptors than Envoy has.
    let wide = |number| model::balancer(&format!("wide-{number}"), (1..=64).map(|port| pod.tcp(port)));
    let names: Vec<_> = (0..11).map(|number| greedy.agent.put(wide(number))).collect();
    let refusals = eventually("each is served or refused", PATIENCE, || {
        let refusal = |name: &String| match greedy.agent.condition(name, "Ready", false) {
            Ok(found) if found.reason == "OverShare" => Ok(Some(found.message)),
            _ => greedy.agent.condition(name, "Ready", true).map(|_| None),
        };
        Ok(names.iter().map(refusal).collect::<Result<Vec<_>>>()?.into_iter().flatten().collect::<Vec<_>>())
    });
    assert!((1..names.len()).contains(&refusals.len()), "{refusals:?}");
    assert_says(&refusals[0], "file descriptors");
    let late = probe(neighbour.serve("late", &quiet).1, 80).timeout(PATIENCE);

    let early = probe(target, 80).timeout(PATIENCE).hold().unwrap();
    let ports = [80, 81, 82].map(|port| probe(target, port).timeout(PATIENCE));
    let idle: Vec<_> = ports.iter().cycle().take(FLOOD).filter_map(|port| port.connect().ok()).collect();
    let tenant = format!("tenant=\"{}\"", greedy.tenant.name());
    eventually("at least half of the connections are refused and counted", PATIENCE, || {
        let refused = figure(&first, "cluster_gate_upstream_cx_overflow", &tenant)?;
        ensure!(refused >= FLOOD as u64 / 2, "{refused}");
        Ok(())
    });
    eventually("as many flows are refused and counted", PATIENCE, || {
        for _ in 0..FLOOD / 5 {
            ports[0].udp_socket()?.send(b"?")?;
        }
        let refused = figure(&first, "cluster_upstream_cx_overflow", &tenant)?;
        ensure!(refused >= FLOOD as u64, "{refused}");
        Ok(())
    });
    let slow_request = |_| {
        let mut connection = probe(site, 80).timeout(PATIENCE).connect().ok()?;
        connection.write_all(b"GET / HTTP/1.1\r\nhost: 0.test\r\nx-echo-hold: release\r\n\r\n").ok()?;
        Some(connection)
    };
    let slow: Vec<_> = (0..HTTP_FLOOD).filter_map(slow_request).collect();
    eventually("half of the clients are refused, and half of the others wait for their backend", PATIENCE, || {
        let refused = figure(&first, "listener_downstream_cx_overflow", &tenant)?;
        let open = figure(&first, "http_downstream_rq_active", &tenant)?;
        let connected = figure(&first, "cluster_upstream_cx_active", "/site-0")?;
        ensure!(refused >= HTTP_FLOOD as u64 / 2, "{refused} are refused");
        ensure!(connected > 20 && open >= 2 * connected, "{open} requests have {connected} connections");
        Ok(())
    });
    eventually("the status names the backend", PATIENCE, || {
        let run = Cluster::Hub.fairlead(&["status", "--tenant", greedy.tenant.name(), "-ojson"]);
        let names_it = |problem: &Value| problem["name"] == "site-0" && problem["reason"] == "LimitReached";
        ensure!(run.code == 1 && status::items(&run.json()?["problems"]).any(names_it), "{run}");
        Ok(())
    });
    let held = figure(&first, "cluster_gate_upstream_cx_active", &tenant).unwrap();
    let sessions = figure(&first, "udp_downstream_sess_active", &tenant).unwrap();
    println!("the tenant holds {held} connections and {sessions} sessions");
    assert!(held > 500 && sessions > 500, "{held} and {sessions}");

    let others = [beside, late].iter().cycle().take(200).map(Probe::hold).collect::<Result<Vec<_>>>().unwrap();
    others.iter().chain([&early]).for_each(Connection::assert_open);
    steady.finish().assert_no_failures();
    requests.finish().assert_clean();
    drop((idle, slow));
    answers(ports[1]);
    let now = envoy(&proxy).unwrap();
    assert_eq!(status::name(&now), status::name(&first));
    assert_eq!(now["status"]["containerStatuses"][0]["restartCount"], 0);

    Cluster::Hub.objects("Pod").within(SYSTEM).delete(status::name(&first)).unwrap();
    eventually("a new Envoy starts with all those listeners", PATIENCE, || {
        let new = envoy(&proxy)?;
        ensure!(status::name(&new) != status::name(&first), "it is the old one");
        status::condition(&new, "Ready", true)
    });
}
