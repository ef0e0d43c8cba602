# Generated from api by `make generate`.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    argocd.argoproj.io/sync-options: Delete=false
    helm.sh/resource-policy: keep
  name: nodesets.fairlead.dev
spec:
  group: fairlead.dev
  names:
    categories:
    - fairlead
    kind: NodeSet
    plural: nodesets
    singular: nodeset
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.admitted
      name: Nodes
      type: integer
    - jsonPath: .status.conditions[?(@.type=="Accepted")].status
      name: Accepted
      type: string
    - jsonPath: .status.conditions[?(@.type=="Accepted")].reason
      name: Reason
      type: string
    - jsonPath: .status.conditions[?(@.type=="Accepted")].message
      name: Message
      priority: 1
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: The nodes that a tenant's agent has announced. The hub writes it.
        properties:
          spec:
            default: {}
            description: The nodes of one tenant cluster that may get traffic.
            properties:
              healthPort:
                description: "The port on which every node answers GET /healthz, as kube-proxy does. It shows which nodes are alive where no failed connection can: for UDP. Zero: there is none."
                maximum: 4294967295.0
                minimum: 0.0
                type: integer
              nodes:
                description: The nodes, ordered by name.
                items:
                  description: A node of a tenant cluster.
                  properties:
                    addresses:
                      description: The node's addresses, at most one for each family.
                      items:
                        description: An address of a node.
                        properties:
                          ip:
                            description: The IP address.
                            type: string
                          since:
                            description: >-
                              When the tenant first claimed the address, in milliseconds since 1970. This
                              decides between two tenants that claim one address. The hub sets it, and it is no
                              part of the digest.
                            pattern: ^[0-9]{1,19}$
                            type: string
                        type: object
                      type: array
                    name:
                      description: The node's name.
                      type: string
                    notReady:
                      description: >-
                        Whether the node's kubelet reports it as not ready. Such a node is used only
                        when no other is left.
                      type: boolean
                    zone:
                      description: The node's topology zone, if it has one.
                      type: string
                  type: object
                type: array
              tunnelFault:
                description: >-
                  Why no connector of the cluster has a tunnel. Empty if one has, or if nothing
                  needs the tunnel.
                type: string
            type: object
          status:
            description: Which nodes the hub admits.
            properties:
              admitted:
                default: 0
                description: How many nodes may get traffic.
                maximum: 4294967295
                minimum: 0.0
                type: integer
              conditions:
                default: []
                description: "Accepted: whether every address of every node is admitted, and the health port too."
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
              refused:
                description: The first hundred addresses that get no traffic.
                items:
                  description: An address of a node that gets no traffic.
                  properties:
                    address:
                      description: The address that gets no traffic.
                      type: string
                    message:
                      description: The cause and the remedy.
                      type: string
                    node:
                      description: The name of the node.
                      type: string
                    reason:
                      description: Why the address is refused, in one CamelCase word.
                      type: string
                  required:
                  - address
                  - message
                  - node
                  - reason
                  type: object
                type: array
            type: object
        required: []
        title: NodeSet
        type: object
    served: true
    storage: true
    subresources:
      status: {}
