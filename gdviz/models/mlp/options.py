"""The options of a network and the limits on its size."""

import re
from dataclasses import dataclass
from typing import Any

import numpy as np

from gdviz.jit.compiler import compile_kernel
from gdviz.models.mlp.layout import LINEAR, RELU, SIGMOID, TANH
from gdviz.utils.arrays import Floats, Pair
from gdviz.utils.option_types import Choice, Option, parse_number

MAX_LAYERS = 12  # hidden layers
MAX_UNITS = 512  # per layer
MAX_PARAMETERS = 200_000


@dataclass(frozen=True)
class Activation:
    """The specification of an activation function."""

    name: str
    label: str
    code: int  # identifier in the compiled kernels
    output_range: Pair | None  # None if unbounded
    derivative_latex: str  # with %s for the unit's activation
    gain: float  # variance of the initial weights times the fan-in

    def compute_derivatives(self, values: Floats) -> Floats:
        """Return f′(z) from the activations `values` = f(z), as backpropagation computes it."""
        from gdviz.models.mlp.kernels import multiply_by_derivative  # imports numba

        derivatives = np.ones(values.shape)
        compile_kernel(multiply_by_derivative)(derivatives.ravel(), values.flatten(), self.code)
        return derivatives


ACTIVATIONS = {
    activation.name: activation
    for activation in (
        Activation("tanh", "tanh", TANH, (-1.0, 1.0), "1 - (%s)^2", 1.0),
        Activation("relu", "ReLU", RELU, None, "[%s > 0]", 2.0),  # ReLU zeroes half of its inputs (He, 2015)
        Activation("sigmoid", "sigmoid", SIGMOID, (0.0, 1.0), r"%s\,(1 - %s)", 1.0),
        Activation("linear", "linear", LINEAR, None, "1", 1.0),
    )
}


@dataclass(frozen=True)
class Initializer:
    """A weight initialization scheme."""

    label: str
    factor: float  # multiplies the standard deviation of variance scaling


INITIALIZERS = {
    "scaled": Initializer("Variance scaling", 1.0),
    "small": Initializer("Too small", 0.01),
    "large": Initializer("Too large", 10.0),
    "zero": Initializer("All zero", 0.0),
}


@dataclass(frozen=True)
class LayersOption(Option):
    """An option for the number of units in each hidden layer."""

    def parse(self, value: Any) -> tuple[int, ...]:
        """Return the layer sizes in `value`, a text, sequence or number; raise InputError if invalid."""
        if isinstance(value, str):
            parts: Any = re.split(r"\s*[,;\s]\s*", value.strip("()[], \t\n"), maxsplit=MAX_LAYERS)
        else:
            parts = value if isinstance(value, list | tuple | range) or np.ndim(value) else [value]
        sizes = [parse_number(part) for part in parts[: MAX_LAYERS + 1]]
        if not 1 <= len(sizes) <= MAX_LAYERS or not all(size in range(1, MAX_UNITS + 1) for size in sizes):
            expected = f"the units of each hidden layer, such as 8,8: up to {MAX_LAYERS} layers"
            raise self.make_error(value, f"{expected} of 1 to {MAX_UNITS} units")
        return tuple(int(size) for size in sizes)

    def format_value(self, value: Any) -> str:
        return ", ".join(str(size) for size in value)


LAYERS = LayersOption(
    "layers", "Layers", (16, 16), "The units in each hidden layer: more can fit a more complex function."
)
ACTIVATION = Choice(
    "activation",
    "Activation",
    "tanh",
    "The nonlinearity of each hidden unit; without one, any stack of layers is a linear model.",
    {name: activation.label for name, activation in ACTIVATIONS.items()},
)
INIT = Choice(
    "init",
    "Initialisation",
    "scaled",
    "The scale of the random initial weights. Variance scaling (LeCun, He) keeps activations at one scale.",
    {name: init.label for name, init in INITIALIZERS.items()},
)
NETWORK_OPTIONS = (LAYERS, ACTIVATION, INIT)
