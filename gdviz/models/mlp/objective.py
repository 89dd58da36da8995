"""The objective of fitting a neural network to data."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from gdviz.jit.compiler import compile_kernel, to_kernel_array
from gdviz.jit.prng import INIT_STREAM, generate_normals
from gdviz.models.common.polynomials import DEGREE, build_term_names, count_terms
from gdviz.models.common.scaling import Scaling
from gdviz.models.common.supervised import Model, SupervisedObjective, compute_probabilities
from gdviz.models.mlp.capabilities import Layered
from gdviz.models.mlp.layout import BLOCK_ROWS, NetworkArgs, NetworkLayout
from gdviz.models.mlp.options import ACTIVATIONS, INITIALIZERS, MAX_PARAMETERS, NETWORK_OPTIONS
from gdviz.objectives.base import Minimum
from gdviz.objectives.capabilities import Compiled
from gdviz.objectives.transforms import ParameterTransform
from gdviz.utils.arrays import Floats
from gdviz.utils.errors import InputError

# Standard deviation of layer 1's initial biases. With zero biases, every unit's nonlinearity would be
# centered on the data's mean.
FIRST_LAYER_BIAS_STD = 0.5
# Polynomial terms with a larger condition number are too collinear to train on without whitening.
WHITENING_CONDITION_THRESHOLD = 1000
# Multiply-adds of a matrix product that take as long as one row of a straight-line fit, the cost unit.
MULTIPLY_ADDS_PER_COST_UNIT = 16


@dataclass(frozen=True, eq=False)
class NetworkTransform(ParameterTransform):
    """A transform that folds the scaling of x into the first layer, and that of y into the last."""

    layout: NetworkLayout
    first_layer_transform: ParameterTransform
    y_unit: float
    y_offset: float

    is_identity = False
    __eq__, __hash__ = object.__eq__, object.__hash__

    @property
    def scales(self) -> Floats:
        units = np.ones(self.layout.parameter_count)
        units[self.layout.get_layer_slice(1)] = self.first_layer_transform.scales
        units[self.layout.get_layer_slice(self.layout.layer_count)] = self.y_unit
        return units

    def to_data(self, points: ArrayLike) -> Floats:
        params, layout = np.array(points, float), self.layout
        params[..., layout.get_layer_slice(1)] = self.first_layer_transform.to_data(
            params[..., layout.get_layer_slice(1)]
        )
        params[..., layout.get_layer_slice(layout.layer_count)] *= self.y_unit
        layout.get_biases(params, layout.layer_count)[...] += self.y_offset
        return params

    def from_data(self, params: ArrayLike) -> Floats:
        points, layout = np.array(params, float), self.layout
        points[..., layout.get_layer_slice(1)] = self.first_layer_transform.from_data(
            points[..., layout.get_layer_slice(1)]
        )
        layout.get_biases(points, layout.layer_count)[...] -= self.y_offset
        points[..., layout.get_layer_slice(layout.layer_count)] /= self.y_unit
        return points


@Layered.register
class NetworkObjective(SupervisedObjective, Compiled):
    """A dense network's objective. Its penalties act in the optimizer's space. It is thread-safe."""

    gradient_latex = r"g = \frac{1}{|B|}\sum_{i \in B} \delta_i\,h_i"

    @cached_property
    def layout(self) -> NetworkLayout:
        """The network's layout. Raises InputError above `MAX_PARAMETERS`."""
        input_count = count_terms(len(self.feature_names), self.degree)
        layout = NetworkLayout((input_count, *self.options["layers"], self.output_count))
        if layout.parameter_count > MAX_PARAMETERS:
            raise InputError(
                f"A network of {layout} has {layout.parameter_count:,} parameters, and the limit is "
                f"{MAX_PARAMETERS:,}; use fewer units.",
                "layers",
            )
        return layout

    def _fit_scaling(self) -> Scaling:
        def fit_named_scaling(name: str) -> Scaling:
            return Scaling.from_data(self.train, name, self.degree, is_classification=bool(self.class_count))

        input_count = self.layout.sizes[0]  # rejects an oversized network before any computation
        candidate_scaling = fit_named_scaling(self.scale or "standard")
        if self.scale is None and input_count > len(self.feature_names):
            sample_inputs = candidate_scaling.transform_inputs(
                self.train[self._sample_row_indices(self.train), :-1]
            )
            if np.linalg.cond(sample_inputs) ** 2 > WHITENING_CONDITION_THRESHOLD:
                candidate_scaling = fit_named_scaling("whiten")
        return (
            candidate_scaling.with_whitening(self.train)
            if candidate_scaling.name == "whiten"
            else candidate_scaling
        )

    def _initialize_model(self) -> None:
        from gdviz.models.mlp import kernels

        scaling, layout = self.scaling, self.layout
        self.activation = ACTIVATIONS[self.options["activation"]]
        self.initializer = INITIALIZERS[self.options["init"]]
        self.slots = {**self.slots, "gradient_fn": kernels.compute_gradient, "loss_fn": kernels.compute_loss}
        self._fill_activations = compile_kernel(kernels.fill_activations)
        self.is_smooth &= self.activation.name != "relu"
        self.parameter_scale = np.ones(layout.parameter_count)
        if scaling.name != "none":
            first_layer_transform = replace(scaling, y_mean=0.0, y_std=1.0).build_linear_transform(
                self.train, layout.sizes[1], True
            )
            self.transform = NetworkTransform(
                layout, first_layer_transform, scaling.y_scale, scaling.y_offset
            )

    @property
    def minima(self) -> tuple[Minimum, ...]:
        return ()

    @cached_property
    def parameter_count(self) -> int:
        return self.layout.parameter_count

    @cached_property
    def row_cost(self) -> int:
        multiply_add_count = 3 * self.parameter_count  # three matrix products per layer
        return multiply_add_count // MULTIPLY_ADDS_PER_COST_UNIT + sum(self.layout.sizes[1:])

    @cached_property
    def parameter_names(self) -> tuple[str, ...]:  # type: ignore[override]
        return self.layout.build_parameter_names()

    @property
    def symbols(self) -> tuple[str, ...]:  # type: ignore[override]
        return self.parameter_names

    @cached_property
    def input_names(self) -> list[str]:
        """The names of the input units, one per polynomial term."""
        return build_term_names(self.feature_names, self.degree)

    @property
    def default_start(self) -> tuple[float, ...]:  # type: ignore[override]
        return tuple(self.get_default_starts(0)[0].tolist())

    def get_default_starts(self, seed: int) -> Floats:
        return self.transform.to_data(self.sample_initial_point(seed, self.initializer.factor)[None])

    def get_initial_point(self, start: tuple[float, ...], seed: int) -> Floats:
        """Map `start` to the optimizer's space. The default is resampled, as rounding breaks symmetry."""
        default_point = self.sample_initial_point(seed, self.initializer.factor)
        return (
            default_point
            if np.array_equal(self.transform.to_data(default_point), start)
            else self.transform.from_data(start)
        )

    def sample_initial_point(self, seed: int, factor: float = 1.0) -> Floats:
        """Return `factor` times random weights with variance gain / fan_in (LeCun, 1998)."""
        layout, stds = self.layout, np.zeros(self.parameter_count)
        for layer, fan_in in enumerate(layout.sizes[:-1], 1):
            layout.get_weights(stds, layer)[:] = np.sqrt((self.activation.gain if layer > 1 else 1) / fan_in)
        layout.get_biases(stds, 1)[:] = FIRST_LAYER_BIAS_STD
        normals = generate_normals(self.parameter_count, seed, INIT_STREAM)
        return factor * stds * normals + 0.0  # adding zero turns -0.0 into 0.0

    def _make_kernel_args(
        self, weight: float, summed_rows: int, delta: float, smoothing: float | None = 0.0
    ) -> NetworkArgs:
        penalties = (0.0, 0.0) if smoothing is None else (self.l1, self.l2)
        return self.layout.build_kernel_args(self.activation.code, weight, summed_rows, delta, *penalties)

    @cached_property
    def penalties(self) -> tuple[Floats, Floats]:
        penalty_weights = np.zeros((2, self.parameter_count))
        for layer in range(1, self.layout.layer_count + 1):
            self.layout.get_weights(penalty_weights, layer).T[...] = self.l1, self.l2
        return penalty_weights, np.empty((0, 0))

    def compute_penalty(self, point: Floats) -> float:
        """Return the penalty term of the loss at `point`, in data units."""
        l1, l2 = self.penalties[0]
        return self.loss_scale * float((l1 + l2 * np.abs(point)) @ np.abs(point))

    def compute_outputs(self, point: Floats, inputs: Floats) -> Floats:
        return self._forward_from_layer(self.layout.layer_count, point, inputs)[0]

    def compute_activations(self, point: Floats, x: ArrayLike) -> list[Floats]:
        """Return an (n_rows, n_units) array per layer for `x`: scaled inputs, hidden units, predictions."""
        inputs = self.transform_inputs(x)
        *hidden, outputs = self._forward_from_layer(1, point, inputs)
        if self.class_count:
            logits = outputs if self.class_count > 2 else outputs[:, 0]
            outputs = compute_probabilities(logits).reshape(outputs.shape)
        with np.errstate(all="ignore"):
            return [inputs, *hidden, outputs * self.scaling.y_scale + self.scaling.y_offset]

    def _forward_from_layer(self, layer: int, point: Floats, inputs: Floats) -> list[Floats]:
        sizes = self.layout.sizes[layer:]
        activations = np.empty(len(inputs) * sum(sizes))
        self._fill_activations(
            activations, layer, to_kernel_array(point), to_kernel_array(inputs), self.build_kernel_args()
        )
        parts = np.split(activations, len(inputs) * np.cumsum(sizes[:-1], dtype=int))
        return [part.reshape(len(inputs), size) for part, size in zip(parts, sizes, strict=True)]

    def compute_activations_and_deltas(
        self, point: Floats, rows: Floats
    ) -> tuple[list[Floats], list[Floats]]:
        """Return each layer's (n_rows, n_units) activations h and deltas δ for the scaled `rows`."""
        gradient_kernel = self._get_kernel(self.slots["gradient_fn"], use_simd=False)
        g = np.empty(self.parameter_count)
        point, rows = to_kernel_array(point), to_kernel_array(rows)
        activations, deltas = ([np.zeros((len(rows), size)) for size in self.layout.sizes] for _ in range(2))
        for start in range(0, len(rows), BLOCK_ROWS):
            row_count = min(BLOCK_ROWS, len(rows) - start)
            net = self._make_kernel_args(self.loss_spec.weight * row_count, 0, self.scaled_delta, None)
            gradient_kernel(g, point, rows, start, start + row_count, net)
            block_arrays = (
                self.layout.split_by_layer(net.activations, row_count)
                + self.layout.split_by_layer(net.deltas, row_count)[1:]
            )
            for full_array, block in zip(activations + deltas[1:], block_arrays, strict=True):
                full_array[start : start + row_count] = block
        return activations, deltas

    def compute_layer_gradient_rms(self, points: Floats) -> Floats:
        """Return the (n_points, n_layers) RMS of the full-batch gradient of each layer's weights."""
        kernel_args, layout = self.build_kernel_args(), self.layout
        rms_values = np.empty((len(points), layout.layer_count))
        for i, point in enumerate(points):
            g = self.compute_gradient(point, kernel_args=kernel_args)
            for layer in range(layout.layer_count):
                weight_gradients = layout.get_weights(g, layer + 1).ravel()
                with np.errstate(over="ignore", invalid="ignore"):
                    rms_values[i, layer] = np.sqrt(
                        weight_gradients @ weight_gradients / len(weight_gradients)
                    )
        return rms_values


MLP = Model(
    "mlp",
    "Neural network",
    NetworkObjective,
    "spirals",
    supports_log_loss=True,
    supports_multiple_features=True,
    has_penalties=True,
    options=(*NETWORK_OPTIONS, DEGREE),
    defaults={"method": "minibatch", "batch_size": 32, "optimizer": "adam"},
)
