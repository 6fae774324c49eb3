// A loop at the top level, over global variables: a series for pi.

var terms = 20000000;
var sum = 0;
var sign = 1;
var k = 0;
while (k < terms) {
  sum = sum + sign / (2 * k + 1);
  sign = -sign;
  k = k + 1;
}
console.log(4 * sum);
