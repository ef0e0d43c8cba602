# UDP with affinity, on a subset of two nodes, one from each zone.
tenant: east
name: shop-dns
families: [IPv4]
listenerPorts: {53/UDP: 10002}
subsetSize: 2
spec:
  origin: {kind: Service, namespace: shop, name: dns, uid: "3"}
  addressing: {families: [IPv4]}
  affinitySeconds: 10800
  sourceRanges: {cidrs: [192.0.2.0/24]}
  listeners:
    - {port: 53, protocol: UDP, accessLog: true, backends: [{weight: 1, nodePort: {port: 30053, families: [IPv4]}}]}
nodes:
  healthPort: 10256
  nodes:
    - {name: a, zone: north, addresses: [{ip: 127.77.0.1}]}
    - {name: b, zone: north, addresses: [{ip: 127.77.0.2}]}
    - {name: c, zone: south, addresses: [{ip: 127.77.0.3}]}
    - {name: d, zone: south, addresses: [{ip: 127.77.0.4}]}
