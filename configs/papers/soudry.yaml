# Soudry et al. (2018): gradient ascent on separable rows. With so many columns, any labels
# are separable and every row is a support vector.
data: {source: gaussian_classes, rows: 6, features: 64}
fit_intercept: false
steps: 1000000
tol: 0
solvers:
  gradient_ascent: {learning_rate: 0.4}
seeds: {range: 16}
trace: {log: 25, params: true}
