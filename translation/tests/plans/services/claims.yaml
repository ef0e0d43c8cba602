# Which Services are ours, and how they come and go.
nodes:
  a:
    metadata: {labels: {pool: edge}}
    status: {addresses: [{type: InternalIP, address: 10.0.0.1}], conditions: [{type: Ready, status: "True"}]}
services:
  foreign-address:
    spec: &plain {type: LoadBalancer, selector: {app: web}, ports: [{port: 80, protocol: TCP, nodePort: 30080}]}
    status: &foreign {loadBalancer: {ingress: [{ip: 192.0.2.7, ipMode: VIP}]}}
  foreign-class: {spec: {<<: *plain, loadBalancerClass: example.com/lb}}
  of-a-cloud: {metadata: &cloud {finalizers: [service.kubernetes.io/load-balancer-cleanup]}, spec: *plain}
  of-a-cloud-after-all:
    metadata: *cloud
    spec: *plain
    status:
      conditions:
        - {type: fairlead.dev/Ready, status: "False", reason: Pending, message: "", lastTransitionTime: "2020-01-01T00:00:00Z"}
  own-class-despite-a-cloud: {metadata: *cloud, spec: {<<: *plain, loadBalancerClass: fairlead.dev/lb}}
  guarded-but-foreign: {metadata: {annotations: {fairlead.dev/source-ranges: 10.0.0.0/8}}, spec: *plain, status: *foreign}
  of-the-hub: {metadata: {labels: {app.kubernetes.io/name: fairlead-hub}}, spec: *plain}
  adopt-misspelt: {metadata: {annotations: {fairlead.dev/adpot: "true"}}, spec: *plain, status: *foreign}
  adopt-denied: {metadata: &adopt {annotations: {fairlead.dev/adopt: "True"}}, spec: *plain, status: *foreign}
  adopt-granted: {metadata: *adopt, spec: *plain, status: *foreign}
  annotation-removed:
    spec: *plain
    status: &adopted
      loadBalancer: {ingress: [{ip: 192.0.2.7, ipMode: Proxy}]}
      conditions:
        - {type: example.com/Other, status: "True", reason: Other, message: "", lastTransitionTime: "2020-01-01T00:00:00Z"}
        - {type: fairlead.dev/Adopted, status: "True", reason: Adopted, message: 192.0.2.7, lastTransitionTime: "2020-01-01T00:00:00Z"}
  handed-back:
    metadata: &decline {annotations: {fairlead.dev/adopt: "false"}}
    spec: *plain
    status: *adopted
  declined-new: {metadata: *decline, spec: *plain}
  declined-foreign: {metadata: *decline, spec: *plain, status: *foreign}
  declined-live:
    metadata: *decline
    spec: *plain
    status:
      loadBalancer: {ingress: [{ip: 192.0.2.9, ipMode: Proxy}]}
      conditions:
        - {type: fairlead.dev/Ready, status: "True", reason: Serving, message: "", lastTransitionTime: "2020-01-01T00:00:00Z"}
  declined-own-class: {metadata: *decline, spec: {<<: *plain, loadBalancerClass: fairlead.dev/lb}}
  type-changed: {metadata: *adopt, spec: {type: ClusterIP}, status: *adopted}
  class-changed:
    spec: {<<: *plain, loadBalancerClass: example.com/lb}
    status: &served
      loadBalancer: {ingress: [{ip: 192.0.2.10, ipMode: VIP}]}
      conditions:
        - {type: fairlead.dev/Ready, status: "True", reason: Serving, message: "", lastTransitionTime: "2020-01-01T00:00:00Z"}
  being-deleted:
    metadata: {deletionTimestamp: "2020-01-01T00:00:00Z", finalizers: [example.com/cleanup]}
    spec: *plain
    status: *served
  cleared-while-adopting:
    metadata: *adopt
    spec: *plain
    status:
      conditions:
        - {type: fairlead.dev/Adopted, status: "False", reason: Adopting, message: 192.0.2.11, lastTransitionTime: "2020-01-01T00:00:00Z"}
hub:
  adopt-denied: {addresses: [192.0.2.8]}
  adopt-granted: {addresses: [192.0.2.7]}
