//! Plans one offer: whether it is wanted, and whether it can have a mirror.

use fairlead_proto::{Offer, Reason};
use fairlead_runtime::{Entry, Key, Write};
use k8s_openapi::api::core::v1 as core;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;

use super::config_map::Wanted;
use super::report::{Row, State};
use super::service;
use super::slices::Slices;
use super::way::Way;
use crate::backend::mirror;
use crate::cache::{Namespace, Service};
use crate::engine::{Fact, Job, JobContext, Reader, offer_key};
use crate::notice::Notice;
use crate::transport;

pub const JOB: Job = Job::new("import", run);

/// A mirror exists at this key. The fact is published under the mirror's offer, which may have ended while no agent
/// ran.
#[derive(PartialEq)]
pub struct Mirrored(pub Key);

impl Fact for Mirrored {
    const JOB: Option<Job> = Some(JOB);
}

type Stored<'a> = Option<&'a Entry<Service>>;

fn run(cx: &JobContext, key: &Key) {
    let Some(offer) = cx.offer(key) else { return };
    let is_ours = |service: &Service| {
        mirror::mirror_of(service)
            .is_some_and(|export| offer_key(&export.exporter, &export.namespace, &export.name) == *key)
    };
    let Some(offer) = offer else {
        // Untracked: `Mirrored` brings this job back for as long as there is something to delete.
        let Some(Mirrored(at)) = cx.facts(key).next() else { return };
        return remove(cx, at, cx.untracked().get::<Service>(at).filter(|service| is_ours(service)));
    };
    let Offer { exporter, name, .. } = offer;
    let at = mirror::key(exporter, &key.namespace, name);
    let existing = cx.service(&at).filter(|service| is_ours(service));
    let row = |set, state| cx.out.publish(&Key::default(), Row::new(offer, set, &at, state));
    let Some(sets) = mirror::selectors_in_force(cx) else {
        return row(None, if existing.is_some() { progress(cx, &at) } else { State::NotSelected });
    };
    let Some((number, set)) = (1..).zip(sets).find(|(_, set)| set.selects(offer)) else {
        remove(cx, &at, existing);
        return row(None, State::NotSelected);
    };
    match import(cx, offer, &set.import_proxy, &at, existing) {
        Ok(()) => row(Some(number), progress(cx, &at)),
        Err(Notice { reason, message, .. }) => {
            let notice = Notice::warning(reason.clone(), format!("{}/{name} of {exporter}: {message}", key.namespace));
            if let Some(wanted) = Wanted::read(cx) {
                cx.out.event_once(&Wanted::target(cx), &wanted.revision.uid, &notice);
            }
            row(Some(number), State::Blocked(notice));
        }
    }
}

fn import(cx: &JobContext, offer: &Offer, import_proxy: &str, at: &Key, existing: Stored) -> Result<(), Notice> {
    if !import_proxy.is_empty() {
        let Some(allowed) = cx.peering().map(|peering| &peering.import_proxies) else { return Ok(()) };
        if !allowed.iter().any(|name| name == import_proxy) {
            remove(cx, at, existing);
            let allowed = if allowed.is_empty() { "none".into() } else { allowed.join(", ") };
            let message = format!(
                "this tenant may not use the import Proxy {import_proxy}. Ask the hub's operator to add it to \
                 spec.gateways of the Tenant, or choose another. Those that are allowed: {allowed}."
            );
            return Err(Notice::warning(Reason::GatewayNotAllowed, message));
        }
    }
    if existing.is_none() {
        if cx.exists::<Service>(at) {
            let message = format!("another Service is called {at}. Remove it, or ask the exporter for an alias.");
            return Err(Notice::warning(Reason::NameTaken, message));
        }
        if !has_namespace(cx, &offer.namespace)? {
            return Ok(());
        }
    }
    if existing.is_some_and(|existing| existing.deleting) {
        return Ok(());
    }
    service::update(at, existing, offer, import_proxy).map_or(Ok(()), |write| send(cx, write))
}

/// Whether the namespace exists, which is `false` while it is being created.
fn has_namespace(cx: &JobContext, name: &str) -> Result<bool, Notice> {
    let key = Key::cluster(name);
    let missing = |message| Err(Notice::warning(Reason::NamespaceMissing, message));
    match cx.get::<Namespace>(&key) {
        Some(namespace) if namespace.deleting => missing(format!("the namespace {name} is being deleted.")),
        Some(_) => Ok(true),
        None if cx.options().policy.create_namespaces => {
            let labels = Some([("app.kubernetes.io/created-by".into(), "fairlead-agent".into())].into());
            let namespace =
                core::Namespace { metadata: ObjectMeta { labels, ..Default::default() }, ..Default::default() };
            send(cx, Write::create::<core::Namespace>(&key, namespace)).map(|()| false)
        }
        None => missing(format!(
            "the namespace {name} does not exist. Create it, or set imports.createNamespaces in the agent's chart."
        )),
    }
}

fn send(cx: &JobContext, write: Write) -> Result<(), Notice> {
    let failure = cx.failures().get_key_value(&write.target);
    cx.out.write(write);
    failure.map_or(Ok(()), |(target, cause)| {
        Err(Notice::warning(Reason::WriteFailed, format!("{target} cannot be written: {cause}")))
    })
}

fn remove(cx: &JobContext, at: &Key, existing: Stored) {
    if let Some(existing) = existing.filter(|existing| !existing.deleting) {
        cx.out.write(Write::delete::<core::Service>(at, &existing.revision));
    }
}

fn progress(cx: &Reader, at: &Key) -> State {
    let [direct, tunnel] = [Way::Direct, Way::Tunnel].map(|way| Slices::read(cx, at, way));
    if direct.have_endpoints() {
        State::Imported
    } else if tunnel.exist() && transport::fault(cx).is_some() {
        State::TunnelDown
    } else if tunnel.have_endpoints() {
        State::Imported
    } else {
        State::Pending
    }
}
