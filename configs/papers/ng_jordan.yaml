# Ng and Jordan (2001): learning curves of naive Bayes and of logistic regression.
data:
  - {source: gaussian_classes, rows: 1500, features: 8, distance: 2, correlation: 0.9}
  - {source: breast_cancer, standardize: true}
model:
  - {name: gaussian_nb, shared_variance: true} # Linear, as logistic regression is.
  - logistic
l2: 0.01 # Few rows are separable, and would have no maximum without it.
holdout: 0.3
train_size: [12, 24, 48, 96, 192, 384]
seeds: {range: 100}
