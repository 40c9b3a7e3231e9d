# One run of gradient ascent, along which hand gradients are compared with autodiff.
data: {source: exam_scores, standardize: true}
model: logistic
steps: 500
tol: 0
solvers:
  gradient_ascent: {learning_rate: 7}
trace: {params: true}
