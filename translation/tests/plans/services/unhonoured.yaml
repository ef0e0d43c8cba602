# Settings that cannot take effect, and whether the Service is still ready.
nodes:
  a:
    status: {addresses: [{type: InternalIP, address: 10.0.0.1}], conditions: [{type: Ready, status: "True"}]}
services:
  held:
    metadata: &bad-address {annotations: {fairlead.dev/address: nowhere}}
    spec: &plain {type: LoadBalancer, selector: {app: web}, ports: [{port: 80, protocol: TCP, nodePort: 30080}]}
    status: &live
      loadBalancer: {ingress: [{ip: 192.0.2.9, ipMode: Proxy}]}
      conditions:
        - {type: fairlead.dev/Ready, status: "True", reason: Serving, message: "", lastTransitionTime: "2020-01-01T00:00:00Z"}
  held-local: {metadata: *bad-address, spec: {<<: *plain, externalTrafficPolicy: Local}, status: *live}
  held-selector: {metadata: {annotations: {fairlead.dev/node-selector: "pool in ("}}, spec: *plain, status: *live}
  never-idle-tcp: {metadata: &never {annotations: {fairlead.dev/idle-timeout: never}}, spec: *plain}
  never-idle-udp: {metadata: *never, spec: {<<: *plain, ports: [{port: 53, protocol: UDP, nodePort: 30053}]}}
