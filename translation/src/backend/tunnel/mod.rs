//! What a Service needs to be reached by tunnel: a PublishedService for the connectors, and a PodSet for the hub.
//!
//! ```text
//! any job ─────── need ─────▶ PortUse ─▶ debounce ─▶ WantedPort ─▶ publish ─▶ the PublishedService
//!    ▲     observe_existing ─────┘                                   │ └─▶ Listed ─▶ pod_set ─▶ the PodSet
//!    └─────────────────────────── Unpublished ───────────────────────┘
//! ```
//!
//! No job waits for either. A connector waits a moment for a PublishedService, and picks the pod itself without a PodSet.

pub(crate) mod pod_set;

use std::collections::BTreeMap;

use fairlead_api::tenant_cluster::{
    PublishedPort, PublishedService, PublishedServiceSpec, allows_external_name, carried_port,
};
use fairlead_proto::backend::Target;
use fairlead_proto::{Backend, Port, Reason, Tunnel, names};
use fairlead_runtime::{Entry, Key, Write};
use serde_json::json;

use crate::cache::{Published, Service};
use crate::engine::{Fact, Job, JobContext, Reader};
use crate::notice::Notice;
use crate::transport;

pub(super) const OBSERVE_EXISTING: Job = Job::new("published-existing", observe_existing);
const DEBOUNCE: Job = Job::new("published-port", debounce);
const PUBLISH: Job = Job::new("published-service", publish);

/// Whether each peer may use a port, as in [`PublishedPort::exported_to`].
pub(crate) type Peers = BTreeMap<String, bool>;

/// One port of a Service, and whether the publishing job needs the port or has only seen it.
#[derive(Clone, PartialEq)]
struct PortUse {
    service: Key,
    port: Port,
    needed: bool,
    /// The peers, if the job is the Service's export.
    peers: Option<Peers>,
    /// The name outside the cluster to dial, if the Service exists only as a stream's target.
    outside: Option<String>,
}

/// A port that must be published: it is needed, or is still draining.
#[derive(PartialEq)]
struct WantedPort(PortUse);

/// Why the connectors have not been told of some ports of a Service.
#[derive(PartialEq)]
struct Unpublished {
    ports: Vec<Port>,
    cause: String,
}

impl Fact for PortUse {
    const JOB: Option<Job> = Some(DEBOUNCE);
}

impl Fact for WantedPort {
    const JOB: Option<Job> = Some(PUBLISH);
}

impl Fact for Unpublished {}

/// Has a port published, for as long as the job repeats this.
pub(super) fn need(cx: &JobContext, service: &Key, port: Port, peers: Option<&Peers>) {
    publish_use(cx, PortUse { service: service.clone(), port, needed: true, peers: peers.cloned(), outside: None });
}

/// Has a port of the outside name `name` published as that of `service`, for as long as the job repeats this.
pub(super) fn need_outside(cx: &JobContext, service: &Key, port: Port, name: &str) {
    publish_use(cx, PortUse { service: service.clone(), port, needed: true, peers: None, outside: Some(name.into()) });
}

fn publish_use(cx: &JobContext, port_use: PortUse) {
    let PortUse { service, port, .. } = &port_use;
    cx.out.publish(&service.sibling(format!("{}/{port}", service.name)), port_use);
}

/// What the API server has stored of a port's publication.
pub(super) fn stored<'a>(cx: &Reader<'a>, service: &Key, port: Port) -> Option<&'a PublishedPort> {
    cx.get::<Published>(&key_of(cx, service))?.0.port(port)
}

/// The Service that a backend reaches by tunnel, and its port's number.
pub(crate) fn service_of(backend: &Backend) -> Option<(Key, u32)> {
    match backend.target.as_ref()? {
        Target::Tunnel(Tunnel { namespace, service, port }) => Some((Key::new(&**namespace, &**service), *port)),
        Target::NodePort(_) | Target::Export(_) => None,
    }
}

/// Why those of `backends` that take the tunnel get no traffic, if they get none.
pub(crate) fn outage<'b>(cx: &Reader, backends: impl IntoIterator<Item = &'b Backend>) -> Option<Notice> {
    backends.into_iter().filter_map(service_of).find_map(|(service, number)| {
        if let Some(cause) = transport::fault(cx) {
            let message = format!(
                "No connector has a tunnel to the hub, so no traffic reaches the pods: {cause}. Check that the \
                 connectors in {} run, and that they can reach the relay.",
                cx.options().pod.namespace
            );
            return Some(Notice::warning(Reason::TunnelDown, message));
        }
        let Unpublished { ports, cause } = cx.facts(&service).next()?;
        let message = format!("The connectors refuse to dial the Service {service}, since {cause}.");
        ports
            .iter()
            .any(|port| number == u32::from(port.number))
            .then(|| Notice::warning(Reason::PublicationFailed, message))
    })
}

fn key_of(cx: &Reader, service: &Key) -> Key {
    Key::new(&*cx.options().pod.namespace, names::pod_set(&service.namespace, &service.name))
}

/// Publishes the ports of an existing PublishedService, so that they drain and go even if nothing needs them in this
/// term. One that the agent cannot have written goes at once, since the connectors would obey it.
fn observe_existing(cx: &JobContext, key: &Key) {
    let Some(published) = cx.get::<Published>(key) else { return };
    let service = Key::new(&*published.0.namespace, &*published.0.service);
    let ports: Vec<_> = published.0.ports.iter().filter_map(|it| Port::parse(&it.port)).collect();
    if key_of(cx, &service) != *key || ports.is_empty() {
        return cx.out.write(Write::delete::<PublishedService>(key, &published.revision));
    }
    for port in ports {
        publish_use(cx, PortUse { service: service.clone(), port, needed: false, peers: None, outside: None });
    }
}

fn debounce(cx: &JobContext, key: &Key) {
    let uses: Vec<&PortUse> = cx.facts(key).collect();
    let Some(first) = uses.first() else { return };
    let needed = uses.iter().any(|port_use| port_use.needed);
    if needed || transport::keeps_unused(cx) || !cx.has_lasted("drain", cx.options().companion_drain) {
        let peers = uses.iter().find_map(|port_use| port_use.peers.clone());
        let outside = uses.iter().find_map(|port_use| port_use.outside.clone());
        cx.out.publish(&first.service, WantedPort(PortUse { needed, peers, outside, ..PortUse::clone(first) }));
    }
}

fn publish(cx: &JobContext, service: &Key) {
    let (key, wanted) = (key_of(cx, service), cx.facts::<WantedPort>(service).map(|it| &it.0).collect::<Vec<_>>());
    if wanted.is_empty() {
        // Untracked: while a PublishedService exists, the facts about its ports run this job. What the hub holds of an
        // unreadable Service may still lead here.
        let existing = cx.untracked().get::<Published>(&key).filter(|_| cx.unreadable::<Service>(service).is_none());
        return existing.into_iter().for_each(|it| cx.out.write(Write::delete::<PublishedService>(&key, &it.revision)));
    }
    cx.out.publish(service, pod_set::Listed);
    let needed = || wanted.iter().filter(|port_use| port_use.needed).map(|port_use| port_use.port);
    if needed().next().is_some() {
        transport::note_use(cx);
    }
    let existing = cx.get::<Published>(&key);
    let Some(spec) = describe(cx, service, &wanted, existing.map(|existing| &existing.0)) else { return };
    let write = match existing {
        Some(existing) if existing.0 == spec => return,
        Some(existing) => Write::replace::<PublishedService>(&key, &existing.revision, vec![("/spec", json!(spec))]),
        None => Write::create::<PublishedService>(&key, PublishedService::new(&key.name, spec)),
    };
    if let Some(cause) = cx.write_or_explain::<Published>(write) {
        let ports = needed().filter(|port| existing.is_none_or(|existing| existing.0.port(*port).is_none())).collect();
        cx.out.publish(service, Unpublished { ports, cause });
    }
}

/// What the connectors may dial. A port that only drains stays as it was, whatever has become of its Service.
fn describe(
    cx: &Reader,
    key: &Key,
    wanted: &[&PortUse],
    old: Option<&PublishedServiceSpec>,
) -> Option<PublishedServiceSpec> {
    if let Some(name) = wanted.iter().find_map(|port_use| port_use.outside.clone()) {
        let ports =
            wanted.iter().map(|port_use| PublishedPort { port: port_use.port.to_string(), ..Default::default() });
        let (namespace, service) = (key.namespace.to_string(), key.name.to_string());
        let external_name = Some(name);
        return Some(PublishedServiceSpec {
            namespace,
            service,
            external_name,
            ports: ports.collect(),
            ..Default::default()
        });
    }
    let allowed = |name: &str| allows_external_name(&cx.options().tunnel.external_names, name);
    let service: Option<&Entry<Service>> = cx
        .service(key)
        .filter(|service| wanted.iter().any(|port_use| port_use.needed) && service.external_name().is_none_or(allowed));
    let port = |port_use: &&PortUse| {
        let old = old.and_then(|old| old.port(port_use.port));
        let published = match service.filter(|_| port_use.needed) {
            Some(service) => describe_port(service, port_use.port),
            None => old?.clone(),
        };
        // A peer loses a port with its export, except while the hub may still carry that export by tunnel.
        let kept = || old.filter(|old| !old.exported_to.is_empty() && transport::keeps_unused(cx));
        let exported_to = port_use.peers.as_ref().or_else(|| Some(&kept()?.exported_to)).cloned().unwrap_or_default();
        Some(PublishedPort { exported_to, ..published })
    };
    let mut ports: Vec<_> = wanted.iter().filter_map(port).collect();
    ports.sort_by_key(|published| Port::parse(&published.port));
    let Some(service) = service else {
        return Some(PublishedServiceSpec { ports, ..old?.clone() }).filter(|spec| !spec.ports.is_empty());
    };
    Some(PublishedServiceSpec {
        namespace: key.namespace.to_string(),
        service: key.name.to_string(),
        uid: service.revision.uid.to_string(),
        family: service.families().first().map(ToString::to_string).unwrap_or_default(),
        external_name: service.external_name().map(|name| name.trim_end_matches('.').to_ascii_lowercase()),
        ports,
    })
}

fn describe_port(service: &Service, port: Port) -> PublishedPort {
    let listed = service.ports().iter().find(|listed| carried_port(listed) == Some(port));
    let target_port = listed.filter(|_| service.external_name().is_some()).and_then(super::alias::target_number);
    PublishedPort {
        port: port.to_string(),
        name: listed.and_then(|listed| listed.name.clone()).unwrap_or_default(),
        target_port: target_port.filter(|number| *number != port.number),
        exported_to: Peers::new(),
    }
}
