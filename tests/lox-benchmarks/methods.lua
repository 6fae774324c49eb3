-- Methods, fields and super calls: particles that bounce between two walls.

local Particle = {}
Particle.__index = Particle
function Particle.new(class, position, speed, next)
  return setmetatable({ position = position, speed = speed, bounces = 0, next = next }, class)
end
function Particle:isOutside() return self.position < 0 or self.position > 100 end
function Particle:bounce()
  self.speed = -self.speed
  self.bounces = self.bounces + 1
end
function Particle:move(time)
  self.position = self.position + self.speed * time
  if self:isOutside() then self:bounce() end
end

local Slow = {}
for name, method in pairs(Particle) do Slow[name] = method end
Slow.__index = Slow
function Slow:move(time) Particle.move(self, time / 2) end

local function simulate(count, steps)
  local first = false
  for i = 1, count do first = Slow:new(i, i / 8, first) end
  for _ = 1, steps do
    local p = first
    while p do
      p:move(0.5)
      p = p.next
    end
  end
  local bounces, p = 0, first
  while p do
    bounces = bounces + p.bounces
    p = p.next
  end
  return bounces
end

print(simulate(50, 150000))
