"""Selection of the training rows for each step."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gdviz.jit.compiler import compile_kernel, slot
from gdviz.jit.prng import generate_epoch_orders, generate_normal_pairs
from gdviz.objectives.base import BaseObjective
from gdviz.training.config import TrainingConfig
from gdviz.training.loop import Batching
from gdviz.utils.arrays import Floats

ROW_WIDTH = slot  # columns per row if fixed at compile time, else 0
SEQUENTIAL_ORDER = np.empty(0, np.int32)


class BatchSource(NamedTuple):
    """The `rows` and `batching` arguments of the training loop."""

    rows: Floats
    batching: Batching


def gather_rows(batch_rows: Floats, rows: Floats, indices: NDArray[np.int32]) -> None:
    """Copy `rows[indices]` to `batch_rows`, because kernels take a batch as contiguous rows."""
    for i in range(len(indices)):
        row = np.uint32(indices[i])  # unsigned, which avoids the negative-index check
        for j in range(ROW_WIDTH or rows.shape[1]):
            batch_rows[i, j] = rows[row, j]


class Batches:
    """The batch sizes and row order of a run.

    Permutations are regenerated on demand from (seed, epoch); only the latest is cached.
    """

    def __init__(self, objective: BaseObjective, config: TrainingConfig) -> None:
        self._objective, self._config = objective, config
        self.epoch_size = len(objective.rows)
        self.size = min(config.batch_size or self.epoch_size, self.epoch_size)
        self.steps_per_epoch = -(-self.epoch_size // self.size)
        self._with_replacement = config.order == "replace" and config.batch_size is not None
        self.is_full = self.size == self.epoch_size and not (self._with_replacement and self.epoch_size > 1)
        self.is_noisy = not self.is_full or config.noise > 0
        needs_raw_rows = config.step_override and config.step_override.needs_raw_rows
        self._full_batch = objective.rows if needs_raw_rows else objective.full_batch
        self.rows_per_step = len(self._full_batch) if self.is_full else self.size
        pass_cost = self.rows_per_step * objective.row_cost + objective.call_cost
        self.cost = pass_cost * config.optimizer.passes_per_step  # of one step
        if config.optimizer.needs_hessian:
            self.cost = self.cost * objective.hessian_passes + objective.parameter_count**3 // 8
        # A batch's fraction of the full-batch gradient.
        self.gradient_fraction = self.size / self.epoch_size if objective.is_summed else 1.0
        self._cached_permutation: tuple[range, NDArray[np.int32]] = (range(0), np.empty(0, np.int32))

    def count_rows_seen(self, steps: int) -> int:
        """Return the number of rows processed in the first `steps` steps."""
        epochs, remainder = divmod(steps, self.steps_per_epoch)
        return epochs * self.epoch_size + remainder * self.size

    def convert_rows_to_steps(self, rows: float) -> float:
        """Return the fractional step count after `rows` rows; the inverse of `count_rows_seen`."""
        epochs, remainder = divmod(rows, self.epoch_size)
        full_batches = remainder // self.size
        batch_size = min(self.size, self.epoch_size - full_batches * self.size)
        return (
            epochs * self.steps_per_epoch + full_batches + (remainder - full_batches * self.size) / batch_size
        )

    def get_row_indices(self, step: int, step_count: int = 1) -> NDArray[np.int32] | slice:
        """Return the training row indices of `step_count` steps from `step`, in order of use."""
        offset = self.count_rows_seen(step) % self.epoch_size
        row_count = self.count_rows_seen(step + step_count) - self.count_rows_seen(step)
        if self.is_full or self._config.order == "file":
            return slice(offset, offset + row_count)
        requested_epochs = range(
            step // self.steps_per_epoch, (step + step_count - 1) // self.steps_per_epoch + 1
        )
        epochs, order = self._cached_permutation
        if requested_epochs[0] not in epochs or requested_epochs[-1] not in epochs:
            order = generate_epoch_orders(
                self.epoch_size,
                self._config.seed,
                requested_epochs[0],
                len(requested_epochs),
                self._with_replacement,
            )
            epochs, order = self._cached_permutation = requested_epochs, order.ravel()
        offset += (requested_epochs[0] - epochs[0]) * self.epoch_size
        return order[offset : offset + row_count]

    def build_source(self, step: int, step_count: int) -> BatchSource:
        """Return the `BatchSource` for `step_count` steps from `step`."""
        if self._config.noise:
            return BatchSource(
                self._config.noise * generate_normal_pairs(step_count, self._config.seed, step),
                (0, 0, 1, 1, SEQUENTIAL_ORDER),
            )
        if self.is_full or not step_count:
            rows = self._full_batch
            return BatchSource(rows, (0, 0, len(rows), len(rows), SEQUENTIAL_ORDER))
        epoch_offset = self.count_rows_seen(step) % self.epoch_size
        indices = self.get_row_indices(step, step_count)
        if isinstance(indices, slice):
            return BatchSource(
                self._objective.rows,
                (epoch_offset, epoch_offset, self.size, self.epoch_size, SEQUENTIAL_ORDER),
            )
        if self.size == 1:
            return BatchSource(
                self._objective.rows, (int(indices[0]), epoch_offset, 1, self.epoch_size, indices)
            )
        width = self._objective.rows.shape[1]
        batch_rows = np.empty((len(indices), width))
        compile_kernel(gather_rows, ROW_WIDTH=self._config.get_static_size(width))(
            batch_rows, self._objective.rows, indices
        )
        return BatchSource(batch_rows, (0, epoch_offset, self.size, self.epoch_size, SEQUENTIAL_ORDER))
