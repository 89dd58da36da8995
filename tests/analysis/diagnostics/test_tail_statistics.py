"""Boundary tests for the rules that distinguish oscillation from slow convergence."""

from types import SimpleNamespace

import numpy as np
import pytest

import gdviz
from gdviz.analysis.diagnostics.convergence import ConvergenceCriterion
from gdviz.analysis.diagnostics.tail_statistics import TailStatistics, is_oscillating

STEPS = np.arange(401)
ALTERNATING_SIGNS = (-1.0) ** STEPS


def make_tail_statistics(x, y=0.0):
    """Return statistics of the path (`x`, `y`) on x² + y², with initial distance and loss decrease 1."""
    base_run, path = gdviz.fit(formula="x^2 + y^2", start=(1, 0), lr=0.1, epochs=0), np.empty((len(STEPS), 2))
    path[:, 0], path[:, 1], path[0] = x, y, (1, 0)
    run = SimpleNamespace(**vars(base_run), get_points=path.__getitem__, get_stored_points=lambda: (1, path))
    run.steps = STEPS[-1]
    return TailStatistics(
        run, ConvergenceCriterion.from_run(run, base_run.objective.minima[0]), loss_decrease=1.0
    )


@pytest.mark.parametrize(("reverse_distance", "expected"), [(0.32, False), (0.35, True)])
def test_reversal_requires_path_length_twice_displacement(reverse_distance, expected):
    assert is_oscillating(np.array([[0], [1], [1 - reverse_distance]])) == expected


@pytest.mark.parametrize(("fraction", "expected"), [(0.48, True), (0.52, False)])
def test_approach_requires_halving_distance_per_quarter(fraction, expected):
    assert make_tail_statistics(fraction ** (STEPS / 100)).is_approaching == expected


@pytest.mark.parametrize(("center", "expected"), [(0.29, True), (0.31, False)])
def test_path_orbits_minimum_within_three_std(center, expected):
    assert make_tail_statistics(center, 0.1 * ALTERNATING_SIGNS).is_orbiting() == expected


@pytest.mark.parametrize(("center", "expected"), [(0.048, True), (0.052, False)])
def test_path_orbits_minimum_within_five_percent_of_initial_distance(center, expected):
    assert make_tail_statistics(center, 0.001 * ALTERNATING_SIGNS).is_orbiting() == expected


def test_steady_progress_is_not_orbiting():
    assert not make_tail_statistics(1 - STEPS / 450, 0.01 * ALTERNATING_SIGNS).is_orbiting()


@pytest.mark.parametrize(
    ("offset_loss", "oscillation_loss", "expected"),
    [(0, 0.021, True), (0, 0.019, False), (0.2, 0.21, True), (0.2, 0.19, False)],
)
def test_oscillation_must_be_visible_and_half_of_loss(offset_loss, oscillation_loss, expected):
    assert (
        make_tail_statistics(
            np.sqrt(offset_loss), np.sqrt(oscillation_loss) * ALTERNATING_SIGNS
        ).has_visible_oscillation()
        == expected
    )


@pytest.mark.parametrize(("loss_decrease", "expected"), [(0.019, True), (0.021, False)])
def test_flat_loss_threshold_is_two_percent_of_loss_decrease(loss_decrease, expected):
    assert make_tail_statistics(np.sqrt(0.5 - loss_decrease * STEPS / 200)).is_loss_flat() == expected


def test_flat_loss_detection_ignores_few_spikes():
    assert make_tail_statistics(0.5 + (STEPS > 394)).is_loss_flat()
    assert not make_tail_statistics(0.5 + (STEPS > 390)).is_loss_flat()


def test_remaining_steps_are_extrapolated_from_second_half():
    assert make_tail_statistics(0.1 ** (STEPS / 400)).estimate_remaining_steps() == pytest.approx(
        800, rel=0.01
    )
