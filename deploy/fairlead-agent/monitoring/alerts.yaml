# A plain Prometheus can load this file as it is. Aggregating `without (instance, pod)` keeps an alert the same one
# when another replica takes over, and keeps labels such as `cluster`.
groups:
  - name: fairlead-agent
    rules:
      - alert: FairleadAgentNoLeader
        expr: absent(fairlead_agent_leader == 1)
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: No agent replica leads.
          description: Load balancers serve as they were, and follow no change of this cluster's Services or nodes.
          remedy: Read the agent's log and its Lease. If a replica does lead, Prometheus does not scrape it.
      - alert: FairleadAgentDisconnected
        expr: max without (instance, pod) (fairlead_agent_connected) == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The agent is not connected to the hub.
          description: Load balancers serve as they were, and follow no change of this cluster's Services or nodes.
          remedy: Describe the leading pod. Its Warning Event has the cause, and so has its log.
      - alert: FairleadAgentLagging
        expr: >-
          max without (instance, pod) (fairlead_agent_sync_lag_seconds) > 120
          and max without (instance, pod) (fairlead_agent_connected) == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The hub does not confirm this cluster's changes.
          description: A change has waited for {{ $value | humanizeDuration }}.
          remedy: Ask the hub's operator whether it has a leader and keeps up with its queue.
      - alert: FairleadAgentLoadBalancersNotServing
        expr: max without (instance, pod) (fairlead_agent_unserved_objects{kind="LoadBalancer", reason!="Suspended"}) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Load balancers carry no traffic.
          description: "{{ $value }} load balancers are not ready: {{ $labels.reason }}."
          remedy: Run `kubectl fairlead explain` on the Service, Gateway or Ingress that is not ready.
      - alert: FairleadAgentRequestsFailing
        expr: >-
          max without (instance, pod) (fairlead_agent_failing_objects{reason!~"Paused|Suspended"}) > 0
          unless ignoring (kind) max without (instance, pod) (fairlead_agent_unserved_objects{kind="LoadBalancer"})
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Requests fail for a cause that the agent knows.
          description: "{{ $value }} objects of the kind {{ $labels.kind }} have the problem {{ $labels.reason }}."
          remedy: Run `kubectl fairlead status`, which names each object and its cause.
      - alert: FairleadAgentTLSCertificateExpiring
        expr: >-
          0 <= (min without (instance, pod) (fairlead_agent_tls_expiry_timestamp_seconds) - time())
          < clamp_max(min without (instance, pod) (fairlead_agent_tls_lifetime_seconds) / 5, 14 * 86400)
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: A certificate of an Ingress, a Gateway or a policy expires soon.
          description: The {{ $labels.key }} of {{ $labels.origin }} expires in {{ $value | humanizeDuration }}.
          remedy: Renew it. If cert-manager issues it, describe its Certificate to see why it has not.
      - alert: FairleadAgentTLSCertificateExpired
        expr: min without (instance, pod) (fairlead_agent_tls_expiry_timestamp_seconds) - time() < 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: A certificate of an Ingress, a Gateway or a policy has expired.
          description: Handshakes that depend on the {{ $labels.key }} of {{ $labels.origin }} fail.
          remedy: Put a new certificate there. It is served at once.
      - alert: FairleadAgentObjectsRefused
        expr: max without (instance, pod) (fairlead_agent_refused_objects{reason!="Paused"}) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The hub does not store what the agent sends.
          description: "{{ $value }} objects of the kind {{ $labels.kind }} are refused: {{ $labels.reason }}."
          remedy: Their origins show the cause in their status. For Unsupported, ask the hub's operator to upgrade it.
      - alert: FairleadAgentWatchFailing
        expr: fairlead_agent_failing_watches > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: An agent replica cannot watch its API server.
          description: "{{ $labels.pod }} does not see changes to objects of the kind {{ $labels.kind }}."
          remedy: Look for "cannot watch" in its log. Upgrading the chart restores missing rights.
      - alert: FairleadAgentWritesFailing
        expr: max without (instance, pod) (fairlead_agent_failing_writes) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: The API server keeps refusing the agent's writes.
          description: "{{ $value }} objects cannot be written."
          remedy: Look for "cannot write" in the leader's log. The usual causes are an admission webhook, a ResourceQuota and a lack of NodePorts.
      - alert: FairleadAgentCertificateNotRenewed
        expr: >-
          min without (instance, pod) (fairlead_agent_certificate_expiry_timestamp_seconds) - time()
          < min without (instance, pod) (fairlead_agent_certificate_lifetime_seconds) / 4
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The agent's certificate was not renewed half way through its life.
          description: It expires in {{ $value | humanizeDuration }}.
          remedy: Read the agent's log, and check its clock. Once the hub's grace period has passed too, it needs a new join token.
      - alert: FairleadConnectorWithoutTunnel
        expr: fairlead_connector_tunnels == 0 and fairlead_connector_published_services > 0
        for: 3m
        labels: {severity: critical}
        annotations:
          summary: A connector has no tunnel to the relay.
          description: "{{ $labels.pod }} carries no traffic. If no other connector has a tunnel, requests to this cluster fail."
          remedy: Its log has the cause. Check that it can reach the relay's port, which is 8445 of the hub's address by default.
