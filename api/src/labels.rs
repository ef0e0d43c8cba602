//! The labels and annotations by which the hub knows its derived objects again.

use std::collections::BTreeMap;

use fairlead_proto::Origin;
use fairlead_proto::names::label_value;
use kube::api::ObjectMeta;

use crate::names::HUB;

/// The label that marks everything the hub makes, with the value [`HUB`].
pub const MANAGED_BY: &str = "app.kubernetes.io/managed-by";
/// The label that names a pod's program.
pub const NAME: &str = "app.kubernetes.io/name";
/// The label that names an object's tenant.
pub const TENANT: &str = "fairlead.dev/tenant";
/// The label with the namespace of the tenant's object that an object was made from.
pub const ORIGIN_NAMESPACE: &str = "fairlead.dev/origin-namespace";
/// The label with the name of the tenant's object that an object was made from.
pub const ORIGIN_NAME: &str = "fairlead.dev/origin-name";
/// The label that marks a Secret as one that an agent sent.
pub const TLS: &str = "fairlead.dev/tls";
/// On a Secret that an agent sent: its origin, in JSON.
pub const ORIGIN: &str = "fairlead.dev/origin";
/// On what an agent sent: the `kube-system` UID of the cluster that sent it.
pub const CLUSTER: &str = "fairlead.dev/cluster";
/// On what an agent sent: the epoch of the connection that wrote it. An earlier one may not overwrite it.
pub const EPOCH: &str = "fairlead.dev/epoch";
/// On a NodeSet: a hash of the identity of the agent that sent it, which changes with each join.
pub const AGENT: &str = "fairlead.dev/agent";
/// On a LoadBalancer, Route or Export: when the hub first received it, in RFC 3339 with a fraction. The oldest wins.
pub const RECEIVED: &str = "fairlead.dev/received";
/// On a LoadBalancer: the addresses that its origin showed when the spec was written, separated by commas.
pub const SHOWN_ADDRESSES: &str = "fairlead.dev/shown-addresses";
/// On a Tenant: `true`, or its name, lets its deletion go ahead although it has load balancers.
pub const CONFIRM_DELETE: &str = "fairlead.dev/confirm-delete";
/// On a Tenant: the UID of its present cluster, which lets the hub delete what only earlier clusters announced.
/// Or the code in an `UnknownNodes` message, which lets that cluster take the tenant over.
pub const CONFIRM_CLUSTER: &str = "fairlead.dev/confirm-cluster";
/// The class of a front Service with pool addresses, so that no provider claims it.
pub const POOL_CLASS: &str = "fairlead.dev/pool";

/// A label with the name of the Proxy that an object is part of. On a front Service, an annotation with the namespace
/// and name of the Proxy that it leads to.
pub const PROXY: &str = "fairlead.dev/proxy";
/// On a front Service: the AddressPool of its addresses.
pub const POOL: &str = "fairlead.dev/address-pool";
/// On a front Service: its addresses. Its status has them too, but a restore or a provider may clear that.
pub const ADDRESSES: &str = "fairlead.dev/addresses";
/// On a front Service: the provider that served it last, if that is one which needs no NodePorts.
pub const PROVIDER: &str = "fairlead.dev/provider";
/// On a front Service: the UID of the origin that its addresses were chosen for.
pub const ORIGIN_UID: &str = "fairlead.dev/origin-uid";
/// On a front Service: the keys of the annotations that policy put there, which tells them from other controllers'.
pub const POLICY_ANNOTATIONS: &str = "fairlead.dev/policy-annotations";
/// The label of a front Service that the forwarder carries.
pub const FORWARDED: &str = "fairlead.dev/forwarded";
/// The label that makes kube-proxy ignore a Service. Its value names the program that carries it instead.
pub const SERVICE_PROXY: &str = "service.kubernetes.io/service-proxy-name";

/// On a DNSEndpoint or a Certificate: its hostname.
pub const FOR_HOSTNAME: &str = "fairlead.dev/for-hostname";
/// On a DNSEndpoint: the addresses that it no longer has, and that resolvers may still give out.
pub const FORMER_TARGETS: &str = "fairlead.dev/former-targets";
/// The label that marks a Secret as one that cert-manager has filled for a Certificate of the hub's.
pub const ISSUED: &str = "fairlead.dev/issued";

/// On an applied object: a hash of all that was applied.
pub const HASH: &str = "fairlead.dev/hash";
/// On a workload: a hash of its pod template.
pub const TEMPLATE_HASH: &str = "fairlead.dev/template-hash";
/// On a workload: a hash of the inputs that concern its own Proxy alone.
pub const OWN_HASH: &str = "fairlead.dev/own-hash";
/// On a workload: the AddressPools on whose nodes it runs, separated by commas.
pub const POOLS: &str = "fairlead.dev/address-pools";
/// On a workload: its Proxy is taking its turn in a rollout of all Proxies.
pub const ROLLING: &str = "fairlead.dev/rolling";

/// The readiness gate of a shared Envoy pod: every front Service's slices list it.
pub const LISTED: &str = "fairlead.dev/listed";

/// The label by which an EndpointSlice names its Service.
pub const SLICE_SERVICE: &str = "kubernetes.io/service-name";
/// The label by which an EndpointSlice names its writer.
pub const SLICE_MANAGER: &str = "endpointslice.kubernetes.io/managed-by";
/// The hub, as the writer of an EndpointSlice.
pub const HUB_SLICE_MANAGER: &str = "hub.fairlead.dev";

/// Whether a label or annotation is Fairlead's own.
pub fn is_ours(key: &str) -> bool {
    key.starts_with("fairlead.dev/")
}

/// The labels that select a Proxy's pods.
pub fn pod_selector(proxy: &str) -> BTreeMap<String, String> {
    [(NAME, "fairlead-envoy"), (PROXY, proxy)].map(|(k, v)| (k.to_owned(), v.to_owned())).into()
}

/// The value of a label or annotation.
pub fn get<'a>(map: &'a Option<BTreeMap<String, String>>, key: &str) -> Option<&'a str> {
    map.as_ref()?.get(key).map(String::as_str)
}

/// The labels of an object that the hub makes, for `tenant` and from `origin` if it has them.
pub fn of(tenant: Option<&str>, origin: Option<&Origin>) -> BTreeMap<String, String> {
    let labels = [
        (MANAGED_BY, Some(HUB)),
        (TENANT, tenant),
        (ORIGIN_NAMESPACE, origin.map(|origin| origin.namespace.as_str())),
        (ORIGIN_NAME, origin.map(|origin| origin.name.as_str())),
    ];
    labels.into_iter().filter_map(|(key, value)| Some((key.to_owned(), label_value(value?)))).collect()
}

/// The value of an annotation, without the spaces around it.
pub fn annotation<'a>(meta: &'a ObjectMeta, key: &str) -> Option<&'a str> {
    Some(meta.annotations.as_ref()?.get(key)?.trim())
}

/// The message that goes with the reason `UnknownNodes`. `code` is what the operator must confirm.
pub fn unknown_nodes(tenant: &str, code: &str) -> String {
    format!(
        "the agent's cluster has none of the nodes that the hub knows, so it may be a clone, and the hub changes \
         nothing for it. A clone needs a Tenant of its own. If this cluster is to take over the tenant's traffic, run \
         on the management cluster: kubectl annotate --overwrite tenant {tenant} {CONFIRM_CLUSTER}={code}"
    )
}
