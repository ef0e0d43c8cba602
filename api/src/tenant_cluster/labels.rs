//! The classes, labels and annotations that the agent reads or writes. docs/annotations.md describes each.

use std::collections::BTreeMap;

use crate::labels::MANAGED_BY;
pub use crate::labels::{ORIGIN_NAME, ORIGIN_NAMESPACE, SLICE_MANAGER, SLICE_SERVICE};
use crate::names::{HUB, RELAY};

/// The prefix of Fairlead's keys, and the API group of its kinds.
pub const DOMAIN: &str = "fairlead.dev";
/// The `loadBalancerClass` that asks for Fairlead.
pub const SERVICE_CLASS: &str = "fairlead.dev/lb";
/// The controller of an IngressClass that is Fairlead's.
pub const INGRESS_CONTROLLER: &str = "fairlead.dev/ingress";
/// The controller of a GatewayClass that is Fairlead's.
pub const GATEWAY_CONTROLLER: &str = "fairlead.dev/gateway";
/// Annotates the IngressClass of Ingresses that name none.
pub const DEFAULT_INGRESS_CLASS: &str = "ingressclass.kubernetes.io/is-default-class";
/// Annotates an Ingress with its class, as was usual before `ingressClassName`.
pub const OLD_INGRESS_CLASS: &str = "kubernetes.io/ingress.class";
/// Annotates an IngressClass that has a load balancer of its own.
pub const OWN_LOAD_BALANCER: &str = "fairlead.dev/own-load-balancer";
/// Annotates an object with the networks whose clients may use it.
pub const SOURCE_RANGES: &str = "fairlead.dev/source-ranges";
/// Kubernetes' older spelling of a Service's `loadBalancerSourceRanges`.
pub const LOAD_BALANCER_SOURCE_RANGES: &str = "service.beta.kubernetes.io/load-balancer-source-ranges";
/// Annotates a Service with the nodes that may get its traffic.
pub const NODE_SELECTOR: &str = "fairlead.dev/node-selector";
/// Annotates a Service that Fairlead is to take over, or to leave alone.
pub const ADOPT: &str = "fairlead.dev/adopt";

/// The settings under [`DOMAIN`] that a Service takes as the backend of a route.
pub const ON_BACKENDS: [&str; 9] = [
    "algorithm",
    "failover-to",
    "hash-header",
    "max-concurrent-requests",
    "node-local",
    "retry-budget",
    "session-lifetime",
    "session-persistence",
    "source-ranges",
];
/// The settings under [`DOMAIN`] that an IngressClass takes.
pub const ON_INGRESS_CLASSES: [&str; 10] = [
    "access-log",
    "address",
    "address-pool",
    "connection-limit",
    "default-certificate",
    "idle-timeout",
    "ip-families",
    "share-address",
    "source-ranges",
    "trusted-proxies",
];
/// The settings under [`DOMAIN`] that a Gateway takes.
pub const ON_GATEWAYS: [&str; 11] = [
    "access-log",
    "address-pool",
    "connection-limit",
    "default-scope",
    "dns-records",
    "hostname",
    "idle-timeout",
    "ip-families",
    "share-address",
    "source-ranges",
    "trusted-proxies",
];
/// The settings under [`DOMAIN`] that a route takes.
pub const ON_ROUTES: [&str; 4] = ["dns-records", "source-ranges", "upgrade-protocols", "use-default-gateways"];

/// Labels the Service beside a Gateway with a hash of what was written, which shows when a key has to be removed.
pub const INFRASTRUCTURE: &str = "fairlead.dev/infrastructure";
/// Labels a companion, and the slices copied for it, with the name of the original Service.
pub const COMPANION_OF: &str = "fairlead.dev/companion-of";
/// The agent, as the writer of a companion's EndpointSlices.
pub const COMPANION_SLICE_MANAGER: &str = "agent.fairlead.dev";
/// Labels a mirror with its exporter.
pub const MIRROR_OF: &str = "fairlead.dev/mirror-of";
/// The prefix of the annotations that the agent keeps on a mirror, and the writer of a mirror's EndpointSlices.
pub const MIRROR_DOMAIN: &str = "mirror.fairlead.dev";
/// Annotates a mirror with its [`MirrorPlace`](super::MirrorPlace), in JSON.
pub const MIRROR_PLACE: &str = "mirror.fairlead.dev/place";
/// Annotates a mirror with its [`MirrorPlace`](super::MirrorPlace) behind the tunnel.
pub const MIRROR_TUNNEL_PLACE: &str = "mirror.fairlead.dev/tunnel-place";
/// Labels the EndpointSlices by which a mirror takes the tunnel.
pub const MIRROR_TO_CONNECTORS: &str = "mirror.fairlead.dev/to-connectors";
/// Begins the name in the origin of a load balancer for imports through the tunnel.
pub const TUNNEL_IMPORTS_PREFIX: &str = "tunnel-";
/// Annotates a mirror with the import Proxy that carries its traffic.
pub const MIRROR_IMPORT_PROXY: &str = "mirror.fairlead.dev/gateway";
/// Annotates a mirror with the keys of its exporter's labels, so that labels which others add can stay.
pub const MIRROR_COPIED_LABELS: &str = "mirror.fairlead.dev/copied-labels";

/// Whether an object with these labels belongs to a hub that runs in the same cluster.
pub fn is_of_hub(labels: &BTreeMap<String, String>) -> bool {
    let mut names = [MANAGED_BY, "app.kubernetes.io/name"].into_iter().filter_map(|key| labels.get(key));
    names.any(|name| name == HUB || name == RELAY)
}
