use std::collections::BTreeMap;

use fairlead_api::labels;
use fairlead_runtime::Revision;
use k8s_openapi::api::core::v1::{Pod, Service};
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use serde_json::{Value, json};

use super::*;

/// Whether it is a pod, its key, and its fields. Null: it is gone.
type Object = (bool, String, Value);

/// A plan, and a table that takes its changes as strictly as the kernel does.
#[derive(Default)]
struct Node {
    plan: Plan,
    table: BTreeMap<Socket, SocketAddr>,
    objects: BTreeMap<(bool, String), Value>,
    versions: u32,
}

impl Node {
    fn with(objects: impl IntoIterator<Item = Object>) -> Self {
        let mut node = Self::default();
        node.change(objects);
        node
    }

    /// Returns how many sockets the plan has looked at, and how many it has written.
    fn change(&mut self, objects: impl IntoIterator<Item = Object>) -> (usize, usize) {
        objects.into_iter().for_each(|object| self.observe(object));
        let (reviewed, mut written) = (self.plan.pending.len(), 0);
        let write = |changes: &[Change]| {
            for Change { socket, old, new } in changes {
                assert_eq!(self.table.remove(socket), *old);
                self.table.extend(new.map(|new| (*socket, new)));
            }
            written += changes.len();
            Ok::<(), ()>(())
        };
        self.plan.flush(3, write).unwrap();
        (reviewed, written)
    }

    fn observe(&mut self, (is_pod, name, mut object): Object) {
        self.objects.insert((is_pod, name.clone()), object.clone());
        self.versions += 1;
        let (key, revision) =
            (Key::parse(&name), Revision { uid: "1".into(), version: self.versions.to_string().into() });
        let event = if object.is_null() {
            Event::Gone(key)
        } else {
            object["metadata"]["namespace"] = json!(key.namespace);
            Event::Put(key, revision, object)
        };
        match is_pod {
            true => self.plan.envoy(event.map(|it| serde_json::from_value::<Pod>(it).unwrap().into())),
            false => self.plan.front(event.map(|it| serde_json::from_value::<Service>(it).unwrap().into())),
        }
    }

    fn shown(&self) -> Vec<String> {
        self.table.iter().map(|(socket, target)| format!("{} {} {target}", socket.address, socket.port)).collect()
    }
}

fn front(name: &str, proxy: &str, addresses: &[&str], listener: u16) -> Object {
    let ingress: Vec<_> = addresses.iter().map(|ip| json!({ "ip": ip })).collect();
    let service = json!({
        "metadata": {"annotations": {labels::PROXY: proxy}},
        "spec": {"ports": [{"port": 80, "protocol": "TCP", "targetPort": listener}]},
        "status": {"loadBalancer": {"ingress": ingress}},
    });
    (false, format!("tenant/{name}"), service)
}

/// The `number`th pod of a Proxy, which is `starting`, `serving` or `terminating`.
fn envoy(proxy: &str, number: u8, state: &str) -> Object {
    let ready = if state == "starting" { "False" } else { "True" };
    let pod = json!({
        "metadata": {
            "labels": labels::pod_selector(&Key::parse(proxy).name),
            "creationTimestamp": format!("2026-01-01T00:00:0{number}Z"),
            "deletionTimestamp": (state == "terminating").then_some("2026-01-02T00:00:00Z"),
        },
        "status": {
            "podIPs": [{"ip": format!("10.0.0.{number}")}, {"ip": format!("fd00::{number}")}],
            "conditions": [{"type": "ContainersReady", "status": ready}],
        },
    });
    (true, format!("{proxy}-{number}"), pod)
}

fn gone((is_pod, name, _): Object) -> Object {
    (is_pod, name, Value::Null)
}

#[test]
fn each_address_leads_to_the_envoy_of_its_own_proxy_in_its_own_family() {
    let node = Node::with([
        front("both", "hub/shared", &["192.0.2.1", "2001:db8::1"], 10_000),
        front("namesake", "tenant/shared", &["192.0.2.2"], 10_000),
        front("elsewhere", "hub/other", &["192.0.2.3"], 10_000),
        front("without-status", "hub/shared", &[], 10_001),
        envoy("hub/shared", 1, "serving"),
        envoy("tenant/shared", 2, "serving"),
    ]);
    let expected =
        ["192.0.2.1 80/TCP 10.0.0.1:10000", "192.0.2.2 80/TCP 10.0.0.2:10000", "2001:db8::1 80/TCP [fd00::1]:10000"];
    assert_eq!(node.shown(), expected);
}

#[test]
fn a_rollout_moves_traffic_once_and_the_last_envoy_serves_until_it_is_gone() {
    let mut node = Node::with([front("web", "hub/a", &["192.0.2.1"], 10_000), envoy("hub/a", 1, "serving")]);
    let steps = [
        (envoy("hub/a", 2, "starting"), Some(1)),
        (envoy("hub/a", 2, "serving"), Some(1)),
        (envoy("hub/a", 1, "terminating"), Some(2)),
        (gone(envoy("hub/a", 1, "")), Some(2)),
        (envoy("hub/a", 2, "terminating"), Some(2)),
        (gone(envoy("hub/a", 2, "")), None),
    ];
    for (step, pod) in steps {
        node.change([step]);
        assert_eq!(node.shown(), Vec::from_iter(pod.map(|pod| format!("192.0.2.1 80/TCP 10.0.0.{pod}:10000"))));
    }
}

#[test]
fn a_change_costs_as_much_among_ten_thousand_front_services_as_among_ten() {
    for count in [10_u16, 10_000] {
        let old = |n: u16| front(&n.to_string(), "hub/a", &[&format!("198.18.{}.{}", n / 256, n % 256)], 10_000 + n);
        let mut node = Node::with((0..count).map(old).chain([envoy("hub/a", 1, "serving")]));
        let new = |listener| front("new", "hub/a", &["192.0.2.1"], listener);
        let changes = [new(30_000), new(30_000), new(30_001), gone(new(0)), envoy("hub/b", 2, "serving")];
        assert_eq!(changes.map(|change| node.change([change])), [(1, 1), (1, 0), (1, 1), (1, 1), (0, 0)]);
    }
}

#[test]
fn what_could_not_be_written_is_written_the_next_time() {
    let mut node = Node::with([envoy("hub/a", 1, "serving")]);
    node.observe(front("web", "hub/a", &["192.0.2.1"], 10_000));
    assert_eq!(node.plan.flush(3, |_| Err("no memory")), Err("no memory"));
    assert_eq!(node.change([]), (1, 1));
}

fn objects() -> Vec<Object> {
    let mut all = Vec::new();
    for proxy in ["hub/a", "hub/b"] {
        for name in ["one", "two"] {
            all.push(front(name, proxy, &["192.0.2.1"], 10_000));
            all.push(front(name, proxy, &["192.0.2.2", "2001:db8::1"], 10_001));
        }
        all.extend(
            ["starting", "serving", "terminating"].into_iter().flat_map(|it| [1, 2].map(|n| envoy(proxy, n, it))),
        );
    }
    all.extend(all.clone().into_iter().step_by(2).map(gone));
    all
}

proptest! {
    #![proptest_config(Config { cases: 64, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn any_series_of_changes_leaves_what_a_restart_would_give(
        bursts in prop::collection::vec(prop::collection::vec(prop::sample::select(objects()), 1..4), 30),
    ) {
        let mut node = Node::default();
        for burst in bursts {
            node.change(burst);
            let fresh = Node::with(node.objects.clone().into_iter().map(|((is_pod, name), it)| (is_pod, name, it)));
            prop_assert_eq!(node.shown(), fresh.shown());
        }
    }
}
