-- Calls a destination. After a call, a script must ask its stream for the headers again.

-- Returns the answer's status, headers and body. The status is 503 if Envoy lacks the cluster.
local function call(stream, cluster, headers, seconds)
  headers[":method"], headers[":authority"] = headers[":method"] or "GET", headers[":authority"] or "fairlead"
  headers["x-envoy-retry-on"], headers["x-envoy-max-retries"] = "connect-failure,refused-stream,reset", "5"
  local options = { timeout_ms = seconds * 1000, return_duplicate_headers = true, send_xff = false }
  local has_cluster, answer, body = pcall(stream.httpCall, stream, cluster, headers, nil, options)
  if not has_cluster then return 503, {} end
  return tonumber(answer[":status"]), answer, body
end

-- The values of one header of an answer.
local function values_of(header)
  return type(header) == "table" and header or { header }
end

