//! Traces a whole tenant for `kubectl fairlead status`, by following only the backends that Envoy has failed to reach.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use fairlead_envoy::{Counts, StatsName};
use fairlead_proto::{Audience, Destination, Listener, Origin, Protocol, Scope};
use fairlead_runtime::Key;

use super::{BACKENDS, PathFinder, TracePlan, envoys, uncovered};
use crate::admit::policy::Policy;
use crate::cache::{BalancerRecord, CrdCache, Provenance};
use crate::resolve::Resolved;
use crate::settings::Settings;
use crate::state::State;
use crate::trace::probe::Reading;

/// How many of the objects that send to one backend are named.
const USERS: usize = 200;

/// What one of Envoy's clusters was made from.
enum Suspect<'a> {
    Listener(&'a Key, &'a BalancerRecord, &'a Listener),
    Destination(&'a Key, &'a Provenance, Box<Destination>),
}

impl TracePlan {
    /// A plan with no backends yet, which has the Envoys of the tenant's Proxy.
    pub fn of_tenant(crds: &CrdCache, state: &State, tenant: String) -> Self {
        let mut plan = Self::default();
        if let Some(policy) = policy(crds, state, &tenant) {
            plan.response.uncovered = uncovered(state, &policy.proxy, &policy.namespace, true);
            plan.envoys = Some(envoys(state, policy.proxy.clone()));
        }
        plan.response.tenant = tenant;
        plan
    }

    /// Adds a backend for each of the `suspects` that an object in the namespace of `scope` sends to, the worst first.
    pub fn with_suspects(
        self,
        crds: &CrdCache,
        state: &State,
        settings: &Settings,
        scope: &Scope,
        suspects: &Reading,
    ) -> Self {
        let Some(policy) = policy(crds, state, &self.response.tenant) else { return self };
        let within = |origin: &&Origin| scope.namespace.is_empty() || origin.namespace == scope.namespace;
        let mut finder = PathFinder { crds, state, settings, policy, plan: self };
        let refuses = |cluster: &StatsName| suspects.get(cluster).is_some_and(Counts::meets_limit);
        finder.plan.at_limits = suspects.keys().any(refuses);
        let mut is_gated = suspects.keys().any(|cluster| cluster.place().is_none() && refuses(cluster));
        let mut found = BTreeMap::<StatsName, (Suspect, Counts, Vec<Origin>)>::new();
        let mut note = |cluster: StatsName, suspect, user: &Origin| {
            if let Some(counts) = suspects.get(&cluster) {
                let (.., users) = found.entry(cluster).or_insert((suspect, *counts, Vec::new()));
                users.extend((users.len() < USERS).then(|| user.clone()));
            }
        };
        // The counts of a cluster with failover do not say which of its backends failed.
        for (key, record) in crds.balancers.in_namespace(&policy.namespace) {
            let Some(origin) = record.spec.origin.as_ref().filter(within) else { continue };
            for listener in &record.spec.listeners {
                let cluster = StatsName::listener(&policy.tenant, origin, listener.key());
                // One connection is enough to find the tenant's own limit reached.
                if refuses(&cluster)
                    || (listener.protocol() == Protocol::Tcp
                        && listener.servers.is_empty()
                        && !record.spec.through_relay
                        && std::mem::take(&mut is_gated))
                {
                    finder.try_listener(record, listener.key());
                }
                if listener.backends.len() == 1 {
                    note(cluster, Suspect::Listener(key, record, listener), origin);
                }
            }
        }
        let view = finder.view(Audience::Public);
        for (key, record) in crds.routes.in_namespace(&policy.namespace) {
            let spec = record.spec();
            let Some(origin) = spec.origin.as_ref().filter(within) else { continue };
            for destination in spec.destinations.iter().filter(|destination| destination.backends.len() == 1) {
                let resolved = Resolved::destination(
                    destination,
                    &view.resolver(&record.provenance.cluster).destination(destination),
                );
                let own = Some(StatsName::destination(&policy.tenant, &resolved.name));
                let cluster = own
                    .filter(|own| suspects.contains_key(own))
                    .unwrap_or_else(|| StatsName::connects_of(&policy.tenant, &resolved));
                note(cluster, Suspect::Destination(key, &record.provenance, destination.clone().into()), origin);
            }
        }

        let mut found: Vec<_> = found.into_values().collect();
        found.sort_by_key(|(_, counts, _)| Reverse((is_failing(counts), counts.failures)));
        for (suspect, counts, users) in found {
            let before = finder.plan.response.backends.len();
            match suspect {
                // Nearly every backend has had a failed connect at some time.
                _ if before == BACKENDS && !is_failing(&counts) => break,
                Suspect::Listener(key, record, listener) => finder.listener(key, record, listener),
                Suspect::Destination(key, provenance, destination) => finder.destination(key, provenance, &destination),
            }
            if let Some(path) = finder.plan.response.backends.get_mut(before) {
                path.users = users;
            }
        }
        finder.finish()
    }
}

/// Whether Envoy has no node or avoids one at present, or most of its connects have failed.
fn is_failing(counts: &Counts) -> bool {
    counts.nodes == 0 || counts.healthy < counts.nodes || counts.failures * 2 > counts.connects
}

fn policy<'a>(crds: &CrdCache, state: &'a State, tenant: &str) -> Option<&'a Policy> {
    state.admissions.policies.get(&crds.namespace_of(tenant)?)
}
