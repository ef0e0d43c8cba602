//! Pool addresses that pass from one front Service to another.

use fairlead_runtime::Key;
use serde_json::json;

use super::rig::tenant;
use super::writes::hub;

#[tokio::test]
async fn an_address_follows_a_share_key_out_of_a_lost_pool_whenever_the_leader_changes() {
    for rounds in 0..8 {
        let mut hub = hub("Global", 1);
        hub.put(("AddressPool", Key::cluster("next"), json!({"spec": {"cidrs": ["198.19.0.0/24"]}})));
        hub.put(("AddressPool", Key::cluster("pool"), json!({"spec": {"cidrs": ["198.19.1.0/24"]}})));
        hub.send(tenant("west", json!({"topology": "Global", "addressPool": "next"})));
        hub.rest();
        let mut balancer = hub.get("LoadBalancer", "tenant-west/old-0").clone();
        let before = balancer["status"].clone();
        balancer["spec"]["addressing"]["shareKey"] = json!("key");
        hub.send(("LoadBalancer", Key::new("tenant-west", "old-0"), balancer));
        (0..rounds).for_each(|_| drop(hub.round()));

        let mut hub = hub.successor();
        hub.rest();
        let after = &hub.get("LoadBalancer", "tenant-west/old-0")["status"];
        assert_ne!(after["frontService"], before["frontService"]);
        let expected = [&json!(["198.18.0.1"]), &json!("pool")];
        assert_eq!([&after["addresses"], &after["addressPool"]], expected, "after {rounds} rounds");
    }
}
