image:
  repository: fairlead
  # Default: the chart's appVersion.
  tag: ""
  # Such as sha256:…. It wins over the tag.
  digest: ""
  pullPolicy: IfNotPresent

# For the hub's pods, each as {name: SECRET}. Envoy's are set on a Proxy, or in HubConfig.
imagePullSecrets: []

replicas: 2

envoy:
  # The image of a Proxy that names none.
  image: envoyproxy/envoy:distroless-v1.40.2

# The Secret with the certificate authority. The hub creates it on a first install, unless you have.
authoritySecret: fairlead-ca

# How long the leader takes to reconcile every object once more, in case a change has failed to wake it.
sweepInterval: 30m

# The Service that agents dial. It must not be served by Fairlead itself.
agentService:
  # LoadBalancer, NodePort or ClusterIP.
  type: LoadBalancer
  port: 8443
  # Zero: Kubernetes picks one.
  nodePort: 0
  annotations: {}
  loadBalancerClass: ""
  loadBalancerSourceRanges: []

# Made only with more than one replica.
podDisruptionBudget:
  enabled: true

networkPolicy:
  # Admit only Envoys to the hub's xDS port, and have the hub write a NetworkPolicy for each Proxy's Envoys.
  enabled: false
  # Who may scrape the metrics, as in a NetworkPolicy's `from`: by default any pod of this cluster. Empty: nobody.
  metricsFrom:
    - namespaceSelector: {}

admissionPolicy:
  # Keep the hub from binding its role in, or deleting, a namespace that it did not create.
  enabled: true

monitoring:
  # For the PodMonitors and the PrometheusRule, if your Prometheus selects those by a label.
  labels: {}
  # Scrape the hub and all Envoy pods. This and the next need the Prometheus Operator's CRDs.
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
  # After an uninstall, run a Job that removes the Tenants' finalizers and the hub's Leases. Traffic keeps flowing.
  hook: true
