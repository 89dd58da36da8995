"""Benchmarks of the real window at 1440×900 for every model: frames, seeks, edits, stalls and memory."""

import resource
import sys
import tempfile
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
from PySide6.QtWidgets import QApplication

from gdviz.data.dataset import Dataset
from gdviz.data.synthetic.registry import SAMPLES
from gdviz.experiment.documents.document import Document
from gdviz.experiment.experiment import create_experiment
from gdviz.experiment.options import MAX_COLUMNS
from gdviz.experiment.runs.comparison import with_added_run
from gdviz.export.qt_application import get_application
from gdviz.gui.state.runtime_tuning import limit_interpreter_latency
from gdviz.models.common.polynomials import count_terms
from tests.benchmarks.timing import HEADER, format_budget_row, measure_seconds
from tests.benchmarks.window import (
    MAX_STALL_SECONDS,
    TWO_FRAME_SECONDS,
    measure_frames,
    measure_longest_stall,
    measure_playback,
    process_events_until,
)
from tests.gui.driver import Driver

__all__ = ["HEADER", "run_benchmarks"]
FRAME_BUDGET_SECONDS, EDIT_BUDGET_SECONDS = 0.016, 0.1
MONITOR_SECONDS = 3  # per run on a million rows
MILLION_ROW_CASES = {
    "line, 10 features": (10, {}),
    "polynomial": (1, {"degree": 5}),
    "logistic, 2 features": (2, {"model": "logistic", "holdout": 0.2}),
    "logistic by Newton, 10 features": (10, {"model": "logistic", "optimizer": "newton"}),
    "sine": (1, {"model": "sine", "epochs": 30}),
    "network": (2, {"model": "mlp", "loss": "log", "epochs": 1}),
}


def measure_long_run_memory(driver):
    """Measure the memory of long runs. Call this first, because a process reports only its peak."""
    experiment = create_experiment(None, {"method": "sgd", "lr": 1e-4, "epochs": 600_000})
    for run_index in range(1, 8):
        experiment = with_added_run(
            experiment, {"method": "sgd", "lr": 1e-4 * (1 + run_index), "epochs": 600_000}
        )
    driver.workspace.open_document(Document(experiment))
    process_events_until(lambda: driver.workspace.run_summary and driver.workspace.is_up_to_date)
    assert [series.run.steps for series in driver.workspace.scene.series_list] == [48_000_000] * 8
    units_per_megabyte = 2**20 if sys.platform == "darwin" else 2**10
    peak_megabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / units_per_megabyte
    target = "≤ 1" + ("" if peak_megabytes < 1000 else ", **missed**")
    return (
        "memory, 8 runs of 48,000,000 steps",
        f"{peak_megabytes:.0f} MB",
        "budget 1000 MB",
        f"{peak_megabytes / 1000:.2f}",
        target,
    )


def measure_network_frames(driver):
    driver.open_experiment(sample="spirals", holdout=0.3)
    assert driver.window.panel_grid.is_showing("network")
    yield format_budget_row(
        "frame with the boundary and the network (95 %)",
        np.percentile(measure_playback(driver), 95),
        FRAME_BUDGET_SECONDS,
    )
    steps = np.random.default_rng(0).integers(0, driver.run.steps, 100)
    seek_times = measure_frames(partial(driver.playback.seek, step) for step in steps)
    yield format_budget_row(
        "seek to any step of the network (95 %)", np.percentile(seek_times, 95), FRAME_BUDGET_SECONDS
    )
    driver.open_experiment(sample="spirals", layers=[128] * 6, activation="relu", lr=0.002, epochs=100)
    steps = np.random.default_rng(0).integers(0, driver.run.steps, 100)
    seek_times = measure_frames(partial(driver.playback.seek, step) for step in steps)
    yield format_budget_row(
        "seek in a network of six layers of 128 (95 %)", np.percentile(seek_times, 95), TWO_FRAME_SECONDS
    )


def measure_edit_latency(driver, edit):
    """Return the seconds from `edit` until its runs, or their first steps, are painted."""

    def edit_and_wait():
        edit()
        process_events_until(lambda: driver.workspace.is_up_to_date or driver.workspace.error)
        QApplication.processEvents()

    elapsed_seconds = measure_seconds(edit_and_wait)
    assert not driver.workspace.error, driver.workspace.error
    # The remaining steps, diagnosis and fix search would dominate the group's time.
    driver.workspace.stop_computation()
    driver.wait_until_idle()
    return elapsed_seconds


def measure_edits(driver):
    """Measure the best of two edits of each kind that the current sample allows, after a warm-up."""
    workspace = driver.workspace

    def move_point(offset):
        dataset = workspace.scene.dataset
        features = dataset.features.copy()
        features[0, 0] += offset * dataset.x.std()
        workspace.set_points(replace(dataset, features=features))

    def is_degree_allowed(degree):
        return count_terms(len(workspace.scene.dataset.feature_names), degree) <= MAX_COLUMNS

    option_values = {
        "l1": (1e-3, 2e-3, 3e-3),
        "l2": (1e-4, 2e-4, 3e-4),
        "layers": ((5,), (8, 6), (12, 8)),
        "degree": (2, 4, 5),
    }
    initial_entry = workspace.history.current
    for name, values in option_values.items():
        if workspace.experiment.is_applicable(name) and (name != "degree" or is_degree_allowed(max(values))):
            durations = [
                measure_edit_latency(driver, partial(workspace.set_options, {name: value}))
                for value in values
            ]
            yield name, min(durations[1:])
            measure_edit_latency(driver, partial(workspace.restore_entry, initial_entry))
    if len(workspace.scene.dataset) < 5000:
        yield "point", min([measure_edit_latency(driver, partial(move_point, 0.01)) for _ in range(3)][1:])


def measure_sample_edits(driver):
    slowest_edits = {}
    for sample in sorted(SAMPLES.keys() - {"large"}):
        measure_edit_latency(
            driver,
            partial(driver.workspace.open_document, Document(create_experiment(None, {"sample": sample}))),
        )
        for name, elapsed_seconds in measure_edits(driver):
            slowest_edits[name] = max(slowest_edits.get(name, (0, "")), (elapsed_seconds, sample))
    for name, (elapsed_seconds, sample) in sorted(slowest_edits.items()):
        yield format_budget_row(
            f"edit of {name}, on the slowest sample ({sample})", elapsed_seconds, EDIT_BUDGET_SECONDS
        )


def make_dataset(row_count, feature_count, options):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(row_count, feature_count))
    y = np.sin(x.sum(axis=1)) + rng.normal(0, 0.5, row_count)
    names = tuple(f"x{index + 1}" for index in range(feature_count))
    if options.get("model") in ("logistic", "mlp"):
        return Dataset(x, (y > 0) * 1.0, names, classes=("no", "yes"))
    return Dataset(x, y, names)


def measure_stall(driver, feature_count, options):
    driver.open_experiment(make_dataset(5000, feature_count, options), **options)
    document = Document(create_experiment(make_dataset(10**6, feature_count, options), options))
    elapsed_seconds = measure_longest_stall(
        driver,
        lambda: (driver.workspace.open_document(document), driver.playback.toggle_playing()),
        MONITOR_SECONDS,
    )
    driver.playback.pause()
    driver.workspace.stop_computation()
    return elapsed_seconds


def measure_stalls(driver):
    for label, case in MILLION_ROW_CASES.items():
        measure_stall(driver, *case)  # compile, which the launch group measures
        yield format_budget_row(
            f"longest stall on 1,000,000 rows: {label}", measure_stall(driver, *case), MAX_STALL_SECONDS
        )


def run_benchmarks():
    get_application(offscreen=False)
    with tempfile.TemporaryDirectory() as name, limit_interpreter_latency():
        driver = Driver(Path(name), (1440, 900))
        yield measure_long_run_memory(driver)
        for benchmark in (measure_network_frames, measure_sample_edits, measure_stalls):
            yield from benchmark(driver)
        driver.close()
