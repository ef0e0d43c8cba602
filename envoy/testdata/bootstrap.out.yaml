admin:
  address:
    pipe:
      path: "@fairlead-envoy-admin"
  allow_paths:
  - exact: /ready
  - exact: /stats/prometheus
  - exact: /stats?type=Gauges&usedonly&filter=_active
  ignore_global_conn_limit: true
bootstrap_extensions:
- name: envoy.bootstrap.internal_listener
  typed_config:
    "@type": >-
      type.googleapis.com/envoy.extensions.bootstrap.internal_listener.v3.InternalListener
    buffer_size_kb: 128
cluster_manager:
  enable_deferred_cluster_creation: true
deferred_stat_options:
  enable_deferred_creation_stats: true
dynamic_resources:
  ads_config:
    api_type: DELTA_GRPC
    grpc_services:
    - envoy_grpc:
        authority: hub.fairlead.internal
        cluster_name: hub
        retry_policy:
          retry_back_off:
            base_interval: 0.25s
            max_interval: 2s
    set_node_on_first_message_only: true
    transport_api_version: V3
  cds_config:
    ads: {}
    initial_fetch_timeout: 0s
    resource_api_version: V3
  lds_config:
    ads: {}
    initial_fetch_timeout: 0s
    resource_api_version: V3
layered_runtime:
  layers:
  - name: fairlead
    static_layer:
      envoy.reloadable_features.remove_legacy_route_formatter: true
      envoy.reloadable_features.udp_set_do_not_fragment: false
      http.async_response_buffer_limit: 1048576
      overload.global_downstream_max_connections: 50000
      re2.max_program_size.error_level: 1000000
  - name: limits
    rtds_layer:
      name: limits
      rtds_config:
        ads: {}
        initial_fetch_timeout: 0s
        resource_api_version: V3
node:
  cluster: fairlead-system/shared
overload_manager:
  actions:
  - name: envoy.overload_actions.shrink_heap
    triggers:
    - name: envoy.resource_monitors.fixed_heap
      threshold:
        value: 0.9
  - name: envoy.overload_actions.reset_high_memory_stream
    triggers:
    - name: envoy.resource_monitors.fixed_heap
      scaled:
        saturation_threshold: 1.0
        scaling_threshold: 0.8
  - name: envoy.overload_actions.reject_incoming_connections
    triggers:
    - name: envoy.resource_monitors.fixed_heap
      threshold:
        value: 0.95
  - name: envoy.overload_actions.stop_accepting_requests
    triggers:
    - name: envoy.resource_monitors.fixed_heap
      threshold:
        value: 0.98
  buffer_factory_config:
    minimum_account_to_track_power_of_two: 10
  loadshed_points:
  - name: envoy.load_shed_points.tcp_proxy_on_data
    triggers:
    - name: envoy.resource_monitors.fixed_heap
      threshold:
        value: 1.0
  refresh_interval: 0.25s
  resource_monitors:
  - name: envoy.resource_monitors.fixed_heap
    typed_config:
      "@type": >-
        type.googleapis.com/envoy.extensions.resource_monitors.fixed_heap.v3.FixedHeapConfig
      max_heap_size_bytes_runtime:
        default_value: 1073741824
        runtime_key: fairlead.max_heap_bytes
static_resources:
  clusters:
  - connect_timeout: 3s
    dns_lookup_family: V4_PREFERRED
    load_assignment:
      cluster_name: hub
      endpoints:
      - lb_endpoints:
        - endpoint:
            address:
              socket_address:
                address: fairlead-hub.fairlead-system.svc
                port_value: 8443
    name: hub
    transport_socket:
      name: envoy.transport_sockets.tls
      typed_config:
        "@type": type.googleapis.com/envoy.extensions.transport_sockets.tls.v3.UpstreamTlsContext
        common_tls_context:
          alpn_protocols:
          - h2
          tls_certificate_sds_secret_configs:
          - name: identity.json
            sds_config:
              path_config_source:
                path: /etc/fairlead/identity.json
              resource_api_version: V3
          tls_params:
            tls_maximum_protocol_version: TLSv1_3
            tls_minimum_protocol_version: TLSv1_3
          validation_context_sds_secret_config:
            name: authority.json
            sds_config:
              path_config_source:
                path: /etc/fairlead/authority.json
              resource_api_version: V3
        sni: hub.fairlead.internal
    type: STRICT_DNS
    typed_extension_protocol_options:
      envoy.extensions.upstreams.http.v3.HttpProtocolOptions:
        "@type": type.googleapis.com/envoy.extensions.upstreams.http.v3.HttpProtocolOptions
        explicit_http_config:
          http2_protocol_options:
            connection_keepalive:
              interval: 5s
              timeout: 5s
        http_filters:
        - name: envoy.filters.http.lua
          typed_config:
            "@type": type.googleapis.com/envoy.extensions.filters.http.lua.v3.Lua
            default_source_code:
              inline_string: |
                -- Tells the hub, on each xDS stream, what this process may use. Envoy has no statistic for these figures.
                local function read(path)
                  local file = io.open(path)
                  if not file then return "" end
                  local text = file:read("*a")
                  file:close()
                  return text or ""
                end
                
                -- The lowest limit from a control group up to the root, which inside a container is the container's own group.
                local function lowest(root, group, name)
                  local least = math.huge
                  while group do
                    least = math.min(least, tonumber(read(root .. group .. "/" .. name):match("%d+") or "") or least)
                    group = group:match("^(.*)/")
                  end
                  return least
                end
                
                function envoy_on_request(request)
                  local function tell(name, value)
                    if value and value < 2 ^ 53 then request:headers():replace("x-fairlead-" .. name, string.format("%.0f", value)) end
                  end
                  local groups = "\n" .. read("/proc/self/cgroup")
                  tell("descriptors", tonumber(read("/proc/self/limits"):match("Max open files%s+(%d+)") or ""))
                  tell("machine-kib", tonumber(read("/proc/meminfo"):match("MemTotal:%s+(%d+)") or ""))
                  tell("memory-limit", math.min(
                    lowest("/sys/fs/cgroup", groups:match("\n0::([^\n]*)"), "memory.max"),
                    lowest("/sys/fs/cgroup/memory", groups:match(":memory:([^\n]*)"), "memory.limit_in_bytes")))
                end
        - name: envoy.filters.http.upstream_codec
          typed_config:
            "@type": >-
              type.googleapis.com/envoy.extensions.filters.http.upstream_codec.v3.UpstreamCodec
  - circuit_breakers:
      thresholds:
      - max_connections: 4294967295
        max_pending_requests: 4294967295
        max_requests: 4294967295
        max_retries: 4294967295
    connect_timeout: 1s
    dns_failure_refresh_rate:
      base_interval: 0.5s
      max_interval: 2s
    dns_lookup_family: V4_PREFERRED
    load_assignment:
      cluster_name: relay
      endpoints:
      - lb_endpoints:
        - endpoint:
            address:
              socket_address:
                address: fairlead-relay.fairlead-system.svc
                port_value: 8445
    name: relay
    transport_socket:
      name: envoy.transport_sockets.tls
      typed_config:
        "@type": type.googleapis.com/envoy.extensions.transport_sockets.tls.v3.UpstreamTlsContext
        common_tls_context:
          alpn_protocols:
          - h2
          combined_validation_context:
            default_validation_context:
              match_typed_subject_alt_names:
              - matcher:
                  exact: relay.fairlead.internal
                san_type: DNS
            validation_context_sds_secret_config:
              name: authority.json
              sds_config:
                path_config_source:
                  path: /etc/fairlead/authority.json
                resource_api_version: V3
          tls_certificate_sds_secret_configs:
          - name: identity.json
            sds_config:
              path_config_source:
                path: /etc/fairlead/identity.json
              resource_api_version: V3
          tls_params:
            tls_maximum_protocol_version: TLSv1_3
            tls_minimum_protocol_version: TLSv1_3
        sni: relay.fairlead.internal
    type: STRICT_DNS
    typed_extension_protocol_options:
      envoy.extensions.upstreams.http.v3.HttpProtocolOptions:
        "@type": type.googleapis.com/envoy.extensions.upstreams.http.v3.HttpProtocolOptions
        common_http_protocol_options:
          max_connection_duration: 604800s
        explicit_http_config:
          http2_protocol_options:
            allow_connect: true
            connection_keepalive:
              interval: 3s
              timeout: 5s
            initial_connection_window_size: 2147483647
            initial_stream_window_size: 262144
            max_concurrent_streams: 1024
  - alt_stat_name: budget
    circuit_breakers:
      thresholds:
      - max_connections: 50000
        track_remaining: true
    connect_timeout: 1s
    load_assignment:
      cluster_name: admin
      endpoints:
      - lb_endpoints:
        - endpoint:
            address:
              pipe:
                path: "@fairlead-envoy-admin"
    name: admin
    typed_extension_protocol_options:
      envoy.extensions.upstreams.http.v3.HttpProtocolOptions:
        "@type": type.googleapis.com/envoy.extensions.upstreams.http.v3.HttpProtocolOptions
        common_http_protocol_options:
          max_requests_per_connection: 1
        explicit_http_config:
          http_protocol_options: {}
  listeners:
  - additional_addresses:
    - address:
        socket_address:
          address: "::"
          port_value: 8002
    address:
      socket_address:
        address: 0.0.0.0
        port_value: 8002
    bypass_overload_manager: true
    filter_chains:
    - filters:
      - name: envoy.filters.network.http_connection_manager
        typed_config:
          "@type": >-
            type.googleapis.com/envoy.extensions.filters.network.http_connection_manager.v3.HttpConnectionManager
          common_http_protocol_options:
            idle_timeout: 120s
          http_filters:
          - name: envoy.filters.http.router
            typed_config:
              "@type": type.googleapis.com/envoy.extensions.filters.http.router.v3.Router
          request_headers_timeout: 10s
          route_config:
            virtual_hosts:
            - domains:
              - "*"
              name: probe
              routes:
              - match:
                  headers:
                  - name: ":method"
                    string_match:
                      exact: GET
                  path: /ready
                route:
                  cluster: admin
              - match:
                  headers:
                  - name: ":method"
                    string_match:
                      exact: GET
                  path: /stats/prometheus
                route:
                  cluster: admin
              - match:
                  headers:
                  - name: ":method"
                    string_match:
                      exact: GET
                  - name: ":path"
                    string_match:
                      exact: /stats?type=Gauges&usedonly&filter=_active
                  path: /stats
                route:
                  cluster: admin
          stat_prefix: probe
    ignore_global_conn_limit: true
    name: probe
stats_config:
  stats_matcher:
    inclusion_list:
      patterns:
      - prefix: cluster_manager.
      - prefix: control_plane.
      - prefix: listener_manager.
      - prefix: overload.
      - prefix: server.
      - prefix: tunnel.connect_fail.
      - safe_regex:
          regex: cluster\..*/(TCP|UDP)\.membership_(healthy|total)
      - safe_regex:
          regex: >-
            cluster\..*/(TCP|UDP)\.upstream_cx_(active|total|connect_fail|overflow|[rt]x_bytes_total)
      - safe_regex:
          regex: cluster\..*/(TCP|UDP)\.upstream_cx_none_healthy
      - safe_regex:
          regex: cluster\..*/UDP\.upstream_rq_(active|pending)_overflow
      - safe_regex:
          regex: cluster\..*/gate\.upstream_cx_(active|overflow)
      - safe_regex:
          regex: >-
            cluster\.(.*/(TCP|UDP|gate|budget)|budget)\.circuit_breakers\.default\.remaining_cx
      - safe_regex:
          regex: cluster\.[^/]*/Backend/.*/TCP\.upstream_cx_pool_overflow
      - safe_regex:
          regex: >-
            cluster\.[^/]*/Backend/.*/TCP\.upstream_rq_(active|pending_active|total|[1-5]xx|retry|timeout)
      - safe_regex:
          regex: cluster\.[^/]*/Backend/.*/TCP\.upstream_rq_(active|pending|retry)_overflow
      - safe_regex:
          regex: http\..*/TCP\.downstream_(cx_active|rq_(active|total|time|[1-5]xx))
      - safe_regex:
          regex: vhost\..*/route\.upstream_rq_(total|[1-5]xx|retry|timeout)
      - safe_regex:
          regex: (http|tcp)\..*/TCP\.downstream_cx_([rt]x_bytes_total|no_route)
      - safe_regex:
          regex: >-
            listener\.[^/]*/[^/]*/[^/]*/[^/]*/[^/]*/TCP\.(downstream_cx_(active|total|overflow)|no_filter_chain_match)
      - safe_regex:
          regex: >-
            listener\.[^/]*/[^/]*/[^/]*/[^/]*/[^/]*/TCP\.downstream_(global_cx_overflow|cx_overload_reject)
      - safe_regex:
          regex: udp\..*/UDP\.downstream_sess_(active|total|no_route|[rt]x_bytes)
  stats_tags:
  - regex: ^cluster\.(([^/.]+)/)
    tag_name: tenant
  - regex: ^cluster\.[^/.]+/(([^/]+/[^/]+/[^/]+)/)
    tag_name: origin
  - regex: ^cluster\.(?:[^/]+/){4}(([^/.]+/(?:TCP|UDP))\.)
    tag_name: port
  - regex: ^http\.(([^/.]+)/)
    tag_name: tenant
  - regex: ^http\.[^/.]+/(([^/]+/[^/]+/[^/]+)/)
    tag_name: origin
  - regex: ^http\.(?:[^/]+/){4}(([^/.]+/(?:TCP|UDP))\.)
    tag_name: port
  - regex: ^listener\.(([^/.]+)/)
    tag_name: tenant
  - regex: ^listener\.[^/.]+/(([^/]+/[^/]+/[^/]+)/)
    tag_name: origin
  - regex: ^listener\.(?:[^/]+/){4}(([^/.]+/(?:TCP|UDP))\.)
    tag_name: port
  - regex: ^tcp\.(([^/.]+)/)
    tag_name: tenant
  - regex: ^tcp\.[^/.]+/(([^/]+/[^/]+/[^/]+)/)
    tag_name: origin
  - regex: ^tcp\.(?:[^/]+/){4}(([^/.]+/(?:TCP|UDP))\.)
    tag_name: port
  - regex: ^udp\.(([^/.]+)/)
    tag_name: tenant
  - regex: ^udp\.[^/.]+/(([^/]+/[^/]+/[^/]+)/)
    tag_name: origin
  - regex: ^udp\.(?:[^/]+/){4}(([^/.]+/(?:TCP|UDP))\.)
    tag_name: port
  - regex: ^vhost\.(([^/.]+)\.route\.)
    tag_name: tenant
  - regex: ^vhost\.[^/.]+\.route\.(([^/]+/[^/]+/[^/]+)/)
    tag_name: origin
  use_all_default_tags: false
stats_eviction_interval: 3600s
