# Generated from api by `make generate`.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    argocd.argoproj.io/sync-options: Delete=false
    helm.sh/resource-policy: keep
  name: publishedservices.fairlead.dev
spec:
  group: fairlead.dev
  names:
    categories:
    - fairlead
    kind: PublishedService
    plural: publishedservices
    singular: publishedservice
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.namespace
      name: Service-Namespace
      type: string
    - jsonPath: .spec.service
      name: Service
      type: string
    - jsonPath: .spec.externalName
      name: External-Name
      priority: 1
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: >-
          A Service that the hub's Envoys may reach through the tunnel. The agent writes
          it, in its own namespace.
        properties:
          spec:
            description: The ports of one Service that the connector may dial.
            properties:
              externalName:
                description: >-
                  The name outside the cluster that the connector resolves and dials, in place of
                  pods.
                type: string
              family:
                description: >-
                  The Service's first IP family, IPv4 or IPv6. Its pods are dialled in another
                  only if it has none in this one.
                type: string
              namespace:
                description: The Service's namespace.
                type: string
              ports:
                description: The ports that may be dialled.
                items:
                  description: One port of a Service that the connector may dial.
                  properties:
                    exportedTo:
                      additionalProperties:
                        type: boolean
                      description: "Whether each peer's load balancers and routes may use the port. The entry `default` is for the peers that have none. Absent: only this tenant's own may."
                      type: object
                    name:
                      description: The port's name, by which EndpointSlices give the port of each pod.
                      type: string
                    port:
                      description: The Service's port and its protocol, such as `80/TCP`.
                      type: string
                    targetPort:
                      description: "The port to dial at an external name. Default: the Service's port."
                      maximum: 65535.0
                      minimum: 0.0
                      type: integer
                  required:
                  - port
                  type: object
                type: array
              service:
                description: The Service's name.
                type: string
              uid:
                description: The Service's UID, from which the ids of its pods are made.
                type: string
            required:
            - namespace
            - ports
            - service
            - uid
            type: object
        required:
        - spec
        title: PublishedService
        type: object
    served: true
    storage: true
