# Softmax, which with two classes is logistic regression again, and the two squared errors.
data: exam_scores
model: [softmax, least_squares, sigmoid_squares]
