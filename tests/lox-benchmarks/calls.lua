-- Recursive calls: Fibonacci numbers, and the Takeuchi function.

local function fib(n)
  if n < 2 then return n end
  return fib(n - 1) + fib(n - 2)
end

local function tak(x, y, z)
  if y < x then return tak(tak(x - 1, y, z), tak(y - 1, z, x), tak(z - 1, x, y)) end
  return z
end

print(fib(34))
print(tak(27, 18, 9))
