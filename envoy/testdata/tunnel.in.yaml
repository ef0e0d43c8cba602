# A Service behind a tunnel: a TCP port, a UDP port, and a port that fails over to a NodePort.
tenant: east
name: shop-web
families: [IPv4]
listenerPorts: {80/TCP: 20001, 53/UDP: 20002, 5432/TCP: 20003}
nodes:
  nodes: [{name: node-1, addresses: [{ip: 127.77.0.1}]}]
podSets:
  east:
    - origin: {kind: Service, namespace: shop, name: web, uid: "1"}
      pods: [{address: 10.244.0.5}, {address: 10.244.1.9, missingPorts: [53/UDP]}]
spec:
  origin: {kind: Service, namespace: shop, name: web, uid: "1"}
  addressing: {families: [IPv4]}
  listeners:
    - {port: 80, protocol: TCP, backends: [{weight: 1, tunnel: {namespace: shop, service: web, port: 80}}]}
    - {port: 53, protocol: UDP, backends: [{weight: 1, tunnel: {namespace: shop, service: web, port: 53}}]}
    - port: 5432
      protocol: TCP
      backends:
        - {weight: 1, tunnel: {namespace: shop, service: web, port: 5432}}
        - {weight: 1, priority: 1, nodePort: {port: 30432, families: [IPv4]}}
