"""Seeded GUI fuzzing of the real window. `make monkey` runs 10,000 actions; the suite runs 150."""

import gc
import os
from collections import Counter

import numba.core.event
import numpy as np
import pytest

from gdviz.experiment.documents.plot_specs import PLOTS
from gdviz.experiment.runs.run import Run
from gdviz.experiment.setup import Setup
from gdviz.export.writers.options import FORMATS
from gdviz.gui.lessons.controller import PAGES
from gdviz.models.registry import MODELS
from gdviz.optimizers import OPTIMIZERS
from tests.gui.driver import wait_until
from tests.gui.fuzzer import GuiFuzzer
from tests.gui.monitors import CompileMonitor, StallMonitor, count_objects
from tests.gui.readouts import check_readouts

ACTIONS_PER_WINDOW = 150
SEEDS = range(-(-int(os.environ.get("MONKEY_ACTIONS", ACTIONS_PER_WINDOW)) // ACTIONS_PER_WINDOW))
IS_EXTENDED_RUN = "MONKEY_ACTIONS" in os.environ
MAX_CHECKED_STEPS = 5000  # the fuzzer does not wait for longer runs, but acts during their computation
# Checked only in the extended run, since the suite asserts no timings; the benchmarks have tighter limits.
MAX_STALL_SECONDS = 0.5
VISIT_COUNTS = {}  # keyed by seed


@pytest.fixture(autouse=True)
def _assert_no_gui_thread_compilation():
    with numba.core.event.install_listener("numba:compiler_lock", CompileMonitor()) as monitor:
        yield
    assert monitor.blocked_stacks == []


@pytest.fixture(autouse=True)
def _freeze_existing_objects():
    """Exclude objects from earlier tests and imports from garbage collection and object counts."""
    gc.collect()
    gc.freeze()
    yield
    gc.unfreeze()


def wait_for_results(driver):
    workspace = driver.workspace
    wait_until(lambda: not driver.window.tasks.description)
    wait_until(lambda: not workspace.worker.is_busy or workspace.is_up_to_date)
    wait_until(
        lambda: (
            not workspace.worker.is_busy
            or workspace.results.is_complete
            or driver.run.steps > MAX_CHECKED_STEPS
        )
    )


def check_scene_matches_controls(driver):
    workspace, window = driver.workspace, driver.window
    assert workspace.error or workspace.is_stopped or workspace.is_up_to_date
    for view in window.panel_grid.views.values():
        assert view.layer_cache is None or view.layer_cache.chart.scene is workspace.scene
    if workspace.is_up_to_date and workspace.selected_series and workspace.results.is_complete:
        reference_run = Run(Setup.from_experiment(workspace.experiment), workspace.view.selected)
        while not reference_run.stop_reason and reference_run.steps < MAX_CHECKED_STEPS:
            reference_run.run_chunk(MAX_CHECKED_STEPS)
        assert driver.run.steps == reference_run.steps or not reference_run.stop_reason
        assert np.array_equal(
            driver.run.get_points(reference_run.steps), reference_run.get_points(-1), equal_nan=True
        )
        optimizer = window.sidebar.rows["optimizer"]
        assert optimizer.isHidden() or optimizer.editor.value == reference_run.config.optimizer.name
        assert window.sidebar.runs_list.currentRow() == workspace.view.selected
        assert driver.step <= driver.run.steps
    check_readouts(window)


@pytest.mark.parametrize("seed", SEEDS)
def test_random_actions_keep_window_consistent(qapp, tmp_path, monkeypatch, seed):
    fuzzer = GuiFuzzer(tmp_path, seed, monkeypatch)
    driver, window = fuzzer.driver, fuzzer.window
    try:
        stall_monitor = StallMonitor(window, lambda: fuzzer.last_action)
        with stall_monitor.exclude_time():
            initial_counts = count_objects(driver)
        fuzzer.open_source(seed)
        for _ in range(ACTIONS_PER_WINDOW):
            fuzzer.perform_random_action()
            with stall_monitor.exclude_time():
                check_readouts(window)
            if fuzzer.random.random() < 0.3:
                wait_for_results(driver)
                with stall_monitor.exclude_time():
                    check_scene_matches_controls(driver)
        fuzzer.play_optimizer(seed)
        VISIT_COUNTS[seed], (seconds, action) = fuzzer.visit_counts, stall_monitor.longest_stall
        print(f"longest stall: {seconds:.3f} s in {action}")
        assert count_objects(driver) - initial_counts == Counter()
        assert seconds < MAX_STALL_SECONDS or not IS_EXTENDED_RUN, action
        fuzzer.select_source()
        window.close()  # during a computation
        wait_until(lambda: not window.isVisible() or not window.tasks.description)
    finally:
        driver.close()


def test_fuzzer_covers_all_features():
    if len(VISIT_COUNTS) < 60:
        pytest.skip("this takes the whole of `make monkey`")
    visit_counts = sum(VISIT_COUNTS.values(), Counter())
    coverage_targets = {
        "model": [*MODELS, "landscape"],
        "optimizer": OPTIMIZERS,
        "plot": [plot.name for plot in PLOTS],
        "dialog": ["Export", "Check my steps", "Rows", "Shortcuts", "About gdviz"],
        "export": FORMATS,
        "lesson": PAGES,
        "presenting": [True],
    }
    counts = {
        (kind, name): visit_counts[kind, name] for kind, names in coverage_targets.items() for name in names
    }
    print(counts)
    assert all(counts.values())
