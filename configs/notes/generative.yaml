# Logistic regression beside the closed forms. The default solver, auto, finds each optimum.
data: exam_scores
model: [logistic, gda, gaussian_nb, qda, fisher]
