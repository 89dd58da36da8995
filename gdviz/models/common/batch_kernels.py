"""Batch loss and gradient for models evaluated row by row: the mean over rows plus the penalties."""

from typing import Any, NamedTuple, Self

import numpy as np

from gdviz.jit.compiler import slot
from gdviz.jit.registers import ALWAYS_STATIC_SIZE, get_parameter_count
from gdviz.models.common.penalties import add_penalty_gradient, compute_penalty
from gdviz.utils.arrays import Floats

add_row_gradient = slot
row_loss_fn = slot
USE_SIMD = slot  # whether the next two slots, from `simd_kernels`, process the bulk of the rows
simd_gradient_fn = slot
simd_loss_fn = slot


class KernelArgs(NamedTuple):
    """The arguments of these kernels other than θ and the rows."""

    weight: float  # factor on the mean sample loss
    summed_rows: float  # total row count for a summed loss, of which a batch takes its fraction; else 0
    delta: float
    smoothing: float  # width over which the L1 penalty is smoothed at 0
    penalty_weights: Floats  # see `SupervisedObjective.penalties`
    transform_matrix: Floats
    transform_block_size: int  # size of a block of `transform_matrix`: the weight count of one output
    buffer: Floats  # work array
    zero_tolerances: Floats = np.empty(0)  # see `LinearObjective.zero_tolerances`

    def copy_for_chunk(self, penalty_factor: float) -> Self:
        """Return a copy with its own `buffer` and the penalties scaled by `penalty_factor`."""
        penalty_weights = penalty_factor * self.penalty_weights if penalty_factor else np.empty((2, 0))
        return self._replace(penalty_weights=penalty_weights, buffer=np.empty_like(self.buffer))

    def remove_l1(self) -> Self:
        """Return a copy without the L1 penalty."""
        penalty_weights = self.penalty_weights * [[0.0], [1.0]]
        return self._replace(penalty_weights=penalty_weights if penalty_weights.any() else np.empty((2, 0)))


def get_batch_fraction(row_count: int, kernel_args: Any) -> Any:
    """Return the fraction of a summed loss, penalties included, that belongs to one batch.

    Parameters
    ----------
    row_count : int
        Rows in the batch.
    kernel_args : KernelArgs or NetworkArgs
        If its `summed_rows` is 0, the result is 1.
    """
    return row_count / kernel_args.summed_rows if kernel_args.summed_rows else 1.0


def compute_batch_gradient(
    g: Floats, theta: Floats, rows: Floats, start: int, stop: int, kernel_args: Any
) -> None:
    """Fill `g` with the gradient of the penalized loss on `rows[start:stop]` at `theta`."""
    batch_fraction = get_batch_fraction(stop - start, kernel_args)
    delta = kernel_args.delta
    buffer = kernel_args.buffer
    weight = kernel_args.weight * batch_fraction / (stop - start)
    for j in range(get_parameter_count(g)):
        g[j] = -0.0  # with the first row peeled off the loop, the compiler eliminates its additions
    add_row_gradient(g, theta, rows[start], weight, delta, buffer)
    scalar_start = start + 1
    if USE_SIMD:
        scalar_start = simd_gradient_fn(g, theta, rows, scalar_start, stop, weight, delta, buffer)
    for i in range(scalar_start, stop):
        add_row_gradient(g, theta, rows[i], weight, delta, buffer)
    if kernel_args.penalty_weights.size:
        add_penalty_gradient(g, theta, batch_fraction, kernel_args)


def compute_batch_loss(theta: Floats, rows: Floats, start: int, stop: int, kernel_args: Any) -> Any:
    """Return the penalized loss on `rows[start:stop]` at `theta`."""
    total, scalar_start, delta, buffer = 0.0, start, kernel_args.delta, kernel_args.buffer
    if USE_SIMD:
        scalar_start, total = simd_loss_fn(theta, rows, start, stop, delta, buffer)
    for i in range(scalar_start, stop):
        total += row_loss_fn(theta, rows[i], delta, buffer)
    mean_loss = kernel_args.weight * total / (stop - start)
    return get_batch_fraction(stop - start, kernel_args) * (mean_loss + compute_penalty(theta, kernel_args))


def build_row_slots(parameter_count: int) -> dict[str, Any]:
    """Return the default slots of a row-by-row model with `parameter_count` parameters."""
    return {
        "gradient_fn": compute_batch_gradient,
        "loss_fn": compute_batch_loss,
        "PARAMETER_COUNT": parameter_count if parameter_count <= ALWAYS_STATIC_SIZE else 0,
        "USE_SIMD": False,
        "simd_gradient_fn": 0,
        "simd_loss_fn": 0,
    }
