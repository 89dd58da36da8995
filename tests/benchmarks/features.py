"""Benchmarks of the remaining features at three input sizes; no other library provides a baseline."""

import subprocess
import sys
import tempfile
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

import gdviz
from gdviz.experiment.documents.document import Document
from gdviz.export.dispatch import ExportRequest, export_scene
from gdviz.export.qt_application import get_application
from gdviz.plots.scene.scene import build_scene
from tests.benchmarks.timing import format_duration, make_regression, measure_seconds, write_table_file

ROW_COUNTS = (300, 100_000, 1_000_000)
HEADER = "| what | " + " | ".join(f"{row_count:,} rows" for row_count in ROW_COUNTS) + " |"


def prepare_fit(row_count, **options):
    x, y = make_regression(row_count)
    targets = {"logistic": y > 0, "sine": np.sin(1.3 * x) + y / 9, "network": np.tanh(y)}
    return partial(gdviz.fit, x, targets.get(options.get("model"), y), **options)


def prepare_summary(row_count, **options):
    fit_fn = prepare_fit(row_count, **options)
    return lambda: fit_fn().summary()


def prepare_export(directory, name, plot, row_count):
    run = prepare_fit(row_count)()
    request = ExportRequest(build_scene([run]), Document(run.setup.experiment, playhead=run.steps))
    return partial(export_scene, replace(request, plot=plot), directory / name)


def prepare_explanation(row_count):
    run = prepare_fit(row_count, method="sgd", optimizer="adam", lr=0.01, epochs=5_000_000 // row_count)()
    return lambda: str(run.explain(run.steps // 3))


def make_features(row_count, feature_count=10):
    x = np.random.default_rng(1).normal(size=(row_count, feature_count))
    return x, x @ np.arange(feature_count) + make_regression(row_count)[0]


def prepare_multivariate_fit(row_count, transform_target=lambda y: y, feature_count=10, **options):
    x, y = make_features(row_count, feature_count)
    return lambda: gdviz.fit(x, transform_target(y), **options).summary()


def prepare_check(row_count, bug=None):
    """Return a call to `gdviz.check` on a rounded path of 3 million row visits, without `lr`."""
    x, y = make_regression(row_count)
    options = {"scale": "none", "lr": 1e-3, "epochs": 3_000_000 // row_count, "mistake": bug}
    steps = gdviz.fit(x + 1, y, **options).path.round(6)
    return lambda: gdviz.check(steps, x + 1, y).message


def prepare_command(*args):
    return partial(subprocess.check_output, [sys.executable, "-m", "gdviz", *args])


def write_wide_file(directory, row_count):
    x, y = make_features(row_count // 50, 200)
    np.savetxt(directory / "wide.csv", np.column_stack([x, y]), "%.4f", ",")
    return directory / "wide.csv"


def write_mixed_file(directory, row_count):
    x, y = make_regression(row_count)
    days = (np.arange(row_count) % 9000).astype("datetime64[D]")
    table = pd.DataFrame({"day": days, "town": np.resize(list("pqrstuv"), row_count), "x": x, "y": y})
    table.round({"x": 4, "y": 4}).to_csv(directory / "mixed.csv", index=False)
    return directory / "mixed.csv"


def write_saved_file(directory, row_count):
    return prepare_fit(row_count)().export(directory / "saved.gdviz").path


def write_log_file(directory, row_count):
    """Write the log of a gradient ascent loop, with `row_count` // 30 steps, to `directory`."""
    path = gdviz.fit(
        *make_regression(300), scale="none", lr=1e-4, epochs=row_count // 30, mistake="uphill"
    ).path
    lines = (f"epoch {step}: w = {w:.6f}, b = {b:.6f}\n" for step, (w, b) in enumerate(path))
    (directory / "log.txt").write_text("".join(lines))
    return directory / "log.txt"


def make_command_cases(directory):
    """Return the CLI benchmark cases, each of which times a whole process."""
    return {
        "`gdviz run FILE`": lambda row_count: prepare_command("run", write_table_file(directory, row_count)),
        "`gdviz run --x all`: dates, text and numbers": lambda row_count: prepare_command(
            "run", write_mixed_file(directory, row_count), "--x", "all"
        ),
        "`gdviz run --x all`: 200 columns, rows / 50": lambda row_count: prepare_command(
            "run", write_wide_file(directory, row_count), "--x", "all"
        ),
        "`gdviz run SAVED --json`": lambda row_count: prepare_command(
            "run", write_saved_file(directory, row_count), "--json"
        ),
        "`gdviz check`: rows / 30 lines with a mistake": lambda row_count: prepare_command(
            "check", write_table_file(directory, 300), "--steps", write_log_file(directory, row_count)
        ),
    }


def run_benchmarks():
    get_application(offscreen=False)
    with tempfile.TemporaryDirectory() as name:
        directory = Path(name)
        cases = make_command_cases(directory)
        for options in (
            {},
            {"method": "sgd"},
            {"lr": 5.0},
            {"optimizer": "lion"},
            *({"loss": loss} for loss in ("mae", "huber")),
            *({"model": model} for model in ("logistic", "sine", "network")),
        ):
            option_text = ", ".join(f"{key}={value}" for key, value in options.items()) or "defaults"
            cases[f"fit, verdict and fix: {option_text}"] = partial(prepare_summary, **options)
        cases |= {
            "the same: 10 features": prepare_multivariate_fit,
            "the same: degree 3 of 3 features": partial(prepare_multivariate_fit, feature_count=3, degree=3),
            "the same: 3 classes by lbfgs": partial(
                prepare_multivariate_fit,
                transform_target=lambda y: np.digitize(y, (-5, 5)),
                model="logistic",
                optimizer="lbfgs",
            ),
            "the same: a network, 2 epochs": partial(
                prepare_multivariate_fit, model="mlp", lr=0.01, epochs=2
            ),
            "check 3,000,000 / rows correct steps": prepare_check,
            "check them with a mistake": partial(prepare_check, bug="sequential"),
        }
        cases["explain a step deep in 5,000,000"] = prepare_explanation
        for extension in ("png", "svg", "pdf", "gif", "mp4", "csv", "py", "gdviz"):
            cases[f"export {extension}"] = partial(prepare_export, directory, f"out.{extension}", "all")
        for plot in ("slices", "3d", "rates", "basins"):
            cases[f"export png of {plot}"] = partial(prepare_export, directory, "out.png", plot)
        for label, prepare_case in cases.items():
            for row_count in ROW_COUNTS[: 2 if label.startswith(("fit", "the same")) else 1]:
                prepare_case(row_count)()  # compile; large datasets use different kernels
            yield (
                label,
                *(format_duration(measure_seconds(prepare_case(row_count))) for row_count in ROW_COUNTS),
            )
