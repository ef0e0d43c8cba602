-- Lets Envoy send a request again after a reset or a listed status, if its method is idempotent. A route's retry policy
-- cannot say so: its condition on the method would also end the retries of a POST that reached no backend. The router
-- consumes the header.
local IDEMPOTENT = { GET = true, HEAD = true, OPTIONS = true, TRACE = true, PUT = true, DELETE = true }

local function allow_repeating(headers)
  if IDEMPOTENT[headers:get(":method")] then headers:add("x-envoy-retry-on", "reset,retriable-status-codes") end
end
