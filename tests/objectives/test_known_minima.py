"""A non-convex model of five parameters with `KnownMinima` is diagnosed by its distance from them."""

from functools import cached_property

import numpy as np
import pytest
from scipy.optimize import least_squares

import gdviz
from gdviz.experiment.documents.plot_specs import get_available_plots
from gdviz.models.custom import CustomModel, CustomModelObjective
from gdviz.models.registry import MODEL_LABELS, MODELS, register_model
from gdviz.objectives.capabilities import KnownMinima
from gdviz.objectives.minima import find_minima_from
from gdviz.plots.scene.scene import build_scene

X = np.linspace(-3, 3, 40)
TRUE_PARAMETERS = np.array([2, 2, 0.5, 0.3, 1])


def predict_targets(parameters, x):
    amplitude, frequency, phase, slope, offset = parameters
    return amplitude * np.sin(frequency * x[:, 0] + phase) + slope * x[:, 0] + offset


def compute_jacobian(parameters, x):
    amplitude, frequency, phase, _, _ = parameters
    angles = frequency * x[:, 0] + phase
    d_phase = amplitude * np.cos(angles)
    return np.column_stack([np.sin(angles), d_phase * x[:, 0], d_phase, x[:, 0], np.ones(len(x))])


Y = predict_targets(TRUE_PARAMETERS, X[:, None]) + np.random.default_rng(0).normal(0, 0.1, len(X))


class SinusoidObjective(CustomModelObjective, KnownMinima):
    @cached_property
    def minima(self):
        return tuple(find_minima_from(self, [TRUE_PARAMETERS]))


@pytest.fixture(autouse=True)
def model():
    register_model(
        CustomModel(
            name="sinusoid",
            label="Sinusoid",
            objective_type=SinusoidObjective,
            default_sample="wave",
            parameter_names=("amplitude", "frequency", "phase", "slope", "offset"),
            predict_fn=predict_targets,
            jacobian_fn=compute_jacobian,
            initialize_fn=lambda x, y, seed: np.array([1, 1.8, 0, 0, 0]),
        )
    )
    yield
    del MODELS["sinusoid"], MODEL_LABELS["sinusoid"]


def fit_sinusoid(**options):
    return gdviz.fit(X, Y, model="sinusoid", **options)


def test_default_run_converges_to_known_minimum():
    expected = least_squares(lambda point: predict_targets(point, X[:, None]) - Y, TRUE_PARAMETERS).x
    run = fit_sinusoid()
    assert run.objective.has_known_minima and run.status == "converged"
    np.testing.assert_allclose([run.params, run.optimum], [expected] * 2, rtol=1e-4)


@pytest.mark.parametrize(
    ("options", "expected_status"),
    [
        ({"lr": 0.03, "epochs": 20}, "unfinished"),
        ({"lr": 1e-6, "epochs": 100}, "crawling"),
        ({"lr": 5, "epochs": 100}, "diverged"),
        ({"lr": 0.1, "epochs": 2000, "start": (1, 6, 0, 0, 0)}, "stuck"),  # another local minimum
        ({"lr": 0.03, "epochs": 300, "method": "sgd"}, "hovering"),
        ({"optimizer": "lbfgs"}, "converged"),
    ],
    ids=str,
)
def test_run_is_diagnosed(options, expected_status):
    run = fit_sinusoid(**options)
    assert run.status == expected_status
    if run.fix:
        assert fit_sinusoid(**options | run.fix).train_loss() < run.train_loss()


def test_nonsmooth_loss_is_minimized_without_derivatives():
    run = fit_sinusoid(loss="mae", lr=0.03, epochs=1000, schedule="cosine")
    assert run.objective.minima[0].loss == pytest.approx(run.train_loss(), rel=0.01)
    assert run.message


def test_available_plots_are_drawn(tmp_path):
    run = fit_sinusoid(lr=0.03, epochs=50)
    for plot in get_available_plots(build_scene([run])):
        run.export(tmp_path / f"{plot}.png", plot=plot)
    assert {"data", "surface", "loss"} <= {path.stem for path in tmp_path.iterdir()}
