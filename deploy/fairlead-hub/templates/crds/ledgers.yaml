# Generated from api by `make generate`.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    argocd.argoproj.io/sync-options: Delete=false
    helm.sh/resource-policy: keep
  name: ledgers.fairlead.dev
spec:
  group: fairlead.dev
  names:
    categories:
    - fairlead
    kind: Ledger
    plural: ledgers
    singular: ledger
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.proxy
      name: Proxy
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: One page of the hub's allocations. Back these up, and do not edit them.
        properties:
          spec:
            description: >-
              The claims on 16 neighbouring ports or addresses. Whoever wants one of them
              must write this object, so no two get the same. They are in the spec because a
              restore from backup drops status.
            properties:
              claims:
                description: The ports or addresses that are held, or once were.
                items:
                  description: One port or address.
                  properties:
                    owner:
                      description: "The present or last holder: `NAMESPACE/FRONT-SERVICE` for an address, `NAMESPACE/LOAD-BALANCER` for a port. An address that a provider gave on request is listed as released, under its load balancer."
                      type: string
                    port:
                      description: For a listener port, the port that clients dial, such as `80/TCP`.
                      type: string
                    releasedAt:
                      description: "When the owner released the port or address. Absent: it is held."
                      format: date-time
                      type: string
                    value:
                      description: The port or address. For an external Proxy it is both, such as `192.0.2.1:80`.
                      type: string
                  required:
                  - owner
                  - value
                  type: object
                type: array
              proxy:
                description: "The Proxy in this namespace whose listener ports these are. Absent: they are pool addresses."
                type: string
            required:
            - claims
            type: object
        required:
        - spec
        title: Ledger
        type: object
    served: true
    storage: true
