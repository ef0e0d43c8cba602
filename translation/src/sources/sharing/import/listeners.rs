//! Keeps one ImportListeners for each load balancer behind the tunnel, which tells the connectors where to listen.

use fairlead_api::tenant_cluster::{DOMAIN, ImportListeners, ImportListenersSpec};
use fairlead_proto::{LoadBalancer, Port, Reason};
use fairlead_runtime::{Key, Write};
use serde_json::json;

use crate::cache::{Part, Source, Watched};
use crate::engine::{Fact, Job, JobContext};
use crate::transport;

pub const JOB: Job = Job::new("import-listeners", run);

/// What the agent keeps of an ImportListeners.
#[derive(PartialEq)]
pub struct Stored(ImportListenersSpec);

impl Watched for Stored {
    const SOURCE: Source = Source {
        part: Part::OwnNamespace,
        ..Source::custom(DOMAIN, "ImportListeners", "importlisteners", &["v1alpha1"])
    };
    type Wire = ImportListeners;

    fn of(listeners: ImportListeners) -> Self {
        Self(listeners.spec)
    }
}

#[derive(PartialEq)]
struct Wanted(ImportListenersSpec);

impl Fact for Wanted {
    const JOB: Option<Job> = Some(JOB);
}

/// Why an ImportListeners is not as it should be.
#[derive(PartialEq)]
struct Unwritten(String);

impl Fact for Unwritten {}

/// How far the connectors are with one load balancer.
pub struct Listening {
    /// Whether the API server has all of the load balancer's ports.
    pub is_stored: bool,
    /// Why the connectors cannot carry its traffic, as a reason and a message.
    pub hindrance: Option<String>,
}

/// Has the connectors listen for the load balancer `name`, for as long as the job repeats this.
pub fn need(cx: &JobContext, name: &str, balancer: &LoadBalancer) -> Listening {
    let namespace = &cx.options().pod.namespace;
    let key = Key::new(&**namespace, name);
    let ports = balancer.listeners.iter().map(|it| Port { protocol: it.backend_protocol(), ..it.key() }.to_string());
    let spec = ImportListenersSpec { load_balancer: name.into(), ports: ports.collect() };
    let is_stored = cx.get::<Stored>(&key).is_some_and(|stored| stored.0 == spec);
    cx.out.publish(&key, Wanted(spec));
    transport::note_use(cx);

    let unwritten = cx.facts(&key).next().map(|Unwritten(cause)| {
        format!("{}: The connectors do not listen for all of its mirrors, since {cause}.", Reason::WriteFailed)
    });
    let down = transport::fault(cx).map(|cause| {
        format!(
            "{}: No connector has a tunnel to the hub: {cause}. Check that the connectors in {namespace} run, and that \
             they can reach the relay.",
            Reason::TunnelDown
        )
    });
    Listening { is_stored, hindrance: unwritten.or(down) }
}

fn run(cx: &JobContext, key: &Key) {
    let existing = cx.get::<Stored>(key);
    let Some(Wanted(spec)) = cx.facts(key).next() else {
        return existing.into_iter().for_each(|it| cx.out.write(Write::delete::<ImportListeners>(key, &it.revision)));
    };
    let write = match existing {
        Some(existing) if existing.0 == *spec => return,
        Some(existing) => Write::replace::<ImportListeners>(key, &existing.revision, vec![("/spec", json!(spec))]),
        None => Write::create::<ImportListeners>(key, ImportListeners::new(&key.name, spec.clone())),
    };
    if let Some(cause) = cx.write_or_explain::<Stored>(write) {
        cx.out.publish(key, Unwritten(cause));
    }
}
