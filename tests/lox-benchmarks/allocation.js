// Allocation: builds and walks short-lived trees while a large one stays alive.

class Tree {
  constructor(left, right) { this.left = left; this.right = right; }
  size() {
    if (this.left === null) return 1;
    return 1 + this.left.size() + this.right.size();
  }
}

function grow(depth) {
  if (depth === 0) return new Tree(null, null);
  return new Tree(grow(depth - 1), grow(depth - 1));
}

function churn(rounds) {
  let kept = grow(16);
  let total = 0;
  for (let i = 0; i < rounds; i = i + 1) total = total + grow(12).size();
  return total / rounds + kept.size();
}

console.log(churn(600));
