"""Gradients against finite differences, and minima against third-party solvers."""

import numpy as np
import pytest
from scipy.optimize import linprog, minimize
from sklearn.linear_model import ElasticNet, LogisticRegression

import gdviz
from gdviz.models.common.losses import LOSSES
from gdviz.objectives.formula.objective import LANDSCAPES
from gdviz.utils.progress import report_progress_to

OBJECTIVE_OPTIONS = [
    *({"loss": loss, "l1": 0.3, "l2": 0.2} for loss in LOSSES if loss != "log"),
    {"model": "logistic", "l2": 0.1},
    {"model": "sine"},
    {"model": "network"},
]


def make_regression(seed, row_count=40):
    rng = np.random.RandomState(seed)
    x = rng.normal(2, 1.5, row_count)
    return x, 1 - 2 * x + rng.standard_t(2, row_count)


def make_objective(*data, **options):
    return gdviz.fit(*data, lr=1, epochs=0, **options).objective


def assert_exact_gradient(objective):
    for point in np.random.RandomState(0).normal(size=(5, 2)):
        loss_differences = objective.compute_loss(point + 1e-6 * np.eye(2)) - objective.compute_loss(
            point - 1e-6 * np.eye(2)
        )
        np.testing.assert_allclose(
            objective.compute_gradient(point) * objective.loss_scale, loss_differences / 2e-6, 1e-5, 1e-6
        )


@pytest.mark.parametrize("scale", ["none", "center", "standard"])
@pytest.mark.parametrize("options", OBJECTIVE_OPTIONS, ids=str)
def test_model_gradients_match_finite_differences(options, scale):
    assert_exact_gradient(make_objective(scale=scale, **options))


@pytest.mark.parametrize("name", LANDSCAPES)
def test_landscape_gradients_match_finite_differences(name):
    assert_exact_gradient(make_objective(landscape=name))


@pytest.mark.parametrize("options", OBJECTIVE_OPTIONS, ids=str)
def test_scaling_preserves_minimum_and_loss(options):
    unscaled_run, standardized_run = (
        gdviz.fit(scale=scale, lr=1, epochs=0, **options) for scale in ("none", "standard")
    )
    assert unscaled_run.train_loss() == pytest.approx(standardized_run.train_loss(), 1e-12)
    np.testing.assert_allclose(np.abs(unscaled_run.optimum), np.abs(standardized_run.optimum), 1e-6)


@pytest.mark.parametrize("row_count", [3, 4, 40, 1500])
@pytest.mark.parametrize("seed", range(3))
def test_mae_minimum_matches_linear_program(seed, row_count):
    x, y = make_regression(seed, row_count)
    dual = linprog(-y, A_eq=[x, np.ones(row_count)], b_eq=[0, 0], bounds=(-1, 1))
    assert make_objective(x, y, loss="mae").minima[0].loss == pytest.approx(-dual.fun / row_count, 1e-9)


@pytest.mark.parametrize("delta", [0.01, 1, 100])
def test_huber_minimum_matches_scipy(delta):
    x, y = make_regression(1)

    def compute_loss(params):
        errors = np.abs(params[0] * x + params[1] - y)
        return np.mean(np.where(errors < delta, errors**2 / 2, delta * (errors - delta / 2)))

    expected_point = minimize(compute_loss, [-2, 1], method="Nelder-Mead", tol=1e-12).x
    np.testing.assert_allclose(gdviz.fit(x, y, loss="huber", delta=delta).optimum, expected_point, 1e-5)


@pytest.mark.parametrize(("l1", "l2"), [(0.5, 0.3), (2, 0), (50, 0)])
def test_penalized_regression_matches_elastic_net(l1, l2):
    x, y = make_regression(2)
    elastic_net = ElasticNet(alpha=l1 / 2 + l2, l1_ratio=l1 / (l1 + 2 * l2), tol=1e-12).fit(x[:, None], y)
    run = gdviz.fit(x, y, l1=l1, l2=l2)
    np.testing.assert_allclose(run.optimum, [elastic_net.coef_[0], elastic_net.intercept_], 1e-9)
    assert run.status == "converged"


@pytest.mark.parametrize("row_count", [40, 3000])
def test_logistic_minimum_matches_sklearn(row_count):
    x, y = make_regression(3, row_count)
    reference_model = LogisticRegression(alpha=0, solver="newton-cholesky", tol=1e-13).fit(x[:, None], y > -3)
    run = gdviz.fit(x, y > -3, model="logistic")
    np.testing.assert_allclose(
        [run.optimum, run.params], [[reference_model.coef_[0, 0], reference_model.intercept_[0]]] * 2, 1e-6
    )


def test_hours_pass_dataset_matches_published_fit(find_public_file):
    x, y = np.loadtxt(find_public_file("hours_pass.csv"), delimiter=",", skiprows=1).T
    assert gdviz.fit(x, y, model="logistic").params == pytest.approx((1.50465, -4.07771), abs=5e-6)


def test_single_overlapping_row_gives_finite_minimum():
    x = np.linspace(-1, 1, 5000)
    y = x > 0
    y[1000] = True
    objective = make_objective(x, y, model="logistic")
    assert len(objective.minima) == len(objective.subsampled.minima) == 1


def test_huge_logits_are_stable():
    run = gdviz.fit([-1, 1, 2], [1, 0, 1], model="logistic", start=(1e6, 0), lr=1, epochs=1)
    assert run.train_loss(0) == pytest.approx(2e6 / 3)
    assert run.predict([-1, 1]).tolist() == [0, 1]


def test_tiny_loss_is_accurate():
    x = np.arange(100.0)
    run = gdviz.fit(x, 3 * x + 1, scale="none", start=(3, 1 + 2.0**-30), lr=1, epochs=0)
    assert run.train_loss() == pytest.approx(2.0**-60, rel=1e-3, abs=0)


@pytest.mark.parametrize(
    ("source", "expected_point", "minimum_count"),
    [
        ({"landscape": "bowl"}, (0, 0), 1),
        ({"landscape": "rosenbrock"}, (1, 1), 1),
        ({"landscape": "himmelblau"}, (3, 2), 4),
        ({"landscape": "beale"}, (3, 0.5), 1),
        ({"landscape": "rastrigin"}, (0, 0), 25),
        ({"landscape": "saddle"}, (0, 2), 2),
        ({"landscape": "plateau"}, (0, 0), 1),
        ({"landscape": "two-wells"}, (np.roots([4, 0, -4, 0.3]).min(), 0), 2),
        ({"formula": "(x - 1e4)^2 + cosh(y)"}, (1e4, 0), 1),
        ({"formula": "abs(x - 1) + abs(y + x)"}, (1, -1), 1),
        ({"formula": "min(1, x^2 + y^2)"}, (0, 0), 1),
        ({"formula": "1 - exp(-x^2 - y^2)"}, (0, 0), 1),
    ],
    ids=str,
)
def test_known_minima_are_found(source, expected_point, minimum_count):
    objective = make_objective(**source)
    assert len(objective.minima) == minimum_count
    assert min(np.hypot(*(minimum.point - expected_point)) for minimum in objective.best_minima) < 1e-6


@pytest.mark.parametrize(
    "formula",
    ["x", "x y", "x^3 + y^2", "tanh(x) + y^2", "-1/(x^2 + y^2)", "tan(x) + y^2", "sqrt(x + 4) + y^2"],
)
def test_monotonic_regions_poles_and_boundaries_are_not_minima(formula):
    assert make_objective(formula=formula).minima == ()


def test_only_quadratic_has_constant_curvatures():
    assert make_objective(formula="(x + y)^2 / 2 + x x + y^2").curvature_range == pytest.approx((2, 4))
    assert make_objective(formula="x^2 + y^2 - 30exp(-10((x-2)^2 + (y-2)^2))").curvature_range is None


def test_landscape_minima_are_cached():
    assert make_objective(landscape="beale").minima is make_objective(landscape="beale", start=(1, 1)).minima


def test_minimum_search_resumes_after_cancellation():
    def raise_interrupt(fraction):
        raise KeyboardInterrupt

    objective = gdviz.fit(loss="huber", lr=0.1, epochs=1).objective
    with pytest.raises(KeyboardInterrupt), report_progress_to(raise_interrupt):
        _ = objective.minima
    assert objective.compute_gradient(objective.minima[0].point) == pytest.approx([0, 0], abs=1e-9)
