from fractions import Fraction

import numpy as np
import pytest

from gdviz.models.common.column_statistics import compute_mean_and_std, compute_triangular_factor


@pytest.mark.parametrize("offset", [0, 50, 1e3, 1e7])
@pytest.mark.parametrize("separation", [1, 0.02, 1e-3, 1e-6])
def test_triangular_factor_is_accurate_for_nearly_collinear_columns(separation, offset):
    x, noise = np.random.default_rng(0).normal(size=(2, 40_000))
    columns = np.column_stack([x, x + separation * noise]) + offset
    centered_column, difference = columns[:, 0] - columns[:, 0].mean(), columns[:, 1] - columns[:, 0]
    residual = (
        difference
        - difference.mean()
        - centered_column * (centered_column @ difference) / (centered_column @ centered_column)
    )
    factor = compute_triangular_factor(columns, compute_mean_and_std(columns.T)[0])
    np.testing.assert_allclose(
        np.abs(np.diag(factor)),
        [centered_column.std(), residual.std()],
        rtol=1e-10 + 1e-16 * offset / separation,
    )


def test_mean_and_std_are_accurate_with_large_offset():
    integers = np.random.default_rng(0).integers(100, size=(1000, 600))
    integers[:, 0] = 7
    means, stds = compute_mean_and_std((integers + 1e12).T)
    assert (means[0], stds[0]) == (1e12 + 7, 0)
    assert means[1] == pytest.approx(float(10**12 + Fraction(int(integers[:, 1].sum()), 1000)), abs=2e-4)
    np.testing.assert_allclose(stds, integers.std(axis=0), rtol=1e-6)
