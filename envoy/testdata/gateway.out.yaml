- "@type": type.googleapis.com/envoy.config.route.v3.RouteConfiguration
  ignore_port_in_host_matching: true
  name: east/shop-edge/443/TCP/https/*.shop.test
  request_headers_to_remove:
  - x-fairlead-authorities
  - x-fairlead-listener
  - x-fairlead-sent-path
  - x-fairlead-host
  - x-fairlead-size
  - x-fairlead-path
  - x-fairlead-segments
  - x-fairlead-client
  - x-fairlead-connection
  - x-fairlead-sign-in
  - x-fairlead-session
  - x-envoy-external-address
  virtual_hosts:
  - domains:
    - "*.shop.test"
    - www.shop.test
    name: east
    retry_policy:
      host_selection_retry_max_attempts: "5"
      num_retries: 16
      retry_back_off:
        base_interval: 0.350s
        max_interval: 0.350s
      retry_host_predicate:
      - name: envoy.retry_host_predicates.previous_hosts
        typed_config:
          "@type": >-
            type.googleapis.com/envoy.extensions.retry.host.previous_hosts.v3.PreviousHostsPredicate
      retry_on: connect-failure,refused-stream,reset-before-request
    routes:
    - match:
        headers:
        - name: x-fairlead-sent-path
          present_match: false
        safe_regex:
          regex: \C*(?://|\.\.)\C*
      route:
        cluster: none
      typed_per_filter_config:
        cors:
          "@type": type.googleapis.com/envoy.config.route.v3.FilterConfig
        per_route:
          "@type": type.googleapis.com/envoy.config.route.v3.FilterConfig
        policies:
          "@type": type.googleapis.com/envoy.config.route.v3.FilterConfig
        ranges:
          "@type": type.googleapis.com/envoy.config.route.v3.FilterConfig
        routed_path:
          "@type": type.googleapis.com/envoy.config.route.v3.FilterConfig
        sent_path:
          "@type": type.googleapis.com/envoy.config.route.v3.FilterConfig
        session:
          "@type": type.googleapis.com/envoy.config.route.v3.FilterConfig
        session_endpoint:
          "@type": type.googleapis.com/envoy.config.route.v3.FilterConfig
    - direct_response:
        status: 500
      match:
        headers:
        - name: x-fairlead-host
          string_match:
            ignore_case: true
            prefix: "www.shop.test:"
        path_separated_prefix: /api
        runtime_fraction:
          default_value:
            denominator: MILLION
            numerator: 100000
      request_headers_to_add:
      - append_action: OVERWRITE_IF_EXISTS_OR_ADD
        header:
          key: x-discount
          value: 10%%
      stat_prefix: HTTPRoute/shop/web/route
      typed_per_filter_config:
        cors:
          "@type": type.googleapis.com/envoy.extensions.filters.http.cors.v3.CorsPolicy
          allow_credentials: false
          allow_methods: GET
          allow_origin_string_match:
          - safe_regex:
              regex: (?i)https://.*\.shop\.test
          forward_not_matching_preflights: false
          max_age: "0"
    - match:
        headers:
        - name: x-fairlead-host
          string_match:
            ignore_case: true
            prefix: "www.shop.test:"
        path_separated_prefix: /api
      request_headers_to_add:
      - append_action: OVERWRITE_IF_EXISTS_OR_ADD
        header:
          key: x-discount
          value: 10%%
      route:
        cluster: east/shop/web/80/d7382d084fb44e9b
        regex_rewrite:
          pattern:
            regex: ^/+api/?
          substitution: /
        timeout: 0s
      stat_prefix: HTTPRoute/shop/web/route
      typed_per_filter_config:
        cors:
          "@type": type.googleapis.com/envoy.extensions.filters.http.cors.v3.CorsPolicy
          allow_credentials: false
          allow_methods: GET
          allow_origin_string_match:
          - safe_regex:
              regex: (?i)https://.*\.shop\.test
          forward_not_matching_preflights: false
          max_age: "0"
  - domains:
    - db.shop.test
    - old.shop.test
    name: misdirected
    routes:
    - direct_response:
        status: 421
      match:
        prefix: /
- "@type": type.googleapis.com/envoy.config.core.v3.TypedExtensionConfig
  name: east/shop-edge/443/TCP/stream/db.shop.test
  typed_config:
    "@type": type.googleapis.com/envoy.extensions.filters.network.tcp_proxy.v3.TcpProxy
    access_log:
    - name: envoy.access_loggers.stdout
      typed_config:
        "@type": type.googleapis.com/envoy.extensions.access_loggers.stream.v3.StdoutAccessLog
        log_format:
          text_format_source:
            inline_string: |
              {"time":"%START_TIME%","tenant":"east","origin":"Gateway/shop/edge","port":"443/TCP","client":"%DOWNSTREAM_REMOTE_ADDRESS%","node":"%UPSTREAM_HOST%","bytes_received":%BYTES_RECEIVED%,"bytes_sent":%BYTES_SENT%,"duration_ms":%DURATION%,"flags":"%RESPONSE_FLAGS%"}
    backoff_options:
      base_interval: 0.500s
      max_interval: 0.500s
    cluster: east/shop/db/5432/dd81bcadada475a8
    hash_policy:
    - source_ip: {}
    idle_timeout: 0s
    max_connect_attempts: 16
    stat_prefix: east/Gateway/shop/edge/443/TCP
- "@type": type.googleapis.com/envoy.config.listener.v3.Listener
  address:
    socket_address:
      address: 0.0.0.0
      port_value: 10000
  filter_chain_matcher:
    on_no_match:
      matcher:
        matcher_list:
          matchers:
          - on_match:
              action:
                name: admit
                typed_config:
                  "@type": type.googleapis.com/google.protobuf.StringValue
                  value: refuse
            predicate:
              or_matcher:
                predicate:
                - single_predicate:
                    input:
                      name: sni
                      typed_config:
                        "@type": >-
                          type.googleapis.com/envoy.extensions.matching.common_inputs.network.v3.ServerNameInput
                    value_match:
                      exact: old.shop.test
                      ignore_case: true
                - single_predicate:
                    input:
                      name: sni
                      typed_config:
                        "@type": >-
                          type.googleapis.com/envoy.extensions.matching.common_inputs.network.v3.ServerNameInput
                    value_match:
                      exact: old.shop.test.
                      ignore_case: true
          - on_match:
              action:
                name: admit
                typed_config:
                  "@type": type.googleapis.com/google.protobuf.StringValue
                  value: stream/db.shop.test
            predicate:
              or_matcher:
                predicate:
                - single_predicate:
                    input:
                      name: sni
                      typed_config:
                        "@type": >-
                          type.googleapis.com/envoy.extensions.matching.common_inputs.network.v3.ServerNameInput
                    value_match:
                      exact: db.shop.test
                      ignore_case: true
                - single_predicate:
                    input:
                      name: sni
                      typed_config:
                        "@type": >-
                          type.googleapis.com/envoy.extensions.matching.common_inputs.network.v3.ServerNameInput
                    value_match:
                      exact: db.shop.test.
                      ignore_case: true
          - on_match:
              action:
                name: admit
                typed_config:
                  "@type": type.googleapis.com/google.protobuf.StringValue
                  value: https/*.shop.test
            predicate:
              or_matcher:
                predicate:
                - single_predicate:
                    input:
                      name: sni
                      typed_config:
                        "@type": >-
                          type.googleapis.com/envoy.extensions.matching.common_inputs.network.v3.ServerNameInput
                    value_match:
                      ignore_case: true
                      suffix: .shop.test
                - single_predicate:
                    input:
                      name: sni
                      typed_config:
                        "@type": >-
                          type.googleapis.com/envoy.extensions.matching.common_inputs.network.v3.ServerNameInput
                    value_match:
                      ignore_case: true
                      suffix: .shop.test.
  filter_chains:
  - filters:
    - name: envoy.filters.network.http_connection_manager
      typed_config:
        "@type": >-
          type.googleapis.com/envoy.extensions.filters.network.http_connection_manager.v3.HttpConnectionManager
        access_log:
        - name: envoy.access_loggers.stdout
          typed_config:
            "@type": type.googleapis.com/envoy.extensions.access_loggers.stream.v3.StdoutAccessLog
            log_format:
              json_format:
                backend: "%UPSTREAM_CLUSTER%"
                bytes_received: "%BYTES_RECEIVED%"
                bytes_sent: "%BYTES_SENT%"
                client: "%DOWNSTREAM_REMOTE_ADDRESS%"
                duration_ms: "%DURATION%"
                flags: "%RESPONSE_FLAGS%"
                host: "%REQ(x-forwarded-host)%"
                method: "%REQ(:method)%"
                node: "%UPSTREAM_HOST%"
                origin: Gateway/shop/edge
                path: "%PATH(NQ)%"
                port: 443/TCP
                protocol: "%PROTOCOL%"
                request_id: "%REQ(x-request-id)%"
                status: "%RESPONSE_CODE%"
                tenant: east
                time: "%START_TIME%"
                user_agent: "%REQ(user-agent)%"
        common_http_protocol_options:
          idle_timeout: 600s
          max_headers_count: 256
        early_header_mutation_extensions:
        - name: provenance
          typed_config:
            "@type": >-
              type.googleapis.com/envoy.extensions.http.early_header_mutation.header_mutation.v3.HeaderMutation
            mutations:
            - remove_on_match:
                key_matcher:
                  safe_regex:
                    regex: >-
                      forwarded|x[-_]envoy[-_]\C*|x_real[-_]ip|x-real_ip|(?:x_forwarded[-_]|x-forwarded_)\C*|x-real-ip|x-forwarded-\C*|x-fairlead-authorities|x-fairlead-listener|x-fairlead-sent-path|x-fairlead-host|x-fairlead-size|x-fairlead-path|x-fairlead-segments|x-fairlead-client|x-fairlead-connection|x-fairlead-sign-in|x-fairlead-session
            - append:
                header:
                  key: x-fairlead-size
                  value: "%REQUEST_HEADERS_BYTES%"
            - append:
                header:
                  key: x-fairlead-connection
                  value: "%CONNECTION_ID% %PROTOCOL%"
            - append:
                header:
                  key: x-fairlead-host
                  value: "%REQ(:authority)%:+"
            - append:
                header:
                  key: x-forwarded-host
                  value: "%REQ(:authority)%"
            - append:
                header:
                  key: x-forwarded-port
                  value: "443"
            - append:
                header:
                  key: x-real-ip
                  value: "%DOWNSTREAM_REMOTE_ADDRESS_WITHOUT_PORT%"
        http2_protocol_options:
          initial_connection_window_size: 1048576
          initial_stream_window_size: 262144
          max_concurrent_streams: 256
        http_filters:
        - disabled: true
          name: routed_path
          typed_config:
            "@type": type.googleapis.com/envoy.extensions.filters.http.lua.v3.Lua
            clear_route_cache: false
            default_source_code:
              inline_string: |-
                local READINGS = { {} }
                for _, separator in ipairs({ ";.*", "%%2[fF]", "%%5[cC]" }) do
                for at = 1, #READINGS do
                local wider = { unpack(READINGS[at]) }
                wider[#wider + 1] = separator
                READINGS[#READINGS + 1] = wider
                end
                end
                local function first_removed(segments, separators)
                local owners, first = {}, math.huge
                for at, segment in ipairs(segments) do
                for _, separator in ipairs(separators) do segment = segment:gsub(separator, "/") end
                for part in segment:gmatch("[^/]+") do
                local name = part:match("^[^;]*")
                if name == ".." then
                first = math.min(first, table.remove(owners) or 0)
                elseif name ~= "." and name ~= "" then
                owners[#owners + 1] = at
                end
                end
                end
                return first
                end
                function envoy_on_request(request)
                local headers = request:headers()
                local sent = headers:get(":path")
                local path, query = sent:match("^([^?]*)(.*)")
                local segments = {}
                for segment in path:gmatch("[^/]+") do segments[#segments + 1] = segment end
                local first = math.huge
                for _, separators in ipairs(READINGS) do first = math.min(first, first_removed(segments, separators)) end
                if first == 0 then
                request:respond({ [":status"] = "400" }, "The path leads above the root once its escaped slashes are decoded.\n")
                end
                if first <= #segments then
                segments[first] = "%2F" .. table.concat(segments, "%2F", first)
                path = "/" .. table.concat(segments, "/", 1, first)
                end
                headers:replace("x-fairlead-sent-path", sent)
                headers:replace(":path", path:gsub("//+", "/") .. query)
                request:clearRouteCache()
                end
        - disabled: true
          name: spellings
          typed_config:
            "@type": type.googleapis.com/envoy.extensions.filters.http.lua.v3.Lua
            clear_route_cache: false
            default_source_code:
              inline_string: |-
                local function bits(number, count)
                local digits = {}
                for at = count, 1, -1 do
                digits[at], number = number % 2, math.floor(number / 2)
                end
                return table.concat(digits)
                end
                local function address_bits(address)
                if not address:find(":", 1, true) then
                return "4" .. address:gsub("(%d+)%.?", function(number) return bits(tonumber(number), 8) end)
                end
                local _, groups = address:gsub("%x+", "")
                address = address:gsub("::", (":0"):rep(8 - groups) .. ":")
                return "6" .. address:gsub(":?(%x*):?", function(group) return group ~= "" and bits(tonumber(group, 16), 16) or "" end)
                end
                local LONGEST_PATH = 8192
                local LOOKALIKES = {
                ["\192\174"] = ".", ["\192\175"] = "/", ["\193\156"] = "/", ["\194\160"] = " ",
                ["\196\176"] = "i", ["\196\177"] = "i", ["\197\191"] = "s",
                }
                local CHARACTERS, ESCAPES = {}, {}
                for code = 0, 255 do
                local hex = string.format("%02x", code)
                CHARACTERS[hex], ESCAPES[string.char(code)] = string.char(code), "%" .. hex
                end
                local function plain(path)
                path = path:lower()
                for _ = 1, 3 do
                if not path:find("%", 1, true) then break end
                path = path:gsub("%%u00(%x%x)", CHARACTERS):gsub("%%(%x%x)", CHARACTERS):lower()
                end
                path = path:gsub("[\192-\197].", LOOKALIKES):gsub("\226\132\170", "k"):gsub("\\", "/")
                if (path .. "/"):find("/[ %c]*%.%.[ %c]*[/;?#%z]") then return nil end
                path = path:gsub("[%z?#].*", ""):gsub(";[^/]*", ""):gsub("::%$[^/]*", "")
                path = (path .. "/"):gsub("%f[. %c][. %c]+/", "/"):sub(1, -2):gsub("/[ %c/]+", "/")
                return (path:gsub("[^!-~]", ESCAPES))
                end
                function envoy_on_request(request)
                local headers = request:headers()
                local sent = (headers:get("x-fairlead-sent-path") or headers:get(":path") or "/"):match("^[^?]*")
                local path = #sent <= LONGEST_PATH and plain(sent)
                if path and sent:find(";", 1, true) and path ~= plain((sent:gsub(";[^/]*", ""))) then path = nil end
                if path then
                headers:replace("x-fairlead-path", path)
                headers:replace("x-fairlead-segments", (path:gsub("/?$", "/", 1):gsub("%.", "/.")))
                else
                headers:replace("x-fairlead-segments", "ambiguous")
                end
                headers:replace("x-fairlead-client", address_bits(headers:get("x-real-ip")))
                request:clearRouteCache()
                end
        - disabled: true
          name: ranges
          typed_config:
            "@type": type.googleapis.com/envoy.extensions.filters.http.rbac.v3.RBAC
        - disabled: true
          name: cors
          typed_config:
            "@type": type.googleapis.com/envoy.extensions.filters.http.cors.v3.Cors
        - disabled: true
          name: session
          typed_config:
            "@type": type.googleapis.com/envoy.extensions.filters.http.lua.v3.Lua
            clear_route_cache: false
            default_source_code:
              inline_string: |-
                local ENDPOINT, FLAGS = "x-fairlead-session", "x-fairlead-session-flags"
                local SCOPE_DIGITS = 8
                local MOST = 8
                local BASE64 = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/"
                local function settings(stream)
                local list = stream:filterContext():get("session")
                if list then return list[1], list[2], tonumber(list[3]), list[4] end
                end
                local function now(stream)
                return math.floor(stream:timestamp(EnvoyTimestampResolution.MILLISECOND) / 1000)
                end
                local function sessions(text)
                return text:gmatch("%f[%x](%x+)%.(%d+)%.([%w+/=]+)")
                end
                local function decoded(text)
                local bytes, bits, count = {}, 0, 0
                for digit in text:gmatch("[^=]") do
                bits, count = bits % 256 * 64 + BASE64:find(digit, 1, true) - 1, count + 6
                if count >= 8 then
                count = count - 8
                bytes[#bytes + 1] = string.char(math.floor(bits / 2 ^ count) % 256)
                end
                end
                return table.concat(bytes)
                end
                local function sent(headers, name, is_cookie)
                if not is_cookie then return headers:get(name) or "" end
                local values = {}
                for pair in (headers:get("cookie") or ""):gmatch("[^;]+") do
                local other, value = pair:match("^%s*([^=]*)=(.*)")
                if other == name then values[#values + 1] = value end
                end
                return table.concat(values, "~")
                end
                function envoy_on_request(request)
                local key, name, _, attributes = settings(request)
                if not key then return end
                local headers, time = request:headers(), now(request)
                local text = sent(headers, name, attributes ~= ""):sub(1, 4096)
                local state = request:streamInfo():dynamicMetadata()
                state:set("fairlead.session", "sent", text)
                state:set("fairlead.session", "secure", headers:get("x-forwarded-proto") == "https")
                for other, expiry, endpoint in sessions(text) do
                if other == key then
                local has_expired = expiry ~= "0" and tonumber(expiry) < time
                headers:replace(ENDPOINT, has_expired and "expired" or endpoint)
                if has_expired then request:clearRouteCache() end
                return
                end
                end
                end
                function envoy_on_response(response)
                local headers = response:headers()
                local endpoint, flags = headers:get(ENDPOINT), headers:get(FLAGS)
                headers:remove(ENDPOINT)
                headers:remove(FLAGS)
                local has_no_pod = flags and flags:find("UH")
                if not (endpoint and endpoint:find("^[%w+/=]+$")) then endpoint = nil end
                if endpoint and decoded(endpoint):find("^envoy://[^/]+/export/") then endpoint = nil end
                if not endpoint and not has_no_pod then return end
                local key, name, lifetime, attributes = settings(response)
                if not key then return end
                local state, time = response:streamInfo():dynamicMetadata():get("fairlead.session") or {}, now(response)
                local kept, seen = {}, { [key:sub(1, SCOPE_DIGITS)] = true }
                if endpoint then kept[1] = string.format("%s.%d.%s", key, lifetime > 0 and time + lifetime or 0, endpoint) end
                for other, expiry, rest in sessions(state.sent or "") do
                local scope = other:sub(1, SCOPE_DIGITS)
                if not seen[scope] and #kept < MOST and (expiry == "0" or tonumber(expiry) >= time) then
                seen[scope], kept[#kept + 1] = true, other .. "." .. expiry .. "." .. rest
                end
                end
                local value = #kept > 0 and table.concat(kept, "~") or "none"
                if attributes == "" then
                headers:replace(name, value)
                else
                if state.secure then attributes = attributes:gsub("; Secure$", "") .. "; Secure" end
                headers:add("set-cookie", name .. "=" .. value .. attributes)
                end
                end
        - disabled: true
          name: session_endpoint
          typed_config:
            "@type": >-
              type.googleapis.com/envoy.extensions.filters.http.stateful_session.v3.StatefulSession
        - name: each_request
          typed_config:
            "@type": type.googleapis.com/envoy.extensions.filters.http.lua.v3.Lua
            clear_route_cache: false
            default_source_code:
              inline_string: |-
                local KEPT = 20000
                local newer, older, count = {}, {}, 0
                local function remember(key, value)
                if not newer[key] then count = count + 1 end
                newer[key] = value
                if count > KEPT then newer, older, count = {}, newer, 0 end
                return value
                end
                local function recall(key)
                return newer[key] or (older[key] and remember(key, older[key]))
                end
                local function signs_in(credentials)
                if not credentials then return false end
                credentials = "," .. credentials:lower()
                return credentials:find(",%s*ntlm") or credentials:find(",%s*nego") or credentials:find(",%s*kerberos")
                end
                local function mark_sign_in(request, headers, connection)
                local mark = recall(connection)
                if not mark then
                if not (signs_in(headers:get("authorization")) or signs_in(headers:get("proxy-authorization"))) then return end
                mark = remember(connection, string.format("1%d", math.random(2 ^ 30)))
                end
                headers:replace("x-fairlead-sign-in", mark)
                request:clearRouteCache()
                end
                local IDEMPOTENT = { GET = true, HEAD = true, OPTIONS = true, TRACE = true, PUT = true, DELETE = true }
                local function allow_repeating(headers)
                if IDEMPOTENT[headers:get(":method")] then headers:add("x-envoy-retry-on", "reset,retriable-status-codes") end
                end
                local function refuse_unsound(request, headers, connection)
                if headers:get(":authority"):find(",", 1, true) then
                request:respond({ [":status"] = "400" }, "A request has one Host.\n")
                end
                if headers:get("upgrade") then
                if tonumber(headers:get("content-length") or "0") ~= 0 then
                request:respond({ [":status"] = "501" }, "A request that asks for an upgrade cannot have a body.\n")
                end
                elseif connection:find("HTTP/1.0", 1, true) and not headers:get("content-length") and request:body() then
                request:respond({ [":status"] = "400" }, "HTTP/1.0 has no chunks.\n")
                end
                end
                function envoy_on_request(request)
                local headers = request:headers()
                local connection = headers:get("x-fairlead-connection")
                allow_repeating(headers)
                mark_sign_in(request, headers, connection)
                refuse_unsound(request, headers, connection)
                end
        - name: own_connection
          typed_config:
            "@type": type.googleapis.com/envoy.extensions.filters.http.composite.v3.Composite
            matcher:
              matcher_tree:
                input:
                  name: mark
                  typed_config:
                    "@type": type.googleapis.com/envoy.type.matcher.v3.HttpRequestHeaderMatchInput
                    header_name: x-fairlead-sign-in
                prefix_match_map:
                  map:
                    "1":
                      action:
                        name: admit
                        typed_config:
                          "@type": >-
                            type.googleapis.com/envoy.extensions.filters.http.composite.v3.ExecuteFilterAction
                          filter_chain:
                            typed_config:
                            - name: pool
                              typed_config:
                                "@type": type.googleapis.com/envoy.extensions.filters.http.set_filter_state.v3.Config
                                on_request_headers:
                                - factory_key: envoy.hashable_string
                                  format_string:
                                    text_format_source:
                                      inline_string: "%CONNECTION_ID%"
                                  object_key: fairlead.connection
                                  shared_with_upstream: ONCE
                                - factory_key: envoy.string
                                  format_string:
                                    text_format_source:
                                      inline_string: "%CONNECTION_ID% %UPSTREAM_CLUSTER_RAW%"
                                  object_key: fairlead.session
                            - name: same_node
                              typed_config:
                                "@type": type.googleapis.com/envoy.extensions.filters.http.lua.v3.Lua
                                clear_route_cache: false
                                default_source_code:
                                  inline_string: |-
                                    local KEPT = 20000
                                    local newer, older, count = {}, {}, 0
                                    local function remember(key, value)
                                    if not newer[key] then count = count + 1 end
                                    newer[key] = value
                                    if count > KEPT then newer, older, count = {}, newer, 0 end
                                    return value
                                    end
                                    local function recall(key)
                                    return newer[key] or (older[key] and remember(key, older[key]))
                                    end
                                    local ENDPOINT = "x-fairlead-node"
                                    local function session(stream)
                                    return stream:streamInfo():filterState():get("fairlead.session")
                                    end
                                    function envoy_on_request(request)
                                    local endpoint = recall(session(request))
                                    if endpoint then request:headers():replace(ENDPOINT, endpoint) else request:headers():remove(ENDPOINT) end
                                    end
                                    function envoy_on_response(response)
                                    local headers = response:headers()
                                    local endpoint = headers:get(ENDPOINT)
                                    headers:remove(ENDPOINT)
                                    if endpoint then remember(session(response), endpoint) end
                                    end
                            - name: endpoint
                              typed_config:
                                "@type": >-
                                  type.googleapis.com/envoy.extensions.filters.http.stateful_session.v3.StatefulSession
                                session_state:
                                  name: envoy.http.stateful_session.header
                                  typed_config:
                                    "@type": >-
                                      type.googleapis.com/envoy.extensions.http.stateful_session.header.v3.HeaderBasedSessionState
                                    name: x-fairlead-node
                            - name: private
                              typed_config:
                                "@type": >-
                                  type.googleapis.com/envoy.extensions.filters.http.header_mutation.v3.HeaderMutation
                                mutations:
                                  request_mutations:
                                  - remove: x-fairlead-node
                                  response_mutations:
                                  - remove: x-fairlead-node
        - disabled: true
          name: sent_path
          typed_config:
            "@type": type.googleapis.com/envoy.extensions.filters.http.lua.v3.Lua
            clear_route_cache: false
            default_source_code:
              inline_string: |-
                local UPGRADES = "websocket spdy/3.1 tcp derp tailscale-control-protocol"
                function envoy_on_request(request)
                local headers = request:headers()
                local upgrade = headers:get("upgrade")
                if upgrade then
                local allowed = " " .. UPGRADES .. " " .. (request:metadata():get("upgrades") or "") .. " "
                if not allowed:find(" " .. upgrade:lower() .. " ", 1, true) then request:respond({ [":status"] = "403" }, "") end
                end
                headers:replace(":path", headers:get("x-fairlead-sent-path") or headers:get(":path"))
                end
        - config_discovery:
            config_source:
              ads: {}
              initial_fetch_timeout: 0s
              resource_api_version: V3
            type_urls:
            - type.googleapis.com/envoy.extensions.filters.http.lua.v3.Lua
          disabled: true
          name: policies
        - disabled: true
          name: per_route
          typed_config:
            "@type": type.googleapis.com/envoy.extensions.filters.http.composite.v3.Composite
        - name: router
          typed_config:
            "@type": type.googleapis.com/envoy.extensions.filters.http.router.v3.Router
            suppress_envoy_headers: true
        http_protocol_options:
          accept_http_10: true
          allow_custom_methods: true
          default_host_for_http_10: _
          enable_trailers: true
          header_key_format:
            stateful_formatter:
              name: preserve_case
              typed_config:
                "@type": >-
                  type.googleapis.com/envoy.extensions.http.header_formatters.preserve_case.v3.PreserveCaseFormatterConfig
                forward_reason_phrase: true
          ignore_http_11_upgrade:
          - prefix: TLS/
        max_request_headers_kb: 96
        normalize_path: true
        path_with_escaped_slashes_action: KEEP_UNCHANGED
        preserve_external_request_id: true
        proxy_100_continue: true
        rds:
          config_source:
            ads: {}
            initial_fetch_timeout: 0s
            resource_api_version: V3
          route_config_name: east/shop-edge/443/TCP/https/*.shop.test
        request_headers_timeout: 60s
        request_id_extension:
          typed_config:
            "@type": type.googleapis.com/envoy.extensions.request_id.uuid.v3.UuidRequestIdConfig
            pack_trace_reason: false
        scheme_header_transformation:
          scheme_to_overwrite: https
        server_header_transformation: PASS_THROUGH
        stat_prefix: east/Gateway/shop/edge/443/TCP
        stream_idle_timeout: 0s
        strip_trailing_host_dot: true
        upgrade_configs:
        - upgrade_type: websocket
        - upgrade_type: spdy/3.1
        - upgrade_type: tcp
        - upgrade_type: derp
        - upgrade_type: tailscale-control-protocol
        use_remote_address: true
    name: https/*.shop.test
    transport_socket:
      name: envoy.transport_sockets.tls
      typed_config:
        "@type": >-
          type.googleapis.com/envoy.extensions.transport_sockets.tls.v3.DownstreamTlsContext
        common_tls_context:
          alpn_protocols:
          - h2
          - http/1.1
          tls_certificate_sds_secret_configs:
          - name: east/certificate/shop-tls
            sds_config:
              ads: {}
              initial_fetch_timeout: 0s
              resource_api_version: V3
          tls_params:
            ecdh_curves:
            - X25519
            - P-256
            - P-384
            - P-521
            tls_maximum_protocol_version: TLSv1_3
            tls_minimum_protocol_version: TLSv1_2
    transport_socket_connect_timeout: 15s
  - name: refuse
  - filters:
    - config_discovery:
        config_source:
          ads: {}
          initial_fetch_timeout: 0s
          resource_api_version: V3
        type_urls:
        - type.googleapis.com/envoy.extensions.filters.network.tcp_proxy.v3.TcpProxy
      name: east/shop-edge/443/TCP/stream/db.shop.test
    name: stream/db.shop.test
  listener_filters:
  - name: envoy.filters.listener.tls_inspector
    typed_config:
      "@type": >-
        type.googleapis.com/envoy.extensions.filters.listener.tls_inspector.v3.TlsInspector
  name: east/shop-edge/443/TCP
  per_connection_buffer_limit_bytes: 131072
  stat_prefix: east/Gateway/shop/edge/443/TCP
  tcp_keepalive:
    keepalive_interval: 10
    keepalive_probes: 6
    keepalive_time: 60
- "@type": type.googleapis.com/envoy.config.core.v3.TypedExtensionConfig
  name: policies
  typed_config:
    "@type": type.googleapis.com/envoy.extensions.filters.http.lua.v3.Lua
    clear_route_cache: false
    source_codes:
      policies:
        inline_string: |-
          local function bits(number, count)
          local digits = {}
          for at = count, 1, -1 do
          digits[at], number = number % 2, math.floor(number / 2)
          end
          return table.concat(digits)
          end
          local function address_bits(address)
          if not address:find(":", 1, true) then
          return "4" .. address:gsub("(%d+)%.?", function(number) return bits(tonumber(number), 8) end)
          end
          local _, groups = address:gsub("%x+", "")
          address = address:gsub("::", (":0"):rep(8 - groups) .. ":")
          return "6" .. address:gsub(":?(%x*):?", function(group) return group ~= "" and bits(tonumber(group, 16), 16) or "" end)
          end
          local ESCAPES = {}
          for byte = 0, 255 do ESCAPES[string.char(byte)] = string.format("%%%02X", byte) end
          local function percent_encoded(text, characters)
          return (text:gsub(characters, ESCAPES))
          end
          local HEADER_OF = {
          scheme = "x-forwarded-proto", http_host = ":authority", request_uri = ":path", remote_addr = "x-real-ip",
          request_method = ":method", request_id = "x-request-id", server_port = "x-forwarded-port",
          }
          local function variable(request, name)
          if HEADER_OF[name] then return request(HEADER_OF[name]) end
          if name == "host" then return (request(":authority"):lower():gsub(":%d*$", "")) end
          if name == "escaped_request_uri" then return percent_encoded(request(":path"), "[^%w._~-]") end
          if name == "uri" then return request(":path"):match("^[^?]*") end
          if name == "args" then return request(":path"):match("%?(.*)") end
          if name == "is_args" then return request(":path"):match("(%?).") end
          return request((name:sub(#"http_" + 1):gsub("_", "-")))
          end
          local IN_URL, IN_COOKIE = "[^!-~]", "[^!-:<-~]"
          local EXPANDED_BYTES, bytes_of = 512 * 1024, setmetatable({}, { __mode = "k" })
          local function is_too_large(request)
          return (bytes_of[request] or 0) > EXPANDED_BYTES
          end
          local function expanded(request, template, unsafe)
          return (template:gsub("%${([%w_]+)}", function(name)
          local value = not is_too_large(request) and variable(request, name) or ""
          value = unsafe and percent_encoded(value, unsafe) or value
          bytes_of[request] = (bytes_of[request] or 0) + #value
          return value
          end))
          end
          local function set_headers(stream, request, templates)
          local values = {}
          for at, pair in ipairs(templates) do values[at] = expanded(request, pair[2]) end
          for at, pair in ipairs(templates) do
          if values[at] == "" then stream:headers():remove(pair[1]) else stream:headers():replace(pair[1], values[at]) end
          end
          end
          local function call(stream, cluster, headers, seconds)
          headers[":method"], headers[":authority"] = headers[":method"] or "GET", headers[":authority"] or "fairlead"
          headers["x-envoy-retry-on"], headers["x-envoy-max-retries"] = "connect-failure,refused-stream,reset", "5"
          local options = { timeout_ms = seconds * 1000, return_duplicate_headers = true, send_xff = false }
          local has_cluster, answer, body = pcall(stream.httpCall, stream, cluster, headers, nil, options)
          if not has_cluster then return 503, {} end
          return tonumber(answer[":status"]), answer, body
          end
          local function values_of(header)
          return type(header) == "table" and header or { header }
          end
          local STATE = "fairlead.policies"
          local STEPS = {}
          local function run(stream, request, step)
          return STEPS[step[1]](stream, request, unpack(step, 2))
          end
          local function is_within(request, networks)
          local bits = #networks > 0 and address_bits(request("x-real-ip"))
          for _, network in ipairs(networks) do
          if bits:sub(1, #network) == network then return true end
          end
          end
          function STEPS.remove(stream, _, names)
          local listed, found = {}, {}
          for _, name in ipairs(names) do listed[name] = true end
          for name in pairs(stream:headers()) do
          if listed[name:gsub("_", "-")] then found[#found + 1] = name end
          end
          for _, name in ipairs(found) do stream:headers():remove(name) end
          end
          local function copy_headers(stream, answer, names, prefix)
          local headers = stream:headers()
          for _, name in ipairs(names) do
          headers:remove(name)
          for _, value in ipairs(values_of(answer[(prefix or "") .. name])) do headers:add(name, value) end
          end
          end
          function STEPS.certificate(stream, request, mode, wanted, forward, error_url)
          local tls = stream:streamInfo():downstreamSslConnection()
          local trusted, need = (request("x-fairlead-authorities") or ""):match("(%S+) (%S+)")
          if tls and (not trusted or wanted ~= "" and wanted ~= trusted) then
          if stream:streamInfo():requestedServerName():lower():gsub("%.$", "") ~= variable(request, "host") then
          return 421, "This host needs a connection of its own."
          end
          return 403, "This listener does not ask for the client certificate that the route needs."
          end
          local is_presented = tls and tls:peerCertificatePresented()
          local is_verified = is_presented and (need == "required" or tls:peerCertificateValidated())
          if not is_verified and (mode == "Required" or mode == "Optional" and is_presented) then
          if error_url ~= "" then return 302, "", { location = expanded(request, error_url, IN_URL) } end
          return 400, is_presented and "The client certificate is not trusted." or "A client certificate is needed."
          end
          local headers = stream:headers()
          headers:replace("ssl-client-verify", is_verified and "SUCCESS" or is_presented and "FAILED:not trusted" or "NONE")
          if is_presented then
          headers:replace("ssl-client-subject-dn", tls:subjectPeerCertificate())
          headers:replace("ssl-client-issuer-dn", tls:issuerPeerCertificate())
          if forward then headers:replace("ssl-client-cert", tls:urlEncodedPemEncodedPeerCertificate()) end
          end
          end
          local function shortened(key)
          if #key <= 64 then return key end
          local first, second = 0, 0
          for at = 1, #key do
          local byte = key:byte(at)
          first, second = (first * 263 + byte) % 17592186044399, (second * 269 + byte) % 17592186044299
          end
          return string.format("%.0f %.0f", first, second)
          end
          function STEPS.limit(stream, request, cluster, by_client, by_header, exempt)
          if is_within(request, exempt) then return end
          local value = by_header ~= "" and request(by_header == "host" and ":authority" or by_header)
          local key = value and "header " .. shortened(value) or (by_client or by_header ~= "") and request("x-real-ip") or "all"
          local status, answer = call(stream, cluster, { [":path"] = "/", key = key }, 5)
          if status == 429 then return 429, "Too many requests.", { ["retry-after"] = answer["retry-after"] } end
          if status ~= 200 then return 503, "The rate limit cannot be checked." end
          end
          local function cookie(request, wanted)
          for name, value in (request("cookie") or ""):gmatch("([^%s;,=]+)=\"?([^;,\"]*)") do
          if name == wanted then return value end
          end
          end
          function STEPS.token(stream, request, cluster, header, cookie_name, identity)
          local token = header ~= "" and request(header)
          if header == "" then token = (request("authorization") or ""):match("^[Bb][Ee][Aa][Rr][Ee][Rr] +(.*)") end
          token = token or cookie(request, cookie_name)
          if not token then return 401, "A token is needed.", { ["www-authenticate"] = "Bearer" } end
          local status, answer, cause = 401, nil, "The token is malformed."
          if token:find("^[%w_-]+%.[%w_-]+%.[%w_-]+$") then
          status, answer, cause = call(stream, cluster, { [":path"] = "/", authorization = "Bearer " .. token }, 5)
          end
          if status == 200 then return copy_headers(stream, answer, identity, "claim-") end
          if status ~= 401 and status ~= 403 then return 503, "The token cannot be verified." end
          local code = status == 401 and "invalid_token" or "insufficient_scope"
          return status, cause or "", { ["www-authenticate"] = 'Bearer error="' .. code .. '"' }
          end
          function STEPS.password(stream, request, cluster, file, challenge)
          local status, credentials = 401, request("authorization")
          if credentials then
          local headers = { [":path"] = "/" .. file, authorization = credentials, ["x-real-ip"] = request("x-real-ip") }
          status = call(stream, cluster, headers, 10)
          end
          if status == 401 then return 401, "A user name and a password are needed.", { ["www-authenticate"] = challenge } end
          if status == 429 then return 429, "Too many passwords are waiting to be checked.", { ["retry-after"] = "1" } end
          if status ~= 200 then return 503, "The password cannot be checked." end
          end
          function STEPS.remove_password(stream, request)
          if (request("authorization") or ""):lower():find("^basic ") then stream:headers():remove("authorization") end
          end
          local NOT_ASKED = {}
          for name in ([[connection content-length expect keep-alive te transfer-encoding upgrade x-auth-request-redirect
          x-forwarded-method x-forwarded-uri x-original-method x-original-uri x-original-url x-scheme]]):gmatch("%S+") do
          NOT_ASKED[name] = true
          end
          local function auth_headers(stream, request, method, host, path, templates)
          local headers = {}
          for name, value in pairs(stream:headers()) do
          if not (NOT_ASKED[name:gsub("_", "-")] or name:find("^:") or name:find("^x%-envoy%-") or name:find("^x%-fairlead%-")) then
          headers[name] = headers[name] or {}
          table.insert(headers[name], value)
          end
          end
          headers["x-original-url"] = expanded(request, "${scheme}://${http_host}${request_uri}")
          headers["x-original-uri"], headers["x-auth-request-redirect"] = request(":path"), request(":path")
          headers["x-original-method"], headers["x-scheme"] = request(":method"), request("x-forwarded-proto")
          for _, pair in ipairs(templates) do
          local value = expanded(request, pair[2])
          headers[pair[1]] = value ~= "" and value or nil
          end
          headers[":method"], headers[":path"] = method, expanded(request, path, IN_URL)
          headers[":authority"] = expanded(request, host, IN_URL)
          return headers
          end
          function STEPS.ask(stream, request, target, identity, sign_in_url, always_set_cookie)
          local status, answer = call(stream, target[1], auth_headers(stream, request, unpack(target, 2)), 30)
          if answer["set-cookie"] then
          local state = stream:streamInfo():dynamicMetadata()
          local cookies = (state:get(STATE) or {}).cookies or {}
          for _, value in ipairs(values_of(answer["set-cookie"])) do cookies[#cookies + 1] = { value, always_set_cookie } end
          state:set(STATE, "cookies", cookies)
          end
          if status >= 200 and status < 300 then return copy_headers(stream, answer, identity) end
          if status == 401 and sign_in_url ~= "" then return 302, "", { location = expanded(request, sign_in_url, IN_URL) } end
          if status == 401 then return 401, "Signing in is needed.", { ["www-authenticate"] = answer["www-authenticate"] } end
          if status == 403 then return 403, "The auth server refuses this request." end
          if status >= 300 and status < 400 and answer.location then return status, "", { location = answer.location } end
          return 503, "The auth server has not judged this request."
          end
          function STEPS.any_of(stream, request, exempt, steps)
          if is_within(request, exempt) then return end
          local refusal
          for _, step in ipairs(steps) do
          local outcome = { run(stream, request, step) }
          if not outcome[1] then return end
          if not refusal or outcome[1] <= 401 then refusal = outcome end
          end
          return unpack(refusal)
          end
          STEPS.set = set_headers
          local function run_all(stream)
          local steps = stream:filterContext():get("steps")
          local function request(name) return stream:headers():get(name) end
          if #steps[2] > 0 then
          stream:streamInfo():dynamicMetadata():set(STATE, "sent", { request(":authority"), request(":path") })
          end
          for _, step in ipairs(steps[1]) do
          local status, text, headers = run(stream, request, step)
          if is_too_large(request) then return 431, "The request is too large for the route's policies." end
          if status then return status, text, headers end
          end
          end
          function envoy_on_request(stream)
          local has_run, status, text, headers = pcall(run_all, stream)
          if not has_run then
          stream:logErr(tostring(status))
          status, text = 500, "The route's policies cannot be applied."
          end
          if status then
          headers = headers or {}
          headers[":status"], headers["cache-control"] = tostring(status), "no-store"
          stream:streamInfo():dynamicMetadata():set(STATE, "is_refused", true)
          stream:respond(headers, text ~= "" and text .. "\n" or nil)
          end
          end
          local RESPONSE_STEPS = { set = set_headers }
          local OF_THE_BODY = {
          "content-disposition", "content-encoding", "content-language", "content-range", "content-type", "etag", "last-modified",
          }
          function RESPONSE_STEPS.page(stream, request, cluster, statuses, path, further, takes_status)
          local status = stream:headers():get(":status")
          if not statuses:find(status .. " ", 1, true) or status == "304" or request(":method") == "HEAD" then return end
          local headers = {
          [":authority"] = request(":authority"), [":path"] = path:gsub("%${status}", status), ["x-code"] = status,
          ["x-format"] = request("accept"), ["x-original-uri"] = request(":path"), ["x-request-id"] = request("x-request-id"),
          ["accept-language"] = request("accept-language"), ["x-forwarded-for"] = request("x-real-ip"),
          }
          for _, pair in ipairs(further) do headers[pair[1]] = pair[2] end
          stream:body(true)
          local page_status, answer, page = call(stream, cluster, headers, 5)
          if not answer["x-envoy-upstream-service-time"] then return end
          if not takes_status and page_status ~= 200 and page_status ~= tonumber(status) then return end
          headers = stream:headers()
          for _, name in ipairs(OF_THE_BODY) do headers:remove(name) end
          copy_headers(stream, answer, { "content-type", "content-language", "content-encoding" })
          if takes_status and page_status ~= 204 and page_status ~= 304 then
          headers:replace(":status", tostring(page_status))
          if answer.location then copy_headers(stream, answer, { "location" }) end
          end
          stream:body(true):setBytes(page or "")
          end
          local function edit_each(stream, name, edit)
          local headers, values = stream:headers(), {}
          for at = 1, headers:getNumValues(name) do values[at] = edit(headers:getAtIndex(name, at - 1)) end
          headers:remove(name)
          for _, value in ipairs(values) do headers:add(name, value) end
          end
          local function with_start(text, from, to)
          return text:sub(1, #from) == from and to .. text:sub(#from + 1) or text
          end
          function RESPONSE_STEPS.location(stream, request, from, to)
          if (stream:streamInfo():dynamicMetadata():get(STATE) or {}).is_refused then return end
          from, to = expanded(request, from, IN_URL), expanded(request, to, IN_URL)
          edit_each(stream, "location", function(url) return with_start(url, from, to) end)
          edit_each(stream, "refresh", function(value)
          local delay, url = value:match("^(.-[Uu][Rr][Ll]=)(.*)")
          return url and delay .. with_start(url, from, to) or value
          end)
          end
          local function edit_attribute(stream, wanted, edit)
          edit_each(stream, "set-cookie", function(value)
          return (value:gsub("(;%s*)(%a+)=([^;]*)", function(start, name, old)
          if name:lower() == wanted then return start .. name .. "=" .. edit(old) end
          end))
          end)
          end
          function RESPONSE_STEPS.cookie_domain(stream, request, from, to)
          local function plain(domain) return (domain:lower():gsub("^%.", "")) end
          from, to = plain(expanded(request, from)), expanded(request, to, IN_COOKIE)
          edit_attribute(stream, "domain", function(old) return plain(old) == from and to or old end)
          end
          function RESPONSE_STEPS.cookie_path(stream, request, from, to)
          from, to = expanded(request, from), expanded(request, to, IN_COOKIE)
          edit_attribute(stream, "path", function(old) return with_start(old, from, to) end)
          end
          function envoy_on_response(stream)
          local state = stream:streamInfo():dynamicMetadata():get(STATE) or {}
          local sent = state.sent and { [":authority"] = state.sent[1], [":path"] = state.sent[2] } or {}
          local function request(name) return sent[name] or stream:requestHeaders():get(name) end
          local is_error = tonumber(stream:headers():get(":status")) >= 400
          for _, step in ipairs(stream:filterContext():get("steps")[2]) do RESPONSE_STEPS[step[1]](stream, request, unpack(step, 2)) end
          for _, pair in ipairs(state.cookies or {}) do
          if pair[2] or not is_error then stream:headers():add("set-cookie", pair[1]) end
          end
          end
- "@type": type.googleapis.com/envoy.service.runtime.v3.Runtime
  layer:
    envoy.resource_limits.listener.east/shop-edge/443/TCP.connection_limit: 5000.0
  name: limits
- "@type": type.googleapis.com/envoy.config.cluster.v3.Cluster
  alt_stat_name: east/Backend/shop/db/5432/TCP
  circuit_breakers:
    thresholds:
    - max_connections: 1
      max_pending_requests: 4096
      max_requests: 4294967295
      max_retries: 4294967295
      retry_budget:
        budget_percent:
          value: 20.0
        min_retry_concurrency: 100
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
    service_name: east/shop/db/5432/dd81bcadada475a8/pods
  ignore_health_on_host_removal: true
  metadata:
    filter_metadata:
      fairlead.mode:
        value: unconfirmed
      fairlead.origin:
        value: Backend/shop/db
      fairlead.port:
        value: 5432/TCP
  name: east/shop/db/5432/dd81bcadada475a8
  outlier_detection:
    always_eject_one_host: true
    base_ejection_time: 5s
    consecutive_local_origin_failure: 3
    enforcing_consecutive_5xx: 0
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
  typed_extension_protocol_options:
    envoy.extensions.upstreams.http.v3.HttpProtocolOptions:
      "@type": type.googleapis.com/envoy.extensions.upstreams.http.v3.HttpProtocolOptions
      common_http_protocol_options:
        idle_timeout: 60s
        max_connection_duration: 20s
        max_headers_count: 256
        max_response_headers_kb: 96
      explicit_http_config:
        http_protocol_options:
          enable_trailers: true
          header_key_format:
            stateful_formatter:
              name: preserve_case
              typed_config:
                "@type": >-
                  type.googleapis.com/envoy.extensions.http.header_formatters.preserve_case.v3.PreserveCaseFormatterConfig
                forward_reason_phrase: true
  upstream_connection_options:
    tcp_keepalive:
      keepalive_interval: 10
      keepalive_probes: 6
      keepalive_time: 60
- "@type": type.googleapis.com/envoy.config.endpoint.v3.ClusterLoadAssignment
  cluster_name: east/shop/db/5432/dd81bcadada475a8/pods
  endpoints:
  - lb_endpoints:
    - endpoint:
        address:
          envoy_internal_address:
            endpoint_id: befcfd5e74bd6cc0
            server_listener_name: east/tunnel/bytes
      load_balancing_weight: 1
      metadata:
        filter_metadata:
          fairlead.target:
            value: any.db.shop.east:5432
  policy:
    overprovisioning_factor: 1000000
- "@type": type.googleapis.com/envoy.config.cluster.v3.Cluster
  alt_stat_name: east/Backend/shop/web/80/TCP
  circuit_breakers:
    thresholds:
    - max_connections: 1
      max_pending_requests: 4096
      max_requests: 4294967295
      max_retries: 4294967295
      retry_budget:
        budget_percent:
          value: 20.0
        min_retry_concurrency: 100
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
  name: east/shop/web/80/d7382d084fb44e9b
  outlier_detection:
    always_eject_one_host: true
    base_ejection_time: 5s
    consecutive_local_origin_failure: 3
    enforcing_consecutive_5xx: 0
    enforcing_local_origin_success_rate: 0
    enforcing_success_rate: 0
    interval: 2s
    max_ejection_percent: 100
    max_ejection_time: 30s
    split_external_local_origin_errors: true
  per_connection_buffer_limit_bytes: 131072
  type: EDS
  typed_extension_protocol_options:
    envoy.extensions.upstreams.http.v3.HttpProtocolOptions:
      "@type": type.googleapis.com/envoy.extensions.upstreams.http.v3.HttpProtocolOptions
      common_http_protocol_options:
        idle_timeout: 60s
        max_headers_count: 256
        max_response_headers_kb: 96
      explicit_http_config:
        http_protocol_options:
          enable_trailers: true
          header_key_format:
            stateful_formatter:
              name: preserve_case
              typed_config:
                "@type": >-
                  type.googleapis.com/envoy.extensions.http.header_formatters.preserve_case.v3.PreserveCaseFormatterConfig
                forward_reason_phrase: true
  upstream_connection_options:
    tcp_keepalive:
      keepalive_interval: 10
      keepalive_probes: 6
      keepalive_time: 60
- "@type": type.googleapis.com/envoy.config.endpoint.v3.ClusterLoadAssignment
  cluster_name: east/shop/web/80/d7382d084fb44e9b
  endpoints:
  - lb_endpoints:
    - endpoint:
        address:
          socket_address:
            address: 127.77.0.1
            port_value: 30080
      load_balancing_weight: 1
  policy:
    overprovisioning_factor: 1000000
