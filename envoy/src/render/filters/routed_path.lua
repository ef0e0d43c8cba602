-- Has Envoy route a request again by the path that servers read in it. See `routes/sent_path.rs`.

-- What a server may take for the end of a name: an escaped slash or backslash, or the parameters of a whole segment, which
-- Tomcat drops before it decodes. Each choice removes other segments, so no reading stands for the rest.
local READINGS = { {} }
for _, separator in ipairs({ ";.*", "%%2[fF]", "%%5[cC]" }) do
  for at = 1, #READINGS do
    local wider = { unpack(READINGS[at]) }
    wider[#wider + 1] = separator
    READINGS[#READINGS + 1] = wider
  end
end

-- The first of `segments` that a ".." removes under one reading. Zero if it would leave the root.
local function first_removed(segments, separators)
  local owners, first = {}, math.huge
  for at, segment in ipairs(segments) do
    for _, separator in ipairs(separators) do segment = segment:gsub(separator, "/") end
    for part in segment:gmatch("[^/]+") do
      local name = part:match("^[^;]*")
      if name == ".." then
        first = math.min(first, table.remove(owners) or 0)
      elseif name ~= "." and name ~= "" then
        owners[#owners + 1] = at
      end
    end
  end
  return first
end

function envoy_on_request(request)
  local headers = request:headers()
  local sent = headers:get(":path")
  local path, query = sent:match("^([^?]*)(.*)")
  local segments = {}
  for segment in path:gmatch("[^/]+") do segments[#segments + 1] = segment end
  local first = math.huge
  for _, separators in ipairs(READINGS) do first = math.min(first, first_removed(segments, separators)) end
  if first == 0 then
    request:respond({ [":status"] = "400" }, "The path leads above the root once its escaped slashes are decoded.\n")
  end
  if first <= #segments then
    -- From there on the path is one opaque segment, so only a rule that takes it under every reading matches.
    segments[first] = "%2F" .. table.concat(segments, "%2F", first)
    path = "/" .. table.concat(segments, "/", 1, first)
  end
  headers:replace("x-fairlead-sent-path", sent)
  headers:replace(":path", path:gsub("//+", "/") .. query)
  request:clearRouteCache()
end
