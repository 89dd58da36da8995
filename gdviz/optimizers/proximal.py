"""Proximal gradient descent (ISTA): a gradient step without the L1 penalty, then its proximal operator.

The operator maps z to the θ that minimizes |θ − z|²/2 + η Σ λⱼ|wⱼ|. If each weight wⱼ is a coordinate of θ,
this is soft thresholding. With whitening, w = Mθ, and the operator is computed by an active-set method.
Exported scripts also run these functions.
"""

from typing import Any

import numpy as np

from gdviz.jit.compiler import with_compile_options
from gdviz.jit.vectors import add_scaled, copy_into, dot
from gdviz.optimizers.base import OPTIMIZERS, Optimizer
from gdviz.optimizers.elementwise import apply_gradient_descent
from gdviz.utils.arrays import Floats

WORKSPACE_VECTORS = 6  # rows of the workspace of `threshold_whitened_block`, besides its two square matrices
ZERO_TOLERANCE = 1e-14  # relative to the terms of a weight's sum: a smaller weight is rounding error
MAX_PIVOTS_PER_WEIGHT = 4  # exact arithmetic needs about one; the limit ends a cycle caused by rounding
REFINEMENT_COUNT = 2  # orthogonalizing twice restores full precision (Kahan's "twice is enough")

OPTIMIZERS["proximal"] = Optimizer(
    "proximal",
    "Proximal",
    apply_gradient_descent,
    "A gradient step, then soft thresholding for the L1 penalty, which sets weights to exactly zero.",
    (r"z = \theta - \eta\,g", r"\theta \leftarrow \text{sign}(z)\,\max(|z| - \eta\lambda_1,\ 0)"),
    is_proportional=True,
    is_proximal=True,
    lr_limit_fn=OPTIMIZERS["plain"].lr_limit_fn,
)
WHITENED_LATEX = r"\theta \leftarrow \text{argmin}_u\ \frac{1}{2}|u - z|^2 + \eta\lambda_1 |w(u)|_1"


def soft_threshold(z: Any, threshold: Any) -> Any:
    """Return sign(`z`)·max(|`z`| − `threshold`, 0) elementwise, never as −0.0."""
    return z - np.minimum(np.maximum(z, -threshold), threshold)


def apply_soft_threshold(theta: Floats, previous_theta: Floats, step_size: float, l1_term: Any) -> None:
    """Soft-threshold `theta` in place by `step_size` times the L1 weights in `l1_term[0]`.

    Each weight must be one coordinate. `previous_theta` is unused.
    """
    penalty_weights = l1_term[0]
    for j in range(len(theta)):
        theta[j] = soft_threshold(theta[j], step_size * penalty_weights[j])


def apply_whitened_threshold(theta: Floats, previous_theta: Floats, step_size: float, l1_term: Any) -> None:
    """Apply the proximal operator in place, if each output's weights are `transform_matrix` @ its θ.

    Parameters
    ----------
    theta, previous_theta : ndarray of shape (n_parameters,)
        Point after and before the gradient step.
    step_size : float
    l1_term : tuple
        Starts with the L1 weights, `transform_matrix` and one workspace per output.
    """
    penalty_weights, transform_matrix, workspaces, _ = l1_term
    for output in range(len(workspaces)):
        start, stop = output * len(transform_matrix), (output + 1) * len(transform_matrix)
        threshold = step_size * penalty_weights[0]
        threshold_whitened_block(
            theta[start:stop], previous_theta[start:stop], threshold, transform_matrix, workspaces[output]
        )


@with_compile_options(forceinline=False)
def threshold_whitened_block(
    theta: Floats, previous_theta: Floats, threshold: float, transform_matrix: Floats, workspace: Floats
) -> None:
    """Replace z = `theta` by the θ that minimizes |θ − z|²/2 + threshold·Σ|transform_matrix @ θ|.

    The dual problem is bounded least squares (Stark and Parker, 1995): minimize the norm of θ = z −
    transform_matrix.T @ dual subject to |dual| ≤ threshold. A weight is zero if its dual is within the
    bounds; otherwise it has the dual's sign.

    Parameters
    ----------
    theta, previous_theta : ndarray of shape (n,)
        The signs of the weights at `previous_theta` are the initial guess.
    threshold : float
    transform_matrix : ndarray of shape (n, n)
    workspace : ndarray of shape (WORKSPACE_VECTORS + 2 * n, n)
        Initially NaN; caches a QR factorization.
    """
    size = len(theta)
    z, dual, signs, solution = workspace[0], workspace[1], workspace[2], workspace[3]
    # Indices of the zero weights, and of the factorized rows.
    zero_indices, cached_indices = workspace[4], workspace[5]
    q, r = workspace[WORKSPACE_VECTORS : WORKSPACE_VECTORS + size], workspace[WORKSPACE_VECTORS + size :]
    copy_into(z, theta)
    zero_count = 0
    for j in range(size):
        signs[j] = np.sign(get_relative_weight(transform_matrix[j], previous_theta))
        dual[j] = threshold * signs[j]
        if signs[j] == 0:
            if cached_indices[zero_count] != j:
                append_qr_row(q, r, zero_count, transform_matrix[j])
                cached_indices[zero_count:] = np.nan
            zero_indices[zero_count] = cached_indices[zero_count] = j
            zero_count += 1
    for _ in range(MAX_PIVOTS_PER_WEIGHT * size):
        copy_into(theta, z)
        for j in range(size):
            add_scaled(theta, -threshold * signs[j], transform_matrix[j])
        project_out(theta, solution, q, zero_count)
        for i in range(zero_count - 1, -1, -1):  # back substitution
            solution[i] /= r[i, i]
            add_scaled(solution[:i], -solution[i], r[i, :i])
        position = advance_dual(dual, solution, zero_indices[:zero_count], threshold)
        if position >= 0:  # a dual has reached its bound, so its weight becomes nonzero
            signs[int(zero_indices[position])] = np.sign(solution[position])
            delete_qr_row(q, r, zero_indices, position, zero_count)
            zero_count -= 1
        else:
            refine_zeros(theta, solution, transform_matrix, q, r, zero_indices[:zero_count])
            index = find_wrong_sign(theta, signs, transform_matrix)
            if index < 0:
                return
            append_qr_row(q, r, zero_count, transform_matrix[index])
            position, zero_indices[zero_count], signs[index] = zero_count, index, 0.0
            zero_count += 1
        # Only a factorization built in index order is reused, so that replay is exact.
        cached_indices[position:] = np.nan


def get_relative_weight(row: Floats, theta: Floats) -> float:
    """Return `row @ theta` divided by the sum of its absolute terms, or 0 if that is only rounding error."""
    weight = magnitude = 0.0
    for j in range(len(row)):
        weight += row[j] * theta[j]
        magnitude += abs(row[j] * theta[j])
    return weight / magnitude if abs(weight) > ZERO_TOLERANCE * magnitude else 0.0


def find_wrong_sign(theta: Floats, signs: Floats, transform_matrix: Floats) -> int:
    """Return the index of the weight that most violates `signs`, or −1."""
    index, min_margin = -1, 0.0
    for j in range(len(signs)):
        margin = signs[j] * get_relative_weight(transform_matrix[j], theta)
        if margin < min_margin:
            index, min_margin = j, margin
    return index


def advance_dual(dual: Floats, solution: Floats, zero_indices: Floats, bound: float) -> int:
    """Move `dual[zero_indices]` toward `solution` until one hits ±`bound`; return its position, or −1."""
    position, fraction = -1, 1.0
    for i in range(len(zero_indices)):
        if abs(solution[i]) > bound:
            current_dual = dual[int(zero_indices[i])]
            max_fraction = (np.sign(solution[i]) * bound - current_dual) / (solution[i] - current_dual)
            if max_fraction <= fraction:
                position, fraction = i, max_fraction
    for i in range(len(zero_indices)):
        dual[int(zero_indices[i])] += fraction * (solution[i] - dual[int(zero_indices[i])])
    return position


def refine_zeros(
    theta: Floats, buffer: Floats, transform_matrix: Floats, q: Floats, r: Floats, zero_indices: Floats
) -> None:
    """Refine `theta` until each weight in `zero_indices` is zero up to the rounding error of its sum."""
    if len(zero_indices) == len(theta):
        theta[:] = 0.0
    for _ in range(REFINEMENT_COUNT):
        for i in range(len(zero_indices)):  # forward substitution
            weight = dot(transform_matrix[int(zero_indices[i])], theta)
            buffer[i] = (weight - dot(r[i, :i], buffer[:i])) / r[i, i]
        for i in range(len(zero_indices)):
            add_scaled(theta, -buffer[i], q[i])


def project_out(vector: Floats, coefficients: Floats, q: Floats, row_count: int) -> None:
    """Subtract from `vector` its components along q[:row_count], and write them to `coefficients`."""
    coefficients[:] = 0.0
    for _ in range(REFINEMENT_COUNT):
        for i in range(row_count):
            component = dot(q[i], vector)
            coefficients[i] += component
            add_scaled(vector, -component, q[i])


def append_qr_row(q: Floats, r: Floats, row_count: int, row: Floats) -> None:
    """Extend rows = r @ q by `row` (Gram-Schmidt). The rows of q are orthonormal; r is lower triangular."""
    new_row = q[row_count]
    copy_into(new_row, row)
    project_out(new_row, r[row_count], q, row_count)
    r[row_count, row_count] = np.sqrt(dot(new_row, new_row))
    for j in range(len(new_row)):
        new_row[j] /= r[row_count, row_count]


def delete_qr_row(q: Floats, r: Floats, zero_indices: Floats, position: int, row_count: int) -> None:
    """Remove the row at `position` from rows = r @ q and from `zero_indices`, by Givens rotations."""
    for i in range(position, row_count - 1):
        zero_indices[i] = zero_indices[i + 1]
        copy_into(r[i], r[i + 1])
    for i in range(position, row_count - 1):
        norm = np.hypot(r[i, i], r[i, i + 1])
        cosine, sine = r[i, i] / norm, r[i, i + 1] / norm
        rotate_pair(r[i : row_count - 1, i], r[i : row_count - 1, i + 1], cosine, sine)
        rotate_pair(q[i], q[i + 1], cosine, sine)


def rotate_pair(a: Floats, b: Floats, cosine: float, sine: float) -> None:
    """Apply the Givens rotation (`cosine`, `sine`) to `a` and `b` in place."""
    for j in range(len(a)):
        a[j], b[j] = cosine * a[j] + sine * b[j], cosine * b[j] - sine * a[j]
