-- All that Fairlead's scripts do for every request. It is one filter, since each costs about 20 µs.
function envoy_on_request(request)
  local headers = request:headers()
  allow_repeating(headers)
  mark_sign_in(request, headers)
  -- This comes last, since `headers` cannot be used once it has waited for a body.
  refuse_unsound(request, headers)
end
