import numpy as np
import pytest

from gdviz.jit.compiler import compile_kernel
from gdviz.models.common.penalties import compute_penalty_curvature, compute_penalty_gradient

WEIGHTS = np.array([-2, -0.05, 0, 1e-14, 0.05, 3])


@pytest.mark.parametrize(
    ("zero_tolerance", "smoothing", "expected_signs"),
    [
        (0.0, 0.0, [-1, -1, 0, 1, 1, 1]),
        (1e-13, 0.0, [-1, -1, 0, 0, 1, 1]),
        (1e-13, 0.1, [-1, -0.5, 0, 1e-13, 0.5, 1]),
    ],
)
def test_gradient_is_identical_on_arrays_and_compiled(zero_tolerance, smoothing, expected_signs):
    arguments = 0.3, 0.2, zero_tolerance, smoothing
    gradient = compute_penalty_gradient(WEIGHTS, *arguments)
    np.testing.assert_allclose(gradient, 0.3 * np.array(expected_signs) + 0.4 * WEIGHTS, rtol=1e-14)
    assert [compile_kernel(compute_penalty_gradient)(w, *arguments) for w in WEIGHTS] == gradient.tolist()


def test_curvature_matches_finite_differences():
    upper, lower = (compute_penalty_gradient(WEIGHTS + step, 0.3, 0.2, 0, 0.1) for step in (1e-6, -1e-6))
    np.testing.assert_allclose(compute_penalty_curvature(WEIGHTS, 0.3, 0.2, 0.1), (upper - lower) / 2e-6)
