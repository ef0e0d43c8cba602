# The agent has been told to leave Services with no class.
flags: [--classless=false]
nodes:
  a: {status: {addresses: [{type: InternalIP, address: 10.0.0.1}], conditions: [{type: Ready, status: "True"}]}}
services:
  new: {spec: &plain {type: LoadBalancer, selector: {app: web}, ports: [{port: 80, protocol: TCP, nodePort: 30080}]}}
  own-class: {spec: {<<: *plain, loadBalancerClass: fairlead.dev/lb}}
  served-before:
    spec: *plain
    status:
      loadBalancer: {ingress: [{ip: 192.0.2.9, ipMode: Proxy}]}
      conditions:
        - {type: fairlead.dev/Ready, status: "True", reason: Serving, message: "", lastTransitionTime: "2020-01-01T00:00:00Z"}
