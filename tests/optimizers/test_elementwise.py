"""Optimizers that torch lacks, against their papers; the reference runs cover those in torch."""

import numpy as np
import pytest

import gdviz

FORMULA, START, STEPS = "x^4/4 + x y + 2y^2", (1.5, -2.0), 12


def compute_gradient(theta):
    x, y = theta
    return np.array([x**3 + y, x + 4 * y])


def assert_path_matches(path, optimizer, **settings):
    run = gdviz.fit(formula=FORMULA, start=START, optimizer=optimizer, lr=0.3, epochs=STEPS, **settings)
    np.testing.assert_allclose(run.path, path, rtol=1e-11, atol=1e-13)


def test_lion_matches_paper():
    path, m = [np.array(START)], 0
    for _ in range(STEPS):
        g = compute_gradient(path[-1])
        path.append(path[-1] - 0.3 * np.sign(0.6 * m + 0.4 * g))
        m = 0.8 * m + 0.2 * g
    assert_path_matches(path, "lion", beta1=0.6, beta2=0.8)


def test_qhm_matches_paper():
    path, m = [np.array(START)], 0
    for _ in range(STEPS):
        g = compute_gradient(path[-1])
        m = 0.8 * m + 0.2 * g
        path.append(path[-1] - 0.3 * (0.4 * g + 0.6 * m))
    assert_path_matches(path, "qhm", momentum=0.8, nu=0.6)


def test_qhadam_matches_paper():
    path, m, v = [np.array(START)], 0, 0
    for t in range(1, STEPS + 1):
        g = compute_gradient(path[-1])
        m, v = 0.8 * m + 0.2 * g, 0.9 * v + 0.1 * g**2
        numerator = 0.4 * g + 0.6 * m / (1 - 0.8**t)
        denominator = np.sqrt(0.3 * g**2 + 0.7 * v / (1 - 0.9**t)) + 0.01
        path.append(path[-1] - 0.3 * numerator / denominator)
    assert_path_matches(path, "qhadam", beta1=0.8, beta2=0.9, nu1=0.6, nu2=0.7, eps=0.01)


@pytest.mark.parametrize(
    ("special_options", "reference_options"),
    [
        ({"optimizer": "qhadam", "nu1": 1}, {"optimizer": "adam"}),
        ({"optimizer": "adamw", "weight_decay": 0}, {"optimizer": "adam"}),
        ({"optimizer": "qhm", "nu": 0}, {"optimizer": "plain"}),
        ({"optimizer": "qhm", "nu": 1, "momentum": 0.9}, {"optimizer": "momentum", "lr": 0.005}),
        ({"optimizer": "qhm", "nu": 0.9, "momentum": 0.9}, {"optimizer": "nesterov", "lr": 0.005}),
    ],
)
def test_special_cases_reduce_to_simpler_optimizers(special_options, reference_options):
    special_run, reference_run = (
        gdviz.fit(**{"lr": 0.05, "epochs": 30, **options}) for options in (special_options, reference_options)
    )
    np.testing.assert_allclose(special_run.path, reference_run.path, rtol=1e-10)
