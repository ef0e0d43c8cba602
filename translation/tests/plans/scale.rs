//! One change costs the same in a large tenant as in a small one, and many leave what a fresh start would.

use std::time::Duration;

use fairlead_proto::agent_message::Body;
use fairlead_proto::{Condition, Status, hub_message};
use fairlead_runtime::Key;
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use serde_json::{Value, json};

use crate::rig::Rig;

const BASE: &str = "
kind: GatewayClass
metadata: {name: fairlead, generation: 1}
spec: {controllerName: fairlead.dev/gateway}
---
kind: IngressClass
metadata: {name: fairlead}
spec: {controller: fairlead.dev/ingress}
---
kind: Gateway
metadata: {namespace: shop, name: front, generation: 1}
spec: {gatewayClassName: fairlead, listeners: [{name: http, protocol: HTTP, port: 80}]}
---
kind: Service
metadata: {namespace: shop, name: web}
spec: {type: NodePort, selector: {app: web}, ports: [{port: 80, nodePort: 30080}]}
---
kind: BackendTLSPolicy
metadata: {namespace: shop, name: web, generation: 1}
spec:
  targetRefs: [{group: '', kind: Service, name: web}]
  validation: {hostname: web.test, wellKnownCACertificates: System}
---
kind: Node
metadata: {name: first}
status: {addresses: [{type: InternalIP, address: 10.1.0.1}], conditions: [{type: Ready, status: 'True'}]}
";
const KINDS: [&str; 4] = ["Service", "HTTPRoute", "Ingress", "Node"];
/// Longer than any wait.
const AGES: Duration = Duration::from_secs(600);

/// The work that the agent did before it came to rest.
#[derive(Debug, Default, PartialEq)]
struct Work {
    runs: usize,
    reads: usize,
    /// Objects sent to the hub, or withdrawn.
    messages: usize,
    /// The kind of each object whose status was written.
    writes: Vec<String>,
    events: usize,
}

fn key(kind: &str, number: u16) -> Key {
    Key::new(if kind == "Node" { "" } else { "shop" }, format!("n{number}"))
}

/// An object of one of [`KINDS`]. A route or an Ingress sends to `backend`.
fn object(kind: &str, number: u16, backend: &str) -> Value {
    let (Key { namespace, name }, [high, low]) = (key(kind, number), number.to_be_bytes());
    let (host, address) = (format!("{name}.test"), format!("10.0.{high}.{low}"));
    let mut object = match kind {
        "Service" => json!({"spec": {
            "type": "LoadBalancer",
            "selector": {"app": backend},
            "ports": [{"port": 80, "nodePort": 31_000 + number}],
        }}),
        "HTTPRoute" => json!({"spec": {
            "parentRefs": [{"name": "front"}],
            "hostnames": [host],
            "rules": [{"backendRefs": [{"name": backend, "port": 80}]}],
        }}),
        "Ingress" => {
            let backend = json!({"service": {"name": backend, "port": {"number": 80}}});
            let paths = [json!({"path": "/", "pathType": "Prefix", "backend": backend})];
            json!({"spec": {"ingressClassName": "fairlead", "rules": [{"host": host, "http": {"paths": paths}}]}})
        }
        _ => json!({"status": {"addresses": [{"type": "InternalIP", "address": address}]}}),
    };
    object["kind"] = json!(kind);
    object["metadata"] = json!({"namespace": namespace, "name": name});
    object
}

/// A connected agent at rest, with so many objects of each kind.
fn tenant(each: u16) -> Rig {
    let mut rig = Rig::new(&[]);
    crate::services::import_nothing(&mut rig);
    rig.connect();
    while rig.planner().catalog().next_message().is_some() {}
    rig.load(BASE);
    KINDS.iter().for_each(|kind| (0..each).for_each(|number| rig.put(object(kind, number, "web"))));
    rest(&mut rig);
    rig
}

/// Has the hub serve whatever it is sent, stores each status, and lets time pass only when nothing else happens.
fn rest(rig: &mut Rig) -> Work {
    let (mut work, reads, events) = (Work::default(), rig.planner().reads(), rig.events.len());
    loop {
        let before = work.runs;
        work.runs += rig.settle().len();
        let messages: Vec<_> = std::iter::from_fn(|| rig.planner().catalog().next_message()).collect();
        work.messages += messages.len();
        work.runs += messages.into_iter().filter_map(served).map(|answer| rig.hear(answer).len()).sum::<usize>();
        work.writes.extend(rig.store().into_iter().map(|target| target.kind.name.into_owned()));
        work.runs += rig.settle().len();
        if work.runs == before {
            work.runs += rig.advance(AGES).len();
        }
        if work.runs == before {
            return Work { reads: rig.planner().reads() - reads, events: rig.events.len() - events, ..work };
        }
    }
}

fn served(message: Body) -> Option<hub_message::Body> {
    let Body::Put(put) = message else { return None };
    let holds = |kind: &str| Condition { r#type: kind.into(), holds: true, reason: kind.into(), ..Default::default() };
    Some(hub_message::Body::Status(Status {
        kind: put.object?.kind().into(),
        name: put.name,
        digest: put.digest,
        addresses: vec!["192.0.2.1".into()],
        conditions: vec![holds("Accepted"), holds("Ready")],
        ..Status::default()
    }))
}

#[test]
fn one_object_comes_and_goes_with_the_same_work_among_thousands_and_leaves_nothing_behind() {
    const NEW: u16 = 9_999;
    let work = |each| {
        let mut rig = tenant(each);
        let kept = rig.planner().kept();
        let mut work = KINDS.map(|kind| {
            rig.put(object(kind, NEW, "web"));
            let coming = rest(&mut rig);
            rig.remove(kind, &key(kind, NEW).to_string());
            (coming, rest(&mut rig))
        });
        assert_eq!(rig.planner().kept(), kept);
        // The nodes are one object at the hub, so each of their job's runs reads them all.
        let [.., (coming, going)] = &mut work;
        [coming, going].into_iter().for_each(|work| work.reads -= work.runs * usize::from(each));
        work
    };
    let few = work(10);
    let written: [&[&str]; 4] = [&["Service"], &["HTTPRoute", "Gateway"], &["Ingress"], &[]];
    for ((coming, going), written) in few.iter().zip(written) {
        assert_eq!(coming.writes, written);
        assert_eq!((coming.messages, coming.events, going.messages), (1, 0, 1), "{written:?}");
    }
    assert_eq!(work(600), few);
}

#[test]
fn any_run_of_changes_leaves_what_a_start_from_nothing_makes() {
    for seed in 0..8 {
        let (mut rig, mut random) = (tenant(3), StdRng::seed_from_u64(seed));
        for _ in 0..60 {
            let (kind, number) = (KINDS[random.random_range(0..KINDS.len())], random.random_range(0..5));
            let backend = ["web", "n0", "n1"][random.random_range(0..3)];
            let old = rig.objects.get(&(kind.to_owned(), key(kind, number))).cloned();
            match old {
                Some(_) if random.random_bool(0.4) => rig.remove(kind, &key(kind, number).to_string()),
                Some(mut old) => {
                    old["spec"] = object(kind, number, backend)["spec"].take();
                    rig.put(old);
                }
                None => rig.put(object(kind, number, backend)),
            }
            match random.random_range(0..4) {
                0 => drop(rest(&mut rig)),
                steps => (1..steps).for_each(|_| drop(rig.step())),
            }
        }
        rest(&mut rig);

        let mut fresh = Rig::new(&[]);
        fresh.connect();
        for mut object in rig.objects.values().cloned() {
            if object["kind"] != "Node" {
                object.as_object_mut().unwrap().remove("status");
            }
            fresh.put(object);
        }
        rest(&mut fresh);
        assert_eq!(rig.hub(), fresh.hub(), "seed {seed}");
        for (id, object) in &rig.objects {
            // A policy that has lost its routes keeps an empty list.
            let status = Some(&object["status"]).filter(|status| **status != json!({"ancestors": []}));
            assert_eq!(*status.unwrap_or(&Value::Null), fresh.objects[id]["status"], "seed {seed}: {id:?}");
        }
    }
}
