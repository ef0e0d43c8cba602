-- All that Fairlead's scripts do for every request. It is one filter, since each costs 8 µs, and each call into Envoy
-- about one more.
function envoy_on_request(request)
  local headers = request:headers()
  local connection = headers:get("x-fairlead-connection")
  allow_repeating(headers)
  mark_sign_in(request, headers, connection)
  -- This comes last, since `headers` cannot be used once it has waited for a body.
  refuse_unsound(request, headers, connection)
end
