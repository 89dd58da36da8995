"""Feature scaling from data units to the optimizer's. It changes the trajectory, never the minimum."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from gdviz.models.common.column_statistics import (
    BLOCK_ELEMENTS,
    MIN_BLOCK_ROWS,
    compute_mean_and_std,
    compute_triangular_factor,
)
from gdviz.models.common.polynomials import build_expansion_matrix, expand_polynomial
from gdviz.objectives.transforms import AffineTransform, ParameterTransform
from gdviz.utils.arrays import Floats
from gdviz.utils.errors import InputError
from gdviz.utils.option_types import MAX_MAGNITUDE
from gdviz.utils.progress import map_parallel, scale_progress

SCALES = {"none": "Raw", "center": "Centre", "standard": "Standard", "features": "x only", "whiten": "Whiten"}
# Standardized columns with a smaller standard deviation along some direction are collinear.
RANK_TOLERANCE = 1e-10
# Whitening divides a direction that only a penalty curves by at least this. The rounding error of the
# gradient along it grows as the divisor's inverse square, here to 1e-8.
MIN_PENALTY_SQRT = 1e-4
NEGLIGIBLE_PENALTY_SQRT = 1e-8  # its square, the penalty's curvature, is lost in rounding
TERM_ROUNDING_TOLERANCE = (
    1e-13  # rounding error that centering leaves in a constant product of standardized columns
)


@dataclass(frozen=True, eq=False)
class Scaling:
    """A scaling fitted on the training rows.

    inputs = (terms of x − `offsets`) / `scales`, and y = `y_offset` + `y_scale` · output. Whitening
    standardizes x before the polynomial expansion, which preserves the precision of high powers, and finally
    multiplies by `whitening_matrix`.
    """

    name: str
    degree: int
    row_count: int
    means: Floats  # of the terms; zero if centering is not allowed
    stds: Floats  # about `means`; 1 for a constant term
    y_mean: float
    y_std: float
    is_centered: bool = True  # ignored if `name` is "none"
    feature_scaling: Scaling | None = None  # standardizes x before whitening
    whitening_matrix: Floats | None = None
    ridge: float = 0.0  # penalty curvature that `whitening_matrix` accounts for

    @classmethod
    def from_data(
        cls,
        train: Floats,
        name: str,
        degree: int = 1,
        with_mean: bool = True,
        is_classification: bool = False,
    ) -> Self:
        """Fit the scaling `name` on `train`. For "whiten", `with_whitening` must be called next."""
        x = train[:, :-1].T
        feature_scaling = None
        if name == "whiten" and degree > 1:
            feature_scaling = cls.from_data(train, "features", 1, with_mean, is_classification=True)
            x = feature_scaling.transform_inputs(x.T).T
        terms = expand_polynomial(x, degree)
        if degree > 1 and not max(terms.max(), -terms.min()) < MAX_MAGNITUDE:
            raise InputError(f"Powers of x up to degree {degree} exceed 1e100; rescale x.", "degree")
        means, stds = compute_mean_and_std(terms, assume_centered=not with_mean)
        y_mean, y_std = (
            (0.0, 1.0) if is_classification else map(float, compute_mean_and_std(train[:, -1], not with_mean))
        )
        # The square of a standardized, balanced binary column is constant up to rounding error.
        stds = np.where(stds > (RANK_TOLERANCE if feature_scaling else 0), stds, 1.0)
        # Fallback for a constant y.
        y_std = y_std or (abs(y_mean) if abs(y_mean) > 1 / MAX_MAGNITUDE else 1.0)
        return cls(name, degree, len(train), means, stds, y_mean, y_std, with_mean, feature_scaling)

    @property
    def offsets(self) -> Floats:
        """The value subtracted from each term."""
        return self.means if self.is_centered and self.name != "none" else np.zeros_like(self.means)

    @property
    def scales(self) -> Floats:
        """The divisor of each term."""
        return self.stds if self.name not in ("none", "center") else np.ones_like(self.stds)

    @property
    def y_offset(self) -> float:
        """The value subtracted from y."""
        return self.y_mean if self.is_centered and self.name not in ("none", "features") else 0.0

    @property
    def y_scale(self) -> float:
        """The divisor of y."""
        return self.y_std if self.name in ("standard", "whiten") else 1.0

    @property
    def weight_scales(self) -> Floats:
        """The factors that convert weights to data units; with whitening, after `build_term_matrix`."""
        return self.y_scale / (self.scales if self.whitening_matrix is None else np.ones_like(self.scales))

    def transform_inputs(self, x: Floats) -> Floats:
        """Map `x` of shape (n_rows, n_features) to scaled inputs of shape (n_rows, n_terms)."""
        x = self.feature_scaling.transform_inputs(x) if self.feature_scaling else x
        with np.errstate(over="ignore", invalid="ignore"):
            inputs = (expand_polynomial(x.T, self.degree).T - self.offsets) / self.scales
            if self.feature_scaling:
                inputs[np.abs(inputs) < TERM_ROUNDING_TOLERANCE] = 0
            return inputs if self.whitening_matrix is None else inputs @ self.whitening_matrix

    def transform_rows(self, rows: Floats) -> Floats:
        """Return `rows` scaled, with shape (n_rows, n_terms + 1): the inputs, then y."""
        scaled_rows = np.empty((len(rows), len(self.means) + 1))
        block_rows = max(4 * BLOCK_ELEMENTS // scaled_rows.shape[1], MIN_BLOCK_ROWS)

        def transform_block(start: int) -> None:
            chunk = np.asfortranarray(rows[start : start + block_rows])
            scaled_rows[start : start + block_rows, :-1] = self.transform_inputs(chunk[:, :-1])
            scaled_rows[start : start + block_rows, -1] = (chunk[:, -1] - self.y_offset) / self.y_scale

        with scale_progress(0, 0):
            list(map_parallel(transform_block, range(0, len(rows), block_rows)))
        return scaled_rows

    def build_term_matrix(self) -> Floats:
        """Return the matrix that maps weights of the scaled inputs to weights of the unscaled terms."""
        whitening = np.eye(len(self.means)) if self.whitening_matrix is None else self.whitening_matrix
        matrix = whitening / self.scales[:, None]
        if feature_scaling := self.feature_scaling:
            matrix = (
                build_expansion_matrix(
                    -feature_scaling.offsets / feature_scaling.scales, 1 / feature_scaling.scales, self.degree
                )
                @ matrix
            )
        return matrix

    def build_inverse_term_matrix(self) -> Floats:
        """Return the inverse of `build_term_matrix`, as the product of its factors' inverses."""
        matrix = np.diag(self.scales)
        if self.feature_scaling:
            matrix = matrix @ build_expansion_matrix(
                self.feature_scaling.offsets, self.feature_scaling.scales, self.degree
            )
        return np.asarray(
            matrix if self.whitening_matrix is None else np.linalg.solve(self.whitening_matrix, matrix)
        )

    def compute_principal_axes(self, factor: Floats, ridge: float) -> tuple[Floats, Floats]:
        """Return the square roots of the eigenvalues, and the eigenvectors as rows, of the ridge Hessian.

        The objective is the squared error plus `ridge` · |weights|²; `factor` is the inputs' triangular
        factor.
        """
        stacked_factor = (
            np.concatenate([factor, np.sqrt(ridge) * self.build_term_matrix()]) if ridge else factor
        )
        if not np.isfinite(stacked_factor).all():
            raise InputError(f"The weights of degree {self.degree} overflow; rescale x.", "degree")
        _, singular_values, axes = np.linalg.svd(stacked_factor, full_matrices=False)
        return singular_values, axes

    def with_whitening(self, train: Floats, ridge: float = 0.0) -> Self:
        """Return a copy with symmetric (ZCA) whitening, which keeps inputs closest to their columns."""
        factor = compute_triangular_factor(self.transform_rows(train)[:, :-1])
        return replace(
            self,
            ridge=ridge,
            whitening_matrix=compute_whitening(factor, *self.compute_principal_axes(factor, ridge)),
        )

    def compute_term_means(self, train: Floats) -> Floats:
        """Return the offset that centering subtracts from each unscaled term of `train`."""
        if self.feature_scaling is None or not self.is_centered:
            return self.offsets
        return compute_mean_and_std(expand_polynomial(train[:, :-1].T, self.degree))[0]

    def build_linear_transform(
        self, train: Floats, output_count: int, has_intercept: bool
    ) -> ParameterTransform:
        """Return the transform from a linear model's optimizer space to data units."""
        if self.name == "none" or (self.name == "center" and not has_intercept):
            return ParameterTransform()
        is_whitened = self.whitening_matrix is not None
        weights = np.tile(self.weight_scales, output_count)
        factors = np.r_[weights, np.full(output_count * has_intercept, self.y_scale)]
        means = self.compute_term_means(train) if has_intercept else np.empty(0)
        matrices = (
            (self.build_term_matrix(), self.build_inverse_term_matrix()) if is_whitened else (None, None)
        )
        return AffineTransform(factors, means, self.y_offset, *matrices)


def compute_whitening(factor: Floats, singular_values: Floats, axes: Floats) -> Floats:
    """Return the symmetric matrix that divides `axes` by `singular_values`, without amplifying noise.

    `factor` is the triangular factor of the inputs' Gram matrix.
    """
    # The penalty rotates a flat axis toward the row space, by about its singular value.
    is_flat = np.linalg.norm(factor @ axes.T, axis=0) <= np.maximum(
        RANK_TOLERANCE, np.sqrt(MIN_PENALTY_SQRT) * singular_values
    )
    is_penalized = singular_values[is_flat].max(initial=0) > NEGLIGIBLE_PENALTY_SQRT
    divisors = np.where(
        is_flat, np.maximum(singular_values, MIN_PENALTY_SQRT) if is_penalized else 1.0, singular_values
    )
    whitening = axes.T / divisors @ axes
    # A constant column stays exactly zero, or Newton's method would take its rounding error for curvature.
    is_constant = ~factor.any(axis=0)
    is_whitened_constant = is_constant & (np.linalg.norm(factor @ whitening, axis=0) <= RANK_TOLERANCE)
    whitening[np.ix_(~is_constant, is_whitened_constant)] = 0
    return np.asarray(whitening)
