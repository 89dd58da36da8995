import numpy as np
import pytest

import gdviz
from gdviz.training.stability import compute_decay_rates, compute_optimal_lr, is_unstable

LINEAR_DYNAMICS_CASES = [
    {},
    {"loss": "sse", "l2": 40},
    {"optimizer": "momentum"},
    {"optimizer": "nesterov", "momentum": 0.5},
    {"optimizer": "previous-gradient"},
    {"optimizer": "previous-gradient", "momentum_rate": 0.02},
    {"optimizer": "qhm", "momentum": 0.8},
    {"landscape": "bowl", "optimizer": "momentum"},
]


def compute_final_distance(**options):
    run = gdviz.fit(**options)
    return np.hypot(*(run.get_points(slice(-10, None)) - run.best_point).T).max()


@pytest.mark.parametrize("options", LINEAR_DYNAMICS_CASES, ids=str)
def test_lr_limit_separates_convergence_from_divergence(options):
    lr_limit = gdviz.fit(**options).lr_limit
    assert compute_final_distance(lr=lr_limit * 0.999, epochs=30_000, **options) < 1e-6
    assert compute_final_distance(lr=lr_limit * 1.001, epochs=30_000, **options) > 1e6


@pytest.mark.parametrize("options", LINEAR_DYNAMICS_CASES, ids=str)
def test_optimal_lr_is_near_fastest_on_grid(options):
    run = gdviz.fit(**options)
    optimal_lr = compute_optimal_lr(run.objective, run.config)

    def find_convergence_step(lr):
        points = gdviz.fit(lr=lr, epochs=3000, **options).get_points(slice(None))
        return np.flatnonzero(np.linalg.norm(points - run.best_point, axis=1) > 1e-10)[-1] + 1

    assert find_convergence_step(optimal_lr) < 1.15 * min(
        find_convergence_step(fraction * run.lr_limit) for fraction in np.arange(1, 20) / 20
    )


@pytest.mark.parametrize(
    "options",
    [{"optimizer": "adam"}, {"loss": "mae"}, {"optimizer": "previous-gradient", "momentum_rate": 0.2}],
)
def test_lr_limit_is_none_without_closed_form(options):
    assert gdviz.fit(**options).lr_limit is None


def test_scaling_reduces_condition_number():
    unscaled_run, centered_run, standardized_run = (
        gdviz.fit(sample="valley", scale=scale) for scale in ("none", "center", "standard")
    )
    x = unscaled_run.objective.train[:, 0]
    assert unscaled_run.condition_number == pytest.approx(
        np.linalg.cond(np.column_stack([x, np.ones(len(x))])) ** 2
    )
    assert centered_run.condition_number == pytest.approx(x.var())
    assert (standardized_run.condition_number, standardized_run.lr_limit) == (pytest.approx(1), 1)


def test_lr_at_limit_is_stable():
    runs = (gdviz.fit(formula="x^2", lr=1 + excess, epochs=0) for excess in (0.9e-12, 1.1e-12))
    assert [is_unstable(run.objective, run.config) for run in runs] == [False, True]


@pytest.mark.parametrize("lr", [1e-30, 1e-12, 1e-3])
def test_convergence_rate_is_accurate_for_tiny_lr(lr):
    assert compute_decay_rates(gdviz.fit(epochs=0).config, lr, 2.0) == pytest.approx(
        -np.log1p(-2 * lr), rel=1e-7, abs=0
    )
