-- Integer loops: Pythagorean triples by search, and greatest common divisors by subtraction.

local function triples(limit)
  local count = 0
  for a = 1, limit - 1 do
    for b = a, limit - 1 do
      for c = b, limit - 1 do
        if a * a + b * b == c * c then count = count + 1 end
      end
    end
  end
  return count
end

local function coprimes(limit)
  local count = 0
  for i = 1, limit - 1 do
    for j = 1, limit - 1 do
      local a, b = i, j
      while a ~= b do
        if a > b then a = a - b else b = b - a end
      end
      if a == 1 then count = count + 1 end
    end
  end
  return count
end

print(triples(500))
print(coprimes(600))
