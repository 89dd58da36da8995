from itertools import product
from types import SimpleNamespace

import numpy as np
import pytest

import gdviz
from gdviz.analysis.diagnostics.diagnosis import Overfit
from gdviz.analysis.diagnostics.overfitting import _find_min_test_loss, find_overfit, has_test_loss_increased

CURVE = {"sample": "curve", "holdout": 0.4}


def fit_with_errors(train_mse, test_mse, row_count=400, **options):
    """Return a linear fit with the given `train_mse` and `test_mse`, on y with a variance of about 1."""
    x, signs = np.tile([-1.0, -1, 1, 1], row_count // 2), np.tile([1.0, -1], row_count)
    y = x + signs * np.sqrt(np.repeat([train_mse, test_mse], row_count))
    return gdviz.fit(x, y, holdout=0.5, split="tail", **options)


@pytest.mark.parametrize("loss", ["mse", "sse"])
def test_generalization_gap_must_be_significant(loss):
    assert [
        bool(fit_with_errors(0.5, 0.5 * ratio, loss=loss).diagnosis.overfit) for ratio in (1.19, 1.21)
    ] == [
        False,
        True,
    ]


def test_generalization_gap_is_relative_to_target_variance():
    assert [bool(fit_with_errors(0, test_mse).diagnosis.overfit) for test_mse in (0.019, 0.021)] == [
        False,
        True,
    ]


@pytest.mark.parametrize(("misclassified_count", "expected"), [(4, False), (6, True)])
def test_classifier_overfitting_requires_lower_accuracy(misclassified_count, expected):
    x = np.tile([-1.0, 1], 100)
    y = (x > 0) ^ (np.arange(200) >= 200 - misclassified_count)
    run = gdviz.fit(np.tile(x[:, None], 12), y, model="logistic", l2=0.01, holdout=0.5, split="tail")
    assert run.test_loss() > 3 * run.train_loss()
    assert bool(run.diagnosis.overfit) == expected


@pytest.mark.parametrize("noise", ["normal", "heavy-tailed", "heteroscedastic"])
def test_line_rarely_overfits(noise):
    rng, overfit_count = np.random.default_rng(0), 0
    for row_count, holdout, seed in product([12, 30, 200], [0.2, 0.5], range(17)):
        x = rng.lognormal(size=row_count)
        errors = rng.standard_t(2 if noise == "heavy-tailed" else 1000, row_count)
        y = x + errors * (x if noise == "heteroscedastic" else 1)
        run = gdviz.fit(x, y, holdout=holdout, seed=seed)
        overfit_count += bool(find_overfit(run))
        assert run.fix is None
    assert overfit_count <= 2  # out of 102 runs


@pytest.mark.parametrize(("column_count", "expected"), [(10, False), (11, True)])
def test_test_outlier_counts_only_if_model_can_fit_noise(column_count, expected):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(200, column_count))
    y = x[:, 0] + rng.normal(size=200) + 30 * (np.arange(200) == 199)
    assert bool(gdviz.fit(x, y, holdout=0.5, split="tail").diagnosis.overfit) == expected


@pytest.mark.parametrize(("test_count", "expected"), [(8, False), (9, True)])
def test_line_overfits_if_ranks_of_losses_differ(test_count, expected):
    """With 6 training rows and every test loss above theirs, z is 3.098 for 8 test rows and 3.18 for 9."""
    x = np.arange(6.0 + test_count)
    y = x + np.where(x < 6, 0.1, 2) * (-1) ** x
    run = gdviz.fit(x, y, holdout=test_count / len(x), split="tail")
    assert bool(run.diagnosis.overfit) == expected


def test_holdout_loss_increase_threshold_is_ten_percent():
    assert [has_test_loss_increased(Overfit(0.1, 1.0, 5, best_loss)) for best_loss in (0.89, 0.91)] == [
        True,
        False,
    ]


def test_overfitting_does_not_change_status():
    run = gdviz.fit(**CURVE, degree=9)
    assert run.status == "converged"
    assert f"the train loss is {run.train_loss():.4g}, but the test loss {run.test_loss():.4g}" in run.message
    assert gdviz.fit(**CURVE, degree=3).fix is None


@pytest.mark.parametrize("epochs", [60, 6000])
def test_message_reports_step_of_lowest_test_loss(epochs):
    run = gdviz.fit(*make_wide_dataset(), holdout=0.5, lr=10 / epochs, epochs=epochs)
    best_step = int(run.test_loss(np.arange(run.steps + 1)).argmin())
    assert f"at step {best_step:,}" in run.message


def test_fix_stops_early_when_validation_loss_increases():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(120, 4))
    y = x[:, 0] + rng.normal(size=120)
    options = {"model": "mlp", "holdout": 0.3, "lr": 0.01, "epochs": 500}
    run = gdviz.fit(x, y, **options)
    assert run.fix["epochs"] < 100
    assert gdviz.fit(x, y, **options | run.fix).test_loss() < 0.9 * run.test_loss()


def make_wide_dataset():
    rng = np.random.RandomState(1)
    x = rng.normal(size=(70, 30)) * 1000
    return x, x.sum(axis=1) / 5000 + rng.normal(size=70)


@pytest.mark.parametrize(
    ("data", "options", "fix_key"),
    [
        ((), {**CURVE, "degree": 12}, "degree"),
        (make_wide_dataset(), {"holdout": 0.5, "optimizer": "newton"}, "l2"),
    ],
    ids=["degree", "penalty"],
)
def test_fix_lowers_test_loss(data, options, fix_key):
    run = gdviz.fit(*data, **options)
    fixed_run = gdviz.fit(*data, **options | run.fix)
    assert run.fix.keys() == {fix_key}
    assert fixed_run.test_loss() < run.test_loss() / 2
    assert "To lower the cross-validation loss from" in run.message


@pytest.mark.parametrize(("row_count", "evaluation_count"), [(400, 200), (40_000, 50), (500_000, 8)])
def test_best_step_search_respects_budget(row_count, evaluation_count):
    run = fit_with_errors(0.01, 0.5, row_count, loss="huber", lr=0.1, epochs=0)
    requested_steps = []
    long_run = SimpleNamespace(
        **vars(run), get_points=lambda steps: requested_steps.append(steps) or np.ones((1, 2))
    )
    long_run.steps = 10**15
    _find_min_test_loss(long_run)
    assert len(requested_steps[0]) == pytest.approx(evaluation_count, rel=0.05)
