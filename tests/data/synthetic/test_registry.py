import numpy as np
import pytest

import gdviz
from gdviz.data.synthetic.registry import SAMPLES


@pytest.mark.parametrize("name", SAMPLES)
def test_sample_respects_row_count_and_seed(name):
    baseline, same_seed, other_seed = (SAMPLES[name].generate_dataset(50, 1.0, seed) for seed in (1, 1, 2))
    assert len(baseline) == 50
    baseline, same_seed, other_seed = (
        np.column_stack([dataset.features, dataset.y]) for dataset in (baseline, same_seed, other_seed)
    )
    assert np.array_equal(baseline, same_seed)
    assert not np.array_equal(baseline, other_seed)


@pytest.mark.parametrize("name", sorted(SAMPLES.keys() - {"wave"}))
def test_sample_converges_with_defaults(name):
    assert gdviz.fit(sample=name).status == "converged"


def test_exact_line_sample_has_known_optimum():
    assert gdviz.fit(sample="exact-line").optimum == pytest.approx((1500, 1), 1e-9)


def test_default_path_curves_on_rotated_quadratic():
    run = gdviz.fit()
    first_direction, late_direction = (
        update / np.hypot(*update) for update in np.diff(run.path, axis=0)[[0, 30]]
    )
    assert abs(first_direction @ late_direction) < 0.3
    assert np.abs(late_direction).min() > 0.3
    assert 5 < run.condition_number < 30


def test_sgd_escapes_local_minimum_of_batch_descent():
    batch_statuses, sgd_statuses = (
        [gdviz.fit(sample="wave", method=method, seed=seed).status for seed in range(30)]
        for method in ("batch", "sgd")
    )
    assert set(batch_statuses) == {"stuck"}
    assert sgd_statuses.count("converged") >= 24
