"""The training loop that takes every step of every run. `compiler` binds its slots.

The state is an array with one column per parameter. Its first row is θ, in the optimizer's space, and the
other rows are the optimizer state.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from gdviz.jit.compiler import slot
from gdviz.jit.registers import (
    PARAMETER_COUNT,
    copy_to_stack,
    get_parameter_count,
    load_state,
    prefetch_element,
    store_state,
)
from gdviz.jit.vectors import (
    DIRECTION_ROW,
    GRADIENT_ROW,
    TEMP_ROW,
    compute_prefix_dot,
    copy_into,
    vector_range,
)
from gdviz.models.common.batch_kernels import get_batch_fraction
from gdviz.optimizers.base import Values
from gdviz.utils.arrays import Floats

# (first row, rows seen in this epoch, batch size, epoch size, first row of each step)
Batching = tuple[int, int, int, int, NDArray[np.int32]]

# Shuffled rows are prefetched this many cache lines ahead, and at least two steps.
PREFETCH_CACHE_LINES, CACHE_LINE_FLOATS = 48, 8

gradient_fn = slot
direction_fn = slot
step_size_fn = slot
update_fn = slot
proximal_operator = slot
schedule_fn = slot
step_fn = slot  # `take_step`, unless the config has a `StepOverride`
MODIFIES_GRADIENT = slot  # whether the gradient may be modified before `update_fn` receives it
PROXIMAL = slot  # whether `proximal_operator` follows the update; `settings[-1]` is then an L1Term
OPTIMIZER_STATE_SIZE = slot  # state values that `update_fn` keeps per parameter
STATE_ROWS = slot


def fill_lrs(lrs: Floats, lr: float, first_step: int, total_steps: int, settings: Values) -> None:
    """Fill `lrs` with the scheduled learning rates of consecutive steps.

    Parameters
    ----------
    lr
        Base learning rate.
    first_step
        Step of `lrs[0]`.
    total_steps
        Length of the schedule; later steps keep the last learning rate.
    settings
        The schedule's hyperparameters.
    """
    for i in range(len(lrs)):
        lrs[i] = lr * schedule_fn(min(first_step + i, total_steps - 1), total_steps, settings)


def run_steps(
    saved_state: Floats,
    lrs: Floats,
    settings: tuple[Values, float],
    rows: Floats,
    batching: Batching,
    kernel_args: Any,
    buffer: Floats,
    bound: float,
    points: Floats,
    gradients: Floats,
    stride: int = 1,
    steps_until_store: int = 1,
) -> int:
    """Take one step per element of `lrs`, updating `saved_state` in place.

    Parameters
    ----------
    saved_state : ndarray of shape (n_state_rows, n_parameters)
    lrs : ndarray of shape (n_steps,)
        Scheduled learning rates, overwritten with those actually used.
    batching
        If its row order is empty, batches are consecutive and wrap around at the end of `rows`.
    bound
        The loop stops once a parameter reaches this magnitude or is NaN.
    points : ndarray of shape (n_points, n_parameters)
        Receives the iterates.
    gradients : ndarray of shape (n_steps, n_parameters)
        Receives the gradients, unless it is empty.
    stride, steps_until_store
        `points` keeps step `steps_until_store` and every `stride`-th after it; others are overwritten.

    Returns
    -------
    int
        Number of steps that stayed within `bound`.
    """
    state = copy_to_stack(saved_state, STATE_ROWS, PARAMETER_COUNT)
    g = copy_to_stack(buffer[GRADIENT_ROW], 1, PARAMETER_COUNT)
    theta, valid_steps, store_index = state[0], 0, 0
    start, epoch_offset, batch_size, epoch_size, order = batching
    prefetch_distance = max(PREFETCH_CACHE_LINES // (1 + rows.shape[1] // CACHE_LINE_FLOATS), 2)
    for i in range(len(lrs)):
        if len(order):
            start = order[i]
            prefetch_row(rows, order[min(i + prefetch_distance, len(order) - 1)])
        size = min(batch_size, epoch_size - epoch_offset)
        lrs[i] = step_fn(state, g, lrs[i], settings, rows, start, start + size, kernel_args, buffer)
        has_overflowed = False
        for j in vector_range(len(theta)):
            points[store_index, j] = theta[j]
            has_overflowed |= not np.all(abs(theta[j]) < bound)
        if len(gradients):
            for j in vector_range(len(g)):
                gradients[i, j] = g[j]
        if has_overflowed:
            break
        valid_steps += 1
        store_index, steps_until_store = (
            (store_index + 1, stride) if steps_until_store == 1 else (store_index, steps_until_store - 1)
        )
        epoch_offset = 0 if epoch_offset + size == epoch_size else epoch_offset + size
        start = 0 if start + size == len(rows) else start + size
    for row in range(len(state)):
        for j in vector_range(len(theta)):
            saved_state[row, j] = state[row, j]
    return valid_steps


def prefetch_row(rows: Floats, row: int) -> None:
    """Prefetch the cache lines of `rows[row]`."""
    for column in range(0, PARAMETER_COUNT or rows.shape[1], CACHE_LINE_FLOATS):
        prefetch_element(rows, row, column)
    prefetch_element(rows, row, rows.shape[1] - 1)


def take_step(
    state: Floats,
    g: Floats,
    lr: float,
    settings: tuple[Values, float],
    rows: Floats,
    start: int,
    stop: int,
    kernel_args: Any,
    buffer: Floats,
) -> float:
    """Write the batch gradient to `g`, update `state`, and return the learning rate used."""
    gradient_fn(g, state[0], rows, start, stop, kernel_args)
    return apply_gradient(state, g, lr, settings, rows, start, stop, kernel_args, buffer)


def apply_gradient(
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
    """Apply clipping, direction, step size, update and proximal operator; return the step size."""
    optimizer_settings, max_norm = settings[0], settings[1]
    d = buffer[DIRECTION_ROW] if MODIFIES_GRADIENT else g
    if MODIFIES_GRADIENT:
        clip_by_norm(d, g, max_norm)
        direction_fn(d, state, rows, start, stop, kernel_args, buffer)
    eta: float = step_size_fn(d, state[0], lr, rows, start, stop, kernel_args, buffer)
    if PROXIMAL:
        copy_into(buffer[TEMP_ROW], state[0])
    for j in vector_range(get_parameter_count(d)):
        update_parameter(state, j, d[j], eta, optimizer_settings)
    if PROXIMAL:
        l1_term = settings[-1]
        proximal_operator(
            state[0], buffer[TEMP_ROW], eta * get_batch_fraction(stop - start, l1_term), l1_term
        )
    return eta


def clip_by_norm(d: Floats, g: Floats, max_norm: float) -> None:
    """Write `g` to `d`, rescaled to `max_norm` if its norm is larger."""
    norm = np.sqrt(compute_prefix_dot(get_parameter_count(g), g, g))
    for j in vector_range(get_parameter_count(g)):
        d[j] = g[j] * (max_norm / norm) if norm > max_norm else g[j]


def update_parameter(state: Floats, j: int, derivative: float, lr: float, settings: Values) -> None:
    """Apply the elementwise `update_fn` to column `j` of `state`."""
    state[0, j], parameter_state = update_fn(
        state[0, j], derivative, lr, load_state(state, j, OPTIMIZER_STATE_SIZE), settings
    )
    store_state(state, j, parameter_state)


def keep_gradient_direction(
    d: Floats, state: Floats, rows: Floats, start: int, stop: int, kernel_args: Any, buffer: Floats
) -> None:
    """Leave `d` unchanged: the default direction is the gradient."""


def get_scheduled_lr(
    d: Floats,
    theta: Floats,
    lr: float,
    rows: Floats,
    start: int,
    stop: int,
    kernel_args: Any,
    buffer: Floats,
) -> float:
    """Return `lr`: the default step size is the scheduled learning rate."""
    return lr
