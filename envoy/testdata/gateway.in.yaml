# A Gateway with HTTPS and TLS passthrough on one port. The last server's certificate is missing.
# The TLS route's backend is behind a tunnel.
tenant: east
name: shop-edge
families: [IPv4]
listenerPorts: {443/TCP: 10000}
promised: [shop-tls]
spec:
  origin: {kind: Gateway, namespace: shop, name: edge, uid: "1"}
  addressing: {families: [IPv4]}
  listeners:
    - port: 443
      protocol: TCP
      connectionLimit: 5000
      accessLog: true
      servers:
        - {hostname: "*.shop.test", mode: HTTPS, certificates: [shop-tls]}
        - {hostname: db.shop.test, mode: TLSPassthrough}
        - {hostname: old.shop.test, mode: HTTPS, certificates: [old-tls]}
routes:
  - origin: {kind: HTTPRoute, namespace: shop, name: web, uid: "2"}
    attachments: [{loadBalancer: shop-edge, port: 443, server: "*.shop.test", hostnames: [www.shop.test]}]
    rules:
      - matches: [{path: {mode: Prefix, value: /api}}]
        rewritePath: {value: /, prefix: true}
        requestHeaders: {set: {x-discount: 10%}}
        cors: {origins: ["https://*.shop.test"], methods: [GET]}
        shares: [{weight: 9, destination: shop/web/80}, {weight: 1}]
    destinations:
      - {name: shop/web/80, backends: [{weight: 1, nodePort: {port: 30080, families: [IPv4]}}]}
  - origin: {kind: TLSRoute, namespace: shop, name: db, uid: "3"}
    attachments: [{loadBalancer: shop-edge, port: 443, server: db.shop.test}]
    stream: [{weight: 1, destination: shop/db/5432}]
    destinations:
      - {name: shop/db/5432, backends: [{weight: 1, tunnel: {namespace: shop, service: db, port: 5432}}]}
nodes:
  nodes:
    - {name: a, addresses: [{ip: 127.77.0.1}]}
