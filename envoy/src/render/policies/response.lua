-- Runs a route's steps on a response, which may be Envoy's own. See `steps.rs`.

local RESPONSE_STEPS = { set = set_headers }

local OF_THE_BODY = {
  "content-disposition", "content-encoding", "content-language", "content-range", "content-type", "etag", "last-modified",
}

function RESPONSE_STEPS.page(stream, request, cluster, statuses, path, further, takes_status)
  local status = stream:headers():get(":status")
  if not statuses:find(status .. " ", 1, true) or status == "304" or request(":method") == "HEAD" then return end
  local headers = {
    [":authority"] = request(":authority"), [":path"] = path:gsub("%${status}", status), ["x-code"] = status,
    ["x-format"] = request("accept"), ["x-original-uri"] = request(":path"), ["x-request-id"] = request("x-request-id"),
    ["accept-language"] = request("accept-language"), ["x-forwarded-for"] = request("x-real-ip"),
  }
  for _, pair in ipairs(further) do headers[pair[1]] = pair[2] end
  -- Envoy lets a script replace only a body that it has held from the start.
  stream:body(true)
  local page_status, answer, page = call(stream, cluster, headers, 5)
  -- Without this header the answer is Envoy's, which says that the page's backend is down.
  if not answer["x-envoy-upstream-service-time"] then return end
  if not takes_status and page_status ~= 200 and page_status ~= tonumber(status) then return end
  headers = stream:headers()
  for _, name in ipairs(OF_THE_BODY) do headers:remove(name) end
  copy_headers(stream, answer, { "content-type", "content-language", "content-encoding" })
  if takes_status and page_status ~= 204 and page_status ~= 304 then
    headers:replace(":status", tostring(page_status))
    if answer.location then copy_headers(stream, answer, { "location" }) end
  end
  stream:body(true):setBytes(page or "")
end

local function edit_each(stream, name, edit)
  local headers, values = stream:headers(), {}
  for at = 1, headers:getNumValues(name) do values[at] = edit(headers:getAtIndex(name, at - 1)) end
  headers:remove(name)
  for _, value in ipairs(values) do headers:add(name, value) end
end

local function with_start(text, from, to)
  return text:sub(1, #from) == from and to .. text:sub(#from + 1) or text
end

function RESPONSE_STEPS.location(stream, request, from, to)
  if (stream:streamInfo():dynamicMetadata():get(STATE) or {}).is_refused then return end
  from, to = expanded(request, from, IN_URL), expanded(request, to, IN_URL)
  edit_each(stream, "location", function(url) return with_start(url, from, to) end)
  edit_each(stream, "refresh", function(value)
    local delay, url = value:match("^(.-[Uu][Rr][Ll]=)(.*)")
    return url and delay .. with_start(url, from, to) or value
  end)
end

local function edit_attribute(stream, wanted, edit)
  edit_each(stream, "set-cookie", function(value)
    return (value:gsub("(;%s*)(%a+)=([^;]*)", function(start, name, old)
      if name:lower() == wanted then return start .. name .. "=" .. edit(old) end
    end))
  end)
end

function RESPONSE_STEPS.cookie_domain(stream, request, from, to)
  local function plain(domain) return (domain:lower():gsub("^%.", "")) end
  from, to = plain(expanded(request, from)), expanded(request, to, IN_COOKIE)
  edit_attribute(stream, "domain", function(old) return plain(old) == from and to or old end)
end

function RESPONSE_STEPS.cookie_path(stream, request, from, to)
  from, to = expanded(request, from), expanded(request, to, IN_COOKIE)
  edit_attribute(stream, "path", function(old) return with_start(old, from, to) end)
end

function envoy_on_response(stream)
  local state = stream:streamInfo():dynamicMetadata():get(STATE) or {}
  local sent = state.sent and { [":authority"] = state.sent[1], [":path"] = state.sent[2] } or {}
  local function request(name) return sent[name] or stream:requestHeaders():get(name) end
  local is_error = tonumber(stream:headers():get(":status")) >= 400
  for _, step in ipairs(stream:filterContext():get("steps")[2]) do RESPONSE_STEPS[step[1]](stream, request, unpack(step, 2)) end
  for _, pair in ipairs(state.cookies or {}) do
    if pair[2] or not is_error then stream:headers():add("set-cookie", pair[1]) end
  end
end
