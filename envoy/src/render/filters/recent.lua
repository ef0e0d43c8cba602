-- A table that keeps the entries which were used last. It precedes the scripts that remember connections, since Envoy
-- tells a script nothing when a connection ends. Each worker has its own, and a connection stays with one worker.

local KEPT = 20000
local newer, older, count = {}, {}, 0

local function remember(key, value)
  if not newer[key] then count = count + 1 end
  newer[key] = value
  if count > KEPT then newer, older, count = {}, newer, 0 end
  return value
end

local function recall(key)
  return newer[key] or (older[key] and remember(key, older[key]))
end
