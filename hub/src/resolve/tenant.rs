//! What one tenant's backends may lead to: its own admitted nodes and pods, and the exports that are offered to it.

use std::collections::BTreeSet;
use std::sync::{Arc, LazyLock};

use fairlead_proto::names::{HUB_PEER, node_set};
use fairlead_proto::{Audience, ExportRef, Family, Listener, PodSet, Protocol, Reason, Tunnel};
use fairlead_runtime::Key;
use fairlead_runtime::conditions::Verdict;

use super::{Exported, Exports, Nodes, Obstacle, Resolved, Resolver, Tunnels};
use crate::admit::Admissions;
use crate::admit::policy::Policy;
use crate::cache::{BalancerRecord, CrdCache};

/// An export as others refer to it: its tenant, and the name that it is exported as.
pub type Import = (Arc<str>, Key);

/// The hub's state, as far as one tenant's objects may use it.
pub struct TenantView<'a> {
    pub crds: &'a CrdCache,
    pub admissions: &'a Admissions,
    pub policy: &'a Policy,
    /// Whom the load balancer that is resolved is for. A route's audience is Public.
    pub audience: Audience,
    /// The IP families of the Envoys.
    pub families: Vec<Family>,
    /// The most nodes or pods for one backend that the Envoys have room for.
    pub most_nodes: Option<u32>,
}

impl TenantView<'_> {
    /// The resolver for what the tenant's cluster with this UID has sent.
    pub fn resolver(&self, cluster: &str) -> Resolver<'_> {
        static NO_NODES: LazyLock<Nodes> = LazyLock::new(Nodes::default);
        let set = Key::new(self.policy.namespace.clone(), node_set(cluster));
        Resolver {
            tenant: &self.policy.tenant,
            nodes: self.admissions.nodes.get(&set).map_or(&NO_NODES, |admitted| &admitted.nodes),
            health_port_is_silent: self.admissions.silent_health_ports.contains(&set),
            subset_size: self.policy.node_subset(),
            most_nodes: self.most_nodes,
            families: &self.families,
            exports: self,
            tunnels: self,
        }
    }

    /// The listeners of a load balancer that have no servers, each with its backends.
    pub fn plain_listeners<'b>(&self, key: &Key, record: &'b BalancerRecord) -> Vec<(&'b Listener, Vec<Resolved<'b>>)> {
        let resolver = self.resolver(&record.provenance.cluster);
        let plain = record.spec.listeners.iter().filter(|listener| listener.servers.is_empty());
        plain.map(|listener| (listener, resolver.listener(&key.name, listener))).collect()
    }

    /// Names the first of `backends` that policy leaves out. For an export that is not offered the verdict holds, since
    /// the rest are served. For a port that may not be dialled it does not.
    pub fn left_out(&self, backends: &[Resolved], protocol: Protocol) -> Option<Verdict> {
        let own = backends.iter().find_map(|backend| self.policy.port_refusal(backend.own?));
        own.or_else(|| backends.iter().find_map(|it| self.export_refusal(it.export?, it.obstacle?, protocol)))
    }

    /// The exports that `backends` refer to, offered or not.
    pub fn imports<'b>(&self, backends: impl IntoIterator<Item = &'b Resolved<'b>>) -> BTreeSet<Import> {
        let references = backends.into_iter().filter_map(|backend| backend.export);
        references.map(|reference| (self.parties(reference).0.into(), name(reference))).collect()
    }

    /// The PodSets that `backends` are made from, stored or not.
    pub fn pod_sets<'b>(&self, backends: impl IntoIterator<Item = &'b Resolved<'b>>) -> BTreeSet<Key> {
        let services = backends.into_iter().filter_map(|resolved| Some(&resolved.backend.pods()?.service));
        services.filter_map(|at| self.crds.pod_set_key(&at.tenant, &at.namespace, &at.service)).collect()
    }

    fn export_refusal(&self, reference: &ExportRef, obstacle: Obstacle, protocol: Protocol) -> Option<Verdict> {
        let (exporter, peer) = self.parties(reference);
        let what = format!("port {}/{} of {}", reference.port, protocol.as_str_name(), name(reference));
        let message = match obstacle {
            Obstacle::PortNotAllowed => {
                let cause = format!("{exporter} serves it on a port outside that Tenant's nodePorts");
                let message = format!("{what} gets no traffic, since {cause}: ask its admin or the operator");
                return Some(Verdict::no(Reason::PortNotAllowed, message));
            }
            Obstacle::ExporterSuspended => {
                format!("{what} gets no traffic while the operator has suspended {exporter}")
            }
            Obstacle::NotOffered => format!(
                "{what} gets no traffic, since {exporter} does not offer it to {peer}: ask its admin to export it, and \
                 the operator to list {peer} among that Tenant's peers"
            ),
            Obstacle::ExportPending
            | Obstacle::NoReadyPods
            | Obstacle::NoPlacement
            | Obstacle::NoNodes
            | Obstacle::TunnelDown => return None,
        };
        Some(Verdict::yes(Reason::ExportNotOffered, message))
    }

    /// The exporter, and the peer that it must offer the export to.
    fn parties<'r>(&'r self, reference: &'r ExportRef) -> (&'r str, &'r str) {
        match self.audience {
            Audience::Management => (&self.policy.tenant, HUB_PEER),
            Audience::Public | Audience::Importer => (&reference.exporter, &self.policy.tenant),
        }
    }
}

impl Exports for TenantView<'_> {
    fn find<'a>(&'a self, reference: &'a ExportRef, protocol: Protocol) -> Result<Exported<'a>, Obstacle> {
        let (exporter, peer) = self.parties(reference);
        let offered = self.crds.offered(exporter, peer, &name(reference)).ok_or(Obstacle::NotOffered)?;
        let mut ports = offered.export.spec.ports.iter();
        let port = ports.find(|port| port.port == reference.port && port.protocol() == protocol);
        let (port, policy) =
            port.zip(self.admissions.policies.get(&offered.key.namespace)).ok_or(Obstacle::NotOffered)?;
        if policy.applied.suspended {
            return Err(Obstacle::ExporterSuspended);
        }
        if let Some(target) = &port.tunnel {
            return Ok(Exported::Tunnel(target, &policy.tenant));
        }
        let admitted = self.admissions.nodes_of(&offered.key, &offered.export.provenance.cluster);
        let (node_port, admitted) = port.node_port.as_ref().zip(admitted).ok_or(Obstacle::ExportPending)?;
        Ok(Exported::NodePort(node_port, &admitted.nodes))
    }
}

impl Tunnels for TenantView<'_> {
    fn pods(&self, tenant: &str, target: &Tunnel) -> Option<(&PodSet, bool)> {
        let set = self.crds.pod_sets.get(&self.crds.pod_set_key(tenant, &target.namespace, &target.service)?)?;
        Some((&set.spec, self.crds.is_current(tenant, &set.provenance.cluster)))
    }

    fn is_down(&self, tenant: &str) -> bool {
        self.admissions.tunnel_down(self.crds, tenant).is_some()
    }
}

fn name(reference: &ExportRef) -> Key {
    Key::new(reference.namespace.as_str(), reference.name.as_str())
}
