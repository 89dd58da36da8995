"""Possible step numbers of the student's printed rows."""

from collections.abc import Iterator
from itertools import combinations
from typing import NamedTuple

import numpy as np

from gdviz.checking.hypotheses import Hypothesis
from gdviz.checking.observed import ObservedPath
from gdviz.training.external.trajectory import MAX_STEP
from gdviz.utils.arrays import Floats, Ints
from gdviz.utils.budgets import FRAME_BUDGET, TRIAL_BUDGET

# Strides tried when the learning rate is also unknown, most likely first.
SHORT_STRIDE, LONG_STRIDE, *_ = COMMON_STRIDES = (10, 100, 5, 2, 50, 20, 1000, 25, 200, 500, 3, 4)
MIN_SEARCH_STEPS, MAX_SEARCH_STEPS = 40, 20_000  # per hypothesis, to infer an unknown stride
MAX_UNKNOWN_LR_STEPS = 200_000  # when both the stride and the learning rate are unknown
PROBED_ROWS = (0, 1, 2, 5, 17, 65)
PROBE_STEP_COUNT = 20  # steps assumed up to `first_moved_row`
# Fraction of a row's distance from the start; a replay that stays farther away misses the row.
MAX_RELATIVE_DISTANCE = 0.2


class Timeline(NamedTuple):
    """An assignment of step numbers to the printed rows."""

    step_offsets: Ints  # steps from the first row to each row
    first_steps: tuple[int, ...]  # possible step numbers of the first row, most likely first
    stride: int = 0  # 0 unless the stride is guessed


def build_printed_timelines(labels: Ints | None, row_count: int, hypothesis: Hypothesis) -> list[Timeline]:
    """Return timelines that read `labels` as steps or epochs; without labels, rows are consecutive."""
    labels = np.arange(row_count) if labels is None else labels
    # A counter may start at 0 or 1, and be printed before or after the update.
    first_steps = [
        first_step for first_step in (int(labels[0]) + shift for shift in (0, 1, -1)) if first_step >= 0
    ]
    return [
        Timeline((labels - labels[0]) * unit, tuple(first_step * unit for first_step in first_steps))
        for unit in dict.fromkeys((1, hypothesis.batches.steps_per_epoch))
        if (labels[-1] - labels[0]) * unit <= MAX_STEP
    ]


def iter_strided_timelines(
    hypothesis: Hypothesis, observed: ObservedPath, lr: float | None, start: Floats | None
) -> Iterator[Timeline]:
    """Yield timelines for unlabeled rows that were printed at an unknown stride."""
    search_steps = int(
        np.clip(2 * FRAME_BUDGET // hypothesis.batches.cost, MIN_SEARCH_STEPS, MAX_SEARCH_STEPS)
    )
    steps_per_epoch, row_indices = hypothesis.batches.steps_per_epoch, np.arange(observed.row_count)
    if lr is None and hypothesis.bug and not _is_path_plausible(hypothesis, observed, search_steps):
        return
    if lr is None or hypothesis.config.schedule.needs_total_steps:
        # A truncation bug must try every round learning rate at each stride.
        base_strides = (
            (SHORT_STRIDE, LONG_STRIDE) if lr is None and hypothesis.bug_flags.truncates else COMMON_STRIDES
        )
        strides = [
            stride * unit
            for stride in base_strides
            for unit in (1, steps_per_epoch)
            if stride * unit <= search_steps
        ]
    else:
        starts = [observed.points[0], observed.origin] if start is None else [start]
        starts = starts[:1] if hypothesis.is_memoryless or np.array_equal(starts[0], starts[-1]) else starts
        strides = [
            stride
            for candidate_start in starts
            for stride in _infer_strides(hypothesis, observed, lr, candidate_start, search_steps)
        ]
    max_steps = MAX_STEP if lr else min(3 * TRIAL_BUDGET // hypothesis.batches.cost, MAX_UNKNOWN_LR_STEPS)
    for stride in dict.fromkeys(strides):
        if stride > 1 and stride * observed.row_count <= max_steps:
            unit = 1 if stride % steps_per_epoch else steps_per_epoch
            yield Timeline(row_indices * stride, (0, unit, stride), stride)
            # The start, then every `stride`-th later step, counted from 0.
            yield Timeline(np.maximum((row_indices - 1) * stride + unit, 0), (0,), stride)


def _is_path_plausible(hypothesis: Hypothesis, observed: ObservedPath, search_steps: int) -> bool:
    """Return whether a replay with small steps passes through the observed rows.

    This avoids trying every stride and learning rate for every bug.
    """
    row = observed.first_moved_row
    start = observed.points[0] if hypothesis.is_memoryless else observed.origin
    lr = hypothesis.estimate_lr(observed.points[row] - start, start, PROBE_STEP_COUNT) if row else None
    closest_steps = _find_closest_steps(hypothesis, observed, lr, start, search_steps) if lr else {}
    return len(closest_steps) == sum(row < len(observed.points) for row in PROBED_ROWS) or (
        len(closest_steps) > 1 and search_steps in closest_steps.values()
    )


def _infer_strides(
    hypothesis: Hypothesis, observed: ObservedPath, lr: float, start: Floats, search_steps: int
) -> Iterator[int]:
    closest_steps = _find_closest_steps(hypothesis, observed, lr, start, search_steps)
    for earlier_row, row in combinations(closest_steps, 2):
        if earlier_row <= 1:
            yield round((closest_steps[row] - closest_steps[earlier_row]) / (row - earlier_row))


def _find_closest_steps(
    hypothesis: Hypothesis, observed: ObservedPath, lr: float, start: Floats, search_steps: int
) -> dict[int, int]:
    """Map each of `PROBED_ROWS` to the closest step of a replay, up to the first row that it misses."""
    # With one row per parameter, the reduction is many times faster.
    transposed_points = hypothesis.replay_points(
        lr, start, np.arange(search_steps + 1), search_steps
    ).T.copy()
    closest_steps = {}
    for row in (row for row in PROBED_ROWS if row < len(observed.points)):
        with np.errstate(all="ignore"):
            offsets = (transposed_points - observed.points[row, :, None]) / observed.parameter_scale[:, None]
            distances = np.fmin(np.abs(offsets).max(axis=0), np.inf)  # fmin replaces NaN with inf
            start_distance = np.abs((observed.points[row] - start) / observed.parameter_scale).max()
        if distances.min() > MAX_RELATIVE_DISTANCE * start_distance and distances.argmin() < search_steps:
            break
        closest_steps[row] = int(distances.argmin())
    return closest_steps
