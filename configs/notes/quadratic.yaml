# Quadratic features separate the exam scores, so only a penalised fit has a maximum.
data: {source: exam_scores, standardize: true, degree: 2}
model: logistic
l2: [0, 0.1, 10]
