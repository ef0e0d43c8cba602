//! A cluster that is lost with its agent, so that only the data path can tell.

use fairlead_e2e::{
    Cluster, Controller, PATIENCE, eventually, fault,
    sharing::{self, Pair},
};

#[test]
fn an_address_answers_from_west_while_east_is_cut_off_and_then_returns() {
    let pair = Pair::importing(Cluster::East, "cut-off");
    let balancer = pair.with_failover();

    let cut = fault::cut(&["east-1", "east-2", "east-api"]);
    sharing::await_answers(balancer, "west");
    drop(cut);
    sharing::await_answers(balancer, "east");

    Controller::agent(Cluster::East).replicas();
    eventually("east is connected", PATIENCE, || Cluster::Hub.objects("Tenant").condition("east", "Connected", true));
    pair.await_mirror();
}
