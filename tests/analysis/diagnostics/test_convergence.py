"""Boundary tests for each threshold of the "converged" and "diverged" criteria."""

import numpy as np
import pytest

import gdviz
from gdviz.analysis.diagnostics import convergence
from gdviz.analysis.diagnostics.convergence import (
    ConvergenceCriterion,
    find_convergence_step,
    find_nearby_minimum,
    get_min_stable_steps,
    has_loss_diverged,
    is_lower,
)
from gdviz.training import history

X = np.arange(50.0)
NOISE = np.tile([2.0, -2.0, -1.0, 1.0, 0.0], 10)


def run_to_distance_fraction(fraction, steps=100, **options):
    """Return a run on x² that ends at `fraction` of its initial distance; a step scales x by 1 − 2η."""
    return gdviz.fit(formula="x^2", start=[1], lr=(1 - fraction ** (1 / steps)) / 2, epochs=steps, **options)


@pytest.mark.parametrize(("fraction", "noise"), [(1e-3, 0), (1e-2, 1e-9)])
def test_distance_tolerance_is_relative_to_initial_distance(fraction, noise):
    assert run_to_distance_fraction(0.98 * fraction, noise=noise).status == "converged"
    assert run_to_distance_fraction(1.02 * fraction, noise=noise).status == "unfinished"


def test_convergence_requires_r_squared_within_tolerance():
    y = 101325 + 0.5 * X + NOISE
    best_r_squared = np.corrcoef(X, y)[0, 1] ** 2
    long_run = gdviz.fit(X, y, lr=0.01, epochs=1000)
    required_steps = next(
        step for step in range(400, 1000) if best_r_squared - long_run.score(X, y, step) < 1e-3
    )
    statuses = [
        gdviz.fit(X, y, lr=0.01, epochs=steps).status for steps in (400, required_steps - 1, required_steps)
    ]
    assert statuses == ["unfinished", "unfinished", "converged"]
    short_run = gdviz.fit(X, y, lr=0.01, epochs=400)
    assert "short of the best fit" in short_run.message
    assert gdviz.fit(X, y, **short_run.options | short_run.fix).status == "converged"


def test_sgd_fit_worse_than_baseline_is_not_converged(find_public_file):
    wine = np.loadtxt(find_public_file("winequality-red.csv"), delimiter=";", skiprows=1)
    run = gdviz.fit(wine[:, 10], wine[:, 7], scale="none", method="sgd")
    assert (run.status, run.fix) == ("crawling", {"scale": "standard"})


@pytest.mark.parametrize(
    "y", [np.full(50, 0.3), 0.3 + 1e-16 * NOISE], ids=["constant", "constant up to rounding"]
)
def test_constant_target_uses_distance_criterion(y):
    assert gdviz.fit(X / 25, y, scale="none").status == "converged"


def test_target_variation_in_twelfth_digit_is_significant():
    assert gdviz.fit(X / 25, 1 + 1e-12 * X, scale="none", lr=0.1, epochs=600).status == "unfinished"


def test_convergence_step_uses_one_percent_tolerances():
    assert run_to_distance_fraction(1e-6, steps=299).diagnosis.convergence_step == 100
    y = 101325 + 0.5 * X + NOISE
    run = gdviz.fit(X, y)
    excess_loss = run.train_loss(np.arange(run.steps + 1)) - run.objective.minima[0].loss
    assert run.diagnosis.convergence_step == np.argmax(excess_loss < 0.01 * y.var()) > 21


@pytest.mark.parametrize(
    ("steps", "options", "expected_steps"),
    [(8, {}, 10), (400, {}, 100), (8, {"method": "sgd"}, 100), (8, {"method": "sgd", "rows": 500}, 500)],
)
def test_min_stable_steps_cover_quarter_run_and_epoch(steps, options, expected_steps):
    assert get_min_stable_steps(steps, gdviz.fit(lr=0.01, epochs=0, **options).batches) == expected_steps


def test_passing_through_minimum_is_not_convergence():
    run = gdviz.fit(scale="standard", optimizer="momentum", lr=0.5, epochs=1)
    assert run.params == pytest.approx(run.optimum)
    assert run.status == "unfinished"
    assert "passes the minimum" in run.message


def test_divergence_threshold_is_million_times_initial_loss():
    assert has_loss_diverged(2.0, np.array([1.9e6, 2.1e6])).tolist() == [False, True]
    assert has_loss_diverged(0.0, np.array([2.9e6, 3.1e6]), min_loss=-3.0).tolist() == [False, True]
    assert not has_loss_diverged(0.0, 1.0)
    x = np.linspace(5, 22, 40)
    assert gdviz.fit(x, x + np.sin(x), optimizer="radam", scale="none", lr=1, epochs=100).status == "diverged"


def test_run_starting_at_minimum_is_not_diverged():
    run = gdviz.fit(formula="x^2 + y^2", start=(1e-20, 0), optimizer="lion", lr=0.1, epochs=101)
    assert run.train_loss() > 1e6 * run.train_loss(0)
    assert run.status == "oscillating"


def test_minima_comparison_is_relative_to_loss_decrease():
    assert is_lower(1.0, 1 + np.array([0.9e-5, 1.1e-5]), initial_loss=11.0).tolist() == [False, True]


@pytest.mark.parametrize("start", [(0, -3), (0, 4)])
def test_any_point_of_minimum_manifold_is_converged(start):
    run = gdviz.fit([0, 0, 1, 1], [0, 1, 0, 1], loss="mae", start=start, lr=0.1, epochs=200)
    assert (run.status, run.train_loss()) == ("converged", pytest.approx(0.5, abs=1e-9))
    assert run.optimum == pytest.approx(run.params, abs=1e-2)


def test_drift_along_flat_directions_meets_criterion():
    x = np.c_[X, 2 * X]
    run = gdviz.fit(x, X + NOISE, scale="standard", epochs=100)
    criterion = ConvergenceCriterion.from_run(run, run.diagnosis.reached_minimum)
    assert criterion.is_satisfied(run.get_points([-1]) + 5 * run.objective.flat_directions).all()


def test_convergence_step_is_independent_of_history_stride(monkeypatch):
    def find_downsampling_and_convergence_step():
        run = gdviz.fit(X, 1e4 + X + NOISE, lr=1e-4, epochs=100_000)
        return run.get_stored_points()[0] > 1, find_convergence_step(
            run, ConvergenceCriterion.from_run(run, run.objective.minima[0])
        )

    _, expected_step = find_downsampling_and_convergence_step()
    monkeypatch.setattr(history, "MAX_FULL_PATH_BYTES", 1000)
    monkeypatch.setattr(history, "MAX_DOWNSAMPLED_BYTES", 1000)
    monkeypatch.setattr(convergence, "PROBE_BUDGET", 20)
    assert find_downsampling_and_convergence_step() == (True, expected_step)


def test_large_dataset_diagnosis_uses_few_loss_evaluations(monkeypatch):
    run = gdviz.fit(sample="large", rows=40_000, loss="huber", lr=0.1, epochs=400)
    assert run.objective.minima
    loss_fn, evaluation_counts = run.objective.compute_loss, []
    monkeypatch.setattr(
        run.objective,
        "compute_loss",
        lambda points: evaluation_counts.append(np.size(points) // 2) or loss_fn(points),
    )
    assert run.status == "converged"
    assert sum(evaluation_counts) == 8


def test_rounding_tolerances_for_loss_and_minimum_manifold():
    assert is_lower(1.0, 1 + np.array([0.9e-14, 1.1e-14]), initial_loss=1.0).tolist() == [False, True]
    objective = gdviz.fit([0, 0, 1, 1], [0, 1, 0, 1], loss="mae", scale="none", epochs=0).objective
    offset_points = [np.array([0, 1 + offset]) for offset in (0.4e-9, 0.6e-9)]
    assert [
        np.array_equal(find_nearby_minimum(objective, point).point, point) for point in offset_points
    ] == [True, False]
