"""Transforms between points in the optimizer's space and parameters in data units."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from gdviz.jit.compiler import compile_kernel, slot
from gdviz.utils.arrays import Floats, compute_norms

CANCELLATION_TOLERANCE = 4e-15  # rounding error after cancellation, relative to the terms of a sum
IS_LINE = slot  # as a compile-time constant, this converts a long trajectory three times as fast


@dataclass(frozen=True)
class ParameterTransform:
    """The identity transform, for unscaled data. Both directions take arrays of shape (..., n_parameters)."""

    is_identity = True

    @property
    def scales(self) -> Floats | float:
        """The approximate change in each parameter per unit change of its coordinate."""
        return 1.0

    def to_data(self, points: ArrayLike) -> Floats:
        """Map `points` from the optimizer's space to data units."""
        return np.asarray(points, float)

    def from_data(self, params: ArrayLike) -> Floats:
        """Map `params` from data units to the optimizer's space."""
        return np.asarray(params, float)


def unscale_points(params: Floats, points: Floats, scales: Floats, means: Floats, y_mean: float) -> None:
    """Fill `params` with `points * scales`, and add `y_mean - weights @ means` to each bias."""
    parameter_count, column_count = (2, 1) if IS_LINE else (len(scales), len(means))
    output_count = parameter_count // (column_count + 1) if column_count else 0
    for i in range(len(points)):
        for j in range(parameter_count):
            params[i, j] = points[i, j] * scales[j]
        for output in range(output_count):
            bias = params[i, output_count * column_count + output] + y_mean
            for j in range(column_count):
                bias -= params[i, output * column_count + j] * means[j]
            params[i, output_count * column_count + output] = bias


@dataclass(frozen=True, eq=False)
class AffineTransform(ParameterTransform):
    """A linear model's transform: each output's weights, then the biases if `means` is nonempty."""

    factors: Floats
    means: Floats = field(default_factory=lambda: np.empty(0))
    y_mean: float = 0.0
    transform_matrix: Floats | None = None  # maps one output's coordinates to its weights, before `factors`
    inverse_matrix: Floats | None = None

    is_identity = False
    __eq__, __hash__ = object.__eq__, object.__hash__

    @cached_property
    def scales(self) -> Floats:
        if self.transform_matrix is None:
            return self.factors
        return self.factors * self._apply_matrix(
            np.ones(len(self.factors)), np.diag(compute_norms(self.transform_matrix))
        )

    def to_data(self, points: ArrayLike) -> Floats:
        points = np.ascontiguousarray(self._to_weights(np.asarray(points, float)))
        params, shape = np.empty(points.shape), (-1, len(self.factors))
        kernel = compile_kernel(unscale_points, IS_LINE=(len(self.factors), len(self.means)) == (2, 1))
        kernel(params.reshape(shape), points.reshape(shape), self.factors, self.means, self.y_mean)
        return params

    def from_data(self, params: ArrayLike) -> Floats:
        points = np.array(params, float)
        if column_count := len(self.means):
            output_count = len(self.factors) // (column_count + 1)
            weights = points[..., :-output_count].reshape(*points.shape[:-1], output_count, column_count)
            points[..., -output_count:] = (
                points[..., -output_count:] + (weights * self.means).sum(axis=-1) - self.y_mean
            )
        return self._apply_matrix(points / self.factors, self.inverse_matrix)

    def _to_weights(self, points: Floats) -> Floats:
        """Apply `transform_matrix` to `points`, zeroing cancellation residue so that L1 zeros stay exact."""
        if self.transform_matrix is None:
            return points
        weights = self._apply_matrix(points, self.transform_matrix)
        return np.where(
            np.abs(weights) < self._apply_matrix(np.abs(points), self._abs_matrix) * CANCELLATION_TOLERANCE,
            0.0,
            weights,
        )

    @cached_property
    def _abs_matrix(self) -> Floats | None:
        return None if self.transform_matrix is None else np.abs(self.transform_matrix)

    def _apply_matrix(self, vectors: Floats, matrix: Floats | None) -> Floats:
        if matrix is None:
            return vectors
        column_count = len(matrix)
        weight_count = column_count * (len(self.factors) // (column_count + bool(len(self.means))))
        result = vectors.copy()
        with np.errstate(all="ignore"):
            transformed_weights = vectors[..., :weight_count].reshape(-1, column_count) @ matrix.T
        result[..., :weight_count] = transformed_weights.reshape(*vectors.shape[:-1], weight_count)
        return result
