//! Resolves a route's references to backends.

use std::collections::{BTreeMap, BTreeSet};

use fairlead_api::tenant_cluster::PortRef;
use fairlead_dtab::router::ROUTER;
use fairlead_proto::destination::HttpVersion;
use fairlead_proto::{Destination, Persistence, Reason};
use fairlead_runtime::Key;
use gateway_api::experimental::httproutes::HttpRouteRulesBackendRefs;
use serde::Deserialize;
use serde_json::Value;

use super::{ClientCertificate, RouteContext, RouteKind};
use crate::annotations::Guard;
use crate::backend;
use crate::backend::{AppProtocol, Client, Traffic, grants};
use crate::notice::{Notice, quoted};
use crate::sources::gateway::{backend_tls, referent};
use crate::sources::router;

pub(super) type BackendRef = HttpRouteRulesBackendRefs;

/// What a reference names.
pub(super) enum Target {
    Service(Key, u32),
    Router(Key),
}

pub(super) struct Backends<'s, 'a> {
    pub context: &'s RouteContext<'s, 'a>,
    /// Whether the route is attached. Otherwise references are only checked, and nothing is asked for.
    pub attached: bool,
    /// What to present where a policy asks for TLS. `None` if the client's own TLS passes through.
    pub client_certificate: Option<&'a ClientCertificate>,
    /// The guard of the rule that is being translated, or of the stream.
    pub guard: Guard,
    pub found: Found,
}

#[derive(Default)]
pub(super) struct Found {
    pub destinations: BTreeMap<String, Destination>,
    /// The names of the destinations that speak HTTP/2 and may get upgrades.
    upgradable: BTreeSet<String>,
    /// The sessions that the Services of some destinations ask for.
    pub sessions: BTreeMap<String, Persistence>,
    pub unresolved: Vec<Notice>,
    /// Why backends that exist cannot be reached.
    pub outages: Vec<Notice>,
    /// Why the guards of its backends close some of them.
    pub closures: Vec<Notice>,
    /// The BackendTLSPolicies that name its Services.
    pub policies: BTreeSet<Key>,
    /// Whether one of those policies holds for a port in use.
    pub opens_tls: bool,
}

impl Found {
    /// Adds a destination, and returns its name.
    pub fn add(&mut self, destination: Destination) -> String {
        let name = destination.name.clone();
        self.destinations.insert(name.clone(), destination);
        name
    }

    /// The destinations with these names, each once.
    pub fn named<'n>(&self, names: impl Iterator<Item = &'n String>) -> Vec<Destination> {
        let named = names.collect::<BTreeSet<_>>().into_iter().filter_map(|name| self.destinations.get(name));
        backend::with_upgrade_variants(named.cloned().collect(), &self.upgradable)
    }
}

impl Backends<'_, '_> {
    /// What `reference` names, if that exists and may be used.
    pub fn check(&mut self, reference: &BackendRef, takes_router: bool) -> Option<Target> {
        self.target(reference, takes_router).map_err(|fault| self.found.unresolved.push(fault)).ok()
    }

    /// Narrows the guard by those of the backends that `rule` names. It takes the rule as JSON, so that they hold
    /// whatever else is wrong with the rule.
    pub fn add_guards_of(&mut self, rule: &Value) {
        let cx = self.context.cx;
        for reference in rule["backendRefs"].as_array().into_iter().flatten() {
            let mut reference = reference.clone();
            reference.as_object_mut().and_then(|fields| fields.remove("filters"));
            let Some(reference) = BackendRef::deserialize(reference).ok().filter(|it| weight(it) > 0) else { continue };
            let guard = match self.target(&reference, self.context.kind.carries_requests()) {
                Ok(Target::Service(service, _)) => backend::guard(cx, &service),
                Ok(Target::Router(router)) => router::guard(cx, &router),
                Err(_) => continue,
            };
            self.found.closures.extend(guard.faults.iter().cloned());
            self.guard = std::mem::take(&mut self.guard).and(&guard);
        }
    }

    fn target(&self, reference: &BackendRef, takes_router: bool) -> Result<Target, Notice> {
        let RouteContext { cx, kind: from, .. } = *self.context;
        let namespace = self.context.namespace();
        let key = referent(namespace, reference.namespace.as_deref(), &reference.name);
        let require = |to| grants::require(cx, from.name(), namespace, to, &key);
        match (reference.group.as_deref().unwrap_or_default(), reference.kind.as_deref().unwrap_or("Service")) {
            ("", "Service") => {
                require(("", "Service"))?;
                let port = reference.port.unwrap_or_default().unsigned_abs();
                backend::lookup(cx, &key, port, from.protocol()).map(|()| Target::Service(key, port))
            }
            ROUTER if takes_router => require(ROUTER).map(|()| Target::Router(key)),
            (group, kind) => {
                let choice = if takes_router { "a Service, or a Router of fairlead.dev" } else { "a Service" };
                let message = format!("The backend {key} is a {kind} of the group {}. Name {choice}.", quoted(group));
                Err(Notice::warning(Reason::InvalidKind, message))
            }
        }
    }

    /// The name of the destination for an auth server, which is spoken to in its own protocol whatever the route's is.
    pub fn auth_destination(&mut self, service: &Key, port: u32, grpc: bool) -> Option<String> {
        if !self.attached {
            return Some(backend::destination_name(service, 1));
        }
        let (mut destination, _) = self.resolve(service, port, &Client::default(), Traffic::Copies)?;
        if grpc {
            destination.set_http_version(HttpVersion::Http2);
        }
        backend::vary(&mut destination, if grpc { "grpc-auth" } else { "auth" });
        Some(self.found.add(destination))
    }

    /// The name of the destination for a Service's port, if requests may go there.
    pub fn destination(&mut self, service: &Key, port: u32, client: &Client, traffic: Traffic) -> Option<String> {
        let (mut destination, (protocol, persistence)) = self.resolve(service, port, client, traffic)?;
        if self.context.kind == RouteKind::Grpc {
            destination.set_http_version(HttpVersion::Http2);
        }
        let name = self.found.add(destination);
        let is_upgradable = self.context.kind == RouteKind::Http && protocol == AppProtocol::Http2;
        self.found.upgradable.extend(is_upgradable.then(|| name.clone()));
        self.found.sessions.extend(persistence.map(|persistence| (name.clone(), persistence)));
        Some(name)
    }

    /// The destination for a Service's port with the TLS that its policy asks for, its protocol and its sessions.
    fn resolve(
        &mut self,
        service: &Key,
        port: u32,
        client: &Client,
        traffic: Traffic,
    ) -> Option<(Destination, (AppProtocol, Option<Persistence>))> {
        let RouteContext { cx, kind, .. } = *self.context;
        if !self.attached {
            return None;
        }
        // The Service of a request mirror, or one of the many behind a Router, must not narrow the whole rule.
        if !backend::guard(cx, service).covers(&self.guard) {
            let message = format!(
                "The Service {service} gets no requests, since its source ranges leave out clients that this route \
                 admits. Name it in a backendRef of its own, or give the route those ranges."
            );
            self.found.closures.push(Notice::warning(Reason::UnenforceableGuard, message));
            return None;
        }
        let resolved = backend::resolve(cx, service, PortRef::Number(port), kind.protocol(), client, traffic);
        let resolved = resolved.map_err(|fault| self.found.outages.push(fault)).ok()?;
        self.found.outages.extend(resolved.outage);
        resolved
            .notices
            .iter()
            .for_each(|notice| cx.out.event_once(&self.context.target, &self.context.revision.uid, notice));
        let mut destination = resolved.destination;
        if let Some(certificate) = self.client_certificate {
            // A policy on an alias comes before one on the Service that the alias leads to.
            let holders = &resolved.port_names;
            self.found.policies.extend(holders.iter().flat_map(|(holder, _)| backend_tls::naming(cx, holder)).cloned());
            if let Some(tls) =
                holders.iter().find_map(|(holder, port_name)| backend_tls::tls_for(cx, holder, port_name))
            {
                self.found.opens_tls = true;
                let presenting =
                    |client_certificate| tls.map(|tls| fairlead_proto::BackendTls { client_certificate, ..tls });
                let tls = match certificate {
                    ClientCertificate::None => presenting(String::new()),
                    ClientCertificate::Named(name) => presenting(name.clone()),
                    ClientCertificate::Unusable => Err(Notice::warning(
                        Reason::InvalidClientCertificateRef,
                        format!("The Gateway's client certificate cannot be used, so nothing is sent to {service}."),
                    )),
                };
                destination.tls = Some(tls.map_err(|fault| self.found.unresolved.push(fault)).ok()?);
            }
        }
        if kind.carries_requests() && resolved.protocol == AppProtocol::Tls && destination.tls.is_none() {
            let message = format!(
                "Port {port} of the Service {service} speaks TLS, by its appProtocol. Give it a BackendTLSPolicy, or \
                 correct the appProtocol."
            );
            self.found.unresolved.push(Notice::warning(Reason::UnsupportedProtocol, message));
            return None;
        }
        Some((destination, (resolved.protocol, resolved.persistence)))
    }
}

/// The weight of a reference, where 0 means that it gets nothing.
pub(super) fn weight(reference: &BackendRef) -> u32 {
    reference.weight.map_or(1, i32::unsigned_abs)
}
