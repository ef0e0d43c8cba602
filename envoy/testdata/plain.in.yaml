# A Service with nothing special. Its second port has no listener port yet, and one node is not ready.
tenant: east
name: shop-web
families: [IPv4]
listenerPorts: {80/TCP: 10000}
spec:
  origin: {kind: Service, namespace: shop, name: web, uid: "1"}
  addressing: {families: [IPv4]}
  listeners:
    - {port: 80, protocol: TCP, backends: [{weight: 1, nodePort: {port: 30080, families: [IPv4]}}]}
    - {port: 443, protocol: TCP, backends: [{weight: 1, nodePort: {port: 30443, families: [IPv4]}}]}
nodes:
  healthPort: 10256
  nodes:
    - {name: a, addresses: [{ip: 127.77.0.1}]}
    - {name: b, addresses: [{ip: 127.77.0.2}]}
    - {name: c, addresses: [{ip: 127.77.0.3}], notReady: true}
