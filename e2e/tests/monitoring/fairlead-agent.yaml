# For `promtool test rules`. Each test lists every alert that fires, so it also shows that the others do not.
rule_files: [../../../deploy/fairlead-agent/monitoring/alerts.yaml]
evaluation_interval: 1m
tests:
  - name: what is healthy, intended or brief is quiet
    interval: 1m
    input_series:
      - {series: 'fairlead_agent_leader{pod="a"}', values: '1+0x30'}
      - {series: 'fairlead_agent_leader{pod="b"}', values: '0+0x30'}
      - {series: 'fairlead_agent_connected{pod="a"}', values: '1 0 0 1+0x27'}
      - {series: 'fairlead_agent_sync_lag_seconds{pod="a"}', values: '3+0x30'}
      - {series: 'fairlead_agent_unserved_objects{pod="a", kind="LoadBalancer", reason="Allocating"}', values: '1 1 stale'}
      - {series: 'fairlead_agent_refused_objects{pod="a", reason="Paused"}', values: '4+0x30'}
      - {series: 'fairlead_agent_failing_watches{pod="a", kind="Node"}', values: '0+0x30'}
      - {series: 'fairlead_agent_failing_writes{pod="a"}', values: '0+0x30'}
      - {series: 'fairlead_agent_certificate_expiry_timestamp_seconds{pod="a"}', values: '43200+0x30'}
      - {series: 'fairlead_agent_certificate_lifetime_seconds{pod="a"}', values: '86400+0x30'}
      - {series: 'fairlead_agent_failing_objects{pod="a", kind="Ingress", reason="NoReadyPods"}', values: '1 1 1 stale'}
      - {series: 'fairlead_agent_failing_objects{pod="a", kind="Service", reason="Suspended"}', values: '2+0x30'}
      # One has 15 of its 90 days left, and one has 2 of its 6.
      - {series: 'fairlead_agent_tls_expiry_timestamp_seconds{pod="a", origin="Secret/shop/long"}', values: '1296000+0x30'}
      - {series: 'fairlead_agent_tls_lifetime_seconds{pod="a", origin="Secret/shop/long"}', values: '7776000+0x30'}
      - {series: 'fairlead_agent_tls_expiry_timestamp_seconds{pod="a", origin="Secret/shop/short"}', values: '172800+0x30'}
      - {series: 'fairlead_agent_tls_lifetime_seconds{pod="a", origin="Secret/shop/short"}', values: '518400+0x30'}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 3m
        exp_samples: []
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 30m
        exp_samples: []

  - name: no replica leads
    interval: 1m
    input_series:
      - {series: 'fairlead_agent_leader{pod="a"}', values: '0+0x30'}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 4m
        exp_samples: []
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 10m
        exp_samples:
          - {labels: '{alertname="FairleadAgentNoLeader"}', value: 1}

  - name: a lost hub is one alert, although changes wait
    interval: 1m
    input_series:
      - {series: 'fairlead_agent_leader{pod="a"}', values: '1+0x30'}
      - {series: 'fairlead_agent_connected{pod="a"}', values: '0+0x30'}
      - {series: 'fairlead_agent_sync_lag_seconds{pod="a"}', values: '0+60x30'}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 20m
        exp_samples:
          - {labels: '{alertname="FairleadAgentDisconnected"}', value: 1}

  - name: the hub does not do what it is asked
    interval: 1m
    input_series:
      - {series: 'fairlead_agent_leader{pod="a"}', values: '1+0x30'}
      - {series: 'fairlead_agent_connected{pod="a"}', values: '1+0x30'}
      - {series: 'fairlead_agent_sync_lag_seconds{pod="a"}', values: '0+60x30'}
      - {series: 'fairlead_agent_unserved_objects{pod="a", kind="LoadBalancer", reason="PoolExhausted"}', values: '1+0x30'}
      - {series: 'fairlead_agent_failing_objects{pod="a", kind="Service", reason="PoolExhausted"}', values: '1+0x30'}
      - {series: 'fairlead_agent_refused_objects{pod="a", kind="Route", reason="Unsupported"}', values: '1+0x30'}
      - {series: 'fairlead_agent_certificate_expiry_timestamp_seconds{pod="a"}', values: '20000+0x30'}
      - {series: 'fairlead_agent_certificate_lifetime_seconds{pod="a"}', values: '86400+0x30'}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 20m
        exp_samples:
          - {labels: '{alertname="FairleadAgentLagging"}', value: 1}
          - {labels: '{alertname="FairleadAgentLoadBalancersNotServing"}', value: 1}
          - {labels: '{alertname="FairleadAgentObjectsRefused"}', value: 1}
          - {labels: '{alertname="FairleadAgentCertificateNotRenewed"}', value: 1}

  - name: an agent at odds with its API server
    interval: 1m
    input_series:
      - {series: 'fairlead_agent_leader{pod="a"}', values: '1+0x30'}
      - {series: 'fairlead_agent_failing_watches{pod="b", kind="Node"}', values: '1+0x30'}
      - {series: 'fairlead_agent_failing_writes{pod="a"}', values: '2+0x30'}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 20m
        exp_samples:
          - {labels: '{alertname="FairleadAgentWatchFailing"}', value: 1}
          - {labels: '{alertname="FairleadAgentWritesFailing"}', value: 1}

  - name: an Ingress fails, and a certificate runs out after 25 minutes
    interval: 1m
    input_series:
      - {series: 'fairlead_agent_leader{pod="a"}', values: '1+0x30'}
      - {series: 'fairlead_agent_failing_objects{pod="a", kind="Ingress", reason="CompanionFailed"}', values: '1+0x30'}
      - {series: 'fairlead_agent_tls_expiry_timestamp_seconds{pod="a", origin="Secret/shop/web"}', values: '1500+0x30'}
      - {series: 'fairlead_agent_tls_lifetime_seconds{pod="a", origin="Secret/shop/web"}', values: '7776000+0x30'}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 20m
        exp_samples:
          - {labels: '{alertname="FairleadAgentRequestsFailing"}', value: 1}
          - {labels: '{alertname="FairleadAgentTLSCertificateExpiring"}', value: 1}
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 30m
        exp_samples:
          - {labels: '{alertname="FairleadAgentRequestsFailing"}', value: 1}
          - {labels: '{alertname="FairleadAgentTLSCertificateExpired"}', value: 1}

  - name: of three connectors, one has work and no tunnel
    interval: 1m
    input_series:
      - {series: 'fairlead_agent_leader{pod="a"}', values: '1+0x30'}
      - {series: 'fairlead_connector_tunnels{pod="serving"}', values: '2+0x30'}
      - {series: 'fairlead_connector_published_services{pod="serving"}', values: '3+0x30'}
      - {series: 'fairlead_connector_tunnels{pod="idle"}', values: '0+0x30'}
      - {series: 'fairlead_connector_published_services{pod="idle"}', values: '0+0x30'}
      - {series: 'fairlead_connector_tunnels{pod="cut-off"}', values: '0+0x30'}
      - {series: 'fairlead_connector_published_services{pod="cut-off"}', values: '3+0x30'}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 20m
        exp_samples:
          - {labels: '{alertname="FairleadConnectorWithoutTunnel"}', value: 1}
