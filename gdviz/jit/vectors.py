"""Vector arithmetic for kernels, which must not allocate and so cannot use NumPy's."""

import numpy as np

from gdviz.utils.arrays import Floats

# Row indices in a step's buffer. `TEMP_ROW` starts two rows; the Hessian takes all rows from `HESSIAN_ROW`.
SCALE_ROW, GRADIENT_ROW, DIRECTION_ROW, TEMP_ROW, HESSIAN_ROW = 0, 1, 2, 3, 5
PIVOT_TOLERANCE = 1e-14  # relative to the diagonal; a smaller pivot is rounding error
PIVOT_MARGIN = 2.0  # a later row is the pivot only if larger by this factor, so rounding breaks no tie
# For a loop whose iterations are independent. On arrays it yields one slice, so the body runs once.
vector_range = range


def dot(a: Floats, b: Floats) -> float:
    """Return the dot product of the 1D arrays `a` and `b`."""
    return compute_prefix_dot(len(a), a, b)


def compute_prefix_dot(count: int, a: Floats, b: Floats) -> float:
    """Return `a[:count] @ b[:count]` for 1D arrays `a` and `b`.

    Four independent accumulators avoid a dependency chain. They start at −0.0, the exact additive identity,
    so the first addition costs nothing.
    """
    p = q = r = s = -0.0
    for j in range(count // 4):
        p, q = p + a[4 * j] * b[4 * j], q + a[4 * j + 1] * b[4 * j + 1]
        r, s = r + a[4 * j + 2] * b[4 * j + 2], s + a[4 * j + 3] * b[4 * j + 3]
    for j in range(count - count % 4, count):
        p += a[j] * b[j]
    return (q + r + s) + p


def add_scaled(target: Floats, factor: float, source: Floats) -> None:
    """Compute `target += factor * source` in place for 1D arrays (axpy)."""
    for j in range(len(target)):
        target[j] += factor * source[j]


def copy_into(target: Floats, source: Floats) -> None:
    """Copy the first `len(target)` elements of the 1D array `source` into `target`."""
    for j in range(len(target)):
        target[j] = source[j]


def solve_in_place(matrix: Floats, vector: Floats, scales: Floats, pivots: Floats) -> None:
    """Solve `matrix @ x = vector` in place by Gauss-Jordan elimination; free unknowns are set to zero.

    Parameters
    ----------
    matrix : ndarray of shape (n, n)
        Overwritten. It is first scaled to a unit diagonal, so the data's units do not matter.
    vector : ndarray of shape (n,)
        Right-hand side, overwritten with the solution.
    scales, pivots : ndarray of shape (n,)
        Work arrays.
    """
    count = len(vector)
    for i in range(count):
        scales[i], pivots[i] = 1 / np.sqrt(abs(matrix[i, i])) if matrix[i, i] else 1.0, -1.0
    for i in range(count):
        vector[i] *= scales[i]
        for j in range(count):
            matrix[i, j] *= scales[i] * scales[j]
    for column in range(count):
        row, max_pivot = -1, 0.0
        tolerance = PIVOT_TOLERANCE * _get_error_growth(matrix, pivots, column)
        for i in range(count):
            magnitude = abs(matrix[i, column])
            is_candidate = pivots[i] < 0 and not magnitude <= PIVOT_MARGIN * max_pivot
            if is_candidate and not magnitude <= tolerance * _get_error_growth(matrix, pivots, i):
                row, max_pivot = i, magnitude
        if row >= 0:
            pivots[row] = column
            _eliminate_column(matrix, vector, row, column)
    solution = matrix[0]
    for i in range(count):
        vector[i] = vector[i] / matrix[i, int(pivots[i])] if pivots[i] >= 0 else 0.0
    for j in range(count):
        solution[j] = 0.0
    for i in range(count):
        if pivots[i] >= 0:
            solution[int(pivots[i])] = vector[i] * scales[int(pivots[i])]
    copy_into(vector, solution)


def _get_error_growth(matrix: Floats, pivots: Floats, column: int) -> float:
    """Return the factor by which elimination has amplified rounding errors in `column`, and in that row.

    It is the norm of the combination of columns that elimination has formed; `matrix` was symmetric.
    """
    total = 1.0
    for i in range(len(pivots)):
        if pivots[i] >= 0:
            total += (matrix[i, column] / matrix[i, int(pivots[i])]) ** 2
    return float(np.sqrt(total))


def _eliminate_column(matrix: Floats, vector: Floats, row: int, column: int) -> None:
    for i in range(len(vector)):
        if i != row:
            factor = -matrix[i, column] / matrix[row, column]
            add_scaled(matrix[i], factor, matrix[row])
            vector[i] += factor * vector[row]
