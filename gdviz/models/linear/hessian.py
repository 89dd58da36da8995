"""The Hessian of a linear model: the mean of curvature · x xᵀ, where x ends in a 1 for the bias.

With softmax each pair of classes has its own curvature, p (1 − p) or −p q. Rows are processed in blocks, as
matrices.
"""

from typing import Any

from gdviz.jit.compiler import slot
from gdviz.jit.matrices import add_product, add_rows, fill_zeros, scale_rows
from gdviz.jit.simd import LANE_COUNT, view_as_matrix
from gdviz.jit.vectors import add_scaled
from gdviz.models.common.batch_kernels import get_batch_fraction
from gdviz.models.common.penalties import compute_penalty_curvature, get_penalized_weight, get_transform_range
from gdviz.models.common.softmax import fill_probabilities
from gdviz.models.linear.kernels import BIAS_COUNT, BLOCK_ROWS, compute_output
from gdviz.models.linear.multiclass import compute_logits, transpose_weights
from gdviz.utils.arrays import Floats

sample_loss_curvature = slot
add_block = slot  # accumulates into the upper triangle


def compute_hessian(
    result: Floats, theta: Floats, rows: Floats, start: int, stop: int, kernel_args: Any, step_buffer: Floats
) -> None:
    """Fill `result` with the Hessian of the penalized loss on `rows[start:stop]` at `theta`."""
    weight, _, delta, smoothing, penalty_weights, transform_matrix, _, buffer, _ = kernel_args
    batch_fraction = get_batch_fraction(stop - start, kernel_args)
    fill_zeros(result)
    for block_start in range(start, stop, BLOCK_ROWS):
        add_block(result, theta, rows[block_start : min(block_start + BLOCK_ROWS, stop)], delta, buffer)
    for j in range(len(theta)):
        for k in range(j, len(theta)):
            result[k, j] = result[j, k] = result[j, k] * (weight * batch_fraction / (stop - start))
    for j in range(penalty_weights.shape[1]):
        w, l1, l2 = get_penalized_weight(theta, j, kernel_args), penalty_weights[0, j], penalty_weights[1, j]
        curvature = batch_fraction * compute_penalty_curvature(w, l1, l2, smoothing)
        if not len(transform_matrix):
            result[j, j] += curvature
            continue
        block_start, block_stop = get_transform_range(j, kernel_args)
        for k in range(block_start, block_stop):
            add_scaled(
                result[k, block_start:block_stop],
                curvature * transform_matrix[j, k],
                transform_matrix[j, block_start:block_stop],
            )


def add_single_output_block(result: Floats, theta: Floats, x: Floats, delta: float, buffer: Floats) -> None:
    """Add the Hessian of the rows `x` to `result`, for a model with one output."""
    curvatures, y = buffer[: len(x)], buffer[len(x) : 2 * len(x)]
    for i in range(len(x)):
        curvatures[i], y[i] = compute_output(theta, x[i]), x[i, -1]
    for i in range(len(x)):  # a separate loop, so that it is vectorized
        curvatures[i] = sample_loss_curvature(curvatures[i], y[i], delta)
    add_output_rows(result, 0, view_as_matrix(buffer, 0, len(x), 1), x, buffer)


def add_softmax_block(result: Floats, theta: Floats, x: Floats, delta: float, buffer: Floats) -> None:
    """Add the Hessian of the rows `x` to `result`, for a softmax model."""
    transpose_weights(theta, x, buffer)
    logits, probabilities = compute_logits(theta, x, buffer)
    fill_probabilities(probabilities, logits, 1.0)
    curvatures = logits
    for c in range(probabilities.shape[1]):
        for i in range(len(x)):
            complement = 0.0  # 1 − p without cancellation, so that a singular Hessian stays singular
            for d in range(probabilities.shape[1]):
                curvatures[i, d] = -probabilities[i, c] * probabilities[i, d]
                complement += probabilities[i, d] * (c != d)
            curvatures[i, c] = probabilities[i, c] * complement
        add_output_rows(result, c, curvatures, x, buffer)


def add_output_rows(result: Floats, c: int, curvatures: Floats, x: Floats, buffer: Floats) -> None:
    """Add to the rows of `result` for output `c`; `curvatures[i, d]` couples c and d on `x[i]`."""
    parameter_count, input_count, output_count = len(result), x.shape[1] - 1, curvatures.shape[1]
    offset = len(buffer) - len(x) * parameter_count
    weighted_inputs = view_as_matrix(buffer, offset, len(x), parameter_count)
    for d in range(c, output_count):
        # The last column of `x` is y, which the next iteration overwrites.
        scale_rows(weighted_inputs, d * input_count, x, curvatures[:, d])
    for i in range(len(x)):
        for d in range(output_count * BIAS_COUNT):
            weighted_inputs[i, output_count * input_count + d] = curvatures[i, d]
    for j in range(0, input_count, LANE_COUNT):
        start = c * input_count + j
        add_product(
            result[start : start + min(LANE_COUNT, input_count - j)], x[:, j:].T, weighted_inputs, start
        )
    if BIAS_COUNT:
        add_rows(result[output_count * input_count + c :], weighted_inputs, output_count * input_count)
