# Each field and annotation of a Service.
nodes:
  a:
    metadata: {labels: {pool: edge}}
    status: {addresses: [{type: InternalIP, address: 10.0.0.1}], conditions: [{type: Ready, status: "True"}]}
services:
  briefly-sticky:
    spec:
      type: LoadBalancer
      sessionAffinity: ClientIP
      sessionAffinityConfig: {clientIP: {timeoutSeconds: 77}}
      ports: [{port: 80, protocol: TCP, nodePort: 30077}]
  plain:
    spec: &plain {type: LoadBalancer, selector: {app: web}, ports: [{port: 80, protocol: TCP, nodePort: 30080}]}
  annotated:
    metadata:
      annotations:
        fairlead.dev/proxy-protocol: " V2 "
        fairlead.dev/algorithm: Least Connections
        fairlead.dev/idle-timeout: 5M
        fairlead.dev/connection-limit: lots
        fairlead.dev/health-check: /Healthz
        fairlead.dev/node-selector: pool in (edge)
        fairlead.dev/share-address: Front
        fairlead.dev/acess-log: "true"
        metallb.io/loadBalancerIPs: 192.0.2.9
        argocd.argoproj.io/tracking-id: shop
        service.beta.kubernetes.io/load-balancer-source-ranges: " 198.51.100.7/24, office,2001:DB8::/32"
    spec:
      type: LoadBalancer
      loadBalancerIP: 2001:DB8::5
      sessionAffinity: ClientIP
      ports:
        - {name: u, port: 53, protocol: UDP, nodePort: 30053}
        - {name: t, port: 53, protocol: TCP, nodePort: 30053}
        - {name: s, port: 53, protocol: SCTP, nodePort: 30053}
  local:
    spec:
      <<: *plain
      externalTrafficPolicy: Local
      healthCheckNodePort: 31000
      ipFamilies: [IPv4, IPv6]
      ipFamilyPolicy: RequireDualStack
  local-stopping:
    spec: {<<: *plain, externalTrafficPolicy: Local, healthCheckNodePort: 31001}
  sctp-alone:
    spec: {type: LoadBalancer, ports: [{port: 9, protocol: SCTP, nodePort: 30009}]}
  bad-address-new:
    metadata: {annotations: {fairlead.dev/address: 192.0.2.300}}
    spec: *plain
  bad-selector-live:
    metadata: {annotations: {fairlead.dev/node-selector: "pool: edge"}}
    spec: *plain
    status: &live
      loadBalancer: {ingress: [{ip: 192.0.2.7, ipMode: Proxy}]}
      conditions:
        - {type: fairlead.dev/Ready, status: "True", reason: Serving, message: Serving., lastTransitionTime: "2020-01-01T00:00:00Z"}
  live-pending: {spec: *plain, status: *live}
  live-refused: {spec: *plain, status: *live}
  live-outdated: {spec: *plain, status: *live}
slices:
  local-4:
    metadata: {labels: {kubernetes.io/service-name: local}}
    addressType: IPv4
    ports: [{name: "", port: 8080}]
    endpoints:
      - {addresses: [10.1.0.1], nodeName: a}
      - {addresses: [10.1.0.2], nodeName: a}
      - {addresses: [10.1.1.1], nodeName: b, conditions: {ready: false, serving: true, terminating: true}}
  local-6:
    metadata: {labels: {kubernetes.io/service-name: local}}
    addressType: IPv6
    ports: [{name: "", port: 8080}]
    endpoints: [{addresses: ["fd00::1"], nodeName: a}, {addresses: ["fd00::2"], nodeName: a}]
  local-stopping-4:
    metadata: {labels: {kubernetes.io/service-name: local-stopping}}
    addressType: IPv4
    ports: [{name: "", port: 8080}]
    endpoints:
      - {addresses: [10.1.0.3], nodeName: a, conditions: {ready: false}}
      - {addresses: [10.1.1.2], nodeName: b, conditions: {ready: false, serving: true, terminating: true}}
hub:
  plain: {addresses: [lb.example.com]}
  annotated: {addresses: ["2001:db8::5"]}
  live-pending: {pending: true}
  live-refused: {refused: true}
  live-outdated: {outdated: true, addresses: [192.0.2.99]}
