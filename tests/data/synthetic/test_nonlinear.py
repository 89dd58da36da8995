import pytest

import gdviz
from gdviz.data.synthetic.nonlinear import NETWORK_SAMPLES


@pytest.mark.parametrize("sample", NETWORK_SAMPLES)
def test_default_network_solves_sample_for_all_seeds(sample):
    runs = (gdviz.fit(sample=sample, holdout=0.3, seed=seed) for seed in range(20))
    assert min(run.objective.compute_score(run.get_points(-1), test=True) for run in runs) >= 0.95


@pytest.mark.parametrize("sample", NETWORK_SAMPLES)
def test_linear_network_does_not_solve_sample(sample):
    run = gdviz.fit(sample=sample, activation="linear")
    assert run.objective.compute_score(run.get_points(-1)) < 0.92
