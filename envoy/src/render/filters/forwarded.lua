-- Writes what a trusted proxy says of a request in the form that rules and backends expect, and has Envoy route the
-- request again. Envoy has found the client's address by now. See `servers/provenance.rs`.
local SCHEMES = { http = "http", https = "https", ws = "http", wss = "https" }
local PORTS = { http = "80", https = "443" }

function envoy_on_request(request)
  local headers = request:headers()
  local client = request:streamInfo():downstreamRemoteAddress():match("^%[?(.-)%]?:%d+$")
  -- No IPv4 range holds such an address, so it would pass a list of denied clients.
  if client:find("^::ffff:") then
    request:respond({ [":status"] = "400" }, "The proxy must name an IPv4 client without ::ffff:.\n")
  end
  headers:replace("x-real-ip", client)
  headers:replace("x-forwarded-for", client)

  local own_scheme, own_port = headers:get("x-fairlead-listener"):match("(%a+) (%d+)")
  local scheme = SCHEMES[(headers:get("x-forwarded-proto") or ""):lower():match("^%a*")] or own_scheme
  headers:replace("x-forwarded-proto", scheme)
  headers:replace(":scheme", scheme)
  if not headers:get("x-forwarded-port") then
    headers:add("x-forwarded-port", scheme == own_scheme and own_port or PORTS[scheme])
  end
  request:clearRouteCache()
end
