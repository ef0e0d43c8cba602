//! Which of a tenant's traffic takes the tunnel. What agents are told and what a Tenant's status says both come from here.

use std::borrow::Cow;

use fairlead_api::{Kept, Tenant, Transport, names};

use super::CrdCache;

/// What an agent should send through its tunnel, rather than to NodePorts.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct ByTunnel {
    /// The LoadBalancer Services.
    pub services: bool,
    /// The routes, Ingresses and exports.
    pub routes: bool,
}

impl CrdCache {
    /// A tenant's transport in force. Release 0.1.0 had only NodePorts, so a Tenant that it stored or froze stays on
    /// them, whatever the default is.
    pub fn transport(&self, name: &str) -> Transport {
        let Some(tenant) = self.tenant(name) else { return Transport::Auto };
        let in_force = self.in_force(name, |policy| policy.transport.as_ref()).copied();
        match tenant.status.as_ref().is_some_and(|status| status.applied.is_some()) && self.is_paused(name) {
            true => in_force.unwrap_or(Transport::NodePort),
            false if lacks_transport(tenant) => Transport::NodePort,
            false => in_force.unwrap_or(Transport::Auto),
        }
    }

    /// What a tenant's agent should send through its tunnel. While no node can be admitted, that is everything.
    pub fn by_tunnel(&self, name: &str) -> ByTunnel {
        let networks = self.in_force(name, |policy| policy.backend_cidrs.as_deref()).unwrap_or_default();
        let keeps_nodes = |tenant| kept_record(tenant).is_none_or(|kept| !kept.nodes.is_empty());
        let may_have_nodes = !networks.is_empty() || self.tenant(name).is_some_and(keeps_nodes);
        match self.transport(name) {
            Transport::Auto => ByTunnel { services: !may_have_nodes, routes: true },
            Transport::NodePort => ByTunnel { services: !may_have_nodes, routes: !may_have_nodes },
            Transport::Tunnel => ByTunnel { services: true, routes: true },
        }
    }
}

/// Whether release 0.1.0 stored a Tenant, and its migration has yet to give it a transport.
pub fn lacks_transport(tenant: &Tenant) -> bool {
    tenant.spec.policy.transport.is_none() && kept_record(tenant).is_none()
}

/// What a Tenant is recorded to keep. `None`: release 0.1.0 stored the Tenant, and it awaits its migration.
pub fn kept_record(tenant: &Tenant) -> Option<Cow<'_, Kept>> {
    let status = tenant.status.as_ref();
    let finalized = tenant.metadata.finalizers.iter().flatten().any(|finalizer| finalizer == names::TEARDOWN);
    let seen_by_a_hub = finalized || status.is_some_and(|status| status.applied.is_some());
    // A copy that someone has spoilt keeps nothing, and does not start the migration again.
    let copy = || kept_copy(tenant).map(|json| Cow::Owned(serde_json::from_str(json).unwrap_or_default()));
    let recorded = status.and_then(|status| status.kept.as_ref()).map(Cow::Borrowed).or_else(copy);
    recorded.or_else(|| (!seen_by_a_hub).then(Cow::default))
}

/// The annotation with the copy of what a Tenant keeps, as it is stored.
pub fn kept_copy(tenant: &Tenant) -> Option<&str> {
    tenant.metadata.annotations.as_ref()?.get(Kept::ANNOTATION).map(String::as_str)
}
