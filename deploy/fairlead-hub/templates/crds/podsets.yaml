# Generated from api by `make generate`.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    argocd.argoproj.io/sync-options: Delete=false
    helm.sh/resource-policy: keep
  name: podsets.fairlead.dev
spec:
  group: fairlead.dev
  names:
    categories:
    - fairlead
    kind: PodSet
    plural: podsets
    singular: podset
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.origin.namespace
      name: Origin-Namespace
      type: string
    - jsonPath: .spec.origin.name
      name: Origin
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: >-
          The pods of a tenant's Service that Envoy reaches through the tunnel. The hub
          writes it.
        properties:
          spec:
            default: {}
            description: >-
              The pods of one Service that may get traffic. Envoy has an endpoint for each,
              and never learns their addresses.
            properties:
              more:
                description: How many pods are left out of the list.
                maximum: 4294967295.0
                minimum: 0.0
                type: integer
              origin:
                description: The Service.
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
              pods:
                description: >-
                  The ready pods or, if there are none, those that still serve while they stop. A
                  large Service lists only some.
                items:
                  description: An endpoint of a Service.
                  properties:
                    address:
                      description: The pod's IP address, which only its own cluster's connector dials.
                      type: string
                    missingPorts:
                      description: The Service's ports that this pod does not serve, such as `80/TCP`.
                      items:
                        type: string
                      type: array
                  type: object
                type: array
            type: object
        required: []
        title: PodSet
        type: object
    served: true
    storage: true
