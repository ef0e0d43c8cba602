//! The steps of docs/migrating.md, from a tenant's own MetalLB to MetalLB in the management cluster.

use anyhow::ensure;
use fairlead_e2e::{Cluster, Controller, Family, PATIENCE, Probe, Undo, eventually, plan, status};
use serde_json::json;

use crate::addresses::{answering, service, site};
use crate::metallb::{self, MetalLb, Mode};

#[test]
fn a_live_dual_stack_service_moves_from_the_tenants_metallb_and_keeps_its_addresses() {
    let agent = Controller::agent(Cluster::East);
    let take_classless = move |classless: bool| {
        agent.upgrade(&json!({ "classless": classless }));
        agent.replicas();
    };
    let _restored = Undo::by(move || take_classless(true));
    take_classless(false);
    let (_hubs, own) = (MetalLb::for_tenants(Mode::L2), MetalLb::in_east());
    let namespace = site(Cluster::East, "adoption");
    // With this policy the pod sees who connects: first the client, and then a management node.
    let web = service("web", 80).dual_stack().spec("externalTrafficPolicy", "Local");
    namespace.apply(web.clone());
    let addresses = Family::BOTH.map(|family| namespace.address("web", family));
    for address in addresses {
        assert!(own.has(address), "{address}");
        let answer = eventually("the tenant's MetalLB serves", PATIENCE, || Probe::to(address, 80).tcp());
        assert_eq!(answer.peer.ip(), plan::address("client", Family::of(address)));
    }

    let remove = |workload| {
        Cluster::East.kubectl(&["-n", "metallb-system", "delete", workload, "--cascade=foreground"]).unwrap();
    };
    remove("deployment/controller");
    metallb::set_pool(Cluster::Hub, &plan::words("east-l2-pool"));
    remove("daemonset/speaker");
    namespace.apply(web.annotation("fairlead.dev/adopt", "true"));

    eventually("the Service is adopted", PATIENCE, || {
        let service = namespace.objects("Service").get("web")?;
        assert_eq!(Family::BOTH.map(|family| status::address(&service, family).unwrap()), addresses);
        status::condition(&service, "fairlead.dev/Adopted", true)
    });
    for address in addresses {
        let family = Family::of(address);
        eventually("the hub's Envoy serves", PATIENCE, || {
            assert_eq!(answering(&namespace, "web", 80, family)?, address);
            let peer = Probe::to(address, 80).tcp()?.peer.ip();
            let is_hubs = |node: &&str| plan::address(node, Family::of(peer)) == peer;
            ensure!(Cluster::Hub.nodes().iter().any(is_hubs), "the pod sees {peer}");
            Ok(())
        });
    }
}
