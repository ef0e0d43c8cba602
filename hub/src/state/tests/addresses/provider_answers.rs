//! What the hub makes of a provider's answers: its marks, its errors and its Events.

use super::*;

const V4: &str = "203.0.113.1";
const V6: &str = "2001:db8::1";
const FROM_POOL: &str = "metallb.io/ip-allocated-from-pool";
const BOTH: &str = "metallb.io/loadBalancerIPs";

fn east() -> Stored {
    global("east", json!({"requestableCIDRs": ["0.0.0.0/0", "::/0"], "annotations": {"allow": ["*"]}}))
}

fn dual_stack_hub() -> Leader {
    let mut hub = start([east()]);
    hub.replica.state.settings.pod_ips.push("fd00::1".parse().unwrap());
    hub
}

fn dual_stack(requested: &[&str]) -> Stored {
    let mut service = service("east/web");
    service.2["spec"]["addressing"] =
        json!({"families": ["IPv4", "IPv6"], "requireAllFamilies": true, "requested": requested});
    service
}

/// Changes the front Service of `east/web` as its provider would.
fn answer(hub: &mut Leader, change: impl FnOnce(&mut Value)) {
    let mut service = front(hub, "east/web").unwrap().clone();
    change(&mut service);
    hub.put(("Service", Key::parse("tenant-east/web"), service));
    hub.rest();
}

/// Gives or takes addresses, with the mark that MetalLB sets and removes along with them.
fn as_metallb(hub: &mut Leader, addresses: &[&str]) {
    answer(hub, |service| {
        let ingress: Vec<_> = addresses.iter().map(|ip| json!({"ip": ip})).collect();
        service["status"] = json!({"loadBalancer": {"ingress": ingress}});
        let annotations = service["metadata"]["annotations"].as_object_mut().unwrap();
        annotations.remove(FROM_POOL);
        annotations.extend(addresses.first().map(|_| (FROM_POOL.to_owned(), json!("pool"))));
    });
}

/// The front Service's family policy, its `loadBalancerIP`, and what it requests of MetalLB.
fn request(hub: &Leader) -> [&str; 3] {
    let front = front(hub, "east/web").unwrap();
    [&front["spec"]["ipFamilyPolicy"], &front["spec"]["loadBalancerIP"], &front["metadata"]["annotations"][BOTH]]
        .map(|field| field.as_str().unwrap_or_default())
}

fn event(name: &str, kind: &str, reason: &str, reporter: &str) -> Stored {
    let about = json!({"kind": "Service", "name": "web", "uid": "1"});
    let event = json!({
        "involvedObject": about, "type": kind, "reason": reason, "message": "the quota\nis used up",
        "source": {"component": reporter},
    });
    ("Event", Key::new("tenant-east", name), event)
}

fn message(hub: &Leader) -> &str {
    hub.get("LoadBalancer", "tenant-east/web")["status"]["conditions"][1]["message"].as_str().unwrap()
}

#[test]
fn a_front_service_suits_a_cloud_until_a_provider_that_only_announces_has_marked_it() {
    let shape = |hub: &Leader| {
        let spec = &front(hub, "east/web").unwrap()["spec"];
        (spec["ports"][0]["nodePort"].is_u64(), spec["sessionAffinity"] == "ClientIP")
    };
    let mut sticky = annotated("east/web", "kube-vip.io/vipHost", "a tenant's word");
    sticky.2["spec"]["affinitySeconds"] = json!(60);
    let mut hub = start([east(), sticky]);
    provide(&mut hub, "east/web", V4);
    assert_eq!(shape(&hub), (true, false));

    for addresses in [&[V4][..], &[]] {
        as_metallb(&mut hub, addresses);
        assert_eq!(shape(&hub), (false, true), "with {addresses:?}");
    }
    provide(&mut hub, "east/web", V4);
    assert_eq!(shape(&hub), (true, false));

    as_metallb(&mut hub, &[V4]);
    let proxy = ("Proxy", Key::parse("system/shared"), json!({"spec": {"providerNodePorts": true}}));
    assert_eq!(shape(then(&mut hub, [proxy])), (true, true));
}

#[test]
fn a_selectorless_front_services_slice_names_each_pod_and_its_zone() {
    let hub = start([east(), service("east/web")]);
    let [_, _, (_, _, bridged)] = bridge("10.1.0.1");
    let endpoint = &hub.get("EndpointSlice", "tenant-east/web-ipv4")["endpoints"][0];
    assert_eq!((&endpoint["targetRef"], &endpoint["zone"]), (&bridged["endpoints"][0]["targetRef"], &json!("zone-a")));
}

#[test]
fn metallb_is_asked_for_both_families_at_once_or_for_a_single_stack() {
    let mut hub = dual_stack_hub();
    assert_eq!(request(then(&mut hub, [dual_stack(&[V4, V6])])), ["SingleStack", V4, ""]);
    as_metallb(&mut hub, &[V4]);
    assert_eq!(request(&hub), ["RequireDualStack", "", &format!("{V4},{V6}")]);
    as_metallb(&mut hub, &[V4, V6]);
    assert_eq!(outcome(&hub, "east/web"), format!("{V4} {V6}"));
    assert_eq!(hub.successor().rest().get("Service"), None);
    assert_eq!(request(then(&mut hub, [dual_stack(&[])])), ["RequireDualStack", "", ""]);
}

#[test]
fn metallb_adds_the_family_that_was_not_requested_and_keeps_it() {
    let mut hub = dual_stack_hub();
    assert_eq!(request(then(&mut hub, [dual_stack(&[V6])])), ["SingleStack", V6, ""]);
    as_metallb(&mut hub, &[V6]);
    assert_eq!(request(&hub), ["PreferDualStack", "", ""]);
    as_metallb(&mut hub, &[V6, V4]);
    assert_eq!(request(&hub), ["RequireDualStack", "", &format!("{V6},{V4}")]);

    // It refuses two addresses of different pools.
    assert_eq!(request(then(&mut hub, [dual_stack(&["2001:db8::2"])]))[2], format!("2001:db8::2,{V4}"));
    as_metallb(&mut hub, &[]);
    assert_eq!(request(&hub), ["SingleStack", "2001:db8::2", ""]);
}

#[test]
fn another_provider_gets_the_second_family_once_it_has_answered() {
    let mut hub = dual_stack_hub();
    then(&mut hub, [dual_stack(&[V4])]);
    provide(&mut hub, "east/web", V4);
    assert_eq!(request(&hub), ["RequireDualStack", V4, ""]);
}

#[test]
fn a_providers_event_shows_until_a_success_follows_it() {
    let mut hub = start([east(), service("east/web")]);
    then(&mut hub, [event("a", "Warning", "FailedToUpdateEndpoint", "endpoint-controller")]);
    assert_eq!(outcome(&hub, "east/web"), "WaitingForProvider");
    assert_eq!(outcome(then(&mut hub, [event("b", "Warning", "Odd", "cloud")]), "east/web"), "ProviderError");
    assert!(message(&hub).ends_with("It says: Odd: the quota is used up"), "{}", message(&hub));
    provide(&mut hub, "east/web", V4);
    assert_eq!(outcome(&hub, "east/web"), V4);

    let failure = || event("c", "Warning", "SyncLoadBalancerFailed", "service-controller");
    let failing = format!("{V4} ProviderError");
    assert_eq!(outcome(then(&mut hub, [failure()]), "east/web"), failing);
    assert_eq!(outcome(then(&mut hub, [event("d", "Normal", "EnsuringLoadBalancer", "cloud")]), "east/web"), failing);
    assert_eq!(outcome(then(&mut hub, [event("e", "Normal", "EnsuredLoadBalancer", "cloud")]), "east/web"), V4);
    assert_eq!(outcome(then(&mut hub, [failure()]), "east/web"), failing);

    let mut of_earlier_service = failure();
    of_earlier_service.2["involvedObject"]["uid"] = json!("0");
    assert_eq!(outcome(then(&mut hub, [of_earlier_service]), "east/web"), V4);
}

#[test]
fn an_error_in_the_front_services_status_shows_on_the_load_balancer() {
    let condition = |kind: &str, status: &str| {
        let time = "2026-01-01T00:00:00Z";
        json!([{"type": kind, "status": status, "reason": "Why", "message": "no room", "lastTransitionTime": time}])
    };
    let port = json!([{"ip": V4, "ports": [{"port": 80, "protocol": "TCP", "error": "MixedProtocolNotSupported"}]}]);
    for (status, quoted) in [
        (json!({"conditions": condition("LoadBalancerPortsError", "True")}), "Why: no room"),
        (json!({"conditions": condition("cilium.io/IPAMRequestSatisfied", "False")}), "Why: no room"),
        (json!({"loadBalancer": {"ingress": port}}), "port 80/TCP: MixedProtocolNotSupported"),
    ] {
        let mut hub = start([east(), service("east/web")]);
        answer(&mut hub, |service| service["status"] = status);
        assert!(outcome(&hub, "east/web").ends_with("ProviderError") && message(&hub).ends_with(quoted));
        provide(&mut hub, "east/web", V4);
        assert_eq!(outcome(&hub, "east/web"), V4);
    }
}
