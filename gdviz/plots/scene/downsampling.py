"""Downsampling of runs to screen resolution, so that drawing cost is independent of run length."""

from dataclasses import dataclass

import numpy as np

from gdviz.analysis.inspection.step import compute_batch_loss
from gdviz.experiment.runs.run import Run
from gdviz.jit.compiler import compile_kernel
from gdviz.utils.arrays import Floats, Ints
from gdviz.utils.budgets import CHUNK_BUDGET, FRAME_BUDGET, TRIAL_BUDGET

MAX_PATH_POINTS = 2000  # shorter runs keep every step, unless they have many parameters
MAX_PATH_VALUES, MIN_PATH_POINTS = 2**18, 120  # bounds for runs with many parameters
MIN_LOSS_POINTS = 30  # however costly the loss is
OSCILLATION_PROBE_COUNT = 24  # stored steps whose next step is also sampled


def find_bucket_extrema(values: Floats, edges: Ints, extrema: Ints) -> None:
    """Write to `extrema` the argmin and argmax of `values` in each bucket between `edges`."""
    for bucket in range(len(edges) - 1):
        min_index = max_index = edges[bucket]
        low = high = values[min_index]
        for step in range(edges[bucket], edges[bucket + 1]):
            value = values[step]
            if value < low:
                min_index, low = step, value
            if value > high:
                max_index, high = step, value
        extrema[bucket, 0], extrema[bucket, 1] = min_index, max_index


def select_significant_steps(path: Floats, max_count: int = MAX_PATH_POINTS) -> Ints:
    """Return the indices of the per-bucket extrema of the two parameters in `path` that vary most.

    This preserves spikes and oscillations. Early buckets are short, so that the first steps are complete on a
    logarithmic time axis.
    """
    if len(path) <= max_count:
        return np.arange(len(path))
    # The extrema of two among many parameters are uninformative.
    if path.shape[1] * MAX_PATH_POINTS > MAX_PATH_VALUES:
        return sample_steps(len(path) - 1, max_count // 2, max_count // 2)
    edges = sample_steps(len(path), 3 * max_count // 20, max_count // 10)
    with np.errstate(all="ignore"):
        top_columns = np.argsort(-np.ptp(path[edges[:-1]], axis=0))[:2]
    extrema = np.empty((len(top_columns), len(edges) - 1, 2), np.int64)
    for column, column_extrema in zip(top_columns, extrema, strict=True):
        compile_kernel(find_bucket_extrema)(path[:, column], edges, column_extrema)
    return np.unique(np.r_[0, extrema.ravel(), len(path) - 1])


def find_top_indices(magnitudes: Floats, count: int) -> Ints:
    """Return the indices of the `count` largest `magnitudes`, descending, without a full sort."""
    threshold = -np.partition(-magnitudes, min(count, len(magnitudes)) - 1)[:count][-1]
    indices = np.flatnonzero(~(magnitudes < threshold))
    return indices[np.argsort(-magnitudes[indices], kind="stable")[:count]]


def sample_steps(last_step: int, linear_count: int, geometric_count: int) -> Ints:
    """Return the sorted union of linearly and geometrically spaced steps from 0 to `last_step`."""
    return np.unique(
        np.r_[
            np.linspace(0, last_step, linear_count),
            np.geomspace(1, max(last_step, 1), geometric_count).clip(0, last_step),
        ].astype(int)
    )


@dataclass(frozen=True, eq=False)
class Curve:
    """Values at a subset of a run's steps."""

    steps: Ints
    values: Floats

    def downsample_to(self, count: int) -> Curve:
        """Return the curve reduced to about `count` points, spaced linearly and geometrically."""
        if len(self.steps) <= count:
            return self
        selected_indices = sample_steps(len(self.steps) - 1, count // 2, count // 2)
        return Curve(self.steps[selected_indices], self.values[selected_indices])


def downsample_path(run: Run) -> Curve:
    """Downsample the stored points of `run`, in time and memory independent of its length."""
    stride, stored_points = run.get_stored_points()
    max_count = int(
        np.clip(MAX_PATH_VALUES // run.objective.parameter_count, MIN_PATH_POINTS, MAX_PATH_POINTS)
    )
    selected_indices = select_significant_steps(stored_points, max_count)
    if stride == 1:
        return Curve(selected_indices, stored_points[selected_indices])
    # Strided storage skips the early steps, which change most, and aliases oscillations.
    max_replay_steps = 3 * CHUNK_BUDGET // 2 // run.batches.cost
    early_points = run.get_points(
        slice(min(max_replay_steps, MAX_PATH_VALUES // run.objective.parameter_count) + 1)
    )
    early_steps = select_significant_steps(early_points, max_count // 4)
    probe_steps = (
        selected_indices[:: -(-len(selected_indices) // OSCILLATION_PROBE_COUNT)] * stride + 1
        if run.objective.parameter_count <= 2
        else selected_indices[:0]
    )
    probe_steps = np.r_[probe_steps[probe_steps < run.steps], run.steps]
    steps, indices = np.unique(np.r_[early_steps, selected_indices * stride, probe_steps], return_index=True)
    point_groups = early_points[early_steps], stored_points[selected_indices], run.get_points(probe_steps)
    return Curve(steps, np.concatenate(point_groups)[indices])


@dataclass(frozen=True, eq=False)
class DownsampledRun:
    """A run's path and loss curves, downsampled for drawing."""

    run: Run
    path: Curve  # in the optimizer's space
    train_curve: Curve
    test_curve: Curve | None
    is_sampled: bool  # the losses were computed on subsampled rows

    @classmethod
    def from_run(cls, run: Run, preview: bool = False) -> DownsampledRun:
        """Downsample `run`; if `preview` is true, compute the losses on subsampled rows."""
        objective = run.objective.subsampled if preview else run.objective
        path = downsample_path(run)
        budget = FRAME_BUDGET if preview else 3 * TRIAL_BUDGET
        sampled_path = path.downsample_to(max(budget // objective.evaluation_cost, MIN_LOSS_POINTS))
        test_losses = objective.compute_test_loss(sampled_path.values)
        return cls(
            run,
            path,
            Curve(sampled_path.steps, np.nan_to_num(objective.compute_loss(sampled_path.values))),
            None if test_losses is None else Curve(sampled_path.steps, np.nan_to_num(test_losses)),
            objective is not run.objective,
        )

    @property
    def is_diverging(self) -> bool:
        """Whether the final loss exceeds the initial loss by more than the latter's magnitude."""
        initial_loss, final_loss = self.train_curve.values[[0, -1]].tolist()
        return bool(final_loss > initial_loss + abs(initial_loss))

    @property
    def final_point(self) -> Floats:
        """The last point, or the point with the lowest loss if the run diverges."""
        step = self.train_curve.steps[self.train_curve.values.argmin() if self.is_diverging else -1]
        return np.asarray(self.path.values[self.path.steps.searchsorted(step)])

    def compute_batch_losses(self) -> Curve:
        """Return the mini-batch losses at stored steps. Each may require a new permutation of the rows."""
        run = self.run
        stride, stored_points = run.get_stored_points()
        indices = (
            np.arange(len(stored_points))
            if len(stored_points) <= MAX_PATH_POINTS
            else sample_steps(len(stored_points) - 1, 600, 200)
        )
        indices = indices[indices * stride < run.steps]
        steps = indices * stride
        losses = [
            compute_batch_loss(run, int(step), stored_points[index])
            for step, index in zip(steps, indices, strict=True)
        ]
        return Curve(steps, np.nan_to_num(np.array(losses)))
