//! Passes on what a Proxy's Envoys have told this replica, for the leader to act on.

use std::collections::BTreeMap;

use fairlead_api::{EnvoyReport, Proxy};
use fairlead_envoy::Report;
use fairlead_proto::Reason;
use fairlead_runtime::conditions::Verdict;
use fairlead_runtime::{Key, Write};
use jiff::SignedDuration;
use serde_json::json;

use super::{Controller, Task, Throttle, Wakeups};
use crate::admit::policy::Policy;
use crate::changes::{Change, Update};
use crate::controllers::Reconciler;
use crate::serve::group::Group;

/// Keeps a Proxy's status far below the size of an object, whatever its Envoys reject.
const REJECTIONS_SHOWN: usize = 20;

/// While Routes keep changing, those of this time are reported in one write. The first after a pause goes at once.
const SERVED_PAUSE: SignedDuration = SignedDuration::from_millis(250);

/// Keeps this replica's entry in the status of each Proxy. It is the one controller that runs on every replica.
#[derive(Default)]
pub struct ReportsController {
    throttle: Throttle,
}

impl Controller for ReportsController {
    fn wake(&mut self, change: &Change, wakeups: &mut Wakeups) {
        match change {
            Change::Proxy(Update { key, .. }) | Change::Envoys(key) => wakeups.now(Task::Report, [key.clone()]),
            Change::Replicas => wakeups.now(Task::Report, wakeups.crds.proxies.keys_in("")),
            _ => {}
        }
    }
}

impl Reconciler<'_, ReportsController> {
    pub(super) fn report(&mut self, key: &Key) {
        let replica = self.replica;
        let Some(proxy) = self.crds.proxies.get(key) else { return };
        let awaited = self.serving.routing.awaited_from(self.crds, key);
        let arrived = awaited.iter().filter(|(_, version)| self.lagging_envoy(key, version).is_none());
        let arrived: Vec<_> = arrived.map(|(route, _)| Change::RouteServed((*route).clone())).collect();
        self.out.changes.extend(arrived);

        let reports = self.serving.proxies.xds_caches.get(key).map(|xds_cache| {
            xds_cache.set_awaited(awaited.into_iter().map(|(_, version)| version).collect());
            xds_cache.reports()
        });
        let reports = reports.unwrap_or_default();
        let stored = proxy.status.as_ref().and_then(|status| status.envoys.get(replica));
        let served = served_by_all(&reports, stored.map_or(&[], Vec::as_slice));
        let reports = reports.into_iter().map(|(name, report)| EnvoyReport {
            name,
            arrived: report.marks.into_iter().collect(),
            rejected: report.rejected.into_iter().take(REJECTIONS_SHOWN).collect(),
            rejected_tables: report.rejected_tables.into_iter().take(REJECTIONS_SHOWN).collect(),
            failed_binds: report.failed_binds.into_iter().take(REJECTIONS_SHOWN).collect(),
            descriptors: report.limits.map(|limits| limits.descriptors),
            heap_mib: report.limits.map(|limits| limits.heap_mib),
            served: served.clone(),
        });
        let reports = Some(reports.collect::<Vec<_>>()).filter(|reports| !reports.is_empty());
        // The leader removes the entry of a replica whose heartbeat it has not seen.
        let alive = self.crds.replicas.contains(replica);
        if !alive || reports.as_ref() == stored {
            return;
        }
        let may_wait = reports.as_ref().zip(stored).is_some_and(|(new, stored)| differ_only_in_served(new, stored));
        if !(may_wait && self.state.throttle.holds_back(Task::Report(key.clone()), SERVED_PAUSE, self.now, self.out)) {
            self.out
                .writes
                .push(Write::merge::<Proxy>(key, None, json!({"status": {"envoys": {replica: reports}}})).to_status());
        }
    }
}

impl<'a, C> Reconciler<'a, C> {
    /// What a Proxy's Envoys have told the replicas that are alive.
    pub(super) fn envoy_reports(&self, proxy: &Key) -> impl Iterator<Item = &'a EnvoyReport> + use<'a, C> {
        let crds = self.crds;
        let by_replica =
            crds.proxies.get(proxy).and_then(|proxy| proxy.status.as_ref()).into_iter().flat_map(|s| &s.envoys);
        by_replica.filter(|(replica, _)| crds.replicas.contains(*replica)).flat_map(|(_, reports)| reports)
    }

    /// An Envoy of a Proxy that is not known to serve this version of a Route.
    pub(super) fn lagging_envoy(&self, proxy: &Key, version: &str) -> Option<&'a str> {
        let mut reports = self.envoy_reports(proxy);
        reports.find(|report| !report.served.iter().any(|served| served == version)).map(|report| &*report.name)
    }

    /// Why one of a Proxy's Envoys has refused a group, if one has.
    pub(super) fn rejection(&self, proxy: &Key, group: &Group) -> Option<Verdict> {
        let mut reports = self.envoy_reports(proxy).filter(|report| !report.rejected.is_empty());
        let name = group.to_string();
        let (report, cause) = reports.find_map(|report| Some((report, report.rejected.get(&name)?)))?;
        if report.failed_binds.contains(&name) && self.is_external(proxy) {
            let remedy = "use another port, or ask the operator to free it there or give Envoy CAP_NET_BIND_SERVICE, \
                          and to restart that Envoy";
            return Some(Verdict::no(
                Reason::PortUnavailable,
                format!("an Envoy cannot listen on its machine: {remedy}: {cause}"),
            ));
        }
        let what = match group {
            Group::Tenant(_) | Group::Listeners(_) => "this configuration".to_owned(),
            Group::Servers(_, port) => format!("the servers and routes of port {port}"),
            Group::Destination(id) => format!("the backend {}", id.name),
            Group::Secret(key) => self.crds.tls.get(key)?.spec.origin.as_ref()?.to_string(),
        };
        Some(Verdict::no(
            Reason::Rejected,
            format!("Envoy rejected {what} and keeps the version before; please report it: {cause}"),
        ))
    }

    /// Whether every Envoy that would get a moving tenant's traffic already serves all of its load balancers.
    pub(super) fn has_arrived(&self, policy: &Policy, proxy: &Key) -> bool {
        if self.is_external(proxy) {
            let serves = |report: &EnvoyReport| report.arrived.iter().any(|tenant| **tenant == *policy.tenant);
            return self.envoy_reports(proxy).next().is_some() && self.envoy_reports(proxy).all(serves);
        }
        let serves = |pod: &Key| {
            let mut reports = self.envoy_reports(proxy).filter(|report| *report.name == *pod.name);
            reports.any(|report| report.arrived.iter().any(|tenant| **tenant == *policy.tenant))
        };
        let mut ready = self.cluster.pods(proxy).filter(|(_, pod)| pod.ready);
        self.health(proxy) == super::proxy::Health::Up && ready.all(|(pod, _)| serves(pod)) && self.is_in_place(proxy)
    }
}

/// Whether the reports differ in nothing but the versions that the Envoys serve.
fn differ_only_in_served(one: &[EnvoyReport], other: &[EnvoyReport]) -> bool {
    let rest = |report: &EnvoyReport| EnvoyReport { served: Vec::new(), ..report.clone() };
    one.iter().map(rest).eq(other.iter().map(rest))
}

/// The awaited versions that all of a replica's Envoys serve. While the `stored` list has them all and is about the same
/// Envoys, it stays as it is: nobody looks for the versions that are no longer awaited.
fn served_by_all(reports: &BTreeMap<String, Report>, stored: &[EnvoyReport]) -> Vec<String> {
    let versions = reports.values().take(1).flat_map(|report| &report.served);
    let served: Vec<_> =
        versions.filter(|version| reports.values().all(|it| it.served.contains(*version))).cloned().collect();
    let same_envoys = reports.keys().eq(stored.iter().map(|report| &report.name));
    let listed = stored.first().map(|report| &report.served).filter(|_| same_envoys);
    listed.filter(|listed| served.iter().all(|version| listed.contains(version))).cloned().unwrap_or(served)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_report_of_served_versions_may_wait() {
        let stored = [EnvoyReport { name: "a".into(), ..Default::default() }];
        let served = EnvoyReport { served: vec!["1".into()], ..stored[0].clone() };
        let rejected = EnvoyReport { rejected_tables: ["table".into()].into(), ..served.clone() };
        assert!(differ_only_in_served(std::slice::from_ref(&served), &stored));
        assert!(!differ_only_in_served(&[rejected], &stored));
        assert!(!differ_only_in_served(&[served, EnvoyReport::default()], &stored));
    }

    #[test]
    fn a_replica_lists_a_version_once_all_its_envoys_serve_it_and_writes_nothing_to_unlist_it() {
        let list = |versions: &str| versions.chars().map(String::from).collect::<Vec<_>>();
        let served = |first: &str, second: &str, stored: &str| {
            let report = |versions| Report { served: list(versions).into_iter().collect(), ..Report::default() };
            let stored =
                ["a", "b"].map(|name| EnvoyReport { name: name.into(), served: list(stored), ..Default::default() });
            served_by_all(&[("a".into(), report(first)), ("b".into(), report(second))].into(), &stored).concat()
        };
        assert_eq!(served("23", "", "1"), "1");
        assert_eq!(served("23", "23", "1"), "23");
        assert_eq!(served("", "", "23"), "23");
    }
}
