//! What docs/bare-metal.md tells a network that routes an AddressPool to the management nodes.

use std::io;

use anyhow::ensure;
use fairlead_e2e::{Cluster, Family, PATIENCE, Probe, Undo, eventually, interop, lab, plan};

use crate::addresses::{answering, front_service, service, site};
use crate::envoys;

const KUBE_PROXY_PORT: u16 = 10_256;

#[test]
fn the_health_port_of_a_pool_address_fails_only_on_the_node_whose_envoy_is_dead() {
    interop::require();
    let namespace = site(Cluster::East, "pool-health");
    namespace.apply(service("web", 80));
    let address = eventually("the Service answers", PATIENCE, || answering(&namespace, "web", 80, Family::V4));
    let front = front_service(Cluster::East, address).unwrap();
    let health_port = u16::try_from(front["spec"]["healthCheckNodePort"].as_u64().unwrap()).unwrap();
    let await_status = |node: &str, port: u16, status: u16| {
        eventually(&format!("port {port} of {node} answers {status}"), PATIENCE, || {
            let answer = Probe::to(plan::address(node, Family::V4), port).request("GET", "/healthz", &[])?;
            ensure!(answer.status == status, "{answer:?}");
            Ok(())
        });
    };
    await_status("hub-2", health_port, 200);

    let killed = envoys::kill_on("hub-2", &[Cluster::East]);
    await_status("hub-2", health_port, 503);
    await_status("hub-2", KUBE_PROXY_PORT, 200);
    await_status("hub-1", health_port, 200);
    Probe::to(address, 80).via("hub-1").tcp().unwrap();
    Probe::to(address, 80).via("hub-2").tcp().unwrap_err();

    drop(killed);
    await_status("hub-2", health_port, 200);
    eventually("the node serves again", PATIENCE, || Probe::to(address, 80).via("hub-2").tcp());
}

#[test]
fn a_blackhole_route_ends_the_loop_for_an_unused_address_and_spares_a_used_one() {
    interop::require();
    let namespace = site(Cluster::East, "blackhole");
    namespace.apply(service("web", 80));
    let used = Probe::to(namespace.address("web", Family::V4), 80).via("hub-2");
    eventually("the Service answers", PATIENCE, || used.tcp());
    let (pool, router) = (plan::range("pool", Family::V4).to_string(), plan::address("router", Family::V4).to_string());
    let route = |change: &[&str]| drop(lab::exec("hub-2", &[&["ip", "route"], change].concat()).unwrap());
    let failure = || {
        let error = Probe::to(plan::requestable_address(200), 80).via("hub-2").connect().unwrap_err();
        error.downcast_ref::<io::Error>().unwrap().kind()
    };

    // This stands for a default route, which the lab's nodes lack. A packet then circles until its hop limit is reached.
    route(&["add", &pool, "via", &router]);
    let _removed = Undo::by(|| route(&["delete", &pool]));
    assert_eq!(failure(), io::ErrorKind::HostUnreachable);

    route(&["replace", "blackhole", &pool]);
    assert_eq!(failure(), io::ErrorKind::TimedOut);
    used.tcp().unwrap();
}
