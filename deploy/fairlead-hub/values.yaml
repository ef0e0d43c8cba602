image:
  repository: fairlead
  # Default: the chart's appVersion.
  tag: ""
  # Such as sha256:…. It wins over the tag.
  digest: ""
  pullPolicy: IfNotPresent

# For the pods of the hub and the relay, each as {name: SECRET}. Envoy's are set on a Proxy, or in HubConfig.
imagePullSecrets: []

replicas: 2

envoy:
  # The image of a Proxy that names none.
  image: envoyproxy/envoy:distroless-v1.40.2

# The Secret with the certificate authority. The hub creates it on a first install, unless you have.
authoritySecret: fairlead-ca

# How long the leader takes to reconcile every object once more, in case a change has failed to wake it.
sweepInterval: 30m

# The Service that agents and connectors dial. It must not be served by Fairlead itself.
agentService:
  # LoadBalancer, NodePort or ClusterIP.
  type: LoadBalancer
  port: 8443
  # Zero: Kubernetes picks one.
  nodePort: 0
  # The same two for the relay. The hub tells each agent which port to use.
  relayPort: 8445
  relayNodePort: 0
  annotations: {}
  loadBalancerClass: ""
  loadBalancerSourceRanges: []

# The relay joins Envoy to the tunnels that tenants dial, so all tunnelled traffic passes through it. It shares the
# hub's image, log, podLabels, podAnnotations and podSecurityContext.
relay:
  replicas: 2
  # How long a relay that is told to stop goes on serving its open connections. At least 30.
  drainSeconds: 60
  # The threads that carry traffic in each replica. One thread uses at most one core.
  workers: 1
  # There is no memory limit, since the relay's memory grows with the open connections.
  resources:
    requests:
      cpu: 50m
      memory: 32Mi
  # Each of the next four is the hub's while it is empty. Of the hub's affinity, only nodeAffinity is taken.
  nodeSelector: {}
  tolerations: []
  affinity: {}
  priorityClassName: ""
  # Empty: the replicas prefer different nodes.
  topologySpreadConstraints: []

# The forwarder carries the pool addresses of each Proxy with `poolForwarding: Forwarder`, in place of kube-proxy. It runs
# on every node, in the node's network and with the capability NET_ADMIN. It shares the hub's image, imagePullSecrets,
# log, podLabels and podAnnotations.
forwarder:
  enabled: false
  # A namespace that exists, admits privileged pods and has any imagePullSecrets.
  namespace: kube-system
  resources:
    requests:
      cpu: 10m
      memory: 32Mi
  # It must run on each node that has an Envoy of those Proxies.
  nodeSelector: {}
  tolerations:
    - operator: Exists
  priorityClassName: system-node-critical

# One for the hub and one for the relay, each made only with more than one replica.
podDisruptionBudget:
  enabled: true

networkPolicy:
  # Admit only Envoys to the hub's xDS port, and have the hub write a NetworkPolicy for each Proxy's Envoys.
  enabled: true
  # Who may scrape the metrics, as in a NetworkPolicy's `from`: by default any pod of this cluster. Empty: nobody.
  metricsFrom:
    - namespaceSelector: {}

admissionPolicy:
  # Keep the hub from binding its role in, or deleting, a namespace that it did not create.
  enabled: true

monitoring:
  # For the PodMonitors and the PrometheusRule, if your Prometheus selects those by a label.
  labels: {}
  # Scrape the hub, the relay and all Envoy pods. This and the next need the Prometheus Operator's CRDs.
  podMonitor:
    enabled: false
    # Such as 30s. Empty: Prometheus' default.
    interval: ""
    scrapeTimeout: ""
    metricRelabelings: []
  prometheusRule:
    enabled: false
    # Labels for every alert.
    alertLabels: {}
    # The names of alerts to leave out.
    disabled: []
  # A ConfigMap with the Grafana dashboard, labelled for Grafana's sidecar.
  dashboard:
    enabled: false
    # Empty: the release's.
    namespace: ""
    labels: {grafana_dashboard: "1"}
    annotations: {}

log:
  # error, warn, info, debug or trace.
  level: info
  # text or json.
  format: text

# There is no memory limit, since the hub's memory grows with the fleet.
resources:
  requests:
    cpu: 50m
    memory: 64Mi

podLabels: {}
podAnnotations: {}
# Set the ids to null where the platform assigns them.
podSecurityContext:
  runAsNonRoot: true
  runAsUser: 65532
  runAsGroup: 65532
  seccompProfile:
    type: RuntimeDefault
nodeSelector: {}
tolerations: []
affinity: {}
# Default: spread over nodes where that is possible.
topologySpreadConstraints: []
priorityClassName: ""

uninstall:
  # After an uninstall, run a Job that removes the Tenants' finalizers and the hub's Leases. Traffic to NodePorts
  # keeps flowing. Tunnelled traffic ends, since the relay goes with the release.
  hook: true
