hub:
  # Where the hub takes agents, as host:port. Required.
  address: ""
  # The key `token` of the Secret join-token in the tenant's namespace of the management cluster.
  token: ""
  # Or a Secret in the release's namespace that holds the token. It may be deleted once the agent has joined.
  tokenSecret:
    name: ""
    key: token
  # Where the relay takes connectors, as host:port. Empty: the host of `address`, at the port that the hub announces.
  relayAddress: ""

# An HTTP proxy through which the agent and the connector dial the hub and the relay, such as http://proxy.example:3128.
httpsProxy: ""
# The hosts to dial without that proxy, parted by commas.
noProxy: ""

image:
  repository: fairlead
  # Empty: the chart's appVersion.
  tag: ""
  # Such as sha256:…. It wins over the tag.
  digest: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

# One replica leads. The others are ready to take over.
replicas: 2

# The connector dials the tunnel, and passes the connections that arrive through it to pods. It shares the agent's image,
# log, podLabels, podAnnotations and podSecurityContext.
connector:
  # The names outside the cluster that an ExternalName Service may lead to, such as db.example.com or "*.vms.example.com".
  # The agent fetches key sets for tokens from these names too, and from no other outside the cluster.
  externalNames: []
  replicas: 2
  # How long a connector that is told to stop goes on serving its open connections. At least 30.
  drainSeconds: 60
  # The threads that carry traffic in each replica. One thread uses at most one core.
  workers: 1
  # There is no memory limit, since the connector's memory grows with the open connections.
  resources:
    requests:
      cpu: 10m
      memory: 32Mi
  # Each of the next four is the agent's while it is empty. Of the agent's affinity, only nodeAffinity is taken.
  nodeSelector: {}
  tolerations: []
  affinity: {}
  priorityClassName: ""
  # Empty: the replicas prefer different nodes.
  topologySpreadConstraints: []

# The cluster's DNS domain. An ExternalName that ends in .svc and this domain is an alias of another Service.
clusterDomain: cluster.local

# Whether to take LoadBalancer Services that name no class. Turn it off beside another default implementation.
classless: true
# How long a companion Service, a PublishedService or an import's old path outlives the last need for it.
companionDrain: 30s
# The Secret in which the agent keeps its key and certificate. Empty: fairlead-agent-identity, for a release named
# fairlead-agent.
identitySecret: ""

# With both of the next two off, the agent can read no Secret but its own and the connector's.
ingress:
  enabled: true
  # The IngressClass to create. Empty: none; the agent serves every class whose controller is fairlead.dev/ingress.
  className: fairlead
  # Whether that class is for the Ingresses that name none.
  default: false
  # Annotations of that class, which set up the load balancer of all Ingresses: fairlead.dev/address and so on.
  annotations: {}
  # Classes of other controllers to serve too, such as [nginx], so that no Ingress has to be edited. They get the
  # address and the settings of the class above, or with NAME=CLASS those of another class of Fairlead's.
  otherClasses: []
  # Whether to write Fairlead's address into the Ingresses of those classes. Turn it on once their controller has stopped.
  otherClassesStatus: false

gatewayAPI:
  # The CRDs are not part of this chart, and may be installed later.
  enabled: true
  # The GatewayClass that the agent creates once the CRDs are there. Empty: none.
  className: fairlead
  # A Gateway in the release's namespace for the routes that ask for a default. It needs the CRDs.
  defaultGateway:
    enabled: false
    name: default
    annotations: {}
    addresses: []
    listeners:
      - name: http
        port: 80
        protocol: HTTP
        allowedRoutes:
          namespaces: {from: All}

nodes:
  # The types of address by which the proxies reach a node, the preferred one first.
  addressTypes: [InternalIP, ExternalIP]
  # Whether to use nodes labelled node.kubernetes.io/exclude-from-external-load-balancers.
  includeExcluded: false
  # The port on which each node answers GET /healthz, which shows dead nodes to UDP ports. 0: there is none.
  # auto: kube-proxy's 10256, if the agent finds that a node answers there.
  healthPort: auto

imports:
  # The selector sets of the ConfigMap service-selector, as a list or as its text. Each upgrade then writes them there.
  # null: the ConfigMap is yours, and no upgrade touches it. A new install starts with fairlead.dev/export: true.
  selectors: null
  # Whether to create the namespace of an import if it is missing.
  createNamespaces: false

monitoring:
  # For the PodMonitors and the PrometheusRule, if your Prometheus selects those by a label.
  labels: {}
  # Scrape the agent and the connector. This and the next need the Prometheus Operator's CRDs.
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

resources:
  requests:
    cpu: 10m
    memory: 64Mi

nodeSelector: {}
tolerations: []
affinity: {}
# Empty: the replicas prefer different nodes.
topologySpreadConstraints: []
priorityClassName: ""
podLabels: {}
podAnnotations: {}
# Set the ids to null where the platform assigns them.
podSecurityContext:
  runAsNonRoot: true
  runAsUser: 65532
  runAsGroup: 65532
  seccompProfile:
    type: RuntimeDefault

# One for the agent and one for the connector, each made only with more than one replica.
podDisruptionBudget:
  enabled: true

networkPolicy:
  # Admits nothing to the pods of the agent and the connector but probes, scrapes, and imports from this cluster's pods.
  enabled: true
  # Who may scrape the metrics, as in a NetworkPolicy's `from`: by default any pod of this cluster. Empty: nobody.
  metricsFrom:
    - namespaceSelector: {}
  # If not empty, the only egress allowed to the agent. It must cover DNS, the API server, the hub, port 8081 of the
  # connectors, and for nodes.healthPort: auto, port 10256 of the nodes.
  egress: []

uninstall:
  # After an uninstall, run a Job that removes the agent's Lease. Traffic to NodePorts keeps flowing. Tunnelled traffic
  # ends, since the connector goes with the release.
  hook: true
  # Have it also delete the agent's identity, companions, mirrors and GatewayClass, and what it wrote for the connector,
  # and take all addresses out of status. That ends all traffic, so set it only just before you leave.
  purge: false
