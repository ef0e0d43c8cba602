//! Records what a Tenant of release 0.1.0 [keeps](crate::admit::kept), and says so in its status.

use std::collections::BTreeSet;
use std::net::IpAddr;

use fairlead_api::{AppliedPolicy, Kept, Tenant};
use fairlead_proto::backend::Target;
use fairlead_proto::{NodePort, Reason};
use fairlead_runtime::conditions::Verdict;

use super::TenantController;
use crate::admit::policy::Policy;
use crate::admit::{AdmittedNodes, kept, ports, some_of};
use crate::cache::lacks_transport;
use crate::controllers::Reconciler;

impl Reconciler<'_, TenantController> {
    /// What a Tenant keeps: its record or, if it awaits its migration, what it uses now and would otherwise lose.
    /// `None` until its spec has a transport, since the record ends the migration.
    pub(in crate::controllers) fn kept(
        &self,
        tenant: &Tenant,
        applied: &AppliedPolicy,
        policy: Option<&Policy>,
    ) -> Option<Kept> {
        let migrate = || policy.map(|policy| self.migrate(policy)).unwrap_or_default();
        kept::in_force(tenant, applied).or_else(|| (!lacks_transport(tenant)).then(migrate))
    }

    fn migrate(&self, policy: &Policy) -> Kept {
        let sets = || self.crds.node_sets.in_namespace(&policy.namespace);
        let admitted = sets().filter_map(|(key, _)| self.admissions.nodes.get(key));
        let addresses: BTreeSet<&IpAddr> = admitted.flat_map(|admitted| &admitted.kept).collect();
        let addresses = addresses.into_iter().map(ToString::to_string).collect();
        let (nodes, exceptions) =
            if policy.backend_networks.is_none() { (addresses, Vec::new()) } else { (Vec::new(), addresses) };

        let (now, after) = (&policy.ports, ports::allowed(&policy.applied.policy, Some(&Kept::default())));
        let lost_check = |port: &u32| now.allows_checks(*port) && !after.allows_checks(*port);
        let lost = |target: &NodePort| {
            let port = Some(target.port).filter(|port| !after.allows_traffic(*port));
            port.into_iter().chain(Some(target.health_check_port).filter(lost_check))
        };
        let kept = Kept {
            nodes,
            exceptions,
            node_ports: distinct(self.targets(policy).iter().filter(|target| now.allows(target)).flat_map(lost)),
            health_ports: distinct(sets().map(|(_, set)| set.spec.health_port).filter(lost_check)),
        };
        tracing::info!("migrating this Tenant from 0.1.0: {}", summary(&kept));
        kept
    }

    /// Every NodePort that a tenant's load balancers, Routes and Exports name.
    fn targets(&self, policy: &Policy) -> Vec<NodePort> {
        let (crds, namespace) = (self.crds, &*policy.namespace);
        let listeners = crds.balancers.in_namespace(namespace).flat_map(|(_, record)| &record.spec.listeners);
        let destinations =
            Vec::from_iter(crds.routes.in_namespace(namespace).flat_map(|(_, it)| it.spec().destinations));
        let exported = crds.exports.in_namespace(namespace).flat_map(|(_, record)| &record.spec.ports);
        let backends =
            listeners.flat_map(|listener| &listener.backends).chain(destinations.iter().flat_map(|to| &to.backends));
        let own = backends.filter_map(|backend| match backend.target.as_ref()? {
            Target::NodePort(node_port) => Some(node_port),
            Target::Export(_) | Target::Tunnel(_) => None,
        });
        own.chain(exported.filter_map(|port| port.node_port.as_ref())).cloned().collect()
    }
}

/// The verdict of the condition `Migrated`, which a Tenant has for as long as it keeps anything.
pub(in crate::controllers) fn verdict(kept: &Kept, nodes: Option<&AdmittedNodes>) -> Option<Verdict> {
    let remedy = nodes.filter(|_| !kept.nodes.is_empty()).and_then(AdmittedNodes::remedy).unwrap_or_default();
    let message =
        || format!("the hub migrated this Tenant from 0.1.0: {}; status.kept lists all{remedy}", summary(kept));
    (*kept != Kept::default()).then(|| Verdict::yes(Reason::Kept, message()))
}

fn summary(kept: &Kept) -> String {
    let listed = |ports: &[u16]| some_of(ports.iter());
    let parts = [
        ("the node addresses", some_of(kept.nodes.iter()), "and gets no others until it has backendCIDRs"),
        (
            "the node addresses",
            some_of(kept.exceptions.iter()),
            "although the management cluster or another tenant has them too",
        ),
        ("the NodePorts", listed(&kept.node_ports), "until it has nodePorts"),
        ("the health ports", listed(&kept.health_ports), "until it has healthPorts"),
    ];
    let parts = parts.into_iter().filter(|(_, list, _)| !list.is_empty());
    let parts: Vec<String> = parts.map(|(what, list, terms)| format!("it keeps {what} {list}, {terms}")).collect();
    if parts.is_empty() { "it uses nothing that it would lose".to_owned() } else { parts.join("; ") }
}

fn distinct(ports: impl Iterator<Item = u32>) -> Vec<u16> {
    ports.filter_map(|port| port.try_into().ok()).collect::<BTreeSet<_>>().into_iter().collect()
}
