"""Storage of a run's iterates within a memory budget; other steps are replayed from checkpoints."""

from bisect import bisect_right

import numpy as np

from gdviz.utils.arrays import Floats

# Paths up to this size are stored in full: three million steps of two parameters.
MAX_FULL_PATH_BYTES = 48 * 2**20
MAX_DOWNSAMPLED_BYTES, MAX_DOWNSAMPLED_POINTS = 12 * 2**20, 2**13  # for longer paths, enough to draw them
MAX_CHECKPOINT_BYTES = 32 * 2**20

Checkpoint = tuple[int, Floats]  # a step and the loop state after it


class History:
    """Every `stride`-th point and a list of checkpoints, each downsampled when it is full.

    Stored data is never overwritten, so a shallow copy is safe to read while the run continues.
    """

    def __init__(self, state: Floats, max_steps: int) -> None:
        point = state[0]
        is_within_budget = (max_steps + 1) * point.nbytes <= MAX_FULL_PATH_BYTES
        self.stride, self._max_steps = 1, max_steps
        downsampled_capacity = min(MAX_DOWNSAMPLED_BYTES // point.nbytes, MAX_DOWNSAMPLED_POINTS)
        self.stored_points = np.empty(
            (max_steps + 1 if is_within_budget else downsampled_capacity, len(point))
        )
        self.stored_points[0] = point
        self._checkpoints: list[Checkpoint] = [(0, state)]
        self._checkpoint_interval = 1  # minimum steps between checkpoints

    def ensure_capacity(self, steps: int, max_factor: int) -> int:
        """Downsample by up to `max_factor` if `steps` fill the buffer; return how many more steps fit."""
        capacity = len(self.stored_points)
        if steps // self.stride + 1 == capacity:
            factor = 2
            while factor < max_factor and self._max_steps // (factor * self.stride) + 1 >= capacity:
                factor *= 2
            downsampled_points = self.stored_points[::factor]
            self.stored_points, self.stride = np.empty_like(self.stored_points), factor * self.stride
            self.stored_points[: len(downsampled_points)] = downsampled_points
        return (len(self.stored_points) - 1) * self.stride - steps

    def get_free_rows(self, steps: int) -> Floats:
        """Return a view of the unused rows of `stored_points` after `steps` steps."""
        return self.stored_points[steps // self.stride + 1 :]

    def add_points(self, first_step: int, points: Floats) -> None:
        """Store the `points` whose step is a multiple of `stride`; they start at step `first_step` + 1."""
        strided_points = points[(-first_step - 1) % self.stride :: self.stride]
        self.get_free_rows(first_step)[: len(strided_points)] = strided_points

    def add_checkpoint(self, step: int, state: Floats) -> None:
        """Store `state` after `step` if a checkpoint is due, dropping every other one when over budget."""
        if step - self._checkpoints[-1][0] >= self._checkpoint_interval:
            self._checkpoints.append((step, state))
        if len(self._checkpoints) * state.nbytes > MAX_CHECKPOINT_BYTES:
            self._checkpoints = self._checkpoints[::2]
            self._checkpoint_interval = step // len(self._checkpoints)

    def find_checkpoint(self, step: int) -> Checkpoint:
        """Return the latest checkpoint at or before `step`."""
        return self._checkpoints[
            bisect_right(self._checkpoints, step, key=lambda checkpoint: checkpoint[0]) - 1
        ]

    def shrink_to_fit(self, steps: int) -> None:
        """Free the unused capacity of a run that stopped early, after `steps` steps."""
        if steps // self.stride + 1 < len(self.stored_points) // 2:
            self.stored_points = self.stored_points[: steps // self.stride + 1].copy()
