//! Which of a tenant's load balancers fit its limits.

use std::collections::BTreeMap;
use std::sync::Arc;

use fairlead_api::Limits;
use fairlead_runtime::conditions::Verdict;
use jiff::Timestamp;

/// One tenant's load balancers in order of age.
#[derive(Debug, Default)]
pub struct Quota {
    /// The number of ports of each.
    by_age: BTreeMap<(Timestamp, Arc<str>), usize>,
    ports: usize,
    refused: BTreeMap<Arc<str>, Verdict>,
}

impl Quota {
    /// Counts a load balancer with this many ports, or with `None`, no longer does.
    pub fn count(&mut self, name: &Arc<str>, received: Timestamp, ports: Option<usize>) {
        let key = (received, name.clone());
        self.ports -= self.by_age.remove(&key).unwrap_or_default();
        self.ports += ports.unwrap_or_default();
        self.by_age.extend(ports.map(|ports| (key, ports)));
    }

    /// Decides again, and returns the load balancers whose verdict changed. It costs nothing while all fit.
    pub fn decide(&mut self, limits: Limits) -> Vec<Arc<str>> {
        let [most, most_ports] =
            [limits.load_balancers, limits.ports].map(|most| most.map_or(usize::MAX, |n| n as usize));
        let mut refused = BTreeMap::new();
        if self.by_age.len() > most || self.ports > most_ports {
            let (mut admitted, mut admitted_ports) = (0, 0);
            for ((_, name), ports) in &self.by_age {
                if admitted >= most {
                    refused.insert(name.clone(), over(most, "load balancers", "loadBalancers"));
                } else if admitted_ports + ports > most_ports {
                    refused.insert(name.clone(), over(most_ports, "ports", "ports"));
                } else {
                    admitted += 1;
                    admitted_ports += ports;
                }
            }
        }
        let before = std::mem::replace(&mut self.refused, refused);
        let changed =
            before.keys().chain(self.refused.keys()).filter(|name| before.get(*name) != self.refused.get(*name));
        changed.cloned().collect()
    }

    /// Why a load balancer does not fit, if it does not.
    pub fn refusal(&self, name: &str) -> Option<&Verdict> {
        self.refused.get(name)
    }

    /// How many load balancers there are.
    pub fn total(&self) -> usize {
        self.by_age.len()
    }

    /// How many do not fit.
    pub fn refused(&self) -> usize {
        self.refused.len()
    }
}

fn over(limit: usize, what: &str, field: &str) -> Verdict {
    let remedy = format!("delete an older load balancer, or ask the operator to raise the Tenant's limits.{field}");
    Verdict::no("OverLimit", format!("this would exceed the tenant's limit of {limit} {what}: {remedy}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn quota(ports: &[(&str, usize)]) -> Quota {
        let mut quota = Quota::default();
        for (second, (name, ports)) in (0..).zip(ports) {
            quota.count(&Arc::from(*name), Timestamp::from_second(second).unwrap(), Some(*ports));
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
    fn one_with_too_many_ports_does_not_block_a_smaller_one() {
        let mut quota = quota(&[("a", 2), ("b", 5), ("c", 1)]);
        assert_eq!(quota.decide(Limits { ports: Some(3), ..Limits::default() }), [Arc::from("b")]);
    }
}
