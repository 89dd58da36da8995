"""Benchmarks of the training loop against scikit-learn, the table reader against pandas, and memory."""

import tempfile
import tracemalloc
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.linear_model import SGDRegressor

import gdviz
from gdviz.data.reader import read_table
from gdviz.experiment.documents.document import View
from gdviz.experiment.runs.run import Run
from gdviz.export.qt_application import get_application
from gdviz.optimizers import OPTIMIZERS
from gdviz.optimizers.schedules import SCHEDULES
from gdviz.plots.drawing.theme import load_theme
from gdviz.plots.scene.downsampling import DownsampledRun
from gdviz.plots.scene.scene import build_scene
from gdviz.plots.surface.contour_chart import SurfaceChart
from gdviz.plots.surface.contours import compute_contour_layers
from tests.benchmarks.timing import (
    HEADER,
    format_ratio_row,
    make_regression,
    measure_best_time,
    write_table_file,
)

__all__ = ["HEADER", "run_benchmarks"]
ELEMENTWISE_OPTIMIZERS = [name for name, optimizer in OPTIMIZERS.items() if optimizer.is_per_coordinate]
ROW_NUMBERS = np.arange(1.0, 500)
EXACT_LINE = ROW_NUMBERS / 500, 1 + 3 * ROW_NUMBERS


def measure_gdviz_step(x, y, epochs, shuffle=False, **options):
    options = {"order": "shuffle" if shuffle else "file", "loss": "half-mse", "scale": "none", **options}
    fit = partial(gdviz.fit, x, y, method="sgd", lr=0.01, epochs=epochs, **options)
    assert fit().steps == epochs * len(x)
    return measure_best_time(lambda: fit().path) / (epochs * len(x))


def measure_sklearn_step(x, y, epochs, shuffle=False):
    model = SGDRegressor(penalty=None, tol=None, shuffle=shuffle, max_iter=epochs, learning_rate="constant")
    return measure_best_time(lambda: model.fit(x[:, None], y)) / (epochs * len(x))


def measure_full_batch(row_count):
    setup = gdviz.fit(*make_regression(row_count), lr=1e-5, epochs=200_000).setup
    run = Run(setup).run_to_end()
    chart = SurfaceChart(build_scene([run]), View(), load_theme("light"))
    return {
        "full-batch step": measure_best_time(lambda: Run(setup).run_to_end()) / run.steps,
        "surface": measure_best_time(
            lambda: list(compute_contour_layers(chart.scene, chart.plane, ((-2, 2), (-2, 2)), chart.optimum))
        ),
        "path and loss curve": measure_best_time(lambda: DownsampledRun.from_run(run)),
    }


def run_benchmarks():
    get_application(offscreen=False)
    for label, case in (
        ("499 rows × 5,000 epochs, file order", (*EXACT_LINE, 5000)),
        ("499 rows × 5,000 epochs, shuffled", (*EXACT_LINE, 5000, True)),
        ("1,000,000 rows × 5 epochs, shuffled", (*make_regression(10**6), 5, True)),
    ):
        yield format_ratio_row(
            f"SGD step, {label}", measure_gdviz_step(*case), "SGDRegressor", measure_sklearn_step(*case), 0.5
        )
    case = (*make_regression(1000), 3000)
    gdviz_seconds = measure_gdviz_step(*case, scale="standard")
    yield format_ratio_row(
        "SGD step, standardised, 3,000,000 steps",
        gdviz_seconds,
        "SGDRegressor",
        measure_sklearn_step(*case),
        0.5,
    )
    case = (*make_regression(499), 2000)
    sklearn_seconds = measure_sklearn_step(*case)
    for option, names in (("optimizer", ELEMENTWISE_OPTIMIZERS), ("schedule", SCHEDULES)):
        max_seconds, name = max((measure_gdviz_step(*case, **{option: name}), name) for name in names)
        yield format_ratio_row(
            f"step of the slowest {option} ({name})", max_seconds, "SGDRegressor", sklearn_seconds, 5
        )
    small_timings, large_timings = measure_full_batch(100), measure_full_batch(10**6)
    for label in small_timings:
        yield format_ratio_row(
            f"{label}, 1,000,000 rows", large_timings[label], "100 rows", small_timings[label], 1.2
        )
    with tempfile.TemporaryDirectory() as directory:
        path = write_table_file(Path(directory), 10**6)
        gdviz_seconds = measure_best_time(lambda: read_table(path).to_dataset())
        baseline_seconds = measure_best_time(lambda: pd.read_csv(path))
        yield format_ratio_row("reading a 1,000,000-row CSV", gdviz_seconds, "pandas", baseline_seconds, None)
    tracemalloc.start()
    run = gdviz.fit(*make_regression(1000), method="sgd", optimizer="adam", lr=0.01, epochs=10_000)
    bytes_per_step = tracemalloc.get_traced_memory()[1] / run.steps
    tracemalloc.stop()
    yield (
        "peak memory a step, 10,000,000 steps",
        f"{bytes_per_step:.1f} B",
        "budget 24 B",
        f"{bytes_per_step / 24:.2f}",
        "≤ 1",
    )
