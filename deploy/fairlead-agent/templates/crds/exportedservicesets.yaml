# Generated from api by `make generate`.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    argocd.argoproj.io/sync-options: Delete=false
    helm.sh/resource-policy: keep
  name: exportedservicesets.fairlead.dev
spec:
  group: fairlead.dev
  names:
    categories:
    - fairlead
    kind: ExportedServiceSet
    plural: exportedservicesets
    singular: exportedserviceset
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.exported
      name: Exported
      type: integer
    - jsonPath: .status.imported
      name: Imported
      type: integer
    - jsonPath: .status.refused
      name: Refused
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
          The Services that the peer of this name may import. One named default is for
          every peer.
        properties:
          spec:
            default: {}
            description: The rules, and who else may write some.
            properties:
              delegateTo:
                description: >-
                  Namespaces in which a set for this peer may export that namespace's Services.
                  Only for a set in the agent's namespace.
                items:
                  maxLength: 63
                  pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                  type: string
                maxItems: 1000
                type: array
              exportRules:
                description: The rules. The first that matches a Service decides what it is exported as.
                items:
                  description: One rule.
                  properties:
                    labelSelector:
                      description: Selects Services by their labels.
                      properties:
                        aliases:
                          description: Other names for some of the Services. The first that matches applies.
                          items:
                            description: Some Services, by namespace and name.
                            properties:
                              alias:
                                description: What the Services are exported as.
                                properties:
                                  name:
                                    description: "The name. Absent or `*`: the Service's own."
                                    maxLength: 63
                                    pattern: ^(\*|[a-z0-9]([-a-z0-9]*[a-z0-9])?)$
                                    type: string
                                  namespace:
                                    description: "The namespace. Absent or `*`: the Service's own."
                                    maxLength: 63
                                    pattern: ^(\*|[a-z0-9]([-a-z0-9]*[a-z0-9])?)$
                                    type: string
                                type: object
                              name:
                                description: The Services' name, or `*` for any.
                                maxLength: 63
                                pattern: ^(\*|[a-z0-9]([-a-z0-9]*[a-z0-9])?)$
                                type: string
                              namespace:
                                description: The Services' namespace, or `*` for any.
                                maxLength: 63
                                pattern: ^(\*|[a-z0-9]([-a-z0-9]*[a-z0-9])?)$
                                type: string
                            required:
                            - name
                            - namespace
                            type: object
                            x-kubernetes-validations:
                            - message: "alias.name would give every Service one name: remove it, or name one Service in place of '*'"
                              rule: >-
                                self.name != '*' || !has(self.alias) || !has(self.alias.name) ||
                                self.alias.name == '*'
                          maxItems: 100
                          type: array
                        namespace:
                          description: "The Services' namespace. Absent or `*`: any."
                          maxLength: 63
                          pattern: ^(\*|[a-z0-9]([-a-z0-9]*[a-z0-9])?)$
                          type: string
                        selector:
                          description: The Services' labels. An empty selector matches every Service.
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
                      - selector
                      type: object
                    nameSelector:
                      description: Selects Services by namespace and name.
                      properties:
                        alias:
                          description: What the Services are exported as.
                          properties:
                            name:
                              description: "The name. Absent or `*`: the Service's own."
                              maxLength: 63
                              pattern: ^(\*|[a-z0-9]([-a-z0-9]*[a-z0-9])?)$
                              type: string
                            namespace:
                              description: "The namespace. Absent or `*`: the Service's own."
                              maxLength: 63
                              pattern: ^(\*|[a-z0-9]([-a-z0-9]*[a-z0-9])?)$
                              type: string
                          type: object
                        name:
                          description: The Services' name, or `*` for any.
                          maxLength: 63
                          pattern: ^(\*|[a-z0-9]([-a-z0-9]*[a-z0-9])?)$
                          type: string
                        namespace:
                          description: The Services' namespace, or `*` for any.
                          maxLength: 63
                          pattern: ^(\*|[a-z0-9]([-a-z0-9]*[a-z0-9])?)$
                          type: string
                      required:
                      - name
                      - namespace
                      type: object
                      x-kubernetes-validations:
                      - message: "alias.name would give every Service one name: remove it, or name one Service in place of '*'"
                        rule: >-
                          self.name != '*' || !has(self.alias) || !has(self.alias.name) ||
                          self.alias.name == '*'
                  type: object
                  x-kubernetes-validations:
                  - message: a rule has either a nameSelector or a labelSelector
                    rule: has(self.nameSelector) != has(self.labelSelector)
                maxItems: 1000
                type: array
            type: object
          status:
            description: What the rules come to.
            properties:
              conditions:
                default: []
                description: "Accepted: whether every rule is in force. Ready: whether the peer is offered every Service that they select."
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
              exported:
                default: 0
                description: How many Services the set exports.
                maximum: 4294967295
                minimum: 0.0
                type: integer
              exportedServices:
                description: The first 500 Services that the set exports.
                items:
                  description: A Service that is exported.
                  properties:
                    exportedAs:
                      description: The namespace and name that peers know it by.
                      type: string
                    hubService:
                      description: >-
                        The export's Service in the tenant's namespace of the management cluster, if
                        `hub` imports it.
                      type: string
                    importers:
                      description: The peers that import the Service.
                      items:
                        type: string
                      type: array
                    service:
                      description: The Service's namespace and name.
                      type: string
                  required:
                  - exportedAs
                  - service
                  type: object
                type: array
              imported:
                default: 0
                description: How many of the exported Services a peer imports.
                maximum: 4294967295
                minimum: 0.0
                type: integer
              refused:
                default: 0
                description: How many Services the set selects and does not export.
                maximum: 4294967295
                minimum: 0.0
                type: integer
              refusedServices:
                description: The first 100 Services that the set selects and does not export.
                items:
                  description: A Service that a rule selects, and that is not exported.
                  properties:
                    message:
                      description: The cause and the remedy.
                      type: string
                    reason:
                      description: Why the Service is not exported, in one word.
                      type: string
                    service:
                      description: The Service's namespace and name.
                      type: string
                  required:
                  - message
                  - reason
                  - service
                  type: object
                type: array
            type: object
        required: []
        title: ExportedServiceSet
        type: object
        x-kubernetes-validations:
        - message: >-
            name the set after the Tenant that it is for, or 'hub', or 'default' for all
            peers
          rule: self.metadata.name.matches('^[a-z0-9]([-a-z0-9]{0,54}[a-z0-9])?$')
    served: true
    storage: true
    subresources:
      status: {}
