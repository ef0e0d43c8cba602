//! The one load balancer of all Ingresses.

use std::collections::BTreeMap;

use fairlead_proto::put::Object;
use fairlead_proto::server::Mode;
use fairlead_proto::{Addressing, Family, Kind, Listener, LoadBalancer, Origin, Protocol, Server, names, validate};
use fairlead_runtime::{Key, Target};
use k8s_openapi::api::networking::v1::IngressClass;

use super::certificates::Terminated;
use super::conflict::Claim;
use super::objects::Class;
use crate::catalog::{Answer, Id};
use crate::notice::Notice;
use crate::planning::{Fact, Job, Pass};
use crate::service::{self, Settings};

pub(super) const HTTP: u32 = 80;
pub(super) const HTTPS: u32 = 443;
pub(super) const JOB: Job = Job::new("ingress-balancer", plan);
const CENSUS: Job = Job::new("ingress-census", census);

/// The annotations of a Service that an IngressClass may have too.
const ANNOTATIONS: [&str; 6] =
    ["access-log", "address", "connection-limit", "idle-timeout", "ip-families", "share-address"];

/// An Ingress of ours exists.
#[derive(PartialEq)]
struct Member;

/// It shows these addresses of ours.
#[derive(PartialEq)]
struct Shown(Vec<String>);

/// The same of any one of them, so that the others come and go without the load balancer being planned again.
#[derive(PartialEq)]
struct InUse(Vec<String>);

/// What the hub has made of the load balancer.
#[derive(Default, PartialEq)]
pub(super) struct Front {
    /// `None` leaves those that are shown.
    pub addresses: Option<Vec<String>>,
    /// Why it has none, or takes no changes.
    pub trouble: Option<Notice>,
}

impl Fact for Member {
    const JOB: Option<Job> = Some(CENSUS);
}

impl Fact for Shown {
    const JOB: Option<Job> = Some(CENSUS);
}

impl Fact for InUse {}

impl Fact for Front {}

/// It depends on no Ingress and on no class, which may both be replaced.
fn origin(pass: &Pass) -> Origin {
    let namespace = pass.options().pod.namespace.clone();
    Origin { kind: "Ingresses".into(), namespace, name: "ingress".into(), uid: "ingress".into() }
}

pub(super) fn id(pass: &Pass) -> Id {
    (Kind::LoadBalancer, names::load_balancer(&origin(pass)))
}

/// Says that an Ingress, which shows these addresses, needs the load balancer.
pub(super) fn join<'a>(pass: &Pass<'a>, shown: &[String]) -> Option<&'a Front> {
    pass.publish(&Key::default(), Member);
    if !shown.is_empty() {
        pass.publish(&Key::default(), Shown(shown.to_vec()));
    }
    pass.facts(&Key::default()).next()
}

fn census(pass: &Pass, key: &Key) {
    if pass.own_facts::<Member>(key).next().is_some() {
        let shown = pass.own_facts(key).next().map(|Shown(shown)| shown.clone());
        pass.publish(key, InUse(shown.unwrap_or_default()));
    }
}

fn plan(pass: &Pass, key: &Key) {
    let classes = pass.list::<Class>("").into_iter().filter(|(_, class)| class.ours).collect::<Vec<_>>();
    let Some((class_key, class)) = classes.iter().min_by_key(|(key, class)| (class.created, *key)) else { return };
    let (settings, mut notices, blocked) = Settings::of_class(&class.annotations, &ANNOTATIONS);
    let (annotations, too_large) = service::forwarded_annotations(&class.annotations);
    notices.extend(too_large);
    let balancer = LoadBalancer {
        origin: Some(origin(pass)),
        addressing: Some(addressing(&settings)),
        listeners: listeners(pass, &settings),
        annotations,
        ..Default::default()
    };
    let obstacle = match validate::load_balancer(&balancer) {
        _ if blocked => Some(format!("an annotation of the IngressClass {class_key} cannot be read. See its Events")),
        Err(cause) => Some(format!("the hub would refuse it: {cause}. Use wildcard certificates, or Gateways")),
        Ok(()) => None,
    };

    let id = id(pass);
    let (answer, in_use) = (pass.answer(&id), pass.facts::<InUse>(key).next());
    let mut front = answer.map(front).unwrap_or_default();
    match obstacle {
        Some(cause) => {
            let message = format!("The load balancer of the Ingresses takes no changes, since {cause}.");
            front.trouble = Some(Notice::warning("LoadBalancerHeld", message));
            pass.hold(id);
        }
        // The first Ingress makes it, and it outlives the last, so that its address stays.
        None if in_use.is_none() && answer.is_none() => pass.hold(id),
        None => {
            let shown = in_use.map(|InUse(shown)| shown.clone()).unwrap_or_default();
            pass.describe(id, Object::LoadBalancer(balancer), class.created, shown);
        }
    }
    notices.extend(answer.and_then(super::objection));
    pass.publish(key, front);

    let tell = |key: &Key, uid: &str, notice: &Notice| pass.tell(&Target::of::<IngressClass>(key), uid, notice);
    notices.iter().for_each(|notice| tell(class_key, &class.stamp.uid, notice));
    for (other_key, other) in &classes {
        let overruled = other_key != class_key && other.annotations.keys().any(|key| key.starts_with("fairlead.dev/"));
        if other.has_parameters || overruled {
            let message = format!(
                "Fairlead reads no parameters, and only the annotations of its oldest IngressClass, {class_key}."
            );
            tell(other_key, &other.stamp.uid, &Notice::warning("IgnoredSettings", message));
        }
    }
}

fn front(answer: &Answer) -> Front {
    match answer {
        Answer::Status(status) if !status.addresses.is_empty() => {
            Front { addresses: Some(status.addresses.clone()), trouble: None }
        }
        Answer::Status(status) if status.addresses_pending => Front::default(),
        Answer::Status(status) => {
            let failed = status.conditions.iter().find(|condition| !condition.holds);
            let trouble = failed.map(|failed| Notice::warning(&failed.reason, &failed.message));
            Front { addresses: Some(Vec::new()), trouble }
        }
        Answer::Refusal(_) => Front { addresses: None, trouble: super::objection(answer) },
    }
}

fn addressing(settings: &Settings) -> Addressing {
    let mut families = settings.families.clone();
    for family in settings.addresses.iter().map(|address| Family::of(*address)) {
        families.extend(Some(family).filter(|family| !families.contains(family)));
    }
    let require_all_families = families.len() > 1;
    if families.is_empty() {
        families = vec![Family::IPv4, Family::IPv6];
    }
    Addressing {
        families: families.into_iter().map(Into::into).collect(),
        require_all_families,
        requested: settings.addresses.iter().map(ToString::to_string).collect(),
        share_key: settings.share_key.clone(),
    }
}

fn listeners(pass: &Pass, settings: &Settings) -> Vec<Listener> {
    let mut winners = BTreeMap::<&str, &Claim>::new();
    for (host, claim) in pass.facts::<Terminated>(&Key::default()).flat_map(|Terminated(claims)| claims) {
        winners.entry(host).and_modify(|winner| *winner = claim.min(winner)).or_insert(claim);
    }
    let secure = winners.into_iter().map(|(hostname, claim)| Server {
        hostname: hostname.into(),
        mode: Mode::Https.into(),
        certificates: claim.certificate.iter().cloned().collect(),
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
