//! Counts what each tenant has stored.
//!
//! The control loop waits while the records are locked, so they are read a page at a time. An object that changes
//! meanwhile is counted once, in either version.

use std::collections::BTreeMap;
use std::sync::Arc;

use fairlead_api::{Limits, Tenant, names};
use fairlead_proto::Reason;
use fairlead_runtime::metrics::Exposition;
use fairlead_runtime::{Key, Store, conditions};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use parking_lot::RwLock;

use crate::admit::audience;
use crate::cache::CrdCache;

/// The objects that are read under one hold of the lock.
pub const PAGE: usize = 256;

const KINDS: [&str; 4] = ["LoadBalancer", "Route", "Export", "PodSet"];
const BALANCER: usize = 0;
const ROUTE: usize = 1;
const EXPORT: usize = 2;
const POD_SET: usize = 3;

/// The names of the fields of a Tenant's `limits`. Only Envoy knows the use of `connections`.
const RESOURCES: [&str; 5] = ["loadBalancers", "ports", "routes", "nodes", "connections"];

/// The tenants, by name.
#[derive(Default)]
pub struct TenantCounts(BTreeMap<Arc<str>, Count>);

#[derive(Default)]
struct Count {
    connected: (bool, String),
    ready: (bool, String),
    limits: Limits,
    nodes: u32,
    /// The load balancers that count against the limit.
    addressed: usize,
    ports: usize,
    objects: [usize; KINDS.len()],
    unserved: BTreeMap<(usize, String), usize>,
}

/// Whether a condition holds, and its reason.
pub fn verdict<'a>(all: &'a [Condition], kind: &str) -> Option<(bool, &'a str)> {
    conditions::find(all, kind).map(|condition| (condition.status == "True", condition.reason.as_str()))
}

fn accepted(all: &[Condition]) -> Option<(bool, &str)> {
    verdict(all, names::ACCEPTED)
}

impl TenantCounts {
    pub async fn take(crds: &RwLock<CrdCache>) -> Self {
        let tenants =
            |crds: &CrdCache| crds.tenants.iter().map(|(key, tenant)| (key.name.clone(), Count::of(tenant))).collect();
        let mut counts = Self(tenants(&crds.read()));
        let balancer = |count: &mut Count, record: &crate::cache::BalancerRecord| {
            count.addressed += usize::from(!audience::is_internal(&record.spec));
            count.ports += record.spec.listeners.len();
            count.add(BALANCER, verdict(&record.status.conditions, names::READY));
        };
        counts.walk(crds, |all| &all.balancers, balancer).await;
        counts.walk(crds, |all| &all.routes, |count, of| count.add(ROUTE, accepted(&of.status.conditions))).await;
        counts.walk(crds, |all| &all.exports, |count, of| count.add(EXPORT, accepted(&of.status.conditions))).await;
        counts.walk(crds, |all| &all.pod_sets, |count, _| count.objects[POD_SET] += 1).await;
        counts
    }

    async fn walk<T>(
        &mut self,
        crds: &RwLock<CrdCache>,
        store: fn(&CrdCache) -> &Store<T>,
        visit: impl Fn(&mut Count, &T),
    ) {
        let mut after = Some(Key::default());
        while let Some(last) = after {
            after = {
                let crds = &*crds.read();
                let page: Vec<_> = store(crds).after(&last).take(PAGE).collect();
                for run in page.chunk_by(|(one, _), (next, _)| one.namespace == next.namespace) {
                    let tenant = crds.owner_of(&run[0].0.namespace);
                    if let Some(count) = tenant.and_then(|tenant| self.0.get_mut(tenant)) {
                        run.iter().for_each(|(_, record)| visit(count, record));
                    }
                }
                page.last().map(|(key, _)| Key::clone(key))
            };
            tokio::task::yield_now().await;
        }
    }

    pub fn record(&self, exposition: &mut Exposition) {
        let tenants = || self.0.iter().map(|(tenant, count)| (&**tenant, count));
        let condition = |of: fn(&Count) -> &(bool, String)| {
            tenants().map(move |(tenant, count)| ([tenant, &of(count).1], f64::from(of(count).0)))
        };
        let labels = ["tenant", "reason"];
        exposition.gauges("tenant_connected", "A Tenant's condition Connected", labels, condition(|of| &of.connected));
        exposition.gauges("tenant_ready", "A Tenant's condition Ready", labels, condition(|of| &of.ready));

        let usage = tenants().flat_map(|(tenant, of)| {
            let all = [of.addressed, of.ports, of.objects[ROUTE], of.nodes as usize];
            RESOURCES.into_iter().zip(all).map(move |(resource, used)| ([tenant, resource], used as f64))
        });
        exposition.gauges("tenant_usage", "What a tenant has of what can be limited", ["tenant", "resource"], usage);
        let limits = tenants().flat_map(|(tenant, Count { limits, .. })| {
            let all = [limits.load_balancers, limits.ports, limits.routes, limits.nodes, limits.connections];
            let set = RESOURCES.into_iter().zip(all);
            set.filter_map(move |(resource, limit)| Some(([tenant, resource], f64::from(limit?))))
        });
        exposition.gauges("tenant_limit", "A tenant's limits", ["tenant", "resource"], limits);

        let objects = tenants().flat_map(|(tenant, count)| {
            KINDS.into_iter().zip(count.objects).map(move |(kind, objects)| ([tenant, kind], objects as f64))
        });
        exposition.gauges("objects", "Stored objects", ["tenant", "kind"], objects);
        let unserved = tenants().flat_map(|(tenant, count)| {
            let all = count.unserved.iter();
            all.map(move |((kind, reason), objects)| ([tenant, KINDS[*kind], reason], *objects as f64))
        });
        exposition.gauges(
            "unserved_objects",
            "Stored objects that do not serve",
            ["tenant", "kind", "reason"],
            unserved,
        );
    }
}

impl Count {
    fn of(tenant: &Tenant) -> Self {
        let status = tenant.status.as_ref();
        let condition = |kind| {
            let (holds, reason) = status
                .and_then(|status| verdict(&status.conditions, kind))
                .unwrap_or((false, Reason::Pending.as_str()));
            (holds, reason.to_owned())
        };
        Self {
            connected: condition(names::CONNECTED),
            ready: condition(names::READY),
            limits: status.and_then(|status| status.applied.as_ref()?.policy.limits).unwrap_or_default(),
            nodes: status.and_then(|status| status.nodes).unwrap_or_default(),
            ..Self::default()
        }
    }

    fn add(&mut self, kind: usize, verdict: Option<(bool, &str)>) {
        self.objects[kind] += 1;
        if let (false, reason) = verdict.unwrap_or((false, Reason::Pending.as_str())) {
            *self.unserved.entry((kind, reason.to_owned())).or_default() += 1;
        }
    }
}
