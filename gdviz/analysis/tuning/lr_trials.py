"""Trial runs of a learning rate: how close each gets to a minimum, and whether it is stable."""

from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from gdviz.analysis.diagnostics.convergence import (
    CONVERGENCE_TOLERANCE,
    MIN_STABLE_STEPS,
    ROUNDING_TOLERANCE,
    ConvergenceCriterion,
    find_convergence_step,
    find_nearby_minimum,
    has_stable_convergence,
    sample_steps,
)
from gdviz.analysis.diagnostics.tail_statistics import VISIBLE_LOSS_FRACTION, compute_rms
from gdviz.models.common.capabilities import Supervised
from gdviz.objectives.base import BaseObjective, Minimum
from gdviz.objectives.minima import find_local_minimum, is_plateau
from gdviz.training.batches import Batches
from gdviz.training.config import TrainingConfig
from gdviz.training.trainer import Trainer
from gdviz.utils.arrays import Floats, compute_norm
from gdviz.utils.budgets import TRIAL_BUDGET
from gdviz.utils.formatting import round_down
from gdviz.utils.option_types import MAX_MAGNITUDE

STEP_OVERHEAD_COST = 100  # fixed cost per step, in row evaluations; limits a trial to 100,000 steps
MIN_TRIAL_STEPS = 1000  # a short run gets the learning rate that would suit a run to convergence
# Relative errors, with a margin for the real run to differ from its trial.
ACCEPTABLE_ERROR, ACCEPTABLE_NOISY_ERROR = 0.7, 0.3
FULL_CONVERGENCE_FACTOR = 3  # multiple of the steps to converge: nine digits of accuracy instead of three
MIN_NOISY_RADIUS = 1e-4  # lower bound on a noisy trial's radius, as a fraction of `parameter_scale`
EVALUATION_COUNT = 48  # loss evaluations in the first steps, and as many over the rest


class Trial(NamedTuple):
    """The result of a trial run at learning rate `lr`."""

    lr: float
    relative_error: float  # final error as a multiple of the convergence tolerance
    is_acceptable: bool = False
    steps: int = 0  # steps to become stationary
    is_unstable: bool = False  # the loss oscillates or ends above its initial value
    is_stationary: bool = False
    # If the run cycles around a nonsmooth point: the minimum factor by which `lr` is too high.
    oscillation_ratio: float = 0.0


def get_max_trial_steps(objective: BaseObjective, config: TrainingConfig) -> int:
    """Return the number of steps that fit in `TRIAL_BUDGET`, at least `MIN_STABLE_STEPS`."""
    return max(TRIAL_BUDGET // (Batches(objective, config).cost + STEP_OVERHEAD_COST), MIN_STABLE_STEPS)


def round_lr(lr: float) -> float:
    """Clip `lr` to the supported range and round it down to two significant digits."""
    return round_down(min(max(lr, 1e-300), MAX_MAGNITUDE), 2)


def compute_unit_lr_distance(config: TrainingConfig, gradient: float, steps: int) -> np.float64:
    """Return the distance that the optimizer moves in `steps` steps of constant `gradient`, at `lr` = 1."""
    distance, state = np.float64(0), (0.0,) * len(config.optimizer.state_names)
    for _ in range(steps):
        update, state = config.optimizer.update_fn(0.0, np.float64(gradient), 1.0, state, config.settings)
        distance += abs(update)
    return distance


def _select_trial_objective(objective: BaseObjective, start: Floats) -> BaseObjective:
    """Return the subsampled objective, or `objective` if the subsample is unrepresentative.

    It is unrepresentative if its minimum has a visibly higher full-data loss than `start`.
    """
    subsampled = objective.subsampled
    if subsampled is objective or not isinstance(objective, Supervised):
        return subsampled
    best_minimum = subsampled.find_nearest_best_minimum(start)
    if not best_minimum:  # sparse columns can make only the sample separable
        return objective if objective.is_convex and objective.minima else subsampled
    initial_loss, final_loss = objective.compute_loss([start, best_minimum.point])
    is_representative = final_loss < initial_loss + VISIBLE_LOSS_FRACTION * objective.baseline_loss
    return subsampled if is_representative else objective


class TrialRunner:
    """A runner of trials that share an objective and a config and differ in learning rate."""

    def __init__(self, objective: BaseObjective, config: TrainingConfig) -> None:
        self.start = objective.transform.from_data(config.start)
        self.objective = _select_trial_objective(objective, self.start)
        self.is_noisy = Batches(objective, config).is_noisy
        self._acceptable_error = ACCEPTABLE_NOISY_ERROR if self.is_noisy else ACCEPTABLE_ERROR
        is_time_invariant = not self.is_noisy and config.schedule.name == "constant"
        steps = max(config.steps, MIN_TRIAL_STEPS if is_time_invariant and self.initial_basin_minimum else 1)
        self.config = replace(
            config, steps=min(steps, get_max_trial_steps(self.objective, config)), tolerance=None
        )
        if self.objective is not objective and config.order == "shuffle":
            # The sample's short epochs would cancel noise that long ones do not.
            self.config = replace(self.config, order="replace")

    @cached_property
    def initial_basin_minimum(self) -> Minimum | None:
        """The minimum of the initial basin, or None if it is a plateau or negligibly shallow."""
        objective, minimum = self.objective, find_local_minimum(self.objective, self.start)
        if minimum is None or objective.is_convex:
            return minimum
        initial_loss, min_loss = objective.compute_loss(self.start), (objective.lowest_point or minimum).loss
        is_shallow = initial_loss - minimum.loss < CONVERGENCE_TOLERANCE * (initial_loss - min_loss)
        is_flat = not (objective.minima and objective.is_best_loss(minimum.loss)) and is_plateau(
            objective, minimum.point
        )
        return None if is_shallow or is_flat else minimum

    def run_trial(self, lr: float) -> Trial:
        """Train with `lr`, rounded by `round_lr`, and evaluate the run."""
        run = self._train_with_lr(lr := round_lr(lr))
        early_step_count = min(EVALUATION_COUNT, run.steps)
        steps = np.r_[:early_step_count, sample_steps(run, early_step_count, run.steps, EVALUATION_COUNT)]
        points = run.get_points(steps)
        losses, criterion = self.objective.compute_loss(points), self._build_criterion(run)
        if criterion is None:  # any stable learning rate is acceptable, even if the loss overflows to -inf
            relative_error = 0.0
        elif run.stop_reason in ("overflowed", "undefined"):
            relative_error = np.inf
        else:
            relative_error = self._compute_relative_error(run, criterion)
        # Near the minimum, noise or a nonsmooth point increases the loss slightly at any learning rate.
        is_nonsmooth_fit = isinstance(self.objective, Supervised) and not self.objective.is_smooth
        loss_tolerance = criterion.loss_tolerance if criterion else np.inf
        noise = loss_tolerance if self.is_noisy or is_nonsmooth_fit else 0.0
        # With noise, the real run may end at the loss of any of the later steps.
        final_loss = losses[2 * steps >= run.steps].max() if self.is_noisy else losses[-1]
        has_loss_increased = not final_loss <= losses[0] and (criterion is None or relative_error > 1)
        if has_loss_increased or relative_error == np.inf or self._is_unstable(losses, noise):
            return Trial(lr, np.inf, is_unstable=True)
        if criterion is None:
            return Trial(lr, relative_error, is_acceptable=True)
        displacement = points[-1] - points[0]
        relative_displacement = max(
            np.abs(displacement / self.objective.parameter_scale).max(),
            compute_norm(displacement) / (criterion.initial_distance or 1),
        )
        step_count = run.steps
        if run.stop_reason is None:  # the trial ended as soon as its error was acceptable
            step_count = FULL_CONVERGENCE_FACTOR * (find_convergence_step(run, criterion) or 0)
        return Trial(
            lr,
            relative_error,
            is_acceptable=relative_error <= self._acceptable_error,
            steps=step_count,
            is_stationary=relative_displacement < CONVERGENCE_TOLERANCE,
            oscillation_ratio=self._compute_oscillation_ratio(run, criterion),
        )

    def is_stable(self, lr: float) -> bool:
        """Return whether `lr` is stable. Accuracy is not checked, so a short run suffices."""
        steps = min(max(self.config.steps // 4, MIN_TRIAL_STEPS), self.config.steps)
        run = Trainer(self.objective, replace(self.config, lr=lr, steps=steps))
        while run.stop_reason is None:
            first_step = run.steps
            run.run_chunk()
            checked_steps = np.r_[0, first_step : min(first_step + EVALUATION_COUNT, run.steps + 1)]
            if self._is_unstable(self.objective.compute_loss(run.get_points(checked_steps)), noise=0):
                return False
        return run.stop_reason in ("steps", "stationary")

    def _train_with_lr(self, lr: float) -> Trainer:
        """Train with `lr`, stopping once the error is acceptable if the optimizer is proportional.

        The steps of such an optimizer shrink with the gradient, so it cannot leave the minimum again.
        """
        run = Trainer(self.objective, replace(self.config, lr=lr))
        can_end_early = (
            self.initial_basin_minimum
            and self.config.optimizer.is_proportional
            and self.config.until_converged
        )
        next_check_step = MIN_TRIAL_STEPS
        while run.stop_reason is None:
            run.run_chunk()
            if can_end_early and run.steps >= next_check_step and run.stop_reason is None:
                next_check_step, criterion = run.steps * 3 // 2, self._build_criterion(run)
                if criterion and self._compute_relative_error(run, criterion) <= self._acceptable_error:
                    break
        return run

    def _is_unstable(self, losses: Floats, noise: float) -> bool:
        """Return whether `losses` ever exceed their initial value by more than `noise`.

        For full-batch descent without optimizer state, any visible increase counts.
        """
        tolerance = noise + ROUNDING_TOLERANCE * abs(losses[0])
        if self.is_noisy or self.config.optimizer.state_names:
            return not losses.max() <= losses[0] + tolerance
        return (
            not np.diff(losses).max(initial=0)
            <= VISIBLE_LOSS_FRACTION * (losses[0] - losses.min()) + tolerance
        )

    def _build_criterion(self, run: Trainer) -> ConvergenceCriterion | None:
        """Return the criterion for the minimum nearest the end of `run`, or None if there is no target.

        A minimum outside the initial basin qualifies only if its loss is no higher.
        """
        objective = self.objective
        initial_minimum = self.initial_basin_minimum
        final_point = run.get_points(-1)
        if initial_minimum is None:  # a curve's best fit may lie at infinity; then only the loss counts
            if isinstance(objective, Supervised) and objective.lowest_point and not objective.minima:
                return ConvergenceCriterion.from_run(run, objective.lowest_point)._replace(radius=np.inf)
            return None
        best_minimum = (
            find_nearby_minimum(objective, final_point)
            if objective.is_convex
            else objective.find_nearest_best_minimum(final_point)
        )
        nearest_minimum = objective.find_nearest_minimum(final_point)
        if nearest_minimum and not nearest_minimum.loss <= initial_minimum.loss:
            nearest_minimum = None
        minima = filter(None, [initial_minimum, best_minimum, nearest_minimum])
        target_minimum = min(minima, key=lambda minimum: compute_norm(minimum.point - final_point))
        criterion = ConvergenceCriterion.from_run(run, target_minimum)
        # Otherwise, with noise and a start at the minimum, the smallest learning rate would always win.
        min_radius = self.is_noisy * MIN_NOISY_RADIUS * float(objective.parameter_scale.min())
        return criterion._replace(radius=max(criterion.radius, min_radius))

    def _compute_relative_error(self, run: Trainer, criterion: ConvergenceCriterion) -> float:
        """Return the RMS relative error of the last tenth of a noisy run, else the last steps' maximum."""
        if self.is_noisy:
            tail_steps = sample_steps(run, run.steps * 9 // 10, run.steps, EVALUATION_COUNT)
            relative_errors = criterion.compute_relative_errors(run.get_points(tail_steps))
            relative_error = max(compute_rms(relative_errors), relative_errors[-1])
        else:
            tail_length = 1 if run.stop_reason == "stationary" else MIN_STABLE_STEPS
            tail_points = run.get_points(slice(-tail_length, None))
            relative_error = criterion.compute_relative_errors(tail_points).max()
        # Noise at a constant learning rate never converges stably, and on a smooth loss a proportional
        # optimizer never leaves the minimum.
        has_decaying_steps = self.config.optimizer.is_proportional and self.objective.is_smooth
        can_leave = self.config.schedule.needs_total_steps if self.is_noisy else not has_decaying_steps
        is_transient = relative_error < 1 and can_leave and not has_stable_convergence(run, criterion)
        return float(1 + relative_error if is_transient else relative_error)

    def _compute_oscillation_ratio(self, run: Trainer, criterion: ConvergenceCriterion) -> float:
        """Return the factor by which the learning rate is too high at a nonsmooth minimum, or 0.

        There, both the distance and the excess loss are proportional to the learning rate.
        """
        if run.stop_reason != "cycling" or self.objective.is_smooth:
            return 0.0
        points = run.get_points(slice(run.steps - min(run.steps // 4, MIN_TRIAL_STEPS), None))
        excess_loss = self.objective.compute_loss(points[-EVALUATION_COUNT:]).max() - criterion.minimum.loss
        loss_ratio = excess_loss / criterion.loss_tolerance
        distance_ratio = criterion.compute_distances(points).max() / criterion.radius
        return float(max(distance_ratio / ACCEPTABLE_ERROR, loss_ratio / ACCEPTABLE_ERROR**2))
