//! The Services that one Router may bind.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};

use fairlead_proto::Protocol;
use fairlead_runtime::Key;

use super::{GROUP, KIND};
use crate::backend;
use crate::backend::PortRef;
use crate::cache::Service;
use crate::dtab::{Directory, Port, Target};
use crate::engine::Pass;
use crate::sources::gateway;

/// Orders Services from the oldest.
pub(super) type Age<'a> = (i64, &'a Key);

pub(super) struct Services<'a> {
    pass: &'a Pass<'a>,
    router: &'a Key,
    /// The oldest Service that is left out, with all younger ones.
    left_out: Option<Age<'a>>,
    /// A compilation counts the ports that it gets, and not the Services that were sifted for them. So each listing
    /// is made once.
    listings: RefCell<BTreeMap<[Option<String>; 2], Vec<Port>>>,
    /// The namespaces that the table leads into, of which no Service may be used.
    pub closed: RefCell<BTreeSet<String>>,
}

impl<'a> Services<'a> {
    pub fn new(pass: &'a Pass<'a>, router: &'a Key, left_out: Option<Age<'a>>) -> Self {
        Self { pass, router, left_out, listings: RefCell::default(), closed: RefCell::default() }
    }

    pub fn may_use(&self, service: &Key) -> bool {
        gateway::permits(self.pass, (GROUP, KIND), &self.router.namespace, ("", "Service"), service)
    }

    fn ports_of(&self, key: &Key, service: &Service) -> Vec<Port> {
        if service.companion_of.is_some() || self.left_out.is_some_and(|age| age <= (service.created, key)) {
            return Vec::new();
        }
        let carries_http = service.ports().iter().filter(|port| matches!(port.protocol.as_deref(), None | Some("TCP")));
        let ports = carries_http.filter_map(|port| {
            let target = Target { service: key.clone(), port: port.port.try_into().ok()? };
            exists(self.pass, &target).then(|| Port { target, name: port.name.clone().unwrap_or_default() })
        });
        ports.collect()
    }

    fn list(&self, namespace: Option<&str>, name: Option<&str>) -> Vec<Port> {
        let mut services = self.pass.services(namespace.unwrap_or_default());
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
            // To the stores, the empty namespace is all of them.
            (Some(""), _) => Vec::new(),
            (Some(namespace), Some(name)) => {
                let key = Key::new(namespace, name);
                let service = self.may_use(&key).then(|| self.pass.service(&key)).flatten();
                service.map(|service| self.ports_of(&key, service)).unwrap_or_default()
            }
            _ => {
                let question = [namespace, name].map(|part| part.map(String::from));
                self.listings.borrow_mut().entry(question).or_insert_with(|| self.list(namespace, name)).clone()
            }
        }
    }
}

/// Whether `target` can be a route's backend.
pub(super) fn exists(pass: &Pass, target: &Target) -> bool {
    backend::lookup(pass, &target.service, PortRef::Number(target.port), Protocol::Tcp).is_ok()
}
