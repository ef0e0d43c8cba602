//! What address a Service asks for, and who may connect to it.

use std::collections::BTreeSet;
use std::net::IpAddr;

use fairlead_proto::{Addressing, Family, SourceRanges, limits};

use super::annotations::Settings;
use super::claim::Adoption;
use super::findings::{Findings, Reason};
use crate::cluster::Service;
use crate::notice::{Notice, quoted};
use crate::values;

pub(crate) const SOURCE_RANGES: &str = "service.beta.kubernetes.io/load-balancer-source-ranges";

pub(super) fn describe(
    service: &Service,
    settings: &Settings,
    adoption: Option<&Adoption>,
    findings: &mut Findings,
) -> Addressing {
    let mut requested = explicit_addresses(service, settings, findings);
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
    for family in implied {
        if !families.contains(&family) {
            families.push(family);
        }
    }
    let required = chosen || service.spec.ip_family_policy.as_deref() == Some("RequireDualStack");
    Addressing {
        require_all_families: required && families.len() > 1,
        families: families.into_iter().map(Into::into).collect(),
        requested: requested.iter().map(ToString::to_string).collect(),
        share_key: settings.share_key.clone(),
    }
}

fn explicit_addresses(service: &Service, settings: &Settings, findings: &mut Findings) -> Vec<IpAddr> {
    let field = values::trimmed(service.spec.load_balancer_ip.as_deref().unwrap_or_default());
    if field.is_empty() {
        return settings.addresses.clone();
    }
    match values::addresses(field) {
        Ok(addresses) if settings.addresses.is_empty() => return addresses,
        Ok(addresses) if addresses.iter().all(|address| settings.addresses.contains(address)) => {}
        Ok(_) => findings.problem(
            Reason::InvalidAddress,
            format!("loadBalancerIP {} is ignored, since fairlead.dev/address differs. Remove one.", quoted(field)),
        ),
        Err(remedy) => {
            findings.blocker(Reason::InvalidAddress, format!("loadBalancerIP cannot be {}: {remedy}.", quoted(field)));
        }
    }
    settings.addresses.clone()
}

/// The clients that may connect. Whatever cannot be used is left out, which only ever admits fewer.
pub(super) fn source_ranges(service: &Service, findings: &mut Findings) -> Option<SourceRanges> {
    let field = service.spec.load_balancer_source_ranges.as_deref().unwrap_or_default();
    let texts: Vec<&str> = if field.is_empty() {
        values::items(service.annotations.get(SOURCE_RANGES).filter(|text| !text.trim().is_empty())?).collect()
    } else {
        field.iter().map(|text| values::trimmed(text)).collect()
    };
    Some(networks(&texts, findings))
}

/// The same for a list in an annotation of another kind of object, and what is wrong with it.
pub(crate) fn listed_source_ranges(list: &str) -> (SourceRanges, Vec<Notice>) {
    let mut findings = Findings::default();
    (networks(&values::items(list).collect::<Vec<_>>(), &mut findings), findings.problems)
}

fn networks(texts: &[&str], findings: &mut Findings) -> SourceRanges {
    let (mut networks, mut unreadable) = (BTreeSet::new(), Vec::new());
    for text in texts {
        match values::network(text) {
            Some(network) => drop(networks.insert(network)),
            None => unreadable.push(quoted(text)),
        }
    }
    if !unreadable.is_empty() || texts.is_empty() {
        unreadable.truncate(5);
        let message = format!(
            "These source ranges cannot be read, and admit nobody: [{}]. Write each like 192.0.2.0/24 or \
             2001:db8::/32.",
            unreadable.join(", ")
        );
        findings.problem(Reason::InvalidSourceRange, message);
    }
    if networks.len() > limits::SOURCE_RANGES {
        let message = format!("Only the lowest {} source ranges admit clients. Merge some.", limits::SOURCE_RANGES);
        findings.problem(Reason::InvalidSourceRange, message);
    }
    SourceRanges { cidrs: networks.iter().take(limits::SOURCE_RANGES).map(ToString::to_string).collect() }
}
