# Generated from api by `make generate`.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    argocd.argoproj.io/sync-options: Delete=false
    helm.sh/resource-policy: keep
  name: routers.fairlead.dev
spec:
  group: fairlead.dev
  names:
    categories:
    - fairlead
    kind: Router
    plural: routers
    singular: router
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.boundNames
      name: Names
      type: integer
    - jsonPath: .status.conditions[?(@.type=="ResolvedRefs")].status
      name: Resolved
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
          Sends each request to the Service that its name is delegated to. Use it as a
          backendRef of a route.
        properties:
          spec:
            description: >-
              How requests get their names, what the names are bound to, and how those
              Services are called.
            properties:
              dstPrefix:
                description: "What every name starts with. Absent: /svc."
                type: string
              dtab:
                description: "The delegation table: rules such as `/svc => /#/k8s/NAMESPACE/PORT`, parted by `;`. The last is tried first."
                type: string
              hashHeader:
                description: "The header that ConsistentHash hashes. Absent: the client's address."
                type: string
              identifier:
                description: "Where a request's name is taken from. Absent: its Host, as one segment."
                properties:
                  consume:
                    description: Whether Path removes those segments from the request.
                    type: boolean
                  header:
                    description: "The header. Absent: Host for HeaderToken, l5d-name for Header."
                    type: string
                  kind:
                    description: >-
                      HeaderToken (a header's value is one segment, and the default), Header (its
                      value is a path) or Path (the first segments of the request's path). Linkerd's names
                      for these work too.
                    enum:
                    - HeaderToken
                    - Header
                    - Path
                    - io.l5d.header.token
                    - io.l5d.header
                    - io.l5d.path
                    type: string
                  segments:
                    description: "How many segments Path takes. Absent: 1."
                    maximum: 16.0
                    minimum: 1.0
                    type: integer
                type: object
              loadBalancer:
                description: "How a node is chosen: LeastRequest (the less busy of two, and the default), RoundRobin or ConsistentHash."
                enum:
                - LeastRequest
                - RoundRobin
                - ConsistentHash
                type: string
              maxConcurrentRequests:
                description: "The most requests that each Envoy has open to one port of one Service. More get 503 at once. Absent: no limit."
                maximum: 4294967295
                minimum: 1.0
                type: integer
              nodeLocal:
                description: >-
                  Whether a request goes only to a node with a ready pod of its Service, and
                  stays on that node.
                type: boolean
              retryBudgetPercent:
                description: "Retries of failed connections, as a percentage of a Service's open requests, beyond 100 at once. 0: none. Absent: 20."
                maximum: 100.0
                minimum: 0.0
                type: integer
            required:
            - dtab
            type: object
          status:
            description: What a Router serves.
            properties:
              boundNames:
                default: 0
                description: >-
                  How many names reach a Service. Names that the table does not tell apart count
                  as one.
                maximum: 4294967295
                minimum: 0.0
                type: integer
              conditions:
                default: []
                description: "Accepted: whether this spec serves. ResolvedRefs: whether all that the serving table spells out exists."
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
              serving:
                description: The last spec that was accepted. It keeps serving while a later one is not.
                properties:
                  dstPrefix:
                    description: "What every name starts with. Absent: /svc."
                    type: string
                  dtab:
                    description: "The delegation table: rules such as `/svc => /#/k8s/NAMESPACE/PORT`, parted by `;`. The last is tried first."
                    type: string
                  hashHeader:
                    description: "The header that ConsistentHash hashes. Absent: the client's address."
                    type: string
                  identifier:
                    description: "Where a request's name is taken from. Absent: its Host, as one segment."
                    properties:
                      consume:
                        description: Whether Path removes those segments from the request.
                        type: boolean
                      header:
                        description: "The header. Absent: Host for HeaderToken, l5d-name for Header."
                        type: string
                      kind:
                        description: >-
                          HeaderToken (a header's value is one segment, and the default), Header (its
                          value is a path) or Path (the first segments of the request's path). Linkerd's names
                          for these work too.
                        enum:
                        - HeaderToken
                        - Header
                        - Path
                        - io.l5d.header.token
                        - io.l5d.header
                        - io.l5d.path
                        type: string
                      segments:
                        description: "How many segments Path takes. Absent: 1."
                        maximum: 16.0
                        minimum: 1.0
                        type: integer
                    type: object
                  loadBalancer:
                    description: "How a node is chosen: LeastRequest (the less busy of two, and the default), RoundRobin or ConsistentHash."
                    enum:
                    - LeastRequest
                    - RoundRobin
                    - ConsistentHash
                    type: string
                  maxConcurrentRequests:
                    description: "The most requests that each Envoy has open to one port of one Service. More get 503 at once. Absent: no limit."
                    maximum: 4294967295
                    minimum: 1.0
                    type: integer
                  nodeLocal:
                    description: >-
                      Whether a request goes only to a node with a ready pod of its Service, and
                      stays on that node.
                    type: boolean
                  retryBudgetPercent:
                    description: "Retries of failed connections, as a percentage of a Service's open requests, beyond 100 at once. 0: none. Absent: 20."
                    maximum: 100.0
                    minimum: 0.0
                    type: integer
                required:
                - dtab
                type: object
              unboundRules:
                description: The first hundred rules of the serving table that lead no name to a Service.
                items:
                  description: A rule that never binds.
                  properties:
                    line:
                      description: The line of the table on which the rule starts.
                      maximum: 4294967295
                      minimum: 0.0
                      type: integer
                    message:
                      description: The reason in a sentence.
                      type: string
                    reason:
                      description: Unreached, Negative, TooDeep, or Refuses for one that ends in `!` or `$`.
                      type: string
                    rule:
                      description: The rule, cut short if it is long.
                      type: string
                  required:
                  - line
                  - message
                  - reason
                  - rule
                  type: object
                type: array
            type: object
        required:
        - spec
        title: Router
        type: object
    served: true
    storage: true
    subresources:
      status: {}
