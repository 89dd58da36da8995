"""Several features, polynomials and classes, against scikit-learn, SciPy and exact arithmetic."""

import os
from fractions import Fraction

import numpy as np
import pytest
from scipy.optimize import linprog
from sklearn.linear_model import ElasticNet, LassoLars, LogisticRegression
from sklearn.preprocessing import PolynomialFeatures

import gdviz
from gdviz.models.common.scaling import SCALES

RNG = np.random.RandomState(1)
X = RNG.normal(size=(80, 3)) * [1, 20, 0.5] + [2, 100, -1]
Y = X @ [1, 0.1, -3] + RNG.standard_t(3, 80)
THREE_CLASS_LABELS = np.digitize(Y + RNG.normal(size=80), np.quantile(Y, [0.3, 0.7]))
MODELS = {
    "ridge": (Y, {"l2": 0.3}),
    "huber": (Y, {"loss": "huber", "degree": 2, "l2": 0.01}),
    "origin": (Y, {"intercept": False, "loss": "sse"}),
    "logistic": (THREE_CLASS_LABELS > 0, {"model": "logistic", "l2": 0.05}),
    "softmax": (THREE_CLASS_LABELS, {"model": "logistic", "l2": 0.05}),
}


def fit_zero_epochs(x, y, **options):
    return gdviz.fit(x, y, lr=1, epochs=0, **options)


@pytest.mark.parametrize("scale", SCALES)
@pytest.mark.parametrize("model", MODELS)
def test_scaling_preserves_loss_and_minimum(model, scale):
    y, options = MODELS[model]
    unscaled_run, scaled_run = (
        fit_zero_epochs(X, y, start="random", scale=scale_name, **options) for scale_name in ("none", scale)
    )
    assert scaled_run.train_loss() == pytest.approx(unscaled_run.train_loss(), rel=1e-10)
    np.testing.assert_allclose(scaled_run.predict(X), unscaled_run.predict(X), rtol=1e-8, atol=1e-12)
    weights = slice(unscaled_run.objective.weight_count)
    np.testing.assert_allclose(scaled_run.optimum[weights], unscaled_run.optimum[weights], rtol=1e-6)


@pytest.mark.parametrize("scale", ["standard", "whiten"])
@pytest.mark.parametrize("model", MODELS)
def test_gradient_and_hessian_match_finite_differences(model, scale):
    y, options = MODELS[model]
    objective = fit_zero_epochs(X, y, scale=scale, **options).objective
    point = np.linspace(-0.3, 0.4, objective.parameter_count)
    perturbations = 1e-6 * np.eye(objective.parameter_count)
    loss_differences = (
        objective.compute_loss(point + perturbations) - objective.compute_loss(point - perturbations)
    ) / objective.loss_scale
    np.testing.assert_allclose(
        objective.compute_gradient(point), loss_differences / 2e-6, rtol=1e-5, atol=1e-7
    )
    gradient_differences = np.array(
        [
            objective.compute_gradient(point + step) - objective.compute_gradient(point - step)
            for step in perturbations
        ]
    )
    np.testing.assert_allclose(
        objective.compute_hessian(point), gradient_differences / 2e-6, rtol=1e-5, atol=1e-7
    )


def test_polynomial_term_order_matches_sklearn():
    terms = PolynomialFeatures(3, include_bias=False).fit(X[:, :2])
    run = fit_zero_epochs(X[:, :2], Y, degree=3, start="random")
    np.testing.assert_allclose(
        run.predict(X[:, :2]), terms.transform(X[:, :2]) @ run.params[:-1] + run.params[-1]
    )
    assert run.objective.parameter_names[:6] == ("x1", "x2", "x1²", "x1·x2", "x2²", "x1³")


def test_polynomial_in_years_converges_with_defaults():
    years = np.arange(1990, 2021)
    y = np.round(100 * np.sin(years / 4)).astype(int)
    # Solve the normal equations in exact rational arithmetic.
    rows = [
        [Fraction(int(year)) ** power for power in (1, 2, 3, 4, 5, 0)] + [int(v)]
        for year, v in zip(years, y, strict=True)
    ]
    system = np.array(rows, object)[:, :6].T @ np.array(rows, object)
    for i in range(6):
        system[i] /= system[i, i]
        system -= np.outer(system[:, i] * (np.arange(6) != i), system[i])
    run = gdviz.fit(years, y, degree=5)
    assert (run.objective.scale, run.status) == ("whiten", "converged")
    np.testing.assert_allclose(run.params, system[:, 6].astype(float), rtol=1e-6)


@pytest.mark.parametrize(("noise", "scale"), [(0.1, "standard"), (0.04, "whiten")])
def test_whitening_is_default_only_when_ill_conditioned(noise, scale):
    x, orthogonal_column = np.linalg.qr(X[:, :2] - X[:, :2].mean(axis=0))[0].T
    columns = np.column_stack([x, x + noise * orthogonal_column])  # condition number: 4 / noise²
    objective = fit_zero_epochs(columns, Y).objective
    assert objective.scale == scale


def test_whitening_with_penalty_gives_unit_condition_number():
    assert fit_zero_epochs(X, Y, degree=3, l2=0.5, scale="whiten").condition_number == pytest.approx(
        1, abs=1e-4
    )


@pytest.mark.parametrize("scale", ["none", "standard"])
@pytest.mark.parametrize(("l1", "l2"), [(0.9, 0), (2, 0.1), (500, 0)])
def test_lasso_has_exact_zeros(l1, l2, scale):
    elastic_net = ElasticNet(alpha=l1 / 2 + l2, l1_ratio=l1 / (l1 + 2 * l2), tol=1e-14, max_iter=10**5).fit(
        X, Y
    )
    np.testing.assert_allclose(
        fit_zero_epochs(X, Y, l1=l1, l2=l2, scale=scale).optimum,
        [*elastic_net.coef_, elastic_net.intercept_],
        1e-7,
    )


def test_mae_minimum_matches_linear_program():
    dual = linprog(-Y, A_eq=[*X.T, np.ones(80)], b_eq=np.zeros(4), bounds=(-1, 1))
    assert fit_zero_epochs(X, Y, loss="mae").objective.minima[0].loss == pytest.approx(-dual.fun / 80, 1e-9)


def test_softmax_matches_sklearn():
    reference_model = LogisticRegression(alpha=2 * 0.05 * 80, solver="newton-cholesky", tol=1e-13).fit(
        X, THREE_CLASS_LABELS
    )
    run = gdviz.fit(X, THREE_CLASS_LABELS, model="logistic", l2=0.05)
    np.testing.assert_allclose(run.params[:9], reference_model.coef_.ravel(), rtol=1e-5)
    np.testing.assert_allclose(run.predict(X), reference_model.predict_proba(X), atol=1e-6)
    assert (run.status, run.score(X, THREE_CLASS_LABELS)) == (
        "converged",
        reference_model.score(X, THREE_CLASS_LABELS),
    )


@pytest.mark.parametrize(
    ("x", "y", "is_separable"),
    [
        (X, X @ [1, 0.1, 0] > 12, True),
        ([1, 2, 3, 3, 4, 5], [0, 0, 0, 1, 1, 1], True),  # except for the rows on the threshold
        (X, np.where(X[:, 0] > 3, 2, THREE_CLASS_LABELS % 2), True),  # one class is separable from the others
        ([1, 2, 3, 4, 5, 99999], [0, 1, 0, 1, 1, 1], False),
        ([1, 2, 3, 3.001, 4, 5], [0, 0, 1, 0, 1, 1], False),
    ],
)
def test_separable_classes_have_no_minimum(x, y, is_separable):
    assert fit_zero_epochs(x, y, model="logistic").objective.is_separable == is_separable


@pytest.mark.parametrize("scale", [{}, {"scale": "standard"}])
def test_constant_and_collinear_columns_are_fitted_and_reported(scale):
    redundant_x = np.column_stack([X, np.full(80, 7.0), X[:, 0] * 1.8 + 32])
    run = gdviz.fit(redundant_x, Y, **scale)
    np.testing.assert_allclose(run.predict(redundant_x), gdviz.fit(X, Y).predict(X), rtol=1e-6)
    np.testing.assert_allclose(run.params, run.optimum, atol=1e-5)
    assert run.status == "converged"
    assert [note.split(",")[0] for note in run.objective.notes] == [
        "x4 is constant",
        "x1 and x5 are collinear",
    ]


def test_underdetermined_fit_interpolates_data():
    run = gdviz.fit(X[:6, 0], Y[:6], degree=8)
    np.testing.assert_allclose(run.predict(X[:6, 0]), Y[:6], rtol=1e-5)
    assert "only 6 rows make the fit underdetermined" in run.objective.notes[0]


def test_line_without_intercept_has_one_parameter():
    x = X[:, 0]
    run = gdviz.fit(x, Y, intercept=False, scale="none")
    assert run.params == pytest.approx((x @ Y / (x @ x),))
    assert run.lr_limit == pytest.approx(1 / np.mean(x * x))


@pytest.mark.parametrize(
    ("x", "options", "message"),
    [
        (np.ones((3, 50)), {"degree": 10}, "75,394,027,565 columns, and the limit is 2,000"),
        ([1e30, 2e30, 4e30], {"degree": 5}, "exceed 1e100"),
        (X[:3], {"model": "sine"}, "one x column"),
        (X[:3], {"start": (1, 2)}, "4 numbers"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_invalid_model_options_raise(x, options, message):
    with pytest.raises(gdviz.InputError, match=message):
        gdviz.fit(x, [1, 2, 4], **options)


@pytest.mark.parametrize(
    ("column_count", "options"), [(1, {"model": "network"}), (3, {"model": "logistic", "l2": 0.1})]
)
def test_path_is_independent_of_core_count(column_count, options, monkeypatch):
    rng = np.random.RandomState(2)
    x = rng.normal(size=(600_001, column_count))
    y = x[:, 0] + rng.logistic(size=len(x)) > 0
    paths = []
    for core_count in (1, 3):
        monkeypatch.setattr(os, "cpu_count", lambda core_count=core_count: core_count)
        paths.append(gdviz.fit(x, y, scale="none", start="random", lr=0.5, epochs=2, **options).path)
    assert np.array_equal(*paths)
    *weights, last_parameter = point_before = paths[0][0]
    if column_count == 1:
        hidden = np.tanh(last_parameter * x[:, 0])
        g = (
            2
            * (weights[0] * hidden - y)
            @ np.column_stack([hidden, weights[0] * x[:, 0] * (1 - hidden**2)])
            / len(x)
        )
    else:
        g = (
            (1 / (1 + np.exp(-x @ weights - last_parameter)) - y)
            @ np.column_stack([x, np.ones(len(x))])
            / len(x)
        )
        g[:-1] += 0.2 * point_before[:-1]
    np.testing.assert_allclose(paths[0][1], point_before - 0.5 * g, rtol=1e-11)


def test_fixed_size_kernel_gives_same_path():
    short_run, long_run = (gdviz.fit(X, Y, method="sgd", lr=0.01, epochs=epochs) for epochs in (10, 2500))
    assert long_run.config.get_static_size(4) > short_run.config.get_static_size(4)
    assert np.array_equal(short_run.path, long_run.path[:801])


SINE_INPUTS = np.linspace(0, 10, 40)[:, None]
LASSO_CASES = {
    "a column of tiny numbers": (X * [1e-9, 1, 1], Y, 1, 0.1),
    "a constant and a repeated column": (np.c_[X, np.full(80, 0.1), 3 * X[:, 0] + 7], Y, 1, 0.1),
    "high powers": (SINE_INPUTS, np.sin(SINE_INPUTS[:, 0]), 9, 0.01),
}


@pytest.mark.parametrize("case", LASSO_CASES)
def test_lasso_converges_with_defaults(case):
    x, y, degree, l1 = LASSO_CASES[case]
    design_matrix = PolynomialFeatures(degree, include_bias=False).fit_transform(x)
    lasso = LassoLars(l1 / 2, eps=1e-300).fit(design_matrix, y)
    reference_loss = np.mean((lasso.predict(design_matrix) - y) ** 2) + l1 * np.abs(lasso.coef_).sum()
    run = gdviz.fit(x, y, degree=degree, l1=l1)
    assert run.train_loss() == pytest.approx(reference_loss, abs=1e-3 * y.var())
    *weights, bias = run.optimum
    actual_loss = np.mean((design_matrix @ weights + bias - y) ** 2) + l1 * np.abs(weights).sum()
    assert run.objective.minima[0].loss == pytest.approx(actual_loss, rel=1e-8)
    # With high powers, LARS itself can have a relative error of 1e-6.
    assert actual_loss <= reference_loss * (1 + 1e-9)
    assert (np.array(run.optimum[:-1]) == 0).tolist() == (lasso.coef_ == 0).tolist()


def test_whitening_bounds_l1_gradient_norm():
    penalty_weights, transform_matrix = fit_zero_epochs(X * [1e-9, 1, 1], Y, l1=0.1).objective.penalties
    assert np.linalg.norm(penalty_weights[0, 0] * transform_matrix[0]) == pytest.approx(30**-0.5)


@pytest.mark.parametrize(("column_count", "scale"), [(200, "whiten"), (201, "standard")])
def test_wide_lasso_is_not_whitened(column_count, scale):
    x = np.random.default_rng(0).normal(size=(20, column_count))
    assert fit_zero_epochs(x, x[:, 0], l1=0.001).objective.scale == scale


@pytest.mark.parametrize("degree", [2, 12, 20])
def test_whitened_curvature_has_no_rounding_error(degree):
    run = fit_zero_epochs(1950 + 7 * SINE_INPUTS, np.sin(SINE_INPUTS[:, 0]), degree=degree)
    assert (run.lr_limit, run.condition_number) == (1, 1)


def make_classification(row_count, column_count, class_count):
    rng = np.random.default_rng(4)
    x = rng.normal(size=(row_count, column_count))
    return x, (
        x @ rng.normal(size=(column_count, class_count)) / 4 + rng.gumbel(size=(row_count, class_count))
    ).argmax(1)


@pytest.mark.parametrize(
    ("row_count", "column_count", "class_count", "intercept"),
    [(300, 16, 3, True), (129, 35, 18, True), (700, 15, 5, False), (12_000, 33, 2, True)],
)
def test_blocked_gradient_and_hessian_match_numpy(row_count, column_count, class_count, intercept):
    x, y = make_classification(row_count, column_count, class_count)
    objective = fit_zero_epochs(x, y, model="logistic", scale="none", intercept=intercept).objective
    point, output_count = np.sin(np.arange(objective.parameter_count)) / 5, objective.output_count
    jacobians = np.array(
        [np.r_[np.kron(np.eye(output_count), row[:, None]), np.eye(output_count)][: len(point)] for row in x]
    )
    odds = np.exp(point @ jacobians)
    p = odds / (odds.sum(axis=1, keepdims=True) + (class_count == 2))
    one_hot_targets = np.eye(class_count)[y][:, -output_count:]
    softmax_hessians = p[:, :, None] * (np.eye(output_count) - p[:, None])
    hessian = np.tensordot(jacobians @ softmax_hessians, jacobians, ([0, 2], [0, 2])) / row_count
    np.testing.assert_allclose(
        objective.compute_gradient(point),
        np.einsum("ijc,ic->j", jacobians, p - one_hot_targets) / row_count,
        atol=1e-14,
    )
    np.testing.assert_allclose(objective.compute_hessian(point), hessian, atol=1e-14)


def test_high_dimensional_minimum_matches_sklearn():
    x, y = make_classification(3000, 30, 4)
    reference_model = LogisticRegression(alpha=2 * 0.01 * 3000, solver="newton-cholesky", tol=1e-13).fit(x, y)
    np.testing.assert_allclose(
        fit_zero_epochs(x, y, model="logistic", l2=0.01).optimum[:120],
        reference_model.coef_.ravel(),
        atol=1e-9,
    )


@pytest.mark.parametrize("optimizer", ["line-search", "conjugate-gradient", "lbfgs"])
def test_parallel_line_search_matches_serial(optimizer):
    options = {"model": "logistic", "optimizer": optimizer, "epochs": 4}
    small_run, large_run = (
        gdviz.fit(np.tile(X, (repeat_count, 1)), np.tile(THREE_CLASS_LABELS > 0, repeat_count), **options)
        for repeat_count in (1, 500)
    )
    assert large_run.objective.is_parallelized(large_run.objective.rows)
    np.testing.assert_allclose(large_run.path, small_run.path, rtol=1e-6)
    assert large_run.explain(1).lr == pytest.approx(small_run.explain(1).lr, rel=1e-5)


def test_whitened_penalty_is_added_once_across_threads():
    options = {"model": "logistic", "scale": "whiten", "l1": 0.01, "l2": 0.05}
    small_objective, large_objective = (
        fit_zero_epochs(
            np.tile(X, (repeat_count, 1)), np.tile(THREE_CLASS_LABELS, repeat_count), **options
        ).objective
        for repeat_count in (1, 2000)
    )
    point = np.linspace(-0.3, 0.4, small_objective.parameter_count)
    for method_name in ("compute_loss", "compute_gradient", "compute_hessian"):
        np.testing.assert_allclose(
            getattr(large_objective, method_name)(point),
            getattr(small_objective, method_name)(point),
            atol=1e-11,
        )


def test_newton_step_includes_whitened_penalty_hessian():
    run = gdviz.fit(
        X, THREE_CLASS_LABELS, model="logistic", scale="whiten", l2=0.05, optimizer="newton", epochs=2
    )
    objective, (point_before, point_after) = run.objective, run.get_points([1, 2])
    np.testing.assert_allclose(
        objective.compute_hessian(point_before) @ (point_before - point_after),
        objective.compute_gradient(point_before),
        atol=1e-12,
    )


@pytest.mark.parametrize("case", ["overlapping", "one separable class", "separating column", "all separable"])
def test_high_dimensional_separability_and_minimum(case):
    x, y = make_classification(100 if case == "all separable" else 4000, 60, 8)
    y = np.where(x[:, 0] > 1, 0, np.maximum(y, 1)) if case == "one separable class" else y
    x[:, 1] = (y == 3) & (x[:, 2] > 1.5) if case == "separating column" else x[:, 1]
    objective = fit_zero_epochs(x, y, model="logistic").objective
    assert objective.is_separable == (case != "overlapping")
    for minimum in objective.minima:
        probabilities = objective.predict_values(minimum.point, x)
        np.testing.assert_allclose(x.T @ (probabilities - np.eye(8)[y]) / len(x), 0, atol=1e-13)


def test_constant_target_with_underflowing_square_is_fitted():
    assert gdviz.fit([1, 2, 3], [1e-300] * 3).train_loss() == 0


def test_external_path_requires_finite_initial_loss():
    with pytest.raises(gdviz.InputError, match="start"):
        gdviz.fit(X[:, 1], Y, path=[(0, 1e308, 0), (4, 1, 2)])
    assert gdviz.fit(X[:, 1], Y, path=[(0, 1, 2), (1, 1, 3), (2, 1e308, 0)]).status == "diverged"
