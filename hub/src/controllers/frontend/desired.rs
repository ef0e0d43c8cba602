//! What a front Service should look like, once its ports and addresses are settled.

use std::collections::BTreeMap;

use fairlead_api::{ProxySpec, labels};
use fairlead_proto::{Family, LoadBalancer, Port};

use super::FrontPlan;
use super::addresses::{Assignment, Source};
use super::annotations::by_policy;
use crate::admit::clients::front_ranges;
use crate::cache::services::{Forwarding, Front};

pub(super) fn front(plan: &FrontPlan, assignment: &Assignment, ports: BTreeMap<Port, u16>, proxy: &ProxySpec) -> Front {
    let specs = plan.specs();
    let origin = specs.first().and_then(|spec| spec.origin.as_ref());
    let pooled = matches!(assignment.source, Source::Pool(_));

    // The primary family cannot change. With a pool it need not: a family without an address gets no traffic.
    let primary = plan.observed.and_then(|front| front.families.first().copied());
    let primary =
        primary.filter(|primary| pooled || assignment.families.is_empty() || assignment.families.contains(primary));
    let families: Vec<Family> =
        primary.into_iter().chain(assignment.families.iter().copied().filter(|f| Some(*f) != primary)).collect();

    // Among members that share it, one that needs both must not cost the others their address.
    let mut admitted = plan.members.iter().filter(|member| member.admitted);
    let requires_both = families.len() > 1
        && !assignment.adds_family
        && admitted.all(|member| member.requires_all_families() && member.families().count() > 1);

    let mut annotations = by_policy(&assignment.annotations, plan.policy.applied.policy.annotations.as_ref());
    let mut note = |key: &str, value: String| annotations.insert(key.to_owned(), value);
    let class = match &assignment.source {
        Source::Provider(class) => {
            let shown = plan.service.map(|service| service.ingress.join(",")).filter(|shown| !shown.is_empty());
            if let Some(given) = shown.or_else(|| plan.observed?.annotations.get(labels::ADDRESSES).cloned()) {
                note(labels::ADDRESSES, given);
            }
            if let Some(announcer) = assignment.announcer {
                note(labels::PROVIDER, announcer.name.to_owned());
            }
            class.clone()
        }
        Source::Cluster => None,
        Source::Pool(pool) => {
            note(labels::POOL, pool.clone());
            note(labels::ADDRESSES, assignment.addresses.iter().map(ToString::to_string).collect::<Vec<_>>().join(","));
            note(labels::ORIGIN_UID, origin.map(|origin| origin.uid.clone()).unwrap_or_default());
            Some(labels::POOL_CLASS.to_owned())
        }
    };
    let affinity = specs.iter().map(|spec| spec.affinity_seconds).max();
    let forwarding = assignment.forwarding(plan);
    Front {
        proxy: plan.proxy.clone(),
        ports,
        selector: if plan.proxy.namespace == plan.key.namespace && forwarding != Forwarding::Forwarder {
            labels::pod_selector(&plan.proxy.name)
        } else {
            BTreeMap::new()
        },
        internal: matches!(assignment.source, Source::Cluster),
        class,
        local: plan.local,
        forwarding,
        node_ports: assignment.takes_node_ports(proxy),
        // AWS refuses a Service with affinity. Every Envoy hashes a client to the same pod without it.
        affinity_seconds: affinity.filter(|_| !assignment.may_be_cloud()).unwrap_or_default(),
        source_ranges: source_ranges(&specs, &families),
        requested: families
            .iter()
            .filter_map(|family| assignment.requested.iter().copied().find(|ip| Family::of(*ip) == *family))
            .collect(),
        labels: labels::of(Some(&plan.policy.tenant), origin).into_iter().collect(),
        annotations: annotations.into_iter().collect(),
        families,
        requires_both,
    }
}

/// The members' source ranges, if they all have the same. kube-proxy reads no range of a family as no restriction in
/// it, so such a family gets one that matches no client.
fn source_ranges(specs: &[&LoadBalancer], families: &[Family]) -> Vec<String> {
    let shared = specs.first().and_then(|first| front_ranges(first));
    let Some(ranges) = shared.filter(|ranges| specs.iter().all(|spec| front_ranges(spec) == Some(ranges))) else {
        return Vec::new();
    };
    let of_family = |family: &Family| {
        let networks = ranges.networks().filter(|network| Family::of(network.addr()) == *family);
        let networks: Vec<String> = networks.map(|network| network.to_string()).collect();
        let nobody = if *family == Family::IPv4 { "255.255.255.255/32" } else { "100::/128" };
        if networks.is_empty() { vec![nobody.to_owned()] } else { networks }
    };
    families.iter().flat_map(of_family).collect()
}

#[cfg(test)]
mod tests {
    use fairlead_proto::SourceRanges;

    use super::*;

    #[test]
    fn a_family_without_a_range_is_closed_at_the_front_too() {
        let ranges = SourceRanges { cidrs: vec!["192.0.2.7/24".into()] };
        let spec = LoadBalancer { source_ranges: Some(ranges), ..LoadBalancer::default() };
        assert_eq!(source_ranges(&[&spec], &[Family::IPv4, Family::IPv6]), ["192.0.2.0/24", "100::/128"]);
        assert!(source_ranges(&[&spec, &LoadBalancer::default()], &[Family::IPv4]).is_empty());
    }
}
