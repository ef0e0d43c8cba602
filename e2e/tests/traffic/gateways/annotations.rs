//! The annotations that a Gateway has in common with a Service.

use std::time::Duration;

use anyhow::ensure;
use fairlead_e2e::{Cluster, Family, Namespace, PATIENCE, Probe, eventually, plan};
use serde_json::json;

use super::manifests::{gateway, listener};

#[test]
fn gateways_share_an_address_in_both_families_and_keep_their_own_source_ranges() {
    let namespace = Namespace::new(Cluster::West, "gateway-annotations");
    let allowed = Family::BOTH.map(|family| plan::address("client-via-hub-1", family).to_string()).join(", ");
    for (name, port, ranges) in [("open", 80, ""), ("guarded", 81, &allowed)] {
        let mut gateway = gateway(name, &[listener("HTTP", port)]);
        gateway["metadata"]["annotations"] = json!({
            "fairlead.dev/share-address": namespace.name(),
            "fairlead.dev/ip-families": "IPv4, IPv6",
            "fairlead.dev/source-ranges": ranges,
        });
        namespace.apply(gateway);
    }
    for family in Family::BOTH {
        let address = namespace.gateway_address("open", family);
        assert_eq!(namespace.gateway_address("guarded", family), address);
        // With no route, 404 is the answer to whoever gets in.
        let ask = |port, node| Probe::to(address, port).via(node).timeout(Duration::from_secs(1)).web("shop.test");
        eventually("only the allowed client reaches the guarded port", PATIENCE, || {
            ask(80, "hub-2").expect("/", 404)?;
            ask(81, "hub-1").expect("/", 404)?;
            ensure!(ask(81, "hub-2").send("/").is_err(), "the other client got in");
            Ok(())
        });
    }
}
