//! Plans one Gateway with its ListenerSets: its load balancer, what may attach, and what its status must say.

use fairlead_proto::put::Object;
use fairlead_proto::{Digest, Kind, LoadBalancer, Reason, names, validate};
use fairlead_runtime::{Entry, Key, ObjectRef};
use gateway_api::experimental::gateways::GatewayDefaultScope;

use super::annotations::Settings;
use super::certificates::{Reference, Referrer};
use super::listeners::{Listener, Merger};
use super::objects::{GATEWAY, Gateway, LISTENER_SET, ListenerSet};
use super::route::{ClientCertificate, DefaultGateway, Namespaces, Parent, PortGrant};
use super::{annotations, balancer, class, conditions, infrastructure, listeners, referent};
use crate::annotations::{Guard, UnreadableSettings};
use crate::catalog::{Id, kept};
use crate::checks::certificates;
use crate::engine::{Fact, Job, JobContext, origin};
use crate::hub_names;
use crate::notice::Notice;

/// Says that a Gateway exists. The fact starts the layout job, which thus does not run for each write of the status.
#[derive(PartialEq)]
pub(super) struct Exists;

impl Fact for Exists {
    const JOB: Option<Job> = Some(Job::new("gateway-layout", run));
}

/// What the hub was told.
#[derive(Clone, PartialEq)]
pub(super) struct Request {
    pub id: Id,
    /// The digest of the version that the hub was sent, if any.
    pub digest: Option<Digest>,
    /// Why that version is not all that the Gateway asks for.
    pub fault: Option<Notice>,
}

/// What the status of a Gateway must say.
#[derive(PartialEq)]
pub(super) struct GatewayReport {
    pub generation: Option<i64>,
    pub request: Request,
    /// Why the Gateway is not accepted, its listeners aside.
    pub refusal: Option<Notice>,
    pub notes: Vec<Notice>,
    pub client_certificate_fault: Option<Notice>,
    pub falls_back: bool,
    pub is_default: bool,
    /// The hostnames that should lead to the Gateway.
    pub records: Vec<String>,
    pub listeners: Vec<Listener>,
    pub attached_sets: i32,
}

impl Fact for GatewayReport {}

/// What the status of a ListenerSet must say.
#[derive(PartialEq)]
pub(super) struct SetReport {
    pub generation: Option<i64>,
    pub request: Request,
    pub refusal: Option<Notice>,
    pub listeners: Vec<Listener>,
}

impl Fact for SetReport {}

struct Set<'a> {
    key: &'a Key,
    generation: Option<i64>,
    guard: Guard,
    /// The set's listeners. `None` if the Gateway does not allow the set.
    listeners: Option<Vec<Listener>>,
}

fn run(cx: &JobContext, key: &Key) {
    let id = (Kind::LoadBalancer, names::load_balancer(&origin(GATEWAY, key, "")));
    if cx.facts::<Exists>(key).next().is_none() {
        return;
    }
    let Some(gateway) = cx.get::<Gateway>(key) else {
        return cx.unreadable::<Gateway>(key).into_iter().for_each(|_| cx.out.keep_last(id.clone()));
    };
    let Some(target) = cx.target::<Gateway>(key) else { return };
    let Some(class) = class::claim(cx, &gateway.spec.class) else {
        class::suggest(cx, &target, &gateway.revision.uid, &gateway.spec.class);
        return infrastructure::remove(cx, key);
    };
    let spec = &gateway.spec;
    let mut settings = Settings::of(gateway);
    settings.guard = settings.guard.and(&class::guard(cx, &spec.class));
    let mut notes = std::mem::take(&mut settings.notes);
    notes.extend(infrastructure::keep(cx, key, gateway));

    let records = records(cx, key, &id, gateway, &settings, &mut notes);
    let mut merger = Merger::new(cx, key, spec.tls.frontend.as_ref(), &records);
    let mut own = merger.add(GATEWAY, key, &spec.listeners);
    review_certificates(cx, &target, &gateway.revision.uid, &own);
    let mut sets = sets(cx, key, gateway, &mut merger, &mut notes);
    merger.mark_overlaps(&mut own);
    sets.iter_mut().flat_map(|set| &mut set.listeners).for_each(|listeners| merger.mark_overlaps(listeners));

    let all: Vec<_> = own.iter().chain(sets.iter().flat_map(|set| &set.listeners).flatten()).collect();
    let mut carried = Vec::new();
    // The ports are built even if they are not sent: the version that the hub keeps needs their companions.
    let ports = balancer::ports(cx, key, &all, &settings, &mut carried);
    let issued = all.iter().flat_map(|listener| listener.issued.clone()).collect();
    let wanted = LoadBalancer {
        origin: Some(origin(GATEWAY, key, &gateway.revision.uid)),
        listeners: ports,
        names: hub_names::request(records.clone(), issued, settings.has_no_records),
        source_ranges: settings.guard.ranges(),
        annotations: settings.forwarded.clone(),
        ..Default::default()
    };
    let request = send(cx, id.clone(), gateway, &settings, objection(gateway, class), wanted);
    let refusal = request.fault.clone().filter(|fault| fault.reason != Reason::AddressNotUsable);
    for (stream, outage) in carried {
        cx.out.publish(
            &PortGrant::key(&stream.route),
            PortGrant { gateway: key.clone(), generation: stream.generation, request: request.clone(), outage },
        );
    }

    let client_certificate = client_certificate(cx, &target, gateway);
    let parent = |listeners: &[Listener], guard: Guard| Parent {
        guard,
        refuses_all: !settings.guard.faults.is_empty(),
        invalid: listeners.iter().filter(|it| !it.is_valid()).map(|it| it.socket.name.clone()).collect(),
        gateway: key.clone(),
        balancer: id.1.clone(),
        sockets: listeners.iter().map(|listener| listener.socket.clone()).collect(),
        client_certificate: client_certificate.clone().unwrap_or(ClientCertificate::Unusable),
    };
    cx.out.publish(&Parent::key(GATEWAY, key), parent(&own, Guard::default()));
    let is_default = spec.default_scope.as_ref().map_or(settings.is_default, |it| *it == GatewayDefaultScope::All);
    if is_default {
        cx.out.publish(&Key::default(), DefaultGateway(key.clone()));
    }
    let attached_sets = sets.iter().flat_map(|set| &set.listeners).filter(|it| it.iter().any(Listener::is_valid));
    let attached_sets = attached_sets.map(|_| i32::from(refusal.is_none())).sum();
    for Set { key: set, generation, guard, listeners } in sets {
        let refusal = match (&listeners, &refusal) {
            (None, _) => Some(Notice::warning(
                Reason::NotAllowed,
                format!("The Gateway {key} does not allow ListenerSets from here. See its spec.allowedListeners."),
            )),
            (_, Some(_)) => {
                Some(Notice::warning(Reason::ParentNotAccepted, format!("The Gateway {key} is not accepted.")))
            }
            _ => guard.faults.first().cloned(),
        };
        let listeners = listeners.unwrap_or_default();
        cx.out.publish(&Parent::key(LISTENER_SET, set), parent(&listeners, guard.on(&format!("ListenerSet {set}"))));
        cx.out.publish(set, SetReport { generation, request: request.clone(), refusal, listeners });
    }

    notes.extend(own.iter().flat_map(|listener| listener.notes.clone()));
    notes.iter().chain(&refusal).for_each(|notice| cx.out.event_once(&target, &gateway.revision.uid, notice));
    let report = GatewayReport {
        generation: gateway.meta.generation,
        request,
        refusal,
        notes,
        client_certificate_fault: client_certificate.err(),
        falls_back: spec.tls.frontend.as_ref().is_some_and(listeners::falls_back),
        is_default,
        records,
        listeners: own,
        attached_sets,
    };
    cx.out.publish(key, report);
}

/// The hostnames that should lead to the Gateway. If they cannot be read, the last good ones stay.
fn records(
    cx: &JobContext,
    key: &Key,
    id: &Id,
    gateway: &Gateway,
    settings: &Settings,
    notes: &mut Vec<Notice>,
) -> Vec<String> {
    match &settings.hostnames {
        Some(hostnames) if hostnames.is_empty() => Vec::new(),
        Some(hostnames) => {
            let records = hub_names::records(hostnames, hub_names::settings(cx), &origin(GATEWAY, key, ""));
            records.map_err(|fault| notes.push(fault)).unwrap_or_default()
        }
        None => {
            let last = cx.last_good(id, "");
            if last.is_none() && !gateway.shown_addresses().is_empty() && cx.answer(id).is_none() {
                cx.out.mark_incomplete();
            }
            last.and_then(|last| last.names.clone()).unwrap_or_default().records
        }
    }
}

/// The ListenerSets that name the Gateway, the oldest first.
fn sets<'a>(
    cx: &JobContext<'a>,
    key: &Key,
    gateway: &Gateway,
    merger: &mut Merger,
    notes: &mut Vec<Notice>,
) -> Vec<Set<'a>> {
    let allowed = Namespaces::read(&gateway.spec.allowed_listeners.namespaces, Namespaces::None);
    let allowed = allowed.unwrap_or_else(|cause| {
        notes.push(Notice::warning(Reason::InvalidSelector, format!("No ListenerSet is allowed: {cause}.")));
        Namespaces::None
    });
    let mut sets = cx.by_index::<ListenerSet>(key);
    sets.sort_by_key(|(_, set)| set.meta.created);
    let merge = |(set_key, set): (&'a Key, &Entry<ListenerSet>)| {
        let admitted = allowed.admit(cx, &key.namespace, &set_key.namespace);
        let listeners = admitted.then(|| merger.add(LISTENER_SET, set_key, &set.listeners));
        let guard = set.meta.guard();
        if let Some((target, listeners)) = cx.target::<ListenerSet>(set_key).zip(listeners.as_ref()) {
            let strays = annotations::strays(&set.meta.annotations, LISTENER_SET, &[]);
            strays.iter().chain(&guard.faults).for_each(|notice| cx.out.event_once(&target, &set.revision.uid, notice));
            review_certificates(cx, &target, &set.revision.uid, listeners);
        }
        Set { key: set_key, generation: set.meta.generation, guard, listeners }
    };
    sets.into_iter().map(merge).collect()
}

fn review_certificates(cx: &JobContext, owner: &ObjectRef, uid: &str, listeners: &[Listener]) {
    for listener in listeners.iter().filter(|listener| !listener.secrets.is_empty()) {
        certificates::review(cx, owner, uid, &listener.secrets, std::slice::from_ref(&listener.socket.hostname));
    }
}

/// What Fairlead does not understand of a Gateway, and what may thus be meant to restrict it.
fn objection(gateway: &Gateway, class: Result<(), Notice>) -> Result<(), Notice> {
    class?;
    if gateway.spec.infrastructure.parameters_ref.is_some() {
        let message = "Fairlead takes no parameters. Remove spec.infrastructure.parametersRef.";
        return Err(Notice::warning(Reason::InvalidParameters, message));
    }
    if let Some((field, cause)) = gateway.spec.unreadable.first() {
        let message = format!("spec.{field} cannot be honoured: {cause}. Remove it, or upgrade Fairlead.");
        return Err(Notice::warning(Reason::Invalid, message));
    }
    Ok(())
}

/// Gives `wanted` its address and sends it. A setting of the address that cannot be used keeps its last good value.
/// Under an `objection`, the last good version only loses what `wanted` has given up.
fn send(
    cx: &JobContext,
    id: Id,
    gateway: &Entry<Gateway>,
    settings: &Settings,
    objection: Result<(), Notice>,
    mut wanted: LoadBalancer,
) -> Request {
    let shown = gateway.shown_addresses();
    // An address that the Gateway shows outlives its UID, as when the cluster was restored from a backup.
    let last = || cx.last_good(&id, if shown.is_empty() { &gateway.revision.uid } else { "" });
    let (mut addressing, bad_address) = match balancer::addressing(&gateway.spec.addresses, settings) {
        Ok(addressing) => (addressing, None),
        Err(fault) => (balancer::addressing(&[], settings).unwrap_or_default(), Some(fault)),
    };
    let unreadable =
        UnreadableSettings { address: bad_address.is_some() || settings.unreadable.address, ..settings.unreadable };
    let last_good = unreadable.any().then(last).flatten();
    last_good.inspect(|last| unreadable.restore(&mut addressing, last));
    wanted.trusted_proxies = unreadable.proxies(&settings.trusted_proxies, last_good);
    wanted.addressing = Some(addressing);
    if gateway.spec.unreadable.iter().any(|(field, _)| field == "tls") {
        // What cannot be read may ask clients for certificates.
        wanted.listeners.iter_mut().flat_map(|port| &mut port.servers).for_each(|server| server.certificates.clear());
    }

    let invalid = |cause| Notice::warning(Reason::Invalid, format!("The hub would refuse this Gateway: {cause}."));
    let objection = objection.and_then(|()| validate::load_balancer(&wanted).map_err(invalid)).err();
    let balancer = match objection {
        Some(_) => last().map(|last| kept::narrowed(last, &wanted).unwrap_or_else(|| last.clone())),
        None => (!unreadable.any() || last().is_some()).then_some(wanted),
    };
    let meanwhile = match &objection {
        _ if shown.is_empty() => "",
        Some(_) => " Until then the Gateway gains no listener, backend or client.",
        None if unreadable.trusted_proxies => " Meanwhile the last good value holds.",
        None => " Meanwhile the address stays as it is.",
    };
    let fault = objection.or(bad_address).or_else(|| settings.blocker.clone());
    let fault = fault.map(|fault| Notice { message: fault.message.clone() + meanwhile, ..fault });
    // The hub answers with the version that it has. With no address shown, that was made from an earlier Gateway.
    if balancer.is_none() && !shown.is_empty() {
        cx.out.keep_last(id.clone());
    }
    let digest =
        balancer.map(|it| cx.out.set_desired(id.clone(), Object::LoadBalancer(it), gateway.meta.created, shown));
    Request { id, digest, fault: conditions::summary(&settings.guard.faults).or(fault) }
}

fn client_certificate(
    cx: &JobContext,
    target: &ObjectRef,
    gateway: &Entry<Gateway>,
) -> Result<ClientCertificate, Notice> {
    let key = &target.key;
    let Some(one) = gateway.spec.tls.backend.as_ref().and_then(|backend| backend.client_certificate_ref.as_ref())
    else {
        return Ok(ClientCertificate::None);
    };
    let reference = Reference::to_secret([&one.group, &one.kind, &one.namespace], &one.name);
    let referrer = Referrer { cx, kind: GATEWAY, namespace: &key.namespace, sends: true };
    let name = referrer.certificate(&reference, Reason::InvalidClientCertificateRef)?;
    let secret = referent(&key.namespace, reference.namespace, reference.name);
    certificates::review(cx, target, &gateway.revision.uid, &[secret], &[]);
    Ok(ClientCertificate::Named(name))
}
