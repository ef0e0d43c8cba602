//! Services as load balancers. Each `*.yaml` here is a cluster, and `*.golden.json` what becomes of it.

mod meanwhile;
mod names;
mod waits;

use std::collections::BTreeMap;
use std::path::Path;
use std::time::Duration;

use fairlead_proto::{Condition, Refusal, Status, hub_message};
use fairlead_runtime::{Action, Key};
use fairlead_translation::cache::{HealthPortState, Update};
use fairlead_translation::catalog::Desired;
use fairlead_translation::sources::service;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::rig::Rig;

const CASES: [&str; 7] = ["all-excluded", "claims", "companions", "fields", "nodes", "own-class-only", "unhonoured"];
/// How long a new Service goes without a status.
const PATIENCE: Duration = Duration::from_secs(2);

/// Objects by name, all in one namespace, and what the hub says about the Services.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Case {
    flags: Vec<String>,
    nodes: BTreeMap<String, Value>,
    services: BTreeMap<String, Value>,
    slices: BTreeMap<String, Value>,
    hub: BTreeMap<String, Reply>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Reply {
    addresses: Vec<String>,
    pending: bool,
    refused: bool,
    outdated: bool,
    /// Why the load balancer is not ready, although it has addresses.
    unready: Option<String>,
}

fn key(name: &str) -> Key {
    Key::new("shop", name)
}

fn object(kind: &str, name: &str, body: &Value) -> Value {
    let mut object = body.clone();
    object["kind"] = json!(kind);
    object["metadata"]["name"] = json!(name);
    if kind != "Node" {
        object["metadata"]["namespace"] = json!("shop");
    }
    object
}

/// Puts in selectors and the record of them, so that the agent writes neither.
pub fn import_nothing(rig: &mut Rig) {
    for name in ["service-selector", "service-selector-applied"] {
        let metadata = json!({"namespace": "fairlead-system", "name": name});
        rig.put(json!({"kind": "ConfigMap", "metadata": metadata, "data": {"selectorConfiguration": "[]"}}));
    }
}

fn node_set(rig: &mut Rig) -> fairlead_proto::NodeSet {
    let set = |desired| match desired {
        Desired::Present(_, fairlead_proto::put::Object::NodeSet(set)) => Some(set),
        _ => None,
    };
    rig.hub().into_values().find_map(set).unwrap()
}

impl Reply {
    fn send(&self, rig: &mut Rig, service: &str) {
        let id = service::id(&key(service));
        let Some(Desired::Present(digest, _)) = rig.hub().remove(&id) else { return };
        let digest = if self.outdated { vec![0; 16] } else { digest.as_bytes().to_vec() };
        let (kind, name) = (id.0.into(), id.1);
        if self.refused {
            let (reason, message) = ("OverLimit".into(), "The tenant is at its limit.".into());
            let refusal = Refusal { kind, name, digest, reason, ..Default::default() };
            rig.hear(hub_message::Body::Refusal(Refusal { message, ..refusal }));
            return;
        }
        let holds = !self.addresses.is_empty() && self.unready.is_none();
        let reason = self.unready.as_deref().unwrap_or(if holds { "Serving" } else { "NoAddress" });
        let ready = Condition { r#type: "Ready".into(), holds, reason: reason.into(), message: format!("{reason}.") };
        rig.hear(hub_message::Body::Status(Status {
            kind,
            name,
            digest,
            addresses: self.addresses.clone(),
            addresses_pending: self.pending,
            conditions: vec![ready],
            ..Default::default()
        }));
    }
}

impl Case {
    fn read(name: &str) -> Self {
        let path = Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("tests/plans/services/{name}.yaml"));
        serde_saphyr::from_str(&std::fs::read_to_string(path).unwrap()).unwrap()
    }

    fn plan(&self, connected: bool) -> Rig {
        let flags = self.flags.iter().map(String::as_str).chain(["--ingress=false", "--gateway-api=false"]);
        let mut rig = Rig::new(&flags.collect::<Vec<_>>());
        import_nothing(&mut rig);
        for (kind, objects) in [("Node", &self.nodes), ("Service", &self.services), ("EndpointSlice", &self.slices)] {
            objects.iter().for_each(|(name, body)| rig.put(object(kind, name, body)));
        }
        rig.settle();
        if connected {
            rig.connect();
            self.hub.iter().for_each(|(service, reply)| reply.send(&mut rig, service));
        }
        rig.advance(PATIENCE);
        rig
    }
}

#[test]
fn every_case_gives_its_golden_file() {
    for name in CASES {
        Case::read(name).plan(true).assert_golden(&format!("services/{name}"));
    }
}

#[test]
fn nodes_are_described_by_their_preferred_addresses() {
    let set = node_set(&mut Case::read("nodes").plan(false));
    let expected: Value = serde_json::from_str(include_str!("node-set.json")).unwrap();
    assert_eq!(json!(set), expected);
}

#[test]
fn the_health_port_is_sent_only_if_a_node_answers_there_or_the_chart_names_it() {
    for (setting, finding, expected) in [
        ("auto", HealthPortState::Open, 10256),
        ("auto", HealthPortState::Closed, 0),
        ("10256", HealthPortState::Closed, 10256),
        ("0", HealthPortState::Open, 0),
    ] {
        let mut rig = Rig::new(&["--node-health-port", setting]);
        rig.settle();
        rig.apply(Update::HealthPort(finding));
        rig.settle();
        assert_eq!(node_set(&mut rig).health_port, expected, "{setting}");
    }
}

#[test]
fn once_a_status_is_written_neither_a_resync_nor_a_restart_writes_again() {
    for name in CASES {
        let mut case = Case::read(name);
        let mut first = case.plan(true);
        for write in first.writes().into_iter().filter(|write| write.status) {
            let Action::Replace(_, fields) = &write.action else { panic!("{write:?} has no precondition") };
            for (pointer, value) in fields {
                let service = case.services.get_mut(&*write.target.key.name).unwrap();
                service["status"][pointer.trim_start_matches("/status/")] = value.clone();
            }
        }
        for connected in [true, false] {
            let mut again = case.plan(connected);
            assert_eq!(again.writes().into_iter().find(|write| write.status), None, "in {name}");
            assert_eq!(again.hub(), first.hub(), "in {name}");
        }
    }
}

#[test]
fn an_unready_answer_is_a_warning_unless_it_passes_or_the_agent_knows_the_cause() {
    let warnings = |service: &str, reason: &str| {
        let mut case = Case::read("fields");
        let mut astray = case.services["plain"].clone();
        astray["metadata"]["annotations"] = json!({"fairlead.dev/node-selector": "pool=none"});
        case.services.insert("astray".into(), astray);
        let reply = Reply { addresses: vec!["192.0.2.1".into()], unready: Some(reason.into()), ..Reply::default() };
        case.hub.insert(service.into(), reply);
        let start = format!("Service shop/{service}: Warning ");
        let reason = |event: &String| Some(event.strip_prefix(&start)?.split_once(':')?.0.to_owned());
        case.plan(true).events.iter().filter_map(reason).collect::<Vec<_>>()
    };
    assert_eq!(warnings("plain", "ProxyNotReady"), ["ProxyNotReady"]);
    assert!(warnings("plain", "ProxyStarting").is_empty());
    assert_eq!(warnings("astray", "NoNodes"), ["NoMatchingNodes"]);
}

#[test]
fn a_change_concerns_only_what_it_touches() {
    let case = Case::read("fields");
    let mut rig = case.plan(false);
    let mut node = object("Node", "a", &case.nodes["a"]);
    let settle = |rig: &mut Rig| {
        let mut ran: Vec<_> = rig.settle().iter().map(|it| format!("{} {}", it.job.name, it.key)).collect();
        ran.sort();
        ran
    };
    let mut change = |object: &Value| {
        rig.put(object.clone());
        settle(&mut rig)
    };
    let of_nodes = ["node-selector pool in (edge)", "nodes "];
    node["status"]["conditions"][0]["lastHeartbeatTime"] = json!("2030-01-01T00:00:00Z");
    assert_eq!(change(&node), [""; 0]);
    node["status"]["conditions"][0]["status"] = json!("Unknown");
    assert_eq!(change(&node), of_nodes);
    node["metadata"]["labels"]["pool"] = json!("core");
    assert_eq!(change(&node), [&of_nodes[..], &["service shop/annotated"]].concat());

    let mut slice = object("EndpointSlice", "plain-4", &case.slices["local-4"]);
    slice["metadata"]["labels"]["kubernetes.io/service-name"] = json!("plain");
    change(&slice);
    slice["endpoints"][0]["addresses"] = json!(["10.9.9.9"]);
    assert!(change(&slice).iter().all(|subject| subject.starts_with("ready-pods")), "only its pods are counted again");
    rig.remove("EndpointSlice", "shop/local-4");
    let ran = settle(&mut rig);
    assert!(ran.len() == 2 && ran[1] == "service shop/local", "{ran:?}");
}
