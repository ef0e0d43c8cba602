-- Runs a route's steps on a request. See `steps.rs`. A step that refuses the request returns a status, a text and
-- perhaps headers.

local STATE = "fairlead.policies"
local STEPS = {}

local function run(stream, request, step)
  return STEPS[step[1]](stream, request, unpack(step, 2))
end

local function is_within(request, networks)
  local bits = #networks > 0 and address_bits(request("x-real-ip"))
  for _, network in ipairs(networks) do
    if bits:sub(1, #network) == network then return true end
  end
end

-- Many servers read `_` in a header's name as `-`.
function STEPS.remove(stream, _, names)
  local listed, found = {}, {}
  for _, name in ipairs(names) do listed[name] = true end
  for name in pairs(stream:headers()) do
    if listed[name:gsub("_", "-")] then found[#found + 1] = name end
  end
  for _, name in ipairs(found) do stream:headers():remove(name) end
end

-- Replaces the headers `names` with those of `answer`, where each may have a `prefix`.
local function copy_headers(stream, answer, names, prefix)
  local headers = stream:headers()
  for _, name in ipairs(names) do
    headers:remove(name)
    for _, value in ipairs(values_of(answer[(prefix or "") .. name])) do headers:add(name, value) end
  end
end

function STEPS.certificate(stream, request, mode, wanted, forward, error_url)
  local tls = stream:streamInfo():downstreamSslConnection()
  local trusted, need = (request("x-fairlead-authorities") or ""):match("(%S+) (%S+)")
  if tls and (not trusted or wanted ~= "" and wanted ~= trusted) then
    if stream:streamInfo():requestedServerName():lower():gsub("%.$", "") ~= variable(request, "host") then
      return 421, "This host needs a connection of its own."
    end
    return 403, "This listener does not ask for the client certificate that the route needs."
  end
  local is_presented = tls and tls:peerCertificatePresented()
  local is_verified = is_presented and (need == "required" or tls:peerCertificateValidated())
  if not is_verified and (mode == "Required" or mode == "Optional" and is_presented) then
    if error_url ~= "" then return 302, "", { location = expanded(request, error_url, IN_URL) } end
    return 400, is_presented and "The client certificate is not trusted." or "A client certificate is needed."
  end
  local headers = stream:headers()
  headers:replace("ssl-client-verify", is_verified and "SUCCESS" or is_presented and "FAILED:not trusted" or "NONE")
  if is_presented then
    headers:replace("ssl-client-subject-dn", tls:subjectPeerCertificate())
    headers:replace("ssl-client-issuer-dn", tls:issuerPeerCertificate())
    if forward then headers:replace("ssl-client-cert", tls:urlEncodedPemEncodedPeerCertificate()) end
  end
end

-- A bucket remembers its key, so a long one is replaced by two hashes of it.
local function shortened(key)
  if #key <= 64 then return key end
  local first, second = 0, 0
  for at = 1, #key do
    local byte = key:byte(at)
    first, second = (first * 263 + byte) % 17592186044399, (second * 269 + byte) % 17592186044299
  end
  return string.format("%.0f %.0f", first, second)
end

function STEPS.limit(stream, request, cluster, by_client, by_header, exempt)
  if is_within(request, exempt) then return end
  local value = by_header ~= "" and request(by_header == "host" and ":authority" or by_header)
  local key = value and "header " .. shortened(value) or (by_client or by_header ~= "") and request("x-real-ip") or "all"
  local status, answer = call(stream, cluster, { [":path"] = "/", key = key }, 5)
  if status == 429 then return 429, "Too many requests.", { ["retry-after"] = answer["retry-after"] } end
  if status ~= 200 then return 503, "The rate limit cannot be checked." end
end

local function cookie(request, wanted)
  for name, value in (request("cookie") or ""):gmatch("([^%s;,=]+)=\"?([^;,\"]*)") do
    if name == wanted then return value end
  end
end

function STEPS.token(stream, request, cluster, header, cookie_name, identity)
  local token = header ~= "" and request(header)
  if header == "" then token = (request("authorization") or ""):match("^[Bb][Ee][Aa][Rr][Ee][Rr] +(.*)") end
  token = token or cookie(request, cookie_name)
  if not token then return 401, "A token is needed.", { ["www-authenticate"] = "Bearer" } end
  -- The backend must not find a second token where Envoy has verified only the first.
  local status, answer, cause = 401, nil, "The token is malformed."
  if token:find("^[%w_-]+%.[%w_-]+%.[%w_-]+$") then
    status, answer, cause = call(stream, cluster, { [":path"] = "/", authorization = "Bearer " .. token }, 5)
  end
  if status == 200 then return copy_headers(stream, answer, identity, "claim-") end
  if status ~= 401 and status ~= 403 then return 503, "The token cannot be verified." end
  local code = status == 401 and "invalid_token" or "insufficient_scope"
  return status, cause or "", { ["www-authenticate"] = 'Bearer error="' .. code .. '"' }
end

function STEPS.password(stream, request, cluster, file, challenge)
  local status, credentials = 401, request("authorization")
  if credentials then
    local headers = { [":path"] = "/" .. file, authorization = credentials, ["x-real-ip"] = request("x-real-ip") }
    status = call(stream, cluster, headers, 10)
  end
  if status == 401 then return 401, "A user name and a password are needed.", { ["www-authenticate"] = challenge } end
  if status == 429 then return 429, "Too many passwords are waiting to be checked.", { ["retry-after"] = "1" } end
  if status ~= 200 then return 503, "The password cannot be checked." end
end

function STEPS.remove_password(stream, request)
  if (request("authorization") or ""):lower():find("^basic ") then stream:headers():remove("authorization") end
end

-- The headers of one hop, and those by which a client could tell an auth server of another request than its own.
local NOT_ASKED = {}
for name in ([[connection content-length expect keep-alive te transfer-encoding upgrade x-auth-request-redirect
  x-forwarded-method x-forwarded-uri x-original-method x-original-uri x-original-url x-scheme]]):gmatch("%S+") do
  NOT_ASKED[name] = true
end

local function auth_headers(stream, request, method, host, path, templates)
  local headers = {}
  for name, value in pairs(stream:headers()) do
    if not (NOT_ASKED[name:gsub("_", "-")] or name:find("^:") or name:find("^x%-envoy%-") or name:find("^x%-fairlead%-")) then
      headers[name] = headers[name] or {}
      table.insert(headers[name], value)
    end
  end
  headers["x-original-url"] = expanded(request, "${scheme}://${http_host}${request_uri}")
  headers["x-original-uri"], headers["x-auth-request-redirect"] = request(":path"), request(":path")
  headers["x-original-method"], headers["x-scheme"] = request(":method"), request("x-forwarded-proto")
  for _, pair in ipairs(templates) do
    local value = expanded(request, pair[2])
    headers[pair[1]] = value ~= "" and value or nil
  end
  headers[":method"], headers[":path"] = method, expanded(request, path, IN_URL)
  headers[":authority"] = expanded(request, host, IN_URL)
  return headers
end

function STEPS.ask(stream, request, target, identity, sign_in_url, always_set_cookie)
  local status, answer = call(stream, target[1], auth_headers(stream, request, unpack(target, 2)), 30)
  if answer["set-cookie"] then
    local state = stream:streamInfo():dynamicMetadata()
    local cookies = (state:get(STATE) or {}).cookies or {}
    for _, value in ipairs(values_of(answer["set-cookie"])) do cookies[#cookies + 1] = { value, always_set_cookie } end
    state:set(STATE, "cookies", cookies)
  end
  if status >= 200 and status < 300 then return copy_headers(stream, answer, identity) end
  if status == 401 and sign_in_url ~= "" then return 302, "", { location = expanded(request, sign_in_url, IN_URL) } end
  if status == 401 then return 401, "Signing in is needed.", { ["www-authenticate"] = answer["www-authenticate"] } end
  if status == 403 then return 403, "The auth server refuses this request." end
  if status >= 300 and status < 400 and answer.location then return status, "", { location = answer.location } end
  return 503, "The auth server has not judged this request."
end

-- As in nginx, a refusal that asks for credentials is the one to answer with, and the last of those.
function STEPS.any_of(stream, request, exempt, steps)
  if is_within(request, exempt) then return end
  local refusal
  for _, step in ipairs(steps) do
    local outcome = { run(stream, request, step) }
    if not outcome[1] then return end
    if not refusal or outcome[1] <= 401 then refusal = outcome end
  end
  return unpack(refusal)
end

STEPS.set = set_headers

local function run_all(stream)
  local steps = stream:filterContext():get("steps")
  local function request(name) return stream:headers():get(name) end
  if #steps[2] > 0 then
    -- The router may rewrite these two before the response's steps read them.
    stream:streamInfo():dynamicMetadata():set(STATE, "sent", { request(":authority"), request(":path") })
  end
  for _, step in ipairs(steps[1]) do
    local status, text, headers = run(stream, request, step)
    if is_too_large(request) then return 431, "The request is too large for the route's policies." end
    if status then return status, text, headers end
  end
end

function envoy_on_request(stream)
  -- Envoy would let a request pass whose script has failed.
  local has_run, status, text, headers = pcall(run_all, stream)
  if not has_run then
    stream:logErr(tostring(status))
    status, text = 500, "The route's policies cannot be applied."
  end
  if status then
    headers = headers or {}
    headers[":status"], headers["cache-control"] = tostring(status), "no-store"
    stream:streamInfo():dynamicMetadata():set(STATE, "is_refused", true)
    stream:respond(headers, text ~= "" and text .. "\n" or nil)
  end
end

