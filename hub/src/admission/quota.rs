//! Which of a tenant's load balancers, or of its routes, fit its limits.

use std::collections::BTreeMap;
use std::sync::Arc;

use fairlead_api::Limits;
use fairlead_proto::{Audience, LoadBalancer};
use fairlead_runtime::conditions::Verdict;
use jiff::Timestamp;

/// What is counted: its name in a message, its field in the limits, and that field's value.
type Measure = (&'static str, &'static str, fn(&Limits) -> Option<u32>);

const MEASURES: [Measure; 3] = [
    ("load balancers", "loadBalancers", |limits| limits.load_balancers),
    ("ports", "ports", |limits| limits.ports),
    ("routes", "routes", |limits| limits.routes),
];

/// How much an object takes of each measure.
#[derive(Clone, Copy, Debug, Default)]
pub struct Size([u32; MEASURES.len()]);

impl Size {
    /// That of any route.
    pub const ROUTE: Self = Self([0, 0, 1]);

    /// That of a load balancer. One for the management cluster takes no address, so only its ports count.
    pub fn of(balancer: &LoadBalancer) -> Self {
        let ports = u32::try_from(balancer.listeners.len()).unwrap_or(u32::MAX);
        Self([(balancer.audience() != Audience::Management).into(), ports, 0])
    }

    fn plus(self, other: Self) -> Self {
        Self(std::array::from_fn(|at| self.0[at].saturating_add(other.0[at])))
    }

    fn minus(self, other: Self) -> Self {
        Self(std::array::from_fn(|at| self.0[at].saturating_sub(other.0[at])))
    }

    /// Names the first limit that it exceeds.
    fn excess(self, limits: &Limits) -> Option<Verdict> {
        MEASURES.into_iter().zip(self.0).find_map(|((what, field, limit), amount)| {
            let limit = limit(limits).filter(|limit| amount > *limit)?;
            let older = if field == "routes" { "route" } else { "load balancer" };
            let remedy = format!("delete an older {older}, or ask the operator to raise the Tenant's limits.{field}");
            Some(Verdict::no("OverLimit", format!("this would exceed the tenant's limit of {limit} {what}: {remedy}")))
        })
    }
}

/// One tenant's objects of one kind, in order of age.
#[derive(Debug, Default)]
pub struct Quota {
    by_age: BTreeMap<(Timestamp, Arc<str>), Size>,
    sum: Size,
    refused: BTreeMap<Arc<str>, Verdict>,
}

impl Quota {
    /// Counts an object of this size, or with `None`, no longer does.
    pub fn count(&mut self, name: &Arc<str>, received: Timestamp, size: Option<Size>) {
        let key = (received, name.clone());
        self.sum = self.sum.minus(self.by_age.remove(&key).unwrap_or_default()).plus(size.unwrap_or_default());
        self.by_age.extend(size.map(|size| (key, size)));
    }

    /// Decides again, and returns the objects whose verdict changed. It costs nothing while all fit.
    pub fn decide(&mut self, limits: Limits) -> Vec<Arc<str>> {
        let mut refused = BTreeMap::new();
        if self.sum.excess(&limits).is_some() {
            let mut admitted = Size::default();
            for ((_, name), size) in &self.by_age {
                match admitted.plus(*size).excess(&limits) {
                    Some(verdict) => drop(refused.insert(name.clone(), verdict)),
                    None => admitted = admitted.plus(*size),
                }
            }
        }
        let before = std::mem::replace(&mut self.refused, refused);
        let changed =
            before.keys().chain(self.refused.keys()).filter(|name| before.get(*name) != self.refused.get(*name));
        changed.cloned().collect()
    }

    /// Why an object does not fit, if it does not.
    pub fn refusal(&self, name: &str) -> Option<&Verdict> {
        self.refused.get(name)
    }

    /// How many objects there are.
    pub fn total(&self) -> usize {
        self.by_age.len()
    }

    /// How many do not fit.
    pub fn refused(&self) -> usize {
        self.refused.len()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn quota(ports: &[(&str, u32)]) -> Quota {
        let mut quota = Quota::default();
        for (second, (name, ports)) in (0..).zip(ports) {
            quota.count(&Arc::from(*name), Timestamp::from_second(second).unwrap(), Some(Size([1, *ports, 0])));
        }
        quota
    }

    #[test]
    fn the_oldest_keep_their_place_and_the_next_moves_up() {
        let (mut quota, limits) =
            (quota(&[("z", 1), ("y", 1), ("x", 1)]), Limits { load_balancers: Some(2), ..Limits::default() });
        assert_eq!(quota.decide(limits), [Arc::from("x")]);
        quota.count(&Arc::from("z"), Timestamp::UNIX_EPOCH, None);
        assert_eq!(quota.decide(limits), [Arc::from("x")]);
        assert_eq!(quota.refused(), 0);
    }

    #[test]
    fn of_an_export_to_the_management_cluster_only_the_ports_count() {
        let listeners = vec![fairlead_proto::Listener::default(); 2];
        let spec = LoadBalancer { audience: Audience::Management.into(), listeners, ..LoadBalancer::default() };
        let mut quota = quota(&[("a", 1)]);
        quota.count(&Arc::from("b"), Timestamp::MAX, Some(Size::of(&spec)));
        assert!(quota.decide(Limits { load_balancers: Some(1), ..Limits::default() }).is_empty());
        assert_eq!(quota.decide(Limits { ports: Some(2), ..Limits::default() }), [Arc::from("b")]);
    }

    #[test]
    fn one_with_too_many_ports_does_not_block_a_smaller_one() {
        let mut quota = quota(&[("a", 2), ("b", 5), ("c", 1)]);
        assert_eq!(quota.decide(Limits { ports: Some(3), ..Limits::default() }), [Arc::from("b")]);
    }
}
