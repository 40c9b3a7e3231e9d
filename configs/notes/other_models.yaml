# Softmax, which with two classes is logistic regression again, probit, and the two squared errors.
data: exam_scores
model: [softmax, probit, least_squares, sigmoid_squares]
