//! Who may use a tenant's tunnel. The relay reads that in the Tenant's status, so it needs no hub.

use std::collections::BTreeSet;
use std::sync::Arc;

use fairlead_api::{GrantedProxy, Tenant, TunnelAccess};
use fairlead_pki::identity;
use fairlead_runtime::Key;
use jiff::{SignedDuration, Timestamp};

use super::TenantController;
use crate::admit::policy::Policy;
use crate::cache::{BalancerRecord, CrdCache};
use crate::controllers::{Reconciler, Task};
use crate::credentials::{enrolment, envoy_id};

/// Added to the drain time, for the time that an Envoy takes to hear that a listener is gone.
const DRAIN_MARGIN: SignedDuration = SignedDuration::from_secs(10);
/// How often the leader looks at a Proxy that drains a tenant, since a change of its drain time wakes only its users.
const DRAIN_POLL: SignedDuration = SignedDuration::from_secs(10);

impl Reconciler<'_, TenantController> {
    /// The agent whose connectors may open a tenant's tunnel, the Proxies whose Envoys may send through it, and where its
    /// imports lead.
    ///
    /// A deleted Tenant has these for as long as it has its namespace, since its load balancers serve until then.
    pub(super) fn tunnel_access(&mut self, name: &Arc<str>, tenant: &Tenant, policy: Option<&Policy>) -> TunnelAccess {
        let Some(policy) = policy.filter(|policy| !policy.closing) else { return TunnelAccess::default() };
        let (namespace, old) = (&*policy.namespace, tenant.status.as_ref().and_then(|status| status.tunnel.as_ref()));
        let agent = match self.crds.secrets.is_listed(namespace) {
            true => enrolment::agent_id(self.crds, namespace).map(identity::fingerprint),
            false => old.and_then(|old| old.agent.clone()),
        };

        let carrying = self.allocations.all_ports().filter(|(_, ports)| ports.is_held_from(namespace));
        let mut proxies: BTreeSet<Key> = carrying.map(|(proxy, _)| proxy).chain(policy.proxies()).cloned().collect();
        let granted = old.map_or(&[][..], |old| &old.proxies);
        for former in granted.iter().map(|proxy| Key::parse(&proxy.name)) {
            if !proxies.contains(&former)
                && let Some(end) = self.drain_end(&former, namespace).filter(|end| self.now < *end)
            {
                self.out.revisit(Task::Tenant(name.clone()), end.min(self.now + DRAIN_POLL), self.now);
                proxies.insert(former);
            }
        }
        let balancers = self.crds.balancers.in_namespace(namespace);
        let imports = balancers.filter_map(|(key, it)| Some((key.name.to_string(), import_addresses(it)?.to_vec())));
        TunnelAccess {
            agent,
            proxies: proxies.iter().map(|proxy| grant(self.crds, proxy, granted)).collect(),
            imports: imports.collect(),
        }
    }

    /// When a Proxy has closed the connections of the last listener port that a namespace released there.
    fn drain_end(&self, proxy: &Key, namespace: &str) -> Option<Timestamp> {
        let ports = self.allocations.ports(proxy)?;
        let own = |slot| ports.claim(slot).is_some_and(|claim| *claim.owner.namespace == *namespace);
        let released = ports.released().filter(|(_, slot)| own(*slot)).map(|(at, _)| at).max()?;
        Some(released + SignedDuration::from_secs(self.crds.proxy_settings(proxy).drain().into()) + DRAIN_MARGIN)
    }
}

/// Where the relay dials a load balancer, if it is behind the relay and has addresses.
pub(super) fn import_addresses(record: &BalancerRecord) -> Option<&[String]> {
    Some(&record.status.addresses[..]).filter(|addresses| record.spec.through_relay && !addresses.is_empty())
}

/// Whether a Tenant's status has an identity for some Proxy that its Envoys' Secret no longer has, or lacks one.
pub(super) fn has_stale_grant(crds: &CrdCache, tenant: &Tenant) -> bool {
    let granted = tenant.status.as_ref().and_then(|status| status.tunnel.as_ref()).map_or(&[][..], |it| &it.proxies);
    granted.iter().any(|stored| grant(crds, &Key::parse(&stored.name), granted) != *stored)
}

/// A Proxy with the identity of its Envoys. That follows their Secret alone, since they go on serving after the Proxy
/// is deleted. While Secrets are loading, the identity stays as it is in `stored`.
fn grant(crds: &CrdCache, proxy: &Key, stored: &[GrantedProxy]) -> GrantedProxy {
    let name = proxy.to_string();
    let identity = match crds.secrets.is_listed(&proxy.namespace) {
        true => envoy_id(crds, proxy).map(|id| identity::fingerprint(&id)),
        false => stored.iter().find(|stored| stored.name == name).and_then(|stored| stored.identity.clone()),
    };
    GrantedProxy { name, identity }
}
