//! The faults of the control plane that may cost no request. The tests run each once, and the soak picks among them.

use anyhow::{Context, ensure};
use fairlead_e2e::fault::Fault;
use fairlead_e2e::{Cluster, Controller, PATIENCE, eventually, fault, plan, status};
use serde_json::Value;

use crate::fleet;
use crate::frame::{Frame, at_once, outlast_timeouts};

/// A fault, and its name.
pub type Entry = (&'static str, fn(&Frame));

pub const KILLS: [Entry; 6] = [
    ("SIGKILL of the leading hub and agents", |frame| kill(frame, Controller::ALL, Replicas::Leader)),
    ("SIGKILL of the following hub", |frame| kill(frame, [Controller::HUB], Replicas::Followers)),
    ("SIGKILL of all hubs", |frame| kill(frame, [Controller::HUB], Replicas::All)),
    ("SIGTERM of the leading hub and agents", |frame| terminate(frame, Controller::ALL, Replicas::Leader)),
    ("SIGTERM of the following hub", |frame| terminate(frame, [Controller::HUB], Replicas::Followers)),
    ("SIGTERM of all hubs", |frame| terminate(frame, [Controller::HUB], Replicas::All)),
];

pub const FREEZES: [Entry; 3] = [
    ("SIGSTOP of the leading hub and agents", |frame| {
        let _frozen = freeze(Controller::ALL, Replicas::Leader);
        outlast_timeouts(|| frame.serve_new_services());
    }),
    ("SIGSTOP of the following hub", |frame| {
        let _frozen = freeze([Controller::HUB], Replicas::Followers);
        outlast_timeouts(|| frame.serve_new_services());
    }),
    ("SIGSTOP of all hubs", |_| {
        let _frozen = freeze([Controller::HUB], Replicas::All);
        outlast_timeouts(|| await_envoys(false));
    }),
];

pub const PARTITIONS: [Entry; 3] = [
    ("packets from agents and Envoys to the hub are dropped", |_| {
        let _dropped = isolate_hubs();
        await_tenants(false);
        await_envoys(false);
    }),
    ("the leaders' packets to their API servers are dropped", |frame| {
        let _dropped = at_once(Controller::ALL, |controller| cut_from_api(controller, Replicas::Leader));
        outlast_timeouts(|| frame.serve_new_services());
    }),
    ("no controller reaches its API server, which restarts without the history that they missed", |_| {
        let dropped = at_once(Controller::ALL, |controller| cut_from_api(controller, Replicas::All));
        eventually("the hubs are unready", PATIENCE, || {
            Controller::HUB.pods()?.iter().try_for_each(|pod| status::condition(pod, "Ready", false).map(drop))
        });
        let outages = at_once(Controller::ALL, |Controller { cluster, .. }| {
            let outage = fault::stop_apiserver(cluster);
            fault::compact(cluster);
            outage
        });
        drop(dropped);
        at_once(outages, drop);
    }),
];

#[derive(Clone, Copy)]
pub enum Replicas {
    Leader,
    Followers,
    All,
}

impl Replicas {
    fn of(self, controller: Controller) -> Vec<Value> {
        let pods = controller.replicas();
        assert!(pods.len() > 1, "{controller:?} has no second replica");
        match self {
            Self::Leader => pods[..1].to_vec(),
            Self::Followers => pods[1..].to_vec(),
            Self::All => pods,
        }
    }
}

pub fn kill<const N: usize>(frame: &Frame, controllers: [Controller; N], which: Replicas) {
    at_once(controllers, |controller| {
        let pods = which.of(controller);
        pods.iter().for_each(|pod| controller.signal(pod, "KILL"));
        pods.iter().for_each(|pod| controller.replace(pod));
    });
    frame.serve_new_services();
}

fn terminate<const N: usize>(frame: &Frame, controllers: [Controller; N], which: Replicas) {
    at_once(controllers, |controller| {
        let pods = which.of(controller);
        pods.iter().for_each(|pod| controller.signal(pod, "TERM"));
        for pod in &pods {
            // Nothing follows this signal with SIGKILL, so a process that hangs on its streams never ends.
            let id = &pod["status"]["containerStatuses"][0]["containerID"];
            let end = eventually("the process exits", PATIENCE, || {
                let now = controller.objects("Pod").get(status::name(pod))?;
                let ends = ["state", "lastState"].map(|at| &now["status"]["containerStatuses"][0][at]["terminated"]);
                ends.into_iter().find(|end| end["containerID"] == *id).cloned().context("it still runs")
            });
            assert_eq!(end["exitCode"], 0, "{end}");
            controller.replace(pod);
        }
    });
    frame.serve_new_services();
}

fn freeze<const N: usize>(controllers: [Controller; N], which: Replicas) -> [Vec<Fault>; N] {
    at_once(controllers, |controller| {
        let freeze = |pod| fault::freeze(controller.cluster, Controller::NAMESPACE, status::name(pod));
        which.of(controller).iter().map(freeze).collect()
    })
}

fn cut_from_api(controller: Controller, which: Replicas) -> Vec<Fault> {
    let pods = which.of(controller);
    let addresses: Vec<_> = pods.iter().filter_map(|pod| pod["status"]["podIP"].as_str()).collect();
    let matching = format!("ip saddr {{ {} }} tcp dport 443", addresses.join(", "));
    controller.cluster.nodes().into_iter().map(|node| fault::drop_packets(node, &matching)).collect()
}

/// Drops what agents and Envoys send to any hub.
pub fn isolate_hubs() -> Vec<Fault> {
    let matching = format!("tcp dport {{ {}, 8444 }}", plan::words("agent-port")[0]);
    Cluster::Hub.nodes().into_iter().map(|node| fault::drop_packets(node, &matching)).collect()
}

/// Waits until the hub says of both agents that they are connected, or that they are not.
pub fn await_tenants(connected: bool) {
    for tenant in Cluster::TENANTS {
        eventually(&format!("{tenant} is connected: {connected}"), PATIENCE, || {
            Cluster::Hub.objects("Tenant").condition(tenant.name(), "Connected", connected)
        });
    }
}

/// Waits until every Envoy says the same of itself.
pub fn await_envoys(connected: bool) {
    for envoy in fleet::envoys() {
        eventually(&format!("{} is connected: {connected}", envoy.name()), PATIENCE, || {
            ensure!(envoy.is_connected()? == connected, "it says otherwise");
            Ok(())
        });
    }
}
