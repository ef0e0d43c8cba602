//! Whether a tenant may have a load balancer for its imports, or for the management cluster.

use fairlead_proto::names::HUB_PEER;
use fairlead_proto::{Audience, LoadBalancer, Reason};
use fairlead_runtime::Key;
use fairlead_runtime::conditions::Verdict;

use super::Admissions;
use super::policy::Policy;
use crate::cache::{BalancerRecord, CrdCache};

/// Whether a load balancer is reached only from within the management cluster, so that its front Service has a cluster
/// IP and no other address.
pub fn is_internal(spec: &LoadBalancer) -> bool {
    spec.audience() == Audience::Management || spec.through_relay
}

/// Whether a load balancer is for imports, and admits its importer by the addresses that connections come from.
pub fn admits_by_address(spec: &LoadBalancer) -> bool {
    spec.audience() == Audience::Importer && !spec.through_relay
}

/// Why the tenant may not have a load balancer for the audience of `spec`, if it may not.
pub fn refusal(crds: &CrdCache, policy: &Policy, spec: &LoadBalancer) -> Option<Verdict> {
    match spec.audience() {
        Audience::Public => None,
        Audience::Management if crds.external(&policy.proxy).is_some() => {
            let cause =
                format!("the Proxy {} has no pods for a Service of the management cluster to lead to", policy.proxy);
            Some(Verdict::no(
                Reason::ExternalProxy,
                format!("{cause}: do not export to {HUB_PEER}, or ask for another Proxy"),
            ))
        }
        Audience::Management => crds.peers_of(&policy.tenant).all(|peer| peer != HUB_PEER).then(|| {
            let remedy = format!("ask the operator to add {HUB_PEER} to the Tenant's peers");
            Verdict::no(Reason::NotAPeer, format!("the tenant may not export to the management cluster: {remedy}"))
        }),
        Audience::Importer if !spec.import_proxy.is_empty() && policy.import_proxy(&spec.import_proxy).is_none() => {
            let remedy = "name another, or ask the operator to add it to the Tenant's gateways";
            Some(Verdict::no(
                Reason::GatewayNotAllowed,
                format!("the tenant may not use the gateway {}: {remedy}", spec.import_proxy),
            ))
        }
        Audience::Importer => {
            let proxy = policy.proxy_for(spec);
            (admits_by_address(spec) && hides_clients(crds, policy, proxy)).then(|| clients_hidden(proxy))
        }
    }
}

/// Why no client can reach a load balancer for imports: the tunnel that they take is down, or no address is admitted,
/// and the tenant needs no nodes and so hears of none that is refused.
pub fn lacks_clients(admissions: &Admissions, policy: &Policy, key: &Key, record: &BalancerRecord) -> Option<Verdict> {
    if record.spec.through_relay {
        return admissions.nodes_of(key, &record.provenance.cluster)?.tunnel_down();
    }
    let lacks = record.spec.audience() == Audience::Importer
        && !policy.needs_nodes()
        && policy.applied.policy.egress_cidrs.iter().all(Vec::is_empty)
        && admissions.nodes_of(key, &record.provenance.cluster).is_none_or(|nodes| nodes.count == 0);
    let message = "the hub does not know where this cluster's connections come from, so its imports admit nobody: ask \
                   the operator to set the Tenant's egressCIDRs";
    lacks.then(|| Verdict::no(Reason::NoEgressCIDRs, message))
}

/// Whether a Proxy's front Services hide clients' addresses, or are about to. Those of a paused tenant or of a deleted
/// Proxy stay as they are.
pub fn hides_clients(crds: &CrdCache, policy: &Policy, proxy: &Key) -> bool {
    !policy.paused && crds.proxies.contains(proxy) && !crds.proxy_settings(proxy).preserves_client_address()
}

/// The verdict on imports whose Envoys cannot tell the importer from anyone else.
pub fn clients_hidden(proxy: &Key) -> Verdict {
    let remedy = "use another gateway, or ask the operator to set its preserveClientAddress";
    let cause = format!("the Proxy {proxy} does not see clients' addresses, so it cannot keep others from an import");
    Verdict::no(Reason::ClientAddressHidden, format!("{cause}: {remedy}"))
}
