# Ascent against Newton, BFGS and Adam, keeping the parameters of every step.
data: {source: exam_scores, standardize: [false, true]}
model: logistic
steps: 2000
solvers:
  gradient_ascent: {learning_rate: [1e-3, 0.01, 0.1, 1, 10]}
  stochastic_ascent: {learning_rate: [1, 0.1, 0.01, 1e-3, 1e-4], schedule: inverse_time, shuffle: false}
  adam: {learning_rate: [1, 0.1, 0.01, 1e-3]}
  bfgs: {}
  newton: {}
trace: {params: true}
