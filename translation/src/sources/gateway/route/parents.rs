//! Which listeners a route attaches to.

use std::collections::BTreeSet;

use fairlead_api::tenant_cluster::GATEWAY_API;
use fairlead_proto::{Reason, hostnames};
use fairlead_runtime::{Key, ObjectRef};
use gateway_api::experimental::httproutes::HttpRouteParentRefs;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use kube::core::{Selector, SelectorExt};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::{RouteContext, RouteKind};
use crate::annotations::{Guard, selector};
use crate::cache::Namespace;
use crate::checks::near_miss;
use crate::engine::{Fact, JobContext, Reader};
use crate::notice::Notice;
use crate::sources::gateway::objects::{GATEWAY, Gateway, LISTENER_SET, ListenerSet};
use crate::sources::gateway::{class, referent};

/// A Gateway or a ListenerSet of ours, as routes see it.
#[derive(PartialEq)]
pub(in crate::sources::gateway) struct Parent {
    pub gateway: Key,
    /// The name of the Gateway's load balancer.
    pub balancer: String,
    pub sockets: Vec<ParentListener>,
    pub client_certificate: ClientCertificate,
    /// A ListenerSet's guard, which its routes enforce. A Gateway's guard holds for the whole load balancer.
    pub guard: Guard,
    /// Whether a fault in the Gateway's own guard makes it refuse every client.
    pub refuses_all: bool,
    /// The names of the listeners that carry no traffic.
    pub invalid: Vec<String>,
}

impl Fact for Parent {}

impl Parent {
    /// The key of the facts about a parent.
    pub fn key(kind: &str, object: &Key) -> Key {
        object.sibling(format!("{kind}/{}", object.name))
    }
}

/// Names a default Gateway. All are under the empty key.
#[derive(PartialEq)]
pub(in crate::sources::gateway) struct DefaultGateway(pub Key);

impl Fact for DefaultGateway {}

/// What a Gateway presents to backends.
#[derive(Clone, PartialEq)]
pub(in crate::sources::gateway) enum ClientCertificate {
    None,
    /// The Secret of this name at the hub.
    Named(String),
    Unusable,
}

/// A listener, as routes see it.
#[derive(Clone, PartialEq)]
pub(in crate::sources::gateway) struct ParentListener {
    pub name: String,
    pub port: u32,
    pub hostname: String,
    pub kinds: Vec<RouteKind>,
    pub namespaces: Namespaces,
    pub passthrough: bool,
    /// Whether the listener verifies the certificates of its clients.
    pub asks_for_certificates: bool,
    /// Whether nothing may attach, as when its port and hostname belong to another listener.
    pub closed: bool,
}

/// The namespaces from which something may attach.
#[derive(Clone, PartialEq)]
pub(in crate::sources::gateway) enum Namespaces {
    None,
    Same,
    All,
    Selected(Selector),
}

impl Namespaces {
    /// Reads the `namespaces` of `allowedRoutes` or `allowedListeners`. The error is a clause.
    pub fn read(field: &impl Serialize, default: Self) -> Result<Self, String> {
        let field = json!(field);
        match field["from"].as_str() {
            None => Ok(default),
            Some("All") => Ok(Self::All),
            Some("Same") => Ok(Self::Same),
            Some("Selector") => LabelSelector::deserialize(&field["selector"])
                .map_err(|_| "`from: Selector` needs a selector".to_owned())
                .and_then(|selector| selector::of(&selector).map_err(|cause| format!("in its selector, {cause}")))
                .map(Self::Selected),
            Some(_) => Ok(Self::None),
        }
    }

    pub fn admit(&self, cx: &Reader, own: &str, other: &str) -> bool {
        match self {
            Self::None => false,
            Self::Same => own == other,
            Self::All => true,
            Self::Selected(selector) => {
                cx.get::<Namespace>(&Key::cluster(other)).is_some_and(|other| selector.matches(&other.labels))
            }
        }
    }
}

/// A route and one of its parents.
pub(super) struct Binding<'a> {
    /// The reference to the parent, as the status shows it.
    pub reference: HttpRouteParentRefs,
    /// The key of the facts about the parent.
    pub key: Key,
    pub parent: &'a Parent,
    /// The listeners that the route attaches to, and those of its hostnames that each listener's has a part of.
    pub sockets: Vec<(&'a ParentListener, Vec<String>)>,
    /// Why the route attaches to no listener.
    pub refusal: Option<Notice>,
}

impl Binding<'_> {
    /// Why requests fail here although the route is attached.
    pub fn outage(&self) -> Option<String> {
        let Parent { gateway, refuses_all, invalid, .. } = self.parent;
        let mut names = self.sockets.iter().map(|(socket, _)| &socket.name);
        let name = names.find(|name| *refuses_all || invalid.contains(name))?;
        Some(match refuses_all {
            true => format!("The Gateway {gateway} refuses every client."),
            false => format!("The listener {name} of {} serves nobody.", self.reference.name),
        })
    }
}

/// One binding for each of the route's references to a parent of ours.
pub(super) fn named<'a>(context: &RouteContext<'_, 'a>) -> Vec<Binding<'a>> {
    context.route.parents.iter().filter_map(|reference| bind(context, reference.clone())).collect()
}

/// Adds the default Gateways that admit the route, and says so if none does.
pub(super) fn add_defaults<'a>(context: &RouteContext<'_, 'a>, bindings: &mut Vec<Binding<'a>>) -> Option<Notice> {
    let (mut admitted, mut refusals) = (false, Vec::new());
    for DefaultGateway(gateway) in context.cx.facts(&Key::default()) {
        let (namespace, name) = (Some(gateway.namespace.to_string()), gateway.name.to_string());
        let Some(binding) = bind(context, HttpRouteParentRefs { namespace, name, ..Default::default() }) else {
            continue;
        };
        if let Some(refusal) = binding.refusal {
            refusals.push(format!("{gateway}: {}", refusal.message));
            continue;
        }
        admitted = true;
        let whole = |other: &Binding| other.reference.section_name.is_none() && other.reference.port.is_none();
        if !bindings.iter().any(|other| other.key == binding.key && whole(other)) {
            bindings.push(binding);
        }
    }
    let message = match refusals.is_empty() {
        true => "This route asks for default Gateways, and Fairlead serves none. Give a Gateway the default scope \
                 All, or name one in parentRefs."
            .to_owned(),
        false => format!("This route asks for default Gateways, and none admits it. {}", refusals.join(" ")),
    };
    (!admitted).then(|| Notice::warning(Reason::NoDefaultGateway, message))
}

/// If the Gateway `named` does not exist, tells `child` which of our Gateways it may have meant.
pub(in crate::sources::gateway) fn suggest_parent(cx: &JobContext, child: &ObjectRef, uid: &str, named: &Key) {
    if cx.get::<Gateway>(named).is_none() {
        let all = cx.list::<Gateway>("").into_iter();
        let ours = all.filter(|(_, gateway)| class::claim(cx, &gateway.spec.class).is_some());
        near_miss::parent(cx, child, uid, GATEWAY, named, ours.map(|(key, _)| key));
    }
}

fn suggest_set(RouteContext { cx, target, revision, .. }: &RouteContext, named: &Key) {
    if cx.get::<ListenerSet>(named).is_none() {
        let all = cx.list::<ListenerSet>("").into_iter().map(|(key, _)| key);
        let ours = all.filter(|key| cx.count::<Parent>(&Parent::key(LISTENER_SET, key)) > 0);
        near_miss::parent(cx, target, &revision.uid, LISTENER_SET, named, ours);
    }
}

fn bind<'a>(context: &RouteContext<'_, 'a>, mut reference: HttpRouteParentRefs) -> Option<Binding<'a>> {
    if reference.group.get_or_insert_with(|| GATEWAY_API.into()) != GATEWAY_API {
        return None;
    }
    let object = referent(context.namespace(), reference.namespace.as_deref(), &reference.name);
    let kind = reference.kind.get_or_insert_with(|| GATEWAY.into());
    let key = Parent::key(kind, &object);
    let Some(parent) = context.cx.facts::<Parent>(&key).next() else {
        match kind.as_str() {
            GATEWAY => suggest_parent(context.cx, &context.target, &context.revision.uid, &object),
            LISTENER_SET => suggest_set(context, &object),
            _ => {}
        }
        return None;
    };
    let (sockets, refusal) = match attach(context, &reference, &object.namespace, parent) {
        Ok(sockets) => (sockets, None),
        Err(refusal) => (Vec::new(), Some(refusal)),
    };
    Some(Binding { reference, key, parent, sockets, refusal })
}

fn attach<'a>(
    context: &RouteContext,
    reference: &HttpRouteParentRefs,
    parent_namespace: &str,
    parent: &'a Parent,
) -> Result<Vec<(&'a ParentListener, Vec<String>)>, Notice> {
    let RouteContext { cx, kind, route, .. } = *context;
    let mut sockets: Vec<_> = parent.sockets.iter().collect();
    let mut narrow = |test: &dyn Fn(&ParentListener) -> bool, reason: Reason, message: &dyn Fn() -> String| {
        sockets.retain(|socket| test(socket));
        if sockets.is_empty() { Err(Notice::warning(reason, message())) } else { Ok(()) }
    };
    narrow(&|_| true, Reason::NoMatchingParent, &|| "The parent is not accepted. See its status.".into())?;
    if let Some(section) = &reference.section_name {
        let message = || format!("No listener is named {section}. Correct sectionName.");
        narrow(&|socket| socket.name == *section, Reason::NoMatchingParent, &message)?;
    }
    if let Some(port) = reference.port {
        let message = || format!("No listener that the parentRef names has the port {port}. Correct the port.");
        narrow(&|socket| socket.port == port.unsigned_abs(), Reason::NoMatchingParent, &message)?;
    }
    let message = || format!("No listener takes a {}. See their protocols and allowedRoutes.kinds.", kind.name());
    narrow(&|socket| socket.kinds.contains(&kind), Reason::NotAllowedByListeners, &message)?;
    let message = || "No listener that could take it is accepted. See the parent's status.".into();
    narrow(&|socket| !socket.closed, Reason::NoMatchingParent, &message)?;
    let namespace = context.namespace();
    let message = || format!("No listener admits routes from {namespace}. See their allowedRoutes.namespaces.");
    narrow(
        &|socket| socket.namespaces.admit(cx, parent_namespace, namespace),
        Reason::NotAllowedByListeners,
        &message,
    )?;

    let serve = |socket: &&'a ParentListener| {
        let shared = route.hostnames.iter().filter(|name| hostnames::intersection(&socket.hostname, name).is_some());
        let shared: Vec<_> = BTreeSet::from_iter(shared).into_iter().cloned().collect();
        (route.hostnames.is_empty() || !shared.is_empty()).then_some((*socket, shared))
    };
    let served: Vec<_> = sockets.iter().filter_map(serve).collect();
    if served.is_empty() {
        let names: Vec<_> = sockets.iter().map(|socket| socket.hostname.as_str()).collect();
        let message = format!("None of its hostnames is one of the listeners': {}.", names.join(", "));
        return Err(Notice::warning(Reason::NoMatchingListenerHostname, message));
    }
    Ok(served)
}
