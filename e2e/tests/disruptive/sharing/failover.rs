//! A cluster that is lost with its agent, so that only the data path can tell.

use std::time::Duration;

use anyhow::ensure;
use fairlead_e2e::sharing::Pair;
use fairlead_e2e::{Cluster, Controller, PATIENCE, eventually, fault, sharing};

#[test]
fn an_address_answers_from_west_while_east_is_cut_off_and_then_returns() {
    let pair = Pair::importing(Cluster::East, "cut-off");
    let balancer = pair.with_failover();
    let route = pair.with_route().timeout(Duration::from_secs(1));
    let answered_by = |cluster: &str| {
        sharing::await_answers(balancer, cluster);
        eventually(&format!("the route leads to {cluster}"), PATIENCE, || {
            let answer = route.http("/")?;
            ensure!(answer["name"] == cluster, "{answer}");
            Ok(())
        });
    };
    answered_by("east");

    let cut = fault::cut(&["east-1", "east-2", "east-api"]);
    answered_by("west");
    drop(cut);
    answered_by("east");

    Controller::agent(Cluster::East).replicas();
    eventually("east is connected", PATIENCE, || Cluster::Hub.objects("Tenant").condition("east", "Connected", true));
    pair.await_mirror();
}
