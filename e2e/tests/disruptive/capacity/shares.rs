//! A tenant on a shared Proxy that tries to pass its share by changing its objects.

use std::net::TcpStream;

use anyhow::{Result, ensure};
use fairlead_e2e::model::Pod;
use fairlead_e2e::{Load, PATIENCE, Probe, ScratchTenant, eventually, model};
use fairlead_proto::{Destination, Route, WeightedDestination};

use super::shared_envoy::{SharedEnvoy, http_balancer};
use super::stage::{Stage, assert_says, probe};

/// More than twice what a tenant's HTTP ports may hold together.
const FLOOD: usize = 3_000;

/// A route for `NAME.test` that divides its requests between this many backends.
fn route(name: &str, balancer: &str, pod: &Pod, backends: usize) -> Route {
    let mut route = model::route(name, balancer, 80, &[&format!("{name}.test")], pod.http(80));
    let (destination, share) = (route.destinations.remove(0), route.rules[0].forward_to.remove(0));
    for name in (0..backends).map(|number| format!("shop/{name}-{number}/80")) {
        route.rules[0].forward_to.push(WeightedDestination { destination: name.clone(), ..share.clone() });
        route.destinations.push(Destination { name, ..destination.clone() });
    }
    route
}

#[test]
fn ports_filled_in_turn_and_too_many_backends_cost_a_neighbour_nothing() {
    let (pod, envoy) = (Pod::start("shares"), SharedEnvoy::new("shares"));
    let [greedy, neighbour] =
        ["in-turn", "beside-turns"].map(|label| Stage::serving(ScratchTenant::new(label, envoy.proxy.users())));
    let beside = probe(neighbour.serve("web", &pod).1, 80).timeout(PATIENCE);
    let steady = Load::start(move || beside.tcp());
    envoy.await_capacity();
    let tenant = format!("tenant=\"{}\"", greedy.tenant.name());
    let open = || envoy.figure("listener_downstream_cx_active", &tenant).unwrap();

    let add_and_fill = |name: &str| -> (String, Probe, Vec<TcpStream>) {
        let balancer = greedy.agent.put(http_balancer(name));
        let site = probe(greedy.agent.address(&balancer), 80).timeout(PATIENCE);
        // A port whose tenant has all that it may closes this at once, which also shows that it reaches Envoy.
        eventually("the port is open", PATIENCE, || site.connect());
        let connections = (0..FLOOD).filter_map(|_| site.connect().ok()).collect();
        eventually("half of the connections are refused", PATIENCE, || {
            let refused = envoy.figure("listener_downstream_cx_overflow", &format!("/{name}\""))?;
            ensure!(refused >= FLOOD as u64 / 2, "{refused}");
            Ok(())
        });
        (balancer, site, connections)
    };
    let first = add_and_fill("first");
    let share = open();
    let later = ["second", "third", "fourth"].map(add_and_fill);
    let all = open();
    assert!(share > 1_000 && all <= share + share / 4, "the tenant holds {all}, and its share is {share}");

    let (balancer, site) = (later[2].0.clone(), later[2].1);
    drop((first, later));
    greedy.agent.put(route("fits", &balancer, &pod, 100));
    let await_part = |site: Probe, host: &str, connections: u64| {
        eventually("the newest port has its part", PATIENCE, || {
            let served = |_| {
                let mut connection = site.web(host).connect()?;
                ensure!(connection.send("/")?.status == 200, "the route does not answer");
                Ok(connection)
            };
            (0..connections).map(served).collect::<Result<Vec<_>>>()
        });
    };
    await_part(site, "fits.test", share / 5);

    let refused = greedy.agent.put(route("too-many", &balancer, &pod, 200));
    assert_says(&greedy.lacks(&refused, "Accepted", "BackendsOverShare"), "file descriptors");
    site.web("too-many.test").expect("/", 500).unwrap();
    site.web("fits.test").echo("/").unwrap();

    // The first of these takes what the tenant has to spare, so the second needs a count to end.
    let _blocked = envoy.hide_from_hubs();
    let [_, last] = ["fifth", "sixth"].map(|name| {
        let balancer = greedy.agent.put(http_balancer(name));
        greedy.agent.put(route(name, &balancer, &pod, 1));
        probe(greedy.agent.address(&balancer), 80).timeout(PATIENCE)
    });
    await_part(last, "sixth.test", share / 8);
    steady.finish().assert_no_failures();
}
