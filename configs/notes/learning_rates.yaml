# Gradient ascent over seven decades of learning rate, on raw and on standardised scores.
data: {source: exam_scores, standardize: [false, true]}
model: logistic
steps: 2000
solvers:
  gradient_ascent: {learning_rate: {log: [1e-5, 1e2, 64]}}
