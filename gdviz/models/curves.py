"""Models of the form a·f(b·x), which have no intercept and multiple minima.

Each returns its output at x and the output's partial derivatives with respect to a and b. They use NumPy
functions, so the same code serves one row in the training loop and a whole curve.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from gdviz.jit.compiler import Slots, slot
from gdviz.jit.prng import SUBSAMPLE_STREAM, generate_permutation
from gdviz.models.common.batch_kernels import build_row_slots
from gdviz.models.common.scaling import Scaling
from gdviz.models.common.supervised import Model, SupervisedObjective
from gdviz.models.frequency_search import scan_frequencies
from gdviz.models.linear.simd_kernels import LANE_SLOTS
from gdviz.objectives.base import Minimum
from gdviz.objectives.capabilities import Compiled, KnownMinima
from gdviz.objectives.local_geometry import find_grid_minima
from gdviz.objectives.minima import find_minima_from, refine_minimum
from gdviz.objectives.transforms import AffineTransform, ParameterTransform
from gdviz.utils.arrays import Floats, Pair
from gdviz.utils.formatting import round_significant, round_to_difference

CurveOutput = tuple[Any, Any, Any]

# The search for minima uses a subsample of this size; only its best minimum is refined on all rows.
MAX_SEARCH_ROWS = 5000
# Candidates refined and minima kept, not counting their symmetric counterparts.
MAX_CANDIDATES, MAX_MINIMA = 12, 8
# Offset of x in standard deviations. Beyond it the curvature along the frequency is 1000 times that along the
# amplitude, which would barely move and therefore starts at its optimum.
LARGE_OFFSET_STDS = 30
# tanh u is within 3e-7 of u below the first limit, and of 1 above the second.
TANH_LINEAR_LIMIT, TANH_SATURATION_LIMIT = 1e-3, 8.0

curve_fn = slot
sample_loss = slot
sample_loss_derivative = slot


@dataclass(frozen=True, kw_only=True)
class CurveModel(Model):
    """The specification of a two-parameter curve model."""

    output_fn: Callable[[Any, Any, Any], CurveOutput]
    parameter_names: tuple[str, str]
    symbols: tuple[str, str]
    latex: str  # the output's partial derivatives
    scan_fn: Callable[[Floats, Floats], Floats]  # maps (all rows, subsample) to candidate values of b
    start: Pair  # a non-stationary point, in units of the scales of y and 1/x
    is_multimodal: bool = False  # if so, the default start is in the basin of the best minimum


def evaluate_sine(a: Any, omega: Any, x: Any) -> CurveOutput:
    """Return a·sin(ωx) and its partial derivatives with respect to `a` and `omega`."""
    sine = np.sin(omega * x)
    return a * sine, sine, a * x * np.cos(omega * x)


def evaluate_neuron(v: Any, w: Any, x: Any) -> CurveOutput:
    """Return v·tanh(wx) and its partial derivatives with respect to `v` and `w`."""
    hidden = np.tanh(w * x)
    return v * hidden, hidden, v * x * (1 - hidden * hidden)


def scan_input_weights(rows: Floats, sample: Floats) -> Floats:
    """Return candidate input weights, from a curve that is linear over `sample` to a step function."""
    magnitudes = np.abs(sample[:, 0][sample[:, 0] != 0])
    return (
        np.geomspace(TANH_LINEAR_LIMIT / magnitudes.max(), TANH_SATURATION_LIMIT / magnitudes.min(), 120)
        if len(magnitudes)
        else np.ones(1)
    )


def add_curve_gradient(
    g: Floats, theta: Floats, row: Floats, weight: float, delta: float, buffer: Floats
) -> None:
    """Add the gradient of `row`, times `weight`, to `g` by the chain rule: ∂loss/∂output · ∂output/∂θ."""
    output, d_output_da, d_output_db = curve_fn(theta[0], theta[1], row[0])
    derivative = sample_loss_derivative(output, row[1], delta)
    g[0] += derivative * (d_output_da * weight)
    g[1] += derivative * (d_output_db * weight)


def compute_curve_loss(theta: Floats, row: Floats, delta: float, buffer: Floats) -> Any:
    """Return the loss of one `row` at `theta`."""
    return sample_loss(curve_fn(theta[0], theta[1], row[0])[0], row[1], delta)


class CurveObjective(SupervisedObjective, Compiled, KnownMinima):
    """The objective of fitting a `CurveModel`."""

    model: CurveModel

    def _fit_scaling(self) -> Scaling:
        """Fit a scaling without centering, because the model has no intercept to absorb an offset."""
        name = {None: "standard", "whiten": "standard", "center": "none"}.get(self.scale, str(self.scale))
        return replace(Scaling.from_data(self.train, name), is_centered=False)

    def _initialize_model(self) -> None:
        model, scaling = self.model, self.scaling
        self.parameter_names, self.symbols = model.parameter_names, model.symbols
        self.slots = {
            **self.slots,
            **build_row_slots(2),
            "add_row_gradient": add_curve_gradient,
            "row_loss_fn": compute_curve_loss,
            "curve_fn": model.output_fn,
        }
        factors = np.array([scaling.y_scale, 1 / scaling.scales[0]])
        self.transform = ParameterTransform() if scaling.name == "none" else AffineTransform(factors)
        natural_units = np.array(
            [np.hypot(scaling.y_mean, scaling.y_std), 1 / np.hypot(scaling.means[0], scaling.stds[0])]
        )
        self.parameter_scale = natural_units / factors
        self._natural_units = natural_units
        self.gradient_latex = rf"g = {self.loss_spec.latex}\,{model.latex}"

    @property
    def simd_slots(self) -> Slots:
        return {**self.slots, **LANE_SLOTS}

    def compute_outputs(self, point: Floats, inputs: Floats) -> Floats:
        return np.asarray(self.model.output_fn(point[0], point[1], inputs)[0])

    @cached_property
    def default_start(self) -> tuple[float, ...]:  # type: ignore[override]
        default_params = tuple(
            round_significant(value, 2) for value in self._natural_units * self.model.start
        )
        if not self.model.is_multimodal:
            return default_params
        # Start at half the amplitude, and half a radian out of phase on a typical row.
        candidates = np.concatenate([self._minimum_points[:1].reshape(-1, 2), self._scan_result[0][:1]])
        a, b = self.transform.to_data(
            candidates[(self._search_subsample or self).compute_loss(candidates).argmin()]
        ).tolist()
        offset = float(self._natural_units[1]) / 2
        if b < offset:  # the data is nearly linear, and the default start is in that basin
            return default_params
        is_ill_conditioned = abs(self.scaling.means[0]) > LARGE_OFFSET_STDS * self.scaling.stds[0]
        amplitude = round_significant(a, 8) if is_ill_conditioned else round_significant(a / 2, 2)
        return amplitude, round_to_difference(b + offset, offset)

    @cached_property
    def _search_subsample(self) -> Self | None:
        """The subsampled objective for the search for minima, or None if the search uses all rows."""
        if len(self.train) <= 2 * MAX_SEARCH_ROWS:
            return None
        order = generate_permutation(len(self.train), 0, SUBSAMPLE_STREAM)
        return self._select_rows(np.sort(order[:MAX_SEARCH_ROWS]))

    @cached_property
    def _scan_result(self) -> tuple[Floats, Pair]:
        """The lowest local minima of the scan over b, each with its optimal a, and the scan's range."""
        sample = self._search_subsample or self
        (x, y), b = sample.rows.T, self.model.scan_fn(self.rows, sample.rows)
        shapes = (self.model.output_fn(1.0, b_value, x)[0] for b_value in b)
        points = np.column_stack([[shape @ y / (shape @ shape or 1) for shape in shapes], b])
        return find_grid_minima(points, sample.compute_loss(points), MAX_CANDIDATES), (b[0], b[-1])

    @cached_property
    def _minimum_points(self) -> Floats:
        """The minima within the scan's range, lowest first. Beyond it are only plateaus and aliases."""
        starts, (min_b, max_b) = self._scan_result
        points = (
            minimum.point * np.sign(minimum.point[1])
            for minimum in find_minima_from(self._search_subsample or self, starts)
        )
        return np.array([point for point in points if min_b < point[1] < max_b][:MAX_MINIMA])

    @cached_property
    def minima(self) -> tuple[Minimum, ...]:
        minima = [Minimum(point, float(self.compute_loss(point))) for point in self._minimum_points]
        minima.sort(key=lambda minimum: minimum.loss)
        if minima and self._search_subsample:
            minima[0] = refine_minimum(self, minima[0].point) or minima[0]
        # Both functions are odd, so each minimum (a, b) has a counterpart (−a, −b).
        return tuple(
            base_minimum._replace(point=sign * base_minimum.point)
            for base_minimum in minima
            for sign in (1, -1)
        )

    @cached_property
    def lowest_point(self) -> Minimum | None:
        scan_minima = (Minimum(point, float(self.compute_loss(point))) for point in self._scan_result[0][:1])
        return min((*self.minima[:1], *scan_minima), key=lambda minimum: minimum.loss, default=None)

    @property
    def no_minimum_message(self) -> str:  # type: ignore[override]
        limit_text = (
            "a step"
            if self.lowest_point and self.lowest_point.point[1] > self.parameter_scale[1]
            else "a straight line"
        )
        return f"There is no minimum: the closer the curve comes to {limit_text}, the better it fits."

    @cached_property
    def _cached_subsample(self) -> Self:
        """The subsampled objective. It reuses these candidates, as few rows can miss a high frequency."""
        subsample = self._select_rows(self._sample_row_indices(self.train))
        starts, scan_range = self._scan_result
        subsample._scan_result = self._minimum_points if len(self._minimum_points) else starts, scan_range
        return subsample


SINE = CurveModel(
    "sine",
    "Sine",
    CurveObjective,
    "wave",
    equation="{0} sin({1} x)",
    output_fn=evaluate_sine,
    parameter_names=("amplitude", "frequency"),
    symbols=("a", "ω"),
    latex=r"(\sin \omega x_i,\ a x_i \cos \omega x_i)",
    scan_fn=scan_frequencies,
    start=(1.0, 1.0),
    is_multimodal=True,
)
NEURON = CurveModel(
    "network",
    "Single neuron",
    CurveObjective,
    "s-curve",
    equation="{0} tanh({1} x)",
    output_fn=evaluate_neuron,
    parameter_names=("output weight", "input weight"),
    symbols=("w₂", "w₁"),
    latex=r"(\tanh w_1 x_i,\ w_2 x_i (1 - \tanh^2 w_1 x_i))",
    scan_fn=scan_input_weights,
    start=(-0.5, 1.0),
)
CURVES = (SINE, NEURON)
