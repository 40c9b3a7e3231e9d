"""The notes' data, against values computed without JAX."""

import hashlib
from importlib.resources import files

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose

import lincls_jax as lc
from lincls_jax import models
from lincls_jax.backend.arrays import flat

pytestmark = pytest.mark.usefixtures("x64")
exam = lc.data.exam_scores()
X, y = exam.X, exam.y
scaling = lc.data.FeatureMap.fit(X, standardize=True)
logistic = models.logistic.model
zero = logistic.init(2, 2)


def close(found, expected):
    assert_allclose(found, expected, rtol=1e-9, atol=1e-14)


def linear(theta):
    return lc.Linear(np.float64(theta[0]), np.array(theta[1:], float))


def accuracy(model, params, X=X):
    return np.mean(np.array(model.class_scores(params, X, 2)).argmax(1) == y)


def check_predictions(model, params, expected):
    log_proba = np.array(model.log_proba(params, np.r_[X, [[45, 85]]], 2))
    close(accuracy(model, params), expected["training_accuracy"])
    close(-log_proba[np.arange(100), y].mean(), expected["mean_cross_entropy"])
    close(np.exp(log_proba[100, 1]), expected["p_y1_at_45_85"])


def test_the_embedded_rows_are_the_reference_rows(reference):
    meta, csv = reference["meta"], files("lincls_jax.data") / "exam_scores.csv"
    assert hashlib.sha256(csv.read_text().encode()).hexdigest() == meta["csv_sha256"]
    assert np.bincount(y).tolist() == [meta["n_y0"], meta["n_y1"]]
    close([scaling.center, scaling.scale], [meta["feature_mean"], meta["feature_std"]])


def test_cost_and_derivatives_at_fixed_points(reference):
    objective = lc.objective(logistic, X, y)
    for expected in reference["at_zero"], reference["at_test_point"]:
        here = jax.jit(objective.at)(linear(expected.get("theta", [0.0, 0, 0])))
        close(-here.value, expected["cost"])
        close(-flat(here.gradient), expected["gradient_of_cost"])
    close(-jax.jit(objective.hessian)(zero), reference["at_zero"]["hessian_of_cost"])


def test_the_logistic_optimum(reference):
    expected, objective = reference["logistic_mle"], lc.objective(logistic, X, y)
    found = lc.solve(objective, zero, "newton")
    theta = flat(found.params)
    assert_allclose(theta, [-25.161334, 0.206232, 0.201472], atol=5e-7, rtol=0)
    assert_allclose(-found.value, 0.2034977, atol=5e-8, rtol=0)
    close(theta, expected["theta"])
    close(100 * found.value, expected["log_likelihood"])
    close(np.linalg.inv(-100 * objective.hessian(found.params)), expected["covariance"])
    close(-theta[:2] / theta[2], [expected["boundary_intercept"], expected["boundary_slope"]])
    check_predictions(logistic, found.params, expected)
    assert found.steps == reference["newton_from_zero"]["steps_to_theta_error"]["1e-10"]


@pytest.mark.parametrize(("features", "suffix"), [("raw", ""), ("standardized", "_standardized")])
def test_curvature_and_standard_errors(reference, features, suffix):
    objective = lc.objective(logistic, scaling(X) if suffix else X, y)
    best = lc.solve(objective, zero, "newton").params
    close(flat(best), reference["logistic_mle"]["theta" + suffix])
    for where, params in [("global_bound", zero), ("at_optimum", best)]:
        expected, information = (
            reference["curvature"][features][where],
            -100 * objective.hessian(params),
        )
        eigenvalues = np.linalg.eigvalsh(information)
        close(eigenvalues, expected["eigenvalues"])
        close(200 / eigenvalues[-1], expected["max_step_mean"])
    errors = np.sqrt(np.diag(np.linalg.inv(information)))
    close(errors, reference["logistic_mle"]["standard_errors" + suffix])


def test_newtons_iterates(reference):
    expected, objective = reference["newton_from_zero"], lc.objective(logistic, X, y)
    found = lc.solve(objective, zero, "newton", steps=11, tol=0, keep_path=True)
    close(np.c_[found.path[:2]], expected["iterates"])
    close(-found.trace, expected["cost"])


def test_bfgs_takes_about_as_many_steps_as_scipys(reference):
    expected = reference["scipy_bfgs"]["stable_cost_raw"]
    found = lc.solve(lc.objective(logistic, X, y), zero, "bfgs")
    close(-found.value, expected["cost"])
    assert found.steps <= 1.5 * expected["iterations"]


def test_gda(reference):
    expected, rows = reference["gda"], lc.Rows.of(X, y)
    params = models.gda.model.fit(rows, 2)
    close(params.priors[1], expected["phi"])
    close(params.means, [expected["mu_2"], expected["mu_1"]])
    close(params.cholesky @ params.cholesky.T, expected["sigma_pooled_mle"])
    each = models.qda.model.fit(rows, 2).cholesky
    close(each @ each.mT, [expected["S_2"], expected["S_1"]])
    scores = models.gda.posterior(params, np.zeros(2))
    close(np.diff(np.vstack(scores[:2]))[:, 0], expected["implied_theta"])
    joint = jax.vmap(models.gda.log_likelihood, (None, 0, 0))(params, X, y)
    close(joint.sum(), expected["joint_log_likelihood"])
    check_predictions(models.gda.model, params, expected)


def test_gaussian_naive_bayes(reference):
    expected, model = reference["gaussian_nb"], models.gaussian_nb.model
    params = model.fit(lc.Rows.of(X, y), 2)
    for name, value in params._asdict().items():
        close(value, expected[name])
    joint = jax.vmap(model.log_likelihood, (None, 0, 0))(params, X, y)
    close(joint.sum(), expected["joint_log_likelihood"])
    close(-np.diff(0.5 / params.variances, axis=0)[0], expected["log_odds_quadratic_coefficients"])
    check_predictions(model, params, expected)


def test_fisher(reference):
    expected = reference["fisher"]
    params = models.fisher.model.fit(lc.Rows.of(X, y), 2)
    direction = np.array(params.scalings[:, 0]) / np.linalg.norm(params.scalings)
    close(direction, expected["unit_direction"])
    close(params.ratios[0] / params.priors.prod(), expected["criterion_with_pooled_covariance"])
    midpoint = np.array(params.means).mean(0) @ direction
    close(midpoint, expected["midpoint_threshold"])
    close(np.mean((X @ direction >= midpoint) == y), expected["midpoint_accuracy"])
    coef = reference["logistic_mle"]["theta"][1:]
    angle = np.degrees(np.arccos(direction @ coef / np.linalg.norm(coef)))
    close(angle, expected["degrees_from_logistic"])


def test_least_squares(reference):
    expected, model = reference["least_squares"], models.least_squares.model
    params = lc.solve(lc.objective(model, X, y), zero, "newton").params
    close(flat(params), expected["theta"])
    close(accuracy(model, params), expected["training_accuracy"])
    assert (
        np.sum(abs(X @ params.coef + params.intercept - 0.5) > 0.5)
        == expected["fitted_outside_0_1"]
    )


def test_squared_error_at_the_best_line(reference):
    expected, model = reference["best_linear_rule"], models.sigmoid_squares.model
    params = linear(50 * np.array(expected["theta_standardized"]))
    close(accuracy(logistic, params, scaling(X)), expected["accuracy"])
    close(
        -lc.objective(model, scaling(X), y).value(params), expected["sigmoid_mse_when_scaled_by_50"]
    )


@pytest.mark.parametrize(
    ("name", "columns"),
    [
        ("linear", [0, 1]),
        ("full_quadratic", [0, 1, 2, 3, 4]),
        ("with_x1x2_only", [0, 1, 3]),
        ("with_squares_only", [0, 1, 2, 4]),
    ],
)
def test_which_features_separate_the_rows(reference, name, columns):
    features = lc.data.FeatureMap.fit(X, degree=2)(X)[:, columns]
    found = lc.solve(lc.objective(logistic, features, y), logistic.init(len(columns), 2), "newton")
    separable = reference["separable_by_linear_program"][name]
    assert found.status == (lc.Status.SEPARATED if separable else lc.Status.CONVERGED)
