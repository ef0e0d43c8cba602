//! How soon another replica acts after the leader has crashed, or has stopped cleanly, and how soon a silent link is
//! noticed.
//!
//! The clock starts before the signal is sent. After it comes a change that only a leader acts on, and the clock stops
//! when the result is in the management cluster.

use std::time::{Duration, Instant};
use std::{process, thread};

use anyhow::{Context, Result};
use fairlead_e2e::{
    Cluster, Controller, Family, Namespace, PATIENCE, Service, Undo, eventually, fault, lab, monitoring, plan, port,
    status,
};
use serde_json::json;

use crate::report::Report;
use crate::stage::Stage;

const ROUNDS: usize = 3;
const POLL: Duration = Duration::from_millis(20);
/// In seconds.
const TARGETS: [(&str, &str, f64); 2] = [("crash", "KILL", 15.0), ("clean stop", "TERM", 2.0)];
const SILENCE: f64 = 15.0;

pub fn run(stage: &mut Stage, report: &Report) -> Result<()> {
    stage.require_no_fleet()?;
    stage.vacate_east()?;
    let namespace = Namespace::new(Cluster::West, "takeover");
    for controller in [Controller::HUB, Controller::agent(Cluster::West)] {
        for (event, signal, target) in TARGETS {
            let times: Vec<_> = (0..ROUNDS).map(|_| takeover(controller, signal, &namespace)).collect();
            let slowest = times.iter().max().map_or(f64::NAN, Duration::as_secs_f64);
            report.at_most(
                &format!("{} after a {event}, slowest of {times:.2?}", controller.name),
                slowest,
                target,
                " s",
            );
        }
    }
    let [hub, agent] = silence().map(|took| took.as_secs_f64());
    report.at_most("the hub notices a link that drops packets", hub, SILENCE, " s");
    report.at_most("the agent does", agent, SILENCE, " s");
    Ok(())
}

/// How long the hub and west's agent take to say that the link between them is down.
fn silence() -> [Duration; 2] {
    let (agent, tenants) = (Controller::agent(Cluster::West), Cluster::Hub.objects("Tenant"));
    let leader = agent.replicas().remove(0);
    let shows = |connected: f64| {
        let shown = monitoring::figure(agent, &leader, "fairlead_agent_connected")?;
        (shown == connected).then_some(()).context("it does not")
    };
    poll(|| tenants.condition("west", "Connected", true).and(shows(1.0)));

    let began = Instant::now();
    let cut = fault::drop_packets("west-1", &format!("tcp dport {}", plan::words("agent-port")[0]));
    let noticed = thread::scope(|scope| {
        let hub = scope.spawn(|| poll(|| tenants.condition("west", "Connected", false)));
        let agent = poll(|| shows(0.0));
        [hub.join().expect("the hub notices"), agent]
    });
    drop(cut);
    poll(|| tenants.condition("west", "Connected", true));
    noticed.map(|at| at - began)
}

fn takeover(controller: Controller, signal: &str, namespace: &Namespace) -> Duration {
    let leader = controller.replicas().remove(0);
    // One full change first, so that the last round has no part in this one.
    act(controller, namespace);
    let pod = format!("{}/{}", Controller::NAMESPACE, status::name(&leader));
    let pid = lab::run(&["pid", controller.cluster.name(), &pod]).expect("the leader runs");
    let holder = controller.holder().expect("it holds the Lease");

    let began = Instant::now();
    // `e2e/lab signal` would spend part of the target on finding the process.
    lab::exec("client", &["kill", "-s", signal, pid.trim()]).expect("the leader gets the signal");
    poll(|| controller.holder().ok().filter(|now| *now != holder).context("the Lease has not changed hands"));
    let took = act(controller, namespace) - began;

    controller.replace(&leader);
    took
}

/// Makes a change, and returns when the controller's leader had acted on it.
fn act(controller: Controller, namespace: &Namespace) -> Instant {
    let name = format!("takeover-{}-{}", process::id(), jiff::Timestamp::now().as_millisecond());
    if controller == Controller::HUB {
        let pools = Cluster::Hub.objects("AddressPool");
        let cidr = plan::routed_block(250, Family::V4).to_string();
        let _removed = Undo::by(|| pools.delete(&name).expect("the pool is deleted"));
        let pool = json!({
            "apiVersion": "fairlead.dev/v1alpha1",
            "kind": "AddressPool",
            "metadata": { "name": name },
            "spec": { "cidrs": [cidr] },
        });
        Cluster::Hub.apply(pool).expect("the pool is created");
        poll(|| pools.get(&name)?["status"].as_object().map(drop).context("the pool has no status"))
    } else {
        namespace.apply(Service::load_balancer(&name).tcp(80, port::IDENTITY));
        let (stored, origin) = (Cluster::Hub.objects("LoadBalancer"), format!("fairlead.dev/origin-name={name}"));
        poll(|| stored.labelled(&origin)?.pop().context("the hub has no LoadBalancer"))
    }
}

/// Returns when `check` first succeeded. It asks more often than `eventually` does.
fn poll<T>(check: impl Fn() -> Result<T>) -> Instant {
    let began = Instant::now();
    while check().is_err() {
        if began.elapsed() > PATIENCE {
            eventually("a leader acts", Duration::ZERO, &check);
        }
        thread::sleep(POLL);
    }
    Instant::now()
}
