# Each state of a node.
flags: ["--node-address-types=externalip, InternalIP"]
nodes:
  both-types:
    metadata: {labels: {topology.kubernetes.io/zone: north}}
    status:
      addresses:
        - {type: InternalIP, address: 10.0.0.1}
        - {type: InternalIP, address: "fd00::1"}
        - {type: ExternalIP, address: 198.51.100.1}
      conditions: [{type: Ready, status: "True"}]
  cordoned:
    spec: {unschedulable: true}
    status: &ready {addresses: [{type: InternalIP, address: 10.0.0.2}], conditions: [{type: Ready, status: "True"}]}
  not-ready: {status: {addresses: [{type: InternalIP, address: 10.0.0.3}], conditions: [{type: Ready, status: Unknown}]}}
  no-address: {status: {addresses: [{type: Hostname, address: no-address}]}}
  leaving: {spec: {taints: [{key: ToBeDeletedByClusterAutoscaler, effect: NoSchedule}]}, status: *ready}
  excluded: {metadata: {labels: {node.kubernetes.io/exclude-from-external-load-balancers: ""}}, status: *ready}
