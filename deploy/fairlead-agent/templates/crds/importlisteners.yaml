# Generated from api by `make generate`.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    argocd.argoproj.io/sync-options: Delete=false
    helm.sh/resource-policy: keep
  name: importlisteners.fairlead.dev
spec:
  group: fairlead.dev
  names:
    categories:
    - fairlead
    kind: ImportListeners
    plural: importlisteners
    singular: importlistener
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.loadBalancer
      name: Load-Balancer
      type: string
    - jsonPath: .spec.ports
      name: Ports
      priority: 1
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: >-
          Ports on which the connector takes imports into the tunnel. The agent writes
          it, in its own namespace.
        properties:
          spec:
            description: The connector's ports that lead to one of the hub's load balancers for imports.
            properties:
              loadBalancer:
                description: The name of the LoadBalancer in the hub.
                type: string
              ports:
                description: >-
                  The ports with their protocols, such as `10001/TCP`. Each number is also the
                  load balancer's port.
                items:
                  type: string
                type: array
            required:
            - loadBalancer
            - ports
            type: object
        required:
        - spec
        title: ImportListeners
        type: object
    served: true
    storage: true
