//! PodSets.

use fairlead_proto::{PodSet, Scope, limits};

use super::*;

fn routed() -> Tenant {
    let mut tenant = Tenant::new(TUNNEL);
    tenant.ingress("site", "web", "number: 80");
    tenant
}

fn pod_set(tenant: &mut Tenant, slices: &[Value]) -> PodSet {
    slices.iter().for_each(|slice| tenant.rig.put(slice.clone()));
    tenant.rest();
    let Some(Object::PodSet(set)) = tenant.sent(Kind::PodSet, "web") else { panic!("there is no PodSet") };
    fairlead_proto::validate::pod_set(&set).unwrap();
    set
}

fn listed(tenant: &mut Tenant, slices: &[Value]) -> Vec<String> {
    let pods = pod_set(tenant, slices).pods.into_iter();
    let mut all: Vec<_> = pods.map(|pod| format!("{} {:?}", pod.address, pod.missing_ports)).collect();
    all.sort();
    all
}

#[test]
fn ready_pods_are_listed_once_in_one_family_with_the_ports_that_they_lack() {
    let slices = [
        slice("web", "a", "http", &[("10.1.0.1", "ready"), ("10.1.0.2", "ready"), ("10.1.0.3", "starting")]),
        slice("web", "b", "dns", &[("10.1.0.1", "ready"), ("10.1.0.4", "stopping")]),
        slice("web", "c", "http", &[("fd00::1", "ready")]),
    ];
    assert_eq!(listed(&mut routed(), &slices), ["10.1.0.1 []", r#"10.1.0.2 ["53/UDP"]"#]);
    assert_eq!(listed(&mut routed(), &slices[2..]), [r#"fd00::1 ["53/UDP"]"#]);
}

#[test]
fn pods_that_are_stopping_serve_when_none_is_ready_and_then_the_route_has_a_problem() {
    let mut tenant = routed();
    assert_eq!(tenant.sent(Kind::PodSet, "web"), None, "nothing is known of a new Service's pods");
    let has_problem = |tenant: &mut Tenant| {
        tenant.rig.planner().problems().list(&Scope::default()).listed.iter().any(|it| it.reason == "NoReadyPods")
    };
    let stopping = slice("web", "a", "http", &[("10.1.0.1", "stopping"), ("10.1.0.2", "starting")]);
    assert_eq!((pod_set(&mut tenant, &[stopping]).pods.len(), has_problem(&mut tenant)), (1, false));
    let none = slice("web", "a", "http", &[("10.1.0.2", "starting")]);
    assert_eq!((pod_set(&mut tenant, &[none]).pods.len(), has_problem(&mut tenant)), (0, true));
}

#[test]
fn a_large_service_lists_a_subset_that_one_pod_changes_by_at_most_one() {
    let addresses: Vec<_> = (0..300).map(|n| format!("10.1.{}.{}", n / 200, n % 200 + 1)).collect();
    let pods: Vec<_> = addresses.iter().map(|address| (address.as_str(), "ready")).collect();
    let mut tenant = routed();
    let before = pod_set(&mut tenant, &[slice("web", "a", "http", &pods)]);
    assert_eq!((before.pods.len(), before.more), (limits::PODS, 44));
    let others: Vec<_> = pods.into_iter().rev().filter(|(address, _)| *address != before.pods[0].address).collect();
    let after = pod_set(&mut tenant, &[slice("web", "a", "http", &others)]);
    assert_eq!((&after.pods[..limits::PODS - 1], after.more), (&before.pods[1..], 43));
}

#[test]
fn a_pods_change_runs_only_the_job_of_its_pod_set() {
    let mut tenant = routed();
    tenant.apply("Service", "spare", "", "selector: {app: spare}, ports: [{port: 5432}]");
    tenant.apply(
        "Service",
        "db",
        "fairlead.dev/failover-to: spare",
        &format!("{BALANCER}, externalTrafficPolicy: Local"),
    );
    tenant.route("TCPRoute", "tcp", "name: web, port: 80");
    for (service, port) in [("web", "http"), ("db", "")] {
        tenant.rig.put(slice(service, service, port, &[("10.1.0.1", "ready")]));
        tenant.rest();
        let before = tenant.rig.hub();
        tenant.rig.put(slice(service, service, port, &[("10.1.0.1", "stopping"), ("10.1.0.2", "ready")]));
        let ran: Vec<_> = tenant.rig.settle().iter().map(|work| work.job.name).collect();
        let changed = tenant.rig.hub().into_iter().filter(|(id, desired)| before[id] != *desired);
        assert_eq!((ran, changed.map(|(id, _)| id.0).collect::<Vec<_>>()), (vec!["pod-set"], vec![Kind::PodSet]));
        assert!(tenant.rig.writes().is_empty());
    }
}
