"""Array type aliases and overflow-safe vector norms."""

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Pair = tuple[float, float]


def compute_norm(vector: Floats) -> float:
    """Return the Euclidean norm of `vector`, without overflow from squaring.

    Parameters
    ----------
    vector
        Array of any shape, which is flattened.
    """
    return float(compute_norms(np.ravel(vector)))


def compute_norms(vectors: Floats) -> Floats:
    """Return the Euclidean norms along the last axis, without overflow from squaring.

    Parameters
    ----------
    vectors : ndarray of shape (..., n_dimensions)

    Returns
    -------
    ndarray of shape (...)
    """
    return np.asarray(np.hypot.reduce(np.abs(vectors), axis=-1))
