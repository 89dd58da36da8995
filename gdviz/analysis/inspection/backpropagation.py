"""The chain-rule factors of one parameter's gradient, read from the compiled passes for the inspector.

All values are in the optimizer's space, on scaled rows. Titles and symbols number units from 1.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from gdviz.models.common.supervised import compute_probabilities
from gdviz.models.mlp.capabilities import Layered
from gdviz.models.mlp.layout import NetworkLayout, ParameterLocation
from gdviz.utils.arrays import Floats, Pair

ERROR_LATEX = {
    "mse": r"2(\hat{y} - y)",
    "half-mse": r"\hat{y} - y",
    "sse": r"2(\hat{y} - y)",
    "mae": r"\text{sign}(\hat{y} - y)",
    "huber": r"\text{clip}_\delta(\hat{y} - y)",
}


class ChainFactor(NamedTuple):
    """One factor of the chain rule, with its caption and LaTeX symbol."""

    caption: str
    latex: str
    value: float
    terms: tuple[Pair, ...] = ()  # for a sum over the next layer: (outgoing weight, δ of that unit) pairs


@dataclass(frozen=True)
class BackpropTrace:
    """The forward and backward pass for one row. The arrays are listed by layer, input layer first."""

    title: str
    latex: str  # symbol of the gradient
    location: ParameterLocation
    preactivations: list[Floats]  # z
    activations: list[Floats]  # h; the last entry holds the outputs, as probabilities for classification
    deltas: list[Floats]  # δ; none for the input layer
    y: float
    factors: list[ChainFactor]
    gradient: float  # product of `factors`


def trace_backpropagation(objective: Layered, point: Floats, row: Floats, index: int) -> BackpropTrace:
    """Return the chain rule at `point` for the scaled `row` and the parameter at `index`."""
    layout, location = objective.layout, objective.layout.locate_parameter(index)
    activations, deltas = (
        [layer[0] for layer in layer_arrays]
        for layer_arrays in objective.compute_activations_and_deltas(point, row[None])
    )
    with np.errstate(all="ignore"):
        preactivations = [activations[0]] + [
            layout.get_weights(point, layer) @ activations[layer - 1] + layout.get_biases(point, layer)
            for layer in range(1, layout.layer_count + 1)
        ]
    if objective.class_count:
        activations[-1] = compute_probabilities(
            preactivations[-1][None] if objective.class_count > 2 else preactivations[-1]
        ).ravel()
    factors = _build_delta_factors(objective, point, location, activations, deltas)
    if location.source is not None:
        symbol = _format_unit_symbol(location.layer - 1, location.source)
        factors.append(
            ChainFactor("input activation", symbol, float(activations[location.layer - 1][location.source]))
        )
    gradient = 1.0
    for factor in factors:
        gradient *= factor.value
    latex = rf"\partial L / \partial {_format_parameter_symbol(location)}"
    return BackpropTrace(
        describe_parameter(layout, location),
        latex,
        location,
        preactivations,
        activations,
        deltas,
        float(row[-1]),
        factors,
        gradient,
    )


def describe_parameter(layout: NetworkLayout, location: ParameterLocation) -> str:
    """Return a title that names the weight or bias at `location`."""

    def describe_unit(layer: int, unit_index: int) -> str:
        if layer == layout.layer_count:
            return "the output" if layout.sizes[-1] == 1 else f"output {unit_index + 1}"
        return f"unit {unit_index + 1} of layer {layer}" if layer else f"input {unit_index + 1}"

    target = describe_unit(location.layer, location.unit)
    if location.source is None:
        return f"The bias of {target}"
    return f"The weight from {describe_unit(location.layer - 1, location.source)} to {target}"


def _build_delta_factors(
    objective: Layered,
    point: Floats,
    location: ParameterLocation,
    activations: list[Floats],
    deltas: list[Floats],
) -> list[ChainFactor]:
    """Return the factors whose product is the δ of the unit at `location`."""
    layout, (layer, unit, _) = objective.layout, location
    if layer == layout.layer_count:
        return [
            ChainFactor("output error", _format_output_delta(objective, unit), float(deltas[layer][unit]))
        ]
    outgoing_weights = layout.get_weights(point, layer + 1)[:, unit]
    if len(outgoing_weights) == 1:  # a single backward path, so the chain can be expanded factor by factor
        next_unit = ParameterLocation(layer + 1, 0, unit)
        factors = _build_delta_factors(objective, point, next_unit, activations, deltas)
        factors.append(
            ChainFactor("outgoing weight", _format_parameter_symbol(next_unit), float(outgoing_weights[0]))
        )
    else:
        terms = tuple(zip(outgoing_weights.tolist(), deltas[layer + 1].tolist(), strict=True))
        latex = rf"\sum_k w^{{({layer + 1})}}_{{k,{unit + 1}}}\,\delta^{{({layer + 1})}}_k"
        factors = [ChainFactor("backpropagated error", latex, sum(w * delta for w, delta in terms), terms)]
    activation = objective.activation
    latex = activation.derivative_latex.replace("%s", _format_unit_symbol(layer, unit))
    derivative = float(activation.compute_derivatives(activations[layer])[unit])
    return [*factors, ChainFactor(f"derivative of {activation.label}", latex, derivative)]


def _format_output_delta(objective: Layered, unit: int) -> str:
    if objective.class_count:
        return "p - y" if objective.class_count == 2 else f"p_{{{unit + 1}}} - y_{{{unit + 1}}}"
    return ERROR_LATEX[objective.loss_spec.name]


def _format_unit_symbol(layer: int, unit: int) -> str:
    return f"h^{{({layer})}}_{{{unit + 1}}}" if layer else f"x_{{{unit + 1}}}"


def _format_parameter_symbol(location: ParameterLocation) -> str:
    if location.source is None:
        return f"b^{{({location.layer})}}_{{{location.unit + 1}}}"
    return f"w^{{({location.layer})}}_{{{location.unit + 1},{location.source + 1}}}"
