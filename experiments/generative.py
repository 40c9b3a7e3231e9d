"""The boundaries of generative models against that of logistic regression."""

import study

import lincls_jax as lc

result = study.sweep("generative")
print(result.runs[["model", "error"]])

data = result.sample(0).train
rules = {
    name: lc.LikelihoodClassifier(name).fit(data.X, data.y).decision_function
    for name in result.runs.model
}
study.save(lc.plots.boundaries(data, rules), "generative")
