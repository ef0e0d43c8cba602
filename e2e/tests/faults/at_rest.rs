//! What holds when nothing changes, also across the death of all controllers.

use std::collections::BTreeSet;
use std::time::Duration;
use std::{fs, thread};

use anyhow::ensure;
use fairlead_e2e::{Cluster, Connection, Controller, PATIENCE, eventually, status};

use crate::catalogue::{Replicas, kill};
use crate::fleet::{Envoy, Fleet, PROBE_PORT};
use crate::frame::{Frame, at_once};
use crate::shared_route::SharedRoute;

/// Longer than a watch lasts, and than Envoy's default of 15 s for a response.
const REST: Duration = Duration::from_secs(22);
/// More than Envoy's default limit of 1,024.
const CONNECTIONS: usize = 1_100;
/// What Kubernetes writes by itself, and the Leases.
const ALWAYS_WRITTEN: [&str; 3] = ["leases", "nodes", "serviceaccounts"];

#[test]
fn at_rest_only_leases_are_written_and_killed_controllers_cost_no_connection_and_rewrite_nothing() {
    let frame = Frame::begin("at-rest");
    // All through one node, and so through one Envoy.
    let idle = at_once(frame.sites.each_ref(), |site| {
        let probe = site.probes()[0];
        (0..CONNECTIONS).map(|_| probe.hold().unwrap()).collect::<Vec<_>>()
    });
    for tenant in Cluster::TENANTS {
        Fleet::of(tenant).envoys().unwrap().iter().for_each(|envoy| assert_no_admin_interface(envoy, tenant));
    }

    let route = SharedRoute::new("routed");
    await_rest();
    Controller::ALL.into_iter().for_each(assert_nothing_waits);
    route.assert_untouched_by(|| {
        frame.step("SIGKILL of all hubs and agents", |frame| kill(frame, Controller::ALL, Replicas::All));
    });
    idle.iter().flatten().for_each(Connection::assert_open);
}

/// Waits for a stretch of time in which only Leases are written, and no hub or agent logs a line.
fn await_rest() {
    for Controller { cluster, .. } in Controller::ALL {
        eventually("what earlier tests left is gone", PATIENCE, || {
            for object in [cluster.objects("Namespace").list()?, cluster.objects("Pod").list()?].concat() {
                ensure!(object["metadata"]["deletionTimestamp"].is_null(), "{} is not", status::name(&object));
            }
            Ok(())
        });
    }
    eventually("the clusters come to rest", PATIENCE, || {
        let before = &writes() | &log_lines()?;
        // An attempt that meets the last writes of the setup fails early.
        for stretch in [REST / 8, REST / 8, REST * 3 / 4] {
            thread::sleep(stretch);
            let grown = &(&writes() | &log_lines()?) - &before;
            ensure!(grown.is_empty(), "these have grown: {grown:#?}");
        }
        Ok(())
    });
}

/// The API servers' counts of write requests. Unlike versions, they show a write that changes nothing.
fn writes() -> BTreeSet<String> {
    let of = |Controller { cluster, .. }| {
        let metrics = cluster.kubectl(&["get", "--raw", "/metrics"]).unwrap();
        let has =
            |line: &str, label, values: &[&str]| values.iter().any(|v| line.contains(&format!(",{label}=\"{v}\"")));
        let requests = metrics.lines().filter(|line| line.starts_with("apiserver_request_total{"));
        let writes = requests.filter(|line| has(line, "verb", &["POST", "PUT", "PATCH", "APPLY", "DELETE"]));
        let counted = writes.filter(|line| !has(line, "resource", &ALWAYS_WRITTEN));
        let counts: Vec<_> = counted.map(|line| format!("{cluster}: {line}")).collect();
        assert!(!counts.is_empty(), "{cluster} counts no writes");
        counts
    };
    at_once(Controller::ALL, of).into_iter().flatten().collect()
}

fn log_lines() -> anyhow::Result<BTreeSet<String>> {
    let mut lines = BTreeSet::new();
    for controller in Controller::ALL {
        for pod in controller.pods()? {
            let log = controller.cluster.logs(Controller::NAMESPACE, status::name(&pod))?;
            lines.extend(log.lines().map(|line| format!("{}: {line}", status::name(&pod))));
        }
    }
    Ok(lines)
}

/// A figure that the earlier tests had left above zero would raise a false alert.
fn assert_nothing_waits(controller: Controller) {
    const FIGURES: [&str; 5] = ["_lag_seconds", "_unsynced_", "_queue_depth", "_failing_watches", "_rejections"];
    for pod in controller.replicas() {
        eventually(&format!("nothing waits in {}", status::name(&pod)), PATIENCE, || {
            let scraped = fairlead_e2e::monitoring::scrape(controller, &pod)?;
            let samples = scraped.lines().filter(|line| !line.starts_with('#'));
            let figures: Vec<_> = samples.filter(|line| FIGURES.iter().any(|name| line.contains(name))).collect();
            ensure!(!figures.is_empty() && figures.iter().all(|line| line.ends_with(" 0.0")), "{figures:#?}");
            Ok(())
        });
    }
}

fn assert_no_admin_interface(envoy: &Envoy, tenant: Cluster) {
    for (method, path) in [("GET", "/"), ("GET", "/config_dump"), ("GET", "/certs"), ("POST", "/ready")] {
        assert_eq!(envoy.request(method, path).unwrap().status, 404, "{method} {path}");
    }

    let balancers = Cluster::Hub.objects("LoadBalancer").within(&format!("tenant-{tenant}")).list().unwrap();
    let ports = balancers.iter().flat_map(|balancer| status::items(&balancer["status"]["ports"]));
    let expected: BTreeSet<u64> =
        ports.filter_map(|port| port["listenerPort"].as_u64()).chain([PROBE_PORT.into()]).collect();
    let proc = envoy.proc().unwrap();
    eventually("Envoy listens on its listener ports and its probe port alone", PATIENCE, || {
        let sockets = fs::read_to_string(proc.join("net/tcp"))? + &fs::read_to_string(proc.join("net/tcp6"))?;
        let listening: BTreeSet<u64> = sockets.lines().filter_map(listening_port).collect();
        ensure!(listening == expected, "it listens on {listening:?}, not on {expected:?}");
        Ok(())
    });
}

/// Reads a line of `/proc/net/tcp`.
fn listening_port(line: &str) -> Option<u64> {
    let [_, local, _, "0A", ..] = line.split_whitespace().collect::<Vec<_>>()[..] else { return None };
    u64::from_str_radix(local.split_once(':')?.1, 16).ok()
}
