# Weights and priorities, with a check that the tenant asked for. Priority 1 has no nodes, and nobody may connect.
tenant: east
name: shop-split
families: [IPv4]
listenerPorts: {80/TCP: 10003}
spec:
  origin: {kind: Service, namespace: shop, name: split, uid: "4"}
  addressing: {families: [IPv4]}
  sourceRanges: {cidrs: []}
  listeners:
    - port: 80
      protocol: TCP
      upstream: {algorithm: Random, healthCheck: {httpPath: /up}}
      backends:
        - {weight: 9, nodePort: {port: 30001, families: [IPv4]}}
        - {weight: 1, nodePort: {port: 30002, families: [IPv4], placement: {nodes: {a: 1}}}}
        - {weight: 1, priority: 1, nodePort: {port: 30003, families: [IPv6]}}
        - {weight: 1, priority: 2, nodePort: {port: 30004, families: [IPv4], placement: {nodes: {b: 1}}}}
nodes:
  nodes:
    - {name: a, addresses: [{ip: 127.77.0.1}]}
    - {name: b, addresses: [{ip: 127.77.0.2}]}
