"""What the rules of a diagnosis know about a finished run. Each fact is computed when first needed."""

from enum import StrEnum
from functools import cached_property

import numpy as np

from gdviz.analysis.diagnostics.causes import detect_newton_failure
from gdviz.analysis.diagnostics.convergence import (
    LOOSE_TOLERANCE,
    ConvergenceCriterion,
    compute_loss_tolerance,
    find_nearby_minimum,
    has_loss_diverged,
    has_stable_convergence,
    is_lower,
    is_time_invariant,
)
from gdviz.analysis.diagnostics.diagnosis import Cause, DetectedCause
from gdviz.analysis.diagnostics.forecast import Forecast, forecast_convergence, run_lookahead
from gdviz.analysis.diagnostics.tail_statistics import (
    NEAR_DISTANCE_FRACTION,
    VISIBLE_LOSS_FRACTION,
    TailStatistics,
)
from gdviz.models.common.capabilities import LinearTerms, Supervised
from gdviz.objectives.base import Minimum
from gdviz.objectives.local_geometry import POSITION_TOLERANCE
from gdviz.objectives.minima import (
    find_asymptotic_limit,
    find_local_minimum,
    is_near_minimum,
    is_plateau,
    is_saddle,
)
from gdviz.training.stability import compute_lr_limit, is_unstable
from gdviz.training.trainer import Trainer
from gdviz.utils.arrays import Floats, compute_norms
from gdviz.utils.formatting import format_count, format_number

SHORT_RUN_STEPS = 500  # a run that needs at most this many more steps is not slow, whatever its loss curve
# For a convex loss, gradient norm × distance ≥ excess loss. On a plateau their ratio is below this.
PLATEAU_THRESHOLD = 0.1
OSCILLATION_STEPS = 8  # final steps in which an oscillating loss increases at least once


class StationaryKind(StrEnum):
    """The kind of a point with zero gradient. The values are used in messages."""

    MINIMUM = "minimum"
    MAXIMUM = "maximum"
    SADDLE = "saddle point"
    PLATEAU = "plateau"


class Evidence:
    """The facts that every objective provides. Points and distances are in the optimizer's space."""

    def __init__(self, run: Trainer) -> None:
        self.run, self.objective, self.config = run, run.objective, run.config
        endpoints = run.get_points([0, -1])
        self.initial_point, self.final_point = endpoints
        self.initial_loss, self.final_loss = map(float, self.objective.compute_loss(endpoints))

    @property
    def steps_text(self) -> str:
        """The step count with its noun, for messages."""
        return format_count(self.run.steps, "step")

    @property
    def loss_text(self) -> str:
        """The final loss, for messages."""
        return format_number(self.final_loss)

    @property
    def has_diverged(self) -> bool:
        """Whether the run overflowed, left the domain, or has a loss that grows without bound."""
        return self.run.stop_reason in ("overflowed", "undefined") or self._has_growing_loss()

    def _has_growing_loss(self) -> bool:
        return bool(has_loss_diverged(self.initial_loss, self.final_loss))

    @property
    def is_unbounded_descent(self) -> bool:
        """Whether a diverged run went downhill, on a loss that may have no lower bound."""
        return not self.objective.is_bounded_below and self.final_loss < min(self.initial_loss, 0)


class MinimumEvidence(Evidence):
    """The facts of an objective with `KnownMinima`: the run's basin, and its approach to that minimum."""

    # Divergence.

    @cached_property
    def lookahead(self) -> Forecast:
        """The result of a short continuation past the last step."""
        return run_lookahead(self.run)

    def _has_growing_loss(self) -> bool:
        run, config = self.run, self.config
        minimum = self.objective.find_nearest_best_minimum(self.initial_point)
        if minimum and self._compute_excess_distance(self.initial_point, minimum) <= 0:
            return False  # started at a minimum, so any loss is a large multiple of the initial loss
        if run.steps and has_loss_diverged(
            self.initial_loss, self.final_loss, minimum.loss if minimum else 0.0
        ):
            return True
        is_invariant = is_time_invariant(config, run.batches)
        if run.steps and is_invariant and minimum and is_unstable(self.objective, config):
            # A run with no component along the unstable direction does not diverge.
            return (
                self.lookahead.overflows
                or self._compute_excess_distance(self.lookahead.final_point, minimum) > 0
            )
        if self.final_loss <= self.initial_loss:
            return False
        return (not is_invariant and self.exceeds_lr_limit) or self.lookahead.overflows

    def _compute_excess_distance(self, point: Floats, minimum: Minimum) -> float:
        """Return the distance from `point` to `minimum`, minus the rounding error of the latter."""
        return float(
            compute_norms(point - minimum.point) - self.objective.estimate_rounding_error(minimum.point)
        )

    @cached_property
    def lr_limit(self) -> float | None:
        """The largest stable learning rate for the full-batch gradient, if known."""
        return compute_lr_limit(self.objective, self.config)

    @property
    def exceeds_lr_limit(self) -> bool:
        """Whether the learning rate, scaled by a batch's fraction of the gradient, is above `lr_limit`."""
        return bool(self.lr_limit and self.config.lr * self.run.batches.gradient_fraction > self.lr_limit)

    @property
    def is_lr_responsible(self) -> bool:
        """Whether the learning rate sets the step size, as opposed to a step override or a line search."""
        return not (self.config.step_override or self.config.optimizer.has_line_search)

    @property
    def is_unbounded_descent(self) -> bool:
        objective = self.objective
        lowest_loss = min(
            self.initial_loss, objective.lowest_point.loss if objective.lowest_point else np.inf
        )
        return not (objective.is_bounded_below or objective.curvature_range) and self.final_loss < lowest_loss

    # The stationary point downhill from the final point.

    @property
    def has_single_basin(self) -> bool:
        """Whether the loss is convex or quadratic, so that every minimum is global."""
        return bool(self.objective.is_convex or self.objective.curvature_range)

    @cached_property
    def criterion(self) -> ConvergenceCriterion | None:
        """The criterion for the stationary point downhill from the final point, or None."""
        minimum = find_nearby_minimum(self.objective, self.final_point)
        if minimum is None and not self.objective.is_convex and not self.lookahead.overflows:
            # The run may have left the basin only temporarily.
            minimum = find_local_minimum(self.objective, self.lookahead.final_point)
        return minimum and ConvergenceCriterion.from_run(self.run, minimum)

    def require_criterion(self) -> ConvergenceCriterion:
        """Return `criterion`, which the caller knows is not None."""
        assert self.criterion is not None
        return self.criterion

    @cached_property
    def is_within_tolerance(self) -> bool:
        """Whether the final point satisfies `criterion`."""
        return self.criterion is not None and bool(self.criterion.is_satisfied(self.final_point[None])[0])

    @cached_property
    def is_stationary(self) -> bool:
        """Whether the run satisfies `criterion` for enough consecutive steps."""
        return self.criterion is not None and has_stable_convergence(self.run, self.criterion)

    @property
    def has_converged(self) -> bool:
        """Whether the run is stationary at a best minimum."""
        return self.is_stationary and self.is_best_minimum

    def _classify_stationary_point(self, stationary_point: Minimum) -> StationaryKind:
        objective, point = self.objective, stationary_point.point
        if self.has_single_basin or self.is_known_minimum(stationary_point):
            return StationaryKind.MINIMUM
        if not is_saddle(objective, point):
            return StationaryKind.PLATEAU if is_plateau(objective, point) else StationaryKind.MINIMUM
        max_curvature = objective.subsampled.compute_curvatures(point)[-1]
        return StationaryKind.MAXIMUM if max_curvature < 0 else StationaryKind.SADDLE

    def is_known_minimum(self, stationary_point: Minimum) -> bool:
        """Return whether `stationary_point` is in `objective.minima`, without probing its neighborhood."""
        return any(
            is_near_minimum(self.objective, stationary_point.point, known_minimum, POSITION_TOLERANCE)
            for known_minimum in self.objective.minima
        )

    @cached_property
    def stationary_kind(self) -> StationaryKind:
        """The kind of `criterion.minimum`."""
        return self._classify_stationary_point(self.require_criterion().minimum)

    @cached_property
    def initial_basin_minimum(self) -> Minimum | None:
        """The minimum of the initial basin; None if there is none or if `has_single_basin`."""
        if self.has_single_basin:
            return None
        minimum = find_local_minimum(self.objective.subsampled, self.initial_point)
        if minimum is None or self._classify_stationary_point(minimum) != StationaryKind.MINIMUM:
            return None
        return Minimum(minimum.point, float(self.objective.compute_loss(minimum.point)))

    @cached_property
    def lowest_point(self) -> Minimum | None:
        """The lowest point known, or None.

        A formula's minimum search covers only its axis limits and may miss the initial basin.
        """
        if isinstance(self.objective, Supervised):
            return self.objective.lowest_point
        candidates = filter(None, [self.objective.lowest_point, self.initial_basin_minimum])
        return min(candidates, key=lambda minimum: minimum.loss, default=None)

    def _is_above(self, loss: float, minimum: Minimum | None) -> bool:
        return minimum is not None and bool(is_lower(minimum.loss, loss, self.initial_loss))

    @cached_property
    def has_entered_worse_basin(self) -> bool:
        """Whether the run left its initial basin for one with a higher minimum."""
        return (
            self.criterion is not None
            and self._is_above(self.criterion.minimum.loss, self.initial_basin_minimum)
            and self.stationary_kind == StationaryKind.MINIMUM
        )

    @cached_property
    def is_best_minimum(self) -> bool:
        """Whether `criterion.minimum` is a true minimum and no lower point is known."""
        if self.criterion is None or self.objective.is_convex:
            return self.criterion is not None
        return (
            self.objective.is_best_loss(self.criterion.minimum.loss)
            and self.stationary_kind == StationaryKind.MINIMUM
            and not self._is_above(self.criterion.minimum.loss, self.lowest_point)
        )

    def is_on_plateau(self, minimum_point: Floats) -> bool:
        """Return whether the final gradient is far too small for the excess loss over `minimum_point`."""
        objective = self.objective
        if objective.is_convex:
            return False
        gradient_norm = compute_norms(objective.compute_gradient(self.final_point)) * objective.loss_scale
        distance = compute_norms(self.final_point - minimum_point)
        excess_loss = self.final_loss - objective.compute_loss(minimum_point)
        return bool(gradient_norm * distance < PLATEAU_THRESHOLD * excess_loss)

    # The approach to `criterion.minimum`.

    @cached_property
    def tail(self) -> TailStatistics:
        """The statistics of the last steps."""
        criterion = self.require_criterion()
        return TailStatistics(self.run, criterion, max(self.initial_loss - criterion.minimum.loss, 0.0))

    @cached_property
    def forecast(self) -> Forecast | None:
        """The convergence forecast, or None for an external path or a learning-rate schedule.

        Only at a constant learning rate are future steps independent of the run's length.
        """
        if self.config.schedule.name != "constant" or self.config.external_path:
            return None
        return forecast_convergence(self.run, self.require_criterion())

    @property
    def step_horizon(self) -> int:
        """The number of additional steps above which convergence is slow."""
        return max(SHORT_RUN_STEPS, self.run.steps)

    @cached_property
    def is_nearly_converged(self) -> bool:
        """Whether the run needs at most `step_horizon` more steps to converge."""
        forecast = self.forecast
        if forecast and (forecast.remaining_steps or forecast.lookahead_steps >= self.step_horizon):
            return (forecast.remaining_steps or np.inf) <= self.step_horizon
        return self.tail.estimate_remaining_steps() <= self.step_horizon

    @cached_property
    def is_noise_limited(self) -> bool:
        """Whether more steps would stay near the minimum, with only noise preventing convergence."""
        if not (self.run.batches.is_noisy and self.is_best_minimum and (forecast := self.forecast)):
            return False
        points = np.array([self.final_point, forecast.final_point])
        max_error = self.require_criterion().compute_relative_errors(points).max()
        is_near = bool(max_error < NEAR_DISTANCE_FRACTION / LOOSE_TOLERANCE)
        return is_near and not forecast.remaining_steps and forecast.lookahead_steps >= self.step_horizon

    # Newton's method.

    @cached_property
    def newton_cause(self) -> DetectedCause | None:
        """The failure of Newton's method at the final point, if any."""
        return detect_newton_failure(self.run)

    @cached_property
    def newton_stationary_kind(self) -> StationaryKind | None:
        """`MAXIMUM` or `SADDLE` if more steps of Newton's method would end at one, else None."""
        is_indefinite = self.newton_cause and self.newton_cause.cause == Cause.INDEFINITE_HESSIAN
        if not is_indefinite or self.lookahead.overflows:
            return None
        stationary_point = find_local_minimum(self.objective, self.lookahead.final_point)
        if stationary_point is None:
            return None
        distance = compute_norms(stationary_point.point - self.lookahead.final_point)
        if distance > ConvergenceCriterion.from_run(self.run, stationary_point).radius:
            return None
        kind = self._classify_stationary_point(stationary_point)
        return kind if kind in (StationaryKind.MAXIMUM, StationaryKind.SADDLE) else None

    @property
    def has_singular_newton_step(self) -> bool:
        """Whether the last step of Newton's method was zero at a singular Hessian."""
        is_singular = self.newton_cause is not None and self.newton_cause.cause == Cause.SINGULAR_HESSIAN
        return is_singular and np.array_equal(*self.run.get_points([-2, -1]))

    # Runs with no stationary point downhill.

    @property
    def has_reached_asymptote(self) -> bool:
        """Whether the run followed an asymptote until rounding or overflow hid the gradient."""
        objective, has_overflowed = self.objective, self.run.stop_reason == "overflowed"
        if self.run.steps == 0 or self.final_loss > self.initial_loss or objective.curvature_range:
            return False
        if objective.is_convex:
            return has_overflowed and isinstance(objective, LinearTerms) and objective.is_separable
        if self._is_above(self.final_loss, self.lowest_point):
            return False
        if not objective.is_bounded_below and (limit := find_asymptotic_limit(objective, self.initial_point)):
            # A minimum as low as the asymptote is separated from it by a loss barrier.
            barrier_height = np.ptp(objective.compute_loss(np.linspace(self.final_point, limit.point)))
            if barrier_height <= (1 if has_overflowed else LOOSE_TOLERANCE) * (
                self.initial_loss - limit.loss
            ):
                return True
        return (
            not has_overflowed
            and self.criterion is not None
            and self.stationary_kind == StationaryKind.PLATEAU
        )

    @property
    def is_on_high_plateau(self) -> bool:
        """Whether the run ends on a plateau above the objective's lowest point."""
        lowest = self.objective.lowest_point
        return lowest is not None and lowest.loss < self.final_loss and self.is_on_plateau(lowest.point)

    @property
    def is_above_best_minimum(self) -> bool:
        """Whether a known minimum is lower than the final point."""
        return any(minimum.loss < self.final_loss for minimum in self.objective.minima[:1])

    @property
    def is_above_lowest_point(self) -> bool:
        """Whether the final loss exceeds the objective's lowest point by more than the loose tolerance."""
        lowest = self.objective.lowest_point
        if lowest is None:
            return False
        return self.final_loss - lowest.loss > compute_loss_tolerance(self.objective, lowest, LOOSE_TOLERANCE)

    @property
    def has_finite_limit(self) -> bool:
        """Whether the loss is bounded below, downhill from the final point."""
        return bool(
            self.objective.is_bounded_below or find_asymptotic_limit(self.objective, self.final_point)
        )

    @cached_property
    def final_losses(self) -> Floats:
        """The losses over the last `OSCILLATION_STEPS` steps."""
        first_step = max(self.run.steps - OSCILLATION_STEPS, 0)
        return self.objective.compute_loss(self.run.get_points(slice(first_step, None)))

    @property
    def _is_worse_than_start(self) -> bool:
        """Whether the final loss exceeds the initial loss, and the baseline loss if there is one."""
        baseline_loss = self.objective.baseline_loss if isinstance(self.objective, Supervised) else -np.inf
        return self.final_loss > max(self.initial_loss, baseline_loss)

    @property
    def is_increasing(self) -> bool:
        """Whether the loss is above its start, and increases at each of the last steps."""
        return self._is_worse_than_start and bool(np.diff(self.final_losses).min() > 0)

    @property
    def is_overshooting(self) -> bool:
        """Whether the loss is above its start, or increases visibly in the last steps without noise."""
        loss_scale = abs(self.initial_loss - self.final_loss)
        if isinstance(self.objective, Supervised):
            loss_scale = self.objective.baseline_loss
        has_spike = bool(np.diff(self.final_losses).max() > VISIBLE_LOSS_FRACTION * loss_scale)
        return self._is_worse_than_start or (has_spike and not self.run.batches.is_noisy)
