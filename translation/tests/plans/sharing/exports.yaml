apiVersion: fairlead.dev/v1alpha1
kind: ExportedServiceSet
metadata: {name: west, namespace: fairlead-system}
spec:
  exportRules:
    - nameSelector: {namespace: shop, name: cart, alias: {namespace: store, name: basket}}
    - nameSelector: {namespace: shop, name: "*", alias: {namespace: store}}
    - nameSelector: {namespace: "*", name: metrics, alias: {name: stats}}
    - labelSelector:
        selector: {matchLabels: {shared: "yes"}}
        aliases:
          - {namespace: billing, name: db, alias: {name: ledger}}
    - nameSelector: {namespace: billing, name: misspelt}
  delegateTo: [games]
---
apiVersion: fairlead.dev/v1alpha1
kind: ExportedServiceSet
metadata: {name: default, namespace: fairlead-system}
spec:
  exportRules:
    - nameSelector: {namespace: shop, name: search}
    # For west, the set above has given this name away.
    - nameSelector: {namespace: billing, name: books, alias: {name: ledger}}
    - labelSelector: {selector: {matchExpressions: [{key: shared, operator: Is}]}}
---
apiVersion: fairlead.dev/v1alpha1
kind: ExportedServiceSet
metadata: {name: south, namespace: fairlead-system}
spec:
  exportRules:
    - nameSelector: {namespace: shop, name: search}
---
apiVersion: fairlead.dev/v1alpha1
kind: ExportedServiceSet
metadata: {name: west, namespace: games}
spec:
  exportRules:
    - nameSelector: {namespace: billing, name: secret}
    - nameSelector: {namespace: games, name: chess, alias: {namespace: billing}}
    - nameSelector: {namespace: "*", name: "*"}
  delegateTo: [billing]
---
apiVersion: fairlead.dev/v1alpha1
kind: ExportedServiceSet
metadata: {name: default, namespace: games}
spec:
  exportRules:
    - nameSelector: {namespace: "*", name: "*"}
---
apiVersion: fairlead.dev/v1alpha1
kind: ExportedServiceSet
metadata: {name: west, namespace: billing}
spec:
  exportRules:
    - nameSelector: {namespace: "*", name: "*"}
---
apiVersion: v1
kind: Service
metadata: {name: elsewhere, namespace: shop}
spec: {type: ExternalName, externalName: example.test}
---
apiVersion: v1
kind: Service
metadata: {name: signalling, namespace: shop}
spec: {ports: [{port: 2905, protocol: SCTP}]}
---
apiVersion: v1
kind: Service
metadata: {name: dns, namespace: shop}
spec:
  type: NodePort
  ports:
    - {name: tcp, port: 53, protocol: TCP, nodePort: 30053, appProtocol: domain}
    - {name: udp, port: 53, protocol: UDP, nodePort: 30053}
