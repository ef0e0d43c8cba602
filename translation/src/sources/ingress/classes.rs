//! Decides which load balancer serves each IngressClass.
//!
//! The oldest class has the shared load balancer. A class with other settings gets its own, and is marked with
//! [`OWN_LOAD_BALANCER`]. The mark keeps the class there, so that deleting an older class moves no address.
//!
//! The classes that `--ingress-other-classes` lists are served too. Each is served as one of Fairlead's own, and has no
//! settings itself: its chart will delete it some day, and no guard may go with it.

use std::collections::BTreeMap;
use std::time::Duration;

use fairlead_api::tenant_cluster::OWN_LOAD_BALANCER;
use fairlead_proto::{Kind, Origin, Reason, names};
use fairlead_runtime::{Entry, Key, Write};
use k8s_openapi::api::networking::v1::IngressClass;
use serde_json::json;

use super::access;
use super::objects::{Class, Ingress};
use crate::annotations::spelling::{ADDRESS_POOL, TRUSTED_PROXIES};
use crate::annotations::{Guard, guard, spelling, values};
use crate::catalog::{Answer, Id};
use crate::engine::{Reader, origin};
use crate::notice::Notice;
use crate::options::OtherClass;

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
    /// Fairlead's own classes, the oldest first.
    own: Vec<(&'a Key, &'a Entry<Class>)>,
    /// Those of the listed classes that exist.
    foreign: Vec<(&'a Key, &'a Entry<Class>)>,
    listed: &'a [OtherClass],
    writes_status_of_others: bool,
}

impl<'a> Classes<'a> {
    pub fn list(cx: &Reader<'a>) -> Self {
        let policy = &cx.options().policy;
        let (listed, writes_status_of_others) = (&policy.ingress_other_classes, policy.ingress_other_classes_status);
        let (mut own, mut foreign): (Vec<_>, Vec<_>) = cx.list::<Class>("").into_iter().partition(|(_, it)| it.ours);
        own.sort_by_key(|(key, class)| (class.created, *key));
        foreign.retain(|(key, _)| listed.iter().any(|other| *other.name == *key.name));
        Self { own, foreign, listed, writes_status_of_others }
    }

    pub fn names(&self) -> impl Iterator<Item = &'a str> {
        self.own.iter().map(|(key, _)| &*key.name).chain(self.listed.iter().map(|other| &*other.name))
    }

    /// How `ingress` is served, if it is meant for Fairlead. The error says why it cannot be.
    pub fn of(&self, ingress: &Ingress) -> Option<Result<Membership, Notice>> {
        // Of several default classes the newest holds, as the API server would choose.
        let defaults = self.own.iter().chain(&self.foreign).filter(|(_, class)| class.default);
        let default = || defaults.min_by_key(|(key, class)| (-class.created, *key)).map(|(key, _)| &*key.name);
        let name = ingress.class.as_deref().or_else(default)?;
        let (class, writes_status) = match self.own_named(name) {
            Some(own) => (Ok(own), true),
            None => (self.serving(self.listed.iter().find(|it| it.name == name)?), self.writes_status_of_others),
        };
        Some(class.map(|(key, class)| Membership {
            balancer: self.balancer(key, class),
            guard: class.guard.clone(),
            writes_status,
        }))
    }

    fn own_named(&self, name: &str) -> Option<(&'a Key, &'a Entry<Class>)> {
        self.own.iter().copied().find(|(key, _)| *key.name == *name)
    }

    /// The class of Fairlead's that serves a listed one.
    fn serving(&self, OtherClass { name, served_as }: &OtherClass) -> Result<(&'a Key, &'a Entry<Class>), Notice> {
        if self.foreign.iter().any(|(key, class)| *key.name == **name && !class.settings.is_empty()) {
            let message = format!(
                "The Ingress is not served, since its class {name} has settings that would be lost when its own chart \
                 deletes it. Move them to a class of Fairlead's, and list {name}=THAT-CLASS in ingress.otherClasses."
            );
            return Err(Notice::warning(Reason::UnenforceableGuard, message));
        }
        let own = served_as.as_ref().map_or_else(|| self.of_shared_balancer(), |own| self.own_named(own));
        own.ok_or_else(|| {
            let message = format!(
                "The Ingress is not served, since Fairlead has no IngressClass {} to serve the class {name} with. \
                 Create one, or correct ingress.otherClasses in the agent's chart.",
                served_as.as_deref().unwrap_or("on the shared load balancer")
            );
            Notice::warning(Reason::UnknownClass, message)
        })
    }

    /// The class whose settings the shared load balancer has.
    pub fn of_shared_balancer(&self) -> Option<(&'a Key, &'a Entry<Class>)> {
        self.own.iter().copied().find(|(_, class)| class.marked != Some(true))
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
