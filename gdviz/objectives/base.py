"""The interface of every objective: a loss and its gradient over a flat vector of named parameters.

Points are in the optimizer's space, which differs from data units when the data is scaled. Losses are always
in data units. An objective fills two slots of the training loop, each over `rows[start:stop]`::

    gradient_fn(g, theta, rows, start, stop, kernel_args)    writes into g
    loss_fn(theta, rows, start, stop, kernel_args)           returns the scaled loss
"""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from functools import cached_property
from types import MappingProxyType
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from gdviz.jit.compiler import Kernel, Slots, slot, to_kernel_array
from gdviz.jit.interpreter import vectorize_kernel
from gdviz.jit.parallel import compute_parallel_mean, should_parallelize
from gdviz.objectives.capabilities import Compiled, KnownMinima
from gdviz.objectives.finite_differences import estimate_hessian
from gdviz.objectives.transforms import ParameterTransform
from gdviz.utils.arrays import Floats, Ints, Pair, compute_norm
from gdviz.utils.budgets import CHUNK_BUDGET
from gdviz.utils.progress import report_progress

PYTHON_CALL_COST = 10_000  # of one call of an uncompiled loss or gradient, in the unit of `row_cost`

loss_fn = slot


class Minimum(NamedTuple):
    """A minimum's point in the optimizer's space and its loss."""

    point: Floats
    loss: float
    manifold: Floats | None = None  # a valley or ring of minima as a polyline; NaN rows separate its branches


def fill_losses(losses: Floats, points: Floats, rows: Floats, kernel_args: Any) -> None:
    """Fill `losses` with the loss on all `rows` at each of `points`."""
    for i in range(len(points)):
        losses[i] = loss_fn(points[i], rows, 0, len(rows), kernel_args)


class BaseObjective(ABC):
    """The abstract base class of a loss function with its gradient, Hessian and known minima."""

    parameter_names: tuple[str, ...]
    symbols: tuple[str, ...]
    gradient_latex: str
    function_latex = ""  # the loss itself, if it is a formula
    slots: Slots  # `gradient_fn`, `loss_fn` and the slots that they use
    rows: Floats  # the scaled training rows: the inputs, then y
    full_batch: Floats  # the smallest row set with the same gradient as `rows`
    parameter_scale: Floats  # characteristic scale of each parameter
    transform = ParameterTransform()
    loss_scale = 1.0  # loss in data units divided by loss in the optimizer's units
    loss_offset = 0.0  # constant part of the loss that `full_batch` omits
    is_convex = False
    is_summed = False  # if so, a batch yields only its fraction of the gradient
    is_bounded_below = False  # the loss is known to have a lower bound
    is_smooth = True  # no nonsmooth points, at which curvature is undefined
    call_cost = 0  # the overhead of one evaluation, in the unit of `row_cost`
    no_minimum_message = "No minimum was found by descending from here."  # shown when there is no minimum
    default_limits: tuple[Pair, ...] | None = None  # predefined axis range of each parameter
    default_start: tuple[float, ...]
    suggested_lr: float | None = None  # for vanilla gradient descent
    _curvature_cache: Mapping[bytes, Floats] = MappingProxyType({})

    @abstractmethod
    def build_kernel_args(self, is_full_batch: bool = True) -> Any:
        """Return the kernels' arguments other than the rows, with work arrays owned by the caller."""

    @property
    @abstractmethod
    def minima(self) -> tuple[Minimum, ...]:
        """The known minima, lowest first."""

    @property
    @abstractmethod
    def curvature_range(self) -> Pair | None:
        """The least and greatest curvature if the loss is exactly quadratic, else None."""

    @cached_property
    def parameter_count(self) -> int:
        """The number of parameters."""
        return len(self.parameter_names)

    @property
    def sample_count(self) -> int:
        return len(self.rows)

    @cached_property
    def has_known_minima(self) -> bool:
        return isinstance(self, KnownMinima)

    @property
    def subsampled(self) -> BaseObjective:
        """A cheap approximation of this objective for previews and trial runs."""
        return self

    @cached_property
    def flat_directions(self) -> Floats:
        """Orthonormal directions, as rows, along which the loss is constant everywhere."""
        return np.empty((0, self.parameter_count))

    @cached_property
    def row_cost(self) -> int:
        """The cost of one row. The unit of all costs is one row of a two-parameter straight-line fit."""
        return max(self.parameter_count // 2, 1)

    @property
    def evaluation_cost(self) -> int:
        """The cost of one full-batch loss evaluation."""
        return len(self.full_batch) * self.row_cost + self.call_cost

    @property
    def hessian_passes(self) -> int:
        """The cost of a Hessian, in gradient evaluations."""
        return 2 * self.parameter_count

    def get_default_starts(self, seed: int) -> Floats:
        """Return the candidate starts for `seed`; a run uses the first at which the loss is finite."""
        return np.array([self.default_start])

    def get_initial_point(self, start: tuple[float, ...], seed: int) -> Floats:
        """Return `start`, given in data units, as a point in the optimizer's space."""
        return self.transform.from_data(start)

    def initialize_parameters(self, seed: int) -> Floats:
        """Return the default start for `seed`, in the optimizer's space."""
        return self.get_initial_point(tuple(self.get_default_starts(seed)[0].tolist()), seed)

    def compute_loss(self, points: ArrayLike, batch: Ints | None = None) -> Floats:
        """Return the training loss at each of `points`; it is non-finite outside the function's domain."""
        if batch is not None:
            return self.compute_loss_on(points, self.rows[batch], self.build_kernel_args(is_full_batch=False))
        return self.compute_loss_on(points, self.full_batch, self.build_kernel_args(), self.loss_offset)

    def compute_loss_on(
        self, points: ArrayLike, rows: Floats, kernel_args: Any, loss_offset: float = 0.0
    ) -> Floats:
        """Return the loss on `rows` at each of `points`, in data units, plus `loss_offset`."""
        points, is_parallel = to_kernel_array(points), self.is_parallelized(rows)
        kernel = self._get_kernel(fill_losses, is_parallel)
        flat_points = points.reshape(-1, self.parameter_count)

        def evaluate_chunk(chunk: Floats, chunk_args: Any) -> Floats:
            losses = np.empty(len(flat_points))
            stride = max(CHUNK_BUDGET // (len(chunk) * self.row_cost + self.call_cost), 1)
            for start in range(0, len(flat_points), stride):
                report_progress()
                kernel(losses[start : start + stride], flat_points[start : start + stride], chunk, chunk_args)
            return losses

        losses = (
            compute_parallel_mean(evaluate_chunk, rows, self.row_cost, kernel_args)
            if is_parallel
            else evaluate_chunk(rows, kernel_args)
        )
        with np.errstate(over="ignore"):
            return losses.reshape(points.shape[:-1]) * self.loss_scale + loss_offset

    def compute_gradient(
        self, point: ArrayLike, batch: Ints | None = None, *, kernel_args: Any = None
    ) -> Floats:
        """Return the gradient over the rows `batch`, or over all rows, in the optimizer's space."""
        if batch is not None:
            g, kernel = np.empty(self.parameter_count), self._get_kernel(self.slots["gradient_fn"], False)
            kernel_args = kernel_args or self.build_kernel_args(is_full_batch=False)
            kernel(g, to_kernel_array(point), self.rows[batch], 0, len(batch), kernel_args)
            return g
        return self.run_full_batch_kernel("gradient_fn", (self.parameter_count,), point, kernel_args)

    def run_full_batch_kernel(
        self, slot_name: str, shape: tuple[int, ...], point: ArrayLike, kernel_args: Any, *extra_args: Any
    ) -> Floats:
        """Run the kernel in `slot_name` on the full batch at `point`, and return its output of `shape`."""
        report_progress()
        point, rows = np.array(point, float), self.full_batch
        is_parallel = self.is_parallelized(rows)
        kernel = self._get_kernel(self.slots[slot_name], is_parallel)

        def evaluate_chunk(chunk: Floats, chunk_args: Any) -> Floats:
            result = np.empty(shape)
            kernel(result, point, chunk, 0, len(chunk), chunk_args, *extra_args)
            return result

        kernel_args = kernel_args or self.build_kernel_args()
        return (
            compute_parallel_mean(evaluate_chunk, rows, self.row_cost, kernel_args)
            if is_parallel
            else evaluate_chunk(rows, kernel_args)
        )

    def build_kernel(self, function: Kernel, **slots: Any) -> Kernel:
        """Return `function` with `slots` filled in: compiled if this is `Compiled`, else run on arrays."""
        build = self.compile_kernel if isinstance(self, Compiled) else vectorize_kernel
        return build(function, **slots)

    def _get_kernel(self, function: Kernel, use_simd: bool) -> Kernel:
        """Return the compiled `function`, cached since a lookup by slots costs more than a small loss."""
        if (function, use_simd) not in self._kernel_cache:
            self._kernel_cache[function, use_simd] = self.build_kernel(
                function, **self.simd_slots if use_simd else self.slots
            )
        return self._kernel_cache[function, use_simd]

    @cached_property
    def _kernel_cache(self) -> dict[tuple[Kernel, bool], Kernel]:
        return {}

    @property
    def simd_slots(self) -> Slots:
        """The slots for very many rows, whose results may differ from those of `slots` in the last bit."""
        return self.slots

    def is_parallelized(self, rows: Floats) -> bool:
        """Return whether a pass over `rows` is split across threads."""
        return should_parallelize(len(rows), self.row_cost) and isinstance(self, Compiled)

    def compute_hessian(self, point: Floats) -> Floats:
        """Return the Hessian at `point` by central differences, with zeros where it is undefined."""
        return estimate_hessian(self.compute_gradient, point, 1e-5 * self.parameter_scale)

    def compute_curvatures(self, point: Floats) -> Floats:
        """Return the Hessian's ascending eigenvalues at `point`, cached since fix trials repeat points."""
        key, cache = np.asarray(point, float).tobytes(), self._curvature_cache
        if key not in cache:
            cache = {
                key: np.asarray(np.linalg.eigvalsh(self.compute_hessian(point)), float),
                **dict(list(cache.items())[:2]),
            }
            self._curvature_cache = cache
        return cache[key]

    def compute_scaled_eigensystem(self, point: Floats) -> tuple[Floats, Floats]:
        """Return `np.linalg.eigh` of the Hessian at `point`, with its axes scaled by `parameter_scale`."""
        relative_scale = self.parameter_scale / self.parameter_scale.max()
        return np.linalg.eigh(self.compute_hessian(point) * relative_scale * relative_scale[:, None])

    def estimate_rounding_error(self, point: Floats) -> float:
        """Return the position error of a minimum at `point`; it is least with a closed form."""
        return float(
            1e-12 * compute_norm(point)
            + (1e-12 if self.curvature_range else 1e-8) * compute_norm(self.parameter_scale)
        )

    @property
    def has_unique_minimum(self) -> bool:
        """Whether there is known to be at most one minimum, up to `flat_directions`."""
        return self.curvature_range is not None

    def is_best_loss(self, loss: float) -> bool:
        """Return whether no known minimum is lower than `loss`, up to rounding error."""
        if not self.minima:
            return True
        best_minimum = self.minima[0]
        loss_increase = np.nan_to_num(
            self.compute_loss(best_minimum.point + 1e-5 * self.parameter_scale) - best_minimum.loss,
            posinf=0,
            neginf=0,
        )
        return bool(loss <= best_minimum.loss + 1e-9 * abs(best_minimum.loss) + abs(loss_increase))

    @cached_property
    def lowest_point(self) -> Minimum | None:
        """The lowest known point, which need not be a minimum."""
        return self.minima[0] if self.minima else None

    @cached_property
    def best_minima(self) -> tuple[Minimum, ...]:
        """The known minima that attain the lowest loss, up to rounding error."""
        return tuple(minimum for minimum in self.minima if self.is_best_loss(minimum.loss))

    def compute_test_loss(self, points: ArrayLike) -> Floats | None:
        """Return the test loss at each of `points`, or None without test rows."""
        return None

    def trace_minimum_manifold(self, minimum: Minimum, center: Floats) -> Minimum | None:
        """Return `minimum` with its manifold of minima traced around `center`, or None if it is a plateau."""
        return None

    def find_nearest_best_minimum(self, point: Floats) -> Minimum | None:
        """Return the member of `best_minima` nearest to `point`, or None."""
        return min(
            self.best_minima, key=lambda best_minimum: compute_norm(best_minimum.point - point), default=None
        )

    def find_nearest_minimum(self, point: Floats) -> Minimum | None:
        """Return the known minimum nearest to `point`, or None."""
        return min(self.minima, key=lambda minimum: compute_norm(minimum.point - point), default=None)
