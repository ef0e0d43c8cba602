# Generated from api by `make generate`.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    argocd.argoproj.io/sync-options: Delete=false
    helm.sh/resource-policy: keep
  name: loadbalancers.fairlead.dev
spec:
  group: fairlead.dev
  names:
    categories:
    - fairlead
    kind: LoadBalancer
    plural: loadbalancers
    shortNames:
    - lb
    singular: loadbalancer
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.summary.origin
      name: Origin
      type: string
    - jsonPath: .status.summary.addresses
      name: Address
      type: string
    - jsonPath: .status.summary.ports
      name: Ports
      type: string
    - jsonPath: .status.proxy
      name: Proxy
      priority: 1
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].reason
      name: Reason
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].message
      name: Message
      priority: 1
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: >-
          A load balancer that a tenant has asked for. The hub writes it; edit its origin
          instead.
        properties:
          spec:
            default: {}
            description: A set of listeners behind one address for each IP family.
            properties:
              addressing:
                description: The address that the load balancer asks for.
                properties:
                  families:
                    description: The families wanted, the preferred one first.
                    items:
                      enum:
                      - IPv4
                      - IPv6
                      type: string
                    type: array
                  pool:
                    description: "The AddressPool to take the addresses from, which the Tenant must allow. Empty: the Tenant's default."
                    type: string
                  requested:
                    description: Particular addresses, at most one for each of the families.
                    items:
                      type: string
                    type: array
                  requireAllFamilies:
                    description: Whether it is an error to get only some of the families.
                    type: boolean
                  shareKey:
                    description: >-
                      The share key. Load balancers of one tenant with the same key get the same
                      addresses.
                    type: string
                type: object
              affinitySeconds:
                description: "For how many seconds a client keeps to one backend. Zero: no affinity."
                maximum: 4294967295.0
                minimum: 0.0
                type: integer
              annotations:
                additionalProperties:
                  type: string
                description: >-
                  The origin's annotations. The Tenant's policy says which of them reach the
                  front Service.
                type: object
                x-kubernetes-map-type: atomic
              audience:
                description: Whom the load balancer is for.
                enum:
                - Public
                - Importer
                - Management
                type: string
              gateway:
                description: "For the audience Importer: the import Proxy to use, one of the Tenant's `spec.gateways`. Empty: the Tenant's own."
                type: string
              listeners:
                description: The ports that the load balancer serves.
                items:
                  description: One port of a load balancer.
                  properties:
                    accessLog:
                      description: Whether Envoy logs each connection, or each request.
                      type: boolean
                    backends:
                      description: >-
                        Where the port's traffic goes, unless it has servers. With neither, connections
                        are closed.
                      items:
                        description: One place that a listener or a destination sends to.
                        properties:
                          export:
                            description: >-
                              A port that a tenant exports. The hub resolves it, and leaves it out unless it
                              is offered to this tenant.
                            properties:
                              exporter:
                                description: >-
                                  The exporting Tenant. Empty for the audience Management, whose exporter is the
                                  tenant itself.
                                type: string
                              name:
                                description: The name that the Service is exported as.
                                type: string
                              namespace:
                                description: The namespace that the Service is exported in.
                                type: string
                              port:
                                description: >-
                                  The exported port. Its protocol is that of the listener, or TCP for a
                                  destination.
                                maximum: 4294967295.0
                                minimum: 0.0
                                type: integer
                            type: object
                          nodePort:
                            description: A NodePort of the tenant's own nodes.
                            properties:
                              families:
                                description: The families in which the NodePort answers, the preferred one first.
                                items:
                                  enum:
                                  - IPv4
                                  - IPv6
                                  type: string
                                type: array
                              healthCheckPort:
                                description: "The port on which each node says over HTTP whether it holds a ready pod. Zero: there is none. When it is set, every node of the placement is used, since no other node reaches its pods."
                                maximum: 4294967295.0
                                minimum: 0.0
                                type: integer
                              noPods:
                                description: >-
                                  Whether the agent knows that no pod is behind the NodePort. It then gets no
                                  traffic while that agent is connected.
                                type: boolean
                              placement:
                                description: "The nodes to use. Absent: all of them, equally."
                                properties:
                                  nodes:
                                    additionalProperties:
                                      maximum: 4294967295.0
                                      minimum: 0.0
                                      type: integer
                                    description: The weight of each node, from 1, by its name.
                                    type: object
                                    x-kubernetes-map-type: atomic
                                type: object
                              port:
                                description: The NodePort's number.
                                maximum: 4294967295.0
                                minimum: 0.0
                                type: integer
                            type: object
                          priority:
                            description: >-
                              A backend gets traffic only while those with a lower number are down. The
                              numbers start at 0 and have no gaps.
                            maximum: 4294967295.0
                            minimum: 0.0
                            type: integer
                          tunnel:
                            description: A port of one of the tenant's own Services, reached through its tunnel.
                            properties:
                              namespace:
                                description: The Service's namespace.
                                type: string
                              port:
                                description: >-
                                  The Service's port. Its protocol is that of the listener, or TCP for a
                                  destination.
                                maximum: 4294967295.0
                                minimum: 0.0
                                type: integer
                              service:
                                description: The Service's name.
                                type: string
                            type: object
                          weight:
                            description: The backend's weight among the backends of its priority, from 1.
                            maximum: 4294967295.0
                            minimum: 0.0
                            type: integer
                        type: object
                      type: array
                    carriesDatagrams:
                      description: "Behind the relay: whether the exported port is UDP. Each connection then carries the datagrams of one session."
                      type: boolean
                    connectionLimit:
                      description: "The most connections or UDP sessions that each Envoy holds on this port. Zero: none for TCP, 14000 for UDP."
                      maximum: 4294967295.0
                      minimum: 0.0
                      type: integer
                    idleTimeoutSeconds:
                      description: "After how many seconds of silence a connection or UDP session ends. Zero: never for TCP, 60 for UDP."
                      maximum: 4294967295.0
                      minimum: 0.0
                      type: integer
                    port:
                      description: The port that clients dial.
                      maximum: 4294967295.0
                      minimum: 0.0
                      type: integer
                    protocol:
                      description: The port's protocol.
                      enum:
                      - TCP
                      - UDP
                      type: string
                    servers:
                      description: >-
                        The servers that Routes attach to. TCP only. Either all are HTTP or none is,
                        and their hostnames differ.
                      items:
                        description: "The part of a listener that answers for some hostnames. The one that fits best is chosen: an exact name, then the longest wildcard, then none."
                        properties:
                          certificates:
                            description: >-
                              The Secrets with the server's certificates and keys, if it ends TLS. If the hub
                              holds none of them, the server's hostnames are refused, and do not fall to
                              another server.
                            items:
                              type: string
                            type: array
                          clientValidation:
                            description: "What the server asks of clients' certificates. Absent: nothing."
                            properties:
                              authorities:
                                description: >-
                                  The Secret with the authorities to trust. While the hub lacks it, every client
                                  is refused.
                                type: string
                              maxDepth:
                                description: "The most certificates in a client's chain below its authority. Zero: no limit."
                                maximum: 4294967295.0
                                minimum: 0.0
                                type: integer
                              optional:
                                description: Whether a client with no certificate, or an untrusted one, is served too.
                                type: boolean
                            type: object
                          hostname:
                            description: "The server's hostname: a name, or `*.` and a suffix, which stands for one label or more. Empty: any."
                            type: string
                          mode:
                            description: The protocol that the server speaks.
                            enum:
                            - HTTP
                            - HTTPS
                            - TLSPassthrough
                            - TLSTerminate
                            type: string
                        type: object
                      type: array
                    sharedRoutes:
                      description: >-
                        Whether the servers only choose a certificate, and all serve the Routes that
                        are attached to the port. Otherwise a request belongs to the server whose hostname
                        fits its Host best, and gets 421 on a TLS connection to another.
                      type: boolean
                    sourceRanges:
                      description: "Who may connect to this port, among those who may connect to the load balancer. Absent: all of them. Where Envoy does not see clients' addresses, a port with source ranges admits nobody."
                      properties:
                        cidrs:
                          description: Networks in CIDR notation. An empty list admits nobody.
                          items:
                            type: string
                          type: array
                      type: object
                    upstream:
                      description: How the backends are chosen, checked and spoken to.
                      properties:
                        algorithm:
                          description: How a node or a pod is chosen. Client affinity overrides it with SourceHash.
                          enum:
                          - RoundRobin
                          - LeastConnections
                          - Random
                          - SourceHash
                          type: string
                        healthCheck:
                          description: An active check of each NodePort or pod. TCP only.
                          properties:
                            httpPath:
                              description: "The path that must answer a GET with a status from 200 to 399. Empty: the port must accept a connection."
                              type: string
                            intervalSeconds:
                              description: "Seconds between checks. Zero: 5."
                              maximum: 4294967295.0
                              minimum: 0.0
                              type: integer
                          type: object
                        proxyProtocol:
                          description: The header that tells the backend the client's address. TCP only.
                          enum:
                          - "Off"
                          - V1
                          - V2
                          type: string
                      type: object
                  type: object
                type: array
              names:
                description: "For the audience Public: what the load balancer asks of the hub's DNS and its issuer. Absent: nothing."
                properties:
                  certificates:
                    description: >-
                      Hostnames that should each have a certificate. A server names it as `issued-`,
                      the hostname and a hash.
                    items:
                      type: string
                    type: array
                  onlyListedRecords:
                    description: >-
                      Whether only the hostnames in `records` get a record. On a load balancer, this
                      holds for its routes too.
                    type: boolean
                  records:
                    description: >-
                      Hostnames that should lead to the load balancer, or to those of the route. A
                      route's own hostnames need no entry.
                    items:
                      type: string
                    type: array
                type: object
              origin:
                description: The tenant's object that this load balancer was made from.
                properties:
                  kind:
                    description: The object's kind, such as Service.
                    type: string
                  name:
                    description: The object's name.
                    type: string
                  namespace:
                    description: The object's namespace.
                    type: string
                  uid:
                    description: The object's UID, which tells it from an earlier object of the same name.
                    type: string
                type: object
              sourceRanges:
                description: "Who may connect. Absent: everyone."
                properties:
                  cidrs:
                    description: Networks in CIDR notation. An empty list admits nobody.
                    items:
                      type: string
                    type: array
                type: object
              throughRelay:
                description: "For the audience Importer: whether the tenant's connectors reach the load balancer through the relay. It then has no address outside the management cluster, and admits the relay alone. Each listener is TCP and has one export."
                type: boolean
              trustedProxies:
                description: "The proxies in front of the load balancer's HTTP and HTTPS servers, such as a CDN. Absent: none."
                properties:
                  cidrs:
                    description: The networks that the proxies connect from, in CIDR notation.
                    items:
                      type: string
                    type: array
                  exclusive:
                    description: Whether only these proxies may connect to the HTTP and HTTPS servers.
                    type: boolean
                  header:
                    description: "The header, in lower case, that holds the client's address alone. Empty: the client is the last address in X-Forwarded-For that is not a proxy's."
                    type: string
                type: object
            type: object
          status:
            description: What a load balancer has been given, and how it is doing.
            properties:
              addressPool:
                description: The AddressPool that gave the load balancer's addresses, if one did.
                type: string
              addresses:
                description: The load balancer's IP addresses or hostnames.
                items:
                  type: string
                type: array
              addressesPending:
                description: Whether the hub is still working out the addresses.
                type: boolean
              admittedRanges:
                description: "The source ranges whose connections may be open: those in the spec, and earlier ones that wider ranges replaced."
                items:
                  type: string
                type: array
              conditions:
                default: []
                description: "Accepted: whether the Tenant's policy lets the load balancer be served. Ready: whether it carries traffic."
                items:
                  description: >-
                    Condition contains details for one aspect of the current state of this API
                    Resource.
                  properties:
                    lastTransitionTime:
                      description: >-
                        lastTransitionTime is the last time the condition transitioned from one status
                        to another. This should be when the underlying condition changed. If that is not
                        known, then using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: >-
                        message is a human readable message indicating details about the transition.
                        This may be an empty string.
                      type: string
                    observedGeneration:
                      description: >-
                        observedGeneration represents the .metadata.generation that the condition was
                        set based upon. For instance, if .metadata.generation is currently 12, but the
                        .status.conditions[x].observedGeneration is 9, the condition is out of date with
                        respect to the current state of the instance.
                      format: int64
                      type: integer
                    reason:
                      description: >-
                        reason contains a programmatic identifier indicating the reason for the
                        condition's last transition. Producers of specific condition types may define expected
                        values and meanings for this field, and whether the values are considered a
                        guaranteed API. The value should be a CamelCase string. This field may not be empty.
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      type: string
                    type:
                      description: type of condition in CamelCase or in foo.example.com/CamelCase.
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              exposure:
                description: "For a load balancer whose annotations ask a cloud for an internal address: Internal if a provider is asked for one or it names its pool, Withheld if it is not served, or Public if it keeps a public address from release 0.1.0."
                enum:
                - Internal
                - Withheld
                - Public
                type: string
              frontService:
                description: The load balancer's front Service, in this namespace.
                type: string
              names:
                description: >-
                  The DNS records and the certificates that the hub keeps for the load balancer.
                  A long list is cut, and ends with those that are ready.
                items:
                  description: How one DNS record or one certificate is doing.
                  properties:
                    hostname:
                      description: The hostname that the record or the certificate is for.
                      type: string
                    message:
                      description: The cause and the remedy, if something is wrong.
                      type: string
                    purpose:
                      description: Record or Certificate.
                      enum:
                      - Domain
                      - Record
                      - Certificate
                      type: string
                    ready:
                      description: Whether external-dns has read the record, or Envoy is given the certificate.
                      type: boolean
                    reason:
                      description: The reason, in one CamelCase word.
                      type: string
                  required:
                  - hostname
                  - purpose
                  - ready
                  - reason
                  type: object
                type: array
              needsProxyHeader:
                description: >-
                  Whether the load balancer's TCP connections must start with a PROXY header from
                  the balancer in front.
                type: boolean
              poolChosen:
                description: >-
                  Whether the load balancer has that pool by its own choice, so that it is served
                  only while the tenant may use it.
                type: boolean
              ports:
                description: The path of each port.
                items:
                  description: The path of one port.
                  properties:
                    listenerPort:
                      description: The port that Envoy listens on.
                      maximum: 65535.0
                      minimum: 0.0
                      type: integer
                    nodePorts:
                      description: The tenant's NodePorts that Envoy sends to.
                      items:
                        maximum: 4294967295
                        minimum: 0.0
                        type: integer
                      type: array
                    port:
                      description: The port that clients dial.
                      maximum: 65535.0
                      minimum: 0.0
                      type: integer
                    protocol:
                      description: TCP or UDP.
                      type: string
                  required:
                  - port
                  - protocol
                  type: object
                type: array
              proxy:
                description: The Proxy that carries the load balancer, as namespace and name.
                type: string
              sourceRangesAtFront:
                description: >-
                  Whether the front Service alone enforces the source ranges, because Envoy does
                  not see clients' addresses.
                type: boolean
              summary:
                description: >-
                  The load balancer's origin, addresses and ports, on one line each, for
                  kubectl's columns.
                properties:
                  addresses:
                    description: The load balancer's addresses.
                    type: string
                  origin:
                    description: The tenant's object that the load balancer was made from.
                    type: string
                  ports:
                    description: The load balancer's ports.
                    type: string
                required:
                - addresses
                - origin
                - ports
                type: object
            type: object
        required: []
        title: LoadBalancer
        type: object
    served: true
    storage: true
    subresources:
      status: {}
