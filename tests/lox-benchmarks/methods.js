// Methods, fields and super calls: particles that bounce between two walls.

class Particle {
  constructor(position, speed, next) {
    this.position = position;
    this.speed = speed;
    this.bounces = 0;
    this.next = next;
  }
  isOutside() { return this.position < 0 || this.position > 100; }
  bounce() {
    this.speed = -this.speed;
    this.bounces = this.bounces + 1;
  }
  move(time) {
    this.position = this.position + this.speed * time;
    if (this.isOutside()) this.bounce();
  }
}

class Slow extends Particle {
  move(time) { super.move(time / 2); }
}

function simulate(count, steps) {
  let first = null;
  for (let i = 1; i <= count; i = i + 1) first = new Slow(i, i / 8, first);
  for (let step = 0; step < steps; step = step + 1) {
    for (let p = first; p !== null; p = p.next) p.move(0.5);
  }
  let bounces = 0;
  for (let p = first; p !== null; p = p.next) bounces = bounces + p.bounces;
  return bounces;
}

console.log(simulate(50, 150000));
