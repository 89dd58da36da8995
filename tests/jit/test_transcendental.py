import numpy as np
import pytest

from gdviz.jit import transcendental
from gdviz.jit.compiler import compile_kernel, slot

element_fn = slot


def apply_elementwise(results, values):
    for i in range(len(values)):
        results[i] = element_fn(values[i])


def evaluate_compiled(name, values):
    results = np.empty(len(values))
    compile_kernel(apply_elementwise, element_fn=getattr(transcendental, name))(
        results, np.array(values, float)
    )
    return results


def make_symmetric_values(low, high):
    rng = np.random.default_rng(0)
    magnitudes = np.r_[np.geomspace(low, high, 20_000), rng.uniform(0, min(high, 40), 20_000)]
    return np.r_[magnitudes, -magnitudes]


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("exp", np.r_[make_symmetric_values(1e-300, 709.7), np.linspace(-750, -700, 500)]),
        ("tanh", make_symmetric_values(1e-300, 1e300)),
        (
            "log1p",
            np.r_[np.abs(make_symmetric_values(1e-300, 1e300)), make_symmetric_values(1e-300, 1 - 1e-15)],
        ),
        ("sin", np.r_[make_symmetric_values(1e-300, 1e6), np.arange(1000) * np.pi]),
        ("cos", np.r_[make_symmetric_values(1e-300, 1e6), np.arange(1000) * np.pi / 2]),
    ],
)
def test_error_is_within_four_ulps(name, values):
    expected = getattr(np, name)(values)
    assert np.max(np.abs(evaluate_compiled(name, values) - expected) / np.spacing(np.abs(expected))) <= 4


@pytest.mark.parametrize("name", ["exp", "tanh", "log1p", "sin", "cos"])
def test_special_values_match_numpy(name):
    values = [0.0, np.inf, -np.inf, np.nan, -1.0, -2.0, 710.0, -800.0]
    with np.errstate(all="ignore"):
        np.testing.assert_allclose(evaluate_compiled(name, values), getattr(np, name)(values), rtol=1e-15)


def test_large_angle_error_is_within_argument_ulps():
    angles = np.geomspace(1e6, 1e300, 5000)
    sines = evaluate_compiled("sin", angles)
    assert np.all(np.abs(sines - np.sin(angles)) <= 4 * np.spacing(angles))
    assert np.abs(sines).max() <= 1


@pytest.mark.parametrize("name", ["exp", "tanh", "log1p", "sin", "cos"])
def test_python_and_compiled_results_are_bit_identical(name):
    values = np.random.default_rng(1).uniform(-0.9, 30, 50)
    assert [getattr(transcendental, name)(value) for value in values] == list(evaluate_compiled(name, values))
