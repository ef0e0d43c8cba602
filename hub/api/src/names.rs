//! The labels, annotations and object names that the hub's parts agree on.

use std::collections::BTreeMap;

use fairlead_proto::Origin;
use fairlead_proto::names::{hashed, is_dns_label, label_value};

/// The label that marks everything the hub makes, with the value [`HUB`].
pub const MANAGED_BY: &str = "app.kubernetes.io/managed-by";
/// The hub's name.
pub const HUB: &str = "fairlead-hub";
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
/// Or the code in an [`UNKNOWN_NODES`] message, which lets that cluster take the tenant over.
pub const CONFIRM_CLUSTER: &str = "fairlead.dev/confirm-cluster";
/// The finalizer that holds a Tenant until all that it held is released.
pub const TEARDOWN: &str = "fairlead.dev/teardown";

/// The name of the one HubConfig that counts.
pub const HUB_CONFIG: &str = "default";
/// The Secret in a tenant's namespace whose key `token` is the join token.
pub const JOIN_TOKEN: &str = "join-token";
/// The Secret in a tenant's namespace that says which agent is the tenant's.
pub const AGENT_IDENTITY: &str = "agent-identity";

/// The key, in the Secret of an external Proxy's Envoys, of its spec over the defaults, in JSON.
pub const PROXY_SETTINGS: &str = "settings.json";

/// The condition that says whether policy admits an object.
pub const ACCEPTED: &str = "Accepted";
/// The condition that says whether an object does its job.
pub const READY: &str = "Ready";
/// The condition that says whether a tenant's agent is connected, or an Envoy of an external Proxy.
pub const CONNECTED: &str = "Connected";

/// The reason of a LoadBalancer that gets no new address until every restored tenant has reported.
pub const RESTORING: &str = "Restoring";

/// The reason of a Tenant, and of its agent's objects, while the agent's cluster may be a clone.
pub const UNKNOWN_NODES: &str = "UnknownNodes";

/// The message that goes with [`UNKNOWN_NODES`]. `code` is what the operator must confirm.
pub fn unknown_nodes(tenant: &str, code: &str) -> String {
    format!(
        "the agent's cluster has none of the nodes that the hub knows, so it may be a clone, and the hub changes \
         nothing for it. A clone needs a Tenant of its own. If this cluster is to take over the tenant's traffic, run \
         on the management cluster: kubectl annotate --overwrite tenant {tenant} {CONFIRM_CLUSTER}={code}"
    )
}

/// The name of a Proxy's workload, credentials, disruption budget and bridge Service.
pub fn fleet(proxy: &str) -> String {
    let plain = format!("envoy-{proxy}");
    if is_dns_label(&plain) { plain } else { hashed(&plain, proxy) }
}

/// The labels of an object that the hub makes, for `tenant` and from `origin` if it has them.
pub fn labels(tenant: Option<&str>, origin: Option<&Origin>) -> BTreeMap<String, String> {
    let labels = [
        (MANAGED_BY, Some(HUB)),
        (TENANT, tenant),
        (ORIGIN_NAMESPACE, origin.map(|origin| origin.namespace.as_str())),
        (ORIGIN_NAME, origin.map(|origin| origin.name.as_str())),
    ];
    labels.into_iter().filter_map(|(key, value)| Some((key.to_owned(), label_value(value?)))).collect()
}
