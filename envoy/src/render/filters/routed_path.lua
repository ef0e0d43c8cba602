-- Has Envoy route a request again by the path that servers read in it. See `routes/sent_path.rs`.

-- The first of `segments` that a ".." behind an escaped slash removes. False if it would leave the root.
local function first_removed(segments)
  local owners, first = {}, nil
  for at, segment in ipairs(segments) do
    for part in segment:gsub("%%2[fF]", "/"):gsub("%%5[cC]", "/"):gmatch("[^/]+") do
      local name = part:match("^[^;]*")
      if name == ".." then
        local owner = table.remove(owners)
        if not owner then return false end
        first = math.min(first or owner, owner)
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
  local first = first_removed(segments)
  if first == false then
    request:respond({ [":status"] = "400" }, "The path leads above the root once its escaped slashes are decoded.\n")
  end
  if first then
    -- From there on the path is one opaque segment, so only a rule that takes it under both readings matches.
    segments[first] = "%2F" .. table.concat(segments, "%2F", first)
    path = "/" .. table.concat(segments, "/", 1, first)
  end
  headers:replace("x-fairlead-sent-path", sent)
  headers:replace(":path", path:gsub("//+", "/") .. query)
  request:clearRouteCache()
end
