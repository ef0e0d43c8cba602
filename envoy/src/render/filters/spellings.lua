-- Writes a request's path in its plain spelling, and its client's address, into headers, and has Envoy route the
-- request again. `spellings.rs` reads the paths of rules in the same way, and says what the headers hold.

local LONGEST_PATH = 8192

-- What some servers read as ASCII: overlong UTF-8, a space that does not break, and letters whose other case is ASCII.
local LOOKALIKES = {
  ["\192\174"] = ".", ["\192\175"] = "/", ["\193\156"] = "/", ["\194\160"] = " ",
  ["\196\176"] = "i", ["\196\177"] = "i", ["\197\191"] = "s",
}

local CHARACTERS, ESCAPES = {}, {}
for code = 0, 255 do
  local hex = string.format("%02x", code)
  CHARACTERS[hex], ESCAPES[string.char(code)] = string.char(code), "%" .. hex
end

-- Returns nil if some server would read a segment as "..". Envoy has already resolved those that all servers do.
local function plain(path)
  path = path:lower()
  for _ = 1, 3 do
    if not path:find("%", 1, true) then break end
    path = path:gsub("%%u00(%x%x)", CHARACTERS):gsub("%%(%x%x)", CHARACTERS):lower()
  end
  path = path:gsub("[\192-\197].", LOOKALIKES):gsub("\226\132\170", "k"):gsub("\\", "/")
  if (path .. "/"):find("/[ %c]*%.%.[ %c]*[/;?#%z]") then return nil end
  path = path:gsub("[%z?#].*", ""):gsub(";[^/]*", ""):gsub("::%$[^/]*", "")
  -- The frontier keeps the search linear.
  path = (path .. "/"):gsub("%f[. %c][. %c]+/", "/"):sub(1, -2):gsub("/[ %c/]+", "/")
  return (path:gsub("[^!-~]", ESCAPES))
end

function envoy_on_request(request)
  local headers = request:headers()
  local sent = (headers:get("x-fairlead-sent-path") or headers:get(":path") or "/"):match("^[^?]*")
  local path = #sent <= LONGEST_PATH and plain(sent)
  -- Some servers remove parameters before they decode a path, and others afterwards.
  if path and sent:find(";", 1, true) and path ~= plain((sent:gsub(";[^/]*", ""))) then path = nil end
  if path then
    headers:replace("x-fairlead-path", path)
    headers:replace("x-fairlead-segments", (path:gsub("/?$", "/", 1):gsub("%.", "/.")))
  else
    headers:replace("x-fairlead-segments", "ambiguous")
  end
  headers:replace("x-fairlead-client", address_bits(headers:get("x-real-ip")))
  request:clearRouteCache()
end
