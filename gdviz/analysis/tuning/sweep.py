"""Many runs that vary the start, learning rate and first setting, classified like a single run."""

from dataclasses import replace
from enum import IntEnum

import numpy as np
from numpy.typing import NDArray

from gdviz.analysis.diagnostics.convergence import (
    LOOSE_TOLERANCE,
    compute_loss_tolerance,
    get_min_stable_steps,
    get_tolerance,
    has_loss_diverged,
    is_lower,
    is_time_invariant,
)
from gdviz.analysis.diagnostics.tail_statistics import NEAR_DISTANCE_FRACTION
from gdviz.analysis.tuning import sweep_kernel as kernel
from gdviz.jit.compiler import compile_kernel
from gdviz.objectives.base import BaseObjective
from gdviz.training.batches import Batches
from gdviz.training.config import TrainingConfig
from gdviz.training.l1_term import get_step_kernel_args, uses_proximal_operator
from gdviz.training.loop import fill_lrs
from gdviz.training.stability import has_linear_update, is_ascending
from gdviz.training.stepper import (
    OVERFLOW_BOUND_FACTOR,
    allocate_step_buffer,
    build_loop_slots,
    build_step_settings,
    count_state_rows,
)
from gdviz.utils.arrays import Floats, compute_norm
from gdviz.utils.budgets import CHUNK_BUDGET, FRAME_BUDGET

MAX_CELL_STEPS = 20_000
TARGET_CELL_STEPS = 100  # expensive steps get a larger budget, since fewer than this are uninformative
STATIONARITY_CHECK_INTERVAL = 32  # steps
LOSS_CHECK_COST_FRACTION = 0.25  # maximum cost of loss checks, as a fraction of the cost of the steps
NEGLIGIBLE_LOSS_COST = 8  # a loss over this few rows costs no more than a step's overhead


class SweepStatus(IntEnum):
    """The outcome of one sweep cell, as an ordered integer for arrays of cells.

    `CONVERGED` and `DIVERGED` match the `Status` of the single run. A cell has no lookahead or stored path,
    so the other statuses are coarser than its diagnosis.
    """

    CONVERGED = 0
    STALLED = 1  # stationary, but not at a best minimum
    NEAR_MINIMUM = 2  # near a minimum, but not stationary
    STEP_LIMIT = 3
    DIVERGED = 4


OUTCOME_DTYPE = np.dtype(
    [
        ("status", np.int8),
        ("minimum", np.int16),  # index into the known minima, or -1
        ("steps", np.float32),  # steps to converge
        ("executed_steps", np.int32),  # steps executed, which is the cell's cost
        ("loss", np.float64),  # final loss
    ]
)


class Sweep:
    """Runs that share an objective and a config, except that the config's `tolerance` is ignored.

    `steps` is the limit per run: `config.steps`, or fewer if that would exceed the cell budget.
    """

    def __init__(self, objective: BaseObjective, config: TrainingConfig) -> None:
        self.is_subsampled = Batches(objective, config).is_full and objective.subsampled is not objective
        if self.is_subsampled:
            objective, config = objective.subsampled, replace(config, batch_size=None)
        self.objective, self.config = objective, config
        self._batches = batches = Batches(objective, config)
        self.cost = batches.cost
        # A cell cannot be interrupted, so its cost is bounded.
        budget = np.clip(TARGET_CELL_STEPS * self.cost, 3 * FRAME_BUDGET, 6 * CHUNK_BUDGET)
        max_steps = int(np.clip(budget // self.cost, 1, MAX_CELL_STEPS))
        self.steps = min(config.steps, max_steps - max_steps % batches.steps_per_epoch or max_steps)
        self.minima = np.array([minimum.point for minimum in objective.minima]).reshape(
            -1, objective.parameter_count
        )
        self._min_stable_steps = (
            min(get_min_stable_steps(self.steps, batches), max_steps) if objective.minima else 0
        )
        self._lr_factors = np.empty(self.steps + self._min_stable_steps)
        compile_kernel(fill_lrs, schedule_fn=config.schedule.factor_fn)(
            self._lr_factors, 1.0, 0, max(self.steps, 1), config.schedule_settings
        )
        self._batch_source = batches.build_source(0, len(self._lr_factors))
        self._is_time_invariant = is_time_invariant(config, batches)
        # Apparent stationarity is slow convergence on a convex loss, and may be just the end of a schedule.
        self._can_stall = (
            not (objective.is_convex or objective.curvature_range) and config.schedule.name == "constant"
        )
        # Noise, an increasing learning rate or normalized steps can all move a stationary run again.
        can_resume = (
            batches.is_noisy or not config.optimizer.is_proportional or np.any(np.diff(self._lr_factors) > 0)
        )
        self._stride = (
            len(self._lr_factors)
            if can_resume and not config.until_converged
            else STATIONARITY_CHECK_INTERVAL
        )
        best_minimum = objective.lowest_point
        self._rounding_error = objective.estimate_rounding_error(best_minimum.point) if best_minimum else 0.0
        self._convergence_args = self._build_convergence_args()
        self._sweep_kernel = compile_kernel(kernel.run_sweep, **build_loop_slots(objective, config))

    def _build_convergence_args(self) -> tuple[object, ...]:
        """Return the convergence thresholds for the kernel, with losses in the optimizer's space."""
        objective, best_minimum = self.objective, self.objective.lowest_point
        losses = np.array(
            [(minimum.loss - objective.loss_offset) / objective.loss_scale for minimum in objective.minima]
        )
        tolerances = (
            (
                fraction,
                compute_loss_tolerance(objective, best_minimum, fraction) / objective.loss_scale
                if best_minimum
                else np.inf,
            )
            for fraction in (get_tolerance(self._batches), LOOSE_TOLERANCE)
        )
        return self.minima, losses, self._min_stable_steps, self._rounding_error, *tolerances

    def compute_outcomes(self, cells: Floats) -> np.ndarray:
        """Run `cells` and return an `OUTCOME_DTYPE` record for each.

        A row of `cells` holds a start in the optimizer's space, a learning rate and the first setting.
        """
        objective, config, step_count = self.objective, self.config, len(self._lr_factors)
        bound = OVERFLOW_BOUND_FACTOR * float(
            np.abs(np.r_[cells[:, :-2], self.minima]).max(initial=compute_norm(objective.parameter_scale))
        )
        loss_check_interval = (
            1
            if objective.evaluation_cost <= NEGLIGIBLE_LOSS_COST
            else int(objective.evaluation_cost / (LOSS_CHECK_COST_FRACTION * self.cost)) + 1
        )
        metrics = np.full((len(cells), kernel.METRIC_COUNT), np.nan)
        self._sweep_kernel(
            metrics,
            np.ascontiguousarray(cells, float),
            (
                self.steps,
                self._lr_factors,
                config.settings[1:],
                build_step_settings(objective, config)[1:],
                self._stride,
                bound,
                objective.parameter_scale,
            ),
            (
                *self._batch_source,
                get_step_kernel_args(objective, config, self._batches.is_full),
                allocate_step_buffer(objective, config),
            ),
            self._convergence_args,
            (loss_check_interval, objective.full_batch, objective.build_kernel_args()),
            (
                np.empty((count_state_rows(config), objective.parameter_count)),
                np.empty(step_count),
                np.empty((step_count + 1, objective.parameter_count)),
            ),
        )
        with np.errstate(all="ignore"):
            metrics[:, kernel.INITIAL_LOSS : kernel.TARGET_LOSS + 1] *= objective.loss_scale
            metrics[:, kernel.INITIAL_LOSS : kernel.TARGET_LOSS + 1] += objective.loss_offset
            return self._classify_cells(cells, metrics.T)

    def _classify_cells(self, cells: Floats, metrics: Floats) -> np.ndarray:
        objective = self.objective
        nearest_indices = np.nan_to_num(metrics[kernel.NEAREST_MINIMUM], nan=-1).astype(int)
        is_stable = (metrics[kernel.CONVERGENCE_STEP] >= 0) & objective.has_known_minima
        is_at_known_minimum = is_stable & (metrics[kernel.IS_KNOWN_MINIMUM] == 1)
        is_best = np.where(
            is_at_known_minimum,
            nearest_indices < len(objective.best_minima),
            is_stable & self._has_optimal_loss(metrics),
        )
        is_stalled = is_at_known_minimum | (
            is_stable & (metrics[kernel.IS_STATIONARY] == 1) & self._can_stall
        )
        # The scale of two parameters; the norm over hundreds would make every start count as close.
        plane_scale = compute_norm(objective.parameter_scale) / np.sqrt(max(objective.parameter_count / 2, 1))
        is_close = metrics[kernel.FINAL_DISTANCE] <= NEAR_DISTANCE_FRACTION * np.maximum(
            metrics[kernel.INITIAL_DISTANCE], plane_scale
        )
        outcomes = np.empty(len(cells), OUTCOME_DTYPE)
        # The first that applies, in the order of `diagnose.RULES`.
        masks_by_status = {
            SweepStatus.DIVERGED: self._has_diverged(cells, metrics),
            SweepStatus.CONVERGED: is_best,
            SweepStatus.STALLED: is_stalled,
            SweepStatus.NEAR_MINIMUM: is_close,
        }
        outcomes["status"] = np.select(
            [*masks_by_status.values()], [*masks_by_status], SweepStatus.STEP_LIMIT
        )
        outcomes["minimum"] = np.where(
            is_at_known_minimum | (outcomes["status"] == SweepStatus.NEAR_MINIMUM), nearest_indices, -1
        )
        outcomes["steps"] = np.where(
            outcomes["status"] <= SweepStatus.STALLED, metrics[kernel.CONVERGENCE_STEP], self.steps
        )
        outcomes["executed_steps"], outcomes["loss"] = metrics[kernel.STEP_COUNT], metrics[kernel.FINAL_LOSS]
        return outcomes

    def _has_optimal_loss(self, metrics: Floats) -> NDArray[np.bool_]:
        """Return a mask of the runs that reach the optimal loss away from the known minima.

        On a manifold of minima they need not be stationary.
        """
        objective = self.objective
        if not objective.minima:
            return np.zeros(metrics.shape[1], bool)
        best_minimum = objective.minima[0]
        is_degenerate = objective.is_convex and not objective.has_unique_minimum
        has_minimum_manifold = (
            is_degenerate or len(objective.flat_directions) > 0 or best_minimum.manifold is not None
        )
        has_optimal_loss = ~is_lower(
            best_minimum.loss, metrics[kernel.TARGET_LOSS], metrics[kernel.INITIAL_LOSS]
        )
        return np.asarray(
            has_optimal_loss
            & (has_minimum_manifold | ((metrics[kernel.IS_STATIONARY] == 1) & self._can_stall))
        )

    def _has_diverged(self, cells: Floats, metrics: Floats) -> NDArray[np.bool_]:
        objective, config, lrs, settings = self.objective, self.config, cells[:, -2], cells[:, -1]
        initial_losses, final_losses = metrics[kernel.INITIAL_LOSS], metrics[kernel.FINAL_LOSS]
        has_increased, lowest_point = final_losses > initial_losses, objective.lowest_point
        has_diverged = has_loss_diverged(
            initial_losses, final_losses, lowest_point.loss if lowest_point else 0.0
        ) | (has_increased & (metrics[kernel.HAS_OVERFLOWED] == 1))
        has_exact_limit = has_linear_update(config) and not uses_proximal_operator(objective, config)
        if objective.curvature_range and config.optimizer.lr_limit_fn and has_exact_limit:
            limit_fn = np.vectorize(config.optimizer.lr_limit_fn, otypes=[float])
            limits = limit_fn(
                objective.curvature_range[1], *(settings, *config.settings[1:])[: len(config.settings)]
            )
            is_too_high = (limits > 0) & (lrs * self._batches.gradient_fraction > limits)
            has_diverged |= is_too_high & (
                has_increased | (self._is_time_invariant & (metrics[kernel.IS_STATIONARY] == 0))
            )
            candidate_mask = has_increased & ~has_diverged & self._is_time_invariant
            for setting in np.unique(settings[candidate_mask]):
                group_mask = candidate_mask & (settings == setting)
                cell_config = replace(
                    config, settings=(setting, *config.settings[1:])[: len(config.settings)]
                )
                has_diverged[group_mask] = is_ascending(objective, cell_config, lrs[group_mask])
        starts_at_minimum = metrics[kernel.INITIAL_DISTANCE] <= self._rounding_error
        return np.asarray(~np.isfinite(final_losses) | (has_diverged & ~starts_at_minimum))
