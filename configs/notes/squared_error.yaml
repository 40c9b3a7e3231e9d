# Cross-entropy and squared error through a sigmoid, from the same random starts.
data: {source: exam_scores, standardize: true}
model: [logistic, sigmoid_squares]
steps: 60
tol: 0
start: {normal: 10}
seeds: {range: 40}
solvers: bfgs
