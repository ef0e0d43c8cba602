//! One tenant at its worst on a shared Proxy with no limits set.

use std::io::Write;
use std::net::IpAddr;

use anyhow::{Result, ensure};
use fairlead_e2e::model::Pod;
use fairlead_e2e::{Cluster, Connection, Load, PATIENCE, Probe, ScratchTenant, eventually, model, status};
use serde_json::Value;

use super::shared_envoy::{SharedEnvoy, http_balancer};
use super::stage::{SYSTEM, Stage, answers, assert_says, probe};

/// More than an Envoy with 20,000 descriptors can hold, and few enough for this process, which has as many.
const FLOOD: usize = 10_500;

/// More than twice what a tenant's HTTP ports may hold there.
const HTTP_FLOOD: usize = 3_000;

/// Serves `0.test`, `1.test` and so on over HTTP, each from a backend of its own.
fn gateway(stage: &Stage, pod: &Pod, backends: usize) -> IpAddr {
    let name = stage.agent.put(http_balancer("gateway"));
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
    let envoy = SharedEnvoy::new("flood");
    let [greedy, neighbour] =
        ["greedy", "beside-flood"].map(|label| Stage::serving(ScratchTenant::new(label, envoy.proxy.users())));
    let [target, beside] =
        [(&greedy, &pod, &[80, 81, 82][..]), (&neighbour, &quiet, &[80])].map(|(stage, pod, ports)| {
            let listeners = ports.iter().map(|port| pod.tcp(*port)).chain([pod.udp(80)]);
            let address = stage.agent.address(&stage.agent.put(model::balancer("web", listeners)));
            eventually("it answers", PATIENCE, || probe(address, 80).tcp().and_then(|_| probe(address, 80).udp()));
            address
        });
    // Each of ten backends gets far fewer connections than the port takes.
    let (site, site_beside) = (gateway(&greedy, &pod, 10), gateway(&neighbour, &quiet, 1));
    envoy.await_capacity();
    let (first, beside) = (envoy.pod().unwrap(), probe(beside, 80).timeout(PATIENCE));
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
        let refused = envoy.figure("cluster_gate_upstream_cx_overflow", &tenant)?;
        ensure!(refused >= FLOOD as u64 / 2, "{refused}");
        Ok(())
    });
    eventually("as many flows are refused and counted", PATIENCE, || {
        for _ in 0..FLOOD / 5 {
            ports[0].udp_socket()?.send(b"?")?;
        }
        let refused = envoy.figure("cluster_upstream_cx_overflow", &tenant)?;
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
        let refused = envoy.figure("listener_downstream_cx_overflow", &tenant)?;
        let open = envoy.figure("http_downstream_rq_active", &tenant)?;
        let connected = envoy.figure("cluster_upstream_cx_active", "/site-0")?;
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
    let held = envoy.figure("cluster_gate_upstream_cx_active", &tenant).unwrap();
    let sessions = envoy.figure("udp_downstream_sess_active", &tenant).unwrap();
    println!("the tenant holds {held} connections and {sessions} sessions");
    assert!(held > 500 && sessions > 500, "{held} and {sessions}");

    let others = [beside, late].iter().cycle().take(200).map(Probe::hold).collect::<Result<Vec<_>>>().unwrap();
    others.iter().chain([&early]).for_each(Connection::assert_open);
    steady.finish().assert_no_failures();
    requests.finish().assert_clean();
    drop((idle, slow));
    answers(ports[1]);
    let now = envoy.pod().unwrap();
    assert_eq!(status::name(&now), status::name(&first));
    assert_eq!(now["status"]["containerStatuses"][0]["restartCount"], 0);

    Cluster::Hub.objects("Pod").within(SYSTEM).delete(status::name(&first)).unwrap();
    eventually("a new Envoy starts with all those listeners", PATIENCE, || {
        let new = envoy.pod()?;
        ensure!(status::name(&new) != status::name(&first), "it is the old one");
        status::condition(&new, "Ready", true)
    });
}
