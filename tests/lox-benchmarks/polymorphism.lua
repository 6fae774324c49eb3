-- Calls whose receivers vary: evaluates an expression tree of five kinds of node.

local function class()
  local methods = {}
  methods.__index = methods
  return methods
end
local Constant, Variable, Sum, Product, Negation = class(), class(), class(), class(), class()
function Constant.new(value) return setmetatable({ value = value }, Constant) end
function Constant:at(x) return self.value end
function Variable.new() return setmetatable({}, Variable) end
function Variable:at(x) return x end
function Sum.new(left, right) return setmetatable({ left = left, right = right }, Sum) end
function Sum:at(x) return self.left:at(x) + self.right:at(x) end
function Product.new(left, right) return setmetatable({ left = left, right = right }, Product) end
function Product:at(x) return self.left:at(x) * self.right:at(x) end
function Negation.new(inner) return setmetatable({ inner = inner }, Negation) end
function Negation:at(x) return -self.inner:at(x) end

local function build(depth)
  if depth == 0 then return Variable.new() end
  if depth == 1 then return Sum.new(Constant.new(0.25), Variable.new()) end
  return Sum.new(Product.new(build(depth - 2), Constant.new(0.5)), Negation.new(build(depth - 1)))
end

local function integrate(tree, steps)
  local total = 0
  for i = 0, steps - 1 do total = total + tree:at(i / steps) end
  return total / steps
end

print(integrate(build(8), 80000))
