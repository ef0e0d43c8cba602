# Generated from api by `make generate`.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    argocd.argoproj.io/sync-options: Delete=false
    helm.sh/resource-policy: keep
  name: exports.fairlead.dev
spec:
  group: fairlead.dev
  names:
    categories:
    - fairlead
    kind: Export
    plural: exports
    singular: export
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.origin.namespace
      name: Origin-Namespace
      type: string
    - jsonPath: .spec.origin.name
      name: Origin
      type: string
    - jsonPath: .status.importers
      name: Importers
      type: string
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
        description: >-
          A Service that a tenant offers to its peers. The hub writes it; edit the
          tenant's export rules instead.
        properties:
          spec:
            default: {}
            description: A Service that its cluster lets others use.
            properties:
              labels:
                additionalProperties:
                  type: string
                description: The Service's labels, which importers select by.
                type: object
                x-kubernetes-map-type: atomic
              names:
                additionalProperties:
                  description: What an export is called for a peer. With no name, that peer does not get it.
                  properties:
                    name:
                      description: The name that the peer sees.
                      type: string
                    namespace:
                      description: The namespace that the peer sees.
                      type: string
                  type: object
                description: >-
                  What the export is called for each peer, by the peer's name. The entry
                  `default` is for the peers that have none. Only the Tenant's peers get the export.
                type: object
                x-kubernetes-map-type: atomic
              origin:
                description: The exported Service.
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
              ports:
                description: The Service's ports.
                items:
                  description: One port of an export.
                  properties:
                    appProtocol:
                      description: The Service's appProtocol.
                      type: string
                    name:
                      description: The port's name in the Service.
                      type: string
                    nodePort:
                      description: >-
                        The NodePort that leads to the port. Absent until somebody imports the Service,
                        and in an offer.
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
                    port:
                      description: The port's number in the Service.
                      maximum: 4294967295.0
                      minimum: 0.0
                      type: integer
                    protocol:
                      description: The port's protocol.
                      enum:
                      - TCP
                      - UDP
                      type: string
                    tunnel:
                      description: >-
                        The port as the exporter's tunnel reaches it, in place of a NodePort. Absent in
                        an offer.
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
                  type: object
                type: array
            type: object
          status:
            description: Who gets an export.
            properties:
              conditions:
                default: []
                description: "Accepted: whether the export is offered to some peer."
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
              importers:
                description: >-
                  The tenants whose load balancers or routes send to the export, and `hub` if it
                  is offered to that peer.
                items:
                  type: string
                type: array
            type: object
        required: []
        title: Export
        type: object
    served: true
    storage: true
    subresources:
      status: {}
