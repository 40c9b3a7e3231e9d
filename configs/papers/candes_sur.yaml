# Candès and Sur (2020): how often the rows are separable, as p/n goes from 0.1 to 0.66.
data:
  source: logistic_truth
  features: 50
  rows: [500, 357, 278, 227, 192, 167, 147, 132, 119, 109, 100, 93, 86, 81, 76]
  signal: [0, 1, 2.236068, 5]
fit_intercept: false
# Whatever the solver reaches, a run's status says whether its rows are separated. So one cheap
# step will do, where auto would go on to choose a penalty for every separated draw.
solvers: gradient_ascent
steps: 1
tol: 0
seeds: {range: 48}
