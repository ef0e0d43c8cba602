- "@type": type.googleapis.com/envoy.config.cluster.v3.Cluster
  alt_stat_name: east/Service/shop/split/80/TCP
  circuit_breakers:
    thresholds:
    - max_connections: 4294967295
      max_pending_requests: 4294967295
      max_requests: 4294967295
      max_retries: 4294967295
      track_remaining: true
  common_lb_config:
    healthy_panic_threshold:
      value: 1.0
    update_merge_window: 0s
  connect_timeout: 1s
  eds_cluster_config:
    eds_config:
      ads: {}
      initial_fetch_timeout: 0s
      resource_api_version: V3
  health_checks:
  - healthy_threshold: 1
    http_health_check:
      expected_statuses:
      - end: "400"
        start: "200"
      host: fairlead-health-check
      path: /up
    interval: 1s
    interval_jitter_percent: 10
    no_traffic_interval: 1s
    reuse_connection: false
    timeout: 2s
    transport_socket_match_criteria:
      check: true
    unhealthy_edge_interval: 0.250s
    unhealthy_threshold: 2
  ignore_health_on_host_removal: true
  name: east/shop-split/80/TCP
  outlier_detection:
    always_eject_one_host: true
    base_ejection_time: 5s
    consecutive_local_origin_failure: 1
    enforcing_local_origin_success_rate: 0
    enforcing_success_rate: 0
    interval: 2s
    max_ejection_percent: 100
    max_ejection_time: 30s
    split_external_local_origin_errors: true
  per_connection_buffer_limit_bytes: 131072
  type: EDS
  upstream_connection_options:
    tcp_keepalive:
      keepalive_interval: 10
      keepalive_probes: 6
      keepalive_time: 60
- "@type": type.googleapis.com/envoy.config.endpoint.v3.ClusterLoadAssignment
  cluster_name: east/shop-split/80/TCP
  endpoints:
  - lb_endpoints:
    - endpoint:
        address:
          socket_address:
            address: 127.77.0.1
            port_value: 30001
      load_balancing_weight: 450000000
    - endpoint:
        address:
          socket_address:
            address: 127.77.0.2
            port_value: 30001
      load_balancing_weight: 450000000
    - endpoint:
        address:
          socket_address:
            address: 127.77.0.1
            port_value: 30002
      load_balancing_weight: 100000000
  - lb_endpoints:
    - endpoint:
        address:
          socket_address:
            address: 127.77.0.2
            port_value: 30004
      load_balancing_weight: 1
    priority: 1
  policy:
    overprovisioning_factor: 1000000
- "@type": type.googleapis.com/envoy.config.core.v3.TypedExtensionConfig
  name: east/shop-split/80/TCP
  typed_config:
    "@type": type.googleapis.com/envoy.extensions.filters.network.tcp_proxy.v3.TcpProxy
    backoff_options:
      base_interval: 0.500s
      max_interval: 0.500s
    cluster: east/shop-split/80/TCP
    hash_policy:
    - source_ip: {}
    idle_timeout: 0s
    max_connect_attempts: 16
    stat_prefix: east/Service/shop/split/80/TCP
- "@type": type.googleapis.com/envoy.config.listener.v3.Listener
  address:
    socket_address:
      address: 0.0.0.0
      port_value: 10003
  filter_chain_matcher: {}
  filter_chains:
  - filters:
    - config_discovery:
        config_source:
          ads: {}
          initial_fetch_timeout: 0s
          resource_api_version: V3
        type_urls:
        - type.googleapis.com/envoy.extensions.filters.network.tcp_proxy.v3.TcpProxy
      name: east/shop-split/80/TCP
    name: tcp@41b805ea7ac014e23556e98bb374702a
  name: east/shop-split/80/TCP
  per_connection_buffer_limit_bytes: 131072
  stat_prefix: east/Service/shop/split/80/TCP
  tcp_keepalive:
    keepalive_interval: 10
    keepalive_probes: 6
    keepalive_time: 60
