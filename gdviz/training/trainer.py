"""Training of one run: executes the loop in chunks, stores its history and replays any step exactly."""

import time
from collections.abc import Iterator
from copy import copy
from functools import cached_property
from typing import Literal, Self

import numpy as np
from numpy.typing import ArrayLike

from gdviz.objectives.base import BaseObjective
from gdviz.training import stopping
from gdviz.training.config import TrainingConfig
from gdviz.training.history import Checkpoint, History
from gdviz.training.l1_term import has_smooth_gradient
from gdviz.training.stability import compute_lr_limit
from gdviz.training.stepper import MAX_CHUNK_COST, StepChunk, Stepper
from gdviz.utils.arrays import Floats, Ints
from gdviz.utils.errors import InputError
from gdviz.utils.formatting import format_count
from gdviz.utils.progress import report_progress, report_progress_to

# A run that may stop early starts with a small chunk and doubles it, to limit wasted steps.
INITIAL_CHUNK_STEPS = 128
# Per downsampling. Allocating memory is slow, but a run that then diverges must keep enough points to draw.
MAX_DOWNSAMPLING_FACTOR = 16
MAX_PATH_VALUES = 2**27  # float64 values, 1 GB
STATE_CACHE_SIZE = 6  # states cached after replays, because playback requests the same steps repeatedly

StopReason = Literal["steps", "stationary", "cycling", "tolerance", "overflowed", "undefined"]


class Trainer:
    """A run of `config` on `objective`, with access to every step.

    `stop_reason` is None while steps remain. Then it is a `StopReason`: "steps" at the step limit,
    "undefined" if the next step leaves the function's domain, or the name of another criterion.
    """

    def __init__(self, objective: BaseObjective, config: TrainingConfig) -> None:
        self.objective, self.config = objective, config
        self._stepper = Stepper(objective, config)
        self.batches = self._stepper.batches
        self.steps = 0
        self.stop_reason: StopReason | None = None if config.steps else "steps"
        self.elapsed_seconds = 0.0  # excludes compilation
        state = self._stepper.initial_state
        self._history = History(state, config.steps)
        self._latest_checkpoint: Checkpoint = 0, state
        self._cached_checkpoints: tuple[Checkpoint, ...] = ()
        self._epoch_end_points = state[:1]  # only the most recent

    @cached_property
    def path(self) -> Floats:
        """The initial parameters and those after each step, in data units.

        Returns
        -------
        ndarray of shape (steps + 1, n_parameters)

        Raises
        ------
        InputError
            If the array would exceed 1 GB; `params_at` has no such limit.
        """
        if (self.steps + 1) * self.objective.parameter_count > MAX_PATH_VALUES:
            raise InputError(
                f"path would need over 1 GB for {format_count(self.steps, 'step')} of "
                f"{self.objective.parameter_count:,} parameters. Call params_at with the steps that you need."
            )
        return self.params_at(slice(None))

    def params_at(self, steps: ArrayLike | slice) -> Floats:
        """Return the parameters in data units after `steps`.

        Parameters
        ----------
        steps : int, array_like of int or slice
            Step 0 is the start. A negative step counts from the end, as in a list.

        Returns
        -------
        ndarray of shape (..., n_parameters)
            One vector for each of `steps`.

        Raises
        ------
        IndexError
            If a step is not an integer, or is out of range.
        """
        params = self.objective.transform.to_data(self.get_points(steps))
        if not self.objective.transform.is_identity:  # use the exact start, avoiding round-trip error
            if not isinstance(steps, slice):
                params[self._normalize_steps(steps) == 0] = self.config.start
            elif 0 in (step_range := range(self.steps + 1)[steps]):
                params[step_range.index(0)] = self.config.start
        return params

    def get_points(self, steps: ArrayLike | slice) -> Floats:
        """Return the points in the optimizer's space after `steps`, which index like a list."""
        stride, stored_points = self.get_stored_points()
        if type(steps) is int and -self.steps - 1 <= steps <= self.steps:  # fast path for the common case
            row_index, remainder = divmod(steps % (self.steps + 1), stride)
            if not remainder:
                return np.array(stored_points[row_index])
        if stride == 1:
            return stored_points[steps if isinstance(steps, slice) else self._normalize_steps(steps)]
        if isinstance(steps, slice):
            step_range = range(self.steps + 1)[steps]
            if step_range.step == 1:
                return self._replay_range(step_range)
            steps = np.arange(step_range.start, step_range.stop, step_range.step)
        steps = self._normalize_steps(steps)
        points, missing_indices = stored_points[steps.ravel() // stride], np.flatnonzero(steps % stride)
        unique_steps, inverse_indices = np.unique(steps.ravel()[missing_indices], return_inverse=True)
        points[missing_indices] = self._replay_points(unique_steps)[inverse_indices]
        return points.reshape(*steps.shape, self.objective.parameter_count)

    def get_stored_points(self) -> tuple[int, Floats]:
        """Return the stride and the stored point of every stride-th step, without any replay."""
        stride = self._history.stride
        return stride, self._history.stored_points[: self.steps // stride + 1]

    def run_to_end(self) -> Self:
        """Take all remaining steps and return `self`."""
        while self.stop_reason is None:
            self.run_chunk()
        return self

    def run_chunk(self, max_steps: int | None = None) -> None:
        """Take the next chunk of at most `max_steps` steps."""
        report_progress()
        vars(self).pop("path", None)
        (first_step, state), stepper = self._latest_checkpoint, self._stepper
        if first_step == 0:  # compile before timing starts
            stepper.take_steps(state, 0, np.empty((0, self.objective.parameter_count)))
        start_time = time.perf_counter()
        chunk = self._record_chunk(min(self.config.steps - first_step, max_steps or self.config.steps))
        elapsed = time.perf_counter() - start_time
        self.steps = first_step + len(chunk.lrs)
        self._latest_checkpoint = self.steps, chunk.state
        self._history.add_checkpoint(*self._latest_checkpoint)
        # Disable cancellation: an interruption here would leave the run unable to resume.
        with np.errstate(all="ignore"), report_progress_to(lambda fraction: None):
            if early_stop := self._find_early_stop(first_step, chunk.points):
                self.steps, self.stop_reason = early_stop
            elif chunk.has_overflowed or self.steps == self.config.steps:
                self.stop_reason = "overflowed" if chunk.has_overflowed else "steps"
            if self.stop_reason:
                self._drop_nonfinite_steps()
                if self._latest_checkpoint[0] != self.steps:
                    self._latest_checkpoint = first_step, state
                self._history.shrink_to_fit(self.steps)
        self.elapsed_seconds += elapsed * max(self.steps - first_step, 0) / len(chunk.lrs)

    def _record_chunk(self, max_steps: int) -> StepChunk:
        """Take and store a chunk of at most `max_steps` steps.

        The early stopping criteria need every point; without them, the loop writes only the stored ones.
        """
        (first_step, state), stepper, history = self._latest_checkpoint, self._stepper, self._history
        can_stop_early = self.config.until_converged or self.config.tolerance is not None
        max_steps = min(
            max_steps, history.ensure_capacity(first_step, 2 if can_stop_early else MAX_DOWNSAMPLING_FACTOR)
        )
        stride = 1 if can_stop_early else history.stride
        step_count = stepper.get_chunk_size(first_step, max_steps, stride)
        if can_stop_early:
            initial_steps = min(INITIAL_CHUNK_STEPS, MAX_CHUNK_COST // 64 // self.batches.cost)
            step_count = min(step_count, max(initial_steps, first_step, 1))
        if stride == history.stride:
            return stepper.take_strided_steps(
                state, first_step, step_count, history.get_free_rows(first_step), stride
            )
        chunk = stepper.take_steps(state, first_step, np.empty((step_count, self.objective.parameter_count)))
        history.add_points(first_step, chunk.points)
        return chunk

    def copy_view(self) -> Self:
        """Return a view of the steps so far that is safe to read while another thread continues."""
        view = copy(self)
        view._history = copy(self._history)
        return view

    def find_checkpoint(self, step: int) -> Checkpoint:
        """Return the latest checkpoint at or before `step` that is available without replay."""
        checkpoints = (
            self._history.find_checkpoint(step),
            self._latest_checkpoint,
            *self._cached_checkpoints,
        )
        return max(
            (checkpoint for checkpoint in checkpoints if checkpoint[0] <= step),
            key=lambda checkpoint: checkpoint[0],
        )

    def get_state(self, step: int) -> Floats:
        """Return the exact loop state after `step` steps, replayed from the nearest checkpoint."""
        first_step, state = self.find_checkpoint(step)
        if first_step < step:
            for chunk in self._iter_chunks(state, first_step, step - first_step):
                state = chunk.state
            self._cache_checkpoint(step, state)
        return state

    def replay_steps(self, first_step: int, step_count: int) -> Iterator[StepChunk]:
        """Yield chunks of `step_count` steps from `first_step`, even past the end, leaving the run intact."""
        return self._iter_chunks(self.get_state(first_step), first_step, step_count, with_gradients=True)

    def _iter_chunks(
        self, state: Floats, first_step: int, step_count: int, with_gradients: bool = False
    ) -> Iterator[StepChunk]:
        last_step = first_step + step_count
        while first_step < last_step:
            report_progress()
            chunk_size = self._stepper.get_chunk_size(first_step, last_step - first_step)
            points = np.empty((chunk_size, self.objective.parameter_count))
            chunk = self._stepper.take_steps(state, first_step, points, with_gradients)
            yield chunk
            if chunk.has_overflowed:
                return
            first_step, state = first_step + len(points), chunk.state

    def _cache_checkpoint(self, step: int, state: Floats) -> None:
        self._cached_checkpoints = ((step, state), *self._cached_checkpoints[: STATE_CACHE_SIZE - 1])

    def _normalize_steps(self, steps: ArrayLike) -> Ints:
        steps = np.asarray(steps)
        if steps.size and (
            steps.dtype.kind not in "iu" or not -self.steps - 1 <= steps.min() <= steps.max() <= self.steps
        ):
            raise IndexError(f"step must be an integer from 0 to {self.steps:,}, got {steps}.")
        return np.asarray(steps.astype(np.int64) % (self.steps + 1))

    def _replay_range(self, steps: range) -> Floats:
        points = np.empty((len(steps), self.objective.parameter_count))
        if steps:
            state, filled_count = self.get_state(steps[0]), 1
            points[0] = state[0]
            for chunk in self._iter_chunks(state, steps[0], len(steps) - 1):
                points[filled_count : filled_count + len(chunk.points)] = chunk.points
                filled_count, state = filled_count + len(chunk.points), chunk.state
            self._cache_checkpoint(steps[-1], state)
        return points

    def _replay_points(self, steps: Ints) -> Floats:
        """Return the points at the sorted `steps`, replaying those within one chunk together."""
        points, filled_count = np.empty((len(steps), self.objective.parameter_count)), 0
        while filled_count < len(steps):
            first_step = int(steps[filled_count])
            last_step = first_step + self._stepper.get_chunk_size(first_step, self.steps)
            chunk_steps = steps[filled_count : steps.searchsorted(last_step, "right")]
            chunk_points = self._replay_range(range(first_step, chunk_steps[-1] + 1))
            points[filled_count : filled_count + len(chunk_steps)] = chunk_points[chunk_steps - first_step]
            filled_count += len(chunk_steps)
        return points

    def _drop_nonfinite_steps(self) -> None:
        """Drop trailing steps whose loss or parameters are not finite, and update `stop_reason`."""
        objective = self.objective if self.stop_reason == "overflowed" else self.objective.subsampled
        while self.steps and not np.isfinite(
            objective.compute_loss(self.get_points(-1)) + 0 * self.params_at(-1).sum()
        ):
            has_left_domain = (
                np.isnan(objective.compute_loss(self.get_points(-1))) and not objective.is_bounded_below
            )
            self.stop_reason = "undefined" if has_left_domain else "overflowed"
            self.steps -= 1

    def _find_early_stop(self, first_step: int, new_points: Floats) -> tuple[int, StopReason] | None:
        """Return the first step of `new_points` that meets a stopping criterion and the reason, or None."""
        config, steps_per_epoch = self.config, self.batches.steps_per_epoch
        if config.tolerance is None and not config.until_converged:
            return None
        previous_points = self._epoch_end_points[-stopping.MIN_STATIONARY_EPOCHS - 1 :]
        first_epoch = first_step // steps_per_epoch + 1 - len(previous_points)
        epoch_end_points = np.concatenate(
            [previous_points, new_points[(-first_step - 1) % steps_per_epoch :: steps_per_epoch]]
        )
        stop_candidates: list[tuple[int, StopReason]] = []
        if config.tolerance is not None and (
            epochs := stopping.find_tolerance_epoch(epoch_end_points, self.get_points(0), config.tolerance)
        ):
            stop_candidates.append(((first_epoch + epochs) * steps_per_epoch, "tolerance"))
        if config.until_converged:
            if epochs := stopping.find_stationary_epoch(epoch_end_points, self.objective):
                stop_candidates.append(((first_epoch + epochs) * steps_per_epoch, "stationary"))
            if config.stops_at_degenerate_minimum and (
                step := stopping.find_degenerate_stop(self.objective, self.get_points, first_step, self.steps)
            ):
                stop_candidates.append((step, "stationary"))
            if not self._is_convergence_guaranteed and (
                step := stopping.find_cycle_step(self.params_at, first_step, self.steps)
            ):
                stop_candidates.append((step, "cycling"))
        self._epoch_end_points = epoch_end_points[-stopping.MIN_STATIONARY_EPOCHS - 1 :].copy()
        return min(stop_candidates, default=None)

    @cached_property
    def _is_convergence_guaranteed(self) -> bool:
        """Whether theory guarantees convergence, even if the run oscillates for long near the limit."""
        limit = None if self.config.step_override else compute_lr_limit(self.objective, self.config)
        return (
            limit is not None
            and self.config.lr < limit * (1 - 1e-9)
            and has_smooth_gradient(self.objective, self.config)
        )
