-- Expands `${NAME}` in a template. `policy.proto` lists the names. A request is a function that gives its headers.

local ESCAPES = {}
for byte = 0, 255 do ESCAPES[string.char(byte)] = string.format("%%%02X", byte) end

local function percent_encoded(text, characters)
  return (text:gsub(characters, ESCAPES))
end

local HEADER_OF = {
  scheme = "x-forwarded-proto", http_host = ":authority", request_uri = ":path", remote_addr = "x-real-ip",
  request_method = ":method", request_id = "x-request-id", server_port = "x-forwarded-port",
}

local function variable(request, name)
  if HEADER_OF[name] then return request(HEADER_OF[name]) end
  if name == "host" then return (request(":authority"):lower():gsub(":%d*$", "")) end
  if name == "escaped_request_uri" then return percent_encoded(request(":path"), "[^%w._~-]") end
  if name == "uri" then return request(":path"):match("^[^?]*") end
  if name == "args" then return request(":path"):match("%?(.*)") end
  if name == "is_args" then return request(":path"):match("(%?).") end
  return request((name:sub(#"http_" + 1):gsub("_", "-")))
end

-- What a client has written must not end the text that it stands in.
local IN_URL, IN_COOKIE = "[^!-~]", "[^!-:<-~]"

-- The bytes that each request's variables have come to. Beyond the limit they are empty, which bounds a request's cost.
local EXPANDED_BYTES, bytes_of = 512 * 1024, setmetatable({}, { __mode = "k" })

local function is_too_large(request)
  return (bytes_of[request] or 0) > EXPANDED_BYTES
end

local function expanded(request, template, unsafe)
  return (template:gsub("%${([%w_]+)}", function(name)
    local value = not is_too_large(request) and variable(request, name) or ""
    value = unsafe and percent_encoded(value, unsafe) or value
    bytes_of[request] = (bytes_of[request] or 0) + #value
    return value
  end))
end

-- Gives each header of `templates` its value, or removes it if that is empty.
local function set_headers(stream, request, templates)
  local values = {}
  for at, pair in ipairs(templates) do values[at] = expanded(request, pair[2]) end
  for at, pair in ipairs(templates) do
    if values[at] == "" then stream:headers():remove(pair[1]) else stream:headers():replace(pair[1], values[at]) end
  end
end

