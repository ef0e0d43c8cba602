# Generated from api by `make generate`.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    argocd.argoproj.io/sync-options: Delete=false
    helm.sh/resource-policy: keep
  name: addresspools.fairlead.dev
spec:
  group: fairlead.dev
  names:
    categories:
    - fairlead
    kind: AddressPool
    plural: addresspools
    singular: addresspool
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.cidrs
      name: CIDRs
      type: string
    - jsonPath: .status.ipv4.used
      name: IPv4-Used
      type: integer
    - jsonPath: .status.ipv4.free
      name: IPv4-Free
      type: integer
    - jsonPath: .status.ipv6.used
      name: IPv6-Used
      type: integer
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
          Addresses that the network routes to nodes of the management cluster, for the
          hub to give out.
        properties:
          spec:
            description: The addresses, and the nodes that they are routed to.
            properties:
              cidrs:
                description: >-
                  The networks, of either family. One with more than two addresses keeps back its
                  first and, in IPv4, its last. An address that is removed from here stays with
                  the load balancer that has it.
                items:
                  format: cidr
                  type: string
                maxItems: 256
                minItems: 1
                type: array
              nodeSelector:
                description: "The management nodes that the networks are routed to. Absent: all."
                properties:
                  matchExpressions:
                    description: >-
                      matchExpressions is a list of label selector requirements. The requirements are
                      ANDed.
                    items:
                      description: >-
                        A label selector requirement is a selector that contains values, a key, and an
                        operator that relates the key and values.
                      properties:
                        key:
                          description: key is the label key that the selector applies to.
                          type: string
                        operator:
                          description: >-
                            operator represents a key's relationship to a set of values. Valid operators
                            are In, NotIn, Exists and DoesNotExist.
                          type: string
                        values:
                          description: >-
                            values is an array of string values. If the operator is In or NotIn, the values
                            array must be non-empty. If the operator is Exists or DoesNotExist, the values
                            array must be empty. This array is replaced during a strategic merge patch.
                          items:
                            type: string
                          type: array
                      required:
                      - key
                      - operator
                      type: object
                    type: array
                  matchLabels:
                    additionalProperties:
                      type: string
                    description: >-
                      matchLabels is a map of {key,value} pairs. A single {key,value} in the
                      matchLabels map is equivalent to an element of matchExpressions, whose key field is
                      "key", the operator is "In", and the values array contains only "value". The
                      requirements are ANDed.
                    type: object
                type: object
            required:
            - cidrs
            type: object
          status:
            description: How much of a pool is used.
            properties:
              conditions:
                default: []
                description: "Ready: whether the pool has a free address in each of its families."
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
              ipv4:
                description: How many of the pool's IPv4 addresses are used and free.
                properties:
                  free:
                    description: How many addresses or ports are free, up to 4294967295.
                    maximum: 4294967295
                    minimum: 0.0
                    type: integer
                  used:
                    description: How many addresses or ports are held.
                    maximum: 4294967295
                    minimum: 0.0
                    type: integer
                required:
                - free
                - used
                type: object
              ipv6:
                description: How many of the pool's IPv6 addresses are used and free.
                properties:
                  free:
                    description: How many addresses or ports are free, up to 4294967295.
                    maximum: 4294967295
                    minimum: 0.0
                    type: integer
                  used:
                    description: How many addresses or ports are held.
                    maximum: 4294967295
                    minimum: 0.0
                    type: integer
                required:
                - free
                - used
                type: object
              outside:
                description: >-
                  How many of the used addresses are no longer in `spec.cidrs`. Their load
                  balancers keep them.
                maximum: 4294967295
                minimum: 0.0
                type: integer
            type: object
        required:
        - spec
        title: AddressPool
        type: object
    served: true
    storage: true
    subresources:
      status: {}
