-- Marks the requests of a connection from the first one that signs in with NTLM or Negotiate. See `sign_in.rs`.

local function signs_in(credentials)
  if not credentials then return false end
  credentials = "," .. credentials:lower()
  return credentials:find(",%s*ntlm") or credentials:find(",%s*nego") or credentials:find(",%s*kerberos")
end

local function mark_sign_in(request, headers, connection)
  local mark = recall(connection)
  if not mark then
    if not (signs_in(headers:get("authorization")) or signs_in(headers:get("proxy-authorization"))) then return end
    mark = remember(connection, string.format("1%d", math.random(2 ^ 30)))
  end
  headers:replace("x-fairlead-sign-in", mark)
  request:clearRouteCache()
end
