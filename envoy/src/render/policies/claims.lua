-- Judges the claims of a token whose signature Envoy has verified. See `token_verifier.rs`.

-- A name such as `https://example.com/roles` has dots of its own, so the whole name is tried first.
local function claim(claims, name)
  if claims[name] ~= nil then return claims[name] end
  for part in name:gmatch("[^.]+") do
    if type(claims) ~= "table" then return nil end
    claims = claims[part]
  end
  return claims
end

-- A claim as a list of texts. An object has none.
local function texts(value)
  local all = {}
  for _, one in ipairs(type(value) == "table" and value or { value }) do
    if type(one) == "number" then one = string.format(one % 1 == 0 and "%.0f" or "%.14g", one) end
    if type(one) ~= "table" then all[#all + 1] = tostring(one) end
  end
  return all
end

local function holds(name, value, wanted)
  local present = {}
  for _, text in ipairs(texts(value)) do
    present[text] = true
    -- OAuth writes a list of scopes as one text.
    if name == "scope" or name == "scp" then
      for word in text:gmatch("%S+") do present[word] = true end
    end
  end
  for _, text in ipairs(wanted) do
    if present[text] then return true end
  end
  return #wanted == 0 and value ~= nil
end

function envoy_on_request(stream)
  local claims = (stream:streamInfo():dynamicMetadata():get("envoy.filters.http.jwt_authn") or {}).claims
  if not claims then return end
  local required, as_headers = unpack(stream:filterContext():get("steps"))
  for _, pair in ipairs(required) do
    if not holds(pair[1], claim(claims, pair[1]), pair[2]) then
      stream:respond({ [":status"] = "403" }, "The token lacks a claim that this route needs.")
    end
  end
  local headers = { [":status"] = "200" }
  for _, pair in ipairs(as_headers) do
    local value = table.concat(texts(claim(claims, pair[2])), ",")
    -- The prefix keeps a claim apart from the headers that Envoy gives any answer.
    if value ~= "" then
      headers["claim-" .. pair[1]] = value:gsub("%c", function(character) return string.format("%%%02X", character:byte()) end)
    end
  end
  stream:respond(headers)
end
