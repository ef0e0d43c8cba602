//! Describes the load balancers of Ingresses, from their classes' settings and their Ingresses' certificates.

use std::collections::BTreeMap;
use std::time::Duration;

use fairlead_api::tenant_cluster::labels::ON_INGRESS_CLASSES;
use fairlead_proto::put::Object;
use fairlead_proto::server::Mode;
use fairlead_proto::{Addressing, Family, Listener, LoadBalancer, Protocol, Reason, Server, validate};
use fairlead_runtime::{Entry, Key, ObjectRef};
use k8s_openapi::api::networking::v1::IngressClass;

use super::balancer_status::{Front, InUse, Serving};
use super::certificates::{Full, Terminated};
use super::classes::{Balancer, Classes};
use super::conflict::Claim;
use super::objects::Class;
use super::{access, classes};
use crate::annotations::address;
use crate::annotations::service::{Settings, forwarded_annotations};
use crate::catalog::Answer;
use crate::engine::{Job, Pass};
use crate::notice::Notice;

pub(super) const HTTP: u32 = 80;
pub(super) const HTTPS: u32 = 443;
pub(super) const SHARED_JOB: Job = Job::new("ingress-balancer", plan_shared);
pub(super) const CLASS_JOB: Job = Job::new("ingress-class", plan_class);

/// How long a load balancer may be unready before its Ingresses are told, since every new one is for a moment.
const PATIENCE: Duration = Duration::from_secs(5);

fn plan_shared(pass: &Pass, _: &Key) {
    if let Some((key, class)) = Classes::list(pass).of_shared_balancer() {
        plan(pass, &Balancer::default(), key, class);
    }
}

fn plan_class(pass: &Pass, key: &Key) {
    let Some(class) = pass.get::<Class>(key).filter(|class| class.ours) else { return };
    if class.has_parameters {
        let message = "Fairlead reads no parameters of an IngressClass. Remove them, and use annotations.";
        pass.out.tell(
            &ObjectRef::of::<IngressClass>(key),
            &class.revision.uid,
            &Notice::caution(Reason::IgnoredSettings, message),
        );
    }
    let balancer = Classes::list(pass).balancer(key, class);
    if balancer != Balancer::default() {
        if class.marked.is_none() && classes::is_ready_for_mark(pass, &balancer, class) {
            pass.out.write(classes::mark(key, class));
        }
        plan(pass, &balancer, key, class);
    }
}

fn plan(pass: &Pass, balancer: &Balancer, class_key: &Key, class: &Entry<Class>) {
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

    let (id, mut addressing) = (balancer.id(pass), addressing(&settings));
    let last = settings.doubts.any().then(|| pass.last_good(&id, "")).flatten();
    last.inspect(|last| settings.doubts.restore(&mut addressing, last));
    let wanted = LoadBalancer {
        origin: Some(balancer.origin(pass)),
        addressing: Some(addressing),
        source_ranges: guard.ranges(),
        annotations,
        ..Default::default()
    };
    let terminated: Vec<&Terminated> = pass.facts(&balancer.0).collect();
    let wanted = with_listeners(pass, balancer, wanted, &settings, &terminated);
    let obstacle = match validate::load_balancer(&wanted) {
        _ if settings.doubts.any() && last.is_none() => Some("an annotation that chooses its address is bad".into()),
        checked => checked.err().map(|cause| format!("the hub would refuse it: {cause}")),
    };

    let (answer, in_use) = (pass.answer(&id), pass.facts::<InUse>(&balancer.0).next());
    let mut front = answer.map(|answer| front(pass, answer)).unwrap_or_default();
    front.troubles.extend(guard.on(&format!("IngressClass {class_key}")).faults);
    match obstacle {
        Some(cause) => {
            // A new leader is here until the hub has said which version it keeps.
            if pass.has_lasted("a held load balancer", PATIENCE) {
                let message = format!(
                    "Its load balancer is held back, since {cause}. See the Events of the IngressClass {class_key}."
                );
                front.troubles.push(Notice::warning(Reason::LoadBalancerHeld, message));
            }
            pass.out.hold(id);
        }
        // The first Ingress makes the load balancer, which outlives the last Ingress so that its address stays.
        None if in_use.is_none() && answer.is_none_or(Answer::is_lost) => pass.out.hold(id),
        None => {
            let shown = in_use.map(|InUse(shown)| shown.clone()).unwrap_or_default();
            let digest = pass.out.describe(id, Object::LoadBalancer(wanted), class.created, shown);
            if answer.is_some_and(|answer| answer.describes(digest) && super::is_served(answer)) {
                pass.out.publish(&balancer.0, Serving(terminated.iter().map(|one| one.ingress.clone()).collect()));
            }
        }
    }
    front.publish(pass, balancer);
    notices.extend(answer.and_then(|answer| super::objection(pass, answer, Notice::caution)));
    notices
        .iter()
        .for_each(|notice| pass.out.tell(&ObjectRef::of::<IngressClass>(class_key), &class.revision.uid, notice));
}

fn front(pass: &Pass, answer: &Answer) -> Front {
    let status = match answer {
        Answer::Status(status) if status.kept.is_some() => return Front::default(),
        Answer::Status(status) => status,
        Answer::Refusal(refusal) => {
            return Front { addresses: None, troubles: vec![Notice::from(refusal)] };
        }
    };
    let addresses =
        Some(status.addresses.clone()).filter(|addresses| !addresses.is_empty() || !status.addresses_pending);
    let is_final = addresses.as_ref().is_some_and(Vec::is_empty);
    let failed = status.conditions.iter().find(|condition| !condition.holds);
    let failed = failed.filter(|_| is_final || pass.has_lasted("an unready load balancer", PATIENCE));
    Front { addresses, troubles: failed.map(Notice::from).into_iter().collect() }
}

fn addressing(settings: &Settings) -> Addressing {
    let mut addressing = address::addressing(&settings.families, &settings.addresses, &settings.share_key);
    if addressing.families.is_empty() {
        addressing.families = vec![Family::IPv4.into(), Family::IPv6.into()];
    }
    addressing
}

/// Adds the listeners to `bare`. If the hub would not take all TLS hosts, those of the youngest Ingresses are left out,
/// so that the load balancer still takes every other change.
fn with_listeners(
    pass: &Pass,
    balancer: &Balancer,
    bare: LoadBalancer,
    settings: &Settings,
    terminated: &[&Terminated],
) -> LoadBalancer {
    let mut winners = BTreeMap::<&str, &Claim>::new();
    for (host, claim) in terminated.iter().flat_map(|one| &one.claims) {
        winners.entry(host).and_modify(|winner| *winner = claim.min(winner)).or_insert(claim);
    }
    let before = |end: Option<&Claim>| {
        let kept = winners.iter().filter(|(_, claim)| end.is_none_or(|end| **claim < end));
        LoadBalancer { listeners: listeners(settings, kept.map(|(host, claim)| (*host, *claim))), ..bare.clone() }
    };
    let whole = before(None);
    if validate::load_balancer(&whole).is_ok() {
        return whole;
    }
    let mut by_age: Vec<_> = winners.values().copied().collect();
    by_age.sort();
    let fitting = by_age.partition_point(|end| validate::load_balancer(&before(Some(end))).is_ok());
    let Some(end) = fitting.checked_sub(1).map(|index| by_age[index]) else { return whole };
    pass.out.publish(&balancer.0, Full(end.clone()));
    before(Some(end))
}

fn listeners<'a>(settings: &Settings, secure: impl Iterator<Item = (&'a str, &'a Claim)>) -> Vec<Listener> {
    let secure = secure.map(|(hostname, claim)| Server {
        hostname: hostname.into(),
        mode: Mode::Https.into(),
        certificates: claim.certificate.iter().map(|certificate| certificate.name.clone()).collect(),
        client_validation: None,
    });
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
    let ports = [(HTTP, vec![Server::default()]), (HTTPS, secure.collect())];
    ports.into_iter().filter(|(_, servers)| !servers.is_empty()).map(listener).collect()
}
