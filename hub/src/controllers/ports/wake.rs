//! The changes that wake the ports controller.

use super::PortsController;
use crate::allocate::Space;
use crate::changes::{Change, Update};
use crate::controllers::{Controller, Task, Wakeups};

impl Controller for PortsController {
    fn wake(&mut self, change: &Change, wakeups: &mut Wakeups) {
        let crds = wakeups.crds;
        match change {
            Change::Balancer(Update { key, .. }) | Change::BalancerQuota(key) => {
                wakeups.now(Task::Ports, [key.clone()])
            }
            Change::Service(service) => wakeups.now(Task::Ports, crds.members(&service.key)),
            Change::Claims(claims) if claims.page.space != Space::Addresses => {
                wakeups.now(Task::Ports, claims.changed.iter().map(|(_, owner)| owner.clone()));
            }
            Change::Resync(namespace) | Change::NamespaceGone(namespace) => {
                wakeups.now(Task::Ports, crds.balancers.keys_in(namespace));
                for (_, ports) in wakeups.allocations.all_ports() {
                    wakeups.now(Task::Ports, ports.holders(namespace).cloned());
                }
            }
            Change::Arrival(namespace) => wakeups.now(Task::Ports, crds.balancers.keys_in(namespace)),
            Change::ProxyState(proxy) => {
                for namespace in wakeups.admissions.users_of(wakeups.cluster, proxy) {
                    wakeups.now(Task::Ports, crds.balancers.keys_in(namespace));
                }
            }
            Change::TenantReconciled(tenant) => self.holders.wake_lost(tenant, wakeups),
            _ => {}
        }
    }
}
