"""Benchmarks of linear models with many parameters against scikit-learn, and time and memory scaling."""

import tracemalloc
from functools import partial

import numpy as np
from sklearn.linear_model import LogisticRegression, SGDRegressor

import gdviz
from tests.benchmarks.timing import HEADER, format_ratio_row, measure_best_time

__all__ = ["HEADER", "run_benchmarks"]


def make_regression_table(row_count, feature_count):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(row_count, feature_count))
    return x, x @ rng.normal(size=feature_count) + rng.logistic(size=row_count)


def measure_fit_time(*data, repeats=5, **options):
    fit = partial(gdviz.fit, *data, **options)
    fit()
    return measure_best_time(fit, repeats)


def run_benchmarks():
    x, y = make_regression_table(10_000, 10)
    baseline = SGDRegressor(penalty=None, tol=None, max_iter=100, learning_rate="constant", eta0=0.001)
    gdviz_seconds = measure_fit_time(x, y, method="sgd", loss="half-mse", scale="none", lr=0.001, epochs=100)
    label = "shuffled SGD, 10 features, 10,000 rows × 100 epochs"
    yield format_ratio_row(
        label, gdviz_seconds, "SGDRegressor", measure_best_time(lambda: baseline.fit(x, y)), 1 / 1.5
    )

    x, y = make_regression_table(10**6, 10)
    gdviz_seconds = measure_fit_time(x, y > 0, model="logistic", optimizer="newton", repeats=3)
    baseline = measure_best_time(lambda: LogisticRegression(alpha=0, tol=1e-8).fit(x, y > 0), 3)
    yield format_ratio_row(
        "logistic by Newton, 1,000,000 rows of 10 features", gdviz_seconds, "LogisticRegression", baseline, 1
    )

    x, y = make_regression_table(200_000, 30)
    classes = np.digitize(y, np.quantile(y, np.linspace(0.1, 0.9, 9)))
    gdviz_seconds = measure_fit_time(x, classes, model="logistic", optimizer="lbfgs", repeats=2)
    baseline = measure_best_time(
        lambda: LogisticRegression(alpha=0, tol=1e-8, max_iter=1000).fit(x, classes), 2
    )
    yield format_ratio_row(
        "10 classes by L-BFGS, 200,000 rows of 30 features",
        gdviz_seconds,
        "LogisticRegression",
        baseline,
        None,
    )

    minibatch_options = {"method": "minibatch", "lr": 0.001, "repeats": 3}
    base_seconds = measure_fit_time(*make_regression_table(20_000, 50), epochs=5, **minibatch_options)
    for label, size, epochs in (
        ("rows", (200_000, 50), 5),
        ("features", (20_000, 500), 5),
        ("steps", (20_000, 50), 50),
    ):
        yield format_ratio_row(
            f"ten times the {label}",
            measure_fit_time(*make_regression_table(*size), epochs=epochs, **minibatch_options),
            "once",
            base_seconds,
            15,
        )

    x, y = make_regression_table(2000, 200)
    tracemalloc.start()
    run = gdviz.fit(x, y, method="sgd", optimizer="adam", lr=1e-4, epochs=1000)
    steps = np.random.default_rng(0).integers(run.steps, size=20)
    max_seek_seconds = max(measure_best_time(partial(run.params_at, step), 1) for step in steps)
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    yield (
        "peak memory, 2,000,000 steps of 201 parameters",
        f"{peak_bytes / 1e6:.0f} MB",
        "budget 1 GB",
        f"{peak_bytes / 1e9:.2f}",
        "≤ 1",
    )
    yield format_ratio_row("the slowest of 20 seeks in that run", max_seek_seconds, "budget", 0.016, 1)
