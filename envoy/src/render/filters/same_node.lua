-- Sends a marked connection's requests for a cluster to the node that answered the one before. See `sign_in.rs`.

local function session(stream)
  return stream:streamInfo():filterState():get("fairlead.session")
end

function envoy_on_request(request)
  local node = recall(session(request))
  if node then request:setUpstreamOverrideHost(node, false) end
end

function envoy_on_response(response)
  local headers = response:headers()
  local node = headers:get("x-fairlead-node")
  headers:remove("x-fairlead-node")
  -- Envoy can be told to use only an IP address.
  if node and node:find("^[%d%[]") then remember(session(response), node) end
end
