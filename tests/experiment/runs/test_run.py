"""Seeded samples from the whole option space, including extreme but valid values."""

import json
import re
from dataclasses import asdict

import numpy as np
import pytest

import gdviz
from gdviz.experiment.runs.comparison import score_run
from gdviz.models.common.losses import LOSSES
from gdviz.objectives.formula.objective import LANDSCAPES
from gdviz.optimizers import OPTIMIZERS
from gdviz.optimizers.schedules import SCHEDULES

FORMULAS = [
    "x y",
    "(x^2 + y^2 - 4)^2",
    "abs(x) + abs(y)",
    "exp(x) + y^2",
    "log(x^2) + y",
    "x^1000 + y^2",
    "0",
]
# Each optimizer and objective pair is compiled, so only linear regression uses all optimizers.
OPTIMIZER_SUBSET = ["plain", "momentum", "adam"]


def sample_experiment(seed):
    rng = np.random.RandomState(seed)

    def sample_choice(*values):
        return values[rng.randint(len(values))]

    data, options = (), {"seed": seed}
    kind = sample_choice(
        "line", "line", "line", "line", "logistic", "sine", "network", "landscape", "formula"
    )
    if kind in ("landscape", "formula"):
        options |= {
            kind: sample_choice(*(FORMULAS if kind == "formula" else LANDSCAPES)),
            "noise": sample_choice(0, 0, 1),
        }
    else:
        u, noise = rng.normal(size=(2, sample_choice(2, 5, 30)))
        x_unit, y_unit = 10 ** (rng.uniform(-1, 1, 2) * sample_choice(1, 12))
        y = np.tanh(u) + sample_choice(0, 0.3) * noise
        offset = sample_choice(0, 3, 1e3) if kind in ("line", "logistic") else 0
        data = (u + offset) * x_unit, y > np.median(y) if kind == "logistic" else (y + offset) * y_unit
        options |= {"model": kind, "scale": sample_choice("none", "center", "standard")}
        options |= {
            "method": sample_choice("batch", "minibatch", "sgd"),
            "order": sample_choice("shuffle", "file", "replace"),
        }
        options["holdout"] = 0.3 * (len(u) > 5)
        if kind == "line":
            options |= {
                "loss": sample_choice(*(loss for loss in LOSSES if loss != "log")),
                sample_choice("l1", "l2"): sample_choice(0, 0, 0, 0.1, 1e100),
            }
    allows_all_optimizers = options.get("loss") in ("mse", "half-mse", "sse")
    optimizer = sample_choice(*(OPTIMIZERS if allows_all_optimizers else OPTIMIZER_SUBSET))
    schedule = sample_choice("constant", *SCHEDULES)
    for setting in OPTIMIZERS[optimizer].settings + SCHEDULES[schedule].settings:
        if rng.rand() < 0.15:
            options[setting.name] = sample_choice(
                1e-300 if setting.excludes_low else setting.low,
                1 - 1e-12 if setting.excludes_high else setting.high,
            )
    lrs = (
        "auto",
        "auto",
        10 ** rng.uniform(-4, 1),
        10 ** rng.uniform(-30, 30),
        sample_choice(1e100, 5e-324),
    )
    return data, options | {
        "optimizer": optimizer,
        "schedule": schedule,
        "lr": sample_choice(*lrs),
        "epochs": sample_choice("auto", 0, 1, 50, 400),
        "start": sample_choice(None, None, None, "random", (0.5, -1e9)),
        "tolerance": sample_choice(None, None, None, None, 0, 1e-3),
    }


@pytest.mark.filterwarnings("ignore:.* has no effect on this run")
@pytest.mark.parametrize("seed", range(100))
def test_random_experiment_has_finite_results_and_consistent_diagnosis(seed):
    data, options = sample_experiment(seed)
    try:
        run = gdviz.fit(*data, **options)
    except gdviz.InputError as error:
        is_undefined = error.option == "start" and "formula" in options
        # An unsupported combination.
        assert is_undefined or not OPTIMIZERS[options["optimizer"]].is_per_coordinate
        return
    json.dumps([run.summary(), asdict(score_run(run))], allow_nan=False)
    assert np.isfinite(run.path).all()
    assert not re.search(r"\b(nan|inf|undefined)\b", run.message)
    if run.steps:
        assert np.array_equal(run.explain(-1).params_after, run.path[-1])
    if run.status == "converged":
        initial_distance, final_distance = np.hypot(*(run.get_points([0, -1]) - run.best_point).T)
        tolerance = 1e-2 if run.batches.is_noisy else 1e-3
        assert final_distance <= max(
            tolerance * initial_distance, run.objective.estimate_rounding_error(run.best_point)
        )
    elif run.fix:
        fixed_run = gdviz.fit(*data, **{**options, **run.fix})
        assert (fixed_run.status == "converged") == ("To make it converge" in run.message)


def test_losses_and_predictions_are_in_data_units():
    x = np.arange(10.0)
    y = 100 * x**2
    run = gdviz.fit(x, y, holdout=0.3, split="tail", l2=5, epochs=4)
    for step in (0, 2, -1):
        slope, intercept = run.path[step]
        errors = slope * x + intercept - y
        np.testing.assert_allclose(run.predict(x, step), errors + y, atol=1e-9)
        assert run.train_loss(step) == pytest.approx(np.mean(errors[:7] ** 2) + 5 * slope**2)
        assert run.test_loss(step) == pytest.approx(np.mean(errors[7:] ** 2))
    assert run.summary()["rows_used"] == 10
