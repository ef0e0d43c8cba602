//! The annotations that pass from a tenant's objects to their front Service, and which of them request an address.

use std::collections::BTreeMap;
use std::net::IpAddr;

use fairlead_api::{AnnotationPolicy, labels};
use fairlead_proto::LoadBalancer;

use crate::admit::exposure::is_internal;
use crate::cache::services::Front;

pub type Annotations = BTreeMap<String, String>;

/// How the keys end by which providers take addresses, such as MetalLB's `loadBalancerIPs`, Cilium's `ips` and Azure's
/// `azure-load-balancer-ipv4`.
const ADDRESS_ENDINGS: [&str; 6] = ["ip", "ips", "ipv4", "ipv6", "address", "addresses"];
/// A key with one of these words lists clients, and requests nothing.
const CLIENT_WORDS: [&str; 5] = ["allow", "deny", "source", "trusted", "whitelist"];
/// The keys that request an address by a name, which the hub cannot look up.
const BY_NAME: [&str; 6] = [
    "networking.gke.io/load-balancer-ip-addresses",
    "service.beta.kubernetes.io/aws-load-balancer-eip-allocations",
    "service.beta.kubernetes.io/azure-pip-name",
    "service.beta.kubernetes.io/azure-pip-name-ipv6",
    "service.beta.kubernetes.io/azure-pip-prefix-id",
    "service.beta.kubernetes.io/azure-pip-prefix-id-ipv6",
];

/// What an annotation requests of a provider.
#[derive(Debug, PartialEq)]
pub enum Request {
    /// These addresses, which may be none.
    Addresses(Vec<IpAddr>),
    /// An address by its name.
    Named,
    /// Something that a provider might read as an address, though the hub does not.
    Malformed,
}

impl Request {
    pub fn of(key: &str, value: &str) -> Self {
        if BY_NAME.contains(&key) && !value.trim().is_empty() {
            return Self::Named;
        }
        let name = key.rsplit('/').next().unwrap_or(key).to_ascii_lowercase();
        if !ADDRESS_ENDINGS.iter().any(|end| name.ends_with(end)) || CLIENT_WORDS.iter().any(|word| name.contains(word))
        {
            return Self::Addresses(Vec::new());
        }
        // Providers take lists with commas, and lists in JSON, whose escapes could hide an address.
        if value.contains('\\') {
            return Self::Malformed;
        }
        let words = value.split(|c: char| !(c.is_ascii_alphanumeric() || matches!(c, '.' | ':')));
        let numeric = |word: &&str| word.chars().all(|c| c.is_ascii_digit() || c == '.') && word.contains('.');
        let addresses = words.filter(|word| numeric(word) || word.matches(':').count() > 1);
        let parsed = addresses.map(|word| word.parse().map(|address: IpAddr| address.to_canonical()));
        parsed.collect::<Result<_, _>>().map_or(Self::Malformed, Self::Addresses)
    }
}

/// The tenant's annotations that reach the front Service. The oldest member's win, but a wish for an internal address
/// wins over all, and stays when the policy stops passing it: without it, the provider would give a public one.
pub fn passed(specs: &[&LoadBalancer], policy: Option<&AnnotationPolicy>, observed: Option<&Front>) -> Annotations {
    let is_added = |key: &str| policy.and_then(|policy| policy.add.as_ref()).is_some_and(|add| add.contains_key(key));
    let is_allowed = |key: &str| policy.is_some_and(|policy| policy.passes(key));
    let is_there = |key: &str| {
        let front = observed.filter(|front| front.pool().is_none());
        front.and_then(|front| front.annotations.get(key)).is_some_and(|value| is_internal(key, value))
    };
    let all = || specs.iter().rev().flat_map(|spec| &spec.annotations).filter(|(key, _)| !is_added(key));
    let internal = all().filter(|(key, value)| is_internal(key, value) && (is_allowed(key) || is_there(key)));
    let passing = all().filter(|(key, _)| is_allowed(key)).chain(internal);
    passing.map(|(key, value)| (key.clone(), value.clone())).collect()
}

/// The annotations that have `passed` and those that the policy adds, with the list of their keys.
pub fn by_policy(passed: &Annotations, policy: Option<&AnnotationPolicy>) -> Annotations {
    let added = policy.into_iter().flat_map(|policy| &policy.add).flatten().filter(|(key, _)| !labels::is_ours(key));
    let mut annotations: Annotations =
        passed.iter().chain(added).map(|(key, value)| (key.clone(), value.clone())).collect();
    if !annotations.is_empty() {
        let keys = annotations.keys().map(String::as_str).collect::<Vec<_>>().join(",");
        annotations.insert(labels::POLICY_ANNOTATIONS.to_owned(), keys);
    }
    annotations
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn not_even_a_wildcard_passes_our_own_or_tracking_annotations() {
        let keys = ["example.com/tier", "example.com/zone", labels::ADDRESSES, "argocd.argoproj.io/tracking-id"];
        let spec = LoadBalancer {
            annotations: keys.map(|key| (key.into(), "tenant".into())).into(),
            ..LoadBalancer::default()
        };
        let add = Some([("example.com/zone".into(), "operator".into())].into());
        let policy = AnnotationPolicy { allow: Some(vec!["*".into()]), add };
        let all = by_policy(&passed(&[&spec], Some(&policy), None), Some(&policy));
        assert_eq!(all.values().collect::<Vec<_>>(), ["tenant", "operator", "example.com/tier,example.com/zone"]);
    }

    #[test]
    fn a_request_is_found_in_each_providers_spelling() {
        let of = |addresses: &[&str]| Request::Addresses(addresses.iter().map(|ip| ip.parse().unwrap()).collect());
        for (key, value, expected) in [
            ("metallb.io/loadBalancerIPs", "192.0.2.1, 2001:db8::1", of(&["192.0.2.1", "2001:db8::1"])),
            ("kube-vip.io/loadbalancerIPs", "::ffff:192.0.2.1", of(&["192.0.2.1"])),
            ("lbipam.cilium.io/ips", "192.0.2.1", of(&["192.0.2.1"])),
            ("projectcalico.org/loadBalancerIPs", r#"["192.0.2.1"]"#, of(&["192.0.2.1"])),
            ("projectcalico.org/loadBalancerIPs", r#"["192\u002e0\u002e2\u002e1"]"#, Request::Malformed),
            ("service.beta.kubernetes.io/azure-load-balancer-ipv4", "192.0.2.001", Request::Malformed),
            ("service.beta.kubernetes.io/azure-pip-name", "reserved", Request::Named),
            ("service.beta.kubernetes.io/azure-disable-load-balancer-floating-ip", "true", of(&[])),
            ("metallb.io/allow-shared-ip", "192.0.2.1", of(&[])),
            ("external-dns.alpha.kubernetes.io/target", "192.0.2.1", of(&[])),
        ] {
            assert_eq!(Request::of(key, value), expected, "{key}: {value}");
        }
    }
}
