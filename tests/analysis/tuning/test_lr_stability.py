"""The automatic learning rate of logistic regression, on tables that a sample of rows misrepresents."""

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss

import gdviz


def make_rare_class(seed, row_count=3000):
    """Return six log-normal features, and labels of which 2 % are positive."""
    rng = np.random.default_rng(seed)
    x = rng.lognormal(0, 1.5, (row_count, 6))
    score = np.arcsinh(x) @ rng.normal(size=6) + rng.logistic(size=row_count)
    return x, score > np.quantile(score, 0.98)


def compute_minimum_loss(x, y):
    model = LogisticRegression(solver="newton-cholesky", tol=1e-10, alpha=0).fit(x, y)
    return log_loss(y, model.predict_proba(x))


@pytest.mark.parametrize("optimizer", ["plain", "adam"])
def test_rare_class_with_heavy_tailed_features_converges(optimizer):
    x, y = make_rare_class(1)
    run = gdviz.fit(x, y, model="logistic", optimizer=optimizer)
    assert run.status == "converged"
    assert run.train_loss() == pytest.approx(compute_minimum_loss(x, y), rel=1e-6)


def test_fixed_length_run_decreases_loss_monotonically():
    run = gdviz.fit(*make_rare_class(1), model="logistic", epochs=300)
    assert np.diff(run.train_loss(np.arange(301))).max() < 0


def test_sparse_features_converge_despite_separable_subsample():
    rng = np.random.default_rng(0)
    x = (rng.random((3000, 57)) < np.geomspace(0.006, 0.4, 57)) * rng.lognormal(0, 1, (3000, 57))
    y = np.sqrt(x) @ rng.normal(0, 0.7, 57) + rng.logistic(size=3000) > 0
    run = gdviz.fit(x, y, model="logistic")
    assert run.status == "converged"
    assert run.train_loss() == pytest.approx(compute_minimum_loss(x, y), rel=1e-6)
