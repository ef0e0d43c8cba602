//! What a Proxy gets around its pods, and what its Envoys' reports do to a load balancer.

use fairlead_api::labels;
use fairlead_runtime::Key;
use serde_json::json;

use super::rig::SYSTEM;
use super::rounds::PEER;
use super::writes::hub;
use crate::serve::group::Group;

#[test]
fn a_rejected_listener_shows_on_its_load_balancer_alone_until_it_is_accepted() {
    let mut hub = hub("Global", 2);
    let group = Group::Listeners(Key::new("tenant-west", "old-0"));
    for (rejected, expected) in [(json!({group.to_string(): "bad port"}), [true, false]), (json!({}), [false, false])] {
        let mut proxy = hub.get("Proxy", "system/shared").clone();
        proxy["status"]["envoys"] = json!({PEER: [{"name": "envoy", "rejected": rejected}]});
        hub.put(("Proxy", Key::new(SYSTEM, "shared"), proxy));
        hub.rest();
        let blamed = ["old-0", "old-1"].map(|name| {
            let ready = &hub.get("LoadBalancer", &format!("tenant-west/{name}"))["status"]["conditions"][1];
            ready["reason"] == "Rejected" && ready["message"].as_str().unwrap().contains("bad port")
        });
        assert_eq!(blamed, expected);
    }
}

#[test]
fn a_proxys_network_policy_admits_every_client_without_a_port_range() {
    let without = hub("Global", 1);
    assert!(!without.applied.contains_key("NetworkPolicy"));
    let mut hub = without.successor();
    hub.replica.state.settings.network_policies = true;
    hub.rest();
    let spec = &hub.applied["NetworkPolicy"]["spec"];
    assert_eq!(spec["podSelector"]["matchLabels"], json!(labels::pod_selector("shared")));
    assert_eq!(spec["ingress"], json!([{}]));
}
