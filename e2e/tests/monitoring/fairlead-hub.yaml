# For `promtool test rules`. Each test lists every alert that fires, so it also shows that the others do not.
rule_files: [../../../deploy/fairlead-hub/monitoring/alerts.yaml]
evaluation_interval: 1m
tests:
  - name: what is healthy, intended or just below a threshold is quiet
    interval: 1m
    input_series:
      - {series: 'fairlead_hub_leader{pod="a"}', values: '1+0x30'}
      - {series: 'fairlead_relay_build_info{pod="r"}', values: '1+0x30'}
      - {series: 'fairlead_hub_leader{pod="b"}', values: '0+0x30'}
      - {series: 'up{job="fairlead-hub"}', values: '1+0x30'}
      - {series: 'up{job="other"}', values: '0+0x30'}
      - {series: 'fairlead_hub_failing_watches{pod="a", kind="Service"}', values: '0 1 1 1 0+0x26'}
      - {series: 'fairlead_hub_failing_writes{pod="a"}', values: '0+0x30'}
      - {series: 'fairlead_hub_queue_depth{pod="a"}', values: '5000+0x10 0+0x19'}
      - {series: 'fairlead_hub_tenant_connected{pod="a", tenant="new", reason="AwaitingAgent"}', values: '0+0x30'}
      - {series: 'fairlead_hub_tenant_ready{pod="a", tenant="new", reason="AwaitingAgent"}', values: '0+0x30'}
      - {series: 'fairlead_hub_tenant_ready{pod="a", tenant="east", reason="Paused"}', values: '0+0x30'}
      - {series: 'fairlead_hub_refused_objects{pod="a", tenant="east", reason="Paused"}', values: '3+0x30'}
      - {series: 'fairlead_hub_unserved_objects{pod="a", kind="LoadBalancer", reason="Suspended"}', values: '3+0x30'}
      - {series: 'fairlead_hub_pool_addresses{pod="a", pool="default", state="used"}', values: '89+0x30'}
      - {series: 'fairlead_hub_pool_addresses{pod="a", pool="default", state="free"}', values: '11+0x30'}
      - {series: 'fairlead_hub_proxy_listener_ports{pod="a", proxy="tenant-east/default", state="used"}', values: '89+0x30'}
      - {series: 'fairlead_hub_proxy_listener_ports{pod="a", proxy="tenant-east/default", state="free"}', values: '11+0x30'}
      - {series: 'fairlead_hub_tenant_usage{pod="a", tenant="east", resource="ports"}', values: '89+0x30'}
      - {series: 'fairlead_hub_tenant_limit{pod="a", tenant="east", resource="ports"}', values: '100+0x30'}
      - {series: 'fairlead_hub_certificate_expiry_timestamp_seconds{pod="a", holder="ca"}', values: '1296000+0x30'}
      - {series: 'fairlead_hub_certificate_lifetime_seconds{pod="a", holder="ca"}', values: '630720000+0x30'}
      - {series: 'fairlead_hub_certificate_expiry_timestamp_seconds{pod="a", holder="agent", tenant="east"}', values: '43200+0x30'}
      - {series: 'fairlead_hub_certificate_lifetime_seconds{pod="a", holder="agent", tenant="east"}', values: '86400+0x30'}
      - {series: 'fairlead_hub_unreadable_objects{pod="a", kind="Route"}', values: '0+0x30'}
      - {series: 'fairlead_hub_proxy_node_without_envoy{pod="a", pool_node="new"}', values: '1 1 stale'}
      - {series: 'fairlead_hub_ca_usable{pod="a"}', values: '1+0x30'}
      - {series: 'fairlead_hub_denied_calls_total{pod="a", call="xds"}', values: '0 4 8 8+0x27'}
      - {series: 'fairlead_hub_denied_calls_total{pod="a", call="join"}', values: '0+2x30'}
      - {series: 'fairlead_hub_proxy_ready{pod="a", proxy="tenant-east/default", reason="Idle"}', values: '1+0x30'}
      - {series: 'fairlead_hub_proxy_ready_pods{pod="a", proxy="tenant-east/default"}', values: '0+0x30'}
      - {series: 'fairlead_hub_proxy_desired_pods{pod="a", proxy="tenant-east/default"}', values: '0+0x30'}
      - {series: 'fairlead_hub_envoy_sync_lag_seconds{pod="a", proxy="tenant-east/default"}', values: '2+0x30'}
      - {series: 'fairlead_hub_envoy_rejections{pod="a", proxy="tenant-east/default"}', values: '0+0x30'}
      - {series: 'envoy_control_plane_connected_state{job="fairlead-envoy", pod="e"}', values: '1+0x30'}
      - {series: 'envoy_cluster_upstream_cx_connect_fail{job="fairlead-envoy", pod="e", origin="Gateway/shop/edge"}', values: '0+40x30'}
      - {series: 'envoy_cluster_upstream_cx_total{job="fairlead-envoy", pod="e", origin="Gateway/shop/edge"}', values: '0+100x30'}
      - {series: 'envoy_http_downstream_rq_5xx{job="fairlead-envoy", pod="e", origin="Gateway/shop/quiet"}', values: '0+5x30'}
      - {series: 'envoy_http_downstream_rq_total{job="fairlead-envoy", pod="e", origin="Gateway/shop/quiet"}', values: '0+5x30'}
      - {series: 'envoy_http_downstream_rq_5xx{job="fairlead-envoy", pod="e", origin="Gateway/shop/edge"}', values: '0+50x30'}
      - {series: 'envoy_http_downstream_rq_total{job="fairlead-envoy", pod="e", origin="Gateway/shop/edge"}', values: '0+600x30'}
      - {series: 'envoy_cluster_gate_upstream_cx_overflow{job="fairlead-envoy", pod="e", tenant="east"}', values: '7+0x30'}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 10m
        exp_samples: []
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 30m
        exp_samples: []

  - name: a hub without a leader
    interval: 1m
    input_series:
      - {series: 'fairlead_hub_leader{pod="a"}', values: '1+0x9 0+0x20'}
      - {series: 'up{job="fairlead-hub", pod="b"}', values: '0+0x30'}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 12m
        exp_samples: []
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 20m
        exp_samples:
          - {labels: '{alertname="FairleadHubNoLeader"}', value: 1}
          - {labels: '{alertname="FairleadTargetDown"}', value: 1}

  - name: a hub at odds with its API server
    interval: 1m
    input_series:
      - {series: 'fairlead_hub_leader{pod="a"}', values: '1+0x30'}
      - {series: 'fairlead_relay_build_info{pod="r"}', values: '1+0x30'}
      - {series: 'fairlead_hub_failing_watches{pod="a", kind="Service"}', values: '1+0x30'}
      - {series: 'fairlead_hub_failing_writes{pod="a"}', values: '2+0x30'}
      - {series: 'fairlead_hub_queue_depth{pod="a"}', values: '500+0x30'}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 20m
        exp_samples:
          - {labels: '{alertname="FairleadHubWatchFailing"}', value: 1}
          - {labels: '{alertname="FairleadHubWritesFailing"}', value: 1}
          - {labels: '{alertname="FairleadHubBacklog"}', value: 1}

  - name: a disconnected tenant has one alert, which outlasts a change of leader
    interval: 1m
    input_series:
      - {series: 'fairlead_hub_leader{pod="a"}', values: '1+0x9 0+0x20'}
      - {series: 'fairlead_hub_leader{pod="b"}', values: '0+0x9 1+0x20'}
      - {series: 'fairlead_relay_build_info{pod="r"}', values: '1+0x30'}
      - {series: 'fairlead_hub_tenant_connected{pod="a", tenant="east", reason="Disconnected"}', values: '0+0x9 stale'}
      - {series: 'fairlead_hub_tenant_connected{pod="b", tenant="east", reason="Disconnected"}', values: '_x10 0+0x20'}
      - {series: 'fairlead_hub_tenant_ready{pod="b", tenant="east", reason="Disconnected"}', values: '_x10 0+0x20'}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 4m
        exp_samples: []
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 11m
        exp_samples:
          - {labels: '{alertname="FairleadTenantDisconnected"}', value: 1}
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 30m
        exp_samples:
          - {labels: '{alertname="FairleadTenantDisconnected"}', value: 1}

  - name: a tenant over its limits
    interval: 1m
    input_series:
      - {series: 'fairlead_hub_leader{pod="a"}', values: '1+0x30'}
      - {series: 'fairlead_relay_build_info{pod="r"}', values: '1+0x30'}
      - {series: 'fairlead_hub_tenant_ready{pod="a", tenant="east", reason="OverLimit"}', values: '0+0x30'}
      - {series: 'fairlead_hub_unserved_objects{pod="a", tenant="east", kind="LoadBalancer", reason="OverLimit"}', values: '2+0x30'}
      - {series: 'fairlead_hub_refused_objects{pod="a", tenant="east", kind="Route", reason="Invalid"}', values: '1+0x30'}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 10m
        exp_samples: []
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 20m
        exp_samples:
          - {labels: '{alertname="FairleadTenantNotReady"}', value: 1}
          - {labels: '{alertname="FairleadLoadBalancersNotServing"}', value: 1}
          - {labels: '{alertname="FairleadObjectsRefused"}', value: 1}

  - name: little room is left
    interval: 1m
    input_series:
      - {series: 'fairlead_hub_leader{pod="a"}', values: '1+0x30'}
      - {series: 'fairlead_relay_build_info{pod="r"}', values: '1+0x30'}
      - {series: 'fairlead_hub_pool_addresses{pod="a", pool="default", state="used"}', values: '95+0x30'}
      - {series: 'fairlead_hub_pool_addresses{pod="a", pool="default", state="free"}', values: '5+0x30'}
      - {series: 'fairlead_hub_proxy_listener_ports{pod="a", proxy="tenant-east/default", state="used"}', values: '95+0x30'}
      - {series: 'fairlead_hub_proxy_listener_ports{pod="a", proxy="tenant-east/default", state="free"}', values: '5+0x30'}
      - {series: 'fairlead_hub_tenant_usage{pod="a", tenant="east", resource="ports"}', values: '95+0x30'}
      - {series: 'fairlead_hub_tenant_limit{pod="a", tenant="east", resource="ports"}', values: '100+0x30'}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 20m
        exp_samples:
          - {labels: '{alertname="FairleadPoolNearlyFull"}', value: 1}
          - {labels: '{alertname="FairleadListenerPortsNearlyFull"}', value: 1}
          - {labels: '{alertname="FairleadTenantNearLimit"}', value: 1}
    alert_rule_test:
      - alertname: FairleadTenantNearLimit
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: info, tenant: east, resource: ports}
            exp_annotations:
              summary: A tenant is near one of its limits.
              description: east uses 95% of its ports.
              remedy: Raise spec.limits.ports of the Tenant, or have it delete what it does not need.

  - name: certificates run out
    interval: 1m
    input_series:
      - {series: 'fairlead_hub_leader{pod="a"}', values: '1+0x30'}
      - {series: 'fairlead_relay_build_info{pod="r"}', values: '1+0x30'}
      - {series: 'fairlead_hub_certificate_expiry_timestamp_seconds{pod="a", holder="ca"}', values: '1123200+0x30'}
      - {series: 'fairlead_hub_certificate_lifetime_seconds{pod="a", holder="ca"}', values: '630720000+0x30'}
      - {series: 'fairlead_hub_certificate_expiry_timestamp_seconds{pod="a", holder="agent", tenant="east"}', values: '20000+0x30'}
      - {series: 'fairlead_hub_certificate_lifetime_seconds{pod="a", holder="agent", tenant="east"}', values: '86400+0x30'}
      - {series: 'fairlead_hub_ca_usable{pod="a"}', values: '0+0x30'}
      - {series: 'fairlead_hub_ca_usable{pod="b"}', values: '0+0x30'}
      - {series: 'fairlead_hub_denied_calls_total{pod="a", call="xds"}', values: '0+2x30'}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 20m
        exp_samples:
          - {labels: '{alertname="FairleadCAExpiring"}', value: 1}
          - {labels: '{alertname="FairleadCAUnusable"}', value: 1}
          - {labels: '{alertname="FairleadCertificateNotRenewed"}', value: 1}
          - {labels: '{alertname="FairleadEnvoyRefused"}', value: 1}

  - name: a Proxy loses its pods
    interval: 1m
    input_series:
      - {series: 'fairlead_hub_leader{pod="a"}', values: '1+0x30'}
      - {series: 'fairlead_relay_build_info{pod="r"}', values: '1+0x30'}
      - {series: 'fairlead_hub_proxy_ready_pods{pod="a", proxy="tenant-east/default"}', values: '0+0x30'}
      - {series: 'fairlead_hub_proxy_desired_pods{pod="a", proxy="tenant-east/default"}', values: '2+0x30'}
      - {series: 'fairlead_hub_proxy_ready{pod="a", proxy="tenant-east/default", reason="PodsFailing"}', values: '0+0x30'}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 5m
        exp_samples:
          - {labels: '{alertname="FairleadProxyDown"}', value: 1}
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 20m
        exp_samples:
          - {labels: '{alertname="FairleadProxyDown"}', value: 1}
          - {labels: '{alertname="FairleadProxyNotReady"}', value: 1}

  - name: a DaemonSet loses its nodes, and so wants no pods
    interval: 1m
    input_series:
      - {series: 'fairlead_hub_leader{pod="a"}', values: '1+0x30'}
      - {series: 'fairlead_relay_build_info{pod="r"}', values: '1+0x30'}
      - {series: 'fairlead_hub_proxy_ready_pods{pod="a", proxy="tenant-east/default"}', values: '0+0x30'}
      - {series: 'fairlead_hub_proxy_desired_pods{pod="a", proxy="tenant-east/default"}', values: '0+0x30'}
      - {series: 'fairlead_hub_proxy_ready{pod="a", proxy="tenant-east/default", reason="NoNodes"}', values: '0+0x30'}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 5m
        exp_samples:
          - {labels: '{alertname="FairleadProxyDown"}', value: 1}

  - name: Envoys at a replica that does not lead fall behind
    interval: 1m
    input_series:
      - {series: 'fairlead_hub_leader{pod="a"}', values: '1+0x30'}
      - {series: 'fairlead_relay_build_info{pod="r"}', values: '1+0x30'}
      - {series: 'envoy_control_plane_connected_state{job="fairlead-envoy", pod="e"}', values: '0+0x30'}
      - {series: 'fairlead_hub_envoy_sync_lag_seconds{pod="a", proxy="tenant-east/default"}', values: '0+0x30'}
      - {series: 'fairlead_hub_envoy_sync_lag_seconds{pod="b", proxy="tenant-east/default"}', values: '0+60x30'}
      - {series: 'fairlead_hub_envoy_rejections{pod="a", proxy="tenant-east/default"}', values: '0+0x30'}
      - {series: 'fairlead_hub_envoy_rejections{pod="b", proxy="tenant-east/default"}', values: '1+0x30'}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 10m
        exp_samples:
          - {labels: '{alertname="FairleadEnvoyDisconnected"}', value: 1}
          - {labels: '{alertname="FairleadEnvoyLagging"}', value: 1}
          - {labels: '{alertname="FairleadEnvoyRejectedConfiguration"}', value: 1}

  - name: traffic fails
    interval: 1m
    input_series:
      - {series: 'fairlead_hub_leader{pod="a"}', values: '1+0x30'}
      - {series: 'fairlead_relay_build_info{pod="r"}', values: '1+0x30'}
      - {series: 'envoy_cluster_upstream_cx_connect_fail{job="fairlead-envoy", pod="e", origin="Gateway/shop/edge"}', values: '0+90x30'}
      - {series: 'envoy_cluster_upstream_cx_total{job="fairlead-envoy", pod="e", origin="Gateway/shop/edge"}', values: '0+100x30'}
      - {series: 'envoy_tunnel_connect_fail{job="fairlead-envoy", pod="e", origin="Service/shop/db"}', values: '0+90x30'}
      - {series: 'envoy_cluster_upstream_cx_connect_fail{job="fairlead-envoy", pod="e", origin="Service/shop/db"}', values: '0+0x30'}
      - {series: 'envoy_cluster_upstream_cx_total{job="fairlead-envoy", pod="e", origin="Service/shop/db"}', values: '0+100x30'}
      - {series: 'envoy_http_downstream_rq_5xx{job="fairlead-envoy", pod="e", origin="Gateway/shop/edge"}', values: '0+200x30'}
      - {series: 'envoy_http_downstream_rq_total{job="fairlead-envoy", pod="e", origin="Gateway/shop/edge"}', values: '0+600x30'}
      - {series: 'envoy_http_downstream_rq_total{job="fairlead-envoy", pod="f", origin="Gateway/shop/edge"}', values: '0+600x30'}
      - {series: 'envoy_cluster_gate_upstream_cx_overflow{job="fairlead-envoy", pod="e", tenant="east"}', values: '0+3x30'}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 20m
        exp_samples:
          - {labels: '{alertname="FairleadConnectsFailing"}', value: 2}
          - {labels: '{alertname="FairleadHTTPErrors"}', value: 1}
          - {labels: '{alertname="FairleadConnectionLimitReached"}', value: 1}

  - name: a node without an Envoy is one alert, which names it
    interval: 1m
    input_series:
      - {series: 'fairlead_hub_leader{pod="a"}', values: '1+0x30'}
      - {series: 'fairlead_relay_build_info{pod="r"}', values: '1+0x30'}
      - {series: 'fairlead_hub_proxy_ready{pod="a", proxy="tenant-east/default", reason="NodeWithoutEnvoy"}', values: '0+0x30'}
      - {series: 'fairlead_hub_proxy_node_without_envoy{pod="a", proxy="tenant-east/default", pool="default", pool_node="hub-2"}', values: '1+0x30'}
    promql_expr_test:
      - expr: count by (alertname, pool_node) (ALERTS{alertstate="firing"})
        eval_time: 20m
        exp_samples:
          - {labels: '{alertname="FairleadNodeWithoutEnvoy", pool_node="hub-2"}', value: 1}

  - name: an object cannot be read
    interval: 1m
    input_series:
      - {series: 'fairlead_hub_leader{pod="a"}', values: '1+0x30'}
      - {series: 'fairlead_relay_build_info{pod="r"}', values: '1+0x30'}
      - {series: 'fairlead_hub_unreadable_objects{pod="a", kind="Route"}', values: '1+0x30'}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 20m
        exp_samples:
          - {labels: '{alertname="FairleadHubUnreadableObjects"}', value: 1}

  - name: limits that are nearly used up, and then refuse
    interval: 1m
    input_series:
      - {series: 'fairlead_hub_leader{pod="a"}', values: '1+0x30'}
      - {series: 'fairlead_relay_build_info{pod="r"}', values: '1+0x30'}
      - {series: 'envoy_cluster_budget_circuit_breakers_default_remaining_cx{job="fairlead-envoy", pod="e"}', values: '1000+0x30'}
      - {series: 'envoy_server_total_connections{job="fairlead-envoy", pod="e"}', values: '790+0x9 810+0x20'}
      - {series: 'envoy_overload_envoy_resource_monitors_fixed_heap_pressure{job="fairlead-envoy", pod="f"}', values: '79+0x9 81+0x20'}
      - {series: 'envoy_cluster_gate_upstream_cx_active{job="fairlead-envoy", pod="e", tenant="a"}', values: '79+0x9 81+0x20'}
      - {series: 'envoy_cluster_gate_circuit_breakers_default_remaining_cx{job="fairlead-envoy", pod="e", tenant="a"}', values: '21+0x9 19+0x20'}
      - {series: 'envoy_cluster_upstream_cx_active{job="fairlead-envoy", pod="e", tenant="a", origin="b", port="80/TCP"}', values: '79+0x9 81+0x20'}
      - {series: 'envoy_cluster_circuit_breakers_default_remaining_cx{job="fairlead-envoy", pod="e", tenant="a", origin="b", port="80/TCP"}', values: '21+0x9 19+0x20'}
      - {series: 'envoy_udp_downstream_sess_active{job="fairlead-envoy", pod="e", tenant="a", origin="o", port="53/UDP"}', values: '79+0x9 81+0x20'}
      - {series: 'envoy_cluster_circuit_breakers_default_remaining_cx{job="fairlead-envoy", pod="e", tenant="a", origin="o", port="53/UDP"}', values: '21+0x9 19+0x20'}
      - {series: 'envoy_http_downstream_cx_active{job="fairlead-envoy", pod="e", tenant="a", origin="o", port="80/TCP"}', values: '79+0x9 81+0x20'}
      - {series: 'envoy_cluster_budget_circuit_breakers_default_remaining_cx{job="fairlead-envoy", pod="e", tenant="a"}', values: '100+0x30'}
      - {series: 'envoy_listener_downstream_cx_overflow{job="fairlead-envoy", pod="e", port="1/TCP"}', values: '7+0x19 8+9x10'}
      - {series: 'envoy_listener_downstream_global_cx_overflow{job="fairlead-envoy", pod="e", port="2/TCP"}', values: '7+0x19 8+9x10'}
      - {series: 'envoy_listener_downstream_cx_overload_reject{job="fairlead-envoy", pod="e", port="3/TCP"}', values: '7+0x19 8+9x10'}
      - {series: 'envoy_cluster_upstream_cx_overflow{job="fairlead-envoy", pod="e", port="4/UDP"}', values: '7+0x19 8+9x10'}
      - {series: 'envoy_cluster_upstream_rq_active_overflow{job="fairlead-envoy", pod="e", port="5/UDP"}', values: '7+0x19 8+9x10'}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 9m
        exp_samples: []
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 30m
        exp_samples:
          - {labels: '{alertname="FairleadEnvoyNearlyFull"}', value: 2}
          - {labels: '{alertname="FairleadConnectionLimitNear"}', value: 4}
          - {labels: '{alertname="FairleadConnectionsRefused"}', value: 5}

  - name: one tenant's streams fail, two are at a limit, and then the relays go
    interval: 1m
    input_series:
      - {series: 'fairlead_hub_leader{pod="a"}', values: '1+0x30'}
      - {series: 'fairlead_relay_build_info{pod="r"}', values: '1+0x20 stale'}
      - {series: 'fairlead_relay_opens_total{pod="r", tenant="a", outcome="Connected"}', values: '0+49x20'}
      - {series: 'fairlead_relay_opens_total{pod="r", tenant="a", outcome="NoTunnel"}', values: '0+51x20'}
      - {series: 'fairlead_relay_opens_total{pod="r", tenant="b", outcome="Connected"}', values: '0+51x20'}
      - {series: 'fairlead_relay_opens_total{pod="r", tenant="b", outcome="Busy"}', values: '0+49x20'}
      - {series: 'fairlead_relay_buffer_overflows_total{pod="r", tenant="a"}', values: '3+0x20'}
      - {series: 'fairlead_relay_buffer_overflows_total{pod="r", tenant="c"}', values: '0+1x20'}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 20m
        exp_samples:
          - {labels: '{alertname="FairleadTunnelStreamsFailing"}', value: 1}
          - {labels: '{alertname="FairleadTunnelLimitReached"}', value: 2}
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 30m
        exp_samples:
          - {labels: '{alertname="FairleadRelayDown"}', value: 1}
