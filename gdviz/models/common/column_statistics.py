"""Column means, standard deviations and Gram matrices, numerically stable under large offsets."""

from contextlib import suppress

import numpy as np

from gdviz.utils.arrays import Floats
from gdviz.utils.progress import map_parallel, report_progress, scale_progress

# Above this variance inflation factor, a Cholesky factor of the Gram matrix loses over four digits.
MAX_VARIANCE_INFLATION = 1e4
BLOCK_ELEMENTS, MAX_BLOCK_ROWS = 2**16, 10_000  # block size that fits in the CPU cache
MIN_BLOCK_ROWS = 256  # regardless of the column count


def compute_mean_and_std(values: Floats, assume_centered: bool = False) -> tuple[Floats, Floats]:
    """Return the mean and standard deviation along the last axis, exactly for constant values.

    Parameters
    ----------
    values : ndarray of shape (..., n_samples)
    assume_centered : bool
        Take the mean as zero and return the root mean square.

    Returns
    -------
    mean, std : ndarray of shape (...)
    """
    if assume_centered:
        return np.zeros(values.shape[:-1]), np.sqrt(np.mean(np.square(values), axis=-1))
    block_rows = int(np.clip(2 * BLOCK_ELEMENTS // values[..., :1].size, MIN_BLOCK_ROWS, MAX_BLOCK_ROWS))
    if values.shape[-1] > block_rows:
        blocks = [values[..., start : start + block_rows] for start in range(0, values.shape[-1], block_rows)]
        block_weights = [block.shape[-1] / values.shape[-1] for block in blocks]
        with scale_progress(0, 0):
            means, stds = np.stack(list(map_parallel(compute_mean_and_std, blocks)), axis=-1)
        mean = means[..., 0] + (means - means[..., :1]) @ block_weights
        return mean, np.sqrt((stds**2 + (means - mean[..., None]) ** 2) @ block_weights)
    centered_values = np.subtract(values, values[..., :1], order="C")
    means = centered_values.mean(axis=-1, keepdims=True)
    centered_values -= means
    variances = np.square(centered_values, out=centered_values).mean(axis=-1)
    return (values[..., :1] + means)[..., 0], np.sqrt(variances)


def compute_gram_matrix(columns: Floats) -> Floats:
    """Return `columns.T @ columns / len(columns)`."""
    report_progress()
    with np.errstate(over="ignore", invalid="ignore"):
        return np.asarray(columns.T @ columns / len(columns))


def compute_triangular_factor(
    columns: Floats, means: Floats | None = None, gram_matrix: Floats | None = None
) -> Floats:
    """Return the upper triangular R for which RᵀR is the Gram matrix of `columns - means`.

    Pass `gram_matrix` to reuse a result of `compute_gram_matrix(columns)`.
    """
    width = columns.shape[1]
    means = np.zeros(width) if means is None else means
    if columns.size > BLOCK_ELEMENTS and len(columns) > width:
        gram_matrix = compute_gram_matrix(columns) if gram_matrix is None else gram_matrix
        with np.errstate(all="ignore"), suppress(np.linalg.LinAlgError):
            factor = np.linalg.cholesky(gram_matrix - np.outer(means, means), upper=True)
            inflation_factors = np.square(np.linalg.inv(factor)).sum(axis=1) * np.diag(gram_matrix)
            if inflation_factors.max() < MAX_VARIANCE_INFLATION:
                return np.asarray(factor)
    # QR is several times slower, but keeps full precision for nearly collinear columns.
    factor, block_rows = np.zeros((width, width)), max(BLOCK_ELEMENTS // width, 4 * width)
    for start in range(0, len(columns), block_rows):
        report_progress()
        stacked_rows = np.concatenate([factor, columns[start : start + block_rows] - means])
        factor = np.asarray(np.linalg.qr(stacked_rows, mode="r"))
    return np.asarray(factor / np.sqrt(len(columns)))
