import re

import numpy as np
import pytest

import gdviz
from gdviz.analysis.diagnostics.forecast import run_lookahead

X = np.linspace(1.5, 5, 30)
FEATURES = np.random.RandomState(0).normal(size=(60, 5)) * [0.01, 0.1, 1, 1, 10]


@pytest.mark.parametrize(
    ("data", "options"),
    [
        ((), {"sample": "valley", "lr": 3e-4, "epochs": 2000}),
        ((), {"sample": "valley", "lr": 1e-4, "epochs": 300, "optimizer": "momentum"}),
        ((), {"scale": "standard", "lr": 0.9999, "epochs": 50}),
        ((), {"lr": 0.01, "epochs": 30}),
        ((), {"lr": 0.0005, "epochs": 100, "optimizer": "adam"}),
        ((), {"landscape": "rosenbrock", "lr": 0.001, "epochs": 100}),
        ((), {"model": "logistic", "lr": 0.01, "epochs": 100}),
        ((X, 10 * X + 33 + 6 * np.sin(9 * X)), {"optimizer": "adam", "lr": 0.5, "epochs": 20}),
        ((X, 1e5 + X + np.sin(9 * X)), {"lr": 1e-4, "epochs": 20}),
        ((FEATURES, FEATURES @ [0, 1, 1, 1, 1]), {"scale": "none", "lr": 1e-3, "epochs": 20}),
    ],
    ids=lambda value: str(value) if isinstance(value, dict) else "",
)
def test_predicted_step_count_is_within_ten_percent(data, options):
    run = gdviz.fit(*data, **options)
    predicted_steps = int(re.search(r"about ([\d,]+) more", run.diagnosis.message)[1].replace(",", ""))
    shorter_run, longer_run = (
        gdviz.fit(*data, **options | {"epochs": run.steps + round(factor * predicted_steps)})
        for factor in (0.9, 1.1)
    )
    assert (shorter_run.status == "converged", longer_run.status == "converged") == (False, True)


def test_large_step_count_is_predicted_analytically():
    run = gdviz.fit(formula="x^2", start=[1], lr=1e-12, epochs=10)
    assert f"about {round(np.log(1000) / 2e-12, -11):.1e} more".replace("e+", "e") in run.diagnosis.message


def test_unknown_step_count_is_reported_as_lower_bound():
    diagnosis = gdviz.fit(optimizer="adam", lr=1e-7, epochs=100).diagnosis
    assert diagnosis.message.endswith("Another 400,000 steps would not make it converge.")


def test_length_dependent_schedule_has_no_forecast():
    assert "more step" not in gdviz.fit(lr=0.001, epochs=100, schedule="cosine").diagnosis.message


def test_lookahead_step_count_is_limited():
    assert run_lookahead(gdviz.fit(lr=0.001, epochs=10)).lookahead_steps == 4096


def test_lookahead_does_not_affect_status():
    options = {"optimizer": "rmsprop", "lr": 0.4, "rho": 0.9, "eps": 1e-6, "start": (-5, -2)}
    short_run, long_run = (
        gdviz.fit(formula="0.1x^2+2y^2", epochs=epochs, **options) for epochs in (20, 2000)
    )
    assert np.all(np.diff(short_run.train_loss(np.arange(21))) < 0)
    assert (short_run.status, short_run.fix, long_run.status) == ("unfinished", {"epochs": 22}, "oscillating")
