"""Allocation-free equivalents of `@` and broadcasting for kernels.

For matrices as small as a layer's, these are faster than a BLAS call. Sums are accumulated in term order, so
results do not depend on the processor's SIMD width.
"""

from gdviz.jit.compiler import with_compile_options
from gdviz.jit.simd import (
    LANE_COUNT,
    load_vector,
    make_zero_vector,
    multiply_add,
    store_vector,
    view_as_flat,
)
from gdviz.utils.arrays import Floats

# For long loops with several call sites: one copy compiles much faster and runs equally fast.
disable_inlining = with_compile_options(forceinline=False)


@disable_inlining
def add_product(result: Floats, left: Floats, right: Floats, first_column: int = 0) -> None:
    """Compute `result += left @ right` in four-row tiles that accumulate in registers.

    Parameters
    ----------
    result : ndarray of shape (m, n)
        Updated in place.
    left, right : ndarray of shapes (m, k) and (k, n)
        Either may have extra columns, which are ignored.
    first_column : int
        First column of `result` to update.
    """
    row_count, column_count = result.shape
    for column in range(first_column, column_count, LANE_COUNT):
        for a in range(0, row_count, 4):
            # The last tile may repeat the last row.
            b, c, d = min(a + 1, row_count - 1), min(a + 2, row_count - 1), min(a + 3, row_count - 1)
            sum_a, sum_b = load_vector(result, a, column), load_vector(result, b, column)
            sum_c, sum_d = load_vector(result, c, column), load_vector(result, d, column)
            for k in range(len(right)):
                right_vector = load_vector(right, k, column)
                sum_a = multiply_add(left[a, k], right_vector, sum_a)
                sum_b = multiply_add(left[b, k], right_vector, sum_b)
                sum_c = multiply_add(left[c, k], right_vector, sum_c)
                sum_d = multiply_add(left[d, k], right_vector, sum_d)
            store_vector(sum_a, result, a, column)
            store_vector(sum_b, result, b, column)
            store_vector(sum_c, result, c, column)
            store_vector(sum_d, result, d, column)


def transpose_into(result: Floats, source: Floats) -> None:
    """Copy `source.T` into `result`, whose rows can then be loaded as SIMD vectors.

    Parameters
    ----------
    result : ndarray of shape (n, m)
    source : ndarray of shape (m, n)
    """
    row_count, column_count = source.shape
    for column in range(column_count):
        for row in range(row_count):
            result[column, row] = source[row, column]


def scale_rows(result: Floats, first_column: int, source: Floats, factors: Floats) -> None:
    """Write `factors[:, None] * source` to the leading columns of `result[:, first_column:]`.

    Parameters
    ----------
    result : ndarray with m rows
        Columns after the product may be overwritten with zeros.
    first_column : int
    source : ndarray of shape (m, n)
    factors : ndarray of shape (m,)
    """
    for column in range(0, min(source.shape[1], result.shape[1] - first_column), LANE_COUNT):
        for row in range(len(source)):
            scaled_vector = multiply_add(factors[row], load_vector(source, row, column), make_zero_vector())
            store_vector(scaled_vector, result, row, first_column + column)


def copy_rows(result: Floats, source: Floats, start: int, stride: int) -> None:
    """Set `result[i] = source[start + i * stride, :n]` for each row i.

    Parameters
    ----------
    result : ndarray of shape (m, n)
    source : ndarray with at least n columns
    start, stride : int
        First row of `source` and the step between rows.
    """
    row_count, column_count = result.shape
    for column in range(0, column_count, LANE_COUNT):
        for row in range(row_count):
            store_vector(load_vector(source, start + row * stride, column), result, row, column)


def add_rows(result: Floats, source: Floats, first_column: int = 0) -> None:
    """Compute `result[0] += source.sum(axis=0)`.

    Parameters
    ----------
    result, source : 2D ndarray with n columns
    first_column : int
        First column to update.
    """
    for column in range(first_column, result.shape[1], LANE_COUNT):
        total = load_vector(result, 0, column)
        for row in range(len(source)):
            total = multiply_add(1.0, load_vector(source, row, column), total)
        store_vector(total, result, 0, column)


def fill_zeros(array: Floats) -> None:
    """Set every element of the contiguous `array` to zero in place."""
    flat_view = view_as_flat(array)
    for i in range(len(flat_view)):
        flat_view[i] = 0.0
