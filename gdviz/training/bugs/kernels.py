"""A training step with injected bugs. `registry` maps each bug to its `BugFlags`."""

from typing import Any, NamedTuple

import numpy as np

from gdviz.jit.compiler import slot
from gdviz.jit.vectors import DIRECTION_ROW, TEMP_ROW, copy_into
from gdviz.models.common.batch_kernels import get_batch_fraction
from gdviz.models.common.capabilities import Penalized, Supervised
from gdviz.models.common.penalties import compute_penalty_gradient, get_zero_tolerances
from gdviz.objectives.base import BaseObjective
from gdviz.optimizers.proximal import soft_threshold
from gdviz.training.batches import Batches
from gdviz.training.config import TrainingConfig
from gdviz.training.l1_term import uses_proximal_operator
from gdviz.training.loop import PROXIMAL, clip_by_norm, proximal_operator, update_parameter
from gdviz.utils.arrays import Floats, Ints

gradient_fn = slot

FROZEN_PHASE = -1  # update phase of a parameter that is never updated
ROW_X, NO_X, MEAN_X = range(3)  # factor that multiplies a row's error in a weight's gradient
BIAS_CORRECTION_NAMES = ("1−β₁ᵗ", "1−β₂ᵗ")  # state names of Adam's bias-correction denominators


class BugFlags(NamedTuple):
    """The errors to inject into a step. The defaults give a correct step."""

    update_phases: Any = ()  # phase in which each parameter is updated; the gradient is recomputed per phase
    gradient_indices: Any = ()  # index of the gradient component that each parameter receives
    is_ascent: bool = False
    is_stale: bool = False  # the data gradient is always evaluated at the initial point
    accumulates: bool = False
    divides_accumulator: bool = False  # the accumulated gradient is also divided by the row count
    skips_first_row: bool = False
    skips_last_row: bool = False
    uses_only_last_row: bool = False
    averages_used_rows: bool = False  # average over the used rows instead of the whole batch
    uses_mean_y: bool = False
    x_factor: int = ROW_X
    penalizes_intercept: bool = False
    skips_bias_correction: bool = False
    truncates: bool = False


class BugContext(NamedTuple):
    """The constants of the objective and the optimizer that the buggy step needs."""

    weight: float  # factor of the mean over the rows
    summed_rows: float  # row count if a summed loss is split into mini-batches, else 0
    penalty_weights: Floats  # L1 and L2 weights of each parameter, as included in the gradient
    zero_tolerances: Floats  # below which a weight has no L1 subgradient
    intercept_penalty_weights: Floats  # L1 and L2 weights that a penalized intercept would have
    intercept_threshold: float  # the intercept's L1 weight if a proximal operator applies it
    correction_rows: Ints  # state rows that hold Adam's bias corrections


def get_penalty_weights(objective: BaseObjective) -> Floats:
    """Return the L1 and L2 penalty weights of each parameter of `objective`.

    Returns
    -------
    ndarray of shape (2, n_parameters)
        Zeros unless the penalties are coordinate-wise; bugs then affect them like the data term.
    """
    if isinstance(objective, Penalized) and objective.is_convex:
        penalty_weights, transform_matrix = objective.penalties
        if penalty_weights.size and not transform_matrix.size:
            return penalty_weights
    return np.zeros((2, objective.parameter_count))


def build_bug_args(
    flags: BugFlags, objective: BaseObjective, config: TrainingConfig
) -> tuple[BugFlags, BugContext]:
    """Return `flags` and their `BugContext` with fixed types, so that all bugs share one compilation."""
    intercept_weights = np.zeros(2)
    if isinstance(objective, Supervised) and isinstance(objective, Penalized) and flags.penalizes_intercept:
        y_scale = objective.scaling.y_scale
        intercept_weights = (
            np.array([objective.l1 * y_scale, objective.l2 * y_scale * y_scale]) / objective.loss_scale
        )
    is_proximal = uses_proximal_operator(objective, config)
    in_gradient = np.array([not is_proximal, True])  # whether the gradient includes the L1 and L2 terms
    state_names = "θ", *config.optimizer.state_names
    is_correction = [flags.skips_bias_correction and name in BIAS_CORRECTION_NAMES for name in state_names]
    context = BugContext(
        objective.loss_weight if isinstance(objective, Supervised) else 1.0,
        float(len(objective.rows) * (objective.is_summed and not Batches(objective, config).is_full)),
        get_penalty_weights(objective) * in_gradient[:, None],
        get_zero_tolerances(objective),
        intercept_weights * in_gradient,
        float(intercept_weights[0] * is_proximal),
        np.flatnonzero(is_correction),
    )
    phases = np.array(flags.update_phases or [0] * objective.parameter_count, np.int64)
    gradient_indices = np.array(flags.gradient_indices or range(objective.parameter_count), np.int64)
    uses_mean = flags.averages_used_rows and not objective.is_summed
    flags = flags._replace(
        update_phases=phases, gradient_indices=gradient_indices, averages_used_rows=uses_mean
    )
    return flags, context


def take_buggy_step(
    state: Floats,
    g: Floats,
    lr: float,
    settings: Any,
    rows: Floats,
    start: int,
    stop: int,
    kernel_args: Any,
    buffer: Floats,
) -> float:
    """Replace `loop.take_step` with a step that has bugs; it uses the last two rows of `state`."""
    optimizer_settings, max_norm, (flags, context) = settings[0], settings[1], settings[2]
    theta, saved_values, is_initialized = state[0], state[len(state) - 2], state[len(state) - 1]
    d, raw_gradient = buffer[DIRECTION_ROW], buffer[TEMP_ROW]
    last_phase = 0
    for j in range(len(g)):
        last_phase = max(last_phase, flags.update_phases[j])
        if flags.is_stale and not is_initialized[j]:
            saved_values[j] = theta[j]
        is_initialized[j] = 1.0
        for row in context.correction_rows:
            state[row, j] = 1.0  # a moving average of ones stays 1, which disables the correction
    evaluation_point = saved_values if flags.is_stale else theta
    accumulator_divisor = stop - start if flags.divides_accumulator else 1
    for phase in range(last_phase + 1):
        compute_buggy_gradient(
            raw_gradient, theta, evaluation_point, rows, start, stop, kernel_args, flags, context
        )
        for j in range(len(g)):
            derivative = raw_gradient[flags.gradient_indices[j]]
            g[j] = -derivative if flags.is_ascent else derivative
            if flags.accumulates:
                saved_values[j] = g[j] = g[j] + saved_values[j] / accumulator_divisor
        clip_by_norm(d, g, max_norm)
        copy_into(raw_gradient, theta)
        for j in range(len(g)):
            if flags.update_phases[j] == phase:
                update_parameter(state, j, d[j], lr, optimizer_settings)
        if PROXIMAL:
            step_size = lr * get_batch_fraction(stop - start, context)
            proximal_operator(theta, raw_gradient, step_size, settings[-1])
            theta[-1] = soft_threshold(theta[-1], step_size * context.intercept_threshold)
        for j in range(len(g)):
            updated_value = np.trunc(theta[j]) if flags.truncates else theta[j]
            theta[j] = updated_value if flags.update_phases[j] == phase else raw_gradient[j]
    return lr


def compute_buggy_gradient(
    g: Floats,
    theta: Floats,
    evaluation_point: Floats,
    rows: Floats,
    start: int,
    stop: int,
    kernel_args: Any,
    flags: Any,
    context: Any,
) -> None:
    """Write the gradient with the bugs in `flags` to `g`.

    The bugs affect only the data term, so the penalties are subtracted first and added back at the end.
    """
    batch_size, bias_index = stop - start, len(g) - 1
    used_start = stop - 1 if flags.uses_only_last_row else start + flags.skips_first_row
    used_stop = stop - flags.skips_last_row
    batch_fraction = batch_size / context.summed_rows if context.summed_rows else 1.0
    used_fraction = (used_stop - used_start) / batch_size
    l1, l2, zero_tolerances = context.penalty_weights[0], context.penalty_weights[1], context.zero_tolerances
    data_factor = 1.0 if flags.averages_used_rows or context.summed_rows else used_fraction
    if used_start < used_stop:
        gradient_fn(g, evaluation_point, rows, used_start, used_stop, kernel_args)
    for j in range(len(g)):
        penalty_gradient = compute_penalty_gradient(
            evaluation_point[j], l1[j], l2[j], zero_tolerances[j], 0.0
        )
        penalty_gradient *= batch_fraction * used_fraction if context.summed_rows else 1.0
        g[j] = (g[j] - penalty_gradient) * data_factor if used_fraction else 0.0
    for j in range(bias_index if flags.uses_mean_y or flags.x_factor != ROW_X else 0):
        x_mean, covariance = compute_mean_and_covariance(rows, start, stop, j)
        if flags.uses_mean_y:
            g[j] += context.weight * batch_fraction * covariance
        else:
            g[j] = g[bias_index] * (x_mean if flags.x_factor == MEAN_X else 1.0)
    for j in range(len(g)):
        g[j] += batch_fraction * compute_penalty_gradient(theta[j], l1[j], l2[j], zero_tolerances[j], 0.0)
    bias_l1, bias_l2 = context.intercept_penalty_weights[0], context.intercept_penalty_weights[1]
    g[bias_index] += batch_fraction * compute_penalty_gradient(theta[bias_index], bias_l1, bias_l2, 0.0, 0.0)


def compute_mean_and_covariance(rows: Floats, start: int, stop: int, column: int) -> tuple[float, float]:
    """Return the mean of `column` and its covariance with y, shifted by the first row for precision."""
    x0, y0, row_count = rows[start, column], rows[start, -1], stop - start
    x_sum = y_sum = product_sum = 0.0
    for i in range(start, stop):
        x, y = rows[i, column] - x0, rows[i, -1] - y0
        x_sum, y_sum, product_sum = x_sum + x, y_sum + y, product_sum + x * y
    return x0 + x_sum / row_count, (product_sum - x_sum * y_sum / row_count) / row_count
