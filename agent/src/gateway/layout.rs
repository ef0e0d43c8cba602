//! Plans one Gateway with its ListenerSets: its load balancer, what may attach, and what its status must say.

use fairlead_proto::put::Object;
use fairlead_proto::{Digest, Kind, LoadBalancer, names, validate};
use fairlead_runtime::{Entry, Key};
use gateway_api::experimental::gateways::GatewayDefaultScope;

use super::annotations::{self, Settings};
use super::certificates::{Reference, Referrer};
use super::listeners::{self, Listener, Merger};
use super::objects::{GATEWAY, Gateway, LISTENER_SET, ListenerSet};
use super::route::{ClientCertificate, DefaultGateway, Namespaces, Parent};
use super::{balancer, class, infrastructure, origin};
use crate::catalog::Id;
use crate::notice::Notice;
use crate::planning::{Fact, Job, Pass};

/// Says that a Gateway exists. It starts this job, which thus does not run each time that the status is written.
#[derive(PartialEq)]
pub(super) struct Exists;

impl Fact for Exists {
    const JOB: Option<Job> = Some(Job::new("gateway-layout", run));
}

/// What the hub was told.
#[derive(Clone, PartialEq)]
pub(super) enum Request {
    Sent(Id, Digest),
    /// Nothing, for this reason. An earlier version goes on serving.
    Blocked(Notice),
}

/// What the status of a Gateway must say.
#[derive(PartialEq)]
pub(super) struct GatewayReport {
    pub generation: Option<i64>,
    pub request: Request,
    /// Why it is not accepted, its listeners aside.
    pub refusal: Option<Notice>,
    pub notes: Vec<Notice>,
    pub client_certificate_fault: Option<Notice>,
    pub falls_back: bool,
    pub is_default: bool,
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
    /// `None` if the Gateway does not allow it.
    listeners: Option<Vec<Listener>>,
}

fn run(pass: &Pass, key: &Key) {
    let id = (Kind::LoadBalancer, names::load_balancer(&origin(GATEWAY, key, "")));
    if pass.facts::<Exists>(key).next().is_none() {
        return;
    }
    let Some(gateway) = pass.get::<Gateway>(key) else {
        return pass.unreadable::<Gateway>(key).into_iter().for_each(|_| pass.hold(id.clone()));
    };
    let Some(class) = class::claim(pass, &gateway.spec.class) else { return infrastructure::remove(pass, key) };
    let spec = &gateway.spec;
    let mut settings = Settings::of(gateway);
    let mut notes = std::mem::take(&mut settings.notes);
    notes.extend(infrastructure::keep(pass, key, gateway));

    let mut merger = Merger::new(pass, key, spec.tls.frontend.as_ref());
    let mut own = merger.add(GATEWAY, key, &spec.listeners);
    let mut sets = sets(pass, key, gateway, &mut merger, &mut notes);
    merger.mark_overlaps(&mut own);
    sets.iter_mut().flat_map(|set| &mut set.listeners).for_each(|listeners| merger.mark_overlaps(listeners));

    let all: Vec<_> = own.iter().chain(sets.iter().flat_map(|set| &set.listeners).flatten()).collect();
    // Even if they are not sent: the version that the hub keeps needs the companions that this asks for.
    let ports = balancer::ports(pass, key, &all, &settings);
    let described = objection(gateway, class, &settings).and_then(|()| {
        let balancer = LoadBalancer {
            origin: Some(origin(GATEWAY, key, &gateway.stamp.uid)),
            addressing: Some(balancer::addressing(&spec.addresses, &settings)?),
            listeners: ports,
            source_ranges: settings.source_ranges.clone(),
            annotations: settings.forwarded.clone(),
            ..Default::default()
        };
        let invalid = |cause| Notice::warning("Invalid", format!("The hub would refuse this Gateway: {cause}."));
        validate::load_balancer(&balancer).map_err(invalid).map(|()| balancer)
    });
    let request = send(pass, id.clone(), gateway, described);
    let refusal = match &request {
        Request::Blocked(fault) if fault.reason != balancer::ADDRESS_NOT_USABLE => Some(fault.clone()),
        _ => None,
    };

    let client_certificate = client_certificate(pass, key, gateway);
    let parent = |listeners: &[Listener]| Parent {
        gateway: key.clone(),
        balancer: id.1.clone(),
        sockets: listeners.iter().map(|listener| listener.socket.clone()).collect(),
        client_certificate: client_certificate.clone().unwrap_or(ClientCertificate::Unusable),
    };
    pass.publish(&Parent::key(GATEWAY, key), parent(&own));
    let is_default = spec.default_scope.as_ref().map_or(settings.is_default, |it| *it == GatewayDefaultScope::All);
    if is_default {
        pass.publish(&Key::default(), DefaultGateway(key.clone()));
    }
    let attached_sets = sets.iter().flat_map(|set| &set.listeners).filter(|it| it.iter().any(Listener::is_valid));
    let attached_sets = attached_sets.map(|_| i32::from(refusal.is_none())).sum();
    for Set { key: set, generation, listeners } in sets {
        let refusal = match (&listeners, &refusal) {
            (None, _) => Some(Notice::warning(
                "NotAllowed",
                format!("The Gateway {key} does not allow ListenerSets from here. See its spec.allowedListeners."),
            )),
            (_, Some(_)) => Some(Notice::warning("ParentNotAccepted", format!("The Gateway {key} is not accepted."))),
            _ => None,
        };
        let listeners = listeners.unwrap_or_default();
        pass.publish(&Parent::key(LISTENER_SET, set), parent(&listeners));
        pass.publish(set, SetReport { generation, request: request.clone(), refusal, listeners });
    }

    notes.extend(own.iter().flat_map(|listener| listener.notes.clone()));
    if let Some(target) = pass.target::<Gateway>(key) {
        notes.iter().chain(&refusal).for_each(|notice| pass.tell(&target, &gateway.stamp.uid, notice));
    }
    let report = GatewayReport {
        generation: gateway.meta.generation,
        request,
        refusal,
        notes,
        client_certificate_fault: client_certificate.err(),
        falls_back: spec.tls.frontend.as_ref().is_some_and(listeners::falls_back),
        is_default,
        listeners: own,
        attached_sets,
    };
    pass.publish(key, report);
}

/// The ListenerSets that name the Gateway, the oldest first.
fn sets<'a>(
    pass: &Pass<'a>,
    key: &Key,
    gateway: &Gateway,
    merger: &mut Merger,
    notes: &mut Vec<Notice>,
) -> Vec<Set<'a>> {
    let allowed = Namespaces::read(&gateway.spec.allowed_listeners.namespaces, Namespaces::None);
    let allowed = allowed.unwrap_or_else(|cause| {
        notes.push(Notice::warning("InvalidSelector", format!("No ListenerSet is allowed: {cause}.")));
        Namespaces::None
    });
    let mut sets = pass.filed::<ListenerSet>(key);
    sets.sort_by_key(|(_, set)| set.meta.created);
    let merge = |(set_key, set): (&'a Key, &Entry<ListenerSet>)| {
        let admitted = allowed.admit(pass, &key.namespace, &set_key.namespace);
        if let Some(target) = pass.target::<ListenerSet>(set_key).filter(|_| admitted) {
            let strays = annotations::strays(&set.meta.annotations, LISTENER_SET, &[]);
            strays.iter().for_each(|notice| pass.tell(&target, &set.stamp.uid, notice));
        }
        let listeners = admitted.then(|| merger.add(LISTENER_SET, set_key, &set.listeners));
        Set { key: set_key, generation: set.meta.generation, listeners }
    };
    sets.into_iter().map(merge).collect()
}

/// What cannot be worked around without moving an address or widening access.
fn objection(gateway: &Gateway, class: Result<(), Notice>, settings: &Settings) -> Result<(), Notice> {
    class?;
    if gateway.spec.infrastructure.parameters_ref.is_some() {
        let message = "Fairlead takes no parameters. Remove spec.infrastructure.parametersRef.";
        return Err(Notice::warning("InvalidParameters", message));
    }
    if let Some((field, cause)) = &gateway.spec.unreadable {
        let message = format!("spec.{field} cannot be honoured: {cause}. Remove it, or upgrade Fairlead.");
        return Err(Notice::warning("Invalid", message));
    }
    settings.blocker.clone().map_or(Ok(()), Err)
}

fn send(pass: &Pass, id: Id, gateway: &Gateway, described: Result<LoadBalancer, Notice>) -> Request {
    let shown = gateway.shown_addresses();
    match described {
        Ok(balancer) => {
            let digest = pass.describe(id.clone(), Object::LoadBalancer(balancer), gateway.meta.created, shown);
            Request::Sent(id, digest)
        }
        // Whatever the hub has under this name was made from an earlier Gateway, or was never shown.
        Err(fault) if shown.is_empty() => Request::Blocked(fault),
        Err(mut fault) => {
            pass.hold(id);
            fault.message += " Until then the listeners stay as they were.";
            Request::Blocked(fault)
        }
    }
}

fn client_certificate(pass: &Pass, key: &Key, gateway: &Gateway) -> Result<ClientCertificate, Notice> {
    let Some(one) = gateway.spec.tls.backend.as_ref().and_then(|backend| backend.client_certificate_ref.as_ref())
    else {
        return Ok(ClientCertificate::None);
    };
    let reference = Reference {
        group: one.group.as_deref().unwrap_or_default(),
        kind: one.kind.as_deref().unwrap_or("Secret"),
        namespace: one.namespace.as_deref(),
        name: &one.name,
    };
    let referrer = Referrer { pass, kind: GATEWAY, namespace: &key.namespace, sends: true };
    referrer.certificate(&reference, "InvalidClientCertificateRef").map(ClientCertificate::Named)
}
