"""The compiled forward and backward passes, against a NumPy network with complex-step gradients."""

from itertools import pairwise

import numpy as np
import pytest

from gdviz.jit.compiler import compile_kernel
from gdviz.models.common import losses
from gdviz.models.mlp import kernels
from gdviz.models.mlp.layout import (
    BLOCK_ROWS,
    LINEAR,
    RELU,
    SIGMOID,
    TANH,
    NetworkLayout,
    ParameterLocation,
)

ACTIVATION_FUNCTIONS = {
    TANH: np.tanh,
    RELU: lambda z: z * (z.real > 0),
    SIGMOID: lambda z: 1 / (1 + np.exp(-z)),
    LINEAR: lambda z: z,
}
SQUARED_LOSS_SLOTS = {
    "sample_loss": losses.compute_half_squared_error,
    "sample_loss_derivative": losses.compute_residual,
}


def compute_reference_loss(theta, sizes, activation, rows, l1, l2):
    h, y, penalty = rows[:, :-1], rows[:, -1], 0
    for layer, (fan_in, unit_count) in enumerate(pairwise(sizes), 1):
        w, b, theta = np.split(theta, [unit_count * fan_in, unit_count * (fan_in + 1)])
        h = h @ w.reshape(unit_count, fan_in).T + b
        h = ACTIVATION_FUNCTIONS[activation](h) if layer < len(sizes) - 1 else h
        penalty += l1 * np.sum(w * np.sign(w.real)) + l2 * np.sum(w * w)
    if sizes[-1] == 1:
        return np.mean((h[:, 0] - y) ** 2) / 2 + penalty
    return np.mean(np.log(np.exp(h).sum(axis=1)) - h[np.arange(len(y)), y.astype(int)]) + penalty


@pytest.mark.parametrize("seed", range(40))
def test_loss_and_gradient_match_numpy_for_random_shapes(seed):
    rng = np.random.default_rng(seed)
    sizes = (*rng.integers(1, 20, rng.integers(2, 6)).tolist(), int(rng.choice([1, 1, 3, 8, 11])))
    layout, activation = NetworkLayout(sizes), seed % 4
    start, row_count = 3, int(rng.choice([1, 2, 7, BLOCK_ROWS, BLOCK_ROWS + 1, 3 * BLOCK_ROWS - 2]))
    rows = rng.normal(size=(start + row_count + 2, sizes[0] + 1))
    rows[:, -1] = rng.integers(0, max(sizes[-1], 2), len(rows))
    l1, l2 = rng.choice([0, 0.01], 2)
    theta = rng.normal(0, 0.4, layout.parameter_count)
    net = layout.build_kernel_args(activation, 1, 0, 1, l1, l2)
    for buffer in (net.activations, net.deltas, net.buffer):
        buffer[:] = np.nan  # stale buffer contents must not affect the result
    padded_gradient = np.full(layout.parameter_count + 16, 7.0)
    compile_kernel(kernels.compute_gradient, **SQUARED_LOSS_SLOTS)(
        padded_gradient[8:-8], theta, rows, start, start + row_count, net
    )
    loss = compile_kernel(kernels.compute_loss, **SQUARED_LOSS_SLOTS)(
        theta, rows, start, start + row_count, net
    )

    def compute_expected_loss(point):
        return compute_reference_loss(point, sizes, activation, rows[start : start + row_count], l1, l2)

    assert loss == pytest.approx(compute_expected_loss(theta), rel=1e-12)
    for direction in rng.normal(size=(3, layout.parameter_count)):
        directional_derivative = compute_expected_loss(theta + 1e-30j * direction).imag / 1e-30
        assert padded_gradient[8:-8] @ direction == pytest.approx(directional_derivative, rel=1e-10)
    assert set(padded_gradient[:8]) == set(padded_gradient[-8:]) == {7.0}


def test_softmax_is_stable_for_large_logits():
    layout = NetworkLayout((1, 1, 3))
    theta = np.array([1.0, 0, 1000, 0, -1000, 0, 0, 0])
    rows, net, g = np.array([[1.0, 2.0]]), layout.build_kernel_args(LINEAR, 1, 0, 1, 0, 0), np.empty(8)
    assert compile_kernel(kernels.compute_loss, **SQUARED_LOSS_SLOTS)(theta, rows, 0, 1, net) == 2000
    compile_kernel(kernels.compute_gradient, **SQUARED_LOSS_SLOTS)(g, theta, rows, 0, 1, net)
    assert list(layout.get_biases(g, 2)) == [1, 0, -1]


def test_parameter_order_matches_torch():
    layout = NetworkLayout((2, 3, 1))
    vector = np.arange(layout.parameter_count)
    assert layout.get_weights(vector, 1).tolist() == [[0, 1], [2, 3], [4, 5]]
    assert layout.get_biases(vector, 1).tolist() == [6, 7, 8]
    assert layout.get_weights(np.array([vector, -vector]), 2).tolist() == [[[9, 10, 11]], [[-9, -10, -11]]]
    assert [layout.locate_parameter(i) for i in (3, 8, 9, 12)] == [
        (1, 1, 1),
        (1, 2, None),
        (2, 0, 0),
        ParameterLocation(2, 0, None),
    ]
    assert [layout.get_parameter_index(*layout.locate_parameter(i)) for i in vector] == list(vector)
