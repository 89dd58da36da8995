"""Forecasts of further steps: simulated, then extrapolated only where theory is exact."""

from bisect import bisect_left
from typing import NamedTuple

import numpy as np

from gdviz.analysis.diagnostics.convergence import (
    MIN_STABLE_FRACTION,
    ConvergenceCriterion,
    get_min_stable_steps,
)
from gdviz.training.stability import compute_decay_rates, has_linear_update
from gdviz.training.trainer import Trainer
from gdviz.utils.arrays import Floats
from gdviz.utils.budgets import TRIAL_BUDGET

LOOKAHEAD_STEPS = 4096  # enough steps to show the trend, after which the closed form can take over
STEP_OVERHEAD_COST = 10  # fixed cost per step, in row evaluations


class Forecast(NamedTuple):
    """The result of continuing a run past its last step."""

    remaining_steps: float | None  # additional steps to converge, if known
    lookahead_steps: int  # number of steps simulated
    final_point: Floats  # last simulated iterate
    overflows: bool = False


def estimate_cost(run: Trainer, steps: int) -> int:
    """Return the cost of `steps` steps of `run`, in row evaluations.

    Parameters
    ----------
    run : Trainer
        Provides the cost of one batch.
    steps : int
        Number of steps.
    """
    return steps * (run.batches.cost + STEP_OVERHEAD_COST)


def _get_max_steps(run: Trainer) -> int:
    return max(TRIAL_BUDGET // 2 // estimate_cost(run, 1), int(MIN_STABLE_FRACTION * run.steps), 1)


def run_lookahead(run: Trainer) -> Forecast:
    """Continue `run` for at most `LOOKAHEAD_STEPS` steps at its final learning rate."""
    lookahead_steps = 0
    for chunk in run.replay_steps(run.steps, min(LOOKAHEAD_STEPS, _get_max_steps(run))):
        lookahead_steps += len(chunk.points)
    return Forecast(None, lookahead_steps, chunk.points[-1], chunk.has_overflowed)


def forecast_convergence(run: Trainer, criterion: ConvergenceCriterion) -> Forecast:
    """Forecast how many more steps `run` needs to satisfy `criterion`.

    Requires a constant learning rate, since a longer run would have a different schedule.
    """
    objective, batches = run.objective, run.batches
    is_exact = (
        objective.curvature_range
        and objective.is_smooth
        and has_linear_update(run.config)
        and not batches.is_noisy
    )
    max_steps = min(LOOKAHEAD_STEPS, _get_max_steps(run)) if is_exact else _get_max_steps(run)
    # All steps from `entry_step` to `current_step` satisfy the criterion.
    current_step, entry_step = run.steps, run.steps + 1
    for chunk in run.replay_steps(
        run.steps, max_steps + get_min_stable_steps(run.steps + max_steps, batches)
    ):
        outside_steps = current_step + 1 + np.flatnonzero(~criterion.is_satisfied(chunk.points))
        current_step += len(chunk.points)
        starts, ends = np.r_[entry_step, outside_steps + 1], np.r_[outside_steps, current_step + 1]
        is_long = ends - starts > get_min_stable_steps(run.steps, batches)
        for start, end in zip(starts[is_long], ends[is_long], strict=True):
            if end - start > get_min_stable_steps(start, batches):
                return Forecast(float(start - run.steps), current_step - run.steps, chunk.points[-1])
        entry_step = int(starts[-1])
        if entry_step > run.steps + max_steps:
            break
    lookahead_steps, final_point = min(entry_step, current_step) - run.steps, chunk.points[-1]
    remaining_steps = (
        _predict_quadratic_steps(run, criterion, final_point)
        if is_exact and not chunk.has_overflowed
        else None
    )
    return Forecast(
        None if remaining_steps is None else current_step - run.steps + remaining_steps,
        lookahead_steps,
        final_point,
        chunk.has_overflowed,
    )


def _predict_quadratic_steps(run: Trainer, criterion: ConvergenceCriterion, point: Floats) -> float | None:
    """Return the steps from `point` to convergence on a quadratic loss, or None if it is never reached.

    The offset along each eigenvector of the Hessian decays at its own exponential rate.
    """
    objective = run.objective
    assert objective.curvature_range is not None
    curvatures, eigenvectors = np.linalg.eigh(objective.compute_hessian(point))
    curvatures = curvatures.clip(*objective.curvature_range)
    # The known minimum curvature is more accurate than the computed eigenvalue.
    curvatures[len(objective.flat_directions)] = objective.curvature_range[0]
    squared_offsets = ((point - criterion.minimum.point) @ eigenvectors) ** 2
    decay_rates = compute_decay_rates(run.config, run.config.lr, curvatures)
    step_counts = 10 ** np.arange(0, 30, 0.005)

    def has_converged_after(steps: float) -> bool:
        residuals = squared_offsets * np.exp(-2 * decay_rates * steps)
        return bool(
            residuals.sum() <= criterion.radius**2
            and residuals @ curvatures / 2 * objective.loss_scale <= criterion.loss_tolerance
        )

    index = bisect_left(step_counts, True, key=has_converged_after)
    return float(step_counts[index]) if index < len(step_counts) and decay_rates.min() > 0 else None
