-- Puts back the path that `routed_path.lua` has replaced. Envoy keeps the route that it has chosen by then.
function envoy_on_request(request)
  local headers = request:headers()
  -- Envoy has judged an upgrade by the first route, which allows the protocols of every rule.
  local upgrade = headers:get("upgrade")
  if upgrade then
    local allowed = " " .. UPGRADES .. " " .. (request:metadata():get("upgrades") or "") .. " "
    if not allowed:find(" " .. upgrade:lower() .. " ", 1, true) then request:respond({ [":status"] = "403" }, "") end
  end
  headers:replace(":path", headers:get("x-fairlead-sent-path") or headers:get(":path"))
end
