//! Every reason that Fairlead gives. The operator is whoever runs the management cluster.

use super::{Owner, Stage};

// A row is `STAGE: REASON by OWNER, ... => REMEDY;`. A reason with the stage `Any` belongs to whichever step gives it.
reasons! {
    Any: HubUnreachable by Agent, Connecting by Agent
        => "Check the agent's hub.address, that the hub runs, and that the network lets the agent's pods reach it.";
    Any: JoinFailed by Agent, CredentialsRejected by Agent, TokenExpired by Hub
        => "The operator issues a new token with `kubectl fairlead tenant token NAME`. Set it as the agent's \
            hub.token.";
    Any: AwaitingAgent by Hub
        => "Install the agent in the tenant cluster. `kubectl fairlead tenant token NAME` gives its token.";
    Any: Disconnected by Hub
        => "Run `kubectl fairlead explain` on any load balancer's Service in the tenant cluster. It says why the \
            agent does not connect.";
    Any: TenantOccupied by Agent
        => "Stop the other agent that has these credentials, as in a cloned cluster, or join this one as a new \
            Tenant.";
    Any: HubIncompatible by Agent => "Upgrade the older of the hub and the agent.";
    Any: IdentityNotStored by Agent => "Check the agent's RBAC, and the quota of its namespace.";
    Any: Pending by Both, Preparing by Hub, Progressing by Hub, Moving by Hub, Deleting by Hub, NamespaceDeleting by Hub,
        Backlog by Hub, WaitingForHub by Agent
        => "Wait a few seconds, and run this again. If it lasts, read the logs of the hub and the agent.";
    Settings: UnknownAnnotation by Agent, InvalidAnnotation by Agent, AnnotationsTooLarge by Agent
        => "Correct or remove the annotation that the message names.";
    Settings: InvalidAddress by Both, InvalidSourceRange by Agent, UnsupportedProtocol by Agent, InvalidService by Agent
        => "Correct the field that the message names.";
    Settings: FailoverUnavailable by Agent
        => "Name only Services of the same namespace that have that port in fairlead.dev/failover-to.";
    Policy: OverLimit by Hub
        => "Delete a load balancer or route that is not needed, or have the operator raise spec.limits of the \
            Tenant.";
    Policy: LimitExceeded by Hub
        => "Delete some of the tenant's objects, or move them to another tenant. This limit is fixed.";
    Policy: Suspended by Hub => "The operator resumes the tenant by removing spec.suspended from the Tenant.";
    Policy: Paused by Hub => "The operator removes spec.paused from the Tenant or the HubConfig.";
    Policy: ShareConflict by Hub
        => "Change the port or the requested address, or use another key in fairlead.dev/share-address.";
    Policy: DomainNotAllowed by Hub
        => "Use a hostname that is allowed, or have the operator add this one to spec.allowedDomains of the \
            Tenant.";
    Policy: NotAPeer by Hub, NoPeer by Hub, PeerNotAllowed by Agent
        => "The operator adds the importer to spec.peers of the exporter's Tenant.";
    Policy: GatewayNotAllowed by Both
        => "Name another import Proxy in the ConfigMap service-selector, or have the operator add it to \
            spec.gateways of the Tenant.";
    Policy: NoEgressCIDRs by Hub
        => "The operator sets spec.egressCIDRs of the Tenant to the networks that its cluster's connections come from.";
    Policy: ClientAddressHidden by Hub
        => "Have the operator set the Proxy's preserveClientAddress or clientAddress, as the message says. If the \
            provider checks a whole load balancer's source ranges, providerEnforcesSourceRanges is enough for those.";
    Address: PoolExhausted by Hub, Exhausted by Hub
        => "The operator adds a network to spec.cidrs of the AddressPool. Deleting another load balancer frees an \
            address too.";
    Address: PoolNotFound by Hub => "The operator creates the AddressPool, or changes spec.addressPool of the Tenant.";
    Address: PoolNotAllowed by Hub
        => "Name another pool in fairlead.dev/address-pool, or have the operator add this one to spec.addressPools of \
            the Tenant.";
    Address: AddressUnavailable by Hub, AddressNotUsable by Agent, Adopting by Agent
        => "Request a free address of the tenant's pool, or none.";
    Address: FamilyUnavailable by Hub, AddressNotAssigned by Agent
        => "Ask for an IP family that the tenant's pool has free addresses in, or have the operator extend the \
            pool.";
    Any: NamesUnavailable by Both
        => "The operator sets spec.domain and spec.issuer on the Tenant, and runs external-dns and cert-manager in the \
            management cluster.";
    Any: HostnameTaken by Hub
        => "Use another hostname, or remove it from the object that has it. If that is another tenant's, the operator \
            can change that Tenant's domain or allowedDomains.";
    Any: HostnameTooLong by Hub => "Use a hostname of up to 230 characters, whose first label has up to 57.";
    Any: TooManyNames by Hub
        => "Use fewer hostnames or a wildcard, or have the operator raise the limit that the message names.";
    DnsRecord: RecordPending by Hub
        => "Wait a minute or two. If it lasts, the operator checks that external-dns runs with --source=crd.";
    Certificate: IssuancePending by Hub
        => "Wait a few minutes. If it lasts, the operator finds the cause with `kubectl describe \
            certificaterequests,challenges` in the Certificate's namespace.";
    Certificate: IssuanceFailed by Hub
        => "The operator describes the Certificate that the message names, and checks the Tenant's issuer.";
    Any: Published by Hub, Issued by Hub => "";
    Address: ProviderError by Hub
        => "Change the setting that the provider's message names. If it names none of yours, the operator reads the \
            front Service's Events.";
    Address: WaitingForProvider by Hub
        => "The operator reads the front Service's Events for its provider's cause, or sets spec.addressPool on the \
            Tenant.";
    Address: Allocating by Hub
        => "Wait a few seconds, and run this again. If it lasts, read the logs of the hub and the agent.";
    Address: Restoring by Hub
        => "Wait until every restored tenant's agent has connected, or five minutes have passed.";
    FrontService: NodePortsExhausted by Hub
        => "The operator widens the management cluster's --service-node-port-range, or frees NodePorts there.";
    FrontService: WriteFailed by Both, NotStored by Hub
        => "The operator lifts the ResourceQuota or admission rule that the message names. The hub keeps trying.";
    FrontService: Recreating by Hub => "Wait. If it lasts, the operator looks for a finalizer on the front Service.";
    Any: NotListed by Plugin
        => "The operator reads the hub's log, and checks that kube-controller-manager runs: one of them writes \
            these EndpointSlices.";
    Proxy: ProxyStarting by Hub => "Wait for its pods. If it lasts, the operator explains that Proxy.";
    Proxy: ProxyNotFound by Hub => "The operator creates the Proxy, or changes spec.proxy of the Tenant.";
    Proxy: ProxyNotReady by Hub, EnvoysMissing by Plugin
        => "The operator runs `kubectl fairlead explain proxy/NAME -n NAMESPACE`, which says why its Envoys are not \
            ready.";
    Any: EnvoysDisconnected by Plugin, NoEnvoys by Hub
        => "The operator reads the Envoys' logs, and checks that they run and that the network lets them reach the \
            hub.";
    ListenerPort: PortsExhausted by Hub
        => "The operator widens spec.listenerPorts of the Proxy, or moves the tenant to another.";
    ListenerPort: PortUnavailable by Hub
        => "Use another port, or have the operator add an address to the external Proxy.";
    ListenerPort: Rejected by Hub, ListenerRejected by Hub
        => "Take back the last change, and report the message as a bug. `kubectl fairlead proxy config` shows what \
            Envoy holds.";
    Backend: BackendNotFound by Agent => "Create the Service with that port, or correct the reference to it.";
    Certificate: InvalidCertificate by Agent => "Create the Secret that is named, with a certificate and its key.";
    Any: InvalidCertificateRef by Agent
        => "Correct what the message names. A Secret needs a certificate and its key.";
    Any: InvalidClientCertificateRef by Agent => "Create the Secret that is named, with a certificate and its key.";
    Any: InvalidPasswordFile by Agent
        => "Write the passwords with `htpasswd -B`, and put that file in the key auth of the Secret that is named.";
    Certificate: CertificateExpired by Agent
        => "Put a new certificate in the Secret. If cert-manager issues it, describe its Certificate to see why it \
            has not.";
    Certificate: CertificateNotYetValid by Agent
        => "Wait until then, or correct the issuer's clock and issue the certificate again.";
    Certificate: CertificateMismatch by Agent
        => "Issue the certificate again with every host that it serves, or give those hosts another Secret.";
    Certificate: TooManyCertificates by Agent
        => "Use wildcard certificates, or move some Ingresses to an IngressClass with a load balancer of its own.";
    Any: LimitReached by Plugin
        => "Set or raise fairlead.dev/connection-limit for a port, or fairlead.dev/max-concurrent-requests for a \
            backend. Or the operator gives the Proxy more pods, or raises spec.limits.connections of the Tenant.";
    ListenerPort: ProxyFull by Hub
        => "Delete a load balancer, or have the operator give the Envoys more open files and memory, or use another \
            Proxy.";
    ListenerPort: OverShare by Hub
        => "Delete a load balancer, or have the operator set spec.limits of the Tenant to what it needs.";
    Any: BackendsOverCapacity by Hub, BackendsOverShare by Hub, HealthChecksOff by Hub
        => "Use fewer backends, or have the operator give the Envoys more open files and memory, lower the Proxy's \
            workers, or give this tenant a Proxy of its own.";
    Route: ExpressionsTooCostly by Hub
        => "Use fewer or simpler regular expressions for that hostname, or match by prefix.";
    Route: RulesRejected by Hub => "Edit the route to have it tried again, and report the message as a bug.";
    Address: AddressNotRequestable by Hub
        => "Request no address, or have the operator add this one to spec.requestableCIDRs of the Tenant.";
    Any: AddressesOutside by Hub => "Keep routing those addresses, or put their network back in the pool's spec.cidrs.";
    Address: LoadBalancerHeld by Agent => "Correct the annotation of the IngressClass that the message names.";
    Any: AddressContested by Agent => "Stop the other controller that writes this Service's status.";
    Any: NotAMirror by Agent => "Name the mirror itself, or remove the label fairlead.dev/mirror-of.";
    Any: NoDefaultGateway by Agent => "Give a Gateway the default scope All, or name one in parentRefs.";
    Any: UnknownClass by Agent, UnknownParent by Agent
        => "Use the name that the message suggests, or create what is named.";
    Any: ParentNotServing by Agent, ParentNotAccepted by Agent => "Explain the Gateway, or ask its owner to.";
    Any: NoDestination by Agent => "Give each rule a redirect or a backend, and source ranges that admit somebody.";
    Any: InvalidPath by Agent, InvalidHost by Agent, InvalidIngress by Agent
        => "Correct the rule that the message names.";
    Any: Conflict by Agent => "Remove the path, the default backend or the certificate from one of the two.";
    Any: CanaryWithoutMain by Agent => "Give the canary the host, path and pathType of its main Ingress.";
    Any: IgnoredAnnotations by Agent, IgnoredSettings by Agent, IgnoredOptions by Agent
        => "Remove what is ignored, if it is not needed.";
    Any: MisspeltGuard by Agent => "Correct the annotation as the message says. Until then every client is refused.";
    Any: UnenforceableGuard by Agent => "Move the annotation to the object that the message names.";
    Address: InternalUnavailable by Hub
        => "Remove the cloud's annotation for an internal address, or have the operator pass it on to the \
            provider.";
    Proxy: NodeWithoutEnvoy by Hub
        => "The operator makes the Proxy run on every node that the AddressPool's nodeSelector picks.";
    Proxy: NodeWithoutForwarder by Hub
        => "The operator makes the DaemonSet fairlead-forwarder run on every node that has an Envoy of the Proxy.";
    Policy: PortNotAllowed by Hub
        => "The operator sets spec.nodePorts of the Tenant to the tenant cluster's --service-node-port-range.";
    Nodes: HealthPortNotAllowed by Hub
        => "The operator adds the port to spec.healthPorts of the Tenant, or the tenant changes the agent's \
            nodes.healthPort.";
    Any: NodeHealthPortClosed by Agent => "Nothing is needed. To have nodes checked there, serve /healthz on that port.";
    Any: Unreadable by Both => "Undo the last edit of the object, or upgrade the program that cannot read it.";
    Any: RemovedFromHub by Both
        => "The operator runs `kubectl fairlead tenant token NAME --install-command`. Run its output in the tenant \
            cluster.";
    Policy: UnknownNodes by Hub
        => "If this cluster is no clone, the operator runs the `kubectl annotate` command in the message.";
    Any: NoMatchingListenerHostname by Agent => "Give the route a hostname that one of the Gateway's listeners covers.";
    Any: NoMatchingParent by Agent => "Correct the parentRef's sectionName or port.";
    Any: NotAllowedByListeners by Agent => "Let the listener's allowedRoutes admit this namespace and kind of route.";
    Any: AccessControlUnsupported by Agent => "Enforce the restriction in the backend, and then remove the annotation.";
    Any: RefNotPermitted by Agent => "Create a ReferenceGrant in the namespace that is referred to.";
    Export: ExportNotOffered by Hub
        => "The exporter's admin exports the Service to this tenant, and the operator lists it in spec.peers of the \
            exporter's Tenant, which must not be suspended.";
    Nodes: NodesRefused by Both, NoBackendCIDRs by Hub
        => "The operator makes spec.backendCIDRs and limits.nodes of the Tenant cover its nodes. The NodeSet's \
            status has the cause for each.";
    Nodes: NoNodes by Hub, NoUsableNodes by Agent, NoMatchingNodes by Agent
        => "Check fairlead.dev/node-selector, and that some node has an address in an IP family of both the Service \
            and the management cluster.";
    Nodes: AllNodesExcluded by Agent
        => "Remove the label node.kubernetes.io/exclude-from-external-load-balancers from some nodes, or set the \
            agent's nodes.includeExcluded.";
    Any: NodesShunned by Plugin
        => "An ejected node is used again within 30 s. If this lasts, check that Envoy reaches the nodes' health \
            check port, and any fairlead.dev/health-check.";
    NodePort: NoBackend by Hub, WaitingForNodePort by Agent
        => "Wait a few seconds, and run this again. If it lasts, read the logs of the hub and the agent.";
    Relay: RelayUnreachable by Plugin
        => "The operator checks that the pods of the Deployment fairlead-relay are ready, and that no NetworkPolicy \
            keeps the hub and the Envoys from them.";
    Relay: EnvoyCannotRelay by Plugin
        => "The operator checks that the Envoys run this release's bootstrap, and that they reach the Service \
            fairlead-relay.";
    Relay: TunnelFull by Plugin => "Close connections that are not needed, or move some Services to another tenant.";
    Connector: NotPublished by Plugin
        => "Read the agent's log, and check that it may write PublishedServices in its namespace.";
    Connector: TargetForbidden by Plugin
        => "Give the Service endpoints that are not loopback, link-local or the API server's. For an ExternalName, \
            add the name to connector.externalNames in the agent's chart.";
    Connector: NameNotResolved by Plugin => "Correct the Service's externalName, or add that name to the cluster's DNS.";
    Pods: PodRefused by Plugin
        => "Check that the pods listen on the Service's targetPort, at their own address and not only on loopback.";
    Pods: PodUnreachable by Plugin
        => "Let the connector's pods through the NetworkPolicies of the backend's namespace, and check that the \
            pods' nodes are up.";
    Pods: PodsShunned by Plugin
        => "An ejected pod is used again within 30 s. If this lasts, check the pods' logs and any \
            fairlead.dev/health-check.";
    Connector: TunnelDown by Both
        => "Check that the connectors and the relays run, and that the connectors can reach the relay's port at the \
            hub's address. The message has the connector's own error.";
    Any: PublicationFailed by Agent
        => "Let the agent write PublishedServices in its namespace: check their CRD, its RBAC and any ResourceQuota.";
    Any: TransportPending by Agent => "Provide what the message says the change waits for. Traffic flows meanwhile.";
    Any: NodePortsOpen by Agent
        => "Set allocateLoadBalancerNodePorts: false on the Service, and remove the nodePort of each of its ports.";
    Any: ExternalNameNotAllowed by Agent
        => "Ask the cluster's admin to add the name to connector.externalNames in the agent's chart.";
    Companion: CompanionFailed by Agent
        => "Let the agent create a NodePort Service in this namespace: look for a ResourceQuota on \
            services.nodeports.";
    Any: NodePortBlocked by Plugin
        => "Open this port on the tenant's nodes to the management cluster's nodes, in every firewall and security \
            group between them. If it is open, look for a NetworkPolicy on the pods, a missing route or a dead \
            node.";
    Any: NodePortRefused by Plugin
        => "Check that the Service has a ready pod that listens on its targetPort, that kube-proxy runs, and that \
            no firewall rejects the port.";
    Any: EnvoyCannotConnect by Plugin
        => "Open this port on the tenant's nodes to the management nodes that run Envoy, and look for a \
            NetworkPolicy on Envoy's namespace.";
    Pods: NoReadyPods by Both
        => "Start pods that match the Service's selector, or mend the readiness of those that do: `kubectl \
            describe` them.";
    Any: Accepted by Both, Applied by Hub, Available by Hub, Connected by Hub, Idle by Hub, Serving by Hub,
        Adopted by Agent, AddressAssigned by Agent, Released by Agent, Programmed by Agent, ResolvedRefs by Agent,
        NoConflicts by Agent, DefaultGateway by Agent, Offered by Agent, SelectorsApplied by Agent, TCPOnly by Agent,
        SupportedVersion by Agent
        => "";
    Any: Invalid by Both, UnsupportedValue by Agent, InvalidSelector by Agent, InvalidRule by Agent
        => "Correct what the message names.";
    Any: UnsupportedVersion by Agent => "Install Gateway API CRDs of a version that the message names, or upgrade the agent.";
    Any: Unsupported by Hub => "Upgrade the hub.";
    Any: Superseded by Hub
        => "Wait a few seconds, and run this again. If it lasts, read the logs of the hub and the agent.";
    Any: AddressConflict by Hub => "The operator lists another address in spec.external.addresses of the Proxy.";
    Any: AwaitingRollout by Hub => "Wait. If it lasts, the operator explains the Proxy that the message names.";
    Any: DeletionUnconfirmed by Hub, EarlierCluster by Hub
        => "The operator runs the `kubectl annotate` command in the message.";
    Any: ExternalProxy by Hub => "Do not export to hub, or have the operator give the Tenant a Proxy with pods.";
    Any: ForwarderUnused by Hub
        => "The operator removes the cause that the message gives, or sets spec.poolForwarding of the Proxy to \
            KubeProxy.";
    Any: InvalidCIDR by Hub => "The operator corrects spec.cidrs of the AddressPool.";
    Any: Kept by Hub
        => "The operator gives the Tenant the backendCIDRs, nodePorts or healthPorts that the message names.";
    Any: MayDropTraffic by Hub
        => "The operator sets spec.workload of the Proxy to DaemonSet, or preserveClientAddress to false.";
    Any: MoveBlocked by Hub => "Remove the cause that the message gives. The load balancer serves meanwhile.";
    Any: NameTaken by Both, NameConflict by Agent => "Export the Service under another name.";
    Any: NamespaceTaken by Hub => "The operator sets spec.namespace of the Tenant to an unused name.";
    Any: PodsFailing by Hub => "The operator describes the pod that the message names, and corrects the Proxy.";
    Any: PublicAddressKept by Hub
        => "Remove the cloud's annotation for an internal address, or have the operator pass it on to the \
            provider.";
    Any: WrongNamespace by Hub => "The operator creates the Proxy in a tenant's namespace, or in the hub's.";
    Any: UnknownFilter by Hub => "Upgrade the hub. Until then the rule answers 403.";
    Any: OutsideBackendCIDRs by Hub => "The operator adds the node's network to spec.backendCIDRs of the Tenant.";
    Any: AnotherTenantsAddress by Hub, ManagementAddress by Hub, ReservedAddress by Hub, SpecialAddress by Hub
        => "Give the node another address, or have the operator follow the message in the NodeSet's status.";
    Any: TokenIgnored by Agent
        => "Install a token for the tenant that this cluster has joined as, or remove the token.";
    Any: Declined by Agent, LeftToCloud by Agent
        => "To have Fairlead serve the Service, set fairlead.dev/adopt to true.";
    Any: ClientAddressNotPreserved by Agent => "Set fairlead.dev/proxy-protocol, if the pods can read that protocol.";
    Any: NoUsableAddress by Agent => "Give the node an address of a type in the agent's nodes.addressTypes.";
    Any: InvalidParameters by Agent => "Remove the parametersRef. Fairlead takes no parameters.";
    Any: UnsupportedAddress by Agent => "Give each of the Gateway's addresses the type IPAddress, or name none.";
    Any: InfrastructureFailed by Agent
        => "Remove what keeps the agent from writing the Service that the message names.";
    Any: ConfigurationChanged by Agent => "To refuse clients without a valid certificate, use the mode AllowValidOnly.";
    Any: ListenersNotValid by Agent, ListenersNotResolved by Agent
        => "Read the status of the listeners that are named.";
    Any: NotAllowed by Agent => "Let the Gateway's allowedListeners admit this namespace.";
    Listener: HostnameConflict by Agent, ProtocolConflict by Agent
        => "Change the port or hostname of one of the listeners.";
    Listener: OverlappingHostnames by Agent
        => "Give the listeners distinct hostnames, unless their clients retry after 421.";
    Listener: InvalidRouteKinds by Agent => "Remove the kind from the listener's allowedRoutes.kinds.";
    Listener: TooManyListeners by Agent => "Move some listeners to another Gateway.";
    Any: InvalidKind by Agent, InvalidCACertificateKind by Agent => "Refer to a kind that the message names.";
    Any: InvalidCACertificateRef by Agent, NoValidCACertificate by Agent
        => "Name a ConfigMap or Secret that has the authorities in its key ca.crt.";
    Any: InvalidKeySet by Agent
        => "Name a JSON Web Key Set with a public signing key, in an object or at a URL that the agent may fetch.";
    Any: KeySetUnavailable by Agent
        => "Check the URL that the message names, that its server runs, and that the agent's pods can reach it.";
    Any: Conflicted by Agent, Shadowed by Agent => "Remove this object, or the older one that the message names.";
    Any: TargetNotFound by Agent => "Correct the policy's targetRefs to an object, and a section of it, that exist.";
    Settings: SyntaxError by Agent, UnknownNamer by Agent, TooDeep by Agent, TooLarge by Agent, NotAccepted by Agent
        => "Correct the Router's table. `kubectl fairlead delegate ROUTER NAME` shows how a name is rewritten.";
    Any: Unreached by Agent, Negative by Agent, Refuses by Agent
        => "Correct or remove the Router's rule, unless it is meant to bind nothing.";
    Any: NotDelegated by Agent
        => "The cluster's admin lists this namespace in delegateTo of the set with the same name.";
    Export: Mirror by Agent, Companion by Agent, HubService by Agent, ExternalName by Agent, NoPorts by Agent,
        NotFound by Agent
        => "Export a Service that exists, has a TCP or UDP port and endpoints, and was not made by Fairlead.";
    Export: RefusedByHub by Agent => "Remove the cause that the hub gives in the message.";
    Any: InvalidSelectors by Agent => "Correct the line of the ConfigMap service-selector that the message names.";
    Any: NamespaceMissing by Agent => "Create the namespace, or set imports.createNamespaces in the agent's chart.";
    Mirror: NotImported by Plugin, ImportsHindered by Plugin
        => "Run `kubectl fairlead imports`, which shows whether it is still on offer and selected.";
    Mirror: HostnameOnly by Plugin => "The operator sets spec.addressPool on the Tenant.";
    Any: NotInstalled by Plugin => "Install the chart fairlead-hub or fairlead-agent.";
    Any: NotRunning by Plugin, ReplicasNotReady by Plugin, EnvoyNotReady by Plugin
        => "Describe the pods, and read their logs.";
    Any: NotServed by Plugin => "Give the object a class or a parent of Fairlead's.";
    Any: NoParent by Plugin => "Correct the parentRef, or create the Gateway.";
    Any: NoRoutes by Plugin
        => "Name this Gateway in a route's parentRefs, or explain the route that should be attached.";
    Settings: NothingBound by Plugin => "Add a rule to the Router's table, or create the Services that it names.";
    BackendTls: BackendTLSFailed by Plugin => "Make the backend's certificate and the BackendTLSPolicy agree.";
    LoadBalancer: NotReady by Plugin
        => "Run `kubectl fairlead status`, which lists every load balancer that is not ready.";
}
