"""Runs with automatic `lr` and `epochs` reach the minimum."""

from fractions import Fraction

import numpy as np
import pytest

import gdviz
from gdviz.experiment.experiment import create_experiment
from gdviz.experiment.setup import Setup
from gdviz.objectives.formula.objective import LANDSCAPES
from gdviz.optimizers import OPTIMIZERS
from gdviz.optimizers.schedules import SCHEDULES

X = np.arange(10.0)


def compute_relative_distance(run):
    return np.hypot(*(run.get_points(-1) - run.best_point)) / np.hypot(*(run.get_points(0) - run.best_point))


def fit_exact_line(x, y):
    x, y = ([Fraction(float(value)) for value in column] for column in (x, y))
    x_mean, y_mean = sum(x) / len(x), sum(y) / len(y)
    slope = sum((a - x_mean) * b for a, b in zip(x, y, strict=True)) / sum((a - x_mean) ** 2 for a in x)
    return float(slope), float(y_mean - slope * x_mean)


@pytest.mark.parametrize(
    ("x", "y"),
    [
        (X, 2 * X + 1e-7),
        (X, 5 + 1e-8 * X),
        (X, (X - 4.5) ** 2 + 1e-7 * X),
        (X + 1.7e9, 3 * X + np.sin(X)),
        (X * 1e3 + 1.7e12, 3 * X + 1e9),
        (X, np.full(10, 0.1)),
        (X, np.zeros(10)),
        ([1, 2], [3, 5]),
    ],
)
def test_ill_conditioned_data_fits_to_six_digits(x, y):
    run = gdviz.fit(x, y)
    np.testing.assert_allclose(run.params, fit_exact_line(x, y), rtol=5e-7)
    assert run.train_loss() - run.objective.minima[0].loss <= 1e-9 * (np.var(y) or 1)


@pytest.mark.parametrize("seed", range(20))
def test_any_data_scale_converges_in_30_to_200_steps(seed):
    rng = np.random.RandomState(seed)
    x, y = ((rng.normal(size=(30, 2)) + rng.normal(0, 5, 2)) * 10 ** rng.uniform(-12, 12, 2)).T
    run = gdviz.fit(x, y)
    np.testing.assert_allclose(run.params, fit_exact_line(x, y), rtol=5e-7)
    assert run.status == "converged"
    assert 30 < run.steps < 200


@pytest.mark.parametrize("schedule", SCHEDULES)
@pytest.mark.parametrize(
    "optimizer", [name for name, optimizer_spec in OPTIMIZERS.items() if optimizer_spec.is_per_coordinate]
)
def test_auto_lr_converges_for_all_optimizers_and_schedules(optimizer, schedule):
    options = {"optimizer": optimizer, "schedule": schedule}
    assert gdviz.fit(**options).status == "converged"
    for method in ("minibatch", "sgd"):
        run = gdviz.fit(method=method, **options)
        # With gradient noise, AdamW's weight decay keeps it off the minimum at any learning rate.
        can_converge = SCHEDULES[schedule].needs_total_steps and optimizer != "adamw"
        assert run.status in (["converged"] if can_converge else ["converged", "hovering"])
        assert compute_relative_distance(run) < 0.03


@pytest.mark.parametrize("optimizer", ["plain", "momentum", "adam"])
@pytest.mark.parametrize(
    "options",
    [
        {"loss": "mae"},
        {"loss": "huber", "noise": 1e6},
        {"loss": "sse"},
        {"l1": 30},
        {"sample": "valley"},
        {"model": "logistic"},
        {"model": "network"},
        {"model": "sine", "start": (0.5, 2.3), "lr": "auto"},
        {"formula": "sqrt(x^2 + y^2)"},
        *({"landscape": name} for name in LANDSCAPES if name not in ("rastrigin", "two-wells")),
    ],
    ids=str,
)
def test_auto_lr_converges_for_all_objectives(options, optimizer):
    run = gdviz.fit(optimizer=optimizer, **options)
    assert run.status == "converged"
    assert compute_relative_distance(run) <= 1e-3


def test_momentum_escapes_local_minimum_of_vanilla_descent():
    vanilla_run, momentum_run = (
        gdviz.fit(landscape="two-wells", optimizer=name) for name in ("plain", "momentum")
    )
    assert (vanilla_run.status, momentum_run.status) == ("stuck", "converged")
    assert vanilla_run.lr == momentum_run.lr


def test_plateau_has_small_initial_steps():
    step_norms = np.hypot(*np.diff(gdviz.fit(landscape="plateau").path, axis=0).T)
    assert step_norms[:20].max() < 0.1 * step_norms.max()


@pytest.mark.parametrize(
    "options", [{"method": "sgd"}, {"method": "sgd", "optimizer": "adam"}, {"optimizer": "adadelta"}], ids=str
)
def test_large_target_offset_does_not_degrade_fit(options):
    x = np.arange(100.0)
    y = 1013 + 0.03 * x + np.random.default_rng(0).normal(0, 1, 100)
    assert gdviz.fit(x, y, **options).params[0] == pytest.approx(np.polyfit(x, y, 1)[0], rel=0.05)


def test_formula_start_is_in_domain():
    assert gdviz.fit(formula="x - log(x) + (sqrt(y) - 1)^2").params == pytest.approx((1, 1), abs=1e-3)


SGD = {"method": "sgd"}


@pytest.mark.parametrize(
    ("options", "lr", "steps"),
    [
        ({}, 0.054, 2_000_000),
        ({"scale": "standard"}, 0.1, 2_000_000),
        ({"optimizer": "momentum"}, 0.022, 2_000_000),
        ({"landscape": "bowl", "condition": 15}, 0.02, 2_000_000),
        ({"landscape": "bowl", "condition": 25}, 0.028, 2_000_000),
        ({"landscape": "bowl", "condition": 150}, 0.012, 2_000_000),
        ({"model": "logistic", "noise": 0}, 0.4, 500),
        ({"loss": "mae"}, 0.048, 2_000_000),
        ({"schedule": "cosine"}, 0.054, 600),
        ({"schedule": "cosine", "scale": "standard"}, 0.1, 500),
        ({"schedule": "cosine", "loss": "mae"}, 1.0, 1_000),
        ({"method": "sgd", "schedule": "cosine"}, 0.054, 1_600),
        ({"landscape": "bowl", "noise": 1, "start": (0, 0)}, 6.4e-06, 2_000),
        ({"landscape": "bowl", "noise": 5}, 0.00013, 50_000),
        ({"landscape": "rosenbrock", "optimizer": "adam", "epochs": 100}, 0.25, 100),
        ({"sample": "valley", "method": "sgd"}, 0.00018, 100_000),
        ({"sample": "valley", "loss": "huber", "epochs": 10}, 0.011, 10),
        ({"sample": "large", "rows": 20000, "loss": "huber"}, 0.81, 10_000),
        ({"model": "logistic", "rows": 5000}, 1.5, 40_000),
        ({"optimizer": "rmsprop", "method": "sgd"}, 0.0027, 8_000),
        ({"formula": "cosh(x)+cosh(y/10)"}, 0.46, 2_000_000),
    ],
    ids=str,
)
def test_auto_lr_and_step_limit_match_pinned_values(options, lr, steps):
    """The constants of the `auto` rules determine these values. `steps` is the step limit."""
    config = Setup.from_experiment(create_experiment(None, options)).build_config(0)
    assert (config.lr, config.steps) == (lr, steps)


@pytest.mark.parametrize("options", [{"epochs": 3000}, SGD, {"optimizer": "adam", "epochs": 3000}], ids=str)
@pytest.mark.parametrize("label", [0, 1])
@pytest.mark.parametrize("row_count", [60, 3000])
def test_outlier_does_not_cause_oscillation(row_count, label, options):
    rng = np.random.RandomState(0)
    x = rng.uniform(0, 10, row_count)
    x, y = np.r_[x, 99999], np.r_[x + rng.logistic(size=row_count) > 5, label]
    run = gdviz.fit(x, y, model="logistic", **options)
    losses = run.train_loss(np.linspace(0, run.steps, 100).astype(int))
    assert losses[-1] < losses[0]
    assert losses.max() < 1.02 * losses[0]


def test_outlier_beyond_trial_rows_limits_lr():
    x = np.r_[np.random.RandomState(0).uniform(0, 10, 200_000), 99999]
    run = gdviz.fit(x, np.minimum(x, 10), order="file", **SGD)
    assert run.train_loss() < run.train_loss(0)


def test_ill_conditioned_logistic_loss_decreases_monotonically():
    rng = np.random.RandomState(0)
    x = rng.uniform(30, 100, 100)
    run = gdviz.fit(x, x + 10 * rng.logistic(size=100) > 60, model="logistic", scale="none", epochs=5000)
    assert np.diff(run.train_loss(np.arange(5001))).max() < 0


@pytest.mark.parametrize("formula", ["x^3 + y^3 - 3xy", "-cos(x)cos(y)exp(-(x - pi)^2 - (y - pi)^2)", "|x|"])
def test_formula_converges_with_moderate_lr(formula):
    run = gdviz.fit(formula=formula)
    assert (run.status, 1e-3 < run.lr < 1) == ("converged", True)
    assert 1e-3 < gdviz.fit(formula=formula, start=(-3, 2)).lr < 1


@pytest.mark.parametrize(
    ("options", "max_steps"), [({"model": "logistic"}, 60), ({"loss": "mae"}, 400)], ids=str
)
def test_large_dataset_converges_in_few_steps(options, max_steps):
    x, noise = np.random.RandomState(0).normal(size=(2, 50_000))
    run = gdviz.fit(x, x + noise > 0 if "model" in options else x + noise, **options)
    assert (run.status, run.steps < max_steps) == ("converged", True)


def test_start_near_nonsmooth_minimum_reduces_loss():
    run = gdviz.fit(sample="curve", l1=1)
    assert run.train_loss() < run.train_loss(0)
    assert run.lr > 1e-9
