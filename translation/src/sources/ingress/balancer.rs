//! Describes the load balancers of Ingresses, from their classes' settings and their Ingresses' certificates.

use std::collections::BTreeMap;
use std::time::Duration;

use fairlead_api::tenant_cluster::ON_INGRESS_CLASSES;
use fairlead_proto::put::Object;
use fairlead_proto::server::Mode;
use fairlead_proto::{Addressing, Family, Listener, LoadBalancer, Protocol, Reason, Server, hostnames, validate};
use fairlead_runtime::{Entry, Key, ObjectRef};
use k8s_openapi::api::networking::v1::IngressClass;

use super::balancer_status::{BalancerStatus, InUse, Serving};
use super::certificates::{Full, TlsClaims};
use super::classes::{Balancer, Classes};
use super::conflict::Claim;
use super::objects::Class;
use super::{access, classes, default_certificate};
use crate::annotations::{Settings, address, forwarded_annotations, trusted_proxies};
use crate::catalog::Answer;
use crate::engine::{Job, JobContext, Reader};
use crate::notice::Notice;

pub(super) const HTTP: u32 = 80;
pub(super) const HTTPS: u32 = 443;
pub(super) const SHARED_JOB: Job = Job::new("ingress-balancer", plan_shared);
pub(super) const CLASS_JOB: Job = Job::new("ingress-class", plan_class);

/// How long a load balancer may be unready before its Ingresses are told, since every new one is for a moment.
const NOTICE_DELAY: Duration = Duration::from_secs(5);

fn plan_shared(cx: &JobContext, _: &Key) {
    if let Some((key, class)) = Classes::list(cx).of_shared_balancer() {
        plan(cx, &Balancer::default(), key, class);
    }
}

fn plan_class(cx: &JobContext, key: &Key) {
    let Some(class) = cx.get::<Class>(key).filter(|class| class.ours) else { return };
    if class.has_parameters {
        let message = "Fairlead reads no parameters of an IngressClass. Remove them, and use annotations.";
        cx.out.event_once(
            &ObjectRef::of::<IngressClass>(key),
            &class.revision.uid,
            &Notice::caution(Reason::IgnoredSettings, message),
        );
    }
    let balancer = Classes::list(cx).balancer(key, class);
    if balancer != Balancer::default() {
        if class.marked.is_none() && classes::is_ready_for_mark(cx, &balancer, class) {
            cx.out.write(classes::mark(key, class));
        }
        plan(cx, &balancer, key, class);
    }
}

/// Describes a load balancer with the settings of a class.
fn plan(cx: &JobContext, balancer: &Balancer, class_key: &Key, class: &Entry<Class>) {
    let mut honoured = class.annotations.clone();
    honoured.retain(|key, value| !access::is_unhonoured_restriction(key, value));
    let (settings, mut notices) = Settings::of_class(&honoured, &ON_INGRESS_CLASSES);
    let (annotations, too_large) = forwarded_annotations(&class.annotations);
    notices.extend(too_large);
    let mut guard = class.guard.clone();
    if access::admits_nobody(&guard) && guard.faults.is_empty() {
        guard.faults.push(access::nobody_passes());
    }
    notices.extend_from_slice(&guard.faults);
    notices.extend(trusted_proxies::misplaced_ranges(settings.trusted_proxies.as_ref(), &guard));

    let (id, mut addressing) = (balancer.id(cx), addressing(&settings));
    let last = settings.unreadable.any().then(|| cx.last_good(&id, "")).flatten();
    last.inspect(|last| settings.unreadable.restore(&mut addressing, last));
    let wanted = LoadBalancer {
        origin: Some(balancer.origin(cx)),
        addressing: Some(addressing),
        source_ranges: guard.ranges(),
        trusted_proxies: settings.unreadable.proxies(&settings.trusted_proxies, last),
        annotations,
        ..Default::default()
    };
    let (answer, in_use) = (cx.answer(&id), cx.facts::<InUse>(&balancer.0).next());
    // The first Ingress makes the load balancer, which outlives the last Ingress so that its address stays.
    let is_needed = in_use.is_some() || answer.is_some_and(|answer| !answer.is_lost());
    let secret = settings.default_certificate.as_ref().filter(|_| is_needed);
    let default = secret.and_then(|it| default_certificate::claim(cx, balancer, class_key, &class.revision.uid, it));
    let terminated: Vec<&TlsClaims> = cx.facts(&balancer.0).chain(&default).collect();
    if terminated.iter().any(|one| one.is_provisional) {
        cx.out.mark_incomplete();
    }
    let wanted = with_listeners(cx, balancer, wanted, &settings, &terminated);
    let obstacle = match validate::load_balancer(&wanted) {
        _ if settings.unreadable.any() && last.is_none() => {
            Some("an annotation that chooses its address or its proxies is bad".into())
        }
        checked => checked.err().map(|cause| format!("the hub would refuse it: {cause}")),
    };

    let mut balancer_status = answer.map(|answer| balancer_status(cx, answer)).unwrap_or_default();
    balancer_status.failures.extend(guard.on(&format!("IngressClass {class_key}")).faults);
    match obstacle {
        Some(cause) => {
            // A new leader is here until the hub has said which version it keeps.
            if cx.has_lasted("a held load balancer", NOTICE_DELAY) {
                let message = format!(
                    "Its load balancer is held back, since {cause}. See the Events of the IngressClass {class_key}."
                );
                balancer_status.failures.push(Notice::warning(Reason::LoadBalancerHeld, message));
            }
            cx.out.keep_last(id);
        }
        None if !is_needed => cx.out.keep_last(id),
        None => {
            let shown = in_use.map(|InUse(shown)| shown.clone()).unwrap_or_default();
            let digest = cx.out.set_desired(id, Object::LoadBalancer(wanted), class.created, shown);
            if answer.is_some_and(|answer| answer.describes(digest) && super::is_served(answer)) {
                cx.out.publish(&balancer.0, Serving(terminated.iter().map(|one| one.ingress.clone()).collect()));
            }
        }
    }
    balancer_status.publish(cx, balancer);
    notices.extend(answer.and_then(|answer| super::objection(cx, answer, Notice::caution)));
    let target = ObjectRef::of::<IngressClass>(class_key);
    notices.iter().for_each(|notice| cx.out.event_once(&target, &class.revision.uid, notice));
}

fn balancer_status(cx: &Reader, answer: &Answer) -> BalancerStatus {
    let status = match answer {
        Answer::Status(status) if status.kept.is_some() => return BalancerStatus::default(),
        Answer::Status(status) => status,
        Answer::Refusal(refusal) => {
            return BalancerStatus { addresses: None, failures: vec![Notice::from(refusal)] };
        }
    };
    let addresses =
        Some(status.addresses.clone()).filter(|addresses| !addresses.is_empty() || !status.addresses_pending);
    let is_final = addresses.as_ref().is_some_and(Vec::is_empty);
    let failed = status.conditions.iter().find(|condition| !condition.holds);
    let failed = failed.filter(|_| is_final || cx.has_lasted("an unready load balancer", NOTICE_DELAY));
    BalancerStatus { addresses, failures: failed.map(Notice::from).into_iter().collect() }
}

fn addressing(settings: &Settings) -> Addressing {
    let mut addressing =
        address::addressing(&settings.families, &settings.addresses, &settings.share_key, &settings.pool);
    if addressing.families.is_empty() {
        addressing.families = vec![Family::IPv4.into(), Family::IPv6.into()];
    }
    addressing
}

/// Adds the listeners to `bare`. If the hub would not take all TLS hosts, those of the youngest Ingresses are left out,
/// so that the load balancer still takes every other change.
fn with_listeners(
    cx: &JobContext,
    balancer: &Balancer,
    bare: LoadBalancer,
    settings: &Settings,
    terminated: &[&TlsClaims],
) -> LoadBalancer {
    let mut winners = BTreeMap::<&str, &Claim>::new();
    for (host, claim) in terminated.iter().flat_map(|one| &one.claims) {
        winners.entry(host).and_modify(|winner| *winner = claim.min(winner)).or_insert(claim);
    }
    let before = |end: Option<&Claim>| {
        let kept = winners.iter().filter(|(_, claim)| end.is_none_or(|end| **claim < end));
        let secure = secure_servers(&kept.map(|(host, claim)| (*host, *claim)).collect(), terminated);
        LoadBalancer { listeners: listeners(settings, secure), ..bare.clone() }
    };
    let whole = before(None);
    if validate::load_balancer(&whole).is_ok() {
        return whole;
    }
    let mut by_age: Vec<_> = winners.values().copied().collect();
    by_age.sort();
    let fitting = by_age.partition_point(|end| validate::load_balancer(&before(Some(end))).is_ok());
    let Some(end) = fitting.checked_sub(1).map(|index| by_age[index]) else { return whole };
    cx.out.publish(&balancer.0, Full(end.clone()));
    before(Some(end))
}

/// The servers of port 443: one for each host that has a certificate, verifies clients or is passed through.
fn secure_servers(winners: &BTreeMap<&str, &Claim>, terminated: &[&TlsClaims]) -> Vec<Server> {
    let of_class = winners.get("").filter(|claim| claim.is_of_class()).and_then(|claim| claim.certificate.as_ref());
    let ending = |hostname: &str, claim: &Claim| Server {
        hostname: hostname.into(),
        mode: Mode::Https.into(),
        certificates: Vec::from_iter(claim.certificate.as_ref().or(of_class).map(|it| it.name.clone())),
        client_validation: None,
    };
    let mut servers: BTreeMap<_, _> = winners.iter().map(|(host, claim)| (*host, ending(host, claim))).collect();
    for (host, validation) in terminated.iter().flat_map(|one| &one.servers.validations) {
        // A server of its own, so that the other hosts of a wildcard certificate ask for none.
        if let Some(claim) = hostnames::covering(host).find_map(|name| winners.get(&*name)) {
            servers.insert(host, Server { client_validation: Some(validation.clone()), ..ending(host, claim) });
        }
    }
    for host in terminated.iter().flat_map(|one| &one.servers.passthrough) {
        servers.insert(host, Server { hostname: host.clone(), mode: Mode::TlsPassthrough.into(), ..Server::default() });
    }
    servers.into_values().collect()
}

fn listeners(settings: &Settings, secure: Vec<Server>) -> Vec<Listener> {
    let listener = |(port, servers)| Listener {
        port,
        protocol: Protocol::Tcp.into(),
        servers,
        shared_routes: true,
        idle_timeout_seconds: settings.idle_timeout.unwrap_or_default(),
        connection_limit: settings.connection_limit,
        access_log: settings.access_log,
        ..Default::default()
    };
    let ports = [(HTTP, vec![Server::default()]), (HTTPS, secure)];
    ports.into_iter().filter(|(_, servers)| !servers.is_empty()).map(listener).collect()
}
