//! The classes, labels and conditions by which the agent, and the plugin, know Fairlead's objects in a tenant.

/// The `loadBalancerClass` that asks for Fairlead.
pub const SERVICE_CLASS: &str = "fairlead.dev/lb";
/// The controller of an IngressClass that is Fairlead's.
pub const INGRESS_CONTROLLER: &str = "fairlead.dev/ingress";
/// Annotates the IngressClass of Ingresses that name none.
pub const DEFAULT_INGRESS_CLASS: &str = "ingressclass.kubernetes.io/is-default-class";
/// The controller of a GatewayClass that is Fairlead's.
pub const GATEWAY_CONTROLLER: &str = "fairlead.dev/gateway";

/// A Service's condition: its settings are honoured.
pub const SERVICE_ACCEPTED: &str = "fairlead.dev/Accepted";
/// A Service's condition: its load balancer serves.
pub const SERVICE_READY: &str = "fairlead.dev/Ready";

/// Labels a companion, and the slices copied for it, with the name of the original Service.
pub const COMPANION_OF: &str = "fairlead.dev/companion-of";
/// Labels a mirror with its exporter.
pub const MIRROR_OF: &str = "fairlead.dev/mirror-of";
/// Annotates a mirror with where its traffic goes.
pub const MIRROR_PLACE: &str = "mirror.fairlead.dev/place";
/// Labels a companion or a mirror with the namespace of the Service that it stands for.
pub const ORIGIN_NAMESPACE: &str = "fairlead.dev/origin-namespace";
/// The same, with its name.
pub const ORIGIN_NAME: &str = "fairlead.dev/origin-name";
