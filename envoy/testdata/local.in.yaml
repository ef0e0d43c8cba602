# The traffic policy Local with the PROXY protocol, source ranges and a log, under a tenant's limit.
tenant: west
name: shop-mail
families: [IPv4, IPv6]
listenerPorts: {25/TCP: 10001}
tenantConnectionLimit: 5000
subsetSize: 1
spec:
  origin: {kind: Service, namespace: shop, name: mail, uid: "2"}
  addressing: {families: [IPv4, IPv6]}
  sourceRanges: {cidrs: ["2001:db8::/32", 192.0.2.7/24, 192.0.2.0/24]}
  listeners:
    - port: 25
      protocol: TCP
      idleTimeoutSeconds: 300
      connectionLimit: 100
      accessLog: true
      upstream: {algorithm: LeastConnections, proxyProtocol: V2}
      backends:
        - weight: 1
          nodePort: {port: 30025, families: [IPv6, IPv4], healthCheckPort: 31000, placement: {nodes: {a: 3, b: 1}}}
nodes:
  nodes:
    - {name: a, addresses: [{ip: 127.77.0.1}, {ip: "::1"}]}
    - {name: b, addresses: [{ip: 127.77.0.2}]}
    - {name: c, addresses: [{ip: 127.77.0.3}]}
