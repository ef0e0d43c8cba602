- "@type": type.googleapis.com/envoy.config.cluster.v3.Cluster
  alt_stat_name: west/Service/shop/mail/25/TCP
  circuit_breakers:
    thresholds:
    - max_connections: 100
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
    interval: 1s
    interval_jitter_percent: 10
    no_traffic_interval: 1s
    reuse_connection: true
    timeout: 1s
    transport_socket_match_criteria:
      check: true
    unhealthy_threshold: 2
  ignore_health_on_host_removal: true
  lb_policy: LEAST_REQUEST
  name: west/shop-mail/25/TCP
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
    name: envoy.transport_sockets.upstream_proxy_protocol
    typed_config:
      "@type": >-
        type.googleapis.com/envoy.extensions.transport_sockets.proxy_protocol.v3.ProxyProtocolUpstreamTransport
      config:
        version: V2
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
  cluster_name: west/shop-mail/25/TCP
  endpoints:
  - lb_endpoints:
    - endpoint:
        address:
          socket_address:
            address: 127.77.0.2
            port_value: 30025
        health_check_config:
          port_value: 31000
      load_balancing_weight: 1
    - endpoint:
        address:
          socket_address:
            address: "::1"
            port_value: 30025
        health_check_config:
          port_value: 31000
      load_balancing_weight: 3
  policy:
    overprovisioning_factor: 1000000
- "@type": type.googleapis.com/envoy.config.core.v3.TypedExtensionConfig
  name: west/shop-mail/25/TCP/public
  typed_config:
    "@type": type.googleapis.com/envoy.extensions.filters.network.set_filter_state.v3.Config
    on_new_connection:
    - format_string:
        text_format_source:
          inline_string: "%DOWNSTREAM_REMOTE_ADDRESS%"
      object_key: envoy.filters.listener.original_dst.remote_ip
      shared_with_upstream: ONCE
    - format_string:
        text_format_source:
          inline_string: "%CEL(source.address.startsWith('[') ? '[::]:25' : '0.0.0.0:25')%"
      object_key: envoy.filters.listener.original_dst.local_ip
      shared_with_upstream: ONCE
- "@type": type.googleapis.com/envoy.config.cluster.v3.Cluster
  circuit_breakers:
    thresholds:
    - max_connections: 4294967295
      max_pending_requests: 4294967295
      max_requests: 4294967295
      max_retries: 4294967295
      track_remaining: true
  connect_timeout: 1s
  load_assignment:
    cluster_name: west/shop-mail/25/TCP/public
    endpoints:
    - lb_endpoints:
      - endpoint:
          address:
            envoy_internal_address:
              server_listener_name: west/shop-mail/25/TCP/public
  name: west/shop-mail/25/TCP/public
  per_connection_buffer_limit_bytes: 131072
  transport_socket:
    name: envoy.transport_sockets.internal_upstream
    typed_config:
      "@type": >-
        type.googleapis.com/envoy.extensions.transport_sockets.internal_upstream.v3.InternalUpstreamTransport
      transport_socket:
        name: envoy.transport_sockets.raw_buffer
        typed_config:
          "@type": type.googleapis.com/envoy.extensions.transport_sockets.raw_buffer.v3.RawBuffer
- "@type": type.googleapis.com/envoy.config.listener.v3.Listener
  filter_chains:
  - filters:
    - config_discovery:
        config_source:
          ads: {}
          initial_fetch_timeout: 0s
          resource_api_version: V3
        type_urls:
        - type.googleapis.com/envoy.extensions.filters.network.tcp_proxy.v3.TcpProxy
      name: west/shop-mail/25/TCP
  internal_listener: {}
  listener_filters:
  - name: envoy.filters.listener.original_dst
    typed_config:
      "@type": >-
        type.googleapis.com/envoy.extensions.filters.listener.original_dst.v3.OriginalDst
  name: west/shop-mail/25/TCP/public
  per_connection_buffer_limit_bytes: 131072
- "@type": type.googleapis.com/envoy.config.core.v3.TypedExtensionConfig
  name: west/shop-mail/25/TCP
  typed_config:
    "@type": type.googleapis.com/envoy.extensions.filters.network.tcp_proxy.v3.TcpProxy
    access_log:
    - name: envoy.access_loggers.stdout
      typed_config:
        "@type": type.googleapis.com/envoy.extensions.access_loggers.stream.v3.StdoutAccessLog
        log_format:
          text_format_source:
            inline_string: |
              {"time":"%START_TIME%","tenant":"west","origin":"Service/shop/mail","port":"25/TCP","client":"%DOWNSTREAM_REMOTE_ADDRESS%","node":"%UPSTREAM_HOST%","bytes_received":%BYTES_RECEIVED%,"bytes_sent":%BYTES_SENT%,"duration_ms":%DURATION%,"flags":"%RESPONSE_FLAGS%"}
    backoff_options:
      base_interval: 0.500s
      max_interval: 0.500s
    cluster: west/gate
    hash_policy:
    - source_ip: {}
    idle_timeout: 300s
    max_connect_attempts: 16
    proxy_protocol_tlv_merge_policy: OVERWRITE_BY_TYPE_IF_EXISTS_OR_ADD
    proxy_protocol_tlvs:
    - type: 224
      value: d2VzdC9zaG9wLW1haWwvMjUvVENQ
    stat_prefix: west/Service/shop/mail/25/TCP
- "@type": type.googleapis.com/envoy.config.listener.v3.Listener
  additional_addresses:
  - address:
      socket_address:
        address: "::"
        port_value: 10001
  address:
    socket_address:
      address: 0.0.0.0
      port_value: 10001
  filter_chain_matcher:
    matcher_list:
      matchers:
      - on_match:
          matcher:
            matcher_list:
              matchers:
              - on_match:
                  action:
                    name: admit
                    typed_config:
                      "@type": type.googleapis.com/google.protobuf.StringValue
                      value: tcp@2001:db8::/32
                predicate:
                  single_predicate:
                    custom_match:
                      name: ranges
                      typed_config:
                        "@type": type.googleapis.com/envoy.extensions.matching.input_matchers.ip.v3.Ip
                        cidr_ranges:
                        - address_prefix: "2001:db8::"
                          prefix_len: 32
                        stat_prefix: source_ranges
                    input:
                      name: client
                      typed_config:
                        "@type": >-
                          type.googleapis.com/envoy.extensions.matching.common_inputs.network.v3.SourceIPInput
              - on_match:
                  action:
                    name: admit
                    typed_config:
                      "@type": type.googleapis.com/google.protobuf.StringValue
                      value: tcp@192.0.2.0/24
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
        predicate:
          single_predicate:
            custom_match:
              name: ranges
              typed_config:
                "@type": type.googleapis.com/envoy.extensions.matching.input_matchers.ip.v3.Ip
                cidr_ranges:
                - address_prefix: 192.0.2.0
                  prefix_len: 24
                - address_prefix: "2001:db8::"
                  prefix_len: 32
                stat_prefix: source_ranges
            input:
              name: client
              typed_config:
                "@type": >-
                  type.googleapis.com/envoy.extensions.matching.common_inputs.network.v3.SourceIPInput
  filter_chains:
  - filters:
    - config_discovery:
        config_source:
          ads: {}
          initial_fetch_timeout: 0s
          resource_api_version: V3
        type_urls:
        - type.googleapis.com/envoy.extensions.filters.network.set_filter_state.v3.Config
      name: west/shop-mail/25/TCP/public
    - name: envoy.filters.network.tcp_proxy
      typed_config:
        "@type": type.googleapis.com/envoy.extensions.filters.network.tcp_proxy.v3.TcpProxy
        backoff_options:
          base_interval: 0.500s
          max_interval: 0.500s
        cluster: west/shop-mail/25/TCP/public
        hash_policy:
        - source_ip: {}
        idle_timeout: 0s
        max_connect_attempts: 16
        stat_prefix: public
    name: tcp@192.0.2.0/24
  - filters:
    - config_discovery:
        config_source:
          ads: {}
          initial_fetch_timeout: 0s
          resource_api_version: V3
        type_urls:
        - type.googleapis.com/envoy.extensions.filters.network.set_filter_state.v3.Config
      name: west/shop-mail/25/TCP/public
    - name: envoy.filters.network.tcp_proxy
      typed_config:
        "@type": type.googleapis.com/envoy.extensions.filters.network.tcp_proxy.v3.TcpProxy
        backoff_options:
          base_interval: 0.500s
          max_interval: 0.500s
        cluster: west/shop-mail/25/TCP/public
        hash_policy:
        - source_ip: {}
        idle_timeout: 0s
        max_connect_attempts: 16
        stat_prefix: public
    name: tcp@2001:db8::/32
  name: west/shop-mail/25/TCP
  per_connection_buffer_limit_bytes: 131072
  stat_prefix: west/Service/shop/mail/25/TCP
  tcp_keepalive:
    keepalive_interval: 10
    keepalive_probes: 6
    keepalive_time: 60
- "@type": type.googleapis.com/envoy.config.cluster.v3.Cluster
  circuit_breakers:
    thresholds:
    - max_connections: 5000
      max_pending_requests: 4294967295
      max_requests: 4294967295
      max_retries: 4294967295
      track_remaining: true
  connect_timeout: 1s
  load_assignment:
    cluster_name: west/gate
    endpoints:
    - lb_endpoints:
      - endpoint:
          address:
            envoy_internal_address:
              server_listener_name: west/gate
  name: west/gate
  per_connection_buffer_limit_bytes: 131072
  transport_socket:
    name: envoy.transport_sockets.upstream_proxy_protocol
    typed_config:
      "@type": >-
        type.googleapis.com/envoy.extensions.transport_sockets.proxy_protocol.v3.ProxyProtocolUpstreamTransport
      config:
        pass_through_tlvs:
          match_type: INCLUDE
          tlv_type:
          - 224
        version: V2
      transport_socket:
        name: envoy.transport_sockets.raw_buffer
        typed_config:
          "@type": type.googleapis.com/envoy.extensions.transport_sockets.raw_buffer.v3.RawBuffer
- "@type": type.googleapis.com/envoy.config.listener.v3.Listener
  filter_chains:
  - filters:
    - name: envoy.filters.network.set_filter_state
      typed_config:
        "@type": type.googleapis.com/envoy.extensions.filters.network.set_filter_state.v3.Config
        on_new_connection:
        - format_string:
            text_format_source:
              inline_string: "%DYNAMIC_METADATA(fairlead:cluster)%"
          object_key: envoy.tcp_proxy.cluster
    - name: envoy.filters.network.tcp_proxy
      typed_config:
        "@type": type.googleapis.com/envoy.extensions.filters.network.tcp_proxy.v3.TcpProxy
        backoff_options:
          base_interval: 0.500s
          max_interval: 0.500s
        cluster: none
        hash_policy:
        - source_ip: {}
        idle_timeout: 0s
        max_connect_attempts: 16
        stat_prefix: west/gate
  internal_listener: {}
  listener_filters:
  - name: envoy.filters.listener.proxy_protocol
    typed_config:
      "@type": >-
        type.googleapis.com/envoy.extensions.filters.listener.proxy_protocol.v3.ProxyProtocol
      rules:
      - on_tlv_present:
          key: cluster
          metadata_namespace: fairlead
        tlv_type: 224
  name: west/gate
  per_connection_buffer_limit_bytes: 131072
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
              inline_string: west
          object_key: fairlead.tenant
          shared_with_upstream: ONCE
    - name: envoy.filters.network.tcp_proxy
      typed_config:
        "@type": type.googleapis.com/envoy.extensions.filters.network.tcp_proxy.v3.TcpProxy
        access_log:
        - name: envoy.access_loggers.stats
          typed_config:
            "@type": type.googleapis.com/envoy.extensions.access_loggers.stats.v3.Config
            counters:
            - stat:
                name: connect_fail
                tags:
                - name: ending
                  rules:
                    matcher_list:
                      matchers:
                      - on_match:
                          action:
                            name: admit
                            typed_config:
                              "@type": >-
                                type.googleapis.com/envoy.extensions.matching.actions.transform_stat.v3.TransformStat
                              drop_tag: {}
                        predicate:
                          single_predicate:
                            input:
                              name: tag
                              typed_config:
                                "@type": >-
                                  type.googleapis.com/envoy.extensions.matching.common_inputs.stats.v3.StatTagValueInput
                            value_match:
                              contains: URX
                      - on_match:
                          action:
                            name: admit
                            typed_config:
                              "@type": >-
                                type.googleapis.com/envoy.extensions.matching.actions.transform_stat.v3.TransformStat
                              drop_tag: {}
                        predicate:
                          single_predicate:
                            input:
                              name: tag
                              typed_config:
                                "@type": >-
                                  type.googleapis.com/envoy.extensions.matching.common_inputs.stats.v3.StatTagValueInput
                            value_match:
                              contains: fairlead-failure
                    on_no_match:
                      action:
                        name: admit
                        typed_config:
                          "@type": >-
                            type.googleapis.com/envoy.extensions.matching.actions.transform_stat.v3.TransformStat
                          drop_stat: {}
                  value_format: "%RESPONSE_FLAGS%%FILTER_STATE(envoy.tcp_proxy.propagate_response_trailers:TYPED)%"
                - name: tenant
                  value_format: west
                - name: origin
                  rules:
                    matcher_list:
                      matchers:
                      - on_match:
                          action:
                            name: admit
                            typed_config:
                              "@type": >-
                                type.googleapis.com/envoy.extensions.matching.actions.transform_stat.v3.TransformStat
                              drop_stat: {}
                        predicate:
                          single_predicate:
                            input:
                              name: tag
                              typed_config:
                                "@type": >-
                                  type.googleapis.com/envoy.extensions.matching.common_inputs.stats.v3.StatTagValueInput
                            value_match:
                              exact: ""
                  value_format: "%DYNAMIC_METADATA(fairlead.origin:value)%"
                - name: port
                  value_format: "%DYNAMIC_METADATA(fairlead.port:value)%"
              value_fixed: "1"
            stats_scope:
              enable_eviction: true
              max_counters: 1000
              prefix: tunnel
        backoff_options:
          base_interval: 0.100s
          max_interval: 0.100s
        cluster: relay
        idle_timeout: 0s
        max_connect_attempts: 8
        stat_prefix: tunnel
        tunneling_config:
          headers_to_add:
          - append_action: OVERWRITE_IF_EXISTS_OR_ADD
            header:
              key: fairlead-tenant
              value: west
          - append_action: OVERWRITE_IF_EXISTS_OR_ADD
            header:
              key: fairlead-mode
              value: "%DYNAMIC_METADATA(fairlead.mode:value)%"
          hostname: "%DYNAMIC_METADATA(fairlead.target:value)%"
          propagate_response_trailers: true
  internal_listener: {}
  name: west/tunnel/bytes
  per_connection_buffer_limit_bytes: 131072
