import re

import numpy as np
import pytest

import gdviz
from gdviz.analysis.diagnostics.diagnosis import STATUS_LABELS, Status

VALLEY = {"sample": "valley"}
STANDARDIZED = {"scale": "standard"}
SGD = {"method": "sgd"}
MINIBATCH = {"method": "minibatch", "batch_size": 8}


def test_tutorial_dataset_lr_limit_and_statuses(find_public_file):
    x, y = np.loadtxt(find_public_file("data.csv"), delimiter=",").T
    assert gdviz.fit(x, y, scale="none").lr_limit == pytest.approx(4.01296e-4, 2e-6)
    for epochs in (3, 5000):
        assert gdviz.fit(x, y, scale="none", lr=4.1e-4, epochs=epochs).status == "diverged"
    assert gdviz.fit(x, y, scale="none", lr=1e-4, epochs=5000).status == "crawling"


@pytest.mark.parametrize(
    ("status", "expected_text", "options"),
    [
        ("converged", "in 1 step", {**STANDARDIZED, "lr": 0.5, "epochs": 1}),
        ("converged", "began at", {"landscape": "bowl", "start": (0, 0), "epochs": 0}),
        ("converged", "the minimum", {**SGD, "lr": 0.05, "epochs": 50, "schedule": "cosine"}),
        ("converged", "a minimum", {"formula": "(x^2 + y^2 - 4)^2", "start": (0.3, 1.1)}),
        ("converged", "a minimum", {"formula": "(x + 3y)^2", "optimizer": "adam"}),
        ("converged", "No lower one was found", {"formula": "x^3 - 3x + y^2", "start": (2, 1)}),
        ("converged", "a minimum", {"formula": "x^2 y^2"}),
        ("converged", "in 21 steps", {"formula": "3w^2"}),
        ("diverged", "limit of 0.3333,", {"formula": "3w^2", "lr": 0.34, "epochs": 5}),
        ("diverged", "limit of 1,", {**STANDARDIZED, "lr": 1.00001, "epochs": 2}),
        ("diverged", "limit of 0.5,", {"formula": "0.1*x^2 + 2*y^2", "lr": 0.6, "epochs": 20}),
        ("diverged", "limit", {**STANDARDIZED, "lr": 3, "epochs": 10, "schedule": "cosine"}),
        ("diverged", "small batches", {**STANDARDIZED, **SGD, "lr": 0.95}),
        (
            "diverged",
            "uphill",
            {"optimizer": "previous-gradient", "momentum_rate": 0.02, "lr": 0.019, "epochs": 9},
        ),
        ("diverged", "too large", {"landscape": "himmelblau", "lr": 0.1}),
        ("no-minimum", "classes are separable", {"model": "logistic", "noise": 0}),
        ("diverged", "domain", {"formula": "log(x + 4) + y^2"}),
        ("diverged", "decreases without bound", {"formula": "x^2 - y^2"}),
        ("diverged", "No minimum was found", {"formula": "x + y^2"}),
        ("no-minimum", "towards a limit", {"formula": "exp(x) + y^2"}),
        ("oscillating", "without converging", {**STANDARDIZED, "lr": 1, "epochs": 3}),
        ("oscillating", "without converging", {**STANDARDIZED, "lr": 1, "epochs": 5000}),
        ("oscillating", "hardly approaches it", {**STANDARDIZED, "lr": 0.9999, "epochs": 50}),
        ("oscillating", "oscillates", {"optimizer": "lion", "lr": 0.3}),
        ("oscillating", "oscillates", {"loss": "mae", "lr": 1000}),
        ("oscillating", "oscillates", {"l1": 30, "lr": 0.05}),
        ("crawling", "ill-conditioned", {**VALLEY, "lr": 1e-4, "epochs": 5000}),
        ("crawling", "ill-conditioned", {**VALLEY, **SGD, "lr": 1e-4, "epochs": 200}),
        ("crawling", "schedule", {**VALLEY, "lr": 1e-4, "epochs": 500, "schedule": "cosine"}),
        ("crawling", "more steps", {"lr": 1e-9, "epochs": 100}),
        ("hovering", "noise", {**SGD, "lr": 0.05, "epochs": 20}),
        ("hovering", "noise", {**SGD, "lr": 0.05, "epochs": 200, "optimizer": "adam"}),
        ("hovering", "noise", {**SGD, "lr": 0.1, "epochs": 50, "schedule": "power", "power": 0.1}),
        ("hovering", "noise", {"landscape": "bowl", "noise": 2, "lr": 0.05}),
        ("stuck", "local minimum", {"landscape": "rastrigin", "start": (4.2, 5.1)}),
        ("stuck", "local minimum", {"sample": "wave"}),
        ("stuck", "saddle", {"landscape": "saddle", "start": (1, 0)}),
        ("stuck", "saddle", {"model": "network", "start": (0, 0)}),
        ("stuck", "plateau", {"model": "network", "start": (1, 300), "lr": 0.1}),
        ("stuck", "plateau", {"landscape": "plateau", "start": (10, 10)}),
        ("stuck", "plateau", {"landscape": "plateau", "start": (3.8, 2.5), "epochs": 200}),
        ("oscillating", "oscillates", {"clip": 1, "lr": 1}),
        (
            "unfinished",
            "leave it at the noise floor",
            {**MINIBATCH, "holdout": 0.3, "lr": 0.04, "epochs": 15},
        ),
        ("diverged", "too large", {"formula": "sin(x)", "lr": 1e15}),
        ("unfinished", "No step", {"epochs": 0}),
        ("unfinished", "after 1 step,", {"epochs": 1}),
        ("unfinished", "tolerance", {**STANDARDIZED, "tolerance": 0.01}),
        ("unfinished", "epochs", {**STANDARDIZED, "lr": 0.99, "epochs": 50}),
        ("unfinished", "epochs", {**STANDARDIZED, **SGD, "lr": 0.001, "epochs": 3}),
        ("unfinished", "epochs", {**STANDARDIZED, **SGD, "lr": 5e-5, "epochs": 150, "optimizer": "adam"}),
    ],
    ids=str,
)
def test_diagnosis_status_and_message(status, expected_text, options):
    diagnosis = gdviz.fit(**options).diagnosis
    assert (diagnosis.status, expected_text in diagnosis.message) == (status, True), diagnosis.message
    assert len(diagnosis.message) < 200
    assert not re.search(r"[<|>]|\b(came|grew|ran|has stopped|was taken)\b", diagnosis.forecast)


def test_noisy_run_ending_near_minimum_is_at_noise_floor():
    long_run = gdviz.fit(**SGD, lr=0.05, epochs=200)
    distances = np.hypot(*(long_run.path[::80] - long_run.optimum).T)
    epochs = 20 + int(np.argmin(distances[20:]))
    assert distances[epochs] < 0.01 * distances[0]
    run = gdviz.fit(**SGD, lr=0.05, epochs=epochs)
    assert run.status == "hovering"
    assert "ends close by, but strays" in run.message


def test_sgd_on_sorted_rows_is_at_noise_floor():
    x = np.linspace(0, 1, 100)
    assert gdviz.fit(x, x**3, **SGD, order="file", lr=0.02, epochs=30).status == "hovering"


@pytest.mark.parametrize("lr", ["auto", 1e-6, 0.5])
def test_start_at_minimum_is_converged(lr):
    assert gdviz.fit(**STANDARDIZED, start=gdviz.fit().optimum, lr=lr, epochs=20).status == "converged"


@pytest.mark.parametrize("seed", range(150))
def test_diagnosis_matches_least_squares_at_any_scale(seed):
    rng = np.random.RandomState(seed)
    u, noise = rng.normal(size=(2, 25))
    x = (u + rng.normal(0, 2)) * 10 ** rng.uniform(-1, 1)
    y = (u + noise) * 10 ** rng.uniform(-12, 12)
    design_matrix = np.column_stack([x, np.ones(25)])
    optimum, lr_limit = np.linalg.lstsq(design_matrix, y)[0], 25 / np.linalg.norm(design_matrix, 2) ** 2
    lr_fraction = rng.choice([1e-4, 0.1, 0.5, 0.99, 1.01, 3])
    run = gdviz.fit(x, y, scale="none", lr=lr_fraction * lr_limit, epochs=rng.choice([2, 40, 3000]))
    relative_error = np.hypot(*(run.params - optimum)) / np.hypot(*optimum)
    assert (run.status == "diverged") == (lr_fraction > 1)
    assert (run.status == "converged") == (lr_fraction < 1 and relative_error <= 1e-3)
    assert run.status not in ("stuck", "hovering")


def test_start_on_stable_eigenvector_converges_above_lr_limit():
    statuses = [gdviz.fit(formula="0.1*x^2+2*y^2", start=(3, y), lr=0.6).status for y in (0, 1e-9)]
    assert statuses == ["converged", "diverged"]


def test_diagnosis_has_past_and_future_tense_messages():
    diagnosis = gdviz.fit().diagnosis
    assert (diagnosis.heading, diagnosis.forecast_heading) == ("Converged", "Will converge")
    assert diagnosis.message.startswith("It came within 1 % of the minimum in 82 steps and stays there")
    assert diagnosis.forecast.startswith("It will come within 1 % of the minimum in 82 steps and stay there")


def test_every_status_has_distinct_labels():
    assert len({label for status in Status for label in STATUS_LABELS[status]}) == 2 * len(Status)


def test_public_status_is_builtin_str():
    run = gdviz.fit(lr=1e-9, epochs=100)
    assert (run.status, run.diagnosis.heading) == ("crawling", "Slow convergence")
    assert type(run.status) is type(run.summary()["status"]) is str


@pytest.mark.parametrize(("remaining_steps", "status"), [(490, "unfinished"), (510, "crawling")])
def test_slow_convergence_requires_many_remaining_steps(remaining_steps, status):
    """The first step minimizes x exactly; y then decays by a constant factor per step."""
    decay_rate = 1 - 0.01 ** (1 / (4 + remaining_steps))
    run = gdviz.fit(formula=f"x^2 + {decay_rate} y^2", start=(0.99**0.5, 0.1), lr=0.5, epochs=4)
    assert run.status == status


@pytest.mark.parametrize(("start", "status"), [(2.05, "crawling"), (2.25, "stuck")])
def test_plateau_threshold_is_relative_to_quadratic_gradient(start, status):
    """Gradient × distance / excess loss is 0.13 for the first `start` and 0.064 for the second."""
    assert gdviz.fit(formula="-exp(-x^2)", start=[start], lr=1e-4, epochs=10).status == status


def test_plateau_without_minimum_is_stalled():
    x = np.arange(1959.0, 2023)
    run = gdviz.fit(x, 1.6 * x - 2820, model="network")
    assert run.status == "stuck"
    assert (
        "plateau, with almost no gradient, at a loss of 873.6; the lowest point found has 684.9"
        in run.message
    )


@pytest.mark.parametrize(
    "slopes", [(1, 2, 2.2), (1, 50, -4000), (2, 2.6, 2, 2.6, 2), (0, 1e-9, 2e-9)], ids=str
)
def test_external_path_diagnosis_omits_lr_and_epochs(slopes):
    run = gdviz.fit([1, 2, 3, 4], [2, 3, 5, 9], path=[(step, slope, -1) for step, slope in enumerate(slopes)])
    assert not re.search(r"\b(rate|epochs?)\b", run.message), run.message
