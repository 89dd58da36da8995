"""The base class of objectives that fit a model to data."""

from abc import abstractmethod
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from gdviz.jit.prng import SUBSAMPLE_STREAM, generate_epoch_orders, generate_permutation
from gdviz.models.common.batch_kernels import KernelArgs
from gdviz.models.common.capabilities import LinearTerms, Penalized, Supervised
from gdviz.models.common.column_statistics import BLOCK_ELEMENTS, compute_mean_and_std
from gdviz.models.common.losses import DELTA, LossSpec, compute_half_squared_error
from gdviz.models.common.scaling import Scaling
from gdviz.models.common.separation import describe_separation
from gdviz.objectives.base import BaseObjective
from gdviz.utils.arrays import Floats, Ints, Pair
from gdviz.utils.option_types import Option

SUBSAMPLE_ROWS = 500
# Fraction of y's standard deviation; a loss smoothed over a smaller width is treated as nonsmooth.
MIN_SMOOTHING_FRACTION = 0.01


@dataclass(frozen=True)
class Model:
    """The specification of a model: its objective type, capabilities and options."""

    name: str
    label: str
    objective_type: type[SupervisedObjective]
    default_sample: str
    equation: str = ""  # for two parameters, with placeholders {0} and {1}
    is_classifier: bool = False  # regardless of the selected loss
    supports_log_loss: bool = False
    supports_multiple_features: bool = False  # any number of features instead of exactly one
    has_penalties: bool = False
    # Model-specific; their values are passed to `SupervisedObjective.options`.
    options: tuple[Option, ...] = ()
    # For the options common to all models.
    defaults: Mapping[str, Any] = field(default_factory=dict, hash=False)
    supports_scaling: bool = True


# Registration makes `isinstance` a cached lookup, where it would otherwise inspect each member.
@Supervised.register
@Penalized.register
@LinearTerms.register
@dataclass(eq=False)
class SupervisedObjective(BaseObjective):
    """A model's loss on data. A row of `train` or `test` holds the features in data units, then y."""

    model: Model
    loss_spec: LossSpec
    train: Floats
    test: Floats
    row_numbers: Ints  # zero-based indices of the training rows in the dataset
    scale: str | None = None  # None lets the model choose
    delta: float = 1.0
    l1: float = 0.0
    l2: float = 0.0
    feature_names: tuple[str, ...] = ("x",)
    class_names: tuple[str, ...] = ()
    options: Mapping[str, Any] = field(default_factory=dict)
    # A subsampled objective shares the parameter space of the full objective.
    fitted_scaling: Scaling | None = None

    is_bounded_below = True
    weight_count = 0  # of a linear model; the weights precede the biases

    def __post_init__(self) -> None:
        loss = self.loss_spec
        self.class_count = len(self.class_names)
        self.output_count = self.class_count if self.class_count > 2 else 1
        self.degree: int = self.options.get("degree", 1)
        self.has_intercept: bool = self.options.get("intercept", True)
        self.scaling = self.fitted_scaling or self._fit_scaling()
        self.scale = self.scale or self.scaling.name
        self.full_batch = self.rows
        self.is_summed = loss.is_summed
        self.loss_scale = self.scaling.y_scale**loss.degree
        self.loss_weight = float(loss.weight * (self.scaling.row_count if loss.is_summed else 1))
        self.scaled_delta = self.delta / self.scaling.y_scale if DELTA in loss.settings else 0.0
        is_nearly_nonsmooth = (
            DELTA in loss.settings and self.delta < MIN_SMOOTHING_FRACTION * self.scaling.y_std
        )
        self.is_smooth = loss.degree == 2 and not (self.l1 or is_nearly_nonsmooth)
        self.slots = {"sample_loss": loss.value_fn, "sample_loss_derivative": loss.derivative_fn}
        self._initialize_model()

    @abstractmethod
    def _fit_scaling(self) -> Scaling: ...

    @abstractmethod
    def _initialize_model(self) -> None:
        """Set the parameter names, `slots`, `transform`, `parameter_scale` and default start."""

    @abstractmethod
    def compute_outputs(self, point: Floats, inputs: Floats) -> Floats:
        """Return the model's outputs at `point` in scaled units, one row per row of `inputs`."""

    @cached_property
    def rows(self) -> Floats:  # type: ignore[override]
        """The scaled training rows: the inputs, then y."""
        return self.scaling.transform_rows(self.train)

    @property
    def curvature_range(self) -> Pair | None:
        return None

    @property
    def is_straight_line(self) -> bool:
        """Whether ŷ is a linear function of a single feature."""
        return False

    @property
    def is_least_squares(self) -> bool:
        """Whether this is a linear model with squared error, whose loss is exactly quadratic."""
        return False

    @property
    def least_squares_params(self) -> Floats | None:
        """The least-squares line in data units, or None if it is not comparable to this model."""
        return None

    @property
    def is_separable(self) -> bool:
        """Whether classes are known to be separable, so that larger weights always lower the loss."""
        return False

    @cached_property
    def separation(self) -> str:
        """A clause that describes what is separable. Requires `is_separable`."""
        return describe_separation(self)

    @property
    def notes(self) -> tuple[str, ...]:
        """Notes on the data columns for the user."""
        return ()

    @cached_property
    def penalties(self) -> tuple[Floats, Floats]:
        """The L1 and L2 weights per parameter, and the matrix from a point to the weights; or empty."""
        return np.empty((2, 0)), np.empty((0, 0))

    def compute_penalty_hessian(self, point: Floats) -> Floats:
        """Return the penalty term of the Hessian at `point`, or zeros if it is unknown."""
        return np.zeros((self.parameter_count, self.parameter_count))

    def build_kernel_args(self, is_full_batch: bool = True) -> Any:
        return self._make_kernel_args(
            self.loss_weight, 0 if is_full_batch or not self.is_summed else len(self.rows), self.scaled_delta
        )

    def _make_kernel_args(
        self, weight: float, summed_rows: int, delta: float, smoothing: float | None = 0.0
    ) -> Any:
        """Build the kernel arguments; `smoothing` is the L1 smoothing width, or None for no penalties."""
        penalty_weights, transform_matrix = (
            self.penalties if smoothing is not None else (np.empty((2, 0)), np.empty((0, 0)))
        )
        scalars = weight, float(summed_rows), delta, smoothing or 0.0
        return KernelArgs(
            *scalars, penalty_weights, transform_matrix, len(self.scaling.means), self._allocate_buffer()
        )

    def _allocate_buffer(self) -> Floats:
        """Allocate the kernels' work array."""
        return np.empty(0)

    def _compress_rows(self, rows: Floats, weight: float) -> tuple[Floats, float]:
        """Return the smallest row set with the same loss as `rows` up to a constant, and that constant."""
        return rows, 0.0

    @cached_property
    def _test_batch(self) -> tuple[Floats, float, float]:
        weight = float(self.loss_spec.weight * (len(self.test) if self.is_summed else 1))
        return *self._compress_rows(self.scaling.transform_rows(self.test), weight), weight

    def compute_test_loss(self, points: ArrayLike) -> Floats | None:
        """Return the test loss at `points`, or None without test rows. Penalties apply only to training."""
        if not len(self.test):
            return None
        rows, loss_offset, weight = self._test_batch
        return self.compute_loss_on(
            points, rows, self._make_kernel_args(weight, 0, self.scaled_delta, None), loss_offset
        )

    @cached_property
    def baseline_loss(self) -> float:
        """The loss of the best constant prediction."""
        y = self.train[:, -1]
        if self.class_count:
            class_fractions = np.bincount(y.astype(int)) / len(y)
            return float(-class_fractions[class_fractions > 0] @ np.log(class_fractions[class_fractions > 0]))
        mean, std = compute_mean_and_std(y)
        if self.loss_spec.value_fn is compute_half_squared_error:
            return float(self.loss_weight * std**2 / 2)
        delta = self.scaled_delta * self.scaling.y_scale
        # The Huber optimum lies between median and mean.
        candidates = np.linspace(np.median(y), mean, 5 if delta else 1)
        return min(float(self.loss_spec.value_fn(constant, y, delta).mean()) for constant in candidates)

    def transform_inputs(self, x: ArrayLike) -> Floats:
        """Map `x` of shape (n_rows, n_features) in data units to the model's inputs."""
        return self.scaling.transform_inputs(np.asarray(x, float).reshape(-1, len(self.feature_names)))

    def predict_outputs(self, point: ArrayLike, x: ArrayLike) -> Floats:
        """Return ŷ or logits for `x`, of shape (n_rows,), or (n_rows, n_classes) beyond two classes."""
        point, x = np.asarray(point, float), np.asarray(x, float).reshape(-1, len(self.feature_names))
        block_rows = max(4 * BLOCK_ELEMENTS // len(self.scaling.means), 1)
        with np.errstate(all="ignore"):
            parts = [
                self.compute_outputs(point, self.transform_inputs(x[start : start + block_rows]))
                for start in range(0, len(x) or 1, block_rows)
            ]
            outputs = np.concatenate(parts) * self.scaling.y_scale + self.scaling.y_offset
        return outputs if self.class_count > 2 else outputs[:, 0]

    def predict_values(self, point: ArrayLike, x: ArrayLike) -> Floats:
        """Return for `x` either ŷ, the probability of the second of two classes, or that of each class."""
        outputs = self.predict_outputs(point, x)
        return compute_probabilities(outputs) if self.class_count else outputs

    def compute_sample_losses(self, point: ArrayLike, rows: Floats) -> Floats:
        """Return the loss of each of `rows` in data units, without the loss weight; NaN becomes +inf."""
        outputs, y = self.predict_outputs(point, rows[:, :-1]), rows[:, -1]
        with np.errstate(all="ignore"):
            if self.class_count > 2:
                losses = np.logaddexp.reduce(outputs, axis=1) - outputs[np.arange(len(y)), y.astype(int)]
            else:
                losses = self.loss_spec.value_fn(outputs, y, self.scaled_delta * self.scaling.y_scale)
        return np.where(np.isnan(losses), np.inf, losses)

    def compute_score(self, point: ArrayLike, test: bool = False) -> float | None:
        """Return the accuracy or R² at `point`, on the test rows if `test`, else on the training rows."""
        rows = self.test if test else self.train
        return self.compute_score_on(point, rows[:, :-1], rows[:, -1])

    def compute_score_on(self, point: ArrayLike, x: Floats, y: Floats) -> float | None:
        """Return the accuracy or R² at `point` on `x` and `y`, or None if it is undefined."""
        if not len(y):
            return None
        outputs = self.predict_outputs(point, x)
        if self.class_count:
            return float(np.mean((outputs.argmax(axis=1) if self.class_count > 2 else outputs > 0) == y))
        with np.errstate(all="ignore"):
            score = float(1 - np.mean((outputs - y) ** 2) / compute_mean_and_std(y)[1] ** 2)
        return score if np.isfinite(score) else None

    @property
    def subsample_size(self) -> int:
        """The number of rows in the subsampled objective."""
        return SUBSAMPLE_ROWS

    @property
    def subsampled(self) -> Self:
        # Caching `self` would create a reference cycle and keep the rows alive until garbage collection.
        return self if len(self.full_batch) <= 2 * self.subsample_size else self._cached_subsample

    @cached_property
    def _cached_subsample(self) -> Self:
        return self._select_rows(self._sample_row_indices(self.train))

    def iter_folds(self, fold_count: int) -> Iterator[tuple[Self, Self]]:
        """Yield the (training, validation) objectives of `fold_count` random folds of the training rows."""
        order = generate_permutation(len(self.train), 0, SUBSAMPLE_STREAM)
        for validation_indices in np.array_split(order, fold_count):
            yield (
                self._select_rows(np.setdiff1d(order, validation_indices)),
                self._select_rows(validation_indices),
            )

    def _sample_row_indices(self, rows: Floats) -> Ints:
        return np.sort(
            generate_epoch_orders(len(rows), 0, SUBSAMPLE_STREAM, 1)[0, : self.subsample_size]
        ).astype(np.int64)

    def _select_rows(self, indices: Ints) -> Self:
        return replace(
            self,
            train=self.train[indices],
            test=self.test[self._sample_row_indices(self.test)],
            row_numbers=self.row_numbers[indices],
            fitted_scaling=self.scaling,
        )


def compute_probabilities(logits: Floats) -> Floats:
    """Convert `logits` to probabilities.

    Parameters
    ----------
    logits : ndarray of shape (n_rows,) or (n_rows, n_classes)
        A 1D array gets the sigmoid, a 2D array the row-wise softmax.
    """
    with np.errstate(all="ignore"):
        if logits.ndim == 1:
            return np.exp(-np.logaddexp(0, -logits))
        exponentials = np.exp(logits - logits.max(axis=1, keepdims=True))
        return np.asarray(exponentials / exponentials.sum(axis=1, keepdims=True))
