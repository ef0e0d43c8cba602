//! With many nodes, each load balancer uses a few. No Envoy runs here: the test reads what one would be sent.

use std::collections::BTreeSet;

use anyhow::ensure;
use fairlead_e2e::{Family, PATIENCE, ScratchTenant, eventually, model, plan};
use serde_json::json;

use super::stage::{Stage, unwired};
use super::xds_client::{ENDPOINTS, XdsClient};

const NODES: usize = 30;
const ZONES: usize = 3;

#[test]
fn each_load_balancer_uses_a_stable_subset_of_the_nodes_spread_over_zones() {
    let network = plan::routed_block(113, Family::V4);
    let stage = Stage::dry(ScratchTenant::new("subsets", json!({ "nodeSubset": ZONES, "backendCIDRs": [network] })));
    // They have three digits at the end, so that none is the beginning of another.
    let addresses: Vec<_> = network.hosts().skip(100).take(NODES).collect();
    let announce = |absent: Option<usize>| {
        let mut set = model::nodes(addresses.iter().enumerate().map(|(node, ip)| (format!("node-{node:02}"), *ip)));
        set.nodes.iter_mut().enumerate().for_each(|(number, node)| node.zone = format!("zone-{}", number % ZONES));
        set.nodes.retain(|node| absent.is_none_or(|absent| node.name != format!("node-{absent:02}")));
        stage.agent.put_nodes(set);
    };
    announce(None);
    let resource = |number| {
        format!("{}/{}/80/TCP", stage.tenant.name(), stage.agent.put(unwired(&format!("web-{number}"), &[80])))
    };
    let resources: Vec<_> = (0..8).map(resource).collect();

    let envoy = XdsClient::of(&stage.tenant);
    let subsets = |holds: &dyn Fn(&BTreeSet<usize>) -> bool| {
        eventually("every load balancer has its nodes", PATIENCE, || {
            let mut sent = envoy.fetch(ENDPOINTS, &resources)?;
            sent.sort_by(|a, b| a.name.cmp(&b.name));
            let named = |body: &[u8]| {
                let text = String::from_utf8_lossy(body);
                (0..NODES).filter(|node| text.contains(&addresses[*node].to_string())).collect()
            };
            let subsets: Vec<BTreeSet<usize>> = sent.iter().map(|endpoints| named(&endpoints.body)).collect();
            ensure!(subsets.len() == resources.len() && subsets.iter().all(holds), "{subsets:?}");
            Ok(subsets)
        })
    };
    let one_in_each_zone = |subset: &BTreeSet<usize>| {
        subset.len() == ZONES && subset.iter().map(|node| node % ZONES).collect::<BTreeSet<_>>().len() == ZONES
    };
    let before = subsets(&one_in_each_zone);
    assert!(before.iter().any(|subset| *subset != before[0]), "all use {:?}", before[0]);

    let leaver = *before[0].first().unwrap();
    announce(Some(leaver));
    let after = subsets(&|subset| one_in_each_zone(subset) && !subset.contains(&leaver));
    for (before, after) in before.iter().zip(&after) {
        assert!(before.difference(after).all(|node| *node == leaver), "{before:?} became {after:?}");
    }

    stage.edit(json!({ "nodeSubset": 0 }));
    subsets(&|subset| subset.len() == NODES - 1);
}
