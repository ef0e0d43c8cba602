# A cluster of control plane nodes alone, beside another default implementation.
flags: [--classless=false]
nodes:
  a:
    metadata: {labels: {node.kubernetes.io/exclude-from-external-load-balancers: ""}}
    status: {addresses: [{type: InternalIP, address: 10.0.0.1}]}
services:
  classless:
    spec: &plain {type: LoadBalancer, selector: {app: web}, ports: [{port: 80, protocol: TCP, nodePort: 30080}]}
  classed: {spec: {<<: *plain, loadBalancerClass: fairlead.dev/lb}}
