# Generated from api by `make generate`.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    argocd.argoproj.io/sync-options: Delete=false
    helm.sh/resource-policy: keep
  name: tenants.fairlead.dev
spec:
  group: fairlead.dev
  names:
    categories:
    - fairlead
    kind: Tenant
    plural: tenants
    singular: tenant
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.conditions[?(@.type=="Connected")].status
      name: Connected
      type: string
    - jsonPath: .status.applied.topology
      name: Topology
      type: string
    - jsonPath: .status.applied.transport
      name: Transport
      type: string
    - jsonPath: .status.applied.proxy
      name: Proxy
      priority: 1
      type: string
    - jsonPath: .status.nodes
      name: Nodes
      type: integer
    - jsonPath: .status.loadBalancers
      name: LoadBalancers
      type: integer
    - jsonPath: .status.agent.version
      name: Agent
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
        description: A cluster whose agent may ask for load balancers.
        properties:
          spec:
            default: {}
            description: Where a tenant's objects live, and what it may do. Every field is optional.
            properties:
              addressPool:
                description: "The AddressPool for new load balancers. Absent or empty: the management cluster's own provider."
                type: string
              addressPools:
                description: "Further AddressPools, which the tenant's objects may choose with `fairlead.dev/address-pool`. Default: none."
                items:
                  maxLength: 253
                  pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                  type: string
                maxItems: 64
                type: array
              allowedDomains:
                description: "The hostnames that the tenant's Gateways, routes and Ingresses may serve: names, or `*.` and a suffix, which stands for one label or more. Absent or empty: any."
                items:
                  maxLength: 253
                  pattern: ^(\*\.)?[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                  type: string
                maxItems: 256
                type: array
              annotations:
                description: The annotations of the tenant's front Services.
                properties:
                  add:
                    additionalProperties:
                      type: string
                    description: Annotations for every front Service. They win over the tenant's.
                    type: object
                  allow:
                    description: "The keys that pass from the tenant's Service. A key that ends in `*` is a prefix. Default: none."
                    items:
                      type: string
                    type: array
                type: object
              backendCIDRs:
                description: "The networks that the tenant's nodes must be in. They are closed to any tenant whose backendCIDRs are wider. An address of the management cluster must be listed singly (/32 or /128), on the Tenant itself. Absent or empty: no node is admitted."
                items:
                  format: cidr
                  type: string
                maxItems: 256
                type: array
              domain:
                description: "The domain under which the tenant's objects get generated names. With it, the hub also writes DNS records for their hostnames within allowedDomains. As a default in the HubConfig, it gives each tenant `TENANT.DOMAIN`. Absent or empty: the hub writes no record."
                maxLength: 172
                pattern: ^([a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?(\.[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?)*)?$
                type: string
              egressCIDRs:
                description: "The networks that the tenant cluster's connections come from. Only they reach those of the tenant's imports that do not take its tunnel. Absent or empty: the addresses of its admitted nodes."
                items:
                  format: cidr
                  type: string
                maxItems: 256
                type: array
              gateways:
                description: "The import Proxies: shared Proxies in the hub's namespace that may carry the tenant's imports. Default: none."
                items:
                  maxLength: 63
                  pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                  type: string
                maxItems: 1000
                type: array
              healthPorts:
                description: "The ports outside nodePorts at which Envoy may check the health of the tenant's nodes. Default: 10256, which is kube-proxy's."
                items:
                  maximum: 65535.0
                  minimum: 1.0
                  type: integer
                maxItems: 16
                type: array
              issuer:
                description: "The issuer of cert-manager from which the hub gets the tenant's certificates. Default: none."
                properties:
                  group:
                    description: "The issuer's API group. Default: cert-manager.io."
                    type: string
                  kind:
                    description: "The issuer's kind. An Issuer must be in the tenant's namespace. Default: ClusterIssuer."
                    type: string
                  name:
                    description: "The issuer's name. Empty: there is none, whatever the HubConfig says."
                    maxLength: 253
                    type: string
                required:
                - name
                type: object
              limits:
                description: How much the tenant may have. Over a limit, the oldest objects keep their place.
                properties:
                  certificates:
                    description: "The most certificates from the issuer, besides the one for the names directly under the domain. Default: 100."
                    maximum: 1000.0
                    minimum: 0.0
                    type: integer
                  certificatesPerWeek:
                    description: "The most of those certificates that may be new in any seven days. Renewals do not count. Default: 10."
                    maximum: 1000.0
                    minimum: 0.0
                    type: integer
                  connections:
                    description: >-
                      The most open TCP connections in each Envoy, over all load balancers; also the
                      most UDP sessions of each port.
                    maximum: 4294967295
                    minimum: 1.0
                    type: integer
                  dnsRecords:
                    description: "The most hostnames that the hub writes DNS records for. Default: 1000."
                    maximum: 2000.0
                    minimum: 0.0
                    type: integer
                  loadBalancers:
                    description: The most load balancers that the tenant may have.
                    maximum: 4294967295
                    minimum: 0.0
                    type: integer
                  nodes:
                    description: The most nodes that may get traffic.
                    maximum: 4294967295
                    minimum: 0.0
                    type: integer
                  ports:
                    description: The most ports, over all load balancers.
                    maximum: 4294967295
                    minimum: 0.0
                    type: integer
                  routes:
                    description: The most routes and Ingresses, over all load balancers.
                    maximum: 4294967295
                    minimum: 0.0
                    type: integer
                type: object
              loadBalancerClass:
                description: >-
                  The class of new front Services that use no pool. Setting it on a Tenant
                  overrides a default pool.
                type: string
              namespace:
                description: "The namespace that the hub creates for this tenant. It cannot change once created. Default: `tenant-NAME`."
                maxLength: 63
                pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                type: string
              nodePorts:
                description: "The ports at which Envoy may reach the tenant's nodes: its cluster's `--service-node-port-range`. Default: 30000 to 32767."
                properties:
                  first:
                    description: The lowest port of the range.
                    maximum: 65535.0
                    minimum: 1.0
                    type: integer
                  last:
                    description: The highest port of the range.
                    maximum: 65535.0
                    minimum: 1.0
                    type: integer
                required:
                - first
                - last
                type: object
                x-kubernetes-validations:
                - message: first must not be above last
                  rule: self.first <= self.last
              nodeSubset:
                description: "How many of the tenant's nodes each load balancer uses. Zero: all. Default: 16."
                maximum: 4294967295
                minimum: 0.0
                type: integer
              paused:
                description: "Freezes the tenant's configuration: changes by its agent and to this spec wait. Traffic keeps flowing."
                type: boolean
              peers:
                description: "The Tenants that this tenant may export Services to. `hub` stands for the management cluster. Default: none."
                items:
                  maxLength: 63
                  pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                  type: string
                maxItems: 1000
                type: array
              proxy:
                description: "The Proxy that carries the tenant: in its own namespace for PerTenant (default: `default`), in the hub's for Global (default: `shared`). The hub creates those two; any other is the operator's to create."
                maxLength: 63
                pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                type: string
              requestableCIDRs:
                description: "The networks within which the tenant may ask a provider for a certain address. A load balancer may always ask for an address that it had. Default: none."
                items:
                  format: cidr
                  type: string
                maxItems: 256
                type: array
              suspended:
                description: Stops the tenant's traffic. Its addresses stay reserved.
                type: boolean
              topology:
                description: >-
                  Whether the tenant has Envoys of its own (PerTenant, the default) or uses
                  shared ones (Global).
                enum:
                - PerTenant
                - Global
                type: string
              transport:
                description: "How Envoy reaches the tenant's pods. Tunnel: through a tunnel that the tenant dials. NodePort: at the nodes within backendCIDRs. Auto, the default: LoadBalancer Services by NodePort if there are backendCIDRs, and all else by tunnel."
                enum:
                - Auto
                - NodePort
                - Tunnel
                type: string
            type: object
          status:
            description: How a tenant is doing.
            properties:
              agent:
                description: The latest connection of the tenant's agent.
                properties:
                  cluster:
                    description: The UID of the tenant cluster's `kube-system` namespace.
                    type: string
                  confirmationCode:
                    description: >-
                      Set while the cluster has none of the nodes that the hub knows, and so may be a
                      clone. The hub changes nothing for it until the Tenant's annotation
                      `fairlead.dev/confirm-cluster` has this value.
                    type: string
                  epoch:
                    description: >-
                      Rises with each connection, also across a restore. Only the connection with the
                      latest epoch may write.
                    format: int64
                    type: integer
                  hasTunnel:
                    description: >-
                      Whether the agent can send traffic through a tunnel. An agent that cannot needs
                      admitted nodes.
                    type: boolean
                  phase:
                    description: "How far the connection has come: Syncing, Synced, then Lost, or Closed if the agent said goodbye."
                    enum:
                    - Syncing
                    - Synced
                    - Lost
                    - Closed
                    type: string
                  process:
                    description: The agent process.
                    type: string
                  recognised:
                    description: >-
                      Whether the hub has accepted the agent's cluster as the tenant's own, and not a
                      clone of it.
                    type: boolean
                  replica:
                    description: The hub process that holds the connection.
                    type: string
                  since:
                    description: When the connection entered its present phase.
                    format: date-time
                    type: string
                  version:
                    description: The agent's release.
                    type: string
                required:
                - cluster
                - epoch
                - phase
                - process
                - replica
                - since
                - version
                type: object
              applied:
                description: >-
                  The policy in force, with defaults filled in. It stands still while the tenant
                  is paused.
                properties:
                  addressPool:
                    description: "The AddressPool for new load balancers. Absent or empty: the management cluster's own provider."
                    type: string
                  addressPools:
                    description: "Further AddressPools, which the tenant's objects may choose with `fairlead.dev/address-pool`. Default: none."
                    items:
                      maxLength: 253
                      pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                      type: string
                    maxItems: 64
                    type: array
                  allowedDomains:
                    description: "The hostnames that the tenant's Gateways, routes and Ingresses may serve: names, or `*.` and a suffix, which stands for one label or more. Absent or empty: any."
                    items:
                      maxLength: 253
                      pattern: ^(\*\.)?[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                      type: string
                    maxItems: 256
                    type: array
                  annotations:
                    description: The annotations of the tenant's front Services.
                    properties:
                      add:
                        additionalProperties:
                          type: string
                        description: Annotations for every front Service. They win over the tenant's.
                        type: object
                      allow:
                        description: "The keys that pass from the tenant's Service. A key that ends in `*` is a prefix. Default: none."
                        items:
                          type: string
                        type: array
                    type: object
                  backendCIDRs:
                    description: "The networks that the tenant's nodes must be in. They are closed to any tenant whose backendCIDRs are wider. An address of the management cluster must be listed singly (/32 or /128), on the Tenant itself. Absent or empty: no node is admitted."
                    items:
                      format: cidr
                      type: string
                    maxItems: 256
                    type: array
                  domain:
                    description: "The domain under which the tenant's objects get generated names. With it, the hub also writes DNS records for their hostnames within allowedDomains. As a default in the HubConfig, it gives each tenant `TENANT.DOMAIN`. Absent or empty: the hub writes no record."
                    maxLength: 172
                    pattern: ^([a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?(\.[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?)*)?$
                    type: string
                  egressCIDRs:
                    description: "The networks that the tenant cluster's connections come from. Only they reach those of the tenant's imports that do not take its tunnel. Absent or empty: the addresses of its admitted nodes."
                    items:
                      format: cidr
                      type: string
                    maxItems: 256
                    type: array
                  gateways:
                    description: "The import Proxies: shared Proxies in the hub's namespace that may carry the tenant's imports. Default: none."
                    items:
                      maxLength: 63
                      pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                      type: string
                    maxItems: 1000
                    type: array
                  healthPorts:
                    description: "The ports outside nodePorts at which Envoy may check the health of the tenant's nodes. Default: 10256, which is kube-proxy's."
                    items:
                      maximum: 65535.0
                      minimum: 1.0
                      type: integer
                    maxItems: 16
                    type: array
                  inheritsBackendCIDRs:
                    description: Whether the tenant's backendCIDRs are the HubConfig's.
                    type: boolean
                  issuer:
                    description: "The issuer of cert-manager from which the hub gets the tenant's certificates. Default: none."
                    properties:
                      group:
                        description: "The issuer's API group. Default: cert-manager.io."
                        type: string
                      kind:
                        description: "The issuer's kind. An Issuer must be in the tenant's namespace. Default: ClusterIssuer."
                        type: string
                      name:
                        description: "The issuer's name. Empty: there is none, whatever the HubConfig says."
                        maxLength: 253
                        type: string
                    required:
                    - name
                    type: object
                  limits:
                    description: How much the tenant may have. Over a limit, the oldest objects keep their place.
                    properties:
                      certificates:
                        description: "The most certificates from the issuer, besides the one for the names directly under the domain. Default: 100."
                        maximum: 1000.0
                        minimum: 0.0
                        type: integer
                      certificatesPerWeek:
                        description: "The most of those certificates that may be new in any seven days. Renewals do not count. Default: 10."
                        maximum: 1000.0
                        minimum: 0.0
                        type: integer
                      connections:
                        description: >-
                          The most open TCP connections in each Envoy, over all load balancers; also the
                          most UDP sessions of each port.
                        maximum: 4294967295
                        minimum: 1.0
                        type: integer
                      dnsRecords:
                        description: "The most hostnames that the hub writes DNS records for. Default: 1000."
                        maximum: 2000.0
                        minimum: 0.0
                        type: integer
                      loadBalancers:
                        description: The most load balancers that the tenant may have.
                        maximum: 4294967295
                        minimum: 0.0
                        type: integer
                      nodes:
                        description: The most nodes that may get traffic.
                        maximum: 4294967295
                        minimum: 0.0
                        type: integer
                      ports:
                        description: The most ports, over all load balancers.
                        maximum: 4294967295
                        minimum: 0.0
                        type: integer
                      routes:
                        description: The most routes and Ingresses, over all load balancers.
                        maximum: 4294967295
                        minimum: 0.0
                        type: integer
                    type: object
                  loadBalancerClass:
                    description: >-
                      The class of new front Services that use no pool. Setting it on a Tenant
                      overrides a default pool.
                    type: string
                  nodePorts:
                    description: "The ports at which Envoy may reach the tenant's nodes: its cluster's `--service-node-port-range`. Default: 30000 to 32767."
                    properties:
                      first:
                        description: The lowest port of the range.
                        maximum: 65535.0
                        minimum: 1.0
                        type: integer
                      last:
                        description: The highest port of the range.
                        maximum: 65535.0
                        minimum: 1.0
                        type: integer
                    required:
                    - first
                    - last
                    type: object
                    x-kubernetes-validations:
                    - message: first must not be above last
                      rule: self.first <= self.last
                  nodeSubset:
                    description: "How many of the tenant's nodes each load balancer uses. Zero: all. Default: 16."
                    maximum: 4294967295
                    minimum: 0.0
                    type: integer
                  peers:
                    description: "The Tenants that this tenant may export Services to. `hub` stands for the management cluster. Default: none."
                    items:
                      maxLength: 63
                      pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                      type: string
                    maxItems: 1000
                    type: array
                  proxy:
                    description: "The Proxy that carries the tenant: in its own namespace for PerTenant (default: `default`), in the hub's for Global (default: `shared`). The hub creates those two; any other is the operator's to create."
                    maxLength: 63
                    pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                    type: string
                  requestableCIDRs:
                    description: "The networks within which the tenant may ask a provider for a certain address. A load balancer may always ask for an address that it had. Default: none."
                    items:
                      format: cidr
                      type: string
                    maxItems: 256
                    type: array
                  suspended:
                    description: Whether the tenant's traffic is stopped.
                    type: boolean
                  topology:
                    description: >-
                      Whether the tenant has Envoys of its own (PerTenant, the default) or uses
                      shared ones (Global).
                    enum:
                    - PerTenant
                    - Global
                    type: string
                  transport:
                    description: "How Envoy reaches the tenant's pods. Tunnel: through a tunnel that the tenant dials. NodePort: at the nodes within backendCIDRs. Auto, the default: LoadBalancer Services by NodePort if there are backendCIDRs, and all else by tunnel."
                    enum:
                    - Auto
                    - NodePort
                    - Tunnel
                    type: string
                type: object
              approval:
                description: >-
                  The command that approves the node addresses that the agent reports. Check that
                  they are the tenant's first.
                type: string
              conditions:
                default: []
                description: "Connected: whether the agent is connected. Ready: whether it is, and nothing stands in the tenant's way. Names: whether the tenant can get what its domain and its issuer promise, if it has either. Migrated: what the tenant keeps from release 0.1.0, if anything."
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
              kept:
                description: >-
                  What the tenant keeps from release 0.1.0 beyond its policy. Empty for a Tenant
                  that was made later.
                properties:
                  exceptions:
                    description: >-
                      The node addresses within the Tenant's backendCIDRs that are admitted although
                      they are the management cluster's, or another tenant reported them first.
                    items:
                      type: string
                    type: array
                  healthPorts:
                    description: The health ports that are checked until the Tenant has healthPorts.
                    items:
                      maximum: 65535.0
                      minimum: 0.0
                      type: integer
                    type: array
                  nodePorts:
                    description: The NodePorts that are dialled until the Tenant has nodePorts.
                    items:
                      maximum: 65535.0
                      minimum: 0.0
                      type: integer
                    type: array
                  nodes:
                    description: The node addresses that are admitted until the Tenant has backendCIDRs.
                    items:
                      type: string
                    type: array
                type: object
              loadBalancers:
                description: How many load balancers the tenant has.
                maximum: 4294967295
                minimum: 0.0
                type: integer
              namespace:
                description: The namespace that the hub has created for the tenant.
                type: string
              nodes:
                description: How many of the tenant's nodes may get traffic.
                maximum: 4294967295
                minimum: 0.0
                type: integer
              nodesPerBackend:
                description: >-
                  The most nodes that one backend uses. Set only while the tenant's Envoys lack
                  the room for the usual number.
                maximum: 4294967295
                minimum: 0.0
                type: integer
              restoredAt:
                description: >-
                  When the hub found this Tenant restored from a backup. Set until its agent has
                  reported, for five minutes at most; no new pool address is given out meanwhile.
                format: date-time
                type: string
              tunnel:
                description: Whom the relay admits for this tenant.
                properties:
                  agent:
                    description: "A hash of the id of the tenant's agent, which its connectors' certificate must have. Absent: it has no agent."
                    type: string
                  imports:
                    additionalProperties:
                      items:
                        type: string
                      type: array
                    description: >-
                      The IP addresses of each load balancer that the tenant's connectors may reach
                      for its imports, by its name.
                    type: object
                  proxies:
                    description: The Proxies whose Envoys may carry the tenant's traffic.
                    items:
                      description: A Proxy whose Envoys the relay admits for a tenant.
                      properties:
                        identity:
                          description: "A hash of the id that its Envoys' certificate must have. Absent: they have no Secret, and are not admitted."
                          type: string
                        name:
                          description: The Proxy, as namespace and name.
                          type: string
                      required:
                      - name
                      type: object
                    type: array
                type: object
            type: object
        required: []
        title: Tenant
        type: object
        x-kubernetes-validations:
        - message: a Tenant's name has at most 56 lower-case letters, digits and '-'
          rule: self.metadata.name.matches('^[a-z0-9]([-a-z0-9]{0,54}[a-z0-9])?$')
        - message: "'hub' is reserved for the management cluster, and 'default' for all peers: choose another name"
          rule: "!(self.metadata.name in ['hub', 'default'])"
        - message: spec.namespace cannot change once the hub has created the namespace
          rule: "!has(oldSelf.status) || !has(oldSelf.status.__namespace__) || oldSelf.status.__namespace__ == (has(self.spec.__namespace__) ? self.spec.__namespace__ : 'tenant-' + self.metadata.name)"
    served: true
    storage: true
    subresources:
      status: {}
