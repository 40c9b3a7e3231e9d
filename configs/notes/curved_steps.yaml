# A curved boundary, step by step, for the slider.
data: {source: exam_scores, standardize: true, degree: 2}
model: logistic
l2: 0.1
steps: 100
solvers:
  newton: {}
  gradient_ascent: {learning_rate: 5}
trace: {params: true}
