//! Pods, relays and connectors are replaced in good order, which may fail no new connection.

use anyhow::ensure;
use fairlead_e2e::{Cluster, Connection, Controller, PATIENCE, TunnelEnd, eventually, status};

use super::{ENDS, Site, step};
use crate::frame::at_once;

#[test]
fn replaced_pods_relays_and_connectors_fail_no_new_connection() {
    let site = Site::create(Cluster::Edge, "replacements");
    let mut clients = site.clients();
    clients.let_go();

    step("the backend's pods are replaced while every hub and edge's agent are down", || {
        let _stopped = at_once([Controller::HUB, Controller::EDGE], Controller::stop);
        let (namespace, old) = (&site.namespace, site.namespace.pods("web").unwrap());
        Cluster::Edge.restart(namespace.name(), "web").unwrap();
        eventually("every pod that Envoy knows of is gone", PATIENCE, || {
            let pods = namespace.objects("Pod").list()?;
            ensure!(!pods.iter().any(|pod| old.iter().any(|old| old == status::name(pod))), "one is left");
            Ok(())
        });
        site.await_answers();
    });
    at_once([Controller::HUB, Controller::EDGE], Controller::replicas);

    for end in ENDS {
        step(&format!("{} rolls, and its old pods keep their connections", end.name), || {
            let held = site.hold();
            end.cluster.restart(Controller::NAMESPACE, end.name).unwrap();
            held.iter().for_each(Connection::assert_open);
        });
    }
    step("the old relays and connectors end", || drop(ENDS.map(TunnelEnd::replicas)));
    site.await_answers();
    clients.assert_unharmed();
}
