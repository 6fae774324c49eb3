-- Allocation: builds and walks short-lived trees while a large one stays alive.

local Tree = {}
Tree.__index = Tree
function Tree.new(left, right) return setmetatable({ left = left, right = right }, Tree) end
function Tree:size()
  if not self.left then return 1 end
  return 1 + self.left:size() + self.right:size()
end

local function grow(depth)
  if depth == 0 then return Tree.new(false, false) end
  return Tree.new(grow(depth - 1), grow(depth - 1))
end

local function churn(rounds)
  local kept = grow(16)
  local total = 0
  for _ = 1, rounds do total = total + grow(12):size() end
  return total / rounds + kept:size()
end

print(churn(600))
