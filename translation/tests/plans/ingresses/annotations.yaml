kind: Ingress
metadata:
  namespace: shop
  name: honoured
  annotations:
    cert-manager.io/cluster-issuer: acme
    nginx.ingress.kubernetes.io/app-root: /app
    nginx.ingress.kubernetes.io/backend-protocol: GRPCS
    nginx.ingress.kubernetes.io/cors-allow-methods: get, POST
    nginx.ingress.kubernetes.io/denylist-source-range: 192.0.2.128/25
    nginx.ingress.kubernetes.io/enable-cors: "True"
    nginx.ingress.kubernetes.io/force-ssl-redirect: "true"
    nginx.ingress.kubernetes.io/proxy-body-size: 8m
    nginx.ingress.kubernetes.io/rewrite-target: /v1/$2
    nginx.ingress.kubernetes.io/upstream-hash-by: $http_x_user_id
    nginx.ingress.kubernetes.io/upstream-vhost: not a host
    nginx.ingress.kubernetes.io/whitelist-source-range: 192.0.2.7/24
    traefik.ingress.kubernetes.io/router.priority: "1"
spec:
  ingressClassName: fairlead
  rules:
    - host: honoured.test
      http:
        paths:
          - {path: "/api(/|$)(.*)", pathType: ImplementationSpecific, backend: &web {service: {name: web, port: {number: 80}}}}
          - {path: "/(a|b)/(.*)", pathType: ImplementationSpecific, backend: *web}
---
kind: Ingress
metadata:
  namespace: shop
  name: moved
  annotations:
    fairlead.dev/permanent-redirect: https://New.test:8443$request_uri
    ingress.kubernetes.io/permanent-redirect-code: "308"
spec:
  ingressClassName: fairlead
  rules: [{host: moved.test, http: {paths: [{path: /, pathType: Prefix, backend: {service: {name: none, port: {number: 1}}}}]}}]
---
# cert-manager has added its path in place, and the Secret does not exist yet.
kind: Ingress
metadata:
  namespace: shop
  name: guarded
  annotations:
    nginx.ingress.kubernetes.io/auth-url: http://auth.test/check
    nginx.ingress.kubernetes.io/use-regex: "true"
spec:
  ingressClassName: fairlead
  tls: [{secretName: to-be-issued}]
  rules:
    - host: guarded.test
      http:
        paths:
          - path: /.well-known/acme-challenge/token
            pathType: ImplementationSpecific
            backend: {service: {name: cm-acme-http-solver-x, port: {number: 8089}}}
          - {path: /.well-known/acme-challenge/other, pathType: Exact, backend: &web {service: {name: web, port: {number: 80}}}}
          - {path: /admin, pathType: Prefix, backend: *web}
          - {path: "/files/(?!public)", pathType: ImplementationSpecific, backend: *web}
---
kind: Service
metadata: {namespace: shop, name: cm-acme-http-solver-x}
spec: {type: NodePort, selector: {app: solver}, ports: [{port: 8089, nodePort: 30089}]}
---
kind: Ingress
metadata: {namespace: shop, name: canary, annotations: {nginx.ingress.kubernetes.io/canary: "true"}}
spec: {ingressClassName: fairlead, defaultBackend: {service: {name: web, port: {number: 80}}}}
