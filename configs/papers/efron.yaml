# Efron (1975): GDA against logistic regression when the classes really are Gaussian.
data:
  source: gaussian_classes
  rows: 2000
  features: 5
  distance: [1, 2, 3, 3.5]
  test_rows: 4000
model: [gda, logistic]
seeds: {range: 500}
