-- Puts back the path that `routed_path.lua` has replaced. Envoy keeps the route that it has chosen by then.
function envoy_on_request(request)
  local headers = request:headers()
  headers:replace(":path", headers:get("x-fairlead-sent-path") or headers:get(":path"))
end
