//! The Services that one Router may bind, and why it cannot bind another.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};

use fairlead_api::tenant_cluster::{DOMAIN, GroupKind, PortRef, Unresolved, find_port};
use fairlead_proto::{Protocol, Reason};
use fairlead_runtime::Key;
use k8s_openapi::api::core::v1::ServiceSpec;

use super::Refusal;
use crate::{Directory, Pattern, Port, Target};

/// The group and kind of a Router, as a backendRef or a ReferenceGrant names them.
pub const ROUTER: GroupKind = (DOMAIN, "Router");

/// When a Service was created, and its key. This orders Services from the oldest.
pub type Age = (i64, Key);

/// What a Router needs to know of a Service.
pub struct Service<'a> {
    /// When the Service was created, in seconds since 1970.
    pub created: i64,
    /// The name of the Service's original, if it is a companion.
    pub companion_of: Option<&'a str>,
    /// The Service's spec.
    pub spec: &'a ServiceSpec,
}

/// The tenant's cluster, as far as Routers depend on it.
pub trait Cluster {
    /// The Service with this key.
    fn service(&self, key: &Key) -> Option<Service<'_>>;

    /// The Services of `namespace`, or of all namespaces if that is empty.
    fn services(&self, namespace: &str) -> Vec<(&Key, Service<'_>)>;

    /// The age of every Service. No result depends on a Service that is read only here.
    fn ages(&self) -> Vec<Age>;

    /// Whether a ReferenceGrant lets the Routers of `namespace` use a Service of another namespace.
    fn is_granted(&self, namespace: &str, service: &Key) -> bool;
}

pub(super) struct Services<'a> {
    cluster: &'a dyn Cluster,
    router: &'a Key,
    /// The oldest Service that is left out, with all younger ones.
    left_out: Option<Age>,
    /// Each listing is made once, since a compilation counts the ports that it gets and not the work of finding them.
    listings: RefCell<BTreeMap<[Option<String>; 2], Vec<Port>>>,
    /// The namespaces that the table leads into, of which no Service may be used.
    pub closed: RefCell<BTreeSet<String>>,
}

impl<'a> Services<'a> {
    pub fn new(cluster: &'a dyn Cluster, router: &'a Key, left_out: Option<Age>) -> Self {
        Self { cluster, router, left_out, listings: RefCell::default(), closed: RefCell::default() }
    }

    fn may_use(&self, service: &Key) -> bool {
        service.namespace == self.router.namespace || self.cluster.is_granted(&self.router.namespace, service)
    }

    fn ports_of(&self, key: &Key, Service { created, companion_of, spec }: Service) -> Vec<Port> {
        if companion_of.is_some() || self.left_out.as_ref().is_some_and(|age| (age.0, &age.1) <= (created, key)) {
            return Vec::new();
        }
        let carries_http =
            spec.ports.iter().flatten().filter(|port| matches!(port.protocol.as_deref(), None | Some("TCP")));
        let ports = carries_http.filter_map(|port| {
            let target = Target { service: key.clone(), port: port.port.try_into().ok()? };
            find_port(spec, PortRef::Number(target.port), Protocol::Tcp).ok()?;
            Some(Port { target, name: port.name.clone().unwrap_or_default() })
        });
        ports.collect()
    }

    fn list(&self, namespace: Option<&str>, name: Option<&str>) -> Vec<Port> {
        let mut services = self.cluster.services(namespace.unwrap_or_default());
        services.retain(|(key, _)| name.is_none_or(|name| *key.name == *name) && self.may_use(key));
        if let Some(namespace) = namespace
            && services.is_empty()
            && !self.may_use(&Key::new(namespace, ""))
        {
            self.closed.borrow_mut().insert(namespace.to_owned());
        }
        services.into_iter().flat_map(|(key, service)| self.ports_of(key, service)).collect()
    }
}

impl Directory for Services<'_> {
    fn ports(&self, namespace: Option<&str>, name: Option<&str>) -> Vec<Port> {
        match (namespace, name) {
            // To the cluster, the empty namespace is all of them.
            (Some(""), _) => Vec::new(),
            (Some(namespace), Some(name)) => {
                let key = Key::new(namespace, name);
                let service = self.may_use(&key).then(|| self.cluster.service(&key)).flatten();
                service.map(|service| self.ports_of(&key, service)).unwrap_or_default()
            }
            _ => {
                let question = [namespace, name].map(|part| part.map(String::from));
                self.listings.borrow_mut().entry(question).or_insert_with(|| self.list(namespace, name)).clone()
            }
        }
    }
}

/// Why no namer binds a name that the table spells out.
pub fn miss(cluster: &dyn Cluster, router: &Key, name: &Pattern) -> Option<Refusal> {
    if !crate::has_namer(name) {
        let message = format!("{name} is not a namer that Fairlead has. Use /#/k8s/NAMESPACE/PORT/SERVICE.");
        return Some(Refusal::new(Reason::UnknownNamer, message));
    }
    let segments: Vec<_> = name.0.iter().flatten().map(ToString::to_string).collect();
    let [.., namespace, port, service] = &segments[..] else { return None };
    let key = Key::new(namespace.as_str(), service.as_str());
    if !Services::new(cluster, router, None).may_use(&key) {
        return Some(not_permitted(router, namespace, &format!("Service {service}")));
    }
    let number = port.parse::<u32>().ok().filter(|number| number.to_string() == *port);
    let port = number.map_or(PortRef::Name(port), PortRef::Number);
    let cause = match cluster.service(&key) {
        Some(Service { companion_of: Some(original), .. }) => {
            format!("Service {key} is a companion. Name {original} instead.")
        }
        Some(Service { spec, .. }) => find_port(spec, port, Protocol::Tcp).err()?.explain(&key, port, Protocol::Tcp),
        None => Unresolved::NoService.explain(&key, port, Protocol::Tcp),
    };
    Some(Refusal::new(Reason::BackendNotFound, format!("{name} is negative: {cause}")))
}

/// The refusal of a reference to `what` in a namespace that has no ReferenceGrant for it.
pub fn not_permitted(router: &Key, namespace: &str, what: &str) -> Refusal {
    let from = format!("group {DOMAIN}, kind Router, namespace {}", router.namespace);
    let remedy = format!("Create a ReferenceGrant there, from {from}, to kind Service.");
    Refusal::new(Reason::RefNotPermitted, format!("This Router may not use {what} of namespace {namespace}. {remedy}"))
}
