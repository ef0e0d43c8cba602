//! The restarts that an operator asks for.

use anyhow::ensure;
use fairlead_e2e::{Controller, PATIENCE, eventually};
use serde_json::json;

use crate::catalogue::await_tenants;
use crate::frame::{Frame, at_once};

#[test]
fn a_restart_moves_nothing_and_releases_what_went_meanwhile() {
    let frame = Frame::begin("restarts");
    let leaving = ["deleted", "retyped"];

    frame.step("the hub restarts", |frame| {
        frame.sites.iter().for_each(|site| leaving.into_iter().for_each(|name| site.create(name)));
        Controller::HUB.cluster.restart(Controller::NAMESPACE, Controller::HUB.name).unwrap();
    });

    frame.step("Services go while the agents are down", |frame| {
        let _stopped = at_once(Controller::AGENTS, Controller::stop);
        await_tenants(false);
        for site in &frame.sites {
            site.delete("deleted");
            site.namespace.objects("Service").patch("retyped", json!({ "spec": { "type": "NodePort" } })).unwrap();
            let stored = site.load_balancers().unwrap();
            assert!(leaving.iter().all(|name| stored.iter().any(|one| one["spec"]["origin"]["name"] == *name)));
        }
    });

    // The audit has shown that the hub let go of both.
    for site in &frame.sites {
        eventually("the retyped Service has no trace of its load balancer", PATIENCE, || {
            let status = site.namespace.objects("Service").get("retyped")?["status"].take();
            ensure!(status == json!({ "loadBalancer": {} }), "it has {status}");
            Ok(())
        });
    }
}
