-- A float loop: counts the points of a grid that are in the Mandelbrot set.

local function mandelbrot(size)
  local inside = 0
  for row = 0, size - 1 do
    for column = 0, size - 1 do
      local cx = 2.5 * column / size - 2
      local cy = 2.5 * row / size - 1.25
      local x, y, steps = 0.0, 0.0, 0
      while steps < 200 and x * x + y * y < 4 do
        local next = x * x - y * y + cx
        y = 2 * x * y + cy
        x = next
        steps = steps + 1
      end
      if steps == 200 then inside = inside + 1 end
    end
  end
  return inside
end

print(mandelbrot(600))
