"""The objective of a linear model. Multiple features and polynomial terms are all treated as columns."""

from dataclasses import replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from gdviz.jit.compiler import Slots
from gdviz.jit.registers import MAX_STATIC_SIZE
from gdviz.models.common.batch_kernels import build_row_slots
from gdviz.models.common.column_statistics import compute_gram_matrix
from gdviz.models.common.losses import compute_half_squared_error
from gdviz.models.common.penalties import compute_penalty_curvature
from gdviz.models.common.polynomials import DEGREE, build_term_names
from gdviz.models.common.scaling import Scaling
from gdviz.models.common.supervised import Model, SupervisedObjective
from gdviz.models.linear.conditioning import can_whiten, compute_ridge, is_well_conditioned
from gdviz.models.linear.kernels import add_linear_gradient, compute_linear_loss, get_buffer_size
from gdviz.models.linear.moments import Moments
from gdviz.models.linear.null_space import (
    FLATNESS_TOLERANCE,
    build_pivot_perturbations,
    compute_flat_directions,
    compute_null_space,
    describe_degenerate_columns,
)
from gdviz.models.linear.parameter_names import build_names_and_symbols, format_gradient_latex
from gdviz.models.linear.simd_kernels import LANE_SLOTS, STAGED_SLOTS
from gdviz.models.linear.solver import find_optimum
from gdviz.objectives.base import Minimum
from gdviz.objectives.capabilities import Compiled, KnownMinima
from gdviz.utils.arrays import Floats, Pair, compute_norms
from gdviz.utils.errors import InputError
from gdviz.utils.option_types import Switch

MAX_PARAMETERS = 4000
# A whitened quadratic is exactly isotropic, but high powers leave up to this much rounding error.
ISOTROPY_TOLERANCE = 1e-7
ZERO_WEIGHT_TOLERANCE = 1e-13  # relative to a weight's scale: a few hundred rounding errors
INTERCEPT = Switch("intercept", "Intercept", True, "Without one, the fit must pass through the origin.")


class LinearObjective(SupervisedObjective, Compiled, KnownMinima):
    """The convex objective of linear, logistic and softmax regression."""

    is_convex = True
    _is_known_well_conditioned = False
    _gram_matrix: Floats | None = None  # of `rows`, if it was computed while choosing the scaling

    def _fit_scaling(self) -> Scaling:
        """Fit the scaling; by default standardize, or whiten if the result is too ill-conditioned."""

        def fit_named_scaling(name: str) -> Scaling:
            return Scaling.from_data(
                self.train, name, self.degree, self.has_intercept, bool(self.class_count)
            )

        candidate_scaling = fit_named_scaling(self.scale or "standard")
        if self.output_count * (len(candidate_scaling.means) + self.has_intercept) > MAX_PARAMETERS:
            raise InputError(
                f"{self.class_count:,} classes of {len(candidate_scaling.means):,} columns exceed "
                f"the limit of {MAX_PARAMETERS:,} parameters for a linear model.",
                "y",
            )
        if self.scale is None and can_whiten(self, len(candidate_scaling.means)):
            rows = candidate_scaling.transform_rows(self.train)
            if is_well_conditioned(self, candidate_scaling, gram_matrix := compute_gram_matrix(rows)):
                self.rows, self._gram_matrix, self._is_known_well_conditioned = rows, gram_matrix, True
            else:
                candidate_scaling = fit_named_scaling("whiten")
        return (
            candidate_scaling.with_whitening(self.train, compute_ridge(self, candidate_scaling))
            if candidate_scaling.name == "whiten"
            else candidate_scaling
        )

    def _initialize_model(self) -> None:
        scaling, output_count, bias_count = self.scaling, self.output_count, int(self.has_intercept)
        self.terms = build_term_names(self.feature_names, self.degree)
        self.parameter_names, self.symbols = build_names_and_symbols(
            self.terms, self.class_names, self.has_intercept
        )
        self.weight_count = output_count * len(self.terms)
        self.slots = {
            **self.slots,
            **build_row_slots(self.parameter_count),
            **self._get_model_slots(),
            "BIAS_COUNT": bias_count,
        }
        self.transform = scaling.build_linear_transform(self.train, output_count, self.has_intercept)
        target_scale = scaling.y_std / scaling.y_scale
        center_offsets = np.abs(scaling.means - scaling.offsets)
        bias_scale = target_scale * (1 + (center_offsets / scaling.stds).sum())
        self.parameter_scale = np.r_[
            np.tile(target_scale * scaling.scales / scaling.stds, output_count),
            [bias_scale] * (output_count * bias_count),
        ]
        self.default_start = (0.0,) * self.parameter_count
        if self.is_least_squares and 2 * len(self.terms) <= len(self.rows):
            self.full_batch, self.loss_offset = self._build_equivalent_batch(self.moments, self.loss_weight)
        self.gradient_latex = format_gradient_latex(
            self.loss_spec, self.symbols[: self.weight_count], bias_count, self.l1, self.l2
        )

    def _get_model_slots(self) -> Slots:
        from gdviz.models.linear import hessian as hessian_kernels
        from gdviz.models.linear import multiclass

        if self.output_count > 1:
            batch_slots = {"gradient_fn": multiclass.compute_gradient, "loss_fn": multiclass.compute_loss}
            return {
                **batch_slots,
                "hessian_fn": hessian_kernels.compute_hessian,
                "add_block": hessian_kernels.add_softmax_block,
            }
        return {
            "add_row_gradient": add_linear_gradient,
            "row_loss_fn": compute_linear_loss,
            "hessian_fn": hessian_kernels.compute_hessian,
            "add_block": hessian_kernels.add_single_output_block,
            "sample_loss_curvature": self.loss_spec.curvature_fn,
        }

    @property
    def is_least_squares(self) -> bool:
        return self.loss_spec.value_fn is compute_half_squared_error

    @property
    def is_straight_line(self) -> bool:
        return len(self.terms) == 1 and not self.class_count

    @property
    def simd_slots(self) -> Slots:
        if self.output_count > 1:
            return self.slots
        simd_slots = LANE_SLOTS if self.parameter_count == self.rows.shape[1] == 2 else STAGED_SLOTS
        return {
            **self.slots,
            **simd_slots,
            "PARAMETER_COUNT": self.parameter_count if self.parameter_count <= MAX_STATIC_SIZE else 0,
        }

    @property
    def hessian_passes(self) -> int:
        return self.parameter_count // 8 + 2

    @cached_property
    def moments(self) -> Moments:
        """The means and covariance factor of the scaled training rows."""
        return Moments.from_rows(self.rows, self._gram_matrix)

    def _build_equivalent_batch(self, moments: Moments, weight: float) -> tuple[Floats, float]:
        return moments.build_equivalent_rows(), weight / 2 * moments.residual_variance * self.loss_scale

    def _compress_rows(self, rows: Floats, weight: float) -> tuple[Floats, float]:
        is_compressible = self.is_least_squares and 2 * len(self.terms) < len(rows)
        return (
            self._build_equivalent_batch(Moments.from_rows(rows), weight) if is_compressible else (rows, 0.0)
        )

    def compute_outputs(self, point: Floats, inputs: Floats) -> Floats:
        weights, biases = point[: self.weight_count], point[self.weight_count :]
        outputs: Floats = np.dot(inputs, weights.reshape(self.output_count, -1).T)
        outputs += biases if self.has_intercept else 0.0
        return outputs

    @cached_property
    def penalties(self) -> tuple[Floats, Floats]:
        """The penalty weights and transform matrix; penalties act on the weights in data units."""
        if not (self.l1 or self.l2):
            return super().penalties
        scaling, weights = self.scaling, slice(self.weight_count)
        is_whitened = scaling.whitening_matrix is not None
        units = np.tile(scaling.weight_scales, self.output_count)
        penalty_weights = np.zeros((2, self.parameter_count))
        transform_matrix = np.zeros((self.parameter_count * is_whitened,) * 2)
        penalty_weights[:, weights] = (
            self.l1 * units / self.loss_scale,
            self.l2 * units / self.loss_scale * units,
        )
        if is_whitened:
            transform_matrix[weights, weights] = np.kron(
                np.eye(self.output_count), scaling.build_term_matrix()
            )
        return penalty_weights, transform_matrix

    @cached_property
    def zero_tolerances(self) -> Floats:
        """The magnitude up to which each penalized weight is rounding error, and has no L1 subgradient."""
        transform_matrix = self.penalties[1]
        return ZERO_WEIGHT_TOLERANCE * (
            np.abs(transform_matrix) @ self.parameter_scale if len(transform_matrix) else self.parameter_scale
        )

    def _make_kernel_args(
        self, weight: float, summed_rows: int, delta: float, smoothing: float | None = 0.0
    ) -> Any:
        kernel_args = super()._make_kernel_args(weight, summed_rows, delta, smoothing)
        return kernel_args._replace(zero_tolerances=self.zero_tolerances)

    def _allocate_buffer(self) -> Floats:
        return np.empty(get_buffer_size(self.parameter_count, self.output_count))

    def build_smoothed_kernel_args(self, smoothing: float) -> Any:
        """Return kernel arguments with the loss and the L1 penalty smoothed over the width `smoothing`."""
        kernel_args = self._make_kernel_args(
            self.loss_weight, 0, max(self.scaled_delta, smoothing), smoothing
        )
        penalty_weights, transform_matrix = self.penalties
        if not len(transform_matrix):
            return kernel_args
        # One width must suit weights of any magnitude, so each is measured in the optimizer's units.
        units = np.where(transform_matrix.any(axis=1), compute_norms(transform_matrix), 1.0)
        return kernel_args._replace(
            penalty_weights=penalty_weights * [units, units**2],
            transform_matrix=transform_matrix / units[:, None],
        )

    def _build_design_matrix(self, rows: Floats) -> Floats:
        """Return the inputs of `rows`, with y replaced by a column of ones if there is an intercept."""
        inputs = rows[:, : len(self.terms) + self.has_intercept].copy()
        inputs[:, len(self.terms) :] = 1
        return inputs

    def compute_hessian(self, point: Floats, kernel_args: Any = None) -> Floats:
        """Return the Hessian at `point`, penalties included, or zeros if it is not finite."""
        rows, kernel_args = self.full_batch, kernel_args or self.build_kernel_args()
        if self.output_count > 1 or (self.is_parallelized(rows) and not self.is_least_squares):
            unpenalized_args = kernel_args.copy_for_chunk(penalty_factor=0)
            hessian = self.run_full_batch_kernel(
                "hessian_fn", (self.parameter_count,) * 2, point, unpenalized_args, np.empty((0, 0))
            )
        else:  # NumPy avoids a compile at first launch and is faster for many columns
            inputs = self._build_design_matrix(rows)
            with np.errstate(all="ignore"):
                curvatures = self.loss_spec.curvature_fn(inputs @ point, rows[:, -1], kernel_args.delta)
                hessian = self.loss_weight / len(rows) * curvatures * inputs.T @ inputs
        if kernel_args.penalty_weights.size:
            with np.errstate(all="ignore"):
                hessian += self.compute_penalty_hessian(point, kernel_args)
        return hessian if np.isfinite(hessian).all() else np.zeros_like(hessian)

    def compute_penalty_hessian(self, point: Floats, kernel_args: Any = None) -> Floats:
        """Return the Hessian at `point` of the L2 penalty and of the smoothed L1 penalty."""
        kernel_args = kernel_args or self.build_kernel_args()
        penalty_weights, transform_matrix = kernel_args.penalty_weights, kernel_args.transform_matrix
        if not penalty_weights.size:
            return np.zeros((self.parameter_count, self.parameter_count))
        weights = transform_matrix @ point if len(transform_matrix) else point
        l1, l2 = penalty_weights
        curvatures = compute_penalty_curvature(weights, l1, l2, kernel_args.smoothing)
        return (
            (transform_matrix.T * curvatures) @ transform_matrix
            if len(transform_matrix)
            else np.diag(curvatures)
        )

    @cached_property
    def curvature_range(self) -> Pair | None:
        """The least and greatest curvature for least squares, else None.

        It is computed from a square root of the Hessian, which stays accurate at a condition number of 1e20.
        """
        if not self.is_least_squares:
            return None
        means, (penalty_weights, transform_matrix) = self.moments.means[:-1], self.penalties
        parts = [self.moments.covariance_factor[:, :-1]]
        if self.l2:
            penalty = np.sqrt(2 * penalty_weights[1, :, None] / self.loss_weight) * (
                transform_matrix if len(transform_matrix) else np.eye(self.parameter_count)
            )
            parts.append(penalty[: len(means), : len(means)])
        centered_factor = np.linalg.qr(np.concatenate(parts), mode="r")
        factor = np.block([[np.ones(1), means], [np.zeros((len(means), 1)), centered_factor]])
        singular_values = np.linalg.svd(factor if self.has_intercept else factor[:, 1:], compute_uv=False)
        # A direction that only the L1 penalty determines is nonsmooth, not quadratic, so exclude it.
        null_directions = (
            (self._preconditioned or self)._null_space if self.l1 and not self.l2 else self.flat_directions
        )
        min_singular_value = singular_values[max(self.parameter_count - len(null_directions) - 1, 0)]
        if (
            self.scaling.name == "whiten"
            and max(1 - min_singular_value, singular_values[0] - 1, 1 - singular_values[0])
            < ISOTROPY_TOLERANCE
        ):
            return self.loss_weight, self.loss_weight
        max_curvature = float(self.loss_weight * singular_values[0] ** 2)
        return float(self.loss_weight * min_singular_value**2), max_curvature

    @property
    def least_squares_params(self) -> Floats | None:
        return (
            self.transform.to_data(self._solve_line(0.0, 0.0))
            if self.is_straight_line and self.has_intercept
            else None
        )

    def _solve_line(self, l1: float, l2: float) -> Floats:
        x_std, y_projection = self.moments.covariance_factor[0]
        curvature = self.loss_weight * x_std**2
        thresholded_slope = max(abs(y_projection / x_std) - l1 / curvature, 0.0) * np.sign(y_projection)
        return self.moments.compute_line_params(thresholded_slope / (1 + 2 * l2 / curvature))

    @cached_property
    def _preconditioned(self) -> Self | None:
        """An equivalent objective, rescaled for the search for its minimum, or None if already scaled so."""
        scale_name = (
            "whiten"
            if can_whiten(self, len(self.terms)) and not self._is_known_well_conditioned
            else "standard"
        )
        return (
            None
            if self.scale == scale_name
            else replace(self, scale=scale_name, test=self.test[:0], fitted_scaling=None)
        )

    def _from_preconditioned(self, preconditioned: Self, points: Floats) -> Floats:
        return self.transform.from_data(preconditioned.transform.to_data(points))

    @cached_property
    def flat_directions(self) -> Floats:
        is_penalized = bool(self.l1 or self.l2)
        if self.output_count == 1 and (len(self.terms) == 1 or is_penalized):
            return np.empty((0, self.parameter_count))
        if preconditioned := self._preconditioned:
            endpoints = self._from_preconditioned(
                preconditioned, np.r_[np.zeros((1, self.parameter_count)), preconditioned.flat_directions]
            )
            return np.linalg.qr((endpoints[1:] - endpoints[0]).T)[0].T
        can_be_singular = not (is_penalized or self._is_known_well_conditioned)
        null_space = self._null_space if can_be_singular else np.empty((0, len(self.terms)))
        return compute_flat_directions(null_space, self.output_count, self.has_intercept, is_penalized)

    @cached_property
    def _null_space(self) -> Floats:
        return compute_null_space(self.rows)

    @cached_property
    def notes(self) -> tuple[str, ...]:
        return describe_degenerate_columns(
            self.train, self.feature_names, len(self.terms), self.has_intercept
        )

    @cached_property
    def minima(self) -> tuple[Minimum, ...]:
        point: Floats | None
        if self.is_least_squares and self.is_straight_line and self.has_intercept:
            unit = float(np.ravel(self.transform.scales)[0])
            point = self._solve_line(
                self.l1 * unit / self.loss_scale, self.l2 * unit / self.loss_scale * unit
            )
        elif preconditioned := self._preconditioned:
            point = (
                self._from_preconditioned(preconditioned, preconditioned.minima[0].point)
                if preconditioned.minima
                else None
            )
        else:
            subsample_minima = (
                self._random_subsample.minima if self.subsample_size < len(self.full_batch) / 2 else ()
            )
            point = find_optimum(
                self, subsample_minima[0].point if subsample_minima else np.zeros(self.parameter_count)
            )
        return () if point is None else (Minimum(point, float(self.compute_loss(point))),)

    def find_nearest_minimum(self, point: Floats) -> Minimum | None:
        """Return the minimum nearest to `point`, projecting along the flat directions."""
        directions = self.flat_directions
        if not self.minima or not len(directions):
            return self.lowest_point
        best_minimum = self.minima[0]
        return best_minimum._replace(
            point=best_minimum.point + (directions @ (point - best_minimum.point)) @ directions
        )

    find_nearest_best_minimum = find_nearest_minimum

    @property
    def is_separable(self) -> bool:
        return bool(self.class_count) and not self.minima

    @cached_property
    def has_unique_minimum(self) -> bool:
        """Whether the minimum is unique up to `flat_directions`. MAE and Huber can be flat elsewhere."""
        # L1 alone is invariant to moving weight among collinear columns, or adding it to all of an even
        # number of classes.
        if (
            self.l1
            and not self.l2
            and (self.output_count % 2 == 0 or len((self._preconditioned or self)._null_space))
        ):
            return False
        if self.is_least_squares or self.class_count or self.subsampled is not self:
            return True
        (best_minimum,), rows = self.minima, self.rows
        errors = np.abs(self.compute_outputs(best_minimum.point, rows[:, :-1])[:, 0] - rows[:, -1])
        perturbations = build_pivot_perturbations(
            self._build_design_matrix(rows[np.argsort(errors)[: self.parameter_count]]), self.parameter_scale
        )
        return bool(
            self.compute_loss(best_minimum.point + perturbations).min(initial=np.inf)
            > best_minimum.loss * (1 + FLATNESS_TOLERANCE)
        )

    @property
    def subsample_size(self) -> int:
        return max(super().subsample_size, 5 * self.parameter_count)

    @cached_property
    def _random_subsample(self) -> Self:
        return self._select_rows(self._sample_row_indices(self.train))

    @cached_property
    def _cached_subsample(self) -> Self:
        """The subsampled objective, plus the worst-fit rows if only the subsample is separable."""
        if not self._random_subsample.is_separable or not self.minima:
            return self._random_subsample
        y = self.rows[:, -1].astype(int)
        probabilities = self.predict_values(self.minima[0].point, self.train[:, :-1])
        true_class_probabilities = (
            probabilities[np.arange(len(y)), y]
            if self.class_count > 2
            else np.where(y, probabilities, 1 - probabilities)
        )
        return self._select_rows(
            np.union1d(
                self._sample_row_indices(self.train),
                true_class_probabilities.argsort()[: 4 * self.parameter_count],
            )
        )


LINE = Model(
    "line",
    "Linear regression",
    LinearObjective,
    "noisy-line",
    "{0} x + {1}",
    supports_multiple_features=True,
    has_penalties=True,
    options=(DEGREE, INTERCEPT),
)
LOGISTIC = replace(
    LINE,
    name="logistic",
    label="Logistic regression",
    default_sample="pass-fail",
    equation="σ({0} x + {1})",
    is_classifier=True,
    supports_log_loss=True,
)
