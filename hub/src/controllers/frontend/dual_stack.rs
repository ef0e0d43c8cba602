//! How a provider is asked for an address when the front Service has two families.
//!
//! `loadBalancerIP` holds one address. MetalLB refuses that field on a Service with two families, and first takes away the
//! addresses that the Service has. Its own annotation takes an address for every family, or none at all.

use std::net::IpAddr;

use fairlead_proto::Family;

use super::FrontPlan;
use super::addresses::Assignment;

/// Fits the requests in `assignment`, which has one for each family at most, to the provider.
pub(super) fn fit_requests(plan: &FrontPlan, assignment: &mut Assignment) {
    let Assignment { families, requested, announcer, adds_family, .. } = assignment;
    let Some(first) = requested.first().copied().filter(|_| families.len() > 1) else { return };
    let is_metallb = announcer.is_some_and(|announcer| announcer.dual_stack_request.is_some());
    if !is_metallb {
        requested.truncate(1);
        // Until a provider has answered, it may be MetalLB.
        if plan.service.is_none_or(|service| !service.was_served()) {
            *families = vec![Family::of(first)];
        }
        return;
    }
    let shown: Vec<IpAddr> = plan.service.iter().flat_map(|service| service.ingress_ips()).collect();
    let in_family = |family: &Family| requested.iter().chain(&shown).copied().find(|ip| Family::of(*ip) == *family);
    match families.iter().map(in_family).collect() {
        Some(all) => *requested = all,
        // MetalLB keeps the address that it gave, and chooses one of the other family from the same pool.
        None if shown.contains(&first) => (*requested, *adds_family) = (Vec::new(), true),
        None => *families = vec![Family::of(first)],
    }
}
