//! Resolves references to exports, and remembers who makes them.

use std::collections::BTreeSet;
use std::sync::Arc;

use fairlead_envoy::{Directory, Exported};
use fairlead_proto::names::HUB_PEER;
use fairlead_proto::{Audience, Backend, ExportRef, Protocol, Reason, SecretKind};
use fairlead_runtime::Key;
use fairlead_runtime::conditions::Verdict;

use super::World;
use super::derive::Deriver;
use super::policy::Policy;
use crate::cache::Records;
use crate::task::{Derive, Effects, Task};

/// An export as others refer to it: its tenant, and the name that it is exported as.
pub type Import = (Arc<str>, Key);

/// Why a reference leads nowhere.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Closed {
    /// There is no such export or port, or it is not for this tenant. The importer is not told which.
    NotOffered,
    /// The exporter is suspended.
    Suspended,
    /// The exporter has yet to give the port a NodePort, or to announce its nodes.
    Pending,
}

/// What one tenant's objects may refer to.
#[derive(Clone, Copy)]
pub struct View<'a> {
    pub records: &'a Records,
    pub world: &'a World,
    pub policy: &'a Policy,
    /// That of the load balancer that refers. A route's is Public.
    pub audience: Audience,
}

impl<'a> View<'a> {
    /// The exporter, and the peer that it must offer the export to.
    fn parties<'r>(&self, reference: &'r ExportRef) -> (&'r str, &'a str)
    where
        'a: 'r,
    {
        match self.audience {
            Audience::Management => (&self.policy.tenant, HUB_PEER),
            Audience::Public | Audience::Importer => (&reference.exporter, &self.policy.tenant),
        }
    }

    /// Where a reference leads.
    pub fn resolve(&self, reference: &ExportRef, protocol: Protocol) -> Result<Exported<'a>, Closed> {
        let (exporter, peer) = self.parties(reference);
        let offered = self.records.offered(exporter, peer, &name(reference)).ok_or(Closed::NotOffered)?;
        let mut ports = offered.export.spec.ports.iter();
        let port = ports.find(|port| port.port == reference.port && port.protocol() == protocol);
        let (port, policy) = port.zip(self.world.policies.get(&offered.key.namespace)).ok_or(Closed::NotOffered)?;
        if policy.applied.suspended {
            return Err(Closed::Suspended);
        }
        let nodes = self.world.nodes_of(&offered.key, &offered.export.provenance.cluster);
        let (node_port, admitted) = port.node_port.as_ref().zip(nodes).ok_or(Closed::Pending)?;
        Ok(Exported { node_port, nodes: &admitted.nodes })
    }

    /// Names the first of `backends` that policy leaves out. For an export that is not offered the verdict holds, since
    /// the rest are served. For a port that may not be dialled it does not.
    pub fn closed(&self, backends: &[Backend], protocol: Protocol) -> Option<Verdict> {
        let own = backends.iter().filter_map(Backend::node_port).find_map(|target| self.policy.port_refusal(target));
        own.or_else(|| self.closed_export(backends, protocol))
    }

    fn closed_export(&self, backends: &[Backend], protocol: Protocol) -> Option<Verdict> {
        backends.iter().filter_map(Backend::export).find_map(|reference| {
            let (exporter, peer) = self.parties(reference);
            let what = format!("port {}/{} of {}", reference.port, protocol.as_str_name(), name(reference));
            let message = match self.resolve(reference, protocol) {
                Ok(exported) if !exported.nodes.allows(exported.node_port) => {
                    let message = format!(
                        "{what} gets no traffic, since {exporter} serves it on a port outside that Tenant's nodePorts: \
                         ask its admin or the operator"
                    );
                    return Some(Verdict::no(Reason::PortNotAllowed, message));
                }
                Ok(_) | Err(Closed::Pending) => return None,
                Err(Closed::Suspended) => format!("{what} gets no traffic while the operator has suspended {exporter}"),
                Err(Closed::NotOffered) => format!(
                    "{what} gets no traffic, since {exporter} does not offer it to {peer}: ask its admin to export \
                     it, and the operator to list {peer} among that Tenant's peers"
                ),
            };
            Some(Verdict::yes(Reason::ExportNotOffered, message))
        })
    }

    /// The exports that `backends` refer to, offered or not.
    pub fn imports<'b>(&self, backends: impl IntoIterator<Item = &'b Backend>) -> BTreeSet<Import> {
        let references = backends.into_iter().filter_map(Backend::export);
        references.map(|reference| (self.parties(reference).0.into(), name(reference))).collect()
    }
}

fn name(reference: &ExportRef) -> Key {
    Key::new(reference.namespace.as_str(), reference.name.as_str())
}

impl Directory for View<'_> {
    fn export(&self, export: &ExportRef, protocol: Protocol) -> Option<Exported<'_>> {
        self.resolve(export, protocol).ok()
    }

    fn secret(&self, name: &str) -> Option<SecretKind> {
        self.world.routing.secrets.get(&Key::new(self.policy.namespace.clone(), name)).copied()
    }
}

impl World {
    /// Whether an admitted load balancer or route in `namespace` refers to an export.
    pub fn is_imported(&self, import: &Import, namespace: &str) -> bool {
        self.imports.sources(import).any(|user| match user {
            Derive::Listeners(key) | Derive::Destination(key) => *key.namespace == *namespace,
            _ => false,
        })
    }
}

impl Effects {
    /// Renders and plans again what refers to an export.
    pub fn importer(&mut self, records: &Records, user: &Derive) {
        if let Derive::Listeners(balancer) = user {
            self.front_of(records, balancer);
        }
        self.derive.insert(user.clone());
    }

    /// The same, for every export of a tenant.
    pub fn importers_from(&mut self, records: &Records, world: &World, exporter: &Arc<str>) {
        let links = world.imports.sources_from((exporter.clone(), Key::default()));
        links.take_while(|((from, _), _)| from == exporter).for_each(|(_, user)| self.importer(records, user));
    }
}

impl Deriver<'_> {
    /// Notes which exports `user` refers to, so that it follows them, and they list its tenant.
    pub(super) fn note_imports(&mut self, user: Derive, imports: BTreeSet<Import>) {
        for (exporter, name) in self.world.imports.replace(&user, imports) {
            if let Some(namespace) = self.records.namespace_of(&exporter) {
                self.out.tasks.extend(self.records.exports.claiming(&namespace, &name).map(Task::Export));
            }
        }
    }
}
