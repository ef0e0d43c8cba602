//! The names of objects, conditions and finalizers that the hub's parts agree on.

use fairlead_proto::names::{hashed, is_dns_label};

/// The hub's name.
pub const HUB: &str = "fairlead-hub";

/// The name of the relay's Deployment, Service and Secret, in the hub's namespace.
pub const RELAY: &str = "fairlead-relay";

const WORKLOAD_PREFIX: &str = "envoy-";

/// The name of the forwarder's DaemonSet.
pub const FORWARDER: &str = "fairlead-forwarder";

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
/// The key, in the same Secret, of the [`RelayPorts`](crate::RelayPorts) in JSON.
pub const RELAY_PORTS: &str = "relay-ports.json";

/// The condition that says whether policy admits an object.
pub const ACCEPTED: &str = "Accepted";
/// The condition that says whether an object does its job.
pub const READY: &str = "Ready";
/// The condition that says whether a tenant's agent is connected, or an Envoy of an external Proxy.
pub const CONNECTED: &str = "Connected";
/// The condition that says whether a tenant can use its domain and its issuer.
pub const NAMES: &str = "Names";

/// Whether a Secret in the hub's namespace may hold the credentials of the relay or of a Proxy's Envoys.
pub fn is_credentials(secret: &str) -> bool {
    secret == RELAY || secret.starts_with(WORKLOAD_PREFIX)
}

/// The name of a Proxy's workload, credentials, disruption budget and bridge Service.
pub fn workload(proxy: &str) -> String {
    let plain = format!("{WORKLOAD_PREFIX}{proxy}");
    if is_dns_label(&plain) { plain } else { hashed(&plain, proxy) }
}
