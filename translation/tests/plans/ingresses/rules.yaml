# Paths, hosts, classes, certificates and conflicts. The test adds the Secrets good, second, mismatched and unused.
kind: Ingress
metadata: {namespace: shop, name: old, creationTimestamp: "2020-01-01T00:00:00Z"}
spec:
  ingressClassName: fairlead
  defaultBackend: &web {service: {name: web, port: {name: http}}}
  tls:
    - {hosts: [shop.test], secretName: good}
    - {hosts: [broken.test], secretName: mismatched}
    - {hosts: [rescued.test], secretName: absent}
  rules:
    - host: shop.test
      http:
        paths:
          - {path: /cart/, pathType: Prefix, backend: *web}
          - {path: /cart/, pathType: Exact, backend: *web}
          - {path: /cart, pathType: ImplementationSpecific, backend: *web}
          - {path: /lost, pathType: Prefix, backend: {service: {name: lost, port: {number: 80}}}}
          - {path: /port, pathType: Prefix, backend: {service: {name: web, port: {name: grpc}}}}
          - {path: /dns, pathType: Prefix, backend: {service: {name: dns, port: {number: 80}}}}
          - {path: /bucket, pathType: Prefix, backend: {resource: {kind: Bucket, name: b}}}
    - host: "*.shop.test"
      http: {paths: [{pathType: ImplementationSpecific, backend: *web}]}
    - host: no-http.test
---
kind: Ingress
metadata:
  namespace: shop
  name: a-young
  creationTimestamp: "2021-01-01T00:00:00Z"
  annotations: {kubernetes.io/ingress.class: fairlead}
spec:
  defaultBackend: &web {service: {name: web, port: {number: 80}}}
  tls: [{hosts: [shop.test, rescued.test], secretName: second}]
  rules: [{host: shop.test, http: {paths: [{path: /cart, pathType: Prefix, backend: *web}]}}]
---
kind: Ingress
metadata: {namespace: shop, name: other-class, annotations: {kubernetes.io/ingress.class: fairlead}}
spec: {ingressClassName: nginx, tls: [{secretName: unused}]}
---
kind: Ingress
metadata: {namespace: shop, name: no-class}
spec: {tls: [{secretName: unused}]}
---
kind: Service
metadata: {namespace: shop, name: dns}
spec: {type: ExternalName, externalName: example.com}
