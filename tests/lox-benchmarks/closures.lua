-- Closures: makes, composes and calls functions that share variables.

local function counter()
  local count = 0
  return function(amount)
    count = count + amount
    return count
  end
end

local function scaler(factor)
  return function(x) return x * factor end
end

local function compose(f, g)
  return function(x) return g(f(x)) end
end

local function run(rounds)
  local total = 0
  for i = 0, rounds - 1 do
    local f = compose(scaler(i / rounds), compose(counter(), scaler(0.5)))
    for j = 0, 9 do total = total + f(j) end
  end
  return total / rounds
end

print(run(400000))
