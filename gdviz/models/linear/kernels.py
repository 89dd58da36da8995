"""Per-row kernels of a linear model with one output.

A row holds the inputs, then y. θ holds the weights, then the bias.
"""

from typing import Any

from gdviz.jit.compiler import slot
from gdviz.jit.registers import get_parameter_count
from gdviz.jit.vectors import compute_prefix_dot
from gdviz.utils.arrays import Floats

BLOCK_ROWS = 128  # for kernels that process rows as a matrix

sample_loss = slot
sample_loss_derivative = slot
BIAS_COUNT = slot  # per output: 1, or 0 without an intercept


def compute_output(theta: Floats, row: Floats) -> Any:
    """Return w · x + b for one `row`."""
    input_count = get_parameter_count(theta) - BIAS_COUNT
    return compute_prefix_dot(input_count, theta, row) + (theta[input_count] if BIAS_COUNT else -0.0)


def compute_linear_loss(theta: Floats, row: Floats, delta: float, buffer: Floats) -> Any:
    """Return the loss of one `row` at `theta`."""
    return sample_loss(compute_output(theta, row), row[get_parameter_count(theta) - BIAS_COUNT], delta)


def add_linear_gradient(
    g: Floats, theta: Floats, row: Floats, weight: float, delta: float, buffer: Floats
) -> None:
    """Add the gradient of `row`, times `weight`, to `g` by the chain rule: ∂loss/∂output · ∂output/∂θ."""
    derivative = sample_loss_derivative(
        compute_output(theta, row), row[get_parameter_count(theta) - BIAS_COUNT], delta
    )
    add_output_gradient(g, row, derivative, weight)


def add_output_gradient(g: Floats, row: Floats, derivative: float, weight: float) -> None:
    """Add `derivative * weight` times the output's gradient for `row` to `g`."""
    input_count = get_parameter_count(g) - BIAS_COUNT
    for j in range(input_count):
        g[j] += derivative * (row[j] * weight)
    if BIAS_COUNT:
        g[input_count] += derivative * weight


def get_buffer_size(parameter_count: int, output_count: int) -> int:
    """Return the buffer length: θ, plus per block row two values per output and one per parameter."""
    return parameter_count + BLOCK_ROWS * (2 * output_count + parameter_count)
