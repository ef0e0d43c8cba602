//! Records follow their load balancer, and go before its address does.

use super::*;

fn deleted(name: &str, spec: Value) -> Stored {
    let mut tenant = named(name, spec);
    tenant.2["metadata"]["deletionTimestamp"] = json!("2026-01-01T00:00:00Z");
    tenant.2["metadata"]["annotations"][fairlead_api::labels::CONFIRM_DELETE] = json!("true");
    tenant
}

#[test]
fn a_record_is_published_once_external_dns_has_read_it_and_a_new_leader_writes_nothing() {
    let mut hub = hub();
    then(&mut hub, [with_records("east/a", &["a.east.test", "a.shared.test", "a.west.test", "elsewhere.test"])]);
    assert_eq!(records(&hub), ["a.east.test A 198.18.0.1", "a.shared.test A 198.18.0.1"]);
    assert_eq!(reasons(&hub, "east/a"), "RecordPending RecordPending DomainNotAllowed DomainNotAllowed");
    read_records(&mut hub);
    assert_eq!(reasons(&hub, "east/a"), "Published Published DomainNotAllowed DomainNotAllowed");
    assert_eq!(hub.successor().rest(), [].into());
}

#[test]
fn a_routes_hostnames_get_records_unless_it_or_its_load_balancer_says_no() {
    let declining = |mut object: Stored| {
        object.2["spec"]["names"]["onlyListedRecords"] = json!(true);
        object
    };
    let (gateway, web) = (http_gateway("east", 80), route("east/web", &["web.east.test", "*.a.shared.test"]));
    let both = ["*.a.shared.test A 198.18.0.1", "web.east.test A 198.18.0.1"];
    let mut hub = hub();
    assert_eq!(records(then(&mut hub, [gateway.clone(), web.clone()])), both);
    for object in [gateway, web] {
        assert_eq!(records(then(&mut hub, [declining(object.clone())])), [""; 0]);
        assert_eq!(reasons(&hub, "east/web"), "");
        assert_eq!(records(then(&mut hub, [object])), both);
        read_records(&mut hub);
        assert_eq!(reasons(&hub, "east/web"), "Published Published");
    }
}

#[test]
fn of_two_load_balancers_of_one_tenant_the_older_has_the_record() {
    let mut hub = hub();
    let aged = |name, year| {
        let mut service = with_records(name, &["db.east.test"]);
        service.2["metadata"]["creationTimestamp"] = json!(format!("{year}-01-01T00:00:00Z"));
        service
    };
    then(&mut hub, [aged("east/old", 2020)]);
    then(&mut hub, [aged("east/new", 2021)]);
    assert_eq!(
        (records(&hub), reasons(&hub, "east/new")),
        (vec!["db.east.test A 198.18.0.1".into()], "HostnameTaken".into())
    );
    then(&mut hub, [gone(service("east/old"))]);
    read_records(&mut hub);
    assert_eq!(
        (records(&hub), reasons(&hub, "east/new")),
        (vec!["db.east.test A 198.18.0.2".into()], "Published".into())
    );
}

#[test]
fn a_providers_addresses_give_records_of_their_type_and_its_hostname_a_cname() {
    let mut dual_stack = with_records("east/a", &["a.east.test"]);
    dual_stack.2["spec"]["addressing"]["families"] = json!(["IPv4", "IPv6"]);
    let mut hub = start([named("east", json!({"addressPool": null})), dual_stack]);
    assert_eq!(statuses(&hub, "east/a").next().unwrap()["message"], "the load balancer has no address yet");
    let cases = [
        (
            json!([{"ip": "203.0.113.1"}, {"ip": "2001:db8::1"}]),
            &["a.east.test A 203.0.113.1", "a.east.test AAAA 2001:db8::1"][..],
        ),
        (json!([{"hostname": "lb.cloud.test"}]), &["a.east.test CNAME lb.cloud.test"]),
    ];
    for (ingress, expected) in cases {
        let mut service = front(&hub, "east/a").unwrap().clone();
        service["status"] = json!({"loadBalancer": {"ingress": ingress}});
        hub.put(("Service", Key::parse(&home("east/a")), service));
        assert_eq!(records(then(&mut hub, [])), expected);
    }
}

#[test]
fn a_pools_address_goes_to_another_tenant_only_after_its_record_has_left_the_caches() {
    for new_leader in [false, true] {
        let mut hub = hub();
        then(&mut hub, [with_records("east/a", &["a.east.test"])]);
        read_records(&mut hub);
        then(&mut hub, [gone(service("east/a")), requesting("west/b", "198.18.0.1")]);
        assert_eq!(records(&hub), [""; 0]);
        if new_leader {
            hub = hub.successor();
        }
        // external-dns is down, so the record is still in the zone.
        (0..15).for_each(|_| hub.wait_a_minute());
        assert_eq!(outcome(then(&mut hub, [service("west/any")]), "west/any"), "198.18.0.2");
        wait(&mut hub, 1);
        assert_eq!(outcome(&hub, "west/b"), "AddressUnavailable");
        wait(&mut hub, 1);
        assert_eq!((&*outcome(then(&mut hub, []), "west/b"), hub.all("DNSEndpoint").count()), ("198.18.0.1", 0));
    }
}

#[test]
fn a_provider_gets_an_address_back_only_after_its_record_has_left_the_caches() {
    let mut hub = start([named("east", json!({"addressPool": null})), with_records("east/a", &["a.east.test"])]);
    provide(&mut hub, "east/a", "203.0.113.1");
    read_records(&mut hub);
    then(&mut hub, [gone(service("east/a"))]);
    (0..15).for_each(|_| hub.wait_a_minute());
    wait(&mut hub, 1);
    assert!(front(&hub, "east/a").is_some());
    wait(&mut hub, 1);
    assert_eq!(front(&hub, "east/a"), None);
}

#[test]
fn a_deleted_tenants_records_go_before_its_namespace() {
    let mut hub = hub();
    then(&mut hub, [with_records("east/a", &["a.east.test"])]);
    read_records(&mut hub);
    then(&mut hub, [deleted("east", json!({}))]);
    let has_namespace = |hub: &Leader| hub.all("Namespace").any(|(key, _)| *key.name == home("east"));
    assert_eq!((records(&hub).len(), has_namespace(&hub)), (0, true));
    wait(&mut hub, 2);
    assert!(!has_namespace(&hub));
}

#[test]
fn a_paused_tenants_records_stay_as_they_are() {
    let mut hub = hub();
    then(&mut hub, [with_records("east/a", &["a.east.test"])]);
    then(&mut hub, [named("east", json!({"paused": true, "domain": "other.test"}))]);
    wait(&mut hub, 15);
    assert_eq!(records(&hub), ["a.east.test A 198.18.0.1"]);
    assert_eq!(records(then(&mut hub, [named("east", json!({"domain": "other.test"}))])), [""; 0]);
}

#[test]
fn a_tenant_has_no_more_records_than_its_limit_and_keeps_those_it_had() {
    let limited = |most: u32| named("east", json!({"limits": {"dnsRecords": most}}));
    let mut hub = start([pool("198.18.0.0/24"), limited(2), with_records("east/a", &["y.east.test", "z.east.test"])]);
    then(&mut hub, [with_records("east/b", &["a.east.test"])]);
    assert_eq!((records(&hub).len(), &*reasons(&hub, "east/b")), (2, "TooManyNames"));
    assert_eq!(records(then(&mut hub, [limited(1)])).len(), 2);
    assert_eq!(records(then(&mut hub, [limited(3)])).len(), 3);
}

#[test]
fn a_new_name_costs_as_many_tasks_among_many_as_among_few() {
    let cost = |others: u32| {
        let mut hub = hub();
        let routes = (0..others).map(|n| route(&format!("east/r{n}"), &[&format!("r{n}.east.test")]));
        then(&mut hub, routes.chain([http_gateway("east", 80)]));
        wait(&mut hub, 2);
        hub.tasks_run = 0;
        then(&mut hub, [route("east/new", &["new.east.test"])]);
        assert_eq!(records(&hub).len(), others as usize + 1);
        hub.tasks_run
    };
    assert_eq!(cost(3), cost(60));
}

#[test]
fn a_change_that_loses_a_providers_address_waits_for_its_record() {
    let east = named("east", json!({"addressPool": null, "requestableCIDRs": ["203.0.113.0/24"]}));
    let with_addressing = |field: &str, value: &str| {
        let mut service = with_records("east/a", &["a.east.test"]);
        service.2["spec"]["addressing"][field] = json!([value]);
        service
    };
    for change in [with_addressing("requested", "203.0.113.2"), with_addressing("families", "IPv6")] {
        let mut hub = start([east.clone(), with_records("east/a", &["a.east.test"])]);
        hub.replica.state.settings.pod_ips.push("fd00::1".parse().unwrap());
        provide(&mut hub, "east/a", "203.0.113.1");
        read_records(&mut hub);
        let spec = |hub: &Leader| front(hub, "east/a").unwrap()["spec"].clone();
        let before = spec(&hub);
        then(&mut hub, [change.clone()]);
        wait(&mut hub, 1);
        assert_eq!(
            (records(&hub).len(), spec(&hub), &*outcome(&hub, "east/a")),
            (0, before.clone(), "Recreating"),
            "{change:?}"
        );
        wait(&mut hub, 1);
        assert_ne!(spec(then(&mut hub, [])), before);
        assert_eq!(records(&hub), [""; 0]);
    }
}

#[test]
fn a_name_that_dns_has_no_room_for_gets_no_record_and_says_so() {
    let long =
        |labels: &[usize]| labels.iter().map(|length| "a".repeat(*length) + ".").collect::<String>() + "east.test";
    let mut hub = hub();
    let hostnames = [long(&[57, 63]), long(&[58]), long(&[1, 64]), long(&[57, 57, 57, 57])];
    then(&mut hub, [http_gateway("east", 80), route("east/web", &hostnames.each_ref().map(String::as_str))]);
    assert_eq!(records(&hub), [format!("{} A 198.18.0.1", hostnames[0])]);
    assert_eq!(reasons(&hub, "east/web").matches("HostnameTooLong").count(), 3);
}

#[test]
fn names_that_are_refused_cost_nothing_while_nothing_changes() {
    let mut hub = hub();
    then(&mut hub, [with_records("west/a", &["a.shared.test"])]);
    let east = named("east", json!({"allowedDomains": ["*.shared.test"], "limits": {"dnsRecords": 0}}));
    then(&mut hub, [east, http_gateway("east", 80)]);
    let idle = |hub: &mut Leader| {
        wait(hub, 3);
        hub.tasks_run = 0;
        (0..5).for_each(|_| hub.wait_a_minute());
        hub.tasks_run
    };
    let before = idle(&mut hub);
    then(&mut hub, [route("east/web", &["a.shared.test", "b.east.test"])]);
    assert_eq!(reasons(&hub, "east/web"), "HostnameTaken TooManyNames");
    assert!(idle(&mut hub) <= before);
}
