//! A Gateway's pool and trusted proxies, and MetalLB's keys.

use super::*;

const POOL: &str = "fairlead.dev/address-pool";
const PROXIES: &str = "fairlead.dev/trusted-proxies";

#[test]
fn a_bad_or_misspelt_pool_or_list_of_proxies_keeps_the_last_good_value() {
    let good = json!({POOL: "Internal", PROXIES: "192.0.2.0/24, header=CF-Connecting-IP, only"});
    for (removed, key, value) in [
        (POOL, POOL, "a b"),
        (POOL, "fairlead.dev/adress-pool", "other"),
        (POOL, "fairlead.io/pool", "other"),
        (PROXIES, PROXIES, "192.0.2.0/24, cloudflare"),
        (PROXIES, "fairlead.dev/trusted-proxy", "198.51.100.0/24"),
    ] {
        let mut fixture = Fixture::with_gateway(HTTP);
        fixture.annotate("Gateway", "shop/front", good.clone());
        let before = fixture.balancer();
        assert_eq!(
            (before.pool(), before.trusted_proxies.as_ref().map(|it| it.exclusive)),
            (Some("internal"), Some(true))
        );
        let mut bad = good.clone();
        bad.as_object_mut().unwrap().remove(removed);
        bad[key] = json!(value);
        fixture.annotate("Gateway", "shop/front", bad.clone());
        let after = fixture.balancer();
        assert_eq!((after.addressing, after.trusted_proxies), (before.addressing, before.trusted_proxies), "{key}");
        assert!(fixture.flaws("Gateway", "shop/front").contains("-Accepted:Invalid"), "{key}");
        fixture.assert_event(key);

        let spec =
            serde_saphyr::from_str::<Value>(&format!("{{gatewayClassName: fairlead, listeners: [{HTTP}]}}")).unwrap();
        fixture.rig.put(json!({"kind": "Gateway", "metadata": {"namespace": "shop", "name": "new", "annotations": bad}, "spec": spec}));
        fixture.rest();
        assert_eq!(fixture.described(Kind::LoadBalancer, "new"), None, "{key}");
    }
}

#[test]
fn a_pool_as_a_label_or_on_a_route_admits_nobody() {
    let mut fixture = Fixture::with_gateway(HTTP);
    fixture.route("HTTPRoute", "shop/site", TO_WEB);
    fixture.annotate("HTTPRoute", "shop/site", json!({POOL: "internal"}));
    assert!(fixture.sent("site").unwrap().rules[0].source_ranges.as_ref().unwrap().cidrs.is_empty());
    fixture.assert_event("Move it to the Gateway");
    fixture.edit("Gateway", "shop/front", |gateway| gateway["metadata"]["labels"] = json!({POOL: "internal"}));
    assert!(fixture.balancer().source_ranges.unwrap().cidrs.is_empty());
}

#[test]
fn ranges_that_seem_to_be_meant_for_the_proxies_are_pointed_out() {
    let mut fixture = Fixture::with_gateway(HTTP);
    fixture.annotate(
        "Gateway",
        "shop/front",
        json!({PROXIES: "192.0.2.0/24", "fairlead.dev/source-ranges": "192.0.2.0/24"}),
    );
    fixture.assert_event("add the word only");
}

#[test]
fn metallbs_keys_count_where_ours_and_the_spec_say_nothing() {
    let mut fixture = Fixture::new();
    let theirs = "metallb.universe.tf/loadBalancerIPs: 192.0.2.8, metallb.io/loadBalancerIPs: 192.0.2.9, metallb.io/allow-shared-ip: dns";
    let spec = format!("listeners: [{HTTP}], infrastructure: {{annotations: {{{theirs}}}}}");
    let wish = |fixture: &mut Fixture| {
        fixture.balancer().addressing.map(|it| format!("{} {}", it.requested.join(","), it.share_key))
    };
    fixture.gateway("shop/front", &spec);
    assert_eq!(wish(&mut fixture).unwrap(), "192.0.2.9 dns");
    fixture.gateway("shop/front", &format!("{spec}, addresses: [{{value: 192.0.2.1}}]"));
    fixture.annotate("Gateway", "shop/front", json!({"fairlead.dev/share-address": "ours"}));
    assert_eq!(wish(&mut fixture).unwrap(), "192.0.2.1 ours");
    fixture.annotate("Gateway", "shop/front", json!({"metallb.io/address-pool": "internal"}));
    fixture.assert_event("metallb.io/address-pool (use fairlead.dev/address-pool)");
}
