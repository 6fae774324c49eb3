// A float loop: counts the points of a grid that are in the Mandelbrot set.

function mandelbrot(size) {
  let inside = 0;
  for (let row = 0; row < size; row = row + 1) {
    for (let column = 0; column < size; column = column + 1) {
      let cx = 2.5 * column / size - 2;
      let cy = 2.5 * row / size - 1.25;
      let x = 0;
      let y = 0;
      let steps = 0;
      while (steps < 200 && x * x + y * y < 4) {
        let next = x * x - y * y + cx;
        y = 2 * x * y + cy;
        x = next;
        steps = steps + 1;
      }
      if (steps === 200) inside = inside + 1;
    }
  }
  return inside;
}

console.log(mandelbrot(600));
