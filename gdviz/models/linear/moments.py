"""Sufficient statistics of a linear model with squared error."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from gdviz.models.common.column_statistics import compute_mean_and_std, compute_triangular_factor
from gdviz.utils.arrays import Floats


@dataclass(frozen=True)
class Moments:
    """The means and the factored covariance matrix of the inputs and y."""

    means: Floats  # of each input, then y
    covariance_factor: Floats  # upper triangular R with one row per input; RᵀR gives the covariances
    residual_variance: float  # variance of y that the inputs do not explain

    @classmethod
    def from_rows(cls, rows: Floats, gram_matrix: Floats | None = None) -> Self:
        """Compute the moments of `rows`, reusing their `gram_matrix` if it is given."""
        means = compute_mean_and_std(rows.T)[0]
        if len(means) > 2:
            factor = compute_triangular_factor(rows, means, gram_matrix)
            return cls(means, factor[:-1], float(factor[-1, -1] ** 2))
        # The closed form for one input is faster, and bit-identical across linear algebra libraries.
        x, y = rows[:, 0] - means[0], rows[:, 1] - means[1]
        variance = np.mean(x * x)
        slope = np.mean(x * y) / variance if variance else 0.0
        return cls(means, np.sqrt(variance) * np.array([[1, slope]]), float(np.mean((slope * x - y) ** 2)))

    def compute_line_params(self, slope: float) -> Floats:
        """Return (slope, intercept) of the line with `slope` that passes through the means."""
        return np.array([slope, self.means[1] - slope * self.means[0]])

    def build_equivalent_rows(self) -> Floats:
        """Return two rows per input, symmetric about the mean, that are equivalent to the full data.

        Any fit's mean squared error on them plus `residual_variance` equals its error on all rows, and the
        gradients agree. The cost of a full-batch step is thus independent of the row count, and a tiny loss
        suffers no cancellation.
        """
        offsets = np.sqrt(len(self.covariance_factor)) * self.covariance_factor
        return np.ascontiguousarray(self.means + np.concatenate([-offsets, offsets]))
