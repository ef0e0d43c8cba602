//! Which of a tenant's load balancers, or of its routes, fit its limits.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use fairlead_api::Limits;
use fairlead_proto::{LoadBalancer, Reason};
use fairlead_runtime::conditions::Verdict;
use jiff::Timestamp;

use super::audience;

/// What is counted: its name in a message, its field in the limits, and that field's value.
type Measure = (&'static str, &'static str, fn(&Limits) -> Option<u32>);

const MEASURES: [Measure; 3] = [
    ("load balancers", "loadBalancers", |limits| limits.load_balancers),
    ("ports", "ports", |limits| limits.ports),
    ("routes", "routes", |limits| limits.routes),
];

/// How much an object takes of each measure.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Size([u32; MEASURES.len()]);

impl Size {
    /// The size of any route.
    pub const ROUTE: Self = Self([0, 0, 1]);

    /// The size of a load balancer. One for the management cluster or behind the relay takes no address, so only its ports count.
    pub fn of(balancer: &LoadBalancer) -> Self {
        let ports = u32::try_from(balancer.listeners.len()).unwrap_or(u32::MAX);
        Self([(!audience::is_internal(balancer)).into(), ports, 0])
    }

    fn plus(self, other: Self) -> Self {
        Self(std::array::from_fn(|at| self.0[at].saturating_add(other.0[at])))
    }

    fn minus(self, other: Self) -> Self {
        Self(std::array::from_fn(|at| self.0[at].saturating_sub(other.0[at])))
    }

    /// Names the first limit that this size exceeds.
    fn excess(self, limits: &Limits) -> Option<Verdict> {
        MEASURES.into_iter().zip(self.0).find_map(|((what, field, limit), amount)| {
            let limit = limit(limits).filter(|limit| amount > *limit)?;
            let older = if field == "routes" { "route" } else { "load balancer" };
            let remedy = format!("delete an older {older}, or ask the operator to raise the Tenant's limits.{field}");
            Some(Verdict::no(
                Reason::OverLimit,
                format!("this would exceed the tenant's limit of {limit} {what}: {remedy}"),
            ))
        })
    }
}

/// An object's place in line: when it was received, and its name.
type Age = (Timestamp, Arc<str>);

/// One tenant's objects of one kind. In order of age, each is admitted if it fits beside those admitted before it.
#[derive(Debug, Default)]
pub struct Quota {
    /// The oldest objects, up to the first that does not fit.
    fitting: BTreeMap<Age, Size>,
    /// What the objects in `fitting` take together.
    sum: Size,
    /// The first object that does not fit and all after it, each with what is admitted before it, once that is known.
    rest: BTreeMap<Age, (Size, Option<Size>)>,
    /// The places that have changed since the last decision.
    touched: BTreeSet<Age>,
    /// The limits of the last decision.
    limits: Limits,
    refused: BTreeMap<Arc<str>, Verdict>,
}

impl Quota {
    /// Counts an object of this size, or with `None`, no longer does.
    pub fn count(&mut self, name: &Arc<str>, received: Timestamp, size: Option<Size>) {
        let age = (received, name.clone());
        self.sum = self.sum.minus(self.fitting.remove(&age).unwrap_or_default());
        self.rest.remove(&age);
        match size {
            Some(size) if self.rest.keys().next().is_some_and(|first| *first < age) => {
                self.rest.insert(age.clone(), (size, None));
            }
            Some(size) => {
                self.sum = self.sum.plus(size);
                self.fitting.insert(age.clone(), size);
            }
            None => {}
        }
        self.touched.insert(age);
    }

    /// Decides again, and returns the objects whose verdict changed. From each change it looks only as far as the
    /// change alters what is admitted.
    pub fn decide(&mut self, limits: Limits) -> Vec<Arc<str>> {
        let mut touched = std::mem::take(&mut self.touched);
        if std::mem::replace(&mut self.limits, limits) != limits {
            self.rest.values_mut().for_each(|(_, before)| *before = None);
        }
        while self.sum.excess(&limits).is_some() {
            let Some((age, size)) = self.fitting.pop_last() else { break };
            self.sum = self.sum.minus(size);
            self.rest.insert(age, (size, None));
        }
        while let Some(first) = self.rest.first_entry().filter(|at| self.sum.plus(at.get().0).excess(&limits).is_none())
        {
            let (age, (size, _)) = first.remove_entry();
            self.sum = self.sum.plus(size);
            self.fitting.insert(age.clone(), size);
            touched.insert(age);
        }

        let mut verdicts: BTreeMap<_, _> = touched.iter().map(|(_, name)| (name.clone(), None)).collect();
        touched.extend(self.rest.keys().next().cloned());
        touched.into_iter().for_each(|age| self.judge_from(age, &mut verdicts));
        verdicts.retain(|name, verdict| self.refused.get(name) != verdict.as_ref());
        for (name, verdict) in &verdicts {
            self.refused.remove(name);
            self.refused.extend(verdict.clone().map(|verdict| (name.clone(), verdict)));
        }
        verdicts.into_keys().collect()
    }

    /// Judges the rest from `age` on, until one has as much admitted before it as it had. All earlier ones are judged.
    fn judge_from(&mut self, age: Age, verdicts: &mut BTreeMap<Arc<str>, Option<Verdict>>) {
        let limits = self.limits;
        let after =
            |before: Size, size| Some(before.plus(size)).filter(|sum| sum.excess(&limits).is_none()).unwrap_or(before);
        let previous = self.rest.range(..&age).next_back();
        let mut admitted = previous.and_then(|(_, (size, before))| Some(after((*before)?, *size))).unwrap_or(self.sum);
        for ((_, name), (size, before)) in self.rest.range_mut(age..) {
            if before.replace(admitted) == Some(admitted) {
                break;
            }
            verdicts.insert(name.clone(), admitted.plus(*size).excess(&limits));
            admitted = after(admitted, *size);
        }
    }

    /// Why an object does not fit, if it does not.
    pub fn refusal(&self, name: &str) -> Option<&Verdict> {
        self.refused.get(name)
    }

    /// How many objects there are.
    pub fn total(&self) -> usize {
        self.fitting.len() + self.rest.len()
    }

    /// How many objects do not fit.
    pub fn refused(&self) -> usize {
        self.refused.len()
    }
}

#[cfg(test)]
mod tests {
    use fairlead_proto::Audience;
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};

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

    proptest! {
        #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

        #[test]
        fn any_series_of_changes_gives_the_verdicts_of_one_walk_in_order_of_age(
            bursts in prop::collection::vec(
                (prop::collection::vec((0..9u8, prop::option::weighted(0.7, (0..4i64, 0..2u32, 0..5u32))), 0..4), 0..12u32),
                20,
            ),
        ) {
            let (mut quota, mut objects, mut limits) = (Quota::default(), BTreeMap::new(), Limits::default());
            for (changes, dice) in bursts {
                for (name, new) in changes {
                    let name: Arc<str> = name.to_string().into();
                    objects.remove(&name).into_iter().for_each(|(at, _)| quota.count(&name, at, None));
                    if let Some((second, balancers, ports)) = new {
                        let (at, size) = (Timestamp::from_second(second).unwrap(), Size([balancers, ports, 0]));
                        quota.count(&name, at, Some(size));
                        objects.insert(name, (at, size));
                    }
                }
                if dice < 4 {
                    limits = Limits { load_balancers: Some(dice), ports: Some(9 - 2 * dice), ..limits };
                }
                let (mut admitted, mut expected) = (Size::default(), BTreeMap::new());
                for ((_, name), size) in objects.iter().map(|(name, (at, size))| ((at, name), *size)).collect::<BTreeMap<_, _>>() {
                    match admitted.plus(size).excess(&limits) {
                        Some(verdict) => drop(expected.insert(name.clone(), verdict)),
                        None => admitted = admitted.plus(size),
                    }
                }
                let before = quota.refused.clone();
                let names = before.keys().chain(expected.keys());
                let changed: BTreeSet<_> = names.filter(|name| before.get(*name) != expected.get(*name)).cloned().collect();
                prop_assert_eq!(quota.decide(limits), Vec::from_iter(changed));
                prop_assert_eq!((&quota.refused, quota.total()), (&expected, objects.len()));
            }
        }
    }

    #[test]
    fn one_with_too_many_ports_does_not_block_a_smaller_one() {
        let mut quota = quota(&[("a", 2), ("b", 5), ("c", 1)]);
        assert_eq!(quota.decide(Limits { ports: Some(3), ..Limits::default() }), [Arc::from("b")]);
    }
}
