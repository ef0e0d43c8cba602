//! Holds back a change that gives a provider its address back, until no DNS record leads to that address.

use std::net::IpAddr;

use fairlead_proto::{Family, Reason};
use fairlead_runtime::conditions::Verdict;

use super::FrontPlan;
use super::addresses::{Assignment, Source};
use crate::cache::ClusterCache;

/// The provider's addresses that the front Service loses once it is as `assignment` says.
pub(super) fn addresses(plan: &FrontPlan, assignment: &Assignment) -> Vec<IpAddr> {
    let Some((service, observed)) = plan.service.zip(plan.observed).filter(|(_, it)| it.pool().is_none()) else {
        return Vec::new();
    };
    let is_dropped = |family: &Family| !assignment.families.is_empty() && !assignment.families.contains(family);
    let is_made_again = service.deleting
        || !matches!(&assignment.source, Source::Provider(class) if *class == observed.class)
        || observed.families.first().is_some_and(is_dropped);
    let is_lost =
        |address: &IpAddr| match assignment.requested.iter().find(|it| Family::of(**it) == Family::of(*address)) {
            Some(requested) => requested != address,
            None => is_made_again || is_dropped(&Family::of(*address)),
        };
    service.ingress_ips().filter(|_| !observed.internal).filter(is_lost).collect()
}

/// Why the front Service must stay as it is for now, if it must.
pub(super) fn wait(cluster: &ClusterCache, plan: &FrontPlan, assignment: &Assignment) -> Option<Verdict> {
    let address = addresses(plan, assignment).into_iter().find(|it| cluster.keeps_for_record(plan.key, *it))?;
    let message = format!(
        "it gives up {address} once its DNS records have gone, which takes about two minutes: if it takes longer, ask the \
         operator to see that external-dns runs"
    );
    Some(Verdict::no(Reason::Recreating, message))
}
