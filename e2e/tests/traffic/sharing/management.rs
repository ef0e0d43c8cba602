//! The management cluster as the peer `hub`.

use anyhow::Context;
use fairlead_e2e::sharing::Pair;
use fairlead_e2e::{Cluster, Echo, Namespace, PATIENCE, Probe, Service, eventually, lab, sharing};
use serde_json::json;

use super::entry;

#[test]
fn a_tenant_with_its_own_envoys_gets_a_service_that_selects_them() {
    assert!(serves_the_management_cluster(Cluster::East), "it has no selector");
}

#[test]
fn a_tenant_with_shared_envoys_gets_a_service_through_the_bridge() {
    assert!(!serves_the_management_cluster(Cluster::West), "it has a selector");
}

/// Returns whether the Service there has a selector.
fn serves_the_management_cluster(tenant: Cluster) -> bool {
    let namespace = Namespace::new(tenant, "to-hub");
    namespace.apply(Pair::ports(Service::cluster_ip("web")));
    let rule = json!({ "nameSelector": { "namespace": namespace.name(), "name": "web", "alias": { "name": "site" } } });
    let export = sharing::add_rules(tenant, "hub", vec![rule]);
    namespace.start(Echo::new("web").answering(tenant.name()));

    let services = Cluster::Hub.objects("Service").within(&format!("tenant-{tenant}"));
    let (name, front) = eventually("the management cluster has the Service that status names", PATIENCE, || {
        let entry = entry(&sharing::sets(tenant), "hub", "exportedServices", &format!("{}/web", namespace.name()))?;
        let name = entry["hubService"].as_str().context("hub does not import it")?;
        Ok((name.to_owned(), services.get(name)?))
    });
    assert_eq!(front["spec"]["type"], "ClusterIP");
    assert_eq!(front["metadata"]["labels"]["fairlead.dev/origin-name"], "site");
    let probe = Probe::to(sharing::cluster_ip(&front).unwrap(), 7000);
    for node in Cluster::Hub.nodes() {
        lab::on_host(node, || sharing::await_answers(probe, tenant.name()));
    }

    drop(export);
    sharing::await_absence(&services, &name);
    front["spec"]["selector"].is_object()
}
