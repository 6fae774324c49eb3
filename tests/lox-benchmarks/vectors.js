// Small temporary objects: a body in orbit, with immutable vectors.

class Vector {
  constructor(x, y) { this.x = x; this.y = y; }
  plus(other) { return new Vector(this.x + other.x, this.y + other.y); }
  times(factor) { return new Vector(this.x * factor, this.y * factor); }
  dot(other) { return this.x * other.x + this.y * other.y; }
}

function orbit(steps) {
  let position = new Vector(1, 0.5);
  let velocity = new Vector(0.25, 1);
  for (let i = 0; i < steps; i = i + 1) {
    velocity = velocity.plus(position.times(-0.001 / position.dot(position)));
    position = position.plus(velocity.times(0.001));
  }
  return position.dot(position);
}

console.log(orbit(2500000));
