# The perceptron algorithm: one row at a time, in the order given.
data: {source: exam_scores, standardize: true}
model: perceptron
steps: 20
solvers:
  stochastic_ascent: {learning_rate: 1, shuffle: false}
trace: {params: true}
