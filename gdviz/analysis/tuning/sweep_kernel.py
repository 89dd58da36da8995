"""The sweep kernel: runs each cell and measures its path by the criteria in `convergence`."""

from typing import Any

import numpy as np

from gdviz.analysis.diagnostics.convergence import is_within
from gdviz.jit.compiler import slot
from gdviz.jit.vectors import copy_into
from gdviz.training.loop import run_steps
from gdviz.training.stopping import find_stationary_step
from gdviz.utils.arrays import Floats

# Column indices of the per-cell metrics.
(
    STEP_COUNT,
    INITIAL_LOSS,
    FINAL_LOSS,
    TARGET_LOSS,
    NEAREST_MINIMUM,
    IS_KNOWN_MINIMUM,
    CONVERGENCE_STEP,
    IS_STATIONARY,
    HAS_OVERFLOWED,
    INITIAL_DISTANCE,
    FINAL_DISTANCE,
) = range(11)
METRIC_COUNT = FINAL_DISTANCE + 1

loss_fn = slot


def compute_distance(points: Floats, index: int, target: Floats) -> float:
    """Return the Euclidean distance from `points[index]` to `target`."""
    total = 0.0
    for j in range(len(target)):
        total += (points[index, j] - target[j]) ** 2
    return float(np.sqrt(total))


def find_exit_step(
    path: Floats, step: int, limit: int, criterion: tuple[Floats, float, float], loss_args: Any
) -> int:
    """Return the first step from `step` toward `limit` that fails `criterion`, else `limit`.

    The loss is checked only every `check_interval` steps.
    """
    (target, radius, max_loss), (check_interval, rows, kernel_args) = criterion, loss_args
    direction, steps_until_check = 1 if limit > step else -1, 0
    while step != limit and is_within(path[step], target, radius):
        if steps_until_check == 0 and max_loss < np.inf:
            steps_until_check = check_interval
            if not loss_fn(path[step], rows, 0, len(rows), kernel_args) <= max_loss:
                break
        step, steps_until_check = step + direction, steps_until_check - 1
    return step


def measure_path(
    metrics: Floats, path: Floats, end: int, is_stationary: bool, convergence_args: Any, loss_args: Any
) -> None:
    """Write the convergence metrics of `path` at step `end` into `metrics`.

    `path` extends `min_stable_steps` past `end`, unless it became stationary or overflowed earlier.
    """
    (
        minima,
        losses,
        min_stable_steps,
        rounding_error,
        (fraction, loss_tolerance),
        (loose_fraction, loose_loss_tolerance),
    ) = convergence_args
    (_, rows, kernel_args), last_step = loss_args, len(path) - 1
    target = path[last_step]
    loss = loss_fn(path[last_step], rows, 0, len(rows), kernel_args)
    nearest_index = -1
    for minimum_index in range(len(minima)):
        if nearest_index < 0 or compute_distance(path, end, minima[minimum_index]) < metrics[FINAL_DISTANCE]:
            nearest_index = minimum_index
            metrics[FINAL_DISTANCE] = compute_distance(path, end, minima[minimum_index])
            metrics[INITIAL_DISTANCE] = compute_distance(path, 0, minima[minimum_index])
    # Away from the known minima, the last point may lie on a manifold of minima or in another basin.
    is_known = nearest_index >= 0 and metrics[FINAL_DISTANCE] <= max(
        fraction * metrics[INITIAL_DISTANCE], rounding_error
    )
    if is_known:
        target, loss = minima[nearest_index], losses[nearest_index]
    metrics[NEAREST_MINIMUM], metrics[IS_KNOWN_MINIMUM], metrics[TARGET_LOSS], metrics[IS_STATIONARY] = (
        nearest_index,
        is_known,
        loss,
        is_stationary,
    )
    initial_distance = compute_distance(path, 0, target)
    criterion = (target, max(fraction * initial_distance, rounding_error), loss + loss_tolerance)
    exit_step = find_exit_step(path, end, -1, criterion, loss_args)
    if exit_step < end and (
        is_stationary
        or find_exit_step(path, end, last_step + 1, criterion, loss_args) - exit_step > min_stable_steps + 1
    ):
        criterion = (
            target,
            max(loose_fraction * initial_distance, rounding_error),
            loss + loose_loss_tolerance,
        )
        metrics[CONVERGENCE_STEP] = find_exit_step(path, exit_step + 1, -1, criterion, loss_args) + 1


def run_sweep(
    metrics: Floats,
    cells: Floats,
    step_args: Any,
    batch_source: Any,
    convergence_args: Any,
    loss_args: Any,
    buffers: Any,
) -> None:
    """Run each of `cells` and fill `metrics`; losses stay unset if it overflows within its steps."""
    steps, lr_factors, other_settings, extra_settings, stride, bound, parameter_scale = step_args
    rows, batching, kernel_args, buffer = batch_source
    state, lrs, path = buffers
    _, all_rows, full_kernel_args = loss_args
    for cell in range(len(cells)):
        start, lr, setting = cells[cell, :-2], cells[cell, -2], cells[cell, -1]
        state[:] = 0.0
        copy_into(state[0], start)
        copy_into(path[0], start)
        settings = ((setting,) + other_settings,) + extra_settings  # noqa: RUF005 (numba cannot unpack)
        step_count, stationary_step, has_overflowed = 0, 0, False
        while not (stationary_step or has_overflowed or step_count == len(lr_factors)):
            chunk_size = min(stride, len(lr_factors) - step_count)
            for step in range(chunk_size):
                lrs[step] = lr * lr_factors[step_count + step]
            remaining_path = path[step_count + 1 :]
            valid_steps = run_steps(
                state,
                lrs[:chunk_size],
                settings,
                rows,
                batching,
                kernel_args,
                buffer,
                bound,
                remaining_path,
                path[:0],
            )
            # A run executed as one chunk may move again after being stationary, so only its end counts.
            stationary_step = find_stationary_step(
                path,
                step_count if stride < len(lr_factors) else chunk_size,
                step_count + valid_steps,
                parameter_scale,
            )
            step_count, has_overflowed = step_count + valid_steps, valid_steps < chunk_size
        end = min(steps, stationary_step or step_count)
        metrics[cell, STEP_COUNT], metrics[cell, HAS_OVERFLOWED] = step_count, has_overflowed
        if stationary_step or step_count >= steps:
            metrics[cell, INITIAL_LOSS] = loss_fn(path[0], all_rows, 0, len(all_rows), full_kernel_args)
            metrics[cell, FINAL_LOSS] = loss_fn(path[end], all_rows, 0, len(all_rows), full_kernel_args)
            measure_path(
                metrics[cell],
                path[: (stationary_step or step_count) + 1],
                end,
                stationary_step > 0,
                convergence_args,
                loss_args,
            )
