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
              The claims on 16 neighbouring ports or addresses, or one tenant's claims on
              hostnames. Whoever wants a port or an address must write this object, so no two get
              the same. Claims are in the spec because a restore drops status.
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
              names:
                description: "In the Ledger `names.NAMESPACE`: the hostnames that the tenant with that namespace holds."
                items:
                  description: One hostname that a tenant holds.
                  properties:
                    hostname:
                      description: The hostname. A wildcard holds every name below it.
                      type: string
                    purpose:
                      description: "What the tenant holds the hostname for: as its Domain, for a Record, or for a Certificate."
                      enum:
                      - Domain
                      - Record
                      - Certificate
                      type: string
                    releasedAt:
                      description: >-
                        Since when no object of the tenant has asked for the hostname. The claim ends
                        ten minutes later.
                      format: date-time
                      type: string
                    since:
                      description: Since when the tenant has held the hostname.
                      format: date-time
                      type: string
                  required:
                  - hostname
                  - purpose
                  - since
                  type: object
                type: array
              newCertificates:
                description: "In the same Ledger: when the tenant got each new certificate of the last seven days."
                items:
                  description: >-
                    Time is a wrapper around time.Time which supports correct marshaling to YAML
                    and JSON. Wrappers are provided for many of the factory methods that the time
                    package offers.
                  format: date-time
                  type: string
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
