# One tenant's objects, besides its Services and Secrets.
apiVersion: gateway.networking.k8s.io/v1
kind: Gateway
metadata:
  name: front
  annotations: {fairlead.dev/source-ranges: 10.99.0.0/24, fairlead.dev/idle-timeout: 15m}
spec:
  gatewayClassName: fairlead
  allowedListeners: {namespaces: {from: Same}}
  listeners:
    - {name: http, protocol: HTTP, port: 80}
    - {name: https, protocol: HTTPS, port: 443, hostname: shop.test, tls: {certificateRefs: [{name: shop}]}}
    - {name: tls, protocol: TLS, port: 8443, hostname: shop.test, tls: {mode: Terminate, certificateRefs: [{name: shop}]}}
    - {name: tcp, protocol: TCP, port: 7000}
    - {name: udp, protocol: UDP, port: 7000}
---
apiVersion: gateway.networking.k8s.io/v1
kind: ListenerSet
metadata: {name: more}
spec:
  parentRef: {name: front}
  listeners: [{name: more, protocol: HTTP, port: 8080}]
---
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata: {name: shop}
spec:
  parentRefs: [{name: front}, {kind: ListenerSet, name: more}]
  hostnames: [shop.test]
  rules:
    - backendRefs: [{name: app, port: 80}]
    - matches: [{path: {type: RegularExpression, value: "/orders/[0-9]+"}, method: GET}]
      filters:
        - {type: RequestHeaderModifier, requestHeaderModifier: {set: [{name: x-kind, value: order}]}}
        - {type: RequestMirror, requestMirror: {backendRef: {name: app, port: 80}, percent: 10}}
        - {type: CORS, cors: {allowOrigins: ["https://*.shop.test"]}}
      timeouts: {request: 30s}
      retry: {attempts: 2, codes: [502]}
      backendRefs: [{name: app, port: 80, weight: 9}, {name: web, port: 80, weight: 1}]
    - matches: [{path: {value: /old}}]
      filters: [{type: RequestRedirect, requestRedirect: {path: {type: ReplaceFullPath, replaceFullPath: /}}}]
    - matches: [{path: {value: /named}}]
      backendRefs: [{group: fairlead.dev, kind: Router, name: names}]
    - matches: [{path: {value: /secure}}]
      backendRefs: [{name: secure, port: 443}]
---
apiVersion: fairlead.dev/v1alpha1
kind: Router
metadata: {name: names}
spec:
  identifier: {kind: HeaderToken, header: x-service}
  dtab: /svc/app => /#/k8s/NAMESPACE/tcp-80/app;
---
apiVersion: gateway.networking.k8s.io/v1
kind: BackendTLSPolicy
metadata: {name: secure}
spec:
  targetRefs: [{group: "", kind: Service, name: secure}]
  validation: {hostname: shop.test, caCertificateRefs: [{group: "", kind: ConfigMap, name: authority}]}
---
apiVersion: gateway.networking.k8s.io/v1
kind: GRPCRoute
metadata: {name: calls}
spec:
  parentRefs: [{name: front, sectionName: http}]
  hostnames: [grpc.test]
  rules: [{backendRefs: [{name: app, port: 80}]}]
---
apiVersion: gateway.networking.k8s.io/v1
kind: TLSRoute
metadata: {name: stream}
spec:
  parentRefs: [{name: front, sectionName: tls}]
  hostnames: [shop.test]
  rules: [{backendRefs: [{name: app, port: 80}]}]
---
apiVersion: gateway.networking.k8s.io/v1
kind: TCPRoute
metadata: {name: stream}
spec:
  parentRefs: [{name: front, sectionName: tcp}]
  rules: [{backendRefs: [{name: app, port: 7000}]}]
---
apiVersion: gateway.networking.k8s.io/v1
kind: UDPRoute
metadata: {name: datagrams}
spec:
  parentRefs: [{name: front, sectionName: udp}]
  rules: [{backendRefs: [{name: app, port: 7000}]}]
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata: {name: shop}
spec:
  ingressClassName: fairlead
  tls: [{hosts: [shop.test], secretName: shop}]
  rules:
    - host: shop.test
      http: {paths: [{path: /, pathType: Prefix, backend: {service: {name: app, port: {number: 80}}}}]}
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  name: admin
  annotations: {nginx.ingress.kubernetes.io/allowlist-source-range: 10.99.0.11/32}
spec:
  ingressClassName: fairlead
  tls: [{hosts: [shop.test], secretName: shop}]
  rules:
    - host: shop.test
      http: {paths: [{path: /admin, pathType: Prefix, backend: {service: {name: app, port: {number: 80}}}}]}
