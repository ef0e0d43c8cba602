# A plain Prometheus can load this file as it is. Aggregating `without (instance, pod)` keeps an alert the same one
# when another replica takes over, and keeps labels such as `cluster`.
groups:
  - name: fairlead-hub
    rules:
      - alert: FairleadHubNoLeader
        expr: absent(fairlead_hub_leader == 1)
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: No hub replica leads.
          description: Traffic flows as it was, but no load balancer gets an address, and the other alerts about tenants are blind.
          remedy: Read the hub's log and its Lease fairlead-hub. If a replica does lead, Prometheus does not scrape it.
      - alert: FairleadTargetDown
        expr: up{job=~"fairlead-(hub|relay|envoy)"} == 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Prometheus cannot scrape a pod of Fairlead.
          description: "{{ $labels.namespace }}/{{ $labels.pod }} does not answer."
          remedy: Describe the pod. An Envoy answers only once the hub has configured it; for a hub or a relay, check networkPolicy.metricsFrom.
      - alert: FairleadHubWatchFailing
        expr: fairlead_hub_failing_watches > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: A hub replica cannot watch its API server.
          description: "{{ $labels.pod }} does not see changes to objects of the kind {{ $labels.kind }}."
          remedy: Look for "cannot watch" in its log. Upgrading the chart restores missing rights and CRDs.
      - alert: FairleadHubWritesFailing
        expr: max without (instance, pod) (fairlead_hub_failing_writes) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: The API server keeps refusing the hub's writes.
          description: "{{ $value }} objects cannot be written."
          remedy: Look for "cannot write" in the leader's log. The usual causes are an admission webhook and a ResourceQuota.
      - alert: FairleadHubUnreadableObjects
        expr: max without (instance, pod) (fairlead_hub_unreadable_objects) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: The hub cannot read some of its objects.
          description: Changes to {{ $value }} objects of the kind {{ $labels.kind }} have no effect.
          remedy: Find them with `kubectl get events -A --field-selector reason=Unreadable`. Undo the edit, or upgrade the hub.
      - alert: FairleadHubBacklog
        expr: max without (instance, pod) (fairlead_hub_queue_depth) > 100
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The hub does not keep up with changes.
          description: "{{ $value }} objects wait to be reconciled."
          remedy: If fairlead_hub_api_write_duration_seconds is high, relieve the API server. Otherwise give the hub more CPU.

  - name: fairlead-tenants
    rules:
      - alert: FairleadTenantDisconnected
        expr: max without (instance, pod) (fairlead_hub_tenant_connected{reason="Disconnected"}) == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: A tenant's agent is not connected.
          description: The load balancers of {{ $labels.tenant }} serve as they were, and follow no change of its Services or nodes.
          remedy: Read the agent's log in the tenant cluster, and check its path to the hub's Service.
      - alert: FairleadTenantNotReady
        expr: >-
          max without (instance, pod)
          (fairlead_hub_tenant_ready{reason!~"AwaitingAgent|Deleting|Disconnected|Paused|Suspended"}) == 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: A tenant is not served in full.
          description: "{{ $labels.tenant }} is not ready: {{ $labels.reason }}."
          remedy: Run `kubectl describe tenant {{ $labels.tenant }}`. Its condition Ready says what to do.
      - alert: FairleadLoadBalancersNotServing
        expr: max without (instance, pod) (fairlead_hub_unserved_objects{kind="LoadBalancer", reason!="Suspended"}) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Load balancers carry no traffic.
          description: "{{ $value }} load balancers of {{ $labels.tenant }} are not ready: {{ $labels.reason }}."
          remedy: Find them with `kubectl fairlead status`, and run `kubectl fairlead explain` on one.
      - alert: FairleadObjectsRefused
        expr: max without (instance, pod) (fairlead_hub_refused_objects{reason!="Paused"}) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The hub does not store what an agent sends.
          description: "{{ $value }} objects of the kind {{ $labels.kind }} from {{ $labels.tenant }} are refused: {{ $labels.reason }}."
          remedy: Their origins in the tenant cluster show the cause in their status. For Unsupported, upgrade the hub.
      - alert: FairleadTenantNearLimit
        expr: >-
          max without (instance, pod) (fairlead_hub_tenant_usage)
          / max without (instance, pod) (fairlead_hub_tenant_limit) >= 0.9
        for: 15m
        labels: {severity: info}
        annotations:
          summary: A tenant is near one of its limits.
          description: "{{ $labels.tenant }} uses {{ $value | humanizePercentage }} of its {{ $labels.resource }}."
          remedy: Raise spec.limits.{{ $labels.resource }} of the Tenant, or have it delete what it does not need.

  - name: fairlead-capacity
    rules:
      - alert: FairleadPoolNearlyFull
        expr: >-
          sum without (state, instance, pod) (fairlead_hub_pool_addresses{state="used"})
          / sum without (state, instance, pod) (fairlead_hub_pool_addresses) >= 0.9
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: An address pool is running out.
          description: "{{ $value | humanizePercentage }} of the {{ $labels.family }} addresses of {{ $labels.pool }} are held."
          remedy: Route another network to the pool's nodes, and add it to spec.cidrs.
      - alert: FairleadListenerPortsNearlyFull
        expr: >-
          sum without (state, instance, pod) (fairlead_hub_proxy_listener_ports{state="used"})
          / sum without (state, instance, pod) (fairlead_hub_proxy_listener_ports) >= 0.9
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: A Proxy is running out of listener ports.
          description: "{{ $value | humanizePercentage }} of the ports of {{ $labels.proxy }} are held."
          remedy: Widen its spec.listenerPorts, or move a tenant to another Proxy.

  - name: fairlead-certificates
    rules:
      - alert: FairleadCAExpiring
        expr: >-
          min without (instance, pod) (fairlead_hub_certificate_expiry_timestamp_seconds{holder="ca"})
          - time() < 14 * 86400
        for: 15m
        labels: {severity: critical}
        annotations:
          summary: The hub's certificate authority expires within two weeks.
          description: In {{ $value | humanizeDuration }}, no agent or Envoy will be able to connect.
          remedy: Replace the CA as docs/security.md describes.
      - alert: FairleadCAUnusable
        expr: min without (instance, pod) (fairlead_hub_ca_usable) == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: The Secret of the hub's certificate authority is gone or broken.
          description: Running replicas keep the last good CA, but a new one cannot start.
          remedy: Restore the Secret from a backup before a hub pod restarts. The hub's log says what is wrong with it.
      - alert: FairleadCertificateNotRenewed
        expr: >-
          min without (instance, pod) (fairlead_hub_certificate_expiry_timestamp_seconds{holder!="ca"}) - time()
          < min without (instance, pod) (fairlead_hub_certificate_lifetime_seconds) / 4
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: A certificate was not renewed half way through its life.
          description: That of the {{ $labels.holder }} {{ $labels.tenant }}{{ $labels.proxy }} expires in {{ $value | humanizeDuration }}.
          remedy: Read the agent's log for an agent's certificate, and the hub's for any other. Check their clocks too.

      - alert: FairleadEnvoyRefused
        expr: sum without (instance, pod, call) (rate(fairlead_hub_denied_calls_total{call="xds"}[5m])) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: An Envoy's certificate is refused, so it gets no changes.
          description: It serves what it had when it last was connected.
          remedy: On each machine of an external Proxy, check the timer that runs kubectl fairlead proxy bootstrap. The Envoy's own log has the cause. If every Envoy is connected, something else is calling the hub without a valid certificate.

  - name: fairlead-envoy
    rules:
      - alert: FairleadProxyDown
        expr: >-
          max without (instance, pod) (fairlead_hub_proxy_ready_pods) == 0
          and (max without (instance, pod) (fairlead_hub_proxy_desired_pods) > 0
          or max without (instance, pod, reason) (fairlead_hub_proxy_ready{reason="NoNodes"}))
        for: 3m
        labels: {severity: critical}
        annotations:
          summary: A Proxy has no ready Envoy.
          description: All load balancers of {{ $labels.proxy }} are down.
          remedy: Describe the Proxy. Its condition Ready names a failing pod, or says that no node matches.
      - alert: FairleadNodeWithoutEnvoy
        expr: max without (instance, pod) (fairlead_hub_proxy_node_without_envoy) > 0
        for: 3m
        labels: {severity: critical}
        annotations:
          summary: A node receives a pool's traffic and runs no Envoy.
          description: Connections to the load balancers of {{ $labels.proxy }} fail when they arrive at the node {{ $labels.pool_node }}.
          remedy: Widen the Proxy's nodeSelector or tolerations, or stop routing the pool {{ $labels.pool }} to that node and narrow its nodeSelector.
      - alert: FairleadProxyNotReady
        expr: max without (instance, pod) (fairlead_hub_proxy_ready{reason!="NodeWithoutEnvoy"}) == 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: A Proxy is not as its spec asks.
          description: "{{ $labels.proxy }} is not ready: {{ $labels.reason }}."
          remedy: Describe the Proxy. Its condition Ready says what to do.
      - alert: FairleadEnvoyDisconnected
        expr: envoy_control_plane_connected_state{job="fairlead-envoy"} == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: An Envoy is not connected to the hub.
          description: "{{ $labels.pod }} of {{ $labels.proxy }} serves its last configuration."
          remedy: Read its log, and check its path to the Service fairlead-hub-xds.
      - alert: FairleadEnvoyLagging
        expr: max without (instance, pod) (fairlead_hub_envoy_sync_lag_seconds) > 60
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: An Envoy does not keep up with its configuration.
          description: An Envoy of {{ $labels.proxy }} has been behind for {{ $value | humanizeDuration }}.
          remedy: Find it with `kubectl fairlead proxy config`. Give it more CPU, or delete its pod.
      - alert: FairleadEnvoyRejectedConfiguration
        expr: max without (instance, pod) (fairlead_hub_envoy_rejections) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: An Envoy rejects configuration.
          description: "{{ $labels.proxy }} keeps an earlier version of {{ $value }} parts of its configuration."
          remedy: Run `kubectl fairlead proxy config` for Envoy's reason. Undo the change or the Envoy image that caused it, and report it.

  - name: fairlead-traffic
    rules:
      - alert: FairleadConnectsFailing
        expr: >-
          sum without (instance, pod) (
            rate(envoy_tunnel_connect_fail{job="fairlead-envoy"}[5m]) > 0
            or rate(envoy_cluster_upstream_cx_connect_fail{job="fairlead-envoy"}[5m]))
          / sum without (instance, pod) (rate(envoy_cluster_upstream_cx_total{job="fairlead-envoy"}[5m])) > 0.5
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Envoy cannot connect to a tenant's backend.
          description: "{{ $value | humanizePercentage }} of the connects for {{ $labels.origin }} of {{ $labels.tenant }} fail."
          remedy: Run `kubectl fairlead explain` on it. The usual causes are no ready pod, a firewall, and TLS to the backend that fails.
      - alert: FairleadHTTPErrors
        expr: >-
          sum without (instance, pod) (rate(envoy_http_downstream_rq_5xx{job="fairlead-envoy"}[5m]))
          / (sum without (instance, pod) (rate(envoy_http_downstream_rq_total{job="fairlead-envoy"}[5m])) > 1) > 0.1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: A Gateway or the Ingresses of a tenant answer with errors.
          description: "{{ $value | humanizePercentage }} of the requests to {{ $labels.origin }} of {{ $labels.tenant }} get a 5xx status."
          remedy: Find the route and the backend on the dashboard, and run `kubectl fairlead explain` on the route.
      - alert: FairleadConnectionLimitReached
        expr: sum without (instance, pod) (rate(envoy_cluster_gate_upstream_cx_overflow{job="fairlead-envoy"}[5m])) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: A tenant's connections are refused at its limit.
          description: "{{ $labels.proxy }} refuses {{ $value | humanize }} connections of {{ $labels.tenant }} a second."
          remedy: Raise spec.limits.connections of the Tenant, or give the Proxy more pods.
      - alert: FairleadEnvoyNearlyFull
        expr: >-
          envoy_server_total_connections{job="fairlead-envoy"}
          / envoy_cluster_budget_circuit_breakers_default_remaining_cx{job="fairlead-envoy", tenant=""} > 0.8
          or envoy_overload_envoy_resource_monitors_fixed_heap_pressure{job="fairlead-envoy"} / 100 > 0.8
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: An Envoy is close to its limit on connections or memory.
          description: "{{ $labels.pod }} of {{ $labels.proxy }} uses {{ $value | humanizePercentage }} of its connections or of its heap."
          remedy: Give the Proxy more pods, or raise the limit on open files or the memory of its Envoys.
      - alert: FairleadConnectionLimitNear
        expr: >-
          envoy_cluster_gate_upstream_cx_active{job="fairlead-envoy"}
          / (envoy_cluster_gate_upstream_cx_active + envoy_cluster_gate_circuit_breakers_default_remaining_cx) > 0.8
          or envoy_cluster_upstream_cx_active{job="fairlead-envoy", port=~".*/TCP"}
          / (envoy_cluster_upstream_cx_active + envoy_cluster_circuit_breakers_default_remaining_cx) > 0.8
          or envoy_udp_downstream_sess_active{job="fairlead-envoy"}
          / (envoy_udp_downstream_sess_active + envoy_cluster_circuit_breakers_default_remaining_cx) > 0.8
          or envoy_http_downstream_cx_active{job="fairlead-envoy"}
          / ignoring (origin, port) group_left envoy_cluster_budget_circuit_breakers_default_remaining_cx > 0.8
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: A tenant is close to a limit on connections or UDP sessions.
          description: "{{ $labels.tenant }} {{ $labels.origin }} {{ $labels.port }} uses {{ $value | humanizePercentage }} of its limit in {{ $labels.pod }}."
          remedy: Give the Proxy more pods, set a connection-limit on a busy port, or set spec.limits.connections of the Tenant.
      - alert: FairleadConnectionsRefused
        expr: >-
          sum without (instance, pod) (rate(envoy_listener_downstream_cx_overflow{job="fairlead-envoy"}[5m])) > 0
          or sum without (instance, pod) (rate(envoy_listener_downstream_global_cx_overflow{job="fairlead-envoy"}[5m])) > 0
          or sum without (instance, pod) (rate(envoy_listener_downstream_cx_overload_reject{job="fairlead-envoy"}[5m])) > 0
          or sum without (instance, pod) (rate(envoy_cluster_upstream_cx_overflow{job="fairlead-envoy"}[5m])) > 0
          or sum without (instance, pod) (rate(envoy_cluster_upstream_rq_active_overflow{job="fairlead-envoy", port=~".*/UDP"}[5m])) > 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: Connections or UDP sessions are refused at a limit.
          description: "{{ $labels.proxy }} refuses or delays {{ $value | humanize }} a second for {{ $labels.origin }} of {{ $labels.tenant }}."
          remedy: Give the Proxy more pods, or raise the port's connection-limit or the Envoys' limit on open files.

  - name: fairlead-tunnel
    rules:
      - alert: FairleadRelayDown
        expr: absent(fairlead_relay_build_info) and on () fairlead_hub_leader == 1
        for: 3m
        labels: {severity: critical}
        annotations:
          summary: No relay runs.
          description: No traffic reaches a tenant through the tunnel.
          remedy: Describe the Deployment fairlead-relay and its pods. If a relay does run, Prometheus does not scrape it.
      - alert: FairleadTunnelStreamsFailing
        expr: >-
          sum without (instance, pod, outcome) (rate(fairlead_relay_opens_total{outcome!="Connected"}[5m]))
          / sum without (instance, pod, outcome) (rate(fairlead_relay_opens_total[5m])) > 0.5
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Most connections through a tenant's tunnel fail.
          description: "{{ $value | humanizePercentage }} of the streams to {{ $labels.tenant }} cannot be opened."
          remedy: The label outcome of fairlead_relay_opens_total names the cause. Run `kubectl fairlead status` for the tenant.
      - alert: FairleadTunnelLimitReached
        expr: >-
          sum without (instance, pod, outcome) (rate(fairlead_relay_opens_total{outcome="Busy"}[5m])) > 0
          or sum without (instance, pod) (rate(fairlead_relay_buffer_overflows_total[5m])) > 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: A tenant is at its limit on streams or buffers in the tunnel.
          description: "{{ $value | humanize }} connections of {{ $labels.tenant }} a second are refused or reset."
          remedy: Look for connections that are left open or are not read. More replicas of the relay and the connector hold more.
