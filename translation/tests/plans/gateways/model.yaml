kind: Gateway
metadata:
  name: front
  namespace: shop
  annotations:
    fairlead.dev/idle-timeout: 5m
    fairlead.dev/share-address: Edge
    fairlead.dev/source-ranges: 192.0.2.0/24, 2001:db8::/32
    fairlead.dev/acess-log: "true"
    example.com/tier: gold
spec:
  gatewayClassName: fairlead
  addresses: [{value: 192.0.2.1}, {type: IPAddress}]
  infrastructure: {labels: {team: shop}, annotations: {example.com/zone: a}}
  listeners:
    - {name: http, protocol: HTTP, port: 80, hostname: "*.shop.test"}
    - {name: tls, protocol: TLS, port: 443, tls: {mode: Passthrough}}
    - {name: tcp, protocol: TCP, port: 53}
    - {name: udp, protocol: UDP, port: 53}
---
kind: HTTPRoute
metadata: {name: site, namespace: shop}
spec:
  parentRefs: [{name: front}]
  hostnames: [www.shop.test, "*.test", other.example]
  rules:
    - matches:
        - path: {type: PathPrefix, value: /api/}
          method: POST
          headers: [{name: X-Version, value: "2"}, {name: x-version, value: ignored}]
          queryParams: [{name: id, type: RegularExpression, value: "[0-9]+"}]
      filters:
        - {type: URLRewrite, urlRewrite: {path: {type: ReplacePrefixMatch, replacePrefixMatch: ""}}}
        - type: RequestHeaderModifier
          requestHeaderModifier: {set: [{name: Host, value: inner.test}, {name: X-Rate, value: 100%}], remove: [Cookie]}
        - {type: RequestMirror, requestMirror: {backendRef: {name: cart, port: 80}, fraction: {numerator: 1, denominator: 8}}}
        - {type: CORS, cors: {allowOrigins: ["https://*.shop.test"], allowMethods: [GET]}}
      timeouts: {request: 1m30s, backendRequest: 500ms}
      retry: {codes: [503, 502], attempts: 2, backoff: 100ms}
      backendRefs:
        - name: web
          port: 80
          weight: 3
          filters: [{type: ResponseHeaderModifier, responseHeaderModifier: {add: [{name: X-Track, value: stable}]}}]
        - {name: gone, port: 80}
        - {name: web, port: 443, weight: 0}
    - matches: [{path: {type: Exact, value: /old}}]
      filters:
        - type: RequestRedirect
          requestRedirect: {scheme: https, statusCode: 308, path: {type: ReplaceFullPath, replaceFullPath: /new}}
---
kind: GRPCRoute
metadata: {name: calls, namespace: shop}
spec:
  parentRefs: [{name: front, port: 80}]
  rules:
    - matches:
        - method: {service: shop.Cart, method: Add}
        - method: {service: shop.Stock}
        - method: {method: Ping}
        - method: {type: RegularExpression, service: "^shop\\.v[12]$"}
      backendRefs: [{name: cart, port: 80}, {name: gone, port: 80}]
---
kind: TLSRoute
metadata: {name: sealed, namespace: shop}
spec: {parentRefs: [{name: front}], hostnames: [db.test], rules: [{backendRefs: [{name: web, port: 443}]}]}
---
kind: TCPRoute
metadata: {name: stream, namespace: shop}
spec:
  parentRefs: [{name: front}]
  rules:
    - backendRefs:
        - {name: web, port: 80, weight: 2}
        - {name: web, port: 80, weight: 5}
        - {name: cart, port: 80, weight: 2}
        - {name: till, namespace: bank, port: 80}
---
kind: UDPRoute
metadata: {name: names, namespace: shop}
spec: {parentRefs: [{name: front}], rules: [{backendRefs: [{name: web, port: 53}]}]}
