-- Small temporary objects: a body in orbit, with immutable vectors.

local Vector = {}
Vector.__index = Vector
function Vector.new(x, y) return setmetatable({ x = x, y = y }, Vector) end
function Vector:plus(other) return Vector.new(self.x + other.x, self.y + other.y) end
function Vector:times(factor) return Vector.new(self.x * factor, self.y * factor) end
function Vector:dot(other) return self.x * other.x + self.y * other.y end

local function orbit(steps)
  local position = Vector.new(1, 0.5)
  local velocity = Vector.new(0.25, 1)
  for _ = 1, steps do
    velocity = velocity:plus(position:times(-0.001 / position:dot(position)))
    position = position:plus(velocity:times(0.001))
  end
  return position:dot(position)
end

print(orbit(2500000))
