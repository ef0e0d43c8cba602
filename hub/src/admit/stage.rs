//! The results of admission, what wakes it, and the order of its work.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use fairlead_runtime::conditions::Verdict;
use fairlead_runtime::{Entry, Key};
use ipnet::IpNet;

use super::audience;
use super::limits::{Quota, Size};
use super::names::{NameRequests, Requester};
use super::node_sets::AdmittedNodes;
use super::policy::{self, Policy};
use crate::allocate::Allocations;
use crate::cache::{BalancerRecord, ClusterCache, CrdCache, front_key};
use crate::changes::{Change, Update};
use crate::index::Index;
use crate::settings::Settings;

/// What admission has decided.
#[derive(Debug, Default)]
pub struct Admissions {
    pending: BTreeSet<Work>,
    /// The policy in force, by namespace.
    pub policies: BTreeMap<Arc<str>, Policy>,
    /// The namespaces whose policy names each Proxy, as their own or for their imports.
    by_proxy: Index<Key, Arc<str>>,
    /// The namespaces whose policy has each network among its `backendCIDRs`.
    pub(super) grants: Index<IpNet, Arc<str>>,
    /// The load balancers against their limits, by namespace.
    pub quotas: HashMap<Arc<str>, Quota>,
    /// The Routes against their limit, by namespace.
    pub route_quotas: HashMap<Arc<str>, Quota>,
    /// The admitted nodes of each NodeSet.
    pub nodes: BTreeMap<Key, AdmittedNodes>,
    /// The DNS records and the certificates that tenants ask for and may have.
    pub names: NameRequests,
    /// The NodeSets whose health port has never answered, although their agent is connected.
    pub silent_health_ports: BTreeSet<Key>,
}

/// A piece of work for one namespace. Pieces are done in the order of these variants, so that a burst of changes to
/// what comes first costs one run of what comes later.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Work {
    /// Finds the policy in force.
    Policy(Arc<str>),
    /// Decides which load balancers and Routes are within the limits.
    Quota(Arc<str>),
    /// Decides which nodes may get traffic.
    Nodes(Arc<str>),
    /// Finds the names that this object asks for.
    Names(Requester),
}

impl Admissions {
    /// Queues the work that `change` calls for.
    pub fn wake(&mut self, change: &Change, crds: &CrdCache) {
        self.wake_names(change, crds);
        match change {
            Change::Config(config) if config.changes(|config| &config.spec) => {
                let namespaces = self.policies.keys().chain(crds.tenants.index.by_namespace.keys());
                self.pending.extend(namespaces.cloned().map(Work::Policy));
                if config.changes(|config| &config.spec.reserved_cidrs) {
                    self.pending.extend(self.policies.keys().cloned().map(Work::Nodes));
                }
            }
            Change::Tenant(tenant) => {
                self.pending.extend(tenant.versions().map(|tenant| Work::Policy(tenant.wanted_namespace().into())));
                let reconnected = tenant.new.filter(|_| tenant.changes(|tenant| tenant.synced_cluster()));
                self.pending.extend(reconnected.map(|tenant| Work::Nodes(tenant.wanted_namespace().into())));
            }
            Change::Namespace(Update { key, .. }) => self.pending.extend([Work::Policy(key.name.clone())]),
            Change::Policy { namespace, .. } => {
                self.pending.extend([Work::Quota(namespace.clone()), Work::Nodes(namespace.clone())]);
            }
            Change::Balancer(balancer @ Update { key, old, new }) if balancer.changes_serving() => {
                let quota = self.quotas.entry(key.namespace.clone()).or_default();
                old.iter().for_each(|old| quota.count(&key.name, old.received, None));
                new.iter().for_each(|new| quota.count(&key.name, new.received, Some(Size::of(&new.spec))));
                self.pending.insert(Work::Quota(key.namespace.clone()));
            }
            Change::Route(route @ Update { key, old, new }) if route.changes(|route| route.received) => {
                let quota = self.route_quotas.entry(key.namespace.clone()).or_default();
                old.iter().for_each(|old| quota.count(&key.name, old.received, None));
                new.iter().for_each(|new| quota.count(&key.name, new.received, Some(Size::ROUTE)));
                self.pending.insert(Work::Quota(key.namespace.clone()));
            }
            Change::NodeSet(Update { key, .. }) => self.pending.extend([Work::Nodes(key.namespace.clone())]),
            Change::AddressUse(network) => {
                let claims = crds.node_sets.index.by_address.inside(*network);
                self.pending.extend(claims.map(|(_, set)| Work::Nodes(set.namespace.clone())));
            }
            _ => {}
        }
    }

    /// A tenant with neither a domain nor an issuer costs no work here.
    fn wake_names(&mut self, change: &Change, crds: &CrdCache) {
        let has_names = |namespace: &Arc<str>| {
            self.policies.get(namespace).is_some_and(|policy| policy.names.is_any())
                || self.names.within(namespace).next().is_some()
        };
        let routes = |namespace: &str| crds.routes.keys_in(namespace).map(Requester::Route).collect::<Vec<_>>();
        let requesters = match change {
            Change::Policy { namespace, .. } if has_names(namespace) => {
                let balancers = crds.balancers.keys_in(namespace).map(Requester::Balancer);
                balancers.chain(routes(namespace)).chain([Requester::Tenant(namespace.clone())]).collect()
            }
            Change::Balancer(balancer) if has_names(&balancer.key.namespace) && balancer.changes_serving() => {
                let opts_out =
                    |it: &Entry<BalancerRecord>| it.spec.names.as_ref().is_some_and(|it| it.only_listed_records);
                let concerns_routes = balancer.old.is_some_and(opts_out) != balancer.new.is_some_and(opts_out);
                let routes = if concerns_routes { routes(&balancer.key.namespace) } else { Vec::new() };
                [routes, vec![Requester::Balancer(balancer.key.clone())]].concat()
            }
            Change::Route(route)
                if has_names(&route.key.namespace) && route.changes(|it| (it.provenance.digest, it.received)) =>
            {
                vec![Requester::Route(route.key.clone())]
            }
            _ => return,
        };
        self.pending.extend(requesters.into_iter().map(Work::Names));
    }

    /// Why a load balancer's tenant may not have it, if the tenant may not.
    pub fn refusal(&self, crds: &CrdCache, cluster: &ClusterCache, balancer: &Key) -> Option<Verdict> {
        let over_limit = self.quotas.get(&balancer.namespace).and_then(|quota| quota.refusal(&balancer.name));
        let withheld = || self.exposure(crds, cluster, balancer)?.1.filter(|verdict| !verdict.holds);
        let subject = self.policies.get(&balancer.namespace).zip(crds.balancers.get(balancer));
        let wrong_pool = subject.and_then(|(policy, record)| policy.pool_refusal(crds, record));
        let wrong_audience = || subject.and_then(|(policy, record)| audience::refusal(crds, policy, &record.spec));
        let unchosen_pool = || {
            let (policy, record) = subject?;
            let refusal = policy.metallb_pool_refusal(record)?;
            let front = cluster.services.get(&front_key(balancer, &record.spec));
            front.is_none_or(|front| !front.was_served()).then_some(refusal)
        };
        wrong_pool.or_else(unchosen_pool).or(over_limit.cloned()).or_else(withheld).or_else(wrong_audience)
    }

    /// Why a Route is over its tenant's limit, if it is.
    pub fn route_over_limit(&self, route: &Key) -> Option<&Verdict> {
        self.route_quotas.get(&route.namespace)?.refusal(&route.name)
    }

    /// The admitted nodes of the tenant cluster with the UID `cluster`, which has sent `object`.
    pub fn nodes_of(&self, object: &Key, cluster: &str) -> Option<&AdmittedNodes> {
        self.nodes.get(&object.sibling(fairlead_proto::names::node_set(cluster)))
    }

    /// The verdict on whatever needs a tenant's tunnel, if its agent reports that it is down.
    pub fn tunnel_down(&self, crds: &CrdCache, tenant: &str) -> Option<Verdict> {
        let tenant = crds.tenant(tenant)?;
        self.nodes_of(&Key::new(tenant.wanted_namespace(), ""), tenant.synced_cluster()?)?.tunnel_down()
    }

    /// The namespaces that a Proxy carries, or should carry, or whose imports it may carry.
    pub fn users_of<'a>(&'a self, cluster: &'a ClusterCache, proxy: &Key) -> BTreeSet<&'a Arc<str>> {
        let groups = cluster.services.index.front_groups.get(proxy).into_iter().flatten();
        self.by_proxy.get(proxy).chain(groups.map(|(group, _)| &group.namespace)).collect()
    }
}

/// Does the pending work of [`Admissions`].
pub struct AdmitStage<'a> {
    pub settings: &'a Settings,
    pub crds: &'a CrdCache,
    pub cluster: &'a ClusterCache,
    pub allocations: &'a Allocations,
    pub admissions: &'a mut Admissions,
    /// Where the stage announces what it has changed.
    pub changes: &'a mut Vec<Change<'static>>,
}

impl AdmitStage<'_> {
    /// Does the first piece of work, and says whether there was one.
    pub fn step(&mut self) -> bool {
        let Some(work) = self.admissions.pending.pop_first() else { return false };
        let namespace = match &work {
            Work::Policy(namespace) | Work::Quota(namespace) | Work::Nodes(namespace) => namespace,
            Work::Names(requester) => requester.namespace(),
        };
        let tenant = self.crds.owner_of(namespace).map(|tenant| &**tenant);
        let _span = tracing::error_span!("admit", tenant, namespace = &**namespace).entered();
        match &work {
            Work::Policy(_) => self.policy(namespace),
            Work::Quota(_) => self.quota(namespace),
            Work::Nodes(_) => self.nodes(namespace),
            Work::Names(requester) => self.names(requester),
        }
        true
    }

    fn policy(&mut self, namespace: &Arc<str>) {
        let new = policy::resolve(self.crds, &self.settings.namespace, namespace);
        if self.admissions.policies.get(namespace) == new.as_ref() {
            return;
        }
        let old = self.admissions.policies.remove(namespace);
        let [before, after] = [&old, &new].map(|policy| policy.as_ref().map(|p| p.backend_networks.as_deref()));
        self.regrant(namespace, before, after);
        let (mut tenants, mut proxies) = (Vec::new(), Vec::new());
        for (policy, present) in [(&old, false), (&new, true)] {
            let Some(policy) = policy else { continue };
            policy.proxies().for_each(|proxy| self.admissions.by_proxy.set(proxy, namespace, present));
            tenants.push(policy.tenant.clone());
            proxies.extend(policy.proxies().cloned());
        }
        self.admissions.policies.extend(new.map(|new| (namespace.clone(), new)));
        self.changes.push(Change::Policy { namespace: namespace.clone(), tenants, proxies });
    }

    fn quota(&mut self, namespace: &Arc<str>) {
        let limits = self.admissions.policies.get(namespace).map(Policy::limits).unwrap_or_default();
        let decide = |quotas: &mut HashMap<Arc<str>, Quota>| {
            let changed = quotas.get_mut(namespace).map(|quota| quota.decide(limits)).unwrap_or_default();
            if quotas.get(namespace).is_some_and(|quota| quota.total() == 0) {
                quotas.remove(namespace);
            }
            changed.into_iter().map(|name| Key::new(namespace.clone(), name))
        };
        self.changes.extend(decide(&mut self.admissions.quotas).map(Change::BalancerQuota));
        self.changes.extend(decide(&mut self.admissions.route_quotas).map(Change::RouteQuota));
    }
}
