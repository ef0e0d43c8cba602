# Generated from api by `make generate`.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    argocd.argoproj.io/sync-options: Delete=false
    helm.sh/resource-policy: keep
  name: hubconfigs.fairlead.dev
spec:
  group: fairlead.dev
  names:
    categories:
    - fairlead
    kind: HubConfig
    plural: hubconfigs
    singular: hubconfig
  scope: Cluster
  versions:
  - additionalPrinterColumns:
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
          The hub's settings, and its defaults for Tenants and Proxies. There is one,
          named default.
        properties:
          spec:
            default: {}
            description: Settings for the whole hub.
            properties:
              lifetimes:
                description: How long tokens and certificates last.
                properties:
                  certificateSeconds:
                    description: "How long a certificate of an agent, an Envoy or the hub lasts. Each is renewed half way. Default: one day."
                    maximum: 4294967295
                    minimum: 10.0
                    type: integer
                  joinTokenSeconds:
                    description: "How long a new join token works. Default: one day."
                    maximum: 4294967295
                    minimum: 1.0
                    type: integer
                  renewalGraceSeconds:
                    description: "How long after its certificate has expired an agent may still renew it. Default: 30 days."
                    maximum: 4294967295
                    minimum: 0.0
                    type: integer
                type: object
              paused:
                description: Freezes the configuration of every tenant and Proxy. Traffic keeps flowing.
                type: boolean
              proxy:
                description: The value of each field that a Proxy leaves out.
                properties:
                  balancerCIDRs:
                    description: "For the clientAddress ProxyProtocol: the networks that the balancer connects from. Nobody else may connect."
                    items:
                      format: cidr
                      type: string
                    maxItems: 256
                    minItems: 1
                    type: array
                  clientAddress:
                    description: "How the provider's balancer, or one in front of an external Proxy, passes on a client's address: Direct, in a ProxyProtocol header, or not at all (Hidden). It does not concern pool addresses. Default: Hidden where the front Service shows a hostname or `ipMode: Proxy`, or has annotations of Hetzner or OpenStack; otherwise Direct."
                    enum:
                    - Direct
                    - ProxyProtocol
                    - Hidden
                    type: string
                  drainSeconds:
                    description: "How long open connections last once their Envoy or their port goes away. Default: 60."
                    maximum: 86400.0
                    minimum: 1.0
                    type: integer
                  external:
                    description: >-
                      Puts the Envoys outside Kubernetes, with no pods and no front Services. Start
                      them from `kubectl fairlead proxy bootstrap`. Beside this, only workers,
                      drainSeconds, maxConnections, maxHeapMiB, clientAddress and balancerCIDRs may be set.
                    properties:
                      addresses:
                        description: >-
                          The IP addresses that lead to the Envoys. Each load balancer gets its ports on
                          one of each family that it wants. The load balancers on an address that is
                          removed from here move to another.
                        items:
                          maxLength: 45
                          pattern: ^[0-9a-fA-F:.]+$
                          type: string
                        maxItems: 256
                        minItems: 1
                        type: array
                        x-kubernetes-list-type: set
                      reservedPorts:
                        description: "The ports that the machines keep for themselves, in TCP and UDP. Envoy's own 8002 is always kept. Default: 22."
                        items:
                          maximum: 65535.0
                          minimum: 1.0
                          type: integer
                        maxItems: 256
                        type: array
                      shareBetweenTenants:
                        description: "Whether several tenants may have ports on one address. A name that leads to it then leads to all of them, so the one with port 80 can get certificates for the others' names. Default: false."
                        type: boolean
                    required:
                    - addresses
                    type: object
                  image:
                    description: "The Envoy image. Default: the one in the hub's chart."
                    type: string
                  imagePullSecrets:
                    description: Secrets in this Proxy's namespace to pull the image with.
                    items:
                      description: >-
                        LocalObjectReference contains enough information to let you locate the
                        referenced object inside the same namespace.
                      properties:
                        name:
                          description: "Name of the referent. This field is effectively required, but due to backwards compatibility is allowed to be empty. Instances of this type with an empty value here are almost certainly wrong. More info: https://kubernetes.io/docs/concepts/overview/working-with-objects/names/#names"
                          type: string
                      required:
                      - name
                      type: object
                    type: array
                  listenerPorts:
                    description: "The ports that listeners get inside the pods. A port that is removed from here stays with the listener that has it. Default: 10000 to 32767, which is all that is clear of Envoy's own ports and the kernel's ephemeral ones."
                    properties:
                      first:
                        description: The lowest port of the range.
                        maximum: 32767.0
                        minimum: 10000.0
                        type: integer
                      last:
                        description: The highest port of the range.
                        maximum: 32767.0
                        minimum: 10000.0
                        type: integer
                    required:
                    - first
                    - last
                    type: object
                    x-kubernetes-validations:
                    - message: first must not be above last
                      rule: self.first <= self.last
                  maxConnections:
                    description: "The most client connections that each Envoy accepts, if it has the descriptors and the memory for them. Default: 100000."
                    maximum: 4294967295
                    minimum: 1.0
                    type: integer
                  maxHeapMiB:
                    description: "The heap size, in MiB, near which an Envoy refuses connections. Default: 80% of its memory limit, or without one half of its machine's memory."
                    maximum: 4294967295
                    minimum: 32.0
                    type: integer
                  nodeSelector:
                    additionalProperties:
                      type: string
                    description: The labels of the nodes that the pods may run on.
                    type: object
                  podSecurityContext:
                    description: >-
                      The pods' security context. It replaces the user and the groups that the hub
                      would choose, so `{}` leaves them to OpenShift. runAsNonRoot and seccompProfile
                      keep their defaults, true and RuntimeDefault, unless it sets them.
                    properties:
                      appArmorProfile:
                        description: >-
                          appArmorProfile is the AppArmor options to use by the containers in this pod.
                          Note that this field cannot be set when spec.os.name is windows.
                        properties:
                          localhostProfile:
                            description: >-
                              localhostProfile indicates a profile loaded on the node that should be used.
                              The profile must be preconfigured on the node to work. Must match the loaded name
                              of the profile. Must be set if and only if type is "Localhost".
                            type: string
                          type:
                            description: "type indicates which kind of AppArmor profile will be applied. Valid options are: Localhost - a profile pre-loaded on the node. RuntimeDefault - the container runtime's default profile. Unconfined - no AppArmor enforcement."
                            type: string
                        required:
                        - type
                        type: object
                      fsGroup:
                        description: "A special supplemental group that applies to all containers in a pod. Some volume types allow the Kubelet to change the ownership of that volume to be owned by the pod: 1. The owning GID will be the FSGroup 2. The setgid bit is set (new files created in the volume will be owned by FSGroup) 3. The permission bits are OR'd with rw-rw---- If unset, the Kubelet will not modify the ownership and permissions of any volume. Note that this field cannot be set when spec.os.name is windows."
                        format: int64
                        type: integer
                      fsGroupChangePolicy:
                        description: "fsGroupChangePolicy defines behavior of changing ownership and permission of the volume before being exposed inside Pod. This field will only apply to volume types which support fsGroup based ownership(and permissions). It will have no effect on ephemeral volume types such as: secret, configmaps and emptydir. Valid values are \"OnRootMismatch\" and \"Always\". If not specified, \"Always\" is used. Note that this field cannot be set when spec.os.name is windows."
                        type: string
                      runAsGroup:
                        description: >-
                          The GID to run the entrypoint of the container process. Uses runtime default if
                          unset. May also be set in SecurityContext. If set in both SecurityContext and
                          PodSecurityContext, the value specified in SecurityContext takes precedence for
                          that container. Note that this field cannot be set when spec.os.name is windows.
                        format: int64
                        type: integer
                      runAsNonRoot:
                        description: >-
                          Indicates that the container must run as a non-root user. If true, the Kubelet
                          will validate the image at runtime to ensure that it does not run as UID 0 (root)
                          and fail to start the container if it does. If unset or false, no such
                          validation will be performed. May also be set in SecurityContext. If set in both
                          SecurityContext and PodSecurityContext, the value specified in SecurityContext takes
                          precedence.
                        type: boolean
                      runAsUser:
                        description: >-
                          The UID to run the entrypoint of the container process. Defaults to user
                          specified in image metadata if unspecified. May also be set in SecurityContext. If set
                          in both SecurityContext and PodSecurityContext, the value specified in
                          SecurityContext takes precedence for that container. Note that this field cannot be set
                          when spec.os.name is windows.
                        format: int64
                        type: integer
                      seLinuxChangePolicy:
                        description: "seLinuxChangePolicy defines how the container's SELinux label is applied to all volumes used by the Pod. It has no effect on nodes that do not support SELinux or to volumes does not support SELinux. Valid values are \"MountOption\" and \"Recursive\". \"Recursive\" means relabeling of all files on all Pod volumes by the container runtime. This may be slow for large volumes, but allows mixing privileged and unprivileged Pods sharing the same volume on the same node. \"MountOption\" mounts all eligible Pod volumes with `-o context` mount option. This requires all Pods that share the same volume to use the same SELinux label. It is not possible to share the same volume among privileged and unprivileged Pods. Eligible volumes are in-tree FibreChannel and iSCSI volumes, and all CSI volumes whose CSI driver announces SELinux support by setting spec.seLinuxMount: true in their CSIDriver instance. Other volumes are always re-labelled recursively. \"MountOption\" value is allowed only when SELinuxMount feature gate is enabled. If not specified and SELinuxMount feature gate is enabled, \"MountOption\" is used. If not specified and SELinuxMount feature gate is disabled, \"MountOption\" is used for ReadWriteOncePod volumes and \"Recursive\" for all other volumes. This field affects only Pods that have SELinux label set, either in PodSecurityContext or in SecurityContext of all containers. All Pods that use the same volume should use the same seLinuxChangePolicy, otherwise some pods can get stuck in ContainerCreating state. Note that this field cannot be set when spec.os.name is windows."
                        type: string
                      seLinuxOptions:
                        description: >-
                          The SELinux context to be applied to all containers. If unspecified, the
                          container runtime will allocate a random SELinux context for each container. May also
                          be set in SecurityContext. If set in both SecurityContext and PodSecurityContext,
                          the value specified in SecurityContext takes precedence for that container. Note
                          that this field cannot be set when spec.os.name is windows.
                        properties:
                          level:
                            description: Level is SELinux level label that applies to the container.
                            type: string
                          role:
                            description: Role is a SELinux role label that applies to the container.
                            type: string
                          type:
                            description: Type is a SELinux type label that applies to the container.
                            type: string
                          user:
                            description: User is a SELinux user label that applies to the container.
                            type: string
                        type: object
                      seccompProfile:
                        description: >-
                          The seccomp options to use by the containers in this pod. Note that this field
                          cannot be set when spec.os.name is windows.
                        properties:
                          localhostProfile:
                            description: >-
                              localhostProfile indicates a profile defined in a file on the node should be
                              used. The profile must be preconfigured on the node to work. Must be a descending
                              path, relative to the kubelet's configured seccomp profile location. Must be set
                              if type is "Localhost". Must NOT be set for any other type.
                            type: string
                          type:
                            description: "type indicates which kind of seccomp profile will be applied. Valid options are: Localhost - a profile defined in a file on the node should be used. RuntimeDefault - the container runtime default profile should be used. Unconfined - no profile should be applied."
                            type: string
                        required:
                        - type
                        type: object
                      supplementalGroups:
                        description: >-
                          A list of groups applied to the first process run in each container, in
                          addition to the container's primary GID and fsGroup (if specified). If the
                          SupplementalGroupsPolicy feature is enabled, the supplementalGroupsPolicy field determines
                          whether these are in addition to or instead of any group memberships defined in the
                          container image. If unspecified, no additional groups are added, though group
                          memberships defined in the container image may still be used, depending on the
                          supplementalGroupsPolicy field. Note that this field cannot be set when spec.os.name
                          is windows.
                        items:
                          format: int64
                          type: integer
                        type: array
                      supplementalGroupsPolicy:
                        description: >-
                          Defines how supplemental groups of the first container processes are
                          calculated. Valid values are "Merge" and "Strict". If not specified, "Merge" is used.
                          (Alpha) Using the field requires the SupplementalGroupsPolicy feature gate to be
                          enabled and the container runtime must implement support for this feature. Note that
                          this field cannot be set when spec.os.name is windows.
                        type: string
                      sysctls:
                        description: >-
                          Sysctls hold a list of namespaced sysctls used for the pod. Pods with
                          unsupported sysctls (by the container runtime) might fail to launch. Note that this field
                          cannot be set when spec.os.name is windows.
                        items:
                          description: Sysctl defines a kernel parameter to be set
                          properties:
                            name:
                              description: Name of a property to set
                              type: string
                            value:
                              description: Value of a property to set
                              type: string
                          required:
                          - name
                          - value
                          type: object
                        type: array
                      windowsOptions:
                        description: >-
                          The Windows specific settings applied to all containers. If unspecified, the
                          options within a container's SecurityContext will be used. If set in both
                          SecurityContext and PodSecurityContext, the value specified in SecurityContext takes
                          precedence. Note that this field cannot be set when spec.os.name is linux.
                        properties:
                          gmsaCredentialSpec:
                            description: >-
                              GMSACredentialSpec is where the GMSA admission webhook
                              (https://github.com/kubernetes-sigs/windows-gmsa) inlines the contents of the GMSA credential spec named
                              by the GMSACredentialSpecName field.
                            type: string
                          gmsaCredentialSpecName:
                            description: GMSACredentialSpecName is the name of the GMSA credential spec to use.
                            type: string
                          hostProcess:
                            description: >-
                              HostProcess determines if a container should be run as a 'Host Process'
                              container. All of a Pod's containers must have the same effective HostProcess value (it
                              is not allowed to have a mix of HostProcess containers and non-HostProcess
                              containers). In addition, if HostProcess is true then HostNetwork must also be set to
                              true.
                            type: boolean
                          runAsUserName:
                            description: >-
                              The UserName in Windows to run the entrypoint of the container process.
                              Defaults to the user specified in image metadata if unspecified. May also be set in
                              PodSecurityContext. If set in both SecurityContext and PodSecurityContext, the value
                              specified in SecurityContext takes precedence.
                            type: string
                        type: object
                    type: object
                  poolForwarding:
                    description: "What takes traffic for pool addresses from a node to its Envoy: KubeProxy or Forwarder. The Forwarder needs no NodePorts and no EndpointSlices, and is as quick with 10,000 load balancers as with ten. It needs the chart's `forwarder.enabled`, and preserveClientAddress. Default: KubeProxy."
                    enum:
                    - KubeProxy
                    - Forwarder
                    type: string
                  preserveClientAddress:
                    description: "Whether Envoy sees each client's own address (`externalTrafficPolicy: Local` on front Services). Without it any management node takes traffic, but source ranges hold only for clients outside that cluster. Default: true."
                    type: boolean
                  priorityClassName:
                    description: The pods' priority class.
                    type: string
                  providerEnforcesSourceRanges:
                    description: "Whether the provider's balancer enforces a front Service's loadBalancerSourceRanges. If it hides clients and does not, a load balancer with source ranges admits nobody. Default: false."
                    type: boolean
                  providerNodePorts:
                    description: "Whether the front Services of a provider take NodePorts of the management cluster, which most clouds need. Default: true, except for a front Service that MetalLB, Cilium or kube-vip has given its address."
                    type: boolean
                  replicas:
                    description: "The pods of a Deployment. Default: 2."
                    maximum: 1000.0
                    minimum: 1.0
                    type: integer
                  resources:
                    description: "Each Envoy's resources. Default: requests of 50m CPU and 96Mi memory, and no limit."
                    properties:
                      claims:
                        description: >-
                          Claims lists the names of resources, defined in spec.resourceClaims, that are
                          used by this container. This is an alpha field and requires enabling the
                          DynamicResourceAllocation feature gate. This field is immutable. It can only be set for
                          containers.
                        items:
                          description: ResourceClaim references one entry in PodSpec.ResourceClaims.
                          properties:
                            name:
                              description: >-
                                Name must match the name of one entry in pod.spec.resourceClaims of the Pod
                                where this field is used. It makes that resource available inside a container.
                              type: string
                            request:
                              description: >-
                                Request is the name chosen for a request in the referenced claim. If empty,
                                everything from the claim is made available, otherwise only the result of this
                                request.
                              type: string
                          required:
                          - name
                          type: object
                        type: array
                      limits:
                        additionalProperties:
                          description: "Quantity is a fixed-point representation of a number. It provides convenient marshaling/unmarshaling in JSON and YAML, in addition to String() and AsInt64() accessors. The serialization format is: ``` <quantity> ::= <signedNumber><suffix> (Note that <suffix> may be empty, from the \"\" case in <decimalSI>.) <digit> ::= 0 | 1 | ... | 9 <digits> ::= <digit> | <digit><digits> <number> ::= <digits> | <digits>.<digits> | <digits>. | .<digits> <sign> ::= \"+\" | \"-\" <signedNumber> ::= <number> | <sign><number> <suffix> ::= <binarySI> | <decimalExponent> | <decimalSI> <binarySI> ::= Ki | Mi | Gi | Ti | Pi | Ei (International System of units; See: http://physics.nist.gov/cuu/Units/binary.html) <decimalSI> ::= m | \"\" | k | M | G | T | P | E (Note that 1024 = 1Ki but 1000 = 1k; I didn't choose the capitalization.) <decimalExponent> ::= \"e\" <signedNumber> | \"E\" <signedNumber> ``` No matter which of the three exponent forms is used, no quantity may represent a number greater than 2^63-1 in magnitude, nor may it have more than 3 decimal places. Numbers larger or more precise will be capped or rounded up. (E.g.: 0.1m will rounded up to 1m.) This may be extended in the future if we require larger or smaller quantities. When a Quantity is parsed from a string, it will remember the type of suffix it had, and will use the same type again when it is serialized. Before serializing, Quantity will be put in \"canonical form\". This means that Exponent/suffix will be adjusted up or down (with a corresponding increase or decrease in Mantissa) such that: - No precision is lost - No fractional digits will be emitted - The exponent (or suffix) is as large as possible. The sign will be omitted unless the number is negative. Examples: - 1.5 will be serialized as \"1500m\" - 1.5Gi will be serialized as \"1536Mi\" Note that the quantity will NEVER be internally represented by a floating point number. That is the whole point of this exercise. Non-canonical values will still parse as long as they are well formed, but will be re-emitted in their canonical form. (So always use canonical form, or don't diff.) This format is intended to make it difficult to use these numbers without writing some sort of special handling code in the hopes that that will cause implementors to also use a fixed point implementation."
                          x-kubernetes-int-or-string: true
                        description: "Limits describes the maximum amount of compute resources allowed. More info: https://kubernetes.io/docs/concepts/configuration/manage-resources-containers/"
                        type: object
                      requests:
                        additionalProperties:
                          description: "Quantity is a fixed-point representation of a number. It provides convenient marshaling/unmarshaling in JSON and YAML, in addition to String() and AsInt64() accessors. The serialization format is: ``` <quantity> ::= <signedNumber><suffix> (Note that <suffix> may be empty, from the \"\" case in <decimalSI>.) <digit> ::= 0 | 1 | ... | 9 <digits> ::= <digit> | <digit><digits> <number> ::= <digits> | <digits>.<digits> | <digits>. | .<digits> <sign> ::= \"+\" | \"-\" <signedNumber> ::= <number> | <sign><number> <suffix> ::= <binarySI> | <decimalExponent> | <decimalSI> <binarySI> ::= Ki | Mi | Gi | Ti | Pi | Ei (International System of units; See: http://physics.nist.gov/cuu/Units/binary.html) <decimalSI> ::= m | \"\" | k | M | G | T | P | E (Note that 1024 = 1Ki but 1000 = 1k; I didn't choose the capitalization.) <decimalExponent> ::= \"e\" <signedNumber> | \"E\" <signedNumber> ``` No matter which of the three exponent forms is used, no quantity may represent a number greater than 2^63-1 in magnitude, nor may it have more than 3 decimal places. Numbers larger or more precise will be capped or rounded up. (E.g.: 0.1m will rounded up to 1m.) This may be extended in the future if we require larger or smaller quantities. When a Quantity is parsed from a string, it will remember the type of suffix it had, and will use the same type again when it is serialized. Before serializing, Quantity will be put in \"canonical form\". This means that Exponent/suffix will be adjusted up or down (with a corresponding increase or decrease in Mantissa) such that: - No precision is lost - No fractional digits will be emitted - The exponent (or suffix) is as large as possible. The sign will be omitted unless the number is negative. Examples: - 1.5 will be serialized as \"1500m\" - 1.5Gi will be serialized as \"1536Mi\" Note that the quantity will NEVER be internally represented by a floating point number. That is the whole point of this exercise. Non-canonical values will still parse as long as they are well formed, but will be re-emitted in their canonical form. (So always use canonical form, or don't diff.) This format is intended to make it difficult to use these numbers without writing some sort of special handling code in the hopes that that will cause implementors to also use a fixed point implementation."
                          x-kubernetes-int-or-string: true
                        description: "Requests describes the minimum amount of compute resources required. If Requests is omitted for a container, it defaults to Limits if that is explicitly specified, otherwise to an implementation-defined value. Requests cannot exceed Limits. More info: https://kubernetes.io/docs/concepts/configuration/manage-resources-containers/"
                        type: object
                    type: object
                  tolerations:
                    description: The pods' tolerations.
                    items:
                      description: >-
                        The pod this Toleration is attached to tolerates any taint that matches the
                        triple <key,value,effect> using the matching operator <operator>.
                      properties:
                        effect:
                          description: >-
                            Effect indicates the taint effect to match. Empty means match all taint
                            effects. When specified, allowed values are NoSchedule, PreferNoSchedule and NoExecute.
                          type: string
                        key:
                          description: >-
                            Key is the taint key that the toleration applies to. Empty means match all
                            taint keys. If the key is empty, operator must be Exists; this combination means to
                            match all values and all keys.
                          type: string
                        operator:
                          description: >-
                            Operator represents a key's relationship to the value. Valid operators are
                            Exists and Equal. Defaults to Equal. Exists is equivalent to wildcard for value, so
                            that a pod can tolerate all taints of a particular category.
                          type: string
                        tolerationSeconds:
                          description: >-
                            TolerationSeconds represents the period of time the toleration (which must be
                            of effect NoExecute, otherwise this field is ignored) tolerates the taint. By
                            default, it is not set, which means tolerate the taint forever (do not evict). Zero
                            and negative values will be treated as 0 (evict immediately) by the system.
                          format: int64
                          type: integer
                        value:
                          description: >-
                            Value is the taint value the toleration matches to. If the operator is Exists,
                            the value should be empty, otherwise just a regular string.
                          type: string
                      type: object
                    type: array
                  workers:
                    description: "Each Envoy's worker threads. Default: 2."
                    maximum: 256.0
                    minimum: 1.0
                    type: integer
                  workload:
                    description: "Deployment or DaemonSet. Default: a DaemonSet on the pool's nodes if the Proxy serves pool addresses and preserves client addresses, since a node without a pod would drop traffic; otherwise a Deployment."
                    enum:
                    - Deployment
                    - DaemonSet
                    type: string
                type: object
              reservedCIDRs:
                description: >-
                  The networks in which no tenant may have a node, whatever its backendCIDRs say.
                  List the management cluster's pod and Service networks, and whatever else Envoy
                  reaches but must never dial.
                items:
                  format: cidr
                  type: string
                maxItems: 256
                type: array
              tenant:
                description: The value of each field that a Tenant leaves out.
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
            type: object
          status:
            description: What the hub makes of its settings.
            properties:
              conditions:
                default: []
                description: "Ready: whether the settings are in force."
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
            type: object
        required: []
        title: HubConfig
        type: object
        x-kubernetes-validations:
        - message: the HubConfig must be named default
          rule: self.metadata.name == 'default'
        - message: "addresses belong to one Proxy: set external on a Proxy"
          rule: "!has(self.spec.proxy) || !has(self.spec.proxy.external)"
        - message: "clientAddress ProxyProtocol needs balancerCIDRs: list the networks that the balancer connects from"
          rule: "!has(self.spec.proxy) || !has(self.spec.proxy.clientAddress) || self.spec.proxy.clientAddress != 'ProxyProtocol' || (has(self.spec.proxy.balancerCIDRs) && size(self.spec.proxy.balancerCIDRs) > 0)"
        - message: >-
            tenant.domain has at most 132 characters, since each Tenant's name goes before
            it
          rule: "!has(self.spec.tenant) || !has(self.spec.tenant.domain) || size(self.spec.tenant.domain) <= 132"
    served: true
    storage: true
    subresources:
      status: {}
