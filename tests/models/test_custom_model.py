"""Adding a model is one file: `gaussian_peak.py`."""

import runpy
from pathlib import Path

import numpy as np
import pytest
from scipy.optimize import least_squares

import gdviz
from gdviz.data.from_arrays import convert_to_dataset
from gdviz.experiment.documents.file_format import load_document
from gdviz.experiment.documents.plot_specs import get_available_plots
from gdviz.experiment.runs.run import Run
from gdviz.experiment.setup import Setup
from gdviz.gui.state import worker
from gdviz.models.registry import MODEL_LABELS, MODELS
from gdviz.plots.scene.scene import build_scene
from gdviz.utils.errors import InputError
from tests.gui.driver import Driver

MODEL_PATH = Path(__file__).with_name("gaussian_peak.py")
X = np.linspace(-3, 3, 60)
Y = 3 * np.exp(-(((X - 0.8) / 0.5) ** 2) / 2) + 0.3 * X + 1 + np.random.default_rng(0).normal(0, 0.1, 60)


@pytest.fixture(autouse=True)
def model():
    runpy.run_path(str(MODEL_PATH))
    yield MODELS["peak"]
    del MODELS["peak"], MODEL_LABELS["peak"]


def test_file_is_short_and_name_is_unique():
    assert len(MODEL_PATH.read_text().splitlines()) < 60
    with pytest.raises(ValueError, match="'peak' is already registered"):
        runpy.run_path(str(MODEL_PATH))


@pytest.mark.parametrize("optimizer", ["plain", "adam", "lbfgs"])
def test_default_run_reaches_least_squares_fit(model, optimizer):
    expected = least_squares(lambda p: model.predict_fn(p, X[:, None]) - Y, [3, 0.8, 0.5, 0.3, 1]).x
    run = gdviz.fit(X, Y, model="peak", optimizer=optimizer)
    assert run.status == "converged"
    np.testing.assert_allclose(np.abs(run.params), expected, rtol=1e-3)


@pytest.mark.parametrize("loss", ["mse", "sse", "mae", "huber"])
@pytest.mark.parametrize("batch", [None, np.array([3, 30, 41])])
def test_gradient_matches_loss(loss, batch):
    objective = gdviz.fit(X, Y, model="peak", loss=loss, lr=0.01, epochs=0).objective
    point, steps = objective.initialize_parameters(0), 1e-6 * np.eye(5)
    differences = objective.compute_loss(point + steps, batch) - objective.compute_loss(point - steps, batch)
    np.testing.assert_allclose(objective.compute_gradient(point, batch), differences / 2e-6, atol=1e-6)


@pytest.mark.parametrize("lr", [1e-6, 5])
def test_bad_lr_is_diagnosed_and_fixed(lr):
    options = {"model": "peak", "lr": lr, "holdout": 0.2}
    run = gdviz.fit(X, Y, **options)
    assert run.status == "diverged" if lr > 1 else run.status != "converged"
    assert gdviz.fit(X, Y, **options | run.fix).status == "converged"


def test_automatic_lr_is_stable_where_model_fits_poorly():
    assert gdviz.fit(model="peak", sample="wave").diagnosis.cause != "high-rate"


def test_applicable_exports_are_written(tmp_path):
    run = gdviz.fit(X, Y, model="peak", optimizer="adam", lr=0.05, epochs=100)
    for plot in get_available_plots(build_scene([run])):
        run.export(tmp_path / f"{plot}.png", plot=plot)
    assert {"data", "surface", "loss", "step"} <= {path.stem for path in tmp_path.iterdir()}
    run.export(tmp_path / "run.csv")
    assert np.genfromtxt(tmp_path / "run.csv", delimiter=",", names=True)["height"][-1] == run.params[0]
    run.export(tmp_path / "run.gdviz")
    setup = Setup.from_experiment(load_document(tmp_path / "run.gdviz").experiment)
    assert Run(setup).run_to_end().params == run.params
    with pytest.raises(InputError, match="written in Python"):
        run.export(tmp_path / "run.py")


def test_window_draws_fitted_curve(tmp_path, monkeypatch):
    monkeypatch.setattr(worker, "NICENESS", 0)
    driver = Driver(tmp_path)
    try:
        driver.open_experiment(convert_to_dataset(X, Y, False), optimizer="adam", model="peak")
        assert driver.run.status == "converged"
        driver.playback.seek(driver.run.steps)
        driver.wait_until_idle()
        driver.window.grab().save(str(tmp_path / "window.png"))
        image = driver.window.panel_grid.views["data"].viewport().grab().toImage()
        x = (X[33:43] + X[34:44]) / 2  # on the peak, between the data points
        for point in zip(x, driver.run.predict(x), strict=True):
            assert image.pixelColor(driver.to_pixel("data", point)).saturation() > 50
    finally:
        driver.close()
