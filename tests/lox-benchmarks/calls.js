// Recursive calls: Fibonacci numbers, and the Takeuchi function.

function fib(n) {
  if (n < 2) return n;
  return fib(n - 1) + fib(n - 2);
}

function tak(x, y, z) {
  if (y < x) return tak(tak(x - 1, y, z), tak(y - 1, z, x), tak(z - 1, x, y));
  return z;
}

console.log(fib(34));
console.log(tak(27, 18, 9));
