//! Decides which load balancer serves each IngressClass.
//!
//! The oldest class has the shared load balancer. A class with other settings gets its own, and is marked with
//! [`OWN_LOAD_BALANCER`]. The mark keeps the class there, so that deleting an older class moves no address.
//!
//! The classes that `--ingress-other-classes` lists are served too. They rank after Fairlead's own, whatever their age,
//! and one that does not exist uses the shared load balancer.

use std::collections::BTreeMap;
use std::time::Duration;

use fairlead_api::tenant_cluster::OWN_LOAD_BALANCER;
use fairlead_proto::{Kind, Origin, names};
use fairlead_runtime::{Entry, Key, Write};
use k8s_openapi::api::networking::v1::IngressClass;
use serde_json::json;

use super::access;
use super::objects::{Class, Ingress};
use crate::annotations::spelling::{ADDRESS_POOL, TRUSTED_PROXIES};
use crate::annotations::{Guard, guard, spelling, values};
use crate::catalog::{Answer, Id};
use crate::engine::{Reader, origin};

/// How long a class that used to share has had an address of its own before it is marked.
const MARK_AFTER: Duration = Duration::from_secs(60);

/// Parts of the keys by which providers of load balancers are configured.
const PROVIDER_KEYS: [&str; 8] = [
    "loadbalancer",
    "service.beta.kubernetes.io/",
    "service.kubernetes.io/",
    "networking.gke.io/",
    "cloud.google.com/",
    "metallb",
    "lbipam",
    "kubevip",
];

/// One load balancer of Ingresses. Its key is that of the class which owns it, or empty for the shared load balancer.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(super) struct Balancer(pub Key);

impl Balancer {
    /// The load balancer's origin. It has no real object's UID, since Ingresses and classes may both be replaced.
    pub fn origin(&self, cx: &Reader) -> Origin {
        let (kind, name) =
            if self.0.name.is_empty() { ("Ingresses", "ingress") } else { ("IngressClass", &*self.0.name) };
        origin(kind, &Key::new(&*cx.options().pod.namespace, name), "ingress")
    }

    pub fn id(&self, cx: &Reader) -> Id {
        (Kind::LoadBalancer, names::load_balancer(&self.origin(cx)))
    }

    /// The key of the facts about `what` on `host`. Ingresses on different load balancers never see each other's.
    pub fn key(&self, host: &str, what: &str) -> Key {
        Key::new(host, format!("{}/{what}", self.0.name))
    }
}

/// What its class means for an Ingress that is served.
pub(super) struct Membership {
    pub balancer: Balancer,
    /// The guard on the class.
    pub guard: Guard,
    /// Whether the Ingress's status is Fairlead's to write, and not that of a controller which may still run.
    pub writes_status: bool,
}

/// The classes that Fairlead serves.
pub(super) struct Classes<'a> {
    /// The classes that exist: Fairlead's own and then the listed ones, in each group the oldest first.
    present: Vec<(&'a Key, &'a Entry<Class>)>,
    /// The names of the listed classes that do not exist.
    absent: Vec<&'a str>,
    writes_status_of_others: bool,
}

/// Whether Fairlead serves a class that exists.
pub(super) fn is_served(cx: &Reader, key: &Key, class: &Class) -> bool {
    class.ours || cx.options().policy.ingress_other_classes.iter().any(|listed| **listed == *key.name)
}

impl<'a> Classes<'a> {
    pub fn list(cx: &Reader<'a>) -> Self {
        let (mut present, policy) = (cx.list::<Class>(""), &cx.options().policy);
        present.retain(|(key, class)| is_served(cx, key, class));
        present.sort_by_key(|(key, class)| (!class.ours, class.created, *key));
        let is_absent = |name: &&str| !name.is_empty() && present.iter().all(|(key, _)| *key.name != **name);
        let absent = policy.ingress_other_classes.iter().map(String::as_str).filter(is_absent).collect();
        Self { present, absent, writes_status_of_others: policy.ingress_other_classes_status }
    }

    pub fn names(&self) -> impl Iterator<Item = &'a str> {
        self.present.iter().map(|(key, _)| &*key.name).chain(self.absent.iter().copied())
    }

    /// How `ingress` is served, if it is. Of several default classes the newest holds, as the API server would choose.
    pub fn of(&self, ingress: &Ingress) -> Option<Membership> {
        let mut classes = self.present.iter().copied();
        let (key, class) = match ingress.class.as_deref() {
            Some(name) if self.absent.contains(&name) => {
                let writes_status = self.writes_status_of_others;
                return Some(Membership { balancer: Balancer::default(), guard: Guard::default(), writes_status });
            }
            Some(name) => classes.find(|(key, _)| *key.name == *name)?,
            None => classes.filter(|(_, class)| class.default).min_by_key(|(key, class)| (-class.created, *key))?,
        };
        Some(Membership {
            balancer: self.balancer(key, class),
            guard: class.guard.clone(),
            writes_status: class.ours || self.writes_status_of_others,
        })
    }

    /// The class whose settings the shared load balancer has.
    pub fn of_shared_balancer(&self) -> Option<(&'a Key, &'a Entry<Class>)> {
        self.present.iter().copied().find(|(_, class)| class.marked != Some(true))
    }

    /// A listed class that does not exist. It needs the shared load balancer even if no other class does.
    pub fn first_absent(&self) -> Option<&'a str> {
        self.absent.first().copied()
    }

    pub fn balancer(&self, key: &Key, class: &Class) -> Balancer {
        let shared = self.of_shared_balancer().map(|(_, oldest)| &oldest.settings);
        let uses_shared = class.marked != Some(true) && (class.settings.is_empty() || Some(&class.settings) == shared);
        if uses_shared { Balancer::default() } else { Balancer(key.clone()) }
    }
}

/// Whether a class will stay on its own load balancer. A new class is taken at its word. An older one may differ only
/// for a moment, as when two classes get the same edit in turn, and must then share again.
pub(super) fn is_ready_for_mark(cx: &Reader, own: &Balancer, class: &Class) -> bool {
    let is_new = cx.now().as_second() - class.created < MARK_AFTER.as_secs().cast_signed();
    let has_address = matches!(cx.answer(&own.id(cx)), Some(Answer::Status(status)) if !status.addresses.is_empty());
    is_new || has_address && cx.has_lasted("a load balancer of its own", MARK_AFTER)
}

/// Records on a class that it has its own load balancer.
pub(super) fn mark(key: &Key, class: &Entry<Class>) -> Write {
    let patch = json!({"metadata": {"annotations": {OWN_LOAD_BALANCER: "true"}}});
    Write::merge::<IngressClass>(key, Some(&class.revision), patch)
}

/// The annotations that shape a load balancer or guard it. A note for people, such as an owner's name, is no setting.
pub(super) fn settings(annotations: &BTreeMap<String, String>) -> BTreeMap<String, String> {
    let is_setting = |key: &str, value: &str| {
        let keyword = values::keyword(key);
        key.split_once('/').is_some_and(|(domain, _)| spelling::resembles_ours(domain))
            || guard::concerns(key)
            || [ADDRESS_POOL, TRUSTED_PROXIES].iter().any(|known| spelling::is_meant_as(key, known))
            || access::is_unhonoured_restriction(key, value)
            || PROVIDER_KEYS.iter().any(|part| keyword.contains(part))
    };
    let set = annotations.iter().map(|(key, value)| (key, value.trim())).filter(|(_, value)| !value.is_empty());
    set.filter(|(key, value)| is_setting(key, value)).map(|(key, value)| (key.clone(), value.to_owned())).collect()
}
