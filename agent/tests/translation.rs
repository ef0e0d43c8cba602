//! Plans each cluster in `cases/*.yaml` and compares the outcome with `cases/*.golden.json`.
//!
//! `UPDATE_GOLDEN=1 cargo test -p fairlead-agent --test translation` writes those files again.
#![allow(clippy::unwrap_used, reason = "a test's own fixtures")]

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use clap::Parser;
use fairlead_agent::catalog::{Answer, Description};
use fairlead_agent::cluster::{Cluster, Node, Service, Slice, Subject, Update};
use fairlead_agent::nodes::{self, Nodes};
use fairlead_agent::notice::Notice;
use fairlead_agent::options::{Options, Policy};
use fairlead_agent::service::{self, Context, Plan};
use fairlead_proto::put::Object;
use fairlead_proto::{Condition, Refusal, Status};
use fairlead_runtime::{Action, Event, Failures, Key, Stamp, Write};
use jiff::Timestamp;
use serde::Deserialize;
use serde_json::{Value, json};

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
    /// Why it is not ready, although it has addresses.
    unready: Option<String>,
}

fn key(name: &str) -> Key {
    Key::new("shop", name)
}

fn put<K: serde::de::DeserializeOwned, T>(key: Key, version: &str, object: &Value, project: fn(K) -> T) -> Event<T> {
    let stamp = Stamp { uid: format!("uid-{}", &key.name[..key.name.len().min(20)]).into(), version: version.into() };
    Event::Put(key, stamp, project(serde_json::from_value(object.clone()).unwrap()))
}

impl Reply {
    fn answer(&self, description: &Description) -> Option<Answer> {
        let Description::Present(digest, _) = description else { return None };
        let digest = if self.outdated { vec![0; 16] } else { digest.as_bytes().to_vec() };
        if self.refused {
            let (reason, message) = ("OverLimit".into(), "The tenant is at its limit.".into());
            return Some(Answer::Refusal(Refusal { digest, reason, message, ..Default::default() }));
        }
        let holds = !self.addresses.is_empty() && self.unready.is_none();
        let reason = self.unready.as_deref().unwrap_or(if holds { "Serving" } else { "NoAddress" });
        Some(Answer::Status(Status {
            digest,
            addresses: self.addresses.clone(),
            addresses_pending: self.pending,
            conditions: vec![Condition {
                r#type: "Ready".into(),
                holds,
                reason: reason.into(),
                message: format!("{reason}."),
            }],
            ..Default::default()
        }))
    }
}

impl Case {
    fn all() -> Vec<(PathBuf, Self)> {
        let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/cases");
        let paths = folder.read_dir().unwrap().map(|entry| entry.unwrap().path());
        paths.filter(|path| path.extension().unwrap() == "yaml").map(|path| (path.clone(), Self::read(&path))).collect()
    }

    fn read(path: &Path) -> Self {
        serde_saphyr::from_str(&std::fs::read_to_string(path).unwrap()).unwrap()
    }

    fn load(&self) -> (Cluster, Policy, Nodes) {
        let mut cluster = Cluster::default();
        for (name, node) in &self.nodes {
            cluster.apply(Update::Node(put(Key::cluster(&**name), "1", node, Node::of)));
        }
        for (name, service) in &self.services {
            cluster.apply(Update::Service(put(key(name), "1", service, Service::of)));
        }
        for (name, slice) in &self.slices {
            cluster.apply(Update::Slice(put(key(name), "1", slice, Slice::of)));
        }
        let arguments = ["fairlead-agent", "--hub=hub.test"].into_iter().chain(self.flags.iter().map(String::as_str));
        let policy = Options::parse_from(arguments).policy;
        let nodes = nodes::describe(&cluster, &policy);
        (cluster, policy, nodes)
    }

    fn plans(&self, connected: bool, second: i64) -> BTreeMap<String, Plan> {
        let (cluster, policy, nodes) = self.load();
        let (failures, now) = (Failures::new(), Timestamp::from_second(second).unwrap());
        let shortage = nodes.shortage.as_ref();
        let context = Context { cluster: &cluster, policy: &policy, shortage, failures: &failures, answer: None, now };
        let plan = |key: Key| {
            let reply = self.hub.get(&*key.name).filter(|_| connected);
            let answer = reply.and_then(|reply| reply.answer(&service::plan(&key, context).description));
            (key.name.to_string(), service::plan(&key, Context { answer: answer.as_ref(), ..context }))
        };
        cluster.service_keys().into_iter().map(plan).collect()
    }
}

fn show_notice(notice: &Notice) -> String {
    format!("{} {}: {}", if notice.warning { "Warning" } else { "Normal" }, notice.reason, notice.message)
}

fn show_write(write: &Write) -> Value {
    match &write.action {
        Action::Create(body) => json!({"create": body}),
        Action::Replace(_, fields) => {
            json!({"in": write.target.to_string(), "set": BTreeMap::from_iter(fields.clone())})
        }
        Action::Delete(_) => json!({"delete": write.target.to_string()}),
        other => panic!("{other:?} has no precondition"),
    }
}

fn show_plan(plan: &Plan) -> Value {
    let mut shown = json!({
        "hub": match &plan.description {
            Description::Present(_, Object::LoadBalancer(balancer)) => json!(balancer),
            other => json!(format!("{other:?}")),
        },
        "writes": plan.companion.iter().chain(&plan.status).map(show_write).collect::<Vec<_>>(),
        "afterDrain": plan.after_drain.iter().map(show_write).collect::<Vec<_>>(),
        "events": plan.news.iter().chain(&plan.asides).map(show_notice).collect::<Vec<_>>(),
    });
    shown.as_object_mut().unwrap().retain(|_, value| *value != json!([]));
    shown
}

#[test]
fn every_case_gives_its_golden_file() {
    for (path, case) in Case::all() {
        let (_, _, nodes) = case.load();
        let skipped: BTreeMap<_, _> =
            nodes.skipped.iter().map(|(key, why)| (key.to_string(), show_notice(why))).collect();
        let plans: BTreeMap<_, _> =
            case.plans(true, 0).into_iter().map(|(name, plan)| (name, show_plan(&plan))).collect();
        let mut outcome = json!({"nodeSet": nodes.set, "skippedNodes": skipped, "services": plans});
        outcome.sort_all_objects();
        let (golden, text) = (path.with_extension("golden.json"), format!("{outcome:#}\n"));
        if std::env::var_os("UPDATE_GOLDEN").is_some() {
            std::fs::write(&golden, &text).unwrap();
        }
        assert_eq!(std::fs::read_to_string(&golden).unwrap(), text, "{}", golden.display());
    }
}

#[test]
fn once_a_status_is_written_neither_a_resync_nor_a_restart_writes_again() {
    for (path, mut case) in Case::all() {
        let first = case.plans(true, 0);
        for (name, plan) in &first {
            let Some(Write { action: Action::Replace(_, fields), .. }) = &plan.status else { continue };
            for (pointer, value) in fields {
                case.services.get_mut(name).unwrap()["status"][pointer.trim_start_matches("/status/")] = value.clone();
            }
        }
        for connected in [true, false] {
            for (name, plan) in case.plans(connected, 60) {
                assert_eq!((plan.status, plan.news), (None, vec![]), "{name} in {}", path.display());
                assert_eq!(plan.description, first[&name].description, "{name} in {}", path.display());
            }
        }
    }
}

#[test]
fn an_unready_answer_is_a_warning_unless_it_passes_or_the_agent_knows_the_cause() {
    let warnings = |service: &str, reason: &str| {
        let mut case = Case::read(&Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/cases/fields.yaml"));
        let mut astray = case.services["plain"].clone();
        astray["metadata"]["annotations"] = json!({"fairlead.dev/node-selector": "pool=none"});
        case.services.insert("astray".into(), astray);
        let reply = Reply { addresses: vec!["192.0.2.1".into()], unready: Some(reason.into()), ..Reply::default() };
        case.hub.insert(service.into(), reply);
        let news = case.plans(true, 0).remove(service).unwrap().news;
        news.into_iter().filter(|notice| notice.warning).map(|notice| notice.reason).collect::<Vec<_>>()
    };
    assert_eq!(warnings("plain", "ProxyNotReady"), ["ProxyNotReady"]);
    assert!(warnings("plain", "ProxyStarting").is_empty());
    assert_eq!(warnings("astray", "NoNodes"), ["NoMatchingNodes"]);
}

#[test]
fn a_change_concerns_only_what_it_touches() {
    let case = Case::read(&Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/cases/fields.yaml"));
    let (mut cluster, ..) = case.load();
    let mut node = case.nodes["a"].clone();
    let mut change =
        |version, node: &Value| cluster.apply(Update::Node(put(Key::cluster("a"), version, node, Node::of))).subjects;
    node["status"]["conditions"][0]["lastHeartbeatTime"] = json!("2030-01-01T00:00:00Z");
    assert_eq!(change("2", &node), []);
    node["status"]["conditions"][0]["status"] = json!("Unknown");
    assert_eq!(change("3", &node), [Subject::Nodes]);
    node["metadata"]["labels"]["pool"] = json!("core");
    assert_eq!(change("4", &node), [Subject::Nodes, Subject::Service(key("annotated"))]);

    let mut slice = case.slices["local-4"].clone();
    slice["metadata"]["labels"]["kubernetes.io/service-name"] = json!("plain");
    assert_eq!(cluster.apply(Update::Slice(put(key("plain-4"), "5", &slice, Slice::of))).subjects, []);
    assert_eq!(cluster.apply(Update::Slice(Event::Gone(key("local-4")))).subjects, [Subject::Service(key("local"))]);
}
