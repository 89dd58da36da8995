"""The forward pass and backpropagation of a dense network, used by every training step.

Layer l computes its activations from the activations h of the previous layer::

    z = W h + b       pre-activation
    h = f(z)          activation; the output layer has none

Layer 0 is the input. Backpropagation applies the chain rule from the last layer to the first. It tracks each
unit's δ, the derivative of the loss with respect to that unit's z::

    δ = ∂loss/∂z                       at the output layer
    ∂loss/∂W = δ hᵀ and ∂loss/∂b = δ   h from the previous layer, summed over the rows
    δ_prev = (Wᵀ δ) · f′(z_prev)

Below, h and δ are matrices with one row per sample, as in PyTorch. These functions are compiled and write
into preallocated arrays, so the comments give the equivalent NumPy code.
"""

from typing import Any

from gdviz.jit.compiler import slot
from gdviz.jit.matrices import (
    add_product,
    add_rows,
    copy_rows,
    disable_inlining,
    fill_zeros,
    transpose_into,
)
from gdviz.jit.simd import view_as_flat, view_as_matrix
from gdviz.jit.transcendental import exp, tanh
from gdviz.models.common.batch_kernels import get_batch_fraction
from gdviz.models.common.penalties import compute_penalty_gradient
from gdviz.models.common.softmax import fill_logit_gradients, sum_cross_entropy
from gdviz.models.mlp.layout import BLOCK_ROWS, RELU, SIGMOID, TANH, NetworkArgs
from gdviz.utils.arrays import Floats

sample_loss = slot  # loss of one row, and below its derivative with respect to the output; see losses.py
sample_loss_derivative = slot


def run_forward(net: NetworkArgs, theta: Floats, rows: Floats, start: int, row_count: int) -> None:
    """Run the forward pass on `row_count` rows from `start`, keeping all activations in `net`."""
    last_layer = len(net.sizes) - 1
    h, _ = get_layer_buffers(net, 0, row_count)
    copy_rows(h, rows, start, 1)  # h = the inputs of these rows
    for layer in range(1, last_layer + 1):
        w, b = get_layer_parameters(net, theta, layer)
        z, _ = get_layer_buffers(net, layer, row_count)
        copy_rows(z, b, 0, 0)  # z[:] = b
        w_transposed = view_as_matrix(net.buffer, 0, w.shape[1], len(w))
        transpose_into(w_transposed, w)
        add_product(z, h, w_transposed)  # z += h @ w.T
        if layer < last_layer:
            apply_activation(view_as_flat(z), net.activation)  # z = f(z)
        h = z


def run_backward(net: NetworkArgs, theta: Floats, g: Floats, row_count: int) -> None:
    """Backpropagate the output deltas in `net`, adding the gradient of each layer to `g`."""
    for layer in range(len(net.sizes) - 1, 0, -1):
        _, delta = get_layer_buffers(net, layer, row_count)
        h, previous_delta = get_layer_buffers(net, layer - 1, row_count)
        w_grad, b_grad = get_layer_parameters(net, g, layer)
        add_product(w_grad, delta.T, h)  # w_grad += delta.T @ h
        add_rows(b_grad, delta)  # b_grad += delta.sum(axis=0)
        if layer > 1:
            w, _ = get_layer_parameters(net, theta, layer)
            fill_zeros(previous_delta)
            add_product(previous_delta, delta, w)  # previous_delta = delta @ w
            multiply_by_derivative(view_as_flat(previous_delta), view_as_flat(h), net.activation)


@disable_inlining
def apply_activation(z: Floats, activation: int) -> None:
    """Compute z = f(z) in place; the linear activation is the identity."""
    if activation == TANH:
        for i in range(len(z)):
            z[i] = tanh(z[i])
    elif activation == RELU:
        for i in range(len(z)):
            z[i] = 0.0 if z[i] < 0 else z[i]
    elif activation == SIGMOID:
        for i in range(len(z)):
            z[i] = 1 / (1 + exp(-z[i]))


@disable_inlining
def multiply_by_derivative(delta: Floats, h: Floats, activation: int) -> None:
    """Compute `delta *= f′(z)`, with the derivative expressed in terms of the activation `h`."""
    if activation == TANH:
        for i in range(len(h)):
            delta[i] *= 1 - h[i] * h[i]
    elif activation == RELU:
        for i in range(len(h)):
            delta[i] *= h[i] > 0
    elif activation == SIGMOID:
        for i in range(len(h)):
            delta[i] *= h[i] * (1 - h[i])


def fill_output_deltas(net: NetworkArgs, rows: Floats, start: int, row_count: int, weight: float) -> None:
    """Set the output layer's δ to `weight` · ∂loss/∂output for each row, which starts backpropagation."""
    outputs, delta = get_layer_buffers(net, len(net.sizes) - 1, row_count)
    if net.sizes[-1] > 1:
        fill_logit_gradients(delta, outputs, rows, start, weight)
        return
    for i in range(row_count):
        delta[i, 0] = weight * sample_loss_derivative(outputs[i, 0], rows[start + i, -1], net.delta)


def sum_output_losses(net: NetworkArgs, rows: Floats, start: int, row_count: int) -> float:
    """Return the summed loss of the outputs in `net` for `row_count` rows from `start`."""
    outputs, buffer = get_layer_buffers(net, len(net.sizes) - 1, row_count)
    if net.sizes[-1] > 1:
        return sum_cross_entropy(buffer, outputs, rows, start)
    total = 0.0
    for i in range(row_count):
        total += sample_loss(outputs[i, 0], rows[start + i, -1], net.delta)
    return total


def compute_gradient(g: Floats, theta: Floats, rows: Floats, start: int, stop: int, net: NetworkArgs) -> None:
    """Fill `g` with the gradient of `compute_loss`."""
    batch_fraction = get_batch_fraction(stop - start, net)
    fill_zeros(g)
    for block_start in range(start, stop, BLOCK_ROWS):
        row_count = min(BLOCK_ROWS, stop - block_start)
        run_forward(net, theta, rows, block_start, row_count)
        fill_output_deltas(net, rows, block_start, row_count, batch_fraction * net.weight / (stop - start))
        run_backward(net, theta, g, row_count)
    if net.l1 or net.l2:
        for layer in range(1, len(net.sizes)):
            w = view_as_flat(get_layer_parameters(net, theta, layer)[0])
            w_grad = view_as_flat(get_layer_parameters(net, g, layer)[0])
            for i in range(len(w)):
                w_grad[i] += batch_fraction * compute_penalty_gradient(w[i], net.l1, net.l2, 0.0, 0.0)


def compute_loss(theta: Floats, rows: Floats, start: int, stop: int, net: NetworkArgs) -> Any:
    """Return the mean loss of `rows[start:stop]` at `theta`, plus the weight penalties."""
    batch_fraction = get_batch_fraction(stop - start, net)
    total = penalty = 0.0
    for block_start in range(start, stop, BLOCK_ROWS):
        row_count = min(BLOCK_ROWS, stop - block_start)
        run_forward(net, theta, rows, block_start, row_count)
        total += sum_output_losses(net, rows, block_start, row_count)
    if net.l1 or net.l2:
        for layer in range(1, len(net.sizes)):
            w = view_as_flat(get_layer_parameters(net, theta, layer)[0])
            for i in range(len(w)):
                penalty += net.l1 * abs(w[i]) + net.l2 * w[i] * w[i]
    return batch_fraction * (net.weight * total / (stop - start) + penalty)


def fill_activations(
    activations: Floats, from_layer: int, theta: Floats, inputs: Floats, net: NetworkArgs
) -> None:
    """Fill `activations` with the (rows, units) matrix of each layer from `from_layer` on, in order."""
    for start_row in range(0, len(inputs), BLOCK_ROWS):
        row_count = min(BLOCK_ROWS, len(inputs) - start_row)
        run_forward(net, theta, inputs, start_row, row_count)
        for layer in range(from_layer, len(net.sizes)):
            start = (net.unit_offsets[layer] - net.unit_offsets[from_layer]) * len(inputs)
            h, _ = get_layer_buffers(net, layer, row_count)
            size = net.sizes[layer]
            copy_rows(view_as_matrix(activations, start + start_row * size, row_count, size), h, 0, 1)


def get_layer_parameters(net: NetworkArgs, vector: Floats, layer: int) -> tuple[Floats, Floats]:
    """Return W (units, fan_in) and b (1, units) of `layer`, as views of θ or a gradient `vector`."""
    start, size, fan_in = net.parameter_offsets[layer], net.sizes[layer], net.sizes[layer - 1]
    return view_as_matrix(vector, start, size, fan_in), view_as_matrix(vector, start + size * fan_in, 1, size)


def get_layer_buffers(net: NetworkArgs, layer: int, row_count: int) -> tuple[Floats, Floats]:
    """Return the buffers for the activations h and deltas δ of `layer`, each of shape (row_count, units)."""
    start, size = net.unit_offsets[layer] * BLOCK_ROWS, net.sizes[layer]
    h = view_as_matrix(net.activations, start, row_count, size)
    return h, view_as_matrix(net.deltas, start, row_count, size)
