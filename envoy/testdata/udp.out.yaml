- "@type": type.googleapis.com/envoy.config.cluster.v3.Cluster
  alt_stat_name: east/Service/shop/dns/53/UDP
  circuit_breakers:
    thresholds:
    - max_connections: 14000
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
      path: /healthz
    interval: 2s
    interval_jitter_percent: 10
    no_traffic_interval: 2s
    reuse_connection: true
    timeout: 1s
    transport_socket_match_criteria:
      check: true
    unhealthy_threshold: 2
  ignore_health_on_host_removal: true
  lb_policy: MAGLEV
  maglev_lb_config:
    table_size: "16381"
  name: east/shop-dns/53/UDP
  type: EDS
- "@type": type.googleapis.com/envoy.config.endpoint.v3.ClusterLoadAssignment
  cluster_name: east/shop-dns/53/UDP
  endpoints:
  - lb_endpoints:
    - endpoint:
        address:
          socket_address:
            address: 127.77.0.1
            port_value: 30053
        health_check_config:
          port_value: 10256
      load_balancing_weight: 1
    - endpoint:
        address:
          socket_address:
            address: 127.77.0.3
            port_value: 30053
        health_check_config:
          port_value: 10256
      load_balancing_weight: 1
  policy:
    overprovisioning_factor: 1000000
- "@type": type.googleapis.com/envoy.config.listener.v3.Listener
  address:
    socket_address:
      address: 0.0.0.0
      port_value: 10002
      protocol: UDP
  listener_filters:
  - name: envoy.filters.udp_listener.udp_proxy
    typed_config:
      "@type": type.googleapis.com/envoy.extensions.filters.udp.udp_proxy.v3.UdpProxyConfig
      access_log:
      - name: envoy.access_loggers.stdout
        typed_config:
          "@type": type.googleapis.com/envoy.extensions.access_loggers.stream.v3.StdoutAccessLog
          log_format:
            text_format_source:
              inline_string: |
                {"time":"%START_TIME%","tenant":"east","origin":"Service/shop/dns","port":"53/UDP","client":"%DOWNSTREAM_REMOTE_ADDRESS%","node":"%UPSTREAM_HOST%","bytes_received":%DYNAMIC_METADATA(udp.proxy.session:bytes_received)%,"bytes_sent":%DYNAMIC_METADATA(udp.proxy.session:bytes_sent)%}
      hash_policies:
      - source_ip: true
      idle_timeout: 60s
      matcher:
        matcher_list:
          matchers:
          - on_match:
              action:
                name: admit
                typed_config:
                  "@type": type.googleapis.com/envoy.extensions.filters.udp.udp_proxy.v3.Route
                  cluster: east/shop-dns/53/UDP
            predicate:
              single_predicate:
                custom_match:
                  name: ranges
                  typed_config:
                    "@type": type.googleapis.com/envoy.extensions.matching.input_matchers.ip.v3.Ip
                    cidr_ranges:
                    - address_prefix: 192.0.2.0
                      prefix_len: 24
                    stat_prefix: source_ranges
                input:
                  name: client
                  typed_config:
                    "@type": >-
                      type.googleapis.com/envoy.extensions.matching.common_inputs.network.v3.SourceIPInput
      stat_prefix: east/Service/shop/dns/53/UDP
      upstream_socket_config:
        max_rx_datagram_size: "65535"
        prefer_gro: false
  name: east/shop-dns/53/UDP
  stat_prefix: east/Service/shop/dns/53/UDP
  udp_listener_config:
    downstream_socket_config:
      max_rx_datagram_size: "65535"
      prefer_gro: false
