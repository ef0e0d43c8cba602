//! The changes that wake the frontend controller.

use super::FrontendController;
use crate::admit::names::Requester;
use crate::allocate::Space;
use crate::cache::{CrdCache, front_key, is_restored};
use crate::changes::{Change, Claims, Update};
use crate::controllers::{Controller, Task, Wakeups};
use crate::serve::Work;
use crate::serve::group::Group;

impl Controller for FrontendController {
    fn wake(&mut self, change: &Change, wakeups: &mut Wakeups) {
        let crds = wakeups.crds;
        let fronts_for = |namespace: &str| crds.balancers.within(namespace).map(|(key, it)| front_key(key, &it.spec));
        if may_end_a_wait(change, crds) {
            wakeups.out.tasks.push(Task::Waiting);
        }
        match change {
            Change::Balancer(balancer) => {
                wakeups.now(Task::Front, balancer.versions().map(|record| front_key(&balancer.key, &record.spec)));
                // A front Service that waits for a DNS record to go makes way for a request of its address.
                let addressing =
                    balancer.new.filter(|_| balancer.changes_serving()).and_then(|it| it.spec.addressing.as_ref());
                let requested =
                    addressing.iter().flat_map(|it| &it.requested).filter_map(|address| address.parse().ok());
                let fronts = &wakeups.cluster.services.index.fronts_by_address;
                wakeups.now(Task::Front, requested.flat_map(|address| fronts.get(&address)).cloned());
            }
            Change::Service(service) if service.versions().any(|service| service.front.is_some()) => {
                wakeups.now(Task::Front, [service.key.clone()]);
            }
            Change::ServiceEvent(event) => {
                let services = event.versions().flat_map(|event| &event.0).map(|event| &event.service);
                let cluster = wakeups.cluster;
                wakeups.now(Task::Front, services.filter(|key| cluster.front(key).is_some()).cloned());
            }
            Change::NameReconciled(name) => {
                let front = |it: &Requester| if let Requester::Balancer(key) = it { crds.front_of(key) } else { None };
                wakeups.now(Task::Front, wakeups.admissions.names.requesters(name).filter_map(front));
            }
            Change::DnsEndpoint(endpoint) => {
                let fronts = &wakeups.cluster.services.index.fronts_by_address;
                wakeups.now(Task::Front, endpoint.freed_addresses().flat_map(|address| fronts.get(&address)).cloned());
            }
            Change::SlicesSettled(front) | Change::PageFailed(Space::Addresses, front) => {
                wakeups.now(Task::Front, [front.clone()]);
            }
            Change::BalancerQuota(balancer)
            | Change::BalancerServed(balancer)
            | Change::PageFailed(Space::Ports(_), balancer) => {
                wakeups.now(Task::Front, crds.front_of(balancer));
            }
            Change::OutOfPorts(balancer, is_out) => {
                self.out_of_ports.remove(balancer);
                self.out_of_ports.extend(is_out.then(|| balancer.clone()));
                wakeups.now(Task::Front, crds.front_of(balancer));
            }
            Change::Claims(Claims { page, changed, .. }) => match page.space {
                Space::Addresses => wakeups.now(Task::Front, changed.iter().map(|(_, front)| front.clone())),
                Space::Ports(_) => wakeups.now(Task::Front, changed.iter().filter_map(|(_, it)| crds.front_of(it))),
            },
            Change::Resync(namespace) | Change::NamespaceGone(namespace) => {
                let holders = wakeups.allocations.addresses.holders(namespace);
                wakeups.now(Task::Front, fronts_for(namespace));
                wakeups.now(Task::Front, holders.cloned().chain(wakeups.cluster.fronts_in(namespace)));
            }
            Change::Arrival(namespace) | Change::EndpointLimits { namespace, checks: true } => {
                wakeups.now(Task::Front, fronts_for(namespace));
            }
            Change::ProxyState(proxy) => {
                let users = wakeups.admissions.users_of(wakeups.cluster, proxy);
                wakeups.now(Task::Front, users.into_iter().flat_map(|namespace| fronts_for(namespace)));
            }
            Change::Rejection(group) => match Group::parse(group) {
                Some(Group::Tenant(namespace)) => wakeups.now(Task::Front, fronts_for(&namespace)),
                Some(Group::Listeners(balancer) | Group::Servers(balancer, _)) => {
                    wakeups.now(Task::Front, crds.front_of(&balancer));
                }
                Some(Group::Secret(secret)) => {
                    for user in wakeups.serving.routing.needs.sources(&secret) {
                        if let Work::Servers(balancer, _) = user {
                            wakeups.now(Task::Front, crds.front_of(balancer));
                        }
                    }
                }
                Some(Group::Destination(_)) | None => {}
            },
            Change::ProxyReconciled(proxy) => wakeups.now(Task::Coverage, [proxy.clone()]),
            Change::TenantReconciled(tenant) => self.holders.wake_lost(tenant, wakeups),
            _ => {}
        }
    }
}

/// Whether a front Service that waits for an address or for NodePorts may get them after `change`.
fn may_end_a_wait(change: &Change, crds: &CrdCache) -> bool {
    match change {
        // What was kept for that tenant may now be free for others.
        Change::Policy { .. } => true,
        Change::Claims(claims) => claims.page.space == Space::Addresses && !claims.only_taken,
        Change::Tenant(tenant) => {
            tenant.old.is_some_and(|old| is_restored(old)) != tenant.new.is_some_and(|new| is_restored(new))
        }
        Change::Balancer(balancer) => balancer.versions().any(|record| record.reclaiming().next().is_some()),
        Change::Proxy(proxy) => {
            proxy.changes(|it| &it.spec) && proxy.old.is_some_and(|old| old.spec.external.is_some())
        }
        Change::DnsEndpoint(endpoint) => endpoint.freed_addresses().next().is_some(),
        Change::AddressUse(network) => crds.proxies.index.by_address.inside(*network).next().is_some(),
        Change::Service(service @ Update { old: Some(old), new, .. }) => {
            let provided = service.changes(|service| {
                let front = service.front.as_ref()?;
                Some((front.internal, front.pool().is_none().then_some((&service.ingress, &front.requested))))
            });
            (old.front.is_some() && provided) || new.map_or(0, |new| new.node_ports.len()) < old.node_ports.len()
        }
        _ => false,
    }
}
