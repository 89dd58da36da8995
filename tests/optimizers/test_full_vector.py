"""Newton's method, the line searches and gradient clipping, against textbook results and NumPy."""

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression

import gdviz
from gdviz.jit.vectors import solve_in_place

RNG = np.random.RandomState(0)
X = RNG.normal(size=(60, 4)) * [1, 30, 0.1, 3] + [0, 500, 0, -2]
Y = X @ [1, 0.1, 5, -1] + RNG.normal(size=60)
DESIGN_MATRIX = np.column_stack([X, np.ones(60)])
LEAST_SQUARES = np.linalg.lstsq(DESIGN_MATRIX, Y)[0]


@pytest.mark.parametrize(("lr_options", "expected_x"), [({}, 26.8341), ({"lr": 0.5}, 7.26986)])
def test_newton_has_no_safeguard(lr_options, expected_x):
    run = gdviz.fit(formula="x*cos(0.15*pi*x)", start=10, optimizer="newton", epochs=10, **lr_options)
    assert run.params[0] == pytest.approx(expected_x, rel=2e-6)


@pytest.mark.parametrize(("optimizer", "steps"), [("newton", 1), ("conjugate-gradient", 2)])
def test_quadratic_is_minimized_in_exact_step_count(optimizer, steps):
    path = gdviz.fit(landscape="bowl", optimizer=optimizer, epochs=steps).path
    assert np.abs(path[-1]).max() < 1e-8 < 0.1 < np.abs(path[-2]).max()


def test_lbfgs_solves_rosenbrock():
    run = gdviz.fit(landscape="rosenbrock", start=(-1.2, 1), optimizer="lbfgs", epochs=50)
    np.testing.assert_allclose(run.params, 1, atol=1e-8)
    assert np.all(np.diff(run.train_loss(range(51))) <= 0)


@pytest.mark.parametrize("landscape", ["bowl", "rosenbrock", "himmelblau"])
def test_exact_line_search_gives_orthogonal_steps(landscape):
    updates = np.diff(gdviz.fit(landscape=landscape, optimizer="line-search", epochs=5).path, axis=0)
    updates /= np.linalg.norm(updates, axis=1, keepdims=True)
    np.testing.assert_allclose(np.sum(updates[1:] * updates[:-1], axis=1), 0, atol=1e-6)


def test_exact_line_search_reports_step_size():
    run = gdviz.fit(X, Y, scale="none", optimizer="line-search", epochs=1)
    g, hessian = -2 * Y @ DESIGN_MATRIX / 60, 2 * DESIGN_MATRIX.T @ DESIGN_MATRIX / 60
    assert next(run.replay_steps(0, 1)).lrs[0] == pytest.approx(g @ g / (g @ hessian @ g), rel=1e-9)


def test_line_search_stops_at_first_local_minimum_in_domain():
    options = {"optimizer": "line-search", "epochs": 1}
    assert gdviz.fit(formula="cos(x) - x/10", start=1, **options).params[0] == pytest.approx(
        np.pi + np.arcsin(0.1)
    )
    assert gdviz.fit(formula="x - log(x)", start=90, **options).params[0] == pytest.approx(1)


@pytest.mark.parametrize("scale", ["none", "standard"])
def test_newton_finds_least_squares_in_one_step_in_any_units(scale):
    run = gdviz.fit(X, Y, scale=scale, optimizer="newton", epochs=1)
    np.testing.assert_allclose(run.params, LEAST_SQUARES, rtol=1e-8)


@pytest.mark.parametrize("optimizer", ["conjugate-gradient", "lbfgs", "line-search"])
def test_line_search_optimizers_converge_to_least_squares(optimizer):
    np.testing.assert_allclose(gdviz.fit(X, Y, optimizer=optimizer).params, LEAST_SQUARES, rtol=1e-6)


def test_newton_handles_singular_hessian():
    collinear_x = np.column_stack([X, X[:, 0] * 1.8 + 32])
    run = gdviz.fit(collinear_x, Y, optimizer="newton")
    np.testing.assert_allclose(run.predict(collinear_x), DESIGN_MATRIX @ LEAST_SQUARES, rtol=1e-9)
    assert run.steps < 10


def test_newton_fits_softmax_in_few_steps():
    classes = np.digitize(Y + 3 * RNG.normal(size=60), np.quantile(Y, [0.3, 0.7]))
    run = gdviz.fit(X, classes, model="logistic", optimizer="newton")
    reference_model = LogisticRegression(alpha=0, solver="newton-cholesky", tol=1e-12).fit(X, classes)
    np.testing.assert_allclose(run.predict(X), reference_model.predict_proba(X), atol=1e-8)
    assert run.steps < 20


@pytest.mark.parametrize("matrix", [[[0, 1], [1, 0]], [[-2, 1], [1, 3]], [[1e20, 1], [1, 4e-20]]])
def test_solver_handles_indefinite_and_badly_scaled_matrices(matrix):
    matrix, vector = np.array(matrix, float), np.array([1.0, 2.0])
    expected = np.linalg.solve(matrix, vector)
    solve_in_place(matrix, vector, np.empty(2), np.empty(2))
    np.testing.assert_allclose(vector, expected, rtol=1e-12)


def test_clipping_affects_only_large_gradients():
    run = gdviz.fit(formula="x^2 + y^2", start=(3, 4), clip=2, lr=0.25, epochs=10)
    norms = np.linalg.norm(run.path, axis=1)
    np.testing.assert_allclose(norms, [5, 4.5, 4, 3.5, 3, 2.5, 2, 1.5, 1, 0.5, 0.25])


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ({"optimizer": "lbfgs", "method": "sgd"}, "full batch"),
        ({"optimizer": "line-search", "landscape": "bowl", "noise": 1}, "without noise"),
        ({"optimizer": "conjugate-gradient", "schedule": "cosine"}, "schedule must be constant"),
        ({"optimizer": "newton", "method": "sgd"}, "more than one row"),
        ({"optimizer": "newton", "loss": "mae"}, "curvature"),
        ({"optimizer": "newton", "sample": "spirals", "layers": [40, 40]}, "at most 1,000"),
    ],
    ids=str,
)
def test_incompatible_options_raise(options, reason):
    with pytest.raises(gdviz.InputError, match=reason):
        gdviz.fit(**options)
