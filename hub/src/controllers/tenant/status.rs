//! The status of a Tenant and of its NodeSets.

use fairlead_api::{ConnectionPhase, NodeSet, NodeSetStatus, Tenant, TenantStatus, labels, names};
use fairlead_proto::Reason;
use fairlead_runtime::conditions::Verdict;
use fairlead_runtime::{Entry, Key};
use jiff::{SignedDuration, Timestamp};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;

use super::{Setup, TenantController, migration};
use crate::admit::policy::Policy;
use crate::admit::{AdmittedNodes, policy};
use crate::controllers::{COUNT_DELAY, Reconciler, Task, count};
use crate::credentials::Enrolment;

/// How long a restored Tenant's agent is awaited.
const RESTORE_PATIENCE: SignedDuration = SignedDuration::from_mins(5);
/// How long after a restored Tenant's agent has reported, the addresses that it shows are left to be reclaimed.
const RECLAIM_TIME: SignedDuration = SignedDuration::from_secs(3);
const REFUSALS_SHOWN: usize = 100;
const MIGRATED: &str = "Migrated";

impl Reconciler<'_, TenantController> {
    pub(super) fn tenant_status(&mut self, key: &Key, tenant: &Entry<Tenant>, setup: Setup) {
        let old = tenant.status.clone().unwrap_or_default();
        let wanted = tenant.wanted_namespace();
        let policy = self.admissions.policies.get(wanted.as_str()).filter(|policy| policy.tenant == key.name);
        let namespace = policy.map(|_| wanted.as_str());
        let nodes = namespace
            .zip(tenant.connection())
            .and_then(|(ns, agent)| self.admissions.nodes_of(&Key::new(ns, ""), &agent.cluster));

        let connected = self.connected(tenant, &setup.enrolment);
        let ready = setup.obstacle.or_else(|| self.first_problem(tenant, policy?, &connected, nodes));
        let ready = ready
            .unwrap_or_else(|| if connected.holds { Verdict::yes(Reason::Serving, "") } else { connected.clone() });
        let applied = policy::applied(self.crds, &key.name, tenant);
        let kept = self.kept(tenant, &applied, policy);
        let migrated =
            kept.as_ref().and_then(|kept| migration::verdict(kept, nodes)).map(|verdict| (MIGRATED, verdict));
        let named = policy.and_then(|policy| self.names_verdict(policy)).map(|verdict| (names::NAMES, verdict));
        let verdicts = [(names::CONNECTED, connected), (names::READY, ready)].into_iter().chain(named).chain(migrated);
        let status = TenantStatus {
            conditions: verdicts
                .map(|(kind, v)| v.condition(kind, &old.conditions, tenant.metadata.generation, self.now))
                .collect(),
            namespace: namespace.map(str::to_owned),
            applied: Some(applied),
            approval: nodes.and_then(|nodes| nodes.approval.clone()),
            kept,
            tunnel: Some(self.tunnel_access(&key.name, tenant, policy)),
            nodes: Some(nodes.map_or(0, |nodes| nodes.count)),
            nodes_per_backend: self.serving.proxies.endpoint_limits(&key.name).nodes,
            load_balancers: Some(count(
                namespace.and_then(|ns| self.admissions.quotas.get(ns)).map_or(0, |quota| quota.total()),
            )),
            agent: old.agent.clone(),
            restored_at: self.restored_at(key, tenant, &setup.enrolment).map(Time),
        };
        let recounted =
            status != old && status == TenantStatus { load_balancers: status.load_balancers, ..old.clone() };
        if !(recounted
            && self.state.throttle.holds_back(Task::Tenant(key.name.clone()), COUNT_DELAY, self.now, self.out))
        {
            self.set_status::<Tenant, _>(key, &tenant.revision, &old, &status);
        }
    }

    fn connected(&self, tenant: &Tenant, enrolment: &Enrolment) -> Verdict {
        let agent = tenant.connection();
        if agent.is_some_and(|agent| agent.phase.is_open() && self.crds.replicas.contains(&agent.replica)) {
            return Verdict::yes(Reason::Connected, "");
        }
        let secret = format!("the Secret {}/{}", tenant.wanted_namespace(), names::JOIN_TOKEN);
        match enrolment {
            _ if tenant.is_deleting() => Verdict::no(Reason::Deleting, "a deleted Tenant takes no agent"),
            Enrolment::Preparing => Verdict::no(Reason::Preparing, "the hub is making its namespace and join token"),
            Enrolment::TokenIssued { expires } => Verdict::no(
                Reason::AwaitingAgent,
                format!("install the agent with the token in {secret}, by {expires:.0}"),
            ),
            Enrolment::TokenExpired { at } => Verdict::no(
                Reason::TokenExpired,
                format!("its join token expired at {at:.0}: delete {secret} to get a new one"),
            ),
            Enrolment::Joined => Verdict::no(
                Reason::Disconnected,
                "its agent is not connected, and its load balancers serve as they were: look at the agent's log",
            ),
        }
    }

    /// The first thing that keeps a tenant that is set up from being served in full.
    fn first_problem(
        &self,
        tenant: &Tenant,
        policy: &Policy,
        connected: &Verdict,
        nodes: Option<&AdmittedNodes>,
    ) -> Option<Verdict> {
        let namespace = tenant.wanted_namespace();
        let missing_pool =
            policy.applied.policy.pools().find(|pool| !self.cluster.pools.contains(&Key::cluster(*pool)));
        let [over, routes_over] = [&self.admissions.quotas, &self.admissions.route_quotas]
            .map(|quotas| quotas.get(namespace.as_str()).map_or(0, |quota| quota.refused()));
        let (reason, message) = if policy.paused {
            (Reason::Paused, "its configuration is frozen by spec.paused, here or in the HubConfig".to_owned())
        } else if policy.applied.suspended {
            (Reason::Suspended, "its traffic is stopped by spec.suspended".to_owned())
        } else if let Some(pool) = missing_pool {
            (
                Reason::PoolNotFound,
                format!("the AddressPool {pool} does not exist: create it, or change addressPool or addressPools"),
            )
        } else if !self.crds.proxies.contains(&policy.proxy) && !policy.uses_default_proxy() {
            (Reason::ProxyNotFound, format!("the Proxy {} does not exist: create it, or change proxy", policy.proxy))
        } else if let Some(missing) = policy.import_proxies.iter().find(|proxy| !self.crds.proxies.contains(proxy)) {
            (Reason::ProxyNotFound, format!("the Proxy {missing} does not exist: create it, or change gateways"))
        } else if !connected.holds {
            return None;
        } else if let Some(code) = tenant.connection().and_then(|agent| agent.confirmation_code.as_ref()) {
            (Reason::UnknownNodes, labels::unknown_nodes(&policy.tenant, code))
        } else if let Some((cluster, left)) = self.left_by_earlier_clusters(tenant, &namespace) {
            let confirm =
                format!("kubectl annotate --overwrite tenant {} {}={cluster}", policy.tenant, labels::CONFIRM_CLUSTER);
            (
                Reason::EarlierCluster,
                format!(
                    "{left} load balancers, routes or exports of an earlier cluster still serve; to delete them, run: \
                     {confirm}"
                ),
            )
        } else if let Some(verdict) = nodes.and_then(AdmittedNodes::tunnel_down).or_else(|| node_problem(policy, nodes))
        {
            return Some(verdict);
        } else if over > 0 {
            (
                Reason::OverLimit,
                format!("{over} of its load balancers are over its limits and not served: raise limits"),
            )
        } else if routes_over > 0 {
            (
                Reason::OverLimit,
                format!("{routes_over} of its routes are over its limit and not served: raise limits.routes"),
            )
        } else {
            let left = self
                .allocations
                .all_ports()
                .any(|(proxy, allocator)| !policy.uses(proxy) && allocator.is_held_from(&namespace));
            return (left || self.serving.moves.any_in(&policy.namespace)).then(|| {
                Verdict::no(Reason::Moving, format!("its load balancers are moving to the Proxy {}", policy.proxy))
            });
        };
        Some(Verdict::no(reason, message))
    }

    /// The tenant's present cluster, and how many objects only earlier ones have announced, if any.
    fn left_by_earlier_clusters<'t>(&self, tenant: &'t Tenant, namespace: &str) -> Option<(&'t str, usize)> {
        let cluster = tenant.connection()?.cluster.as_str();
        self.crds.node_sets.in_namespace(namespace).find(|(_, set)| *set.provenance.cluster != *cluster)?;
        let balancers = self.crds.balancers.in_namespace(namespace).map(|(_, record)| &record.provenance);
        let routes = self.crds.routes.in_namespace(namespace).map(|(_, record)| &record.provenance);
        let exports = self.crds.exports.in_namespace(namespace).map(|(_, record)| &record.provenance);
        let left = balancers.chain(routes).chain(exports).filter(|sent| *sent.cluster != *cluster).count();
        (left > 0).then_some((cluster, left))
    }

    /// When the Tenant was found restored, for as long as its agent may still bring addresses that the ledger lacks.
    fn restored_at(&mut self, key: &Key, tenant: &Tenant, enrolment: &Enrolment) -> Option<Timestamp> {
        let has_agent = matches!(enrolment, Enrolment::Joined | Enrolment::Preparing) && !tenant.is_deleting();
        if !crate::cache::is_restored(tenant) || !has_agent {
            return None;
        }
        let since =
            tenant.status.as_ref().and_then(|status| status.restored_at.as_ref()).map_or(self.now, |time| time.0);
        let synced = tenant.connection().filter(|agent| agent.phase == ConnectionPhase::Synced);
        let until = synced.map_or(since + RESTORE_PATIENCE, |agent| agent.since.0.max(since) + RECLAIM_TIME);
        (self.now < until).then(|| self.out.revisit(Task::Tenant(key.name.clone()), until, self.now))?;
        Some(since)
    }

    pub(in crate::controllers) fn node_set(&mut self, key: &Key) {
        let Some((set, admitted)) = self.crds.node_sets.get(key).zip(self.admissions.nodes.get(key)) else { return };
        let (verdict, refused) = match self.admissions.policies.get(&key.namespace).is_none_or(Policy::needs_nodes) {
            true => (admission(admitted), admitted.refused.iter().take(REFUSALS_SHOWN).cloned().collect()),
            false => (Verdict::yes(Reason::Accepted, "all traffic takes the tunnel, so no node is needed"), Vec::new()),
        };
        let accepted = verdict.condition(names::ACCEPTED, &set.status.conditions, set.provenance.generation, self.now);
        let status = NodeSetStatus { conditions: vec![accepted], admitted: admitted.count, refused };
        self.set_status::<NodeSet, _>(key, &set.revision, &set.status, &status);
    }
}

/// What is wrong with a tenant's nodes, if it needs any.
fn node_problem(policy: &Policy, nodes: Option<&AdmittedNodes>) -> Option<Verdict> {
    let nodes = policy.needs_nodes().then_some(nodes)?;
    let none = || Verdict::no(Reason::NoNodes, "its agent has announced no node that may get traffic");
    let refusal = nodes.map(admission).filter(|verdict| !verdict.holds);
    let mut problem = refusal.or_else(|| nodes.is_none_or(|nodes| nodes.count == 0).then(none))?;
    if policy.only_by_tunnel {
        problem.message.insert_str(0, "the transport NodePort needs backendCIDRs, so its traffic takes the tunnel; ");
    }
    Some(problem)
}

fn admission(nodes: &AdmittedNodes) -> Verdict {
    nodes.refusal().or_else(|| nodes.health_refusal.clone()).unwrap_or_else(|| Verdict::yes(Reason::Accepted, ""))
}
