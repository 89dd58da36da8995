import json

import numpy as np
import pytest
from scipy.optimize import lsq_linear
from sklearn.linear_model import ElasticNet, LassoLars, LogisticRegression
from sklearn.preprocessing import PolynomialFeatures

import gdviz
from gdviz.analysis.inspection.step import explain_step
from gdviz.analysis.tuning.sweep import Sweep, SweepStatus
from gdviz.experiment.documents.document import Document
from gdviz.experiment.documents.file_format import load_document, save_document
from gdviz.experiment.experiment import create_experiment
from gdviz.experiment.setup import Setup
from gdviz.models.common.scaling import SCALES
from gdviz.optimizers.proximal import WORKSPACE_VECTORS, threshold_whitened_block


def make_regression(kind="independent", row_count=60):
    """Return x and a y that depends on its start two columns."""
    rng = np.random.default_rng(0)
    x = rng.normal(size=(20, 50) if kind == "wide" else (row_count, 5))
    if kind == "correlated":
        x = x[:, :1] + 0.03 * x
    y = x[:, :2] @ [2, -1] + 3 + 0.3 * rng.normal(size=len(x))
    if kind == "mixed units":
        x = x * [1e3, 1, 1e-3, 1e5, 1e-6]
    return x + 1e6 * (kind == "offset"), y


def assert_sparse_weights_match(run, weights):
    """Assert convergence to `weights`, with exactly their zeros, of which there must be some."""
    expected, actual = np.ravel(weights), np.array(run.params[: weights.size])
    assert (run.config.optimizer.name, run.status) == ("proximal", "converged")
    assert (expected == 0).any() and (actual == 0).tolist() == (expected == 0).tolist()
    assert actual == pytest.approx(expected, rel=1e-3)


@pytest.mark.parametrize(
    ("kind", "scale"),
    [
        *(("independent", scale) for scale in SCALES),
        *(
            (kind, scale)
            for kind in ("correlated", "wide", "offset", "mixed units")
            for scale in ("standard", "whiten")
        ),
    ],
)
def test_matches_elastic_net(kind, scale):
    x, y = make_regression(kind)
    for l1, l2 in (0.2, 0), (0.2, 0.002):
        alpha = l1 / 2 + l2
        expected = ElasticNet(alpha, l1_ratio=l1 / 2 / alpha, tol=1e-12, max_iter=100_000).fit(x, y)
        assert_sparse_weights_match(gdviz.fit(x, y, l1=l1, l2=l2, scale=scale), expected.coef_)


def test_polynomial_matches_lasso():
    x = np.linspace(-1, 1.5, 40)
    y = np.sin(3 * x) + 0.1 * np.cos(40 * x)
    expected = LassoLars(0.002).fit(PolynomialFeatures(9, include_bias=False).fit_transform(x[:, None]), y)
    assert_sparse_weights_match(gdviz.fit(x, y, degree=9, l1=0.004), expected.coef_.round(12))


@pytest.mark.parametrize("scale", ["standard", "whiten"])
@pytest.mark.parametrize("class_count", [2, 3])
def test_matches_l1_logistic_regression(class_count, scale):
    x, y = make_regression()
    labels = y.argsort().argsort() * class_count // len(y)
    expected = LogisticRegression(
        alpha=0.05 * len(y), l1_ratio=1, solver="saga", tol=1e-10, max_iter=100_000, random_state=0
    )
    assert_sparse_weights_match(
        gdviz.fit(x, labels, model="logistic", l1=0.05, scale=scale), expected.fit(x, labels).coef_
    )


def test_parallel_gradient_matches_lasso():
    x, y = make_regression(row_count=30_000)
    run = gdviz.fit(x, y, loss="huber", delta=1000, l1=0.2)
    assert run.objective.is_parallelized(run.objective.full_batch)
    assert_sparse_weights_match(run, LassoLars(0.2).fit(x, y).coef_)


def test_duplicate_columns_converge_to_minimum():
    x, y = make_regression()
    run = gdviz.fit(np.column_stack([x, x[:, 0]]), y, l1=0.003)
    assert run.status == "converged" and run.steps < 1000
    assert run.params[0] + run.params[5] == pytest.approx(LassoLars(0.0015).fit(x, y).coef_[0])


@pytest.mark.parametrize("penalty", [{"l1": 1e-8}, {"l1": 1e-12}, {"l2": 1e-10}, {"l2": 1e-20}])
def test_tiny_penalty_on_collinear_columns_converges(penalty):
    x, y = make_regression()
    run = gdviz.fit(np.column_stack([x, 3 * x[:, 0]]), y, **penalty)
    assert run.status == "converged" and np.abs(run.params).max() < 5


def compute_ista_path(x, y, lr, l1, batch_size, epochs):
    weights, bias, path = np.zeros(x.shape[1]), 0.0, [np.zeros(x.shape[1] + 1)]
    for start in list(range(0, len(y), batch_size)) * epochs:
        rows = x[start : start + batch_size]
        errors = rows @ weights + bias - y[start : start + batch_size]
        z, bias = weights - lr * 2 * errors @ rows / len(rows), bias - lr * 2 * errors.mean()
        weights = np.sign(z) * np.maximum(np.abs(z) - lr * l1, 0)
        path.append(np.r_[weights, bias])
    return np.array(path)


def test_minibatch_path_matches_ista():
    x, y = make_regression()
    options = {"batch_size": 16, "epochs": 5, "lr": 0.05, "l1": 0.5}
    run = gdviz.fit(x, y, optimizer="proximal", scale="none", order="file", **options)
    assert run.path == pytest.approx(compute_ista_path(x, y, **options), abs=1e-12)


def test_check_recognizes_soft_thresholding_and_subgradients():
    x, y = make_regression()
    result = gdviz.check(compute_ista_path(x, y, 0.05, 0.5, len(y), 12), x, y, l1=0.5)
    assert (result.status, result.options["optimizer"]) == ("correct", "proximal")
    subgradient_path = gdviz.fit(x, y, l1=0.5, lr=0.05, epochs=12, scale="none").path
    result = gdviz.check(subgradient_path, x, y, l1=0.5)
    assert (result.status, result.run.config.optimizer.name) == ("correct", "plain")


def test_whitened_operator_solves_dual_problem_regardless_of_cache():
    rng, size = np.random.default_rng(0), 6
    transform_matrix, previous_point = rng.normal(size=(size, size)), np.zeros(size)
    workspace = np.full((WORKSPACE_VECTORS + 2 * size, size), np.nan)
    for threshold in np.tile([0.01, 0.3, 1, 100], 5):
        z = rng.normal(size=size)
        dual = lsq_linear(transform_matrix.T, z, (-threshold, threshold), method="bvls", tol=1e-14).x
        cached_result, uncached_result = z.copy(), z.copy()
        threshold_whitened_block(cached_result, previous_point, threshold, transform_matrix, workspace)
        threshold_whitened_block(
            uncached_result, previous_point, threshold, transform_matrix, np.full_like(workspace, np.nan)
        )
        assert cached_result == pytest.approx(z - transform_matrix.T @ dual, abs=1e-10)
        assert cached_result.tolist() == uncached_result.tolist()
        previous_point = cached_result


def test_sweep_cell_reproduces_run():
    run = gdviz.fit(*make_regression(), l1=0.4, epochs=200)
    (outcome,) = Sweep(run.objective, run.config).compute_outcomes(
        np.array([[*run.get_points(0), run.lr, 0]])
    )
    assert outcome["status"] == SweepStatus.CONVERGED and outcome["loss"] == pytest.approx(run.train_loss())


def test_explanation_reproduces_proximal_step():
    step = explain_step(gdviz.fit(*make_regression(), l1=0.4, l2=0.1), 3)
    rows = dict(step.build_rows())
    z, threshold = rows["z"], rows["threshold ηλ₁"]
    assert rows["data term"] + rows["penalty term"] == pytest.approx((step.point_before - z) / step.lr)
    assert rows["after θ"] == pytest.approx(np.sign(z) * np.maximum(np.abs(z) - threshold, 0))
    assert r"\lambda_1" not in step.get_formulas()[0] and r"\lambda_2" in step.get_formulas()[0]


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"l1": 0.1}, "proximal"),
        ({"l1": 0.1, "lr": "auto", "model": "logistic"}, "proximal"),
        ({"l1": 0.1, "lr": 0.01}, "plain"),
        ({"l1": 0.1, "optimizer": "adam"}, "adam"),
        ({"l1": 0.1, "model": "mlp"}, "adam"),
        ({"l1": 0, "l2": 0.1}, "plain"),
    ],
)
def test_default_optimizer_depends_on_l1_and_lr(options, expected):
    assert create_experiment(None, options).get_value("optimizer") == expected


@pytest.mark.parametrize(("options", "expected"), [({}, "proximal"), ({"optimizer": "plain"}, "plain")])
def test_saved_run_preserves_optimizer(options, expected, tmp_path):
    run, path = gdviz.fit(*make_regression(), l1=0.4, epochs=50, **options), tmp_path / "lasso.gdviz"
    save_document(Document(run.setup.experiment), run.setup, path)
    document_json = json.loads(path.read_text())
    # As released versions wrote it: the optimizer among the defaults, and another automatic learning rate.
    document_json["runs"][0]["defaults"]["optimizer"] = document_json["runs"][0]["options"].pop(
        "optimizer", expected
    )
    document_json["runs"][0]["automatic"]["lr"] = 0.0123
    path.write_text(json.dumps(document_json))
    config = Setup.from_experiment(load_document(path).experiment).build_config(0)
    assert (config.optimizer.name, config.lr) == (expected, 0.0123)


def test_pin_optimizer_preserves_optimizer_on_lr_change():
    assert create_experiment(None, {"l1": 0.1}).pin_optimizer({"lr": 0.2}) == {
        "lr": 0.2,
        "optimizer": "proximal",
    }
    assert create_experiment(None, {"l1": 0.1, "lr": 1}).pin_optimizer({"lr": "auto"})["optimizer"] == "plain"
    assert create_experiment(None, {}).pin_optimizer({"lr": 0.2}) == {"lr": 0.2}
