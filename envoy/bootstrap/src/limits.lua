-- Tells the hub, on each xDS stream, what this process may use. Envoy has no statistic for these figures.
local function read(path)
  local file = io.open(path)
  if not file then return "" end
  local text = file:read("*a")
  file:close()
  return text or ""
end

-- The lowest limit from a control group up to the root, which inside a container is the container's own group.
local function lowest(root, group, name)
  local least = math.huge
  while group do
    least = math.min(least, tonumber(read(root .. group .. "/" .. name):match("%d+") or "") or least)
    group = group:match("^(.*)/")
  end
  return least
end

function envoy_on_request(request)
  local function tell(name, value)
    if value and value < 2 ^ 53 then request:headers():replace("x-fairlead-" .. name, string.format("%.0f", value)) end
  end
  local groups = "\n" .. read("/proc/self/cgroup")
  tell("descriptors", tonumber(read("/proc/self/limits"):match("Max open files%s+(%d+)") or ""))
  tell("machine-kib", tonumber(read("/proc/meminfo"):match("MemTotal:%s+(%d+)") or ""))
  tell("memory-limit", math.min(
    lowest("/sys/fs/cgroup", groups:match("\n0::([^\n]*)"), "memory.max"),
    lowest("/sys/fs/cgroup/memory", groups:match(":memory:([^\n]*)"), "memory.limit_in_bytes")))
end
