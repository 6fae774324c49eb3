// Closures: makes, composes and calls functions that share variables.

function counter() {
  let count = 0;
  function add(amount) {
    count = count + amount;
    return count;
  }
  return add;
}

function scaler(factor) {
  function scale(x) { return x * factor; }
  return scale;
}

function compose(f, g) {
  function both(x) { return g(f(x)); }
  return both;
}

function run(rounds) {
  let total = 0;
  for (let i = 0; i < rounds; i = i + 1) {
    let f = compose(scaler(i / rounds), compose(counter(), scaler(0.5)));
    for (let j = 0; j < 10; j = j + 1) total = total + f(j);
  }
  return total / rounds;
}

console.log(run(400000));
