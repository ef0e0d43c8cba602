//! The changes that wake the tenant controller.

use std::sync::Arc;

use fairlead_api::NamePurpose;

use super::TenantController;
use super::tunnel::{has_stale_grant, import_addresses};
use crate::changes::{Change, Update};
use crate::controllers::{Controller, Task, Wakeups};

impl Controller for TenantController {
    fn wake(&mut self, change: &Change, wakeups: &mut Wakeups) {
        let crds = wakeups.crds;
        let owner = |namespace: &str| crds.owner_of(namespace).cloned();
        let all = || crds.tenants.iter().map(|(key, _)| key.name.clone());
        match change {
            Change::Tenant(tenant) => wakeups.now(Task::Tenant, [tenant.key.name.clone()]),
            Change::Namespace(Update { key, .. }) => {
                wakeups.now(Task::Tenant, crds.tenants.index.by_namespace.get(&key.name).cloned());
            }
            Change::Policy { tenants, .. } => wakeups.now(Task::Tenant, tenants.iter().cloned()),
            Change::Binding(binding) => wakeups.now(Task::Tenant, owner(&binding.key.namespace)),
            // A shared Proxy's Secret is in no tenant's namespace.
            Change::SecretsIn(namespace) if owner(namespace).is_none() => {
                let stale = crds.tenants.iter().filter(|(_, tenant)| has_stale_grant(crds, tenant));
                wakeups.now(Task::Tenant, stale.map(|(key, _)| key.name.clone()));
            }
            Change::SecretsIn(namespace) | Change::EndpointLimits { namespace, .. } => {
                wakeups.now(Task::Tenant, owner(namespace));
            }
            Change::NodeSet(Update { key, .. }) => {
                wakeups.now(Task::NodeSet, [key.clone()]);
                wakeups.now(Task::Tenant, owner(&key.namespace));
            }
            Change::Resync(namespace) | Change::AdmittedNodes(namespace) => {
                wakeups.now(Task::Tenant, owner(namespace));
                wakeups.now(Task::Tenant, all().take_while(|_| namespace.is_empty()));
                wakeups.now(Task::NodeSet, crds.node_sets.keys_in(namespace));
            }
            Change::ProxyState(proxy) => {
                let users = wakeups.admissions.users_of(wakeups.cluster, proxy);
                wakeups.now(Task::Tenant, users.into_iter().filter_map(|namespace| owner(namespace)));
            }
            Change::Authority | Change::Replicas => wakeups.now(Task::Tenant, all()),
            Change::Balancer(Update { key, old, new })
                if old.and_then(|it| import_addresses(it)) != new.and_then(|it| import_addresses(it)) =>
            {
                wakeups.now(Task::Tenant, owner(&key.namespace));
            }
            Change::Balancer(balancer) if balancer.changes_serving() => {
                wakeups.soon(Task::Tenant, owner(&balancer.key.namespace));
            }
            Change::NameReconciled(name) if name.purpose == NamePurpose::Domain => {
                wakeups.now(Task::Tenant, owner(&name.namespace));
            }
            Change::DnsEndpoint(Update { key, new: None, .. }) => {
                let is_deleting = |name: &Arc<str>| crds.tenant(name).is_some_and(|tenant| tenant.is_deleting());
                wakeups.now(Task::Tenant, owner(&key.namespace).filter(is_deleting));
            }
            Change::RouteQuota(route) => wakeups.soon(Task::Tenant, owner(&route.namespace)),
            Change::Claims(claims) => {
                wakeups.soon(Task::Tenant, claims.changed.iter().filter_map(|(_, holder)| owner(&holder.namespace)));
            }
            _ => {}
        }
    }
}
