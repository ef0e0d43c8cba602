//! What address a Service asks for, and who may connect to it.

use std::net::IpAddr;

use fairlead_api::tenant_cluster::LOAD_BALANCER_SOURCE_RANGES;
use fairlead_proto::{Addressing, Family, LoadBalancer, Reason, SourceRanges};

use super::claim::Adoption;
use crate::annotations::{Findings, Guard, Settings, UnreadableSettings, address, values};
use crate::cache::Service;
use crate::notice::quoted;

/// The address that a Service asks for. A setting that cannot be read keeps the value that it has in `last`.
pub(super) fn describe(
    service: &Service,
    settings: &Settings,
    adoption: Option<&Adoption>,
    last: Option<&LoadBalancer>,
    findings: &mut Findings,
) -> Addressing {
    let explicit = explicit_addresses(service, settings, findings);
    let unreadable =
        UnreadableSettings { address: settings.unreadable.address || explicit.is_none(), ..settings.unreadable };
    let mut requested = explicit.unwrap_or_default();
    if let Some(adoption) = adoption.filter(|_| requested.is_empty()) {
        requested.clone_from(&adoption.addresses);
    }
    let chosen = !settings.families.is_empty();
    let mut families = if chosen { settings.families.clone() } else { service.families() };
    let implied: Vec<_> = requested.iter().map(|address| Family::of(*address)).collect();
    // Envoy translates between families, so a single-stack Service can have just the one address that it names.
    if !chosen && families.len() == 1 && !implied.is_empty() && !implied.contains(&families[0]) {
        families.clear();
    }
    let mut addressing = address::addressing(&families, &requested, &settings.share_key, &settings.pool);
    addressing.require_all_families &= chosen || service.spec.ip_family_policy.as_deref() == Some("RequireDualStack");
    last.inspect(|last| unreadable.restore(&mut addressing, last));
    addressing
}

/// The addresses that the Service names. `None` if `loadBalancerIP` cannot be read.
fn explicit_addresses(service: &Service, settings: &Settings, findings: &mut Findings) -> Option<Vec<IpAddr>> {
    let field = service.spec.load_balancer_ip.as_deref().unwrap_or_default().trim();
    if field.is_empty() {
        return Some(settings.addresses.clone());
    }
    match values::addresses(field) {
        Ok(addresses) if settings.addresses.is_empty() => return Some(addresses),
        Ok(addresses) if addresses.iter().all(|address| settings.addresses.contains(address)) => {}
        Ok(_) => findings.problem(
            Reason::InvalidAddress,
            format!(
                "loadBalancerIP {} is ignored, since an annotation requests another address. Remove one.",
                quoted(field)
            ),
        ),
        Err(remedy) => {
            findings.blocker(Reason::InvalidAddress, format!("loadBalancerIP cannot be {}: {remedy}.", quoted(field)));
            return None;
        }
    }
    Some(settings.addresses.clone())
}

/// The clients that may connect: those that pass both `loadBalancerSourceRanges` and the annotations.
pub(super) fn source_ranges(service: &Service, findings: &mut Findings) -> Option<SourceRanges> {
    let field = service.spec.load_balancer_source_ranges.as_deref().unwrap_or_default();
    // As in Kubernetes, the field replaces its older spelling.
    let counts = |(key, _): &(&String, &String)| field.is_empty() || *key != LOAD_BALANCER_SOURCE_RANGES;
    let mut guard = Guard::read(service.annotations.iter().filter(counts))
        .and_labels(service.labels.keys())
        .and_misplaced_proxies(service);
    if !field.is_empty() {
        let network = |text: &String| values::network(text.trim());
        // The API server takes only networks here, so an item that is left out was no exception to the others.
        if let Some(text) = field.iter().find(|text| network(text).is_none()) {
            let remedy = "Write it like 192.0.2.0/24 or 2001:db8::/32.";
            let message = format!("In loadBalancerSourceRanges, {} admits nobody. {remedy}", quoted(text));
            findings.problem(Reason::InvalidSourceRange, message);
        }
        guard = guard.and(&Guard::of_networks(field.iter().filter_map(network)));
    }
    if let Some(fault) = guard.faults.first() {
        findings.outage = Some(fault.clone());
    }
    findings.problems.splice(..0, guard.faults.iter().cloned());
    guard.ranges()
}
