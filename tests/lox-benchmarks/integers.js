// Integer loops: Pythagorean triples by search, and greatest common divisors by subtraction.

function triples(limit) {
  let count = 0;
  for (let a = 1; a < limit; a = a + 1) {
    for (let b = a; b < limit; b = b + 1) {
      for (let c = b; c < limit; c = c + 1) {
        if (a * a + b * b === c * c) count = count + 1;
      }
    }
  }
  return count;
}

function coprimes(limit) {
  let count = 0;
  for (let i = 1; i < limit; i = i + 1) {
    for (let j = 1; j < limit; j = j + 1) {
      let a = i;
      let b = j;
      while (a !== b) {
        if (a > b) a = a - b; else b = b - a;
      }
      if (a === 1) count = count + 1;
    }
  }
  return count;
}

console.log(triples(500));
console.log(coprimes(600));
