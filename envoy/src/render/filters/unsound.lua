-- Refuses the requests that Envoy would pass on although they cannot work, or can be read in two ways.
local function refuse_unsound(request, headers, connection)
  -- Envoy joins the values of several Host headers, of which the rules would read the last and a backend the first.
  if headers:get(":authority"):find(",", 1, true) then
    request:respond({ [":status"] = "400" }, "A request has one Host.\n")
  end
  if headers:get("upgrade") then
    -- Envoy holds back all that follows the headers until the backend has agreed, so that no second request can slip
    -- past the rules. A backend that reads the body first would wait for ever.
    if tonumber(headers:get("content-length") or "0") ~= 0 then
      request:respond({ [":status"] = "501" }, "A request that asks for an upgrade cannot have a body.\n")
    end
  elseif connection:find("HTTP/1.0", 1, true) and not headers:get("content-length") and request:body() then
    request:respond({ [":status"] = "400" }, "HTTP/1.0 has no chunks.\n")
  end
end
