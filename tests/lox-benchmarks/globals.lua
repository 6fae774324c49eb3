-- A loop at the top level, over global variables: a series for pi.

terms = 20000000
sum = 0
sign = 1
k = 0
while k < terms do
  sum = sum + sign / (2 * k + 1)
  sign = -sign
  k = k + 1
end
print(4 * sum)
