# Services without NodePorts.
nodes:
  a:
    metadata: {labels: {pool: edge}}
    status: {addresses: [{type: InternalIP, address: 10.0.0.1}], conditions: [{type: Ready, status: "True"}]}
services:
  fresh:
    spec: &bare {type: LoadBalancer, selector: {app: web}, ports: [{port: 80, protocol: TCP, targetPort: http}]}
  taken: {spec: *bare}
  taken-nodeport: {spec: {type: NodePort}}
  settled: {spec: *bare}
  settled-nodeport:
    metadata:
      labels: {fairlead.dev/companion-of: settled}
      ownerReferences: [{apiVersion: v1, kind: Service, name: settled, uid: uid-settled}]
    spec:
      type: NodePort
      clusterIP: 10.96.0.9
      externalTrafficPolicy: Cluster
      internalTrafficPolicy: Cluster
      ipFamilies: [IPv4]
      sessionAffinity: None
      selector: {app: web}
      ports: [{port: 80, protocol: TCP, targetPort: http, nodePort: 30500}]
  selectorless: {spec: {type: LoadBalancer, ports: [{port: 80, protocol: TCP}, {port: 81, protocol: TCP}]}}
  selectorless-nodeport:
    metadata: {labels: {fairlead.dev/companion-of: selectorless}}
    spec: {type: NodePort, ports: [{port: 80, protocol: TCP, nodePort: 30501}]}
  sticky:
    spec:
      <<: *bare
      sessionAffinity: ClientIP
      sessionAffinityConfig: {clientIP: {timeoutSeconds: 77}}
      publishNotReadyAddresses: true
  gone-nodeport: {metadata: {labels: {fairlead.dev/companion-of: gone}}, spec: {type: NodePort}}
slices:
  by-hand:
    metadata: {labels: {kubernetes.io/service-name: selectorless}}
    addressType: IPv4
    ports: [{name: "", port: 8080, protocol: TCP}]
    endpoints: [{addresses: [10.9.0.1]}]
