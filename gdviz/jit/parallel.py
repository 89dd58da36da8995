"""Parallel passes over many rows. The chunks do not depend on the core count."""

from collections.abc import Callable
from functools import reduce
from typing import Any

import numpy as np

from gdviz.utils.arrays import Floats
from gdviz.utils.progress import map_parallel, scale_progress

MAX_SEQUENTIAL_ROWS = 10_000  # up to this count rows are summed sequentially, as in a student's loop
# Overheads, in the unit of `utils.budgets`. They fix the summation order, and so the last bit of a result.
MIN_PARALLEL_COST = 2**16  # amortizes a call from Python
MIN_CHUNK_COST = 2**18  # amortizes dispatch to a thread
MAX_CHUNKS = 16


def should_parallelize(row_count: int, row_cost: int) -> bool:
    """Return whether a pass over `row_count` rows is expensive enough to parallelize.

    Up to `MAX_SEQUENTIAL_ROWS` rows qualify only if each is expensive, which is never so with two parameters.

    Parameters
    ----------
    row_count : int
    row_cost : int
        Estimated cost per row, in the unit of `MIN_PARALLEL_COST`.
    """
    min_cost = MIN_PARALLEL_COST if row_count > MAX_SEQUENTIAL_ROWS else 2 * MIN_CHUNK_COST
    return row_count * row_cost > min_cost


def compute_parallel_mean(
    mean_fn: Callable[[Floats, Any], Floats], rows: Floats, row_cost: int, kernel_args: Any
) -> Floats:
    """Return the mean of `mean_fn` over `rows`, computed in parallel chunks.

    Penalties can cost as much as a chunk, so only the first chunk evaluates them.

    Parameters
    ----------
    mean_fn : callable
        `mean_fn(chunk, kernel_args)` returns the mean over the rows of `chunk`.
    rows : ndarray of shape (n_rows, n_columns)
    row_cost : int
        Estimated cost per row, which determines the chunk count.
    kernel_args : KernelArgs
        Copied for each chunk.
    """
    chunk_count = min(max(len(rows) * row_cost // MIN_CHUNK_COST, 1), MAX_CHUNKS, len(rows))
    chunks = np.array_split(rows, chunk_count)

    def compute_weighted_mean(chunk: Floats) -> Floats:
        fraction = len(chunk) / len(rows)
        return mean_fn(chunk, kernel_args.copy_for_chunk((chunk is chunks[0]) / fraction)) * fraction

    with scale_progress(0, 0), np.errstate(all="ignore"):
        return np.asarray(reduce(np.add, map_parallel(compute_weighted_mean, chunks)))
