"""The training loop, specialized and compiled for one objective and one configuration."""

from copy import copy
from dataclasses import replace
from typing import Any, NamedTuple, Self

import numpy as np

from gdviz.jit.compiler import compile_kernel
from gdviz.jit.vectors import HESSIAN_ROW, SCALE_ROW
from gdviz.objectives.base import BaseObjective
from gdviz.objectives.finite_differences import approximate_hessian
from gdviz.optimizers.full_vector import LBFGS_HISTORY_SIZE
from gdviz.training.batches import Batches, BatchSource
from gdviz.training.config import TrainingConfig
from gdviz.training.l1_term import (
    create_l1_term,
    get_proximal_operator,
    get_step_kernel_args,
    uses_proximal_operator,
)
from gdviz.training.loop import fill_lrs, get_scheduled_lr, keep_gradient_direction, run_steps, take_step
from gdviz.training.parallel_gradient import ParallelEvaluator
from gdviz.utils.arrays import Floats, compute_norm
from gdviz.utils.budgets import CHUNK_BUDGET

OVERFLOW_BOUND_FACTOR = 1e12  # a run beyond this multiple of the objective's scale has diverged
# Limits per loop call, which bound buffer sizes, cancellation latency and replay cost.
MAX_CHUNK_ELEMENTS = 2**18
# Exactly 2²², since the step at which a nonsmooth run stops can depend on the chunk boundaries.
MAX_CHUNK_COST = round(2.097152 * CHUNK_BUDGET)


class StepChunk(NamedTuple):
    """The learning rates, gradients and points, in the optimizer's space, of consecutive steps."""

    lrs: Floats
    gradients: Floats
    points: Floats
    state: Floats  # after the last step
    has_overflowed: bool  # the last step exceeded the bound


def count_state_rows(config: TrainingConfig) -> int:
    """Return the row count of the loop state for `config`: θ, optimizer state and override rows."""
    override = config.step_override
    return 1 + len(config.optimizer.state_names) + (override.extra_state_rows if override else 0)


def build_loop_slots(objective: BaseObjective, config: TrainingConfig) -> dict[str, Any]:
    """Return the slot bindings that specialize the loop for `objective` and `config`.

    Returns
    -------
    dict
        Keyword arguments for `compile_kernel`.
    """
    optimizer = config.optimizer
    static_size = config.get_static_size(objective.parameter_count)
    return {
        "hessian_fn": approximate_hessian,
        **objective.slots,
        "step_fn": config.step_override.step_fn if config.step_override else take_step,
        "direction_fn": optimizer.direction_fn or keep_gradient_direction,
        "step_size_fn": optimizer.step_size_fn or get_scheduled_lr,
        "update_fn": optimizer.update_fn,
        "proximal_operator": get_proximal_operator(objective, config),
        "PROXIMAL": uses_proximal_operator(objective, config),
        "MODIFIES_GRADIENT": optimizer.direction_fn is not None or config.clip is not None,
        "OPTIMIZER_STATE_SIZE": len(optimizer.state_names) if optimizer.is_per_coordinate else 0,
        "STATE_ROWS": count_state_rows(config),
        "PARAMETER_COUNT": static_size if optimizer.is_per_coordinate else 0,
    }


def build_step_settings(objective: BaseObjective, config: TrainingConfig) -> tuple[Any, ...]:
    """Return the `settings` argument of the step function for `objective` and `config`.

    Returns
    -------
    tuple
        Optimizer settings and maximum gradient norm, then the override's arguments and the `L1Term`, if any.
    """
    override = config.step_override
    override_args = (override.build_step_args(objective, config),) if override else ()
    l1_terms = (create_l1_term(objective, config),) if uses_proximal_operator(objective, config) else ()
    return config.settings, config.clip or np.inf, *override_args, *l1_terms


def allocate_step_buffer(objective: BaseObjective, config: TrainingConfig) -> Floats:
    """Allocate the work array of a step for `objective` and `config`.

    Returns
    -------
    ndarray of shape (n_buffer_rows, n_parameters)
        Uninitialized, except for `SCALE_ROW`.
    """
    extra_rows = objective.parameter_count if config.optimizer.needs_hessian else LBFGS_HISTORY_SIZE
    buffer = np.empty((HESSIAN_ROW + extra_rows, objective.parameter_count))
    buffer[SCALE_ROW] = objective.parameter_scale
    return buffer


class Stepper:
    """A compiled loop that takes steps from any state. It is stateless, so any thread may call it."""

    def __init__(self, objective: BaseObjective, config: TrainingConfig, bound: float | None = None) -> None:
        self._objective, self._config = objective, config
        self.batches = batches = Batches(objective, config)
        self.initial_state = np.zeros((count_state_rows(config), objective.parameter_count))
        self.initial_state[0] = objective.get_initial_point(config.start, config.seed)
        is_parallel = (
            batches.is_full and not config.step_override and objective.is_parallelized(objective.full_batch)
        )
        self._parallel_evaluator = evaluator = ParallelEvaluator(objective, config) if is_parallel else None
        self._run_steps = objective.build_kernel(
            run_steps, **build_loop_slots(objective, config) | (evaluator.slots if evaluator else {})
        )
        self._settings = build_step_settings(objective, config)
        self._fill_lrs = compile_kernel(fill_lrs, schedule_fn=config.schedule.factor_fn)
        # An optimizer that normalizes its updates moves by about `lr` at any objective scale.
        step_scale = 0.0 if config.optimizer.is_proportional else config.lr
        scale_vectors = (
            self.initial_state[0],
            objective.parameter_scale,
            objective.full_batch[:2, -1],
            np.array(step_scale),
        )
        self._bound = bound or OVERFLOW_BOUND_FACTOR * max(map(compute_norm, scale_vectors))
        elements_per_step = batches.rows_per_step * objective.rows.shape[1]
        self._max_chunk_steps = max(
            min(MAX_CHUNK_ELEMENTS // elements_per_step, MAX_CHUNK_COST // batches.cost), 1
        )

    def with_lr_and_steps(self, lr: float, steps: int) -> Self:
        """Return a copy with a different `lr` and `steps`, which is much faster than constructing one."""
        stepper = copy(self)
        stepper._config = replace(self._config, lr=lr, steps=steps)
        return stepper

    def get_chunk_size(self, first_step: int, requested_steps: int, stride: int = 1) -> int:
        """Return how many of `requested_steps` to take in one call that stores every `stride`-th point."""
        max_stored_points = MAX_CHUNK_ELEMENTS // self._objective.parameter_count
        step_count = min(requested_steps, max(min(self._max_chunk_steps, stride * max_stored_points), 1))
        # Ending at an epoch boundary avoids generating that epoch's permutation twice.
        remainder = (first_step + step_count) % self.batches.steps_per_epoch
        return step_count - remainder if remainder < step_count < requested_steps else step_count

    def take_steps(
        self, state: Floats, first_step: int, points: Floats, with_gradients: bool = False
    ) -> StepChunk:
        """Take one step per row of `points`, starting from the `state` after `first_step` steps."""
        return self.take_strided_steps(state, first_step, len(points), points, 1, with_gradients)

    def take_strided_steps(
        self,
        state: Floats,
        first_step: int,
        step_count: int,
        points: Floats,
        stride: int,
        with_gradients: bool = False,
    ) -> StepChunk:
        """Take `step_count` steps, writing those at multiples of `stride`, then the last, to `points`."""
        config, objective, state = self._config, self._objective, state.copy()
        lrs = np.empty(step_count)
        gradients = np.empty((step_count * with_gradients, objective.parameter_count))
        self._fill_lrs(lrs, config.lr, first_step, max(config.steps, 1), config.schedule_settings)
        settings = self._settings
        is_full = self.batches.is_full
        buffer = allocate_step_buffer(objective, config)
        if uses_proximal_operator(objective, config):
            settings = *settings[:-1], settings[-1].copy_workspaces()

        def count_stored_points(steps: int) -> int:
            return (first_step + steps) // stride - first_step // stride

        def run_range(start: int, stop: int, batch_source: BatchSource, kernel_args: Any) -> int:
            inputs = state, lrs[start:stop], settings, *batch_source, kernel_args, buffer, self._bound
            outputs = points[count_stored_points(start) :], gradients[start:stop]
            return int(self._run_steps(*inputs, *outputs, stride, stride - (first_step + start) % stride))

        def take_parallel_step(index: int, evaluator: ParallelEvaluator) -> int:
            derivatives = evaluator.compute_derivatives(state[0])
            if config.optimizer.has_line_search:  # a trial step, then reverted, yields the search direction
                previous_state = state.copy()
                run_range(index, index + 1, derivatives, ())
                state[:], lrs[index] = previous_state, evaluator.find_step_size(previous_state[0], buffer)
            return run_range(index, index + 1, derivatives, ())

        if self._parallel_evaluator:
            valid_steps = 0
            while valid_steps < step_count and take_parallel_step(valid_steps, self._parallel_evaluator):
                valid_steps += 1
        else:
            valid_steps = run_range(
                0,
                step_count,
                self.batches.build_source(first_step, step_count),
                get_step_kernel_args(objective, config, is_full),
            )
        executed_steps = min(valid_steps + 1, step_count)
        return StepChunk(
            lrs[:executed_steps],
            gradients[:executed_steps],
            points[: count_stored_points(executed_steps)],
            state,
            valid_steps < step_count,
        )
