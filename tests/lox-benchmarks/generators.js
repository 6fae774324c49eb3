// Generators: a pipeline of long-lived ones, and a recursive walk that makes many.

function* range(limit) {
  for (let i = 0; i < limit; i = i + 1) yield i;
}

function* squares(source) {
  for (const x of source) yield x * x;
}

function* leaves(depth) {
  if (depth === 0) {
    yield 1;
  } else {
    yield* leaves(depth - 1);
    yield* leaves(depth - 1);
  }
}

function sum(source) {
  let total = 0;
  for (const x of source) total = total + x;
  return total;
}

console.log(sum(squares(range(2000000))));
console.log(sum(leaves(17)));
