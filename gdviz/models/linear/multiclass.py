"""Kernels of a linear model with one output per class. θ holds each class's weights, then the biases.

Rows are processed in blocks, as matrices. The comments give the equivalent NumPy code.
"""

from typing import Any

from gdviz.jit.matrices import add_product, add_rows, copy_rows, fill_zeros, transpose_into
from gdviz.jit.simd import view_as_matrix
from gdviz.models.common.batch_kernels import get_batch_fraction
from gdviz.models.common.penalties import add_penalty_gradient, compute_penalty
from gdviz.models.common.softmax import fill_logit_gradients, sum_cross_entropy
from gdviz.models.linear.kernels import BIAS_COUNT, BLOCK_ROWS
from gdviz.utils.arrays import Floats


def compute_gradient(g: Floats, theta: Floats, rows: Floats, start: int, stop: int, kernel_args: Any) -> None:
    """Fill `g` with the gradient of `compute_loss`."""
    batch_fraction = get_batch_fraction(stop - start, kernel_args)
    w_grad, b_grad = split_weights_and_biases(g, rows)
    transpose_weights(theta, rows, kernel_args.buffer)
    fill_zeros(g)
    for block_start in range(start, stop, BLOCK_ROWS):
        x = rows[block_start : min(block_start + BLOCK_ROWS, stop)]
        logits, errors = compute_logits(theta, x, kernel_args.buffer)
        fill_logit_gradients(errors, logits, x, 0, batch_fraction * kernel_args.weight / (stop - start))
        add_product(w_grad, errors.T, x)  # w_grad += errors.T @ x
        add_rows(b_grad, errors)  # b_grad += errors.sum(axis=0)
    if kernel_args.penalty_weights.size:
        add_penalty_gradient(g, theta, batch_fraction, kernel_args)


def compute_loss(theta: Floats, rows: Floats, start: int, stop: int, kernel_args: Any) -> Any:
    """Return the mean cross-entropy of `rows[start:stop]` at `theta`, plus the penalties."""
    total = 0.0
    transpose_weights(theta, rows, kernel_args.buffer)
    for block_start in range(start, stop, BLOCK_ROWS):
        x = rows[block_start : min(block_start + BLOCK_ROWS, stop)]
        logits, buffer = compute_logits(theta, x, kernel_args.buffer)
        total += sum_cross_entropy(buffer, logits, x, 0)
    mean_loss = kernel_args.weight * total / (stop - start)
    return get_batch_fraction(stop - start, kernel_args) * (mean_loss + compute_penalty(theta, kernel_args))


def split_weights_and_biases(vector: Floats, rows: Floats) -> tuple[Floats, Floats]:
    """Return views of `vector`: the (n_classes, n_inputs) weights and a bias row, which may be empty."""
    input_count = rows.shape[1] - 1
    class_count = len(vector) // (input_count + BIAS_COUNT)
    weights = view_as_matrix(vector, 0, class_count, input_count)
    biases = view_as_matrix(vector, class_count * input_count, 1, class_count * BIAS_COUNT)
    return weights, biases


def transpose_weights(theta: Floats, rows: Floats, buffer: Floats) -> None:
    """Write w.T to the start of `buffer`, where `compute_logits` reads it for every block."""
    w, _ = split_weights_and_biases(theta, rows)
    transpose_into(view_as_matrix(buffer, 0, w.shape[1], len(w)), w)


def compute_logits(theta: Floats, x: Floats, buffer: Floats) -> tuple[Floats, Floats]:
    """Return `x @ w.T + b` and a work array of the same shape, both views of `buffer`."""
    w, b = split_weights_and_biases(theta, x)
    class_count, input_count = w.shape
    logits = view_as_matrix(buffer, w.size, len(x), class_count)
    copy_rows(logits, b, 0, 0)  # logits[:] = b, or 0
    add_product(logits, x, view_as_matrix(buffer, 0, input_count, class_count))
    return logits, view_as_matrix(buffer, w.size + logits.size, len(x), class_count)
