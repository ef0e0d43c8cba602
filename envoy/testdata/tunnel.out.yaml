- "@type": type.googleapis.com/envoy.config.cluster.v3.Cluster
  alt_stat_name: east/Service/shop/web/80/TCP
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
  connect_timeout: 5s
  eds_cluster_config:
    eds_config:
      ads: {}
      initial_fetch_timeout: 0s
      resource_api_version: V3
    service_name: east/shop-web/80/TCP/pods
  ignore_health_on_host_removal: true
  metadata:
    filter_metadata:
      fairlead.mode:
        value: unconfirmed
      fairlead.origin:
        value: Service/shop/web
      fairlead.port:
        value: 80/TCP
  name: east/shop-web/80/TCP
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
  transport_socket:
    name: envoy.transport_sockets.internal_upstream
    typed_config:
      "@type": >-
        type.googleapis.com/envoy.extensions.transport_sockets.internal_upstream.v3.InternalUpstreamTransport
      passthrough_metadata:
      - kind:
          host: {}
        name: fairlead.target
      - kind:
          cluster: {}
        name: fairlead.mode
      - kind:
          cluster: {}
        name: fairlead.origin
      - kind:
          cluster: {}
        name: fairlead.port
      transport_socket:
        name: envoy.transport_sockets.raw_buffer
        typed_config:
          "@type": type.googleapis.com/envoy.extensions.transport_sockets.raw_buffer.v3.RawBuffer
  transport_socket_matches:
  - match:
      check: true
    name: check
    transport_socket:
      name: envoy.transport_sockets.raw_buffer
      typed_config:
        "@type": type.googleapis.com/envoy.extensions.transport_sockets.raw_buffer.v3.RawBuffer
  type: EDS
  upstream_connection_options:
    tcp_keepalive:
      keepalive_interval: 10
      keepalive_probes: 6
      keepalive_time: 60
- "@type": type.googleapis.com/envoy.config.endpoint.v3.ClusterLoadAssignment
  cluster_name: east/shop-web/80/TCP/pods
  endpoints:
  - lb_endpoints:
    - endpoint:
        address:
          envoy_internal_address:
            endpoint_id: e1b2c848a121424e
            server_listener_name: east/tunnel/bytes
      load_balancing_weight: 1
      metadata:
        filter_metadata:
          fairlead.target:
            value: 2755b690ea3f0217.web.shop.east:80
    - endpoint:
        address:
          envoy_internal_address:
            endpoint_id: f7891ba982ea4144
            server_listener_name: east/tunnel/bytes
      load_balancing_weight: 1
      metadata:
        filter_metadata:
          fairlead.target:
            value: 3a9c3fb205c482fd.web.shop.east:80
  policy:
    overprovisioning_factor: 1000000
- "@type": type.googleapis.com/envoy.config.core.v3.TypedExtensionConfig
  name: east/shop-web/80/TCP
  typed_config:
    "@type": type.googleapis.com/envoy.extensions.filters.network.tcp_proxy.v3.TcpProxy
    backoff_options:
      base_interval: 0.500s
      max_interval: 0.500s
    cluster: east/shop-web/80/TCP
    hash_policy:
    - source_ip: {}
    idle_timeout: 0s
    max_connect_attempts: 16
    stat_prefix: east/Service/shop/web/80/TCP
- "@type": type.googleapis.com/envoy.config.listener.v3.Listener
  address:
    socket_address:
      address: 0.0.0.0
      port_value: 20001
  filter_chain_matcher:
    on_no_match:
      action:
        name: admit
        typed_config:
          "@type": type.googleapis.com/google.protobuf.StringValue
          value: tcp
  filter_chains:
  - filters:
    - config_discovery:
        config_source:
          ads: {}
          initial_fetch_timeout: 0s
          resource_api_version: V3
        type_urls:
        - type.googleapis.com/envoy.extensions.filters.network.tcp_proxy.v3.TcpProxy
      name: east/shop-web/80/TCP
    name: tcp
  name: east/shop-web/80/TCP
  per_connection_buffer_limit_bytes: 131072
  stat_prefix: east/Service/shop/web/80/TCP
  tcp_keepalive:
    keepalive_interval: 10
    keepalive_probes: 6
    keepalive_time: 60
- "@type": type.googleapis.com/envoy.config.cluster.v3.Cluster
  alt_stat_name: east/Service/shop/web/53/UDP
  circuit_breakers:
    thresholds:
    - max_connections: 4294967295
      max_pending_requests: 4294967295
      max_requests: 14000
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
  ignore_health_on_host_removal: true
  name: east/shop-web/53/UDP/tunnel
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
  transport_socket:
    name: envoy.transport_sockets.internal_upstream
    typed_config:
      "@type": >-
        type.googleapis.com/envoy.extensions.transport_sockets.internal_upstream.v3.InternalUpstreamTransport
      passthrough_metadata:
      - kind:
          host: {}
        name: fairlead.target
      - kind:
          cluster: {}
        name: fairlead.mode
      transport_socket:
        name: envoy.transport_sockets.raw_buffer
        typed_config:
          "@type": type.googleapis.com/envoy.extensions.transport_sockets.raw_buffer.v3.RawBuffer
  transport_socket_matches:
  - match:
      check: true
    name: check
    transport_socket:
      name: envoy.transport_sockets.raw_buffer
      typed_config:
        "@type": type.googleapis.com/envoy.extensions.transport_sockets.raw_buffer.v3.RawBuffer
  type: EDS
  typed_extension_protocol_options:
    envoy.extensions.upstreams.http.v3.HttpProtocolOptions:
      "@type": type.googleapis.com/envoy.extensions.upstreams.http.v3.HttpProtocolOptions
      explicit_http_config:
        http2_protocol_options:
          allow_connect: true
          initial_connection_window_size: 2147483647
          initial_stream_window_size: 262144
          max_concurrent_streams: 2147483647
- "@type": type.googleapis.com/envoy.config.endpoint.v3.ClusterLoadAssignment
  cluster_name: east/shop-web/53/UDP/tunnel
  endpoints:
  - lb_endpoints:
    - endpoint:
        address:
          envoy_internal_address:
            endpoint_id: e5cdf756d332e775
            server_listener_name: east/tunnel/datagrams
      load_balancing_weight: 1
      metadata:
        filter_metadata:
          fairlead.target:
            value: 3a9c3fb205c482fd.web.shop.east:53
  policy:
    overprovisioning_factor: 1000000
- "@type": type.googleapis.com/envoy.config.cluster.v3.Cluster
  circuit_breakers:
    thresholds:
    - max_connections: 4294967295
      max_pending_requests: 4294967295
      max_requests: 4294967295
      max_retries: 4294967295
      track_remaining: true
  lb_policy: CLUSTER_PROVIDED
  name: east/tunnel/nodes
  type: ORIGINAL_DST
- "@type": type.googleapis.com/envoy.config.listener.v3.Listener
  filter_chains:
  - filters:
    - name: envoy.filters.network.set_filter_state
      typed_config:
        "@type": type.googleapis.com/envoy.extensions.filters.network.set_filter_state.v3.Config
        on_new_connection:
        - factory_key: envoy.hashable_string
          format_string:
            text_format_source:
              inline_string: east
          object_key: fairlead.tenant
          shared_with_upstream: ONCE
    - name: envoy.filters.network.set_filter_state
      typed_config:
        "@type": type.googleapis.com/envoy.extensions.filters.network.set_filter_state.v3.Config
        on_new_connection:
        - factory_key: envoy.string
          format_string:
            text_format_source:
              inline_string: "%DYNAMIC_METADATA(fairlead.target:value)%"
          object_key: fairlead.target
    - name: envoy.filters.network.http_connection_manager
      typed_config:
        "@type": >-
          type.googleapis.com/envoy.extensions.filters.network.http_connection_manager.v3.HttpConnectionManager
        generate_request_id: false
        http2_protocol_options:
          allow_connect: true
          initial_connection_window_size: 2147483647
          initial_stream_window_size: 262144
          max_concurrent_streams: 2147483647
        http_filters:
        - name: router
          typed_config:
            "@type": type.googleapis.com/envoy.extensions.filters.http.router.v3.Router
        route_config:
          validate_clusters: false
          virtual_hosts:
          - domains:
            - "*"
            name: all
            routes:
            - match:
                connect_matcher: {}
              request_headers_to_add:
              - append_action: OVERWRITE_IF_EXISTS_OR_ADD
                header:
                  key: fairlead-tenant
                  value: east
              - append_action: OVERWRITE_IF_EXISTS_OR_ADD
                header:
                  key: fairlead-target
                  value: "%FILTER_STATE(fairlead.target:PLAIN)%"
              route:
                cluster: relay
                retry_policy:
                  num_retries: 8
                  retry_on: connect-failure,refused-stream,reset
                timeout: 0s
        stat_prefix: tunnel
        stream_idle_timeout: 0s
        upgrade_configs:
        - upgrade_type: connect-udp
  internal_listener: {}
  name: east/tunnel/datagrams
  per_connection_buffer_limit_bytes: 131072
- "@type": type.googleapis.com/envoy.config.listener.v3.Listener
  filter_chains:
  - filters:
    - name: envoy.filters.network.set_filter_state
      typed_config:
        "@type": type.googleapis.com/envoy.extensions.filters.network.set_filter_state.v3.Config
        on_new_connection:
        - format_string:
            text_format_source:
              inline_string: "%DOWNSTREAM_LOCAL_ADDRESS_ENDPOINT_ID%"
          object_key: envoy.network.transport_socket.original_dst_address
    - name: envoy.filters.network.http_connection_manager
      typed_config:
        "@type": >-
          type.googleapis.com/envoy.extensions.filters.network.http_connection_manager.v3.HttpConnectionManager
        generate_request_id: false
        http2_protocol_options:
          allow_connect: true
          initial_connection_window_size: 2147483647
          initial_stream_window_size: 262144
          max_concurrent_streams: 2147483647
        http_filters:
        - name: router
          typed_config:
            "@type": type.googleapis.com/envoy.extensions.filters.http.router.v3.Router
        route_config:
          validate_clusters: false
          virtual_hosts:
          - domains:
            - "*"
            name: all
            routes:
            - match:
                connect_matcher: {}
              route:
                cluster: east/tunnel/nodes
                timeout: 0s
                upgrade_configs:
                - connect_config: {}
                  upgrade_type: connect-udp
        stat_prefix: tunnel
        stream_idle_timeout: 0s
        upgrade_configs:
        - upgrade_type: connect-udp
  internal_listener: {}
  name: east/tunnel/nodes
  per_connection_buffer_limit_bytes: 131072
- "@type": type.googleapis.com/envoy.config.listener.v3.Listener
  address:
    socket_address:
      address: 0.0.0.0
      port_value: 20002
      protocol: UDP
  listener_filters:
  - name: envoy.filters.udp_listener.udp_proxy
    typed_config:
      "@type": type.googleapis.com/envoy.extensions.filters.udp.udp_proxy.v3.UdpProxyConfig
      hash_policies:
      - source_ip: true
      idle_timeout: 60s
      matcher:
        on_no_match:
          action:
            name: admit
            typed_config:
              "@type": type.googleapis.com/envoy.extensions.filters.udp.udp_proxy.v3.Route
              cluster: east/shop-web/53/UDP/tunnel
      session_filters:
      - name: capsules
        typed_config:
          "@type": >-
            type.googleapis.com/envoy.extensions.filters.udp.udp_proxy.session.http_capsule.v3.FilterConfig
      stat_prefix: east/Service/shop/web/53/UDP
      tunneling_config:
        buffer_options:
          max_buffered_bytes: "131072"
        default_target_port: 1
        proxy_host: relay
        retry_options:
          max_connect_attempts: 4
        target_host: pod
      upstream_socket_config:
        max_rx_datagram_size: "65535"
        prefer_gro: false
  name: east/shop-web/53/UDP
  stat_prefix: east/Service/shop/web/53/UDP
  udp_listener_config:
    downstream_socket_config:
      max_rx_datagram_size: "65535"
      prefer_gro: false
- "@type": type.googleapis.com/envoy.config.cluster.v3.Cluster
  alt_stat_name: east/Service/shop/web/5432/TCP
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
  connect_timeout: 5s
  eds_cluster_config:
    eds_config:
      ads: {}
      initial_fetch_timeout: 0s
      resource_api_version: V3
    service_name: east/shop-web/5432/TCP/pods
  health_checks:
  - healthy_threshold: 1
    http_health_check:
      expected_statuses:
      - end: "400"
        start: "200"
      host: fairlead-health-check
      path: /healthz
      request_headers_to_add:
      - append_action: OVERWRITE_IF_EXISTS_OR_ADD
        header:
          key: fairlead-mode
          value: check-tcp
    interval: 1s
    interval_jitter_percent: 10
    no_traffic_interval: 1s
    reuse_connection: false
    timeout: 2s
    transport_socket_match_criteria:
      check: true
    unhealthy_edge_interval: 0.250s
    unhealthy_interval: 1s
    unhealthy_threshold: 2
  ignore_health_on_host_removal: true
  metadata:
    filter_metadata:
      fairlead.mode:
        value: unconfirmed
      fairlead.origin:
        value: Service/shop/web
      fairlead.port:
        value: 5432/TCP
  name: east/shop-web/5432/TCP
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
  transport_socket:
    name: envoy.transport_sockets.internal_upstream
    typed_config:
      "@type": >-
        type.googleapis.com/envoy.extensions.transport_sockets.internal_upstream.v3.InternalUpstreamTransport
      passthrough_metadata:
      - kind:
          host: {}
        name: fairlead.target
      - kind:
          cluster: {}
        name: fairlead.mode
      - kind:
          cluster: {}
        name: fairlead.origin
      - kind:
          cluster: {}
        name: fairlead.port
      transport_socket:
        name: envoy.transport_sockets.raw_buffer
        typed_config:
          "@type": type.googleapis.com/envoy.extensions.transport_sockets.raw_buffer.v3.RawBuffer
  transport_socket_matches:
  - match:
      check: true
    name: check
    transport_socket:
      name: envoy.transport_sockets.raw_buffer
      typed_config:
        "@type": type.googleapis.com/envoy.extensions.transport_sockets.raw_buffer.v3.RawBuffer
  - match:
      direct: true
    name: direct
    transport_socket:
      name: envoy.transport_sockets.raw_buffer
      typed_config:
        "@type": type.googleapis.com/envoy.extensions.transport_sockets.raw_buffer.v3.RawBuffer
  type: EDS
  upstream_connection_options:
    tcp_keepalive:
      keepalive_interval: 10
      keepalive_probes: 6
      keepalive_time: 60
- "@type": type.googleapis.com/envoy.config.endpoint.v3.ClusterLoadAssignment
  cluster_name: east/shop-web/5432/TCP/pods
  endpoints:
  - lb_endpoints:
    - endpoint:
        address:
          envoy_internal_address:
            endpoint_id: eb97ce815ccae9bc
            server_listener_name: east/tunnel/bytes
        health_check_config:
          address:
            socket_address:
              address: 127.235.219.38
              port_value: 8046
          hostname: 2755b690ea3f0217.web.shop.east:5432
      load_balancing_weight: 1
      metadata:
        filter_metadata:
          fairlead.target:
            value: 2755b690ea3f0217.web.shop.east:5432
    - endpoint:
        address:
          envoy_internal_address:
            endpoint_id: 06c66a522edf545d
            server_listener_name: east/tunnel/bytes
        health_check_config:
          address:
            socket_address:
              address: 127.235.219.38
              port_value: 8046
          hostname: 3a9c3fb205c482fd.web.shop.east:5432
      load_balancing_weight: 1
      metadata:
        filter_metadata:
          fairlead.target:
            value: 3a9c3fb205c482fd.web.shop.east:5432
  - lb_endpoints:
    - endpoint:
        address:
          socket_address:
            address: 127.77.0.1
            port_value: 30432
        health_check_config:
          disable_active_health_check: true
      load_balancing_weight: 1
      metadata:
        filter_metadata:
          envoy.transport_socket_match:
            direct: true
    priority: 1
  policy:
    overprovisioning_factor: 1000000
- "@type": type.googleapis.com/envoy.config.listener.v3.Listener
  address:
    socket_address:
      address: 127.235.219.38
      port_value: 8046
  filter_chains:
  - filters:
    - name: envoy.filters.network.set_filter_state
      typed_config:
        "@type": type.googleapis.com/envoy.extensions.filters.network.set_filter_state.v3.Config
        on_new_connection:
        - factory_key: envoy.hashable_string
          format_string:
            text_format_source:
              inline_string: east
          object_key: fairlead.tenant
          shared_with_upstream: ONCE
    - name: envoy.filters.network.http_connection_manager
      typed_config:
        "@type": >-
          type.googleapis.com/envoy.extensions.filters.network.http_connection_manager.v3.HttpConnectionManager
        generate_request_id: false
        http_filters:
        - name: router
          typed_config:
            "@type": type.googleapis.com/envoy.extensions.filters.http.router.v3.Router
        route_config:
          validate_clusters: false
          virtual_hosts:
          - domains:
            - "*"
            name: all
            routes:
            - match:
                prefix: /
              request_headers_to_add:
              - append_action: OVERWRITE_IF_EXISTS_OR_ADD
                header:
                  key: fairlead-tenant
                  value: east
              route:
                cluster: relay
                retry_policy:
                  num_retries: 8
                  retry_on: connect-failure,refused-stream,reset
        stat_prefix: checks
  ignore_global_conn_limit: true
  name: east/tunnel/checks
  per_connection_buffer_limit_bytes: 131072
- "@type": type.googleapis.com/envoy.config.core.v3.TypedExtensionConfig
  name: east/shop-web/5432/TCP
  typed_config:
    "@type": type.googleapis.com/envoy.extensions.filters.network.tcp_proxy.v3.TcpProxy
    backoff_options:
      base_interval: 0.500s
      max_interval: 0.500s
    cluster: east/shop-web/5432/TCP
    hash_policy:
    - source_ip: {}
    idle_timeout: 0s
    max_connect_attempts: 16
    stat_prefix: east/Service/shop/web/5432/TCP
- "@type": type.googleapis.com/envoy.config.listener.v3.Listener
  address:
    socket_address:
      address: 0.0.0.0
      port_value: 20003
  filter_chain_matcher:
    on_no_match:
      action:
        name: admit
        typed_config:
          "@type": type.googleapis.com/google.protobuf.StringValue
          value: tcp
  filter_chains:
  - filters:
    - config_discovery:
        config_source:
          ads: {}
          initial_fetch_timeout: 0s
          resource_api_version: V3
        type_urls:
        - type.googleapis.com/envoy.extensions.filters.network.tcp_proxy.v3.TcpProxy
      name: east/shop-web/5432/TCP
    name: tcp
  name: east/shop-web/5432/TCP
  per_connection_buffer_limit_bytes: 131072
  stat_prefix: east/Service/shop/web/5432/TCP
  tcp_keepalive:
    keepalive_interval: 10
    keepalive_probes: 6
    keepalive_time: 60
