-- Writes an address as `4` or `6` and its bits, so that a network is a prefix of it.
local function bits(number, count)
  local digits = {}
  for at = count, 1, -1 do
    digits[at], number = number % 2, math.floor(number / 2)
  end
  return table.concat(digits)
end

local function address_bits(address)
  if not address:find(":", 1, true) then
    return "4" .. address:gsub("(%d+)%.?", function(number) return bits(tonumber(number), 8) end)
  end
  local _, groups = address:gsub("%x+", "")
  address = address:gsub("::", (":0"):rep(8 - groups) .. ":")
  return "6" .. address:gsub(":?(%x*):?", function(group) return group ~= "" and bits(tonumber(group, 16), 16) or "" end)
end

