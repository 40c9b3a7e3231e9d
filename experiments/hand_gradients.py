"""Gradient ascent with a gradient derived by hand, against the same run by autodiff."""

import numpy as np
import study
from matplotlib.figure import Figure

result = study.sweep("hand_gradients")
data, path = result.sample(0).train, result.paths[0]
X = np.c_[np.ones(len(data.X)), data.X]

thetas = [np.zeros(X.shape[1])]
for _ in result.steps[1:]:
    h = 1 / (1 + np.exp(-X @ thetas[-1]))
    thetas.append(thetas[-1] + result.runs.learning_rate[0] * X.T @ (data.y - h) / len(X))

gap = np.linalg.norm(thetas - np.c_[path["intercept"], path["coef"]], axis=1)
print(f"Over {len(gap) - 1} steps, the two trajectories differ by at most {gap.max():.1e}.")
ax = Figure(layout="constrained").add_subplot(xlabel="step", ylabel="‖θ by hand − θ by autodiff‖")
ax.plot(result.steps, gap, linewidth=1)
study.save(ax, "hand_gradients")
