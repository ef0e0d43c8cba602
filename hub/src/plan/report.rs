//! Passes on what a Proxy's Envoys have told this replica, for the leader to act on.

use fairlead_api::{EnvoyReport, Proxy};
use fairlead_runtime::conditions::Verdict;
use fairlead_runtime::{Key, Write};
use serde_json::json;

use super::Planner;
use crate::world::group::Group;
use crate::world::policy::Policy;

/// Keeps a Proxy's status far below the size of an object, whatever its Envoys reject.
const REJECTIONS_SHOWN: usize = 20;

impl<'a> Planner<'a> {
    #[allow(clippy::needless_update, reason = "a report may gain fields")]
    pub(super) fn report(&mut self, key: &Key, replica: &str) {
        let Some(proxy) = self.records.proxies.get(key) else { return };
        let reports = self.world.serving.fleets.get(key).map(|fleet| fleet.reports()).unwrap_or_default();
        let reports = reports.into_iter().map(|(name, report)| EnvoyReport {
            name,
            arrived: report.marks.into_iter().collect(),
            rejected: report.rejected.into_iter().take(REJECTIONS_SHOWN).collect(),
            descriptors: report.limits.map(|limits| limits.descriptors),
            heap_mib: report.limits.map(|limits| limits.heap_mib),
            ..Default::default()
        });
        let reports = Some(reports.collect::<Vec<_>>()).filter(|reports| !reports.is_empty());
        // The leader removes the entry of a replica whose heartbeat it has not seen.
        let alive = self.records.replicas.contains(replica);
        if alive && reports.as_ref() != proxy.status.as_ref().and_then(|status| status.envoys.get(replica)) {
            self.out
                .writes
                .push(Write::merge::<Proxy>(key, None, json!({"status": {"envoys": {replica: reports}}})).to_status());
        }
    }

    /// What a Proxy's Envoys have told the replicas that are alive.
    pub(super) fn envoy_reports(&self, proxy: &Key) -> impl Iterator<Item = &'a EnvoyReport> + use<'a> {
        let records = self.records;
        let by_replica =
            records.proxies.get(proxy).and_then(|proxy| proxy.status.as_ref()).into_iter().flat_map(|s| &s.envoys);
        by_replica.filter(|(replica, _)| records.replicas.contains(*replica)).flat_map(|(_, reports)| reports)
    }

    /// Why one of a Proxy's Envoys has refused a group, if one has.
    pub(super) fn rejection(&self, proxy: &Key, group: &Group) -> Option<Verdict> {
        let mut reports = self.envoy_reports(proxy).filter(|report| !report.rejected.is_empty());
        let cause = reports.find_map(|report| report.rejected.get(&group.to_string()))?;
        if cause.contains("cannot bind") && self.is_external(proxy) {
            let remedy = "use another port, or ask the operator to free it there or give Envoy CAP_NET_BIND_SERVICE, \
                          and to restart that Envoy";
            return Some(Verdict::no(
                "PortUnavailable",
                format!("an Envoy cannot listen on its machine: {remedy}: {cause}"),
            ));
        }
        let what = match group {
            Group::Tenant(_) | Group::Listeners(_) => "this configuration".to_owned(),
            Group::Servers(_, port) => format!("the servers and routes of port {port}"),
            Group::Destination(id) => format!("the backend {}", id.name),
            Group::Secret(key) => self.records.tls.get(key)?.spec.origin.as_ref()?.to_string(),
        };
        Some(Verdict::no(
            "Rejected",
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
        let mut ready = self.world.pods(proxy).filter(|(_, pod)| pod.ready);
        self.health(proxy) == super::fleet::Health::Up && ready.all(|(pod, _)| serves(pod)) && self.is_in_place(proxy)
    }
}
