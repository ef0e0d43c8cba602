-- Reads a client's session from its cookie or header, and writes a new one when the pod changes. See `persistence.rs`.

local ENDPOINT, FLAGS = "x-fairlead-session", "x-fairlead-session-flags"
local SCOPE_DIGITS = 8
-- The most sessions under one name. With the longest endpoints they still fit a cookie.
local MOST = 8
local BASE64 = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/"

-- The key, the name, the lifetime and the cookie's attributes, which are empty for a header.
local function settings(stream)
  local list = stream:filterContext():get("session")
  if list then return list[1], list[2], tonumber(list[3]), list[4] end
end

local function now(stream)
  return math.floor(stream:timestamp(EnvoyTimestampResolution.MILLISECOND) / 1000)
end

local function sessions(text)
  return text:gmatch("%f[%x](%x+)%.(%d+)%.([%w+/=]+)")
end

local function decoded(text)
  local bytes, bits, count = {}, 0, 0
  for digit in text:gmatch("[^=]") do
    bits, count = bits % 256 * 64 + BASE64:find(digit, 1, true) - 1, count + 6
    if count >= 8 then
      count = count - 8
      bytes[#bytes + 1] = string.char(math.floor(bits / 2 ^ count) % 256)
    end
  end
  return table.concat(bytes)
end

local function sent(headers, name, is_cookie)
  if not is_cookie then return headers:get(name) or "" end
  local values = {}
  for pair in (headers:get("cookie") or ""):gmatch("[^;]+") do
    local other, value = pair:match("^%s*([^=]*)=(.*)")
    if other == name then values[#values + 1] = value end
  end
  return table.concat(values, "~")
end

function envoy_on_request(request)
  local key, name, _, attributes = settings(request)
  if not key then return end
  local headers, time = request:headers(), now(request)
  local text = sent(headers, name, attributes ~= ""):sub(1, 4096)
  local state = request:streamInfo():dynamicMetadata()
  state:set("fairlead.session", "sent", text)
  state:set("fairlead.session", "secure", headers:get("x-forwarded-proto") == "https")
  for other, expiry, endpoint in sessions(text) do
    if other == key then
      local has_expired = expiry ~= "0" and tonumber(expiry) < time
      headers:replace(ENDPOINT, has_expired and "expired" or endpoint)
      -- The weights choose again.
      if has_expired then request:clearRouteCache() end
      return
    end
  end
end

function envoy_on_response(response)
  local headers = response:headers()
  local endpoint, flags = headers:get(ENDPOINT), headers:get(FLAGS)
  headers:remove(ENDPOINT)
  headers:remove(FLAGS)
  local has_no_pod = flags and flags:find("UH")
  if not (endpoint and endpoint:find("^[%w+/=]+$")) then endpoint = nil end
  -- An import's endpoint is not a pod, and may have the address of another cluster's node in its name.
  if endpoint and decoded(endpoint):find("^envoy://[^/]+/export/") then endpoint = nil end
  if not endpoint and not has_no_pod then return end
  local key, name, lifetime, attributes = settings(response)
  if not key then return end

  local state, time = response:streamInfo():dynamicMetadata():get("fairlead.session") or {}, now(response)
  local kept, seen = {}, { [key:sub(1, SCOPE_DIGITS)] = true }
  if endpoint then kept[1] = string.format("%s.%d.%s", key, lifetime > 0 and time + lifetime or 0, endpoint) end
  for other, expiry, rest in sessions(state.sent or "") do
    local scope = other:sub(1, SCOPE_DIGITS)
    if not seen[scope] and #kept < MOST and (expiry == "0" or tonumber(expiry) >= time) then
      seen[scope], kept[#kept + 1] = true, other .. "." .. expiry .. "." .. rest
    end
  end
  local value = #kept > 0 and table.concat(kept, "~") or "none"
  if attributes == "" then
    headers:replace(name, value)
  else
    if state.secure then attributes = attributes:gsub("; Secure$", "") .. "; Secure" end
    headers:add("set-cookie", name .. "=" .. value .. attributes)
  end
end
