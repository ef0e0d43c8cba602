//! A tenant's nodes come, change and go, as the real agent of `east` reports them.
#![allow(clippy::unwrap_used, reason = "a test fails by panicking, also in the functions that it calls")]

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use fairlead_e2e::{
    Cluster, Connection, Controller, Echo, Family, Identity, Namespace, Objects, PATIENCE, Probe, Service, SpareNode,
    Undo, eventually, fault, plan, port, status,
};
use serde_json::{Value, json};

const EXCLUDED: &str = "node.kubernetes.io/exclude-from-external-load-balancers";
const READY: &str = "fairlead.dev/Ready";
/// Enough that round robin, on each worker of each Envoy, has tried every node.
const IN_A_ROW: usize = 30;

fn nodes() -> Objects {
    Cluster::East.objects("Node")
}

/// One pod, on `east-2`, behind the Service `web`.
struct Site {
    namespace: Namespace,
    web: Probe,
}

impl Site {
    fn new(label: &str) -> Self {
        let namespace = Namespace::new(Cluster::East, label);
        namespace.apply(Service::load_balancer("web").tcp(80, port::IDENTITY).udp(80, port::IDENTITY));
        namespace.start(Echo::new("web").on_node("east-2"));
        let web = Probe::to(namespace.address("web", Family::V4), 80);
        let site = Self { namespace, web };
        site.enters_by(&["east-1", "east-2"]);
        site
    }

    fn hold(&self) -> Connection {
        self.web.timeout(PATIENCE).hold().unwrap()
    }

    /// Waits until new connections all succeed, and enter the cluster by exactly these machines.
    #[track_caller]
    fn enters_by(&self, machines: &[&str]) {
        eventually(&format!("connections enter by {machines:?}"), PATIENCE, || {
            let used = machines_used(|| self.web.tcp())?;
            ensure!(used == machines, "they enter by {used:?}");
            Ok(())
        });
    }

    /// Waits until the Service is not ready for a reason, and has an Event for it. Returns the message.
    #[track_caller]
    fn reports(&self, reason: &str) -> String {
        let services = self.namespace.objects("Service");
        eventually(&format!("the Service reports {reason}"), PATIENCE, || {
            let ready = services.condition("web", READY, false)?;
            ensure!(ready["reason"] == reason, "{ready}");
            has_event(&services, "web", reason)?;
            Ok(ready["message"].to_string())
        })
    }
}

/// The machines by which a series of exchanges entered. `east-1` masquerades what it forwards to the pod.
fn machines_used(mut exchange: impl FnMut() -> Result<Identity>) -> Result<Vec<&'static str>> {
    let forwarder = ["east-1", "east-1-spare"].map(|key| plan::address(key, Family::V4));
    let machine =
        |answer: Identity| if forwarder.contains(&answer.peer.ip().to_canonical()) { "east-1" } else { "east-2" };
    let mut used = (0..IN_A_ROW).map(|_| exchange().map(machine)).collect::<Result<Vec<_>>>()?;
    used.sort_unstable();
    used.dedup();
    Ok(used)
}

fn has_event(objects: &Objects, name: &str, reason: &str) -> Result<()> {
    let events = objects.events(name)?;
    ensure!(events.iter().any(|event| event["reason"] == reason), "{name} has no Event {reason}");
    Ok(())
}

fn exclude(node: &'static str) -> Undo<'static> {
    let label = move |value: Value| nodes().patch(node, json!({ "metadata": { "labels": { EXCLUDED: value } } }));
    label(json!("")).unwrap();
    Undo::by(move || drop(label(Value::Null).unwrap()))
}

/// Gives a node these addresses: a type, and the key of an IPv4 address in the plan.
fn set_addresses(node: &SpareNode, addresses: &[(&str, &str)]) {
    let typed = addresses.iter().map(|(kind, key)| json!({ "type": kind, "address": plan::address(key, Family::V4) }));
    let all: Vec<_> = typed.chain([json!({ "type": "Hostname", "address": node.name() })]).collect();
    nodes().patch_status(node.name(), json!({ "addresses": all })).unwrap();
}

/// Waits until the hub has stored a node that `holds`. What the agent saw before that has arrived too.
#[track_caller]
fn announced(node: &str, holds: impl Fn(&Value) -> bool) {
    eventually(&format!("the hub has the news of {node}"), PATIENCE, || {
        let sets = Cluster::Hub.objects("NodeSet").within("tenant-east").list()?;
        let mut all = sets.iter().flat_map(|set| status::items(&set["spec"]["nodes"]));
        let found = all.find(|found| found["name"] == node).context("it has no such node")?;
        ensure!(holds(found), "it has {found}");
        Ok(())
    });
}

#[test]
fn adding_changing_and_removing_a_node_takes_effect_and_closes_no_connection() {
    let site = Site::new("node-edits");
    let _east_1 = exclude("east-1");
    site.enters_by(&["east-2"]);
    let mut held = vec![site.hold()];

    let spare = SpareNode::beside(Cluster::East, "east-1");
    site.enters_by(&["east-1", "east-2"]);
    held.extend((0..IN_A_ROW).map(|_| site.hold()));

    set_addresses(&spare, &[("InternalIP", "east-2-spare")]);
    site.enters_by(&["east-2"]);
    set_addresses(&spare, &[("InternalIP", "east-1-spare")]);
    site.enters_by(&["east-1", "east-2"]);

    drop(spare);
    site.enters_by(&["east-2"]);
    held.iter().for_each(Connection::assert_open);
}

#[test]
fn a_cordoned_node_serves_and_one_that_the_autoscaler_will_delete_only_finishes_its_connections() {
    let site = Site::new("node-taints");
    let (_east_1, spare) = (exclude("east-1"), SpareNode::beside(Cluster::East, "east-1"));
    let zone = json!({ "labels": { "topology.kubernetes.io/zone": "cordoned" } });
    nodes().patch(spare.name(), json!({ "metadata": zone, "spec": { "unschedulable": true } })).unwrap();
    announced(spare.name(), |node| node["zone"] == "cordoned");
    site.enters_by(&["east-1", "east-2"]);

    let held: Vec<_> = (0..IN_A_ROW).map(|_| site.hold()).collect();
    let taint = json!({ "key": "ToBeDeletedByClusterAutoscaler", "effect": "NoSchedule" });
    nodes().patch(spare.name(), json!({ "spec": { "taints": [taint] } })).unwrap();
    site.enters_by(&["east-2"]);
    let mut held = held.iter();
    let still_open = machines_used(|| held.next().context("too few connections")?.ping()?.parse());
    assert_eq!(still_open.unwrap(), ["east-1", "east-2"]);
}

#[test]
fn a_node_that_is_not_ready_is_used_only_when_no_other_is_left() {
    let site = Site::new("node-ready");
    let (_east_1, spare) = (exclude("east-1"), SpareNode::beside(Cluster::East, "east-1"));
    let not_ready = json!({ "type": "Ready", "status": "False", "reason": "KubeletNotReady" });
    nodes().patch_status(spare.name(), json!({ "conditions": [not_ready] })).unwrap();
    announced(spare.name(), |node| node["notReady"] == true);
    site.enters_by(&["east-2"]);

    let _east_2 = exclude("east-2");
    site.enters_by(&["east-1"]);
    site.namespace.objects("Service").condition("web", READY, true).unwrap();
}

#[test]
fn a_node_without_the_preferred_type_of_address_uses_the_next_or_is_skipped_alone() {
    let site = Site::new("node-types");
    let _east_1 = exclude("east-1");
    site.enters_by(&["east-2"]);
    let spare = SpareNode::beside(Cluster::East, "east-1");
    set_addresses(&spare, &[("ExternalIP", "east-1-spare")]);
    announced(spare.name(), |node| status::items(&node["addresses"]).count() == 1);
    site.enters_by(&["east-1", "east-2"]);

    set_addresses(&spare, &[]);
    site.enters_by(&["east-2"]);
    eventually("the node has an Event", PATIENCE, || has_event(&nodes(), spare.name(), "NoUsableAddress"));
}

#[test]
fn excluding_every_node_is_reported_and_the_agents_settings_override_labels_and_address_types() {
    let site = Site::new("node-settings");
    let _excluded = [exclude("east-1"), exclude("east-2")];
    let message = site.reports("AllNodesExcluded");
    assert!(message.contains("nodes.includeExcluded"), "{message}");

    let spare = SpareNode::beside(Cluster::East, "east-1");
    set_addresses(&spare, &[("InternalIP", "east-2-spare"), ("ExternalIP", "east-1-spare")]);
    let has_address = |key: &str| {
        let address = json!(plan::address(key, Family::V4));
        announced(spare.name(), |node| node["addresses"][0]["ip"] == address);
    };
    has_address("east-2-spare");
    site.enters_by(&["east-2"]);

    let agent = Controller::agent(Cluster::East);
    let configure = move |include: bool, types: [&str; 2]| {
        agent.upgrade(&json!({ "nodes": { "includeExcluded": include, "addressTypes": types } }));
        agent.replicas();
    };
    let _defaults = Undo::by(move || configure(false, ["InternalIP", "ExternalIP"]));
    configure(true, ["ExternalIP", "InternalIP"]);
    has_address("east-1-spare");
    nodes().delete(spare.name()).unwrap();
    announced("east-1", |_| true);
    site.enters_by(&["east-1", "east-2"]);
}

#[test]
fn a_dead_node_costs_a_retry_and_stops_getting_udp() {
    let site = Site::new("node-dead");
    let _east_1 = exclude("east-1");
    site.enters_by(&["east-2"]);
    let spare = SpareNode::beside(Cluster::East, "east-1");
    site.enters_by(&["east-1", "east-2"]);
    let datagrams_enter_by = |machines: &[&str]| {
        eventually(&format!("datagrams enter by {machines:?}"), PATIENCE, || {
            let used = machines_used(|| site.web.timeout(Duration::from_secs(1)).udp())?;
            ensure!(used == machines, "they enter by {used:?}");
            Ok(())
        });
    };
    datagrams_enter_by(&["east-1", "east-2"]);

    let death = fault::drop_packets("east-1", &format!("ip daddr {}", spare.address(Family::V4)));
    assert_eq!(machines_used(|| site.web.timeout(PATIENCE).tcp()).unwrap(), ["east-2"]);
    datagrams_enter_by(&["east-2"]);

    drop(death);
    datagrams_enter_by(&["east-1", "east-2"]);
}
