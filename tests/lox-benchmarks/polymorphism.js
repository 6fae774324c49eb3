// Calls whose receivers vary: evaluates an expression tree of five kinds of node.

class Constant {
  constructor(value) { this.value = value; }
  at(x) { return this.value; }
}
class Variable {
  at(x) { return x; }
}
class Sum {
  constructor(left, right) { this.left = left; this.right = right; }
  at(x) { return this.left.at(x) + this.right.at(x); }
}
class Product {
  constructor(left, right) { this.left = left; this.right = right; }
  at(x) { return this.left.at(x) * this.right.at(x); }
}
class Negation {
  constructor(inner) { this.inner = inner; }
  at(x) { return -this.inner.at(x); }
}

function build(depth) {
  if (depth === 0) return new Variable();
  if (depth === 1) return new Sum(new Constant(0.25), new Variable());
  return new Sum(new Product(build(depth - 2), new Constant(0.5)), new Negation(build(depth - 1)));
}

function integrate(tree, steps) {
  let total = 0;
  for (let i = 0; i < steps; i = i + 1) total = total + tree.at(i / steps);
  return total / steps;
}

console.log(integrate(build(8), 80000));
