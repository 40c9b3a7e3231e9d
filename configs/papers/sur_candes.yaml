# Sur and Candès (2019): the maximum-likelihood coefficients, as p/n goes from 0.05 to 0.2.
data:
  source: logistic_truth
  features: 200
  rows: [4000, 2000, 1333, 1000]
  signal: 2.236068 # √5
fit_intercept: false
seeds: {range: 60}
