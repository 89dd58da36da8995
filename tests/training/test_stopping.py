from types import SimpleNamespace

import numpy as np
import pytest

import gdviz
from gdviz.analysis.diagnostics.convergence import CONVERGENCE_TOLERANCE
from gdviz.objectives.transforms import ParameterTransform
from gdviz.training.stopping import (
    DEGENERATE_TOLERANCE,
    find_cycle_step,
    find_degenerate_stop,
    find_stationary_epoch,
)

ALTERNATING_SIGNS = (-1.0) ** np.arange(8)


def find_stationary_step(path, is_smooth=True):
    objective = SimpleNamespace(
        transform=ParameterTransform(), parameter_scale=np.ones(1), is_smooth=is_smooth, subsampled=None
    )
    return find_stationary_epoch(path[:, None], objective)


@pytest.mark.parametrize(("position", "max_step_size"), [(1, 1e-9), (1e4, 1e-7), (0, 1e-15)])
def test_run_is_stationary_after_three_steps_within_tolerance(position, max_step_size):
    assert [
        find_stationary_step(position + factor * max_step_size * np.arange(8)) for factor in (0.9, 1.1)
    ] == [3, 0]


def test_nonsmooth_run_is_stationary_with_small_oscillation():
    paths = (0.45e-6 * ALTERNATING_SIGNS, 0.55e-6 * ALTERNATING_SIGNS, 1e-7 * np.arange(8))
    assert [find_stationary_step(1 + path, is_smooth=False) for path in paths] == [3, 0, 0]


def detect_cycle_between_bounds(first_bounds, second_bounds):
    """Detect a cycle in two windows that oscillate within `first_bounds` and `second_bounds`."""
    path = np.r_[np.zeros(128), np.tile(first_bounds, 32), np.tile(second_bounds, 32)][:, None]
    return find_cycle_step(path.__getitem__, 0, 256)


def test_cycle_requires_matching_bounds_and_center():
    assert [detect_cycle_between_bounds((-margin, 1 + margin), (0, 1)) for margin in (0.14, 0.16)] == [
        256,
        None,
    ]
    assert [detect_cycle_between_bounds((shift, 1 + shift), (0, 1)) for shift in (0.019, 0.021)] == [
        256,
        None,
    ]


def find_stop(path, formula="x^4"):
    """Return the step at which `path`, an array with one value of x for each step, is stopped."""
    objective = gdviz.fit(formula=formula, lr=0.01, epochs=1).objective
    with np.errstate(all="ignore"):
        return find_degenerate_stop(objective, path[:, None].__getitem__, 0, len(path) - 1)


@pytest.mark.parametrize(("distance", "expected"), [(0.00099, 64), (0.00101, None)])
def test_degenerate_stop_requires_convergence_tolerance(distance, expected):
    assert DEGENERATE_TOLERANCE == CONVERGENCE_TOLERANCE
    assert find_stop(np.r_[1, np.full(200, distance)]) == expected


@pytest.mark.parametrize(("convergence_step", "expected"), [(48, 64), (49, 96), (73, 128)])
def test_degenerate_stop_requires_last_quarter_within_tolerance(convergence_step, expected):
    assert find_stop(np.r_[np.ones(convergence_step), np.full(200, 1e-4)]) == expected


@pytest.mark.parametrize(
    ("formula", "expected"), [("x^2", None), ("abs(x)^2.5", None), ("abs(x)^2.7", 64), ("x^3", None)]
)
def test_degenerate_stop_requires_minimum_flatter_than_quadratic(formula, expected):
    assert find_stop(np.r_[1, np.full(200, 1e-4)], formula) == expected
