//! Takes in a Proxy: its settings, which concern all its tenants, and what its Envoys say, which concerns a few
//! objects.

use std::collections::BTreeSet;

use fairlead_api::{EnvoyReport, Proxy};
use fairlead_proto::Audience;
use fairlead_runtime::{Change, Key};

use super::Ingest;
use crate::serve::group::Group;
use crate::task::{Derive, Task};

impl Ingest<'_> {
    pub(super) fn proxy(&mut self, Change { key, old }: Change<Proxy>) {
        self.out.tasks.extend([Task::Proxy(key.clone()), Task::Report(key.clone())]);
        self.world.serving.review_budget(&key);
        let (old, new) = (old.as_deref(), self.records.proxies.get(&key).map(|new| &new.value));
        let arrivals = differing(old, new, |report| report.arrived.iter().map(|tenant| (tenant, "")).collect());
        let rejections = differing(old, new, |report| report.rejected.iter().map(|(at, why)| (at, &**why)).collect());
        if old.map(|old| &old.spec) != new.map(|new| &new.spec) {
            let [before, after] = [old, new].map(|proxy| proxy?.spec.external.as_ref());
            self.world.relist(self.out, &key, before, after);
            self.out.users_of(self.records, self.world, &key);
            self.imports_through(&key);
            self.world.serving.check_identity(self.records, &key);
        }
        for namespace in arrivals.iter().filter_map(|tenant| self.records.namespace_of(tenant)) {
            self.out.fronts_in(self.records, &namespace);
        }
        rejections.iter().filter_map(|group| Group::parse(group)).for_each(|group| self.rejection(group));
    }

    /// Admits the imports and the exports to the hub again that a Proxy carries or should, since they depend on its
    /// settings.
    fn imports_through(&mut self, proxy: &Key) {
        let (records, users) = (&*self.records, self.world.users_of(proxy));
        let bound_for = users.into_iter().flat_map(|namespace| records.balancers.in_namespace(namespace));
        let claims =
            self.allocations.ports(proxy).into_iter().flat_map(|allocator| allocator.held_in(0..=u16::MAX.into()));
        let carried = claims.filter_map(|(_, claim)| Some((&claim.owner, records.balancers.get(&claim.owner)?)));
        let imports = bound_for.chain(carried).filter(|(_, record)| record.spec.audience() != Audience::Public);
        self.out.derive.extend(imports.map(|(key, _)| Derive::Resources(key.clone())));
    }

    /// Plans the load balancers and Routes again whose status says whether an Envoy rejects `group`.
    fn rejection(&mut self, group: Group) {
        let routing = &self.world.routing;
        let concerned: Vec<Derive> = match group {
            Group::Tenant(namespace) => return self.out.fronts_in(self.records, &namespace),
            Group::Listeners(balancer) => return self.out.front_of(self.records, &balancer),
            Group::Servers(balancer, port) => {
                let attached = routing.attachments.sources(&(balancer.clone(), port));
                self.out.tasks.extend(attached.cloned().map(Task::Route));
                return self.out.front_of(self.records, &balancer);
            }
            Group::Destination(id) => vec![Derive::Destination(id)],
            Group::Secret(secret) => routing.needs.sources(&secret).cloned().collect(),
        };
        for user in concerned {
            match user {
                Derive::Destination(id) => {
                    self.out.tasks.extend(routing.sends_to.sources(&id).cloned().map(Task::Route))
                }
                Derive::Servers(balancer, _) => self.out.front_of(self.records, &balancer),
                _ => {}
            }
        }
    }
}

/// The subjects on which some Envoy says something else to some replica. `said` gives each subject and its detail.
fn differing<'a>(
    old: Option<&'a Proxy>,
    new: Option<&'a Proxy>,
    said: fn(&'a EnvoyReport) -> Vec<(&'a String, &'a str)>,
) -> BTreeSet<String> {
    let [old, new] = [old, new].map(|proxy| {
        let by_replica = proxy.into_iter().flat_map(|proxy| &proxy.status).flat_map(|status| &status.envoys);
        let reports = by_replica.flat_map(|(replica, reports)| reports.iter().map(move |report| (replica, report)));
        let all =
            reports.flat_map(|(replica, report)| said(report).into_iter().map(move |s| (s, replica, &report.name)));
        all.collect::<BTreeSet<_>>()
    });
    old.symmetric_difference(&new).map(|((subject, _), ..)| (*subject).clone()).collect()
}
