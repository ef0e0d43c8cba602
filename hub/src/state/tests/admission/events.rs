//! What follows from an object that cannot be read, and from a change to a management node or a Secret.

use fairlead_api::names;
use serde_json::json;

use super::*;
use crate::state::tests::own;
use crate::state::tests::rig::{SYSTEM, namespace, tenant};

#[test]
fn an_unreadable_object_gets_one_event_for_each_version_and_goes_on_serving() {
    let cases = [
        ("LoadBalancer", "tenant-west/old-0", "tenant-west"),
        ("Export", "tenant-west/new", "tenant-west"),
        ("Tenant", "west", "default"),
    ];
    for (kind, key, namespace) in cases {
        let mut hub = super::super::writes::hub("Global", 1);
        let served = hub.served();
        for cause in ["unknown field `a`", "unknown field `b`"] {
            hub.spoil(kind, key, cause);
            hub.round();
            let event = hub.applied.remove("Event").unwrap();
            let about = &event["involvedObject"];
            assert_eq!([&about["kind"], &about["name"]], [kind, &*Key::parse(key).name]);
            assert_eq!([&event["reason"], &event["metadata"]["namespace"]], ["Unreadable", namespace]);
            assert!(event["message"].as_str().unwrap().contains(cause), "{event}");
            hub.rest();
            assert!(!hub.applied.contains_key("Event") && hub.served() == served);
        }
    }
}

#[test]
fn the_event_is_repeated_before_it_expires_until_the_object_is_mended() {
    let mut hub = super::super::writes::hub("Global", 1);
    let told_within_an_hour = |hub: &mut Leader| {
        hub.round();
        hub.applied.remove("Event");
        (0..45).for_each(|_| hub.settle());
        hub.applied.contains_key("Event")
    };
    hub.spoil("LoadBalancer", "tenant-west/old-0", "no");
    assert!(told_within_an_hour(&mut hub));
    hub.put(service("west", "old-0", own(30_000)));
    assert!(!told_within_an_hour(&mut hub));
}

/// How many tasks each of a series of changes takes, where so many tenants have a Proxy each.
fn tasks_run(tenants: usize) -> [usize; 4] {
    let node = |labels: Value| ("Node", Key::cluster("node"), json!({"metadata": {"labels": labels}}));
    let secret = |name: &str, data: &str| ("Secret", Key::new(SYSTEM, name), json!({"data": {"tls.crt": data}}));
    let proxy = ("Proxy", Key::new(SYSTEM, "edge"), json!({"spec": {"nodeSelector": {"edge": "true"}}}));
    let mut pool = pool();
    pool.2["spec"]["nodeSelector"] = json!({"matchLabels": {"pool": "true"}});
    let names = (0..tenants).map(|number| format!("t{number}"));
    let tenants = names.flat_map(|name| [tenant(&name, json!({"addressPool": "pool"})), namespace(&name)]);
    let mut hub = Leader::with(tenants.chain([pool, proxy, node(json!({})), secret("ca", "")]));
    hub.settle();
    let changes = [
        node(json!({"other": "true"})),
        node(json!({"other": "true", "edge": "true"})),
        secret(&names::workload("edge"), "YQ=="),
        node(json!({"other": "true", "edge": "true", "pool": "true"})),
    ];
    changes.map(|change| {
        let before = hub.tasks_run;
        hub.put(change);
        hub.rest();
        hub.tasks_run - before
    })
}

#[test]
fn a_node_or_a_secret_wakes_only_the_proxies_that_it_concerns() {
    let ([few @ .., pooled_few], [many @ .., pooled_many]) = (tasks_run(2), tasks_run(42));
    assert_eq!(few, many);
    assert!(few[0] == 0 && few[1] > 0 && few[2] > 0, "{few:?}");
    assert_eq!(pooled_many - pooled_few, 2 * 40, "a node that joins a pool concerns each Proxy and its coverage once");
}
