//! The step that each reason is about, and its remedy. The operator is whoever runs the management cluster.

use super::step::Stage;

const WAIT: &str = "Wait a few seconds, and run this again. If it lasts, read the logs of the hub and the agent.";

const CREATE_SECRET: &str = "Create the Secret that is named, with a certificate and its key.";

/// A reason with no stage belongs to whatever step gives it.
const KNOWN: &[(&[&str], Option<Stage>, &str)] = &[
    (
        &["HubUnreachable", "Connecting"],
        None,
        "Check the agent's hub.address, that the hub runs, and that the network lets the agent's pods reach it.",
    ),
    (
        &["JoinFailed", "CredentialsRejected", "TokenExpired"],
        None,
        "The operator issues a new token with `kubectl fairlead tenant token NAME`. Set it as the agent's hub.token.",
    ),
    (
        &["AwaitingAgent"],
        None,
        "Install the agent in the tenant cluster. `kubectl fairlead tenant token NAME` gives its token.",
    ),
    (
        &["Disconnected"],
        None,
        "Run `kubectl fairlead explain` on any load balancer's Service in the tenant cluster. It says why the agent \
         does not connect.",
    ),
    (
        &["TenantOccupied"],
        None,
        "Stop the other agent that has these credentials, as in a cloned cluster, or join this one as a new Tenant.",
    ),
    (&["HubIncompatible"], None, "Upgrade the older of the hub and the agent."),
    (&["IdentityNotStored"], None, "Check the agent's RBAC, and the quota of its namespace."),
    (&["Pending", "Preparing", "Progressing", "Moving", "Deleting", "NamespaceDeleting", "Backlog"], None, WAIT),
    (
        &["UnknownAnnotation", "InvalidAnnotation", "AnnotationsTooLarge"],
        Some(Stage::Settings),
        "Correct or remove the annotation that the message names.",
    ),
    (
        &["InvalidAddress", "InvalidSourceRange", "UnsupportedProtocol", "InvalidService"],
        Some(Stage::Settings),
        "Correct the field that the message names.",
    ),
    (
        &["FailoverUnavailable"],
        Some(Stage::Settings),
        "Name only mirrors with that port in fairlead.dev/failover-to. `kubectl fairlead imports` lists them.",
    ),
    (
        &["OverLimit"],
        Some(Stage::Policy),
        "Delete a load balancer or route that is not needed, or have the operator raise spec.limits of the Tenant.",
    ),
    (
        &["LimitExceeded"],
        Some(Stage::Policy),
        "Delete some of the tenant's objects, or move them to another tenant. This limit is fixed.",
    ),
    (
        &["Suspended"],
        Some(Stage::Policy),
        "The operator resumes the tenant by removing spec.suspended from the Tenant.",
    ),
    (&["Paused"], Some(Stage::Policy), "The operator removes spec.paused from the Tenant or the HubConfig."),
    (
        &["ShareConflict"],
        Some(Stage::Policy),
        "Change the port or the requested address, or use another key in fairlead.dev/share-address.",
    ),
    (
        &["DomainNotAllowed"],
        Some(Stage::Policy),
        "Use a hostname that is allowed, or have the operator add this one to spec.allowedDomains of the Tenant.",
    ),
    (
        &["NotAPeer", "NoPeer", "PeerNotAllowed"],
        Some(Stage::Policy),
        "The operator adds the importer to spec.peers of the exporter's Tenant.",
    ),
    (
        &["GatewayNotAllowed"],
        Some(Stage::Policy),
        "Name another gateway in the ConfigMap service-selector, or have the operator add it to spec.gateways of the \
         Tenant.",
    ),
    (
        &["ClientAddressHidden"],
        Some(Stage::Policy),
        "Have the operator set preserveClientAddress on the Proxy. An import can also use another gateway.",
    ),
    (
        &["PoolExhausted", "Exhausted"],
        Some(Stage::Address),
        "The operator adds a network to spec.cidrs of the AddressPool. Deleting another load balancer frees an address \
         too.",
    ),
    (
        &["PoolNotFound"],
        Some(Stage::Address),
        "The operator creates the AddressPool, or changes spec.addressPool of the Tenant.",
    ),
    (
        &["AddressUnavailable", "AddressNotUsable", "Adopting"],
        Some(Stage::Address),
        "Request a free address of the tenant's pool, or none.",
    ),
    (
        &["FamilyUnavailable", "AddressNotAssigned"],
        Some(Stage::Address),
        "Ask for an IP family that the tenant's pool has free addresses in, or have the operator extend the pool.",
    ),
    (
        &["WaitingForProvider"],
        Some(Stage::Address),
        "The operator reads the front Service's Events for its provider's cause, or sets spec.addressPool on the \
         Tenant.",
    ),
    (&["Allocating"], Some(Stage::Address), WAIT),
    (
        &["Restoring"],
        Some(Stage::Address),
        "Wait until every restored tenant's agent has connected, or five minutes have passed.",
    ),
    (
        &["NodePortsExhausted"],
        Some(Stage::FrontService),
        "The operator widens the management cluster's --service-node-port-range, or frees NodePorts there.",
    ),
    (
        &["WriteFailed", "NotStored"],
        Some(Stage::FrontService),
        "The operator lifts the ResourceQuota or admission rule that the message names. The hub keeps trying.",
    ),
    (
        &["Recreating"],
        Some(Stage::FrontService),
        "Wait. If it lasts, the operator looks for a finalizer on the front Service.",
    ),
    (
        &["NotListed"],
        None,
        "The operator reads the hub's log, and checks that kube-controller-manager runs: one of them writes these \
         EndpointSlices.",
    ),
    (&["ProxyStarting"], Some(Stage::Proxy), "Wait for its pods. If it lasts, the operator explains that Proxy."),
    (&["ProxyNotFound"], Some(Stage::Proxy), "The operator creates the Proxy, or changes spec.proxy of the Tenant."),
    (
        &["ProxyNotReady", "EnvoysMissing"],
        Some(Stage::Proxy),
        "The operator runs `kubectl fairlead explain proxy/NAME -n NAMESPACE`, which says why its Envoys are not \
         ready.",
    ),
    (
        &["EnvoysDisconnected", "NoEnvoys"],
        None,
        "The operator reads the Envoys' logs, and checks that they run and that the network lets them reach the hub.",
    ),
    (
        &["PortsExhausted"],
        Some(Stage::ListenerPort),
        "The operator widens spec.listenerPorts of the Proxy, or moves the tenant to another.",
    ),
    (
        &["PortUnavailable"],
        Some(Stage::ListenerPort),
        "Use another port, or have the operator add an address to the external Proxy.",
    ),
    (
        &["Rejected", "ListenerRejected"],
        Some(Stage::ListenerPort),
        "Take back the last change, and report the message as a bug. `kubectl fairlead proxy config` shows what Envoy \
         holds.",
    ),
    (&["BackendNotFound"], Some(Stage::Backend), "Create the Service with that port, or correct the reference to it."),
    (&["InvalidCertificate"], Some(Stage::Certificate), CREATE_SECRET),
    (&["InvalidCertificateRef"], None, CREATE_SECRET),
    (
        &["CertificateExpired"],
        Some(Stage::Certificate),
        "Put a new certificate in the Secret. If cert-manager issues it, describe its Certificate to see why it has not.",
    ),
    (
        &["CertificateNotYetValid"],
        Some(Stage::Certificate),
        "Wait until then, or correct the issuer's clock and issue the certificate again.",
    ),
    (
        &["CertificateMismatch"],
        Some(Stage::Certificate),
        "Issue the certificate again with every host that it serves, or give those hosts another Secret.",
    ),
    (
        &["TooManyCertificates"],
        Some(Stage::Certificate),
        "Use wildcard certificates, or move some Ingresses to an IngressClass with a load balancer of its own.",
    ),
    (
        &["LimitReached"],
        None,
        "Set or raise fairlead.dev/connection-limit for a port, or fairlead.dev/max-concurrent-requests for a backend. \
         Or the operator gives the Proxy more pods, or raises spec.limits.connections of the Tenant.",
    ),
    (
        &["ProxyFull"],
        Some(Stage::ListenerPort),
        "Delete a load balancer, or have the operator give the Envoys more open files and memory, or use another Proxy.",
    ),
    (
        &["OverShare"],
        Some(Stage::ListenerPort),
        "Delete a load balancer, or have the operator set spec.limits of the Tenant to what it needs.",
    ),
    (
        &["BackendsOverCapacity", "BackendsOverShare", "HealthChecksOff"],
        None,
        "Use fewer backends, or have the operator give the Envoys more open files and memory, lower the Proxy's \
         workers, or give this tenant a Proxy of its own.",
    ),
    (
        &["ExpressionsTooCostly"],
        Some(Stage::Route),
        "Use fewer or simpler regular expressions for that hostname, or match by prefix.",
    ),
    (&["RulesRejected"], Some(Stage::Route), "Edit the route to have it tried again, and report the message as a bug."),
    (
        &["AddressNotRequestable"],
        Some(Stage::Address),
        "Request no address, or have the operator add this one to spec.requestableCIDRs of the Tenant.",
    ),
    (&["AddressesOutside"], None, "Keep routing those addresses, or put their network back in the pool's spec.cidrs."),
    (&["LoadBalancerHeld"], Some(Stage::Address), "Correct the annotation of the IngressClass that the message names."),
    (&["AddressContested"], None, "Stop the other controller that writes this Service's status."),
    (&["NotAMirror"], None, "Name the mirror itself, or remove the label fairlead.dev/mirror-of."),
    (&["NoDefaultGateway"], None, "Give a Gateway the default scope All, or name one in parentRefs."),
    (&["UnknownClass", "UnknownParent"], None, "Use the name that the message suggests, or create what is named."),
    (&["ParentNotServing"], None, "Explain the Gateway, or ask its owner to."),
    (&["NoDestination"], None, "Give each rule a redirect or a backend, and source ranges that admit somebody."),
    (&["InvalidPath", "InvalidHost", "InvalidIngress"], None, "Correct the rule that the message names."),
    (&["Conflict"], None, "Remove the path, the default backend or the certificate from one of the two."),
    (&["CanaryUnsupported"], None, "Split the traffic with the weights of an HTTPRoute."),
    (
        &["IgnoredAnnotations", "IgnoredSettings", "IgnoredOptions"],
        None,
        "Remove what is ignored, if it is not needed.",
    ),
    (&["MisspeltGuard"], None, "Correct the annotation as the message says. Until then every client is refused."),
    (&["UnenforceableGuard"], None, "Move the annotation to the object that the message names."),
    (
        &["InternalUnavailable"],
        Some(Stage::Address),
        "Remove the cloud's annotation for an internal address, or have the operator pass it on to the provider.",
    ),
    (
        &["NodeWithoutEnvoy"],
        Some(Stage::Proxy),
        "The operator makes the Proxy run on every node that the AddressPool's nodeSelector picks.",
    ),
    (
        &["PortNotAllowed"],
        Some(Stage::Policy),
        "The operator sets spec.nodePorts of the Tenant to the tenant cluster's --service-node-port-range.",
    ),
    (
        &["HealthPortNotAllowed"],
        Some(Stage::Nodes),
        "The operator adds the port to spec.healthPorts of the Tenant, or the tenant changes the agent's nodes.healthPort.",
    ),
    (&["NodeHealthPortClosed"], None, "Nothing is needed. To have nodes checked there, serve /healthz on that port."),
    (&["Unreadable"], None, "Undo the last edit of the object, or upgrade the program that cannot read it."),
    (
        &["RemovedFromHub"],
        None,
        "The operator runs `kubectl fairlead tenant token NAME --install-command`. Run its output in the tenant cluster.",
    ),
    (
        &["UnknownNodes"],
        Some(Stage::Policy),
        "If this cluster is no clone, the operator runs the `kubectl annotate` command in the message.",
    ),
    (&["NoMatchingListenerHostname"], None, "Give the route a hostname that one of the Gateway's listeners covers."),
    (&["NoMatchingParent"], None, "Correct the parentRef's sectionName or port."),
    (&["NotAllowedByListeners"], None, "Let the listener's allowedRoutes admit this namespace and kind of route."),
    (&["AccessControlUnsupported"], None, "Enforce the restriction in the backend, and then remove the annotation."),
    (&["RefNotPermitted"], None, "Create a ReferenceGrant in the namespace that is referred to."),
    (
        &["ExportNotOffered"],
        Some(Stage::Export),
        "The exporter's admin exports the Service to this tenant, and the operator lists it in spec.peers of the \
         exporter's Tenant, which must not be suspended.",
    ),
    (
        &["NodesRefused", "NoBackendCIDRs"],
        Some(Stage::Nodes),
        "The operator makes spec.backendCIDRs and limits.nodes of the Tenant cover its nodes. The NodeSet's status has \
         the cause for each.",
    ),
    (
        &["NoNodes", "NoUsableNodes", "NoMatchingNodes"],
        Some(Stage::Nodes),
        "Check fairlead.dev/node-selector, and that some node has an address in an IP family of both the Service and \
         the management cluster.",
    ),
    (
        &["AllNodesExcluded"],
        Some(Stage::Nodes),
        "Remove the label node.kubernetes.io/exclude-from-external-load-balancers from some nodes, or set the agent's \
         nodes.includeExcluded.",
    ),
    (
        &["NodesShunned"],
        None,
        "An ejected node is used again within 30 s. If this lasts, check that Envoy reaches the nodes' health check \
         port, and any fairlead.dev/health-check.",
    ),
    (&["NoBackend", "WaitingForNodePort"], Some(Stage::NodePort), WAIT),
    (
        &["CompanionFailed"],
        Some(Stage::Companion),
        "Let the agent create a NodePort Service in this namespace: look for a ResourceQuota on services.nodeports.",
    ),
    (
        &["NodePortBlocked"],
        None,
        "Open this port on the tenant's nodes to the management cluster's nodes, in every firewall and security group \
         between them. If it is open, look for a NetworkPolicy on the pods, a missing route or a dead node.",
    ),
    (
        &["NodePortRefused"],
        None,
        "Check that the Service has a ready pod that listens on its targetPort, that kube-proxy runs, and that no \
         firewall rejects the port.",
    ),
    (
        &["EnvoyCannotConnect"],
        None,
        "Open this port on the tenant's nodes to the management nodes that run Envoy, and look for a NetworkPolicy on \
         Envoy's namespace.",
    ),
    (
        &["NoReadyPods"],
        Some(Stage::Pods),
        "Start pods that match the Service's selector, or mend the readiness of those that do: `kubectl describe` \
         them.",
    ),
];

fn find(reason: &str) -> Option<&'static (&'static [&'static str], Option<Stage>, &'static str)> {
    KNOWN.iter().find(|(reasons, ..)| reasons.contains(&reason))
}

pub fn stage(reason: &str) -> Option<Stage> {
    find(reason)?.1
}

pub fn remedy(reason: &str) -> &'static str {
    find(reason)
        .map_or("Correct what the message names. `kubectl describe` shows the object's Events.", |known| known.2)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_reason_has_two_remedies() {
        let mut reasons: Vec<_> = KNOWN.iter().flat_map(|(reasons, ..)| *reasons).collect();
        reasons.sort();
        assert_eq!(reasons.windows(2).find(|pair| pair[0] == pair[1]), None);
    }
}
