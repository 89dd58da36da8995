"""Each failure mode of a network is constructed, and must be diagnosed and fixed."""

import re
from types import SimpleNamespace

import numpy as np
import pytest
from sklearn.datasets import load_diabetes, load_digits

import gdviz
from gdviz.analysis.diagnostics import mlp_causes
from gdviz.analysis.diagnostics.loss_curve import LossCurve

RNG = np.random.default_rng(0)
X = RNG.uniform(-3, 3, 200)
WAVE = np.sin(X) + RNG.normal(0, 0.05, 200)
XOR = {"x": [[0, 0], [0, 1], [1, 0], [1, 1]], "y": [0, 1, 1, 0], "model": "mlp"}
CIRCLES, SPIRALS, HILLS = ({"sample": name} for name in ("circles", "spirals", "hills"))
VANILLA = {"optimizer": "plain", "lr": 0.1}


def make_mlp_options(x, y, **options):
    return {"x": x, "y": y, "model": "mlp", **options}


def fit_model(options):
    options = {name: value for name, value in options.items() if value is not None}
    return gdviz.fit(options.pop("x", None), options.pop("y", None), **options)


LINEAR = make_mlp_options(
    X, 2 * X + 20 * (WAVE - np.sin(X)), activation="linear", layers=2, optimizer="plain"
)
FAILURES = {
    "too few steps": (CIRCLES | {"epochs": 25}, "unfinished", "still improving", "epochs"),
    "divergent lr": (HILLS | VANILLA | {"lr": 3}, "diverged", "rate 3 is too high", "lr"),
    "oscillating lr": (SPIRALS | {"lr": 3, "schedule": "constant"}, "oscillating", "too high", "lr"),
    "saturating lr": (HILLS | {"lr": 10}, "stuck", "10 is too high: by step 2 it raised", "lr"),
    "early loss spike": (HILLS | {"lr": 30}, "stuck", "30 is too high", "lr"),
    "high lr for wide layers": (
        SPIRALS | {"layers": [32] * 6, "lr": 0.1, "epochs": 100},
        "stuck",
        "0.1 is too high",
        "lr",
    ),
    "single step": (CIRCLES | {"epochs": 1, "method": "batch"}, "unfinished", "hardly begun", "epochs"),
    "slow convergence near good fit": (
        LINEAR | {"lr": 1e-4, "epochs": 30, "start": [1, 0, 1.6, 0], "layers": 1, "scale": "none"},
        "crawling",
        "a line search along the gradient",
        "epochs",
    ),
    "low lr": (CIRCLES | {"lr": 1e-5}, "crawling", r"moved by only [\d.]+ %", "lr"),
    "noise": (
        LINEAR | {"method": "sgd", "lr": 0.04, "epochs": 40},
        "hovering",
        "Gradient noise keeps",
        "schedule",
    ),
    "large inputs": (
        make_mlp_options(1000 * X + 9000, WAVE, scale="none"),
        "crawling",
        "inputs need scaling",
        "scale",
    ),
    "tiny inputs": (
        make_mlp_options(X / 1e4, WAVE, scale="none", **VANILLA),
        "crawling",
        "inputs need scaling",
        "scale",
    ),
    "large target": (
        make_mlp_options(X, 1e5 * WAVE, scale="features", lr=0.01),
        "crawling",
        "target needs",
        "scale",
    ),
    "dead units": (
        CIRCLES | {"activation": "relu", "layers": [8, 8], "lr": 2},
        None,
        r"[4-8] of the 8 ReLUs in layer \d are dead",
        "lr",
    ),
    "deep sigmoids": (
        CIRCLES | VANILLA | {"activation": "sigmoid", "layers": [6] * 6},
        "crawling",
        r"Gradients vanish in layer \d",
        "activation",
    ),
    "small init": (
        CIRCLES | VANILLA | {"init": "small", "layers": [6] * 4},
        "crawling",
        "Gradients vanish in layer 3",
        "init",
    ),
    "large init": (SPIRALS | {"init": "large", "layers": [16] * 5}, None, "10 times too large", "init"),
    "zero init": (CIRCLES | {"init": "zero"}, "stuck", "6 units of layer 1 are identical", "init"),
    "zero init with sigmoids": (
        CIRCLES | {"init": "zero", "activation": "sigmoid"},
        "stuck",
        "started at zero",
        "init",
    ),
    "explicit identical weights": (
        XOR | {"layers": 2, "start": [0.5] * 9},
        "stuck",
        "started equal",
        "start",
    ),
    "strong penalty": (SPIRALS | {"l2": 0.05}, "stuck", "penalty is too strong", "l2"),
    "linear units": (SPIRALS | {"activation": "linear"}, "stuck", "straight boundary", "activation"),
    "too few units": (CIRCLES | {"layers": [2]}, "stuck", "2-2-1 network may be too small", "layers"),
    "one unit for xor": (XOR | {"layers": [1]}, "stuck", "too small", "layers"),
    "temporary plateau": (SPIRALS | {"epochs": 10}, "stuck", "on a plateau", "epochs"),
}


@pytest.mark.parametrize("failure", FAILURES)
def test_failure_is_diagnosed_and_fixed(failure):
    options, status, message_pattern, fix_key = FAILURES[failure]
    run = fit_model(options)
    assert run.status == status if status else run.status != "converged"
    assert re.search(message_pattern, run.message), run.message
    assert not re.search("minimum|[<|>]", run.message + run.diagnosis.forecast)
    assert fix_key in run.fix
    assert fit_model(options | run.fix).status == "converged"


def test_overfitting_reports_step_and_is_fixed():
    options = HILLS | {"rows": 40, "noise": 0.6, "holdout": 0.5, "layers": [32, 32], "epochs": 3000}
    run = fit_model(options)
    assert re.search(r"overfits.* at step \d", run.message)
    assert fit_model(options | run.fix).test_loss() < 0.9 * run.test_loss()


@pytest.mark.parametrize(
    "options",
    [
        XOR,
        make_mlp_options(X, WAVE),
        make_mlp_options(X, 0 * X + 3),
        # The residual noise is irreducible error.
        make_mlp_options(X, 2 * X + 40 * (WAVE - np.sin(X)), activation="linear"),
        make_mlp_options(1e-9 * X + 1e-6, 1e12 * WAVE + 1e15, activation="relu"),
    ],
)
def test_converged_run_has_no_cause_or_fix(options):
    run = fit_model(options)
    assert (run.status, run.diagnosis.cause, run.fix) == ("converged", "", None)
    assert "minimum" not in run.message


def test_lbfgs_stops_early_after_fitting_noisy_sine():
    run = fit_model(make_mlp_options(X, WAVE, optimizer="lbfgs"))
    assert (run.status, run.diagnosis.cause, run.fix) == ("early-stopped", "", None)
    assert run.score(X, np.sin(X)) > 0.98


def test_dead_unit_count_matches_activations():
    run = fit_model(FAILURES["dead units"][0])
    dead_unit_count, layer = map(int, re.search(r"(\d) of the 8 ReLUs in layer (\d)", run.message).groups())
    layout, h = run.objective.layout, run.objective.train[:, :2]
    for layer_index in range(1, layer + 1):
        h = np.maximum(
            h @ layout.get_weights(run.params_at(-1), layer_index).T
            + layout.get_biases(run.params_at(-1), layer_index),
            0,
        )
    assert np.sum(h.max(axis=0) == 0) == dead_unit_count


@pytest.mark.parametrize("optimizer", ["plain", "adam"])
@pytest.mark.parametrize("options", [{"loss": "sse"}, {"scale": "none", "activation": "relu"}])
def test_auto_lr_reduces_loss(optimizer, options):
    run = fit_model(make_mlp_options(300 * X, 50 * WAVE, optimizer=optimizer, **options))
    assert run.train_loss() < run.train_loss(0)


def test_auto_epochs_stop_before_overfitting():
    options = make_mlp_options(*load_diabetes(return_X_y=True), holdout=0.3)
    run = fit_model(options)
    assert run.summary()["test_score"] > 0.4 > fit_model(options | {"epochs": 400}).summary()["test_score"]


def test_auto_config_ignores_test_rows():
    x, y = load_diabetes(return_X_y=True)
    configs = [
        fit_model(make_mlp_options(x, np.r_[y[:-100], tail], holdout=0.25, split="tail")).config
        for tail in (y[-100:], y[:100])
    ]
    assert configs[0] == configs[1]


def test_digits_accuracy_exceeds_threshold():
    run = fit_model(make_mlp_options(*load_digits(return_X_y=True), loss="log", layers=[32], holdout=0.25))
    assert run.summary()["test_score"] > 0.965


def make_frozen_options(weights, **options):
    """Return options for a run that stays at `weights`: ŷ = slope · x + bias, with one linear unit."""
    options = {"layers": 1, "activation": "linear", "scale": "none", "method": "batch", **options}
    return LINEAR | {"start": weights, "lr": 1e-12, "epochs": 100, **options}


def make_scaled_start(factor):
    objective = fit_model(CIRCLES | {"epochs": 0}).objective
    return objective.transform.to_data(objective.sample_initial_point(0, factor))


SEPARABLE_DATA = {"y": 1.0 * (X + np.sign(X) > 0), "x": X + np.sign(X)}
TINY_LR_OPTIONS = VANILLA | {"lr": 1e-9, "epochs": 15}
THRESHOLD_CASES = {
    "input scale": (
        lambda k: make_mlp_options(k * X / X.std(), WAVE, scale="none", **TINY_LR_OPTIONS),
        8,
        12,
        "input-scale",
    ),
    "large init": (
        lambda k: CIRCLES | TINY_LR_OPTIONS | {"start": make_scaled_start(k)},
        2.5,
        3.5,
        "large-start",
    ),
    "small init": (
        lambda k: CIRCLES | TINY_LR_OPTIONS | {"start": make_scaled_start(k)},
        0.4,
        0.3,
        "small-start",
    ),
    "strong penalty": (lambda k: CIRCLES | TINY_LR_OPTIONS | {"l2": k}, 0.002, 0.01, "penalty"),
    "too few steps": (lambda k: make_frozen_options([0, 0, 1, 0], epochs=k), 110, 90, "short"),
    "low lr": (lambda k: SPIRALS | {"lr": k, "epochs": 12}, 0.01, 0.001, "low-rate"),
    "confident classifier": (
        lambda k: make_frozen_options([k, 0, 1, 0], **SEPARABLE_DATA),
        1.8,
        1.2,
        "low-rate",
    ),
    "residual structure": (
        lambda k: make_mlp_options(X, X + k * np.sin(4 * X), activation="linear", layers=1),
        0.4,
        0.8,
        "linear",
    ),
    "dead units": (
        lambda k: make_frozen_options(
            [0.3] * 3 + [0.4] * 2 + [-1.5] * k + [0.5] * (5 - k) + [0.1] * 6, layers=5, activation="relu"
        ),
        2,
        3,
        "dead-relus",
    ),
    "vanishing gradients": (lambda k: make_frozen_options([1, 0, k, 0]), 2e-3, 5e-4, "vanishing"),
    "small data residual": (
        lambda k: make_mlp_options([0, 1, 2, 3], [0, 1 + k, 2 - k, 3], activation="linear", layers=1),
        0.5,
        1.0,
        "linear",
    ),
    "small data row count": (
        lambda k: make_mlp_options(
            np.arange(k), np.arange(k) % 2 + np.arange(k) / k, activation="linear", layers=1
        ),
        14,
        10,
        "linear",
    ),
}


@pytest.mark.parametrize("case_name", THRESHOLD_CASES)
def test_cause_is_reported_only_past_threshold(case_name):
    make_options, passing_value, failing_value, cause = THRESHOLD_CASES[case_name]
    assert fit_model(make_options(passing_value)).diagnosis.cause != cause
    assert fit_model(make_options(failing_value)).diagnosis.cause == cause


@pytest.mark.parametrize(("row_count", "feature_count"), [(20, 1), (40, 30), (300, 3)])
def test_residual_signal_has_low_false_positive_rate(row_count, feature_count):
    def compute_residual_signal(seed):
        table = np.random.default_rng(seed).normal(size=(row_count, feature_count + 1))
        run = fit_model(make_mlp_options(table[:, 1:], table[:, 0], layers=1, init="zero", lr=0.01, epochs=0))
        return LossCurve(run).predictable_fraction

    assert np.mean([compute_residual_signal(seed) > 0.05 for seed in range(60)]) < 0.04


@pytest.mark.parametrize(("noise", "message_pattern"), [(20, "It fits"), (26, "It has levelled off")])
def test_message_distinguishes_good_fit_from_plateau(noise, message_pattern):
    assert fit_model(LINEAR | {"y": 2 * X + noise * (WAVE - np.sin(X))}).message.startswith(message_pattern)


def test_default_run_length_depends_on_row_count():
    assert fit_model(XOR).steps == 4000
    x = np.linspace(-3, 3, 9600)
    assert fit_model(make_mlp_options(x, np.sin(x), layers=4)).epochs == 20


def make_step_change_curve(step, initial_weights, final_weights, **options):
    """Return the loss curve of a one-unit run that jumps to `final_weights` at `step`."""
    run = fit_model(make_frozen_options(initial_weights, epochs=0, **options))
    path = np.array([initial_weights] * step + [final_weights] * 200, float)
    stub = SimpleNamespace(
        get_points=path.__getitem__, steps=len(path) - 1, config=run.config, objective=run.objective
    )
    return mlp_causes.NetworkLossCurve(stub)


@pytest.mark.parametrize(
    ("step", "growth", "is_loss_spike"), [(16, 3.2, True), (17, 3.2, False), (16, 2.8, False)]
)
def test_only_large_early_loss_spike_is_attributed_to_lr(step, growth, is_loss_spike):
    y = LINEAR["y"]
    loss_curve = make_step_change_curve(
        step, [0, 0, 1, y.mean()], [0, 0, 1, y.mean() + np.sqrt(growth - 1) * y.std()]
    )
    assert bool(mlp_causes.detect_loss_spike(loss_curve)) == is_loss_spike


@pytest.mark.parametrize(
    ("step", "derivative", "is_saturated"), [(100, 0.09, True), (101, 0.09, False), (100, 0.11, False)]
)
def test_only_early_saturation_is_attributed_to_lr(step, derivative, is_saturated):
    loss_curve = make_step_change_curve(
        step, [0, 0, 1, 0], [0, np.arctanh(np.sqrt(1 - derivative)), 1, 0], activation="tanh"
    )
    assert bool(mlp_causes.detect_saturated_units(loss_curve)) == is_saturated


def test_single_step_message_omits_last_quarter():
    message = fit_model(HILLS | {"epochs": 1, "method": "batch"}).message
    assert "still improving" in message and "quarter" not in message
