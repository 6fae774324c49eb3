-- Generators: a pipeline of long-lived ones, and a recursive walk that makes many.

local wrap, yield = coroutine.wrap, coroutine.yield

local function range(limit)
  return wrap(function()
    for i = 0, limit - 1 do yield(i) end
  end)
end

local function squares(source)
  return wrap(function()
    for x in source do yield(x * x) end
  end)
end

local function leaves(depth)
  return wrap(function()
    if depth == 0 then
      yield(1)
    else
      for x in leaves(depth - 1) do yield(x) end
      for x in leaves(depth - 1) do yield(x) end
    end
  end)
end

local function sum(source)
  local total = 0.0
  for x in source do total = total + x end
  return total
end

print(sum(squares(range(2000000))))
print(sum(leaves(17)))
