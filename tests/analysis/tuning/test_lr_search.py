"""The learning-rate search, with stubbed trial outcomes."""

import numpy as np
import pytest

import gdviz
from gdviz.analysis.tuning import defaults
from gdviz.analysis.tuning.lr_search import search_lr
from gdviz.analysis.tuning.lr_trials import Trial, TrialRunner, get_max_trial_steps


@pytest.fixture
def run_lr_search(monkeypatch):
    """Return a function that searches from an initial guess of 1, with three grid points per decade."""

    def search_with_errors(get_error):
        def make_fake_trial(_, lr):
            relative_error = get_error(round(3 * np.log10(lr)))
            return Trial(
                lr, relative_error, is_acceptable=relative_error < 1, is_unstable=relative_error == np.inf
            )

        run = gdviz.fit(optimizer="adam", lr=1, epochs=1)
        monkeypatch.setattr(TrialRunner, "run_trial", make_fake_trial)
        return round(3 * np.log10(search_lr(1.0, run.objective, run.config).lr))

    return search_with_errors


@pytest.mark.parametrize(("acceptable_index", "expected_index"), [(2, 2), (3, 0), (-2, -2), (-3, 0)])
def test_search_stops_after_two_failed_trials(run_lr_search, acceptable_index, expected_index):
    assert (
        run_lr_search(lambda grid_index: 0.5 if grid_index == acceptable_index else 5 + abs(grid_index))
        == expected_index
    )


@pytest.mark.parametrize(("acceptable_index", "expected_index"), [(-43, -43), (-50, -44)])
def test_unstable_lr_is_reduced_over_fifteen_decades(run_lr_search, acceptable_index, expected_index):
    assert (
        run_lr_search(lambda grid_index: 0.5 if grid_index == acceptable_index else np.inf) == expected_index
    )


@pytest.mark.parametrize(("relative_error", "steps"), [(8.9, 10_000), (9.1, 2000)])
def test_longer_run_requires_ten_percent_improvement(monkeypatch, relative_error, steps):
    monkeypatch.setattr(
        defaults,
        "_find_best_lr",
        lambda _, config: Trial(0.01, 10 if config.steps == 2000 else relative_error),
    )
    assert gdviz.fit(landscape="bowl", noise=1).steps == steps


def test_trial_steps_respect_budget():
    run = gdviz.fit(lr=0.1)
    assert get_max_trial_steps(run.objective, run.config) == 98_039


def test_short_run_trial_has_full_length_and_limited_evaluations(monkeypatch):
    run = gdviz.fit(optimizer="adam", lr=1, epochs=5)
    trial_runner, compute_loss, evaluation_counts = (
        TrialRunner(run.objective, run.config),
        run.objective.compute_loss,
        [],
    )
    monkeypatch.setattr(
        run.objective,
        "compute_loss",
        lambda points: evaluation_counts.append(np.size(points) // 2) or compute_loss(points),
    )
    assert trial_runner.run_trial(0.001).steps == 1000
    assert max(evaluation_counts) == 96
