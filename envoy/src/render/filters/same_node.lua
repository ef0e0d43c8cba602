-- Sends a marked connection's requests for a cluster to the endpoint that answered the one before. See `sign_in.rs`.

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
