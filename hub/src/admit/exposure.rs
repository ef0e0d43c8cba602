//! Load balancers whose annotations ask a cloud for an internal address. Only a provider can give one, or a pool
//! that the load balancer names.

use fairlead_api::{Exposure, names};
use fairlead_proto::{Audience, Reason};
use fairlead_runtime::conditions::Verdict;
use fairlead_runtime::{Key, conditions};

use super::Admissions;
use crate::cache::{BalancerRecord, ClusterCache, CrdCache, front_key};

/// The clouds' annotations, each with the value that asks for a public address. Any other value counts as internal, so
/// that a misspelt one exposes nothing.
const ANNOTATIONS: [(&str, &str); 17] = [
    ("cloud.google.com/load-balancer-type", "external"),
    ("load-balancer.hetzner.cloud/disable-public-network", "false"),
    ("networking.gke.io/load-balancer-type", "external"),
    ("oci-network-load-balancer.oraclecloud.com/internal", "false"),
    ("service.beta.kubernetes.io/alibaba-cloud-loadbalancer-address-type", "internet"),
    ("service.beta.kubernetes.io/alicloud-loadbalancer-address-type", "internet"),
    ("service.beta.kubernetes.io/aws-load-balancer-internal", "false"),
    ("service.beta.kubernetes.io/aws-load-balancer-scheme", "internet-facing"),
    ("service.beta.kubernetes.io/azure-load-balancer-internal", "false"),
    ("service.beta.kubernetes.io/cce-load-balancer-internal-vpc", "false"),
    ("service.beta.kubernetes.io/do-loadbalancer-network", "external"),
    ("service.beta.kubernetes.io/oci-load-balancer-internal", "false"),
    ("service.beta.kubernetes.io/openstack-internal-load-balancer", "false"),
    ("service.beta.kubernetes.io/scw-loadbalancer-private", "false"),
    ("service.kubernetes.io/ibm-load-balancer-cloud-provider-ip-type", "public"),
    ("service.kubernetes.io/qcloud-loadbalancer-internal-subnetid", ""),
    ("yandex.cloud/load-balancer-type", "external"),
];

/// Whether this annotation asks for an internal address.
pub fn is_internal(key: &str, value: &str) -> bool {
    let value = value.trim();
    let asks = |(known, public): &(&str, &str)| *known == key && !value.eq_ignore_ascii_case(public);
    !value.is_empty() && ANNOTATIONS.iter().any(asks)
}

/// The keys of the annotations by which a load balancer asks for an internal address.
pub fn internal_keys(record: &BalancerRecord) -> impl Iterator<Item = &String> {
    let annotations = record.spec.annotations.iter().filter(|_| record.spec.audience() == Audience::Public);
    annotations.filter(|(key, value)| is_internal(key, value)).map(|(key, _)| key)
}

impl Admissions {
    /// What has come of a load balancer's wish for an internal address, if it has that wish, and what to tell its owner
    /// unless the wish is honoured.
    pub fn exposure(&self, crds: &CrdCache, cluster: &ClusterCache, key: &Key) -> Option<(Exposure, Option<Verdict>)> {
        let record = crds.balancers.get(key)?;
        let annotation = internal_keys(record).next()?;
        let policy = self.policies.get(&key.namespace)?;
        let front_key = front_key(key, &record.spec);
        let front = cluster.front(&front_key);
        let by_provider = crds.external(&policy.proxy).is_none()
            && front.is_none_or(|front| front.pool().is_none())
            && (policy.pool().is_none()
                || cluster.services.get(&front_key).is_some_and(|service| service.was_served()));

        let rules = policy.applied.policy.annotations.as_ref();
        // A front Service keeps such an annotation when the policy stops passing it.
        let reaches = |key: &String| {
            let passes = || {
                rules.is_some_and(|rules| rules.passes(key))
                    || front.and_then(|front| front.annotations.get(key)).is_some_and(|value| is_internal(key, value))
            };
            rules.and_then(|rules| rules.add.as_ref()?.get(key)).map_or_else(passes, |value| is_internal(key, value))
        };
        if record.spec.pool().is_some() || (by_provider && internal_keys(record).any(reaches)) {
            return Some((Exposure::Internal, None));
        }

        let remedy = match by_provider {
            true => "ask the operator to pass that key to the provider, in the Tenant's annotations.allow",
            false => "ask the operator for a pool of internal addresses, and name it in fairlead.dev/address-pool",
        };
        let remedy = format!("remove the annotation and limit its clients with source ranges, or {remedy}");
        Some(if was_public(record) {
            let cause = format!("{annotation} asks for an internal address, but it keeps the public one that it has");
            (Exposure::Public, Some(Verdict::yes(Reason::PublicAddressKept, format!("{cause}: {remedy}"))))
        } else {
            let cause = format!("{annotation} asks for an internal address, and the hub could give only a public one");
            (Exposure::Withheld, Some(Verdict::no(Reason::InternalUnavailable, format!("{cause}: {remedy}"))))
        })
    }
}

/// Whether a hub that ignored these annotations has served this spec. Such a hub wrote no `exposure`.
fn was_public(record: &BalancerRecord) -> bool {
    let accepted = conditions::find(&record.status.conditions, names::ACCEPTED);
    let is_current = accepted.is_some_and(|accepted| accepted.observed_generation == record.provenance.generation);
    let unjudged = is_current && !record.status.addresses.is_empty();
    record.status.exposure.map_or(unjudged, |exposure| exposure == Exposure::Public)
}
